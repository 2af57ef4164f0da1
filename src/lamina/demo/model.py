"""A small transformer that predicts the next character."""

from dataclasses import dataclass

import numpy

import lamina.numpy as np
from lamina import Parameter, Tensor, nn, ops


@dataclass(frozen=True)
class Sizes:
    """The dimensions of the model."""

    vocabulary: int
    context: int = 32
    width: int = 96
    heads: int = 3
    layers: int = 2


def normal(generator: numpy.random.Generator, shape: tuple[int, ...], scale: float) -> Parameter:
    """A Parameter of normal draws with standard deviation `scale`."""
    return Parameter(scale * generator.standard_normal(shape, numpy.float32))


class Linear(nn.Cell):
    """x @ weight + bias. `gain` is the ratio of output to input size at the start."""

    def __init__(
        self, generator: numpy.random.Generator, inputs: int, outputs: int, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.weight = normal(generator, (inputs, outputs), gain * inputs**-0.5)
        self.bias = Parameter(np.zeros(outputs))

    def construct(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class LayerNorm(nn.Cell):
    """Gives each row mean 0 and variance 1, then a learned scale and shift."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = Parameter(np.ones(width))
        self.shift = Parameter(np.zeros(width))

    def construct(self, x: Tensor) -> Tensor:
        centred = x - np.mean(x, axis=-1, keepdims=True)
        variance = np.mean(centred * centred, axis=-1, keepdims=True)
        return centred / np.sqrt(variance + 1e-5) * self.scale + self.shift


class Attention(nn.Cell):
    """Each position looks at itself and at those before it."""

    def __init__(self, generator: numpy.random.Generator, sizes: Sizes) -> None:
        super().__init__()
        self.heads = sizes.heads
        self.query = Linear(generator, sizes.width, sizes.width, gain=0.5)
        self.key = Linear(generator, sizes.width, sizes.width, gain=0.5)
        self.value = Linear(generator, sizes.width, sizes.width)
        self.output = Linear(generator, sizes.width, sizes.width, gain=0.2)
        # Each head starts out preferring near characters, which saves hundreds of steps.
        distance = np.arange(sizes.context)[:, None] - np.arange(sizes.context)
        slopes = 0.25 ** np.arange(sizes.heads)[:, None, None]
        self.score_bias = np.where(distance >= 0, -slopes * distance, -np.inf)

    def construct(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        query, key, value = (
            np.swapaxes(np.reshape(project(x), (batch, length, self.heads, -1)), 1, 2)
            for project in (self.query, self.key, self.value)
        )
        scores = query @ np.swapaxes(key, 2, 3) * (width / self.heads) ** -0.5
        mixed = ops.softmax(scores + self.score_bias[:, :length, :length]) @ value
        result: Tensor = self.output(np.reshape(np.swapaxes(mixed, 1, 2), x.shape))
        return result


class Block(nn.Cell):
    """Attention, then a two-layer perceptron, each added to its input."""

    def __init__(self, generator: numpy.random.Generator, sizes: Sizes) -> None:
        super().__init__()
        self.attention = nn.SequentialCell(LayerNorm(sizes.width), Attention(generator, sizes))
        self.norm = LayerNorm(sizes.width)
        self.expand = Linear(generator, sizes.width, 4 * sizes.width)
        self.contract = Linear(generator, 4 * sizes.width, sizes.width, gain=0.2)

    def construct(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        result: Tensor = x + self.contract(ops.relu(self.expand(self.norm(x))))
        return result


class Transformer(nn.Cell):
    """Maps tokens (batch, length) to the next token's logits (batch, length, vocabulary)."""

    def __init__(self, generator: numpy.random.Generator, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.characters = normal(generator, (sizes.vocabulary, sizes.width), 0.5)
        self.positions = normal(generator, (sizes.context, sizes.width), 0.1)
        self.blocks = nn.SequentialCell([Block(generator, sizes) for _ in range(sizes.layers)])
        self.norm = LayerNorm(sizes.width)
        self.head = Linear(generator, sizes.width, sizes.vocabulary, gain=0.1)

    def construct(self, tokens: Tensor) -> Tensor:
        x = self.characters[tokens] + self.positions[: tokens.shape[1]]
        logits: Tensor = self.head(self.norm(self.blocks(x)))
        return logits
