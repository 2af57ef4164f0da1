"""The steps in Lamina, as its examples and its demo have them. The peers start from its weights."""

from functools import partial

import numpy
from convlstm import Forecaster, moving_shapes, training_step
from resnet18 import Residual, convolution

import lamina as lm
from lamina import nn
from lamina.demo.model import Sizes, Transformer
from lamina.demo.training import Trainer
from training import settings

VOCABULARY = 90


class SmallResNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell(convolution(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU())
        self.blocks = nn.SequentialCell([Residual(*each) for each in settings.RESNET_BLOCKS])
        self.head = nn.Dense(64, 10)

    def construct(self, x):
        return self.head(self.blocks(self.stem(x)).mean(axis=(2, 3)))


def _images(generator):
    labels = generator.integers(10, size=32, dtype=numpy.int32)
    images = generator.standard_normal((32, 3, 32, 32), numpy.float32)
    # With something to learn, the loss falls quickly enough to show a wrong update.
    return images + labels.astype(numpy.float32)[:, None, None, None] / 5, labels


_NETWORKS = {
    "convlstm": lambda: Forecaster(32),
    "transformer": lambda: Transformer(numpy.random.default_rng(0), Sizes(VOCABULARY)),
    "small_resnet": SmallResNet,
}
_BATCHES = {
    "convlstm": lambda generator: moving_shapes(generator, 4),
    "transformer": lambda generator: generator.integers(0, VOCABULARY, (2, 16, 32), numpy.int32),
    "small_resnet": _images,
}


def load_libraries():
    """Compiling a gradient loads LLVM and the passes, which are no part of a step's memory."""
    lm.jit(lm.grad(lambda weight: (weight * weight).sum()))(lm.Tensor([1.0]))


def starting_point(name):
    """The network's Parameters by name, and a batch."""
    lm.set_seed(0)
    weights = {key: each.asnumpy() for key, each in _NETWORKS[name]().parameters_and_names()}
    return weights, tuple(_BATCHES[name](numpy.random.default_rng(0)))


def _network(name, weights):
    net = _NETWORKS[name]()
    for key, parameter in net.parameters_and_names():
        parameter.set_data(lm.Tensor(weights[key]))
    return net


def convlstm(weights, batch):
    step = training_step(_network("convlstm", weights), settings.RATE)
    return partial(lm.jit(step), *map(lm.Tensor, batch))


def transformer(weights, batch):
    step = Trainer(_network("transformer", weights)).step
    return partial(lm.jit(step), *map(lm.Tensor, batch), settings.RATE)


def small_resnet(weights, batch):
    net = _network("small_resnet", weights)
    optimizer = nn.Momentum(net.trainable_params(), settings.RESNET_RATE, settings.RESNET_MOMENTUM)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), optimizer).set_train()
    return partial(lm.jit(step), *map(lm.Tensor, batch))
