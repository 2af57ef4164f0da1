"""The layers that can be recognised. Axes count from the front, and all but Pad hold floats."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lamina.ir import Op, Shape, Value
from lamina.primitives.windows import Geometry, Padding


@dataclass(frozen=True, eq=False)
class Pattern:
    """A layer applied to `x`. `op` is the last of its ops, which has its result and its place."""

    op: Op
    x: Value

    @property
    def result(self) -> Value:
        return self.op.result

    @property
    def operands(self) -> list[Value]:
        return [each for each in vars(self).values() if isinstance(each, Value)]


@dataclass(frozen=True, eq=False)
class Softmax(Pattern):
    """Over one axis."""

    axis: int


@dataclass(frozen=True, eq=False)
class LogSoftmax(Pattern):
    """Over one axis."""

    axis: int


@dataclass(frozen=True, eq=False)
class LayerNormalization(Pattern):
    """Over the axes from `axis` on. The scale and the bias have the shape of those axes."""

    axis: int
    epsilon: float
    scale: Value | None
    bias: Value | None


@dataclass(frozen=True, eq=False)
class BatchNormalization(Pattern):
    """With given statistics. All four are vectors along axis 1."""

    mean: Value
    variance: Value
    epsilon: float
    scale: Value | None
    bias: Value | None


@dataclass(frozen=True, eq=False)
class Relu(Pattern):
    """max(x, 0), where NaN stays NaN."""


@dataclass(frozen=True, eq=False)
class LeakyRelu(Pattern):
    """x above zero, and alpha * x below."""

    alpha: float


@dataclass(frozen=True, eq=False)
class Clip(Pattern):
    """Between two numbers, of which `low` is not the greater. NaN stays NaN."""

    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Gelu(Pattern):
    """By the error function, or in the tanh form."""

    is_tanh: bool


@dataclass(frozen=True, eq=False)
class ReduceMean(Pattern):
    """A sum, divided by the number of its terms."""

    axes: Shape
    keepdims: bool


@dataclass(frozen=True, eq=False)
class AveragePool(Pattern):
    """The mean of each window, with or without the zeros of its padding."""

    geometry: Geometry
    counts_padding: bool


@dataclass(frozen=True, eq=False)
class Convolution(Pattern):
    """A `conv` or a `conv_transpose` with those attributes, plus a vector along axis 1."""

    weight: Value
    bias: Value | None
    attrs: Mapping[str, Any]
    is_transposed: bool


@dataclass(frozen=True, eq=False)
class Dense(Pattern):
    """x @ weight + bias, for a matrix `weight` and a vector `bias`.

    x has two axes or more, and just two if it is to be transposed first.
    """

    weight: Value
    bias: Value | None
    transposes_x: bool
    transposes_weight: bool


@dataclass(frozen=True, eq=False)
class Pad(Pattern):
    """(before, after) copies of the scalar `fill` on every axis."""

    widths: Padding
    fill: Value
