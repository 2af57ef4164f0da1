"""Arithmetic, logic, activations and casts."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

from lamina import numpy as np
from lamina import primitives
from lamina.core.tensor import Tensor, apply
from lamina.formats.importing.tracing import Narrow, held, numbers_if_constant
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import converted, require, shaped, widened
from lamina.formats.onnx.tensors import element_dtype
from lamina.ir import Primitive, dtypes
from lamina.ops import _activations as activations

_PRIMITIVES = {
    "Abs": primitives.absolute,
    "Acos": primitives.arccos,
    "Acosh": primitives.arccosh,
    "Add": primitives.add,
    "And": primitives.bitwise_and,
    "Asin": primitives.arcsin,
    "Asinh": primitives.arcsinh,
    "Atan": primitives.arctan,
    "Atanh": primitives.arctanh,
    "BitwiseAnd": primitives.bitwise_and,
    "BitwiseNot": primitives.invert,
    "BitwiseOr": primitives.bitwise_or,
    "BitwiseXor": primitives.bitwise_xor,
    "Ceil": primitives.ceil,
    "Cos": primitives.cos,
    "Cosh": primitives.cosh,
    "Equal": primitives.equal,
    "Erf": primitives.erf,
    "Exp": primitives.exp,
    "Expm1": primitives.expm1,
    "Floor": primitives.floor,
    "Less": primitives.less,
    "LessOrEqual": primitives.less_equal,
    "Log1p": primitives.log1p,
    "Mul": primitives.multiply,
    "Neg": primitives.negative,
    "Not": primitives.invert,
    "Or": primitives.bitwise_or,
    "Round": primitives.rint,
    "Sigmoid": primitives.logistic,
    "Sign": primitives.sign,
    "Sin": primitives.sin,
    "Sinh": primitives.sinh,
    "Sqrt": primitives.sqrt,
    "Sub": primitives.subtract,
    "Tan": primitives.tan,
    "Tanh": primitives.tanh,
    "Where": primitives.select,
    "Xor": primitives.bitwise_xor,
}
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Max": lambda *xs: reduce(np.maximum, xs),
    "Mean": lambda *xs: converted(reduce(np.add, map(widened, xs)) / len(xs), xs[0].dtype),
    "Min": lambda *xs: reduce(np.minimum, xs),
    "PRelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "Reciprocal": lambda x: 1 / x,
    "Relu": activations.relu,
    # ONNX's own definition overflows.
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sum": lambda *xs: reduce(np.add, xs),
}


def _without_attributes(meaning: Primitive | Callable[..., Tensor]) -> Callable[..., Tensor]:
    def convert(*inputs: Tensor) -> Tensor:
        return apply(meaning, *inputs) if isinstance(meaning, Primitive) else meaning(*inputs)

    return convert


for _name, _meaning in (_PRIMITIVES | _FUNCTIONS).items():
    operator(_name)(_without_attributes(_meaning))


@operator("Identity")
def _identity(x: Any) -> Any:
    return x


@operator("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    """Integers round towards zero."""
    if a.dtype in dtypes.SIGNED:
        return (a - np.fmod(a, b)) // b
    return a // b if a.dtype in dtypes.UNSIGNED else a / b


@operator("Mod")
def _mod(a: Tensor, b: Tensor, *, fmod: bool) -> Tensor:
    return np.fmod(a, b) if fmod else a % b


@operator("Pow")
def _pow(base: Tensor, exponent: Tensor) -> Tensor:
    known = numbers_if_constant(exponent)
    if known is not None and known.size == 1 and known.ndim <= base.ndim:
        number = float(known.item())
        if number in (2, 3, 4):
            return base ** int(number)
    if base.dtype == exponent.dtype:
        return apply(primitives.power, base, exponent)
    is_mixed = base.dtype in dtypes.INTEGERS and exponent.dtype in dtypes.FLOATS
    wide = dtypes.FLOAT64 if is_mixed else dtypes.accumulator(base.dtype)
    return converted(converted(base, wide) ** converted(exponent, wide), base.dtype)


@operator("BitShift")
def _bit_shift(x: Tensor, count: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return x << count if direction == "LEFT" else x >> count


@operator("IsInf")
def _is_inf(x: Tensor, *, detect_negative: bool, detect_positive: bool) -> Tensor:
    if detect_negative == detect_positive:
        return np.isinf(x) if detect_positive else np.zeros(x.shape, dtypes.BOOL)
    return x == (np.inf if detect_positive else -np.inf)


@operator("Clip")
def _clip(
    x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    for bound, limit in ((min, np.maximum), (max, np.minimum)):
        if bound is not None:
            x = limit(x, shaped(bound, ()) if isinstance(bound, Tensor) else bound)
    return x


@operator("LeakyRelu")
def _leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return activations.leaky_relu(x, alpha)


@operator("Gelu")
def _gelu(x: Tensor, *, approximate: Literal["none", "tanh"]) -> Tensor:
    if approximate == "none":
        return activations.gelu(x)
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel in the negative tail.
    wide = widened(x)
    doubled = math.sqrt(8 / math.pi) * (wide + 0.044715 * wide**3)
    return converted(wide * activations.sigmoid(doubled), x.dtype)


@operator("Dropout")
def _dropout(
    x: Tensor,
    ratio: Tensor | float = 0.5,
    training_mode: bool = False,
    *,
    seed: int = 0,
    opset: int,
) -> tuple[Tensor, Tensor]:
    require(not training_mode or float(ratio) == 0, "random dropout is not supported")
    return x, np.ones(x.shape, dtypes.BOOL if opset >= 10 else x.dtype)


# `saturate` and `round_mode` concern only the 8-bit floats, to which nothing here casts.
_RoundMode = Literal["up", "down", "nearest"]


@operator("Cast")
def _cast(
    x: Tensor | Narrow, *, to: int, saturate: bool = True, round_mode: _RoundMode = "up"
) -> Tensor:
    return converted(held(x), element_dtype(to))


@operator("CastLike")
def _cast_like(
    x: Tensor | Narrow, like: Tensor, *, saturate: bool = True, round_mode: _RoundMode = "up"
) -> Tensor:
    return converted(held(x), like.dtype)


@operator("BitCast")
def _bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = element_dtype(to)
    if x.dtype == dtypes.BOOL and dtype.itemsize == 1:
        return converted(x, dtype)
    return apply(primitives.bitcast, x, dtype=dtype)
