"""Elementwise arithmetic and logic: `lamina.numpy` under MindSpore's names and parameters."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError
from lamina.ir import dtypes
from lamina.numpy._arguments import ArrayLike, check_option, promoted


class _Unary(Protocol):
    def __call__(self, input: ArrayLike) -> Tensor: ...


class _Binary(Protocol):
    def __call__(self, input: ArrayLike, other: ArrayLike) -> Tensor: ...


def _named_after(original: Callable[..., Tensor], function: Any) -> Any:
    function.__name__ = function.__qualname__ = original.__name__
    function.__doc__ = original.__doc__
    return function


def _unary(original: Callable[..., Tensor]) -> _Unary:
    return _named_after(original, lambda input: original(input))  # type: ignore[no-any-return]


def _binary(original: Callable[..., Tensor]) -> _Binary:
    return _named_after(original, lambda input, other: original(input, other))  # type: ignore[no-any-return]


abs = absolute = _unary(np.abs)
neg = negative = _unary(np.negative)
sign, square, sqrt, reciprocal = map(_unary, (np.sign, np.square, np.sqrt, np.reciprocal))
floor, ceil, trunc = map(_unary, (np.floor, np.ceil, np.trunc))
exp, exp2, expm1 = map(_unary, (np.exp, np.exp2, np.expm1))
log, log2, log10, log1p = map(_unary, (np.log, np.log2, np.log10, np.log1p))
sin, cos, tan, sinh, cosh = map(_unary, (np.sin, np.cos, np.tan, np.sinh, np.cosh))
asin, acos, atan = arcsin, arccos, arctan = tuple(map(_unary, (np.asin, np.acos, np.atan)))
asinh, acosh, atanh = map(_unary, (np.asinh, np.acosh, np.atanh))
deg2rad, rad2deg = map(_unary, (np.deg2rad, np.rad2deg))
real, imag, conj, angle = _unary(np.real), _unary(np.imag), _unary(np.conj), _unary(np.angle)
isnan, isinf, isfinite = map(_unary, (np.isnan, np.isinf, np.isfinite))
logical_not = _unary(np.logical_not)

add = tensor_add = _binary(np.add)
sub = tensor_sub = _binary(np.subtract)
mul = multiply = tensor_mul = _binary(np.multiply)
true_divide = tensor_div = _binary(np.divide)
floor_div = floor_divide = tensor_floordiv = _binary(np.floor_divide)
remainder = floor_mod = tensor_mod = _binary(np.remainder)
fmod, maximum, minimum = map(_binary, (np.fmod, np.maximum, np.minimum))
atan2 = arctan2 = _binary(np.atan2)
hypot, logaddexp, copysign = map(_binary, (np.hypot, np.logaddexp, np.copysign))
equal = eq = _binary(np.equal)
not_equal = ne = _binary(np.not_equal)
less = lt = _binary(np.less)
less_equal = le = _binary(np.less_equal)
greater = gt = _binary(np.greater)
greater_equal = ge = _binary(np.greater_equal)
logical_and, logical_or, logical_xor = map(_binary, (np.logical_and, np.logical_or, np.logical_xor))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))


def pow(input: ArrayLike, exponent: ArrayLike) -> Tensor:
    """input ** exponent."""
    return np.power(input, exponent)


pows = tensor_pow = pow


def rsqrt(input: ArrayLike) -> Tensor:
    """1 / sqrt(x)."""
    return 1 / np.sqrt(input)


def round(input: ArrayLike, *, decimals: int = 0) -> Tensor:
    """The nearest number with that many decimals. A tie goes to the even one."""
    return np.round(input, decimals)


def subtract(input: ArrayLike, other: ArrayLike, *, alpha: Any = 1) -> Tensor:
    """input - alpha * other."""
    return sub(input, other * alpha)


def div(input: ArrayLike, other: ArrayLike, *, rounding_mode: str | None = None) -> Tensor:
    """The quotient: exact, or rounded by "floor" or "trunc"."""
    check_option("div", "rounding_mode", rounding_mode, (None, "floor", "trunc"))
    if rounding_mode != "trunc":
        return floor_div(input, other) if rounding_mode else true_divide(input, other)
    a, b = promoted("div", input, other)
    return (a - np.fmod(a, b)) // b if a.dtype in dtypes.INTEGERS else np.trunc(a / b)


divide = div


def addn(x: Sequence[ArrayLike]) -> Tensor:
    """The sum of a sequence of tensors."""
    if not len(x):
        raise ArgumentError("addn needs at least one tensor")
    tensors = [as_tensor(each, "addn") for each in x]
    return functools.reduce(operator.add, tensors) if len(x) > 1 else tensors[0].copy()


def addcmul(input: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, value: Any = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    return add(input, mul(tensor1, tensor2) * value)


def addcdiv(input: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, value: Any = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    return add(input, true_divide(tensor1, tensor2) * value)


def lerp(input: ArrayLike, end: ArrayLike, weight: ArrayLike) -> Tensor:
    """The point that is the fraction `weight` of the way from `input` to `end`."""
    return add(input, sub(end, input) * weight)


def xlogy(input: ArrayLike, other: ArrayLike) -> Tensor:
    """input * log(other), and 0 where input is 0."""
    return mul(input, np.log(where(equal(input, 0) & less_equal(other, 0), 1, other)))


def where(condition: ArrayLike, input: ArrayLike, other: ArrayLike) -> Tensor:
    """`input` where the condition holds, and `other` elsewhere."""
    return np.where(condition, input, other)  # type: ignore[no-any-return]


select = where


def masked_fill(input_x: ArrayLike, mask: ArrayLike, value: ArrayLike) -> Tensor:
    """A copy with `value` where the mask holds."""
    x = as_tensor(input_x, "masked_fill")
    return where(mask, np.asarray(value, x.dtype), x)


def nan_to_num(input: ArrayLike, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    """Replace NaN, by default with 0, and the infinities, with the dtype's limits."""
    return np.nan_to_num(input, nan=0.0 if nan is None else nan, posinf=posinf, neginf=neginf)


def isclose(
    input: ArrayLike, other: ArrayLike, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each pair differs by at most atol + rtol * |other|."""
    return np.isclose(input, other, rtol, atol, equal_nan)
