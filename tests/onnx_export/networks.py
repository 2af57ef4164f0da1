"""Small networks, each with its input's shape for a batch of n."""

import numpy as np

import lamina as lm
from lamina import nn


def in_use(net):
    """With weights and statistics that are not the neutral ones."""
    random = np.random.default_rng(0)
    for each in net.get_parameters():
        numbers = random.uniform(0.5 if "variance" in each.name else -0.5, 0.7, each.shape)
        each.set_data(lm.Tensor(numbers.astype(each.dtype)))
    return net.set_train(False)


def mlp():
    layers = [nn.Dense(6, 9), nn.GELU(), nn.Dense(9, 9), nn.LeakyReLU(), nn.Dense(9, 3)]
    return in_use(nn.SequentialCell(*layers, nn.Softmax()))


def cnn():
    first = [nn.Conv2d(3, 4, 3, has_bias=True), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, 2)]
    second = [nn.Conv2dTranspose(4, 2, 3, stride=2), nn.ReLU6(), nn.AvgPool2d(2, 2)]
    return in_use(
        nn.SequentialCell(*first, *second, nn.Flatten(), nn.Dense(32, 5), nn.LogSoftmax())
    )


def transformer():
    return in_use(nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True))


class Recurrent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 6, batch_first=True, bidirectional=True)

    def construct(self, x):
        outputs, (hidden, _) = self.lstm(x)
        return outputs, hidden


NETWORKS = {
    "mlp": (mlp, lambda n: (n, 6)),
    "cnn": (cnn, lambda n: (n, 3, 8, 8)),
    "transformer": (transformer, lambda n: (n, 5, 8)),
    "lstm": (lambda: in_use(Recurrent()), lambda n: (n, 5, 4)),
}
