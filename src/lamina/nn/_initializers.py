"""Initializers fill a NumPy array in place, once, when a layer is made."""

import math
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np

from lamina.core.dispatch import tracing
from lamina.core.parameter import NAMED_INITIALIZERS, Parameter, filled_array
from lamina.core.promotion import as_dtype
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError, ShapeError
from lamina.ir import Array, Shape
from lamina.numpy._arguments import as_shape, check_option
from lamina.numpy.random._shared import shared

# The standard deviation of a standard normal that is cut off at -2 and 2.
_TRUNCATED_DEVIATION = 0.8796256610342398
_CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
_GAINS = {
    **dict.fromkeys(["linear", "sigmoid", *_CONVOLUTIONS], 1.0),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
}


def fans(shape: Sequence[int]) -> tuple[int, int]:
    """How many inputs feed one output, and how many outputs one input feeds."""
    _check_rank("an initializer that scales by fan-in or fan-out", tuple(shape), range(2, 65))
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


def gain_of(nonlinearity: str, slope: float | None = None) -> float:
    """The factor that keeps the variance of a signal through an activation."""
    check_option("an initializer", "nonlinearity", nonlinearity, [*_GAINS, "leaky_relu"])
    if nonlinearity != "leaky_relu":
        return _GAINS[nonlinearity]
    return math.sqrt(2 / (1 + (0.01 if slope is None else slope) ** 2))


def _check_rank(name: str, shape: Shape, ranks: range) -> None:
    if len(shape) not in ranks:
        needed = str(ranks[0]) if len(ranks) == 1 else f"{ranks[0]} to {ranks[-1]}"
        raise ShapeError(f"{name} needs {needed} axes, got shape {shape}", "use Normal or Uniform")


class Initializer:
    """The base class. A subclass defines `_initialize(self, arr)`, which fills `arr` in place."""

    seed: int | None = None
    """Set it to draw the same numbers at every use."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def _initialize(self, arr: Array) -> Any:
        raise DTypeError(
            f"{type(self).__name__} has no _initialize method",
            "define _initialize(self, arr), which fills arr in place",
        )

    def __call__(self, arr: Array) -> Any:
        return self._initialize(arr)

    def __repr__(self) -> str:
        settings = [f"{key}={value!r}" for key, value in vars(self).items() if key[0] != "_"]
        return f"{type(self).__name__}({', '.join(settings)})"

    def _generator(self) -> "np.random.Generator":
        """NumPy draws the numbers, since it is quick without compiling. We give it the seed."""
        if self.seed is not None:
            return np.random.default_rng(self.seed)
        with tracing(None):
            return np.random.default_rng(shared.integers(2**31, size=4).tolist())

    def _uniform(self, shape: Shape, bound: float) -> Array:
        return (np.asarray(self._generator().random(shape, np.float32)) - 0.5) * float(2 * bound)

    def _normal(self, shape: Shape, sigma: float) -> Array:
        if sigma < 0:
            raise ArgumentError(f"{type(self).__name__} got sigma={sigma}", "use 0 or more")
        return np.asarray(self._generator().standard_normal(shape, np.float32) * float(sigma))

    def _truncated(self, shape: Shape, mean: float, sigma: float, a: float, b: float) -> Array:
        """Draws that fall outside are replaced through the inverse distribution function."""
        from statistics import NormalDist

        values = np.asarray(self._normal(shape, sigma) + mean)
        outside = (values < a) | (values > b)
        if sigma > 0 and outside.any():
            normal = NormalDist(mean, sigma)
            levels = self._generator().uniform(normal.cdf(a), normal.cdf(b), outside.sum())
            values[outside] = [*map(normal.inv_cdf, levels.clip(1e-300, 1 - 1e-16))]
        return values.clip(a, b)


class Constant(Initializer):
    """One value everywhere."""

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value

    def _initialize(self, arr: Array) -> None:
        arr[...] = self.value


class Zero(Initializer):
    """Zeros."""

    def _initialize(self, arr: Array) -> None:
        arr[...] = 0


class One(Initializer):
    """Ones."""

    def _initialize(self, arr: Array) -> None:
        arr[...] = 1


class Uniform(Initializer):
    """Uniform from -scale to scale."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__()
        self.scale = scale

    def _initialize(self, arr: Array) -> None:
        arr[...] = self._uniform(arr.shape, self.scale)


