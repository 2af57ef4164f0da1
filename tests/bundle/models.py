"""Small networks, each with its result in NumPy, and a way to run a script in a new process."""

import os
import subprocess
import sys
import textwrap

import numpy as onp
from numpy.lib.stride_tricks import sliding_window_view

from lamina import nn


def normal(*shape, seed=0):
    return onp.random.default_rng(seed).normal(size=shape).astype("float32")


class Perceptron(nn.Cell):
    shape = (3, 12)

    def __init__(self):
        super().__init__()
        self.hidden, self.relu, self.last = nn.Dense(12, 10), nn.ReLU(), nn.Dense(10, 4)
        for seed, parameter in enumerate(self.get_parameters(), 1):
            parameter.set_data(normal(*parameter.shape, seed=seed))

    def construct(self, features):
        return self.last(self.relu(self.hidden(features)))

    def expected(self, x):
        w1, b1, w2, b2 = (each.asnumpy() for each in self.get_parameters())
        return onp.maximum(x @ w1.T + b1, 0) @ w2.T + b2


class Convolutional(nn.Cell):
    shape = (2, 3, 8, 8)

    def __init__(self):
        super().__init__()
        self.conv, self.relu = nn.Conv2d(3, 4, 3, pad_mode="valid"), nn.ReLU()
        self.pool, self.flatten, self.last = nn.MaxPool2d(2, 2), nn.Flatten(), nn.Dense(36, 5)
        for seed, parameter in enumerate(self.get_parameters(), 1):
            parameter.set_data(normal(*parameter.shape, seed=seed) / 4)

    def construct(self, image):
        return self.last(self.flatten(self.pool(self.relu(self.conv(image)))))

    def expected(self, x):
        filters, w, b = (each.asnumpy() for each in self.get_parameters())
        y = onp.einsum("ncyxij,ocij->noyx", sliding_window_view(x, (3, 3), (2, 3)), filters)
        pooled = onp.maximum(y, 0).reshape(-1, 4, 3, 2, 3, 2).max((3, 5))
        return pooled.reshape(-1, 36) @ w.T + b


def assert_close(found, expected):
    onp.testing.assert_allclose(onp.asarray(found), expected, rtol=1e-4, atol=1e-4)


def run_script(folder, text, **variables):
    """What the script prints."""
    (folder / "script.py").write_text(textwrap.dedent(text))
    command, environment = [sys.executable, "script.py"], os.environ | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
