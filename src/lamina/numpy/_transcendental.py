"""Elementwise roots, exponentials, logarithms and trigonometry. Integers give float32."""

import math

from lamina import primitives
from lamina.core.tensor import Tensor, apply, as_tensor
from lamina.errors import DTypeError
from lamina.ir import dtypes
from lamina.numpy._arguments import ArrayLike, as_type, inexact_dtype, widened
from lamina.numpy._arithmetic import clip, imag, real, rint
from lamina.numpy._mindspore import mindspore_form
from lamina.numpy._ufuncs import Unary, binary, binary_of, choose_by, unary, unary_of

sqrt = unary_of(primitives.sqrt, "The square root.")
cbrt = unary_of(primitives.cbrt, "The cube root.")
exp = unary_of(primitives.exp, "e ** x.")
exp2 = unary_of(primitives.exp2, "2 ** x.")
expm1 = unary_of(primitives.expm1, "exp(x) - 1, accurate near 0.")
log = unary_of(primitives.log, "The natural logarithm.")
log2 = unary_of(primitives.log2, "The logarithm to base 2.")
log10 = unary_of(primitives.log10, "The logarithm to base 10.")
log1p = unary_of(primitives.log1p, "log(1 + x), accurate near 0.")
sin = unary_of(primitives.sin, "The sine.")
cos = unary_of(primitives.cos, "The cosine.")
tan = unary_of(primitives.tan, "The tangent.")
sinh = unary_of(primitives.sinh, "The hyperbolic sine.")
cosh = unary_of(primitives.cosh, "The hyperbolic cosine.")
tanh = unary_of(primitives.tanh, "The hyperbolic tangent.")
arcsin = asin = unary_of(primitives.arcsin, "The inverse sine.")
arccos = acos = mindspore_form("input")(unary_of(primitives.arccos, "The inverse cosine."))
arctan = atan = unary_of(primitives.arctan, "The inverse tangent.")
arcsinh = asinh = unary_of(primitives.arcsinh, "The inverse hyperbolic sine.")
arccosh = acosh = unary_of(primitives.arccosh, "The inverse hyperbolic cosine.")
arctanh = atanh = unary_of(primitives.arctanh, "The inverse hyperbolic tangent.")
arctan2 = atan2 = binary_of(primitives.arctan2, "The angle of the point (x2, x1).")
hypot = binary_of(primitives.hypot, "sqrt(x1**2 + x2**2), without overflow on the way.")


def _log_of_sum(name: str, x1: ArrayLike, x2: ArrayLike, power: Unary, unit: float) -> Tensor:
    (a, b), dtype = widened(name, x1, x2)
    # Choosing both by one condition keeps the derivatives right where the two are equal.
    first = a > b
    high, low = choose_by(first, a, b), choose_by(first, b, a)
    gap = choose_by((a == b) & (abs(a) == math.inf), 0, low - high)
    excess = log1p(power(gap))
    return (high + (excess if unit == 1 else excess * unit)).astype(dtype, copy=False)


@binary
def logaddexp(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """log(exp(x1) + exp(x2)), without overflow."""
    return _log_of_sum("logaddexp", x1, x2, exp, 1)


@binary
def logaddexp2(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """log2(2**x1 + 2**x2), without overflow."""
    return _log_of_sum("logaddexp2", x1, x2, exp2, 1 / math.log(2))


@unary
def deg2rad(x: ArrayLike) -> Tensor:
    """Degrees to radians."""
    return as_tensor(x, "deg2rad") * (math.pi / 180)


@unary
def rad2deg(x: ArrayLike) -> Tensor:
    """Radians to degrees."""
    return as_tensor(x, "rad2deg") * (180 / math.pi)


radians, degrees = deg2rad, rad2deg


def sinc(x: ArrayLike) -> Tensor:
    """sin(pi x) / (pi x), and 1 at 0."""
    (wide,), dtype = widened("sinc", x)
    turn = wide * math.pi
    return choose_by(turn == 0, 1 - turn * turn / 6, sin(turn) / turn).astype(dtype, copy=False)


def angle(z: ArrayLike, deg: bool = False) -> Tensor:
    """The argument of a complex number."""
    result = arctan2(imag(z), real(z))
    return rad2deg(result) if deg else result


def _power_of_two(exponent: Tensor) -> Tensor:
    """Exactly 2 ** exponent as float64, for exponents from -1022 to 1023."""
    from_bits = (exponent.astype(dtypes.INT64) + 1023) << 52
    return apply(primitives.bitcast, from_bits, dtype=dtypes.FLOAT64)


@binary
def ldexp(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """x1 * 2**x2, for integer x2."""
    x, exponent = as_tensor(x1, "ldexp"), as_tensor(x2, "ldexp")
    if exponent.dtype not in dtypes.INTEGERS:
        raise DTypeError(f"ldexp needs integer exponents, got {exponent.dtype}", "use x * 2**y")
    # No one float64 spans the distance from the smallest number to the largest, but three do.
    total = clip(exponent.astype(dtypes.INT64), -3000, 3000)
    third = _power_of_two(total // 3)
    result = x.astype(dtypes.FLOAT64) * third * third * _power_of_two(total - total // 3 * 2)
    return result.astype(inexact_dtype(x.dtype), copy=False)


def frexp(x: ArrayLike, /) -> tuple[Tensor, Tensor]:
    """A mantissa from 0.5 up to 1 in size, and the power of two that multiplies it."""
    x = as_tensor(x, "frexp")
    size = abs(as_type(x, dtypes.FLOAT64, "frexp"))
    regular = (size > 0) & (size < math.inf)
    nearest = rint(log2(choose_by(regular, size, 1))).astype(dtypes.INT32)
    exponent = choose_by(regular, nearest + (ldexp(size, -nearest) >= 1), 0)
    return ldexp(x, -exponent), exponent