class Normal(Initializer):
    """The normal distribution. `sigma` comes first."""

    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        super().__init__()
        self.sigma, self.mean = sigma, mean

    def _initialize(self, arr: Array) -> None:
        arr[...] = self._normal(arr.shape, self.sigma) + self.mean


class TruncatedNormal(Initializer):
    """The normal distribution between the values `a` and `b`."""

    def __init__(
        self, sigma: float = 0.01, mean: float = 0.0, a: float = -2.0, b: float = 2.0
    ) -> None:
        super().__init__()
        if a > b:
            raise ArgumentError(f"TruncatedNormal got a={a} above b={b}", "swap them")
        self.sigma, self.mean, self.a, self.b = sigma, mean, a, b

    def _initialize(self, arr: Array) -> None:
        arr[...] = self._truncated(arr.shape, self.mean, self.sigma, self.a, self.b)


class _Xavier(Initializer):
    def __init__(self, gain: float = 1) -> None:
        super().__init__()
        self.gain = gain

    def _deviation(self, shape: Shape) -> float:
        return self.gain * math.sqrt(2 / sum(fans(shape)))


class XavierNormal(_Xavier):
    """Normal, with variance gain**2 * 2 / (fan_in + fan_out)."""

    def _initialize(self, arr: Array) -> None:
        arr[...] = self._normal(arr.shape, self._deviation(arr.shape))


class XavierUniform(_Xavier):
    """Uniform, with variance gain**2 * 2 / (fan_in + fan_out)."""

    def _initialize(self, arr: Array) -> None:
        arr[...] = self._uniform(arr.shape, math.sqrt(3) * self._deviation(arr.shape))


class _He(Initializer):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        super().__init__()
        check_option(type(self).__name__, "mode", mode.lower(), ("fan_in", "fan_out"))
        self.negative_slope, self.mode, self.nonlinearity = negative_slope, mode, nonlinearity

    def _deviation(self, shape: Shape) -> float:
        fan = fans(shape)[self.mode.lower() == "fan_out"]
        return gain_of(self.nonlinearity, self.negative_slope) / math.sqrt(fan)


class HeNormal(_He):
    """Normal, with variance gain**2 / fan, for the gain of the nonlinearity."""

    def _initialize(self, arr: Array) -> None:
        arr[...] = self._normal(arr.shape, self._deviation(arr.shape))


class HeUniform(_He):
    """Uniform, with variance gain**2 / fan, for the gain of the nonlinearity."""

    def _initialize(self, arr: Array) -> None:
        arr[...] = self._uniform(arr.shape, math.sqrt(3) * self._deviation(arr.shape))


class VarianceScaling(Initializer):
    """Variance scale / fan. A truncated normal is cut off at two standard deviations."""

    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"
    ) -> None:
        super().__init__()
        if scale <= 0:
            raise ArgumentError(f"VarianceScaling got scale={scale}", "use a positive number")
        check_option("VarianceScaling", "mode", mode, ("fan_in", "fan_out", "fan_avg"))
        kinds = ("uniform", "truncated_normal", "untruncated_normal")
        check_option("VarianceScaling", "distribution", distribution, kinds)
        self.scale, self.mode, self.distribution = scale, mode, distribution

    def _initialize(self, arr: Array) -> None:
        fan_in, fan_out = fans(arr.shape)
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        deviation = math.sqrt(self.scale / fan)
        if self.distribution == "uniform":
            arr[...] = self._uniform(arr.shape, math.sqrt(3) * deviation)
        elif self.distribution == "untruncated_normal":
            arr[...] = self._normal(arr.shape, deviation)
        else:
            arr[...] = self._truncated(arr.shape, 0, 1, -2, 2) * (deviation / _TRUNCATED_DEVIATION)


class Identity(Initializer):
    """A matrix with ones on its diagonal."""

    def _initialize(self, arr: Array) -> None:
        _check_rank("Identity", arr.shape, range(2, 3))
        arr[...] = np.eye(arr.shape[0], arr.shape[1])


