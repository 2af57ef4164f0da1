import numpy as np
import pytest

import lamina as lm
from lamina import dataset, nn


@pytest.fixture(autouse=True)
def default_mode():
    yield
    lm.set_context(mode=lm.PYNATIVE_MODE)


@pytest.fixture
def make():
    """Makes a Model, and four shuffled batches whose label is the largest of three inputs."""

    def build(dropout=0.0, rate=0.05, **options):
        lm.set_seed(5)
        x = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
        data = dataset.NumpySlicesDataset((x, x.argmax(1).astype(np.int32)), shuffle=True).batch(16)
        net = nn.SequentialCell(
            nn.Dense(3, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(p=dropout), nn.Dense(16, 3)
        )
        loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        optimizer = nn.Adam(net.trainable_params(), rate)
        return lm.Model(net, loss, optimizer, {"accuracy", "loss"}, **options), data

    return build