class Sparse(Initializer):
    """A normal matrix, in each column of which the fraction `sparsity` is zero."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        super().__init__()
        self.sparsity, self.sigma = sparsity, sigma

    def _initialize(self, arr: Array) -> None:
        _check_rank("Sparse", arr.shape, range(2, 3))
        values = self._normal(arr.shape, self.sigma)
        values[: math.ceil(self.sparsity * len(arr))] = 0
        arr[...] = self._generator().permuted(values, axis=0)


class Dirac(Initializer):
    """The weight of a convolution that passes each channel through."""

    def __init__(self, groups: int = 1) -> None:
        super().__init__()
        self.groups = groups

    def _initialize(self, arr: Array) -> None:
        _check_rank("Dirac", arr.shape, range(3, 6))
        if self.groups < 1 or len(arr) % self.groups:
            raise ShapeError(f"Dirac cannot split {len(arr)} channels into {self.groups} groups")
        centre = tuple(length // 2 for length in arr.shape[2:])
        one_group = np.eye(len(arr) // self.groups, arr.shape[1])
        arr[...] = 0
        arr[(..., *centre)] = np.tile(one_group, (self.groups, 1))


class Orthogonal(Initializer):
    """A random matrix with orthonormal rows or columns. Further axes count as columns."""

    def __init__(self, gain: float = 1.0) -> None:
        super().__init__()
        self.gain = gain

    def _initialize(self, arr: Array) -> None:
        _check_rank("Orthogonal", arr.shape, range(2, 65))
        rows, columns = len(arr), arr.size // len(arr)
        q, r = np.linalg.qr(self._normal((max(rows, columns), min(rows, columns)), 1))
        # QR's own choice of signs would bias the distribution.
        q = q * np.copysign(self.gain, np.diagonal(r))
        arr[...] = (q.T if rows < columns else q).reshape(arr.shape)


_BY_CLASS_NAME = [Zero, One, Uniform, Normal, TruncatedNormal, XavierNormal, XavierUniform]
_BY_CLASS_NAME += [HeNormal, HeUniform, VarianceScaling, Identity, Dirac, Orthogonal]
NAMED_INITIALIZERS.update(
    {kind.__name__.lower(): kind for kind in _BY_CLASS_NAME},
    zeros=Zero,
    ones=One,
    xavier_normal=XavierNormal,
    xavier_uniform=XavierUniform,
    he_normal=HeNormal,
    he_uniform=HeUniform,
)


def initializer(init: Any, shape: Any = None, dtype: Any = np.float32) -> Tensor:
    """A tensor filled by an Initializer, the name of one, or a number. A Tensor passes through."""
    if isinstance(init, Tensor | np.ndarray):
        if shape is not None and init.shape != as_shape(shape, "initializer"):
            raise ShapeError(
                f"the initial value has shape {init.shape}, and the parameter needs "
                f"{as_shape(shape, 'initializer')}",
                "reshape it, or pass an Initializer",
            )
        return init if isinstance(init, Tensor) else Tensor(init, dtype)
    if not isinstance(init, str | Number | Initializer):
        raise DTypeError(
            f"initializer needs an Initializer, a name, a number or a Tensor, got {init!r}",
            'pass an instance, such as Normal(0.02), or a name, such as "zeros"',
        )
    if shape is None:
        raise ArgumentError(f"initializer needs a shape to fill with {init!r}", "pass shape")
    return Tensor(filled_array(init, as_shape(shape, "initializer"), as_dtype(dtype)))


def parameter(init: Any, shape: Any, dtype: Any, requires_grad: bool = True) -> Parameter:
    """A layer's own Parameter, which takes its name from the attribute that holds it."""
    return Parameter(initializer(init, shape, dtype), requires_grad=requires_grad)


def weight_or_bias(init: Any, shape: Shape, dtype: Any, fan_in: int) -> Parameter:
    """By default, uniform within 1 / sqrt(fan_in)."""
    return parameter(Uniform(fan_in**-0.5) if init is None else init, shape, dtype)
