"""Elementwise arithmetic, rounding and the parts of complex numbers."""

from typing import Any

from lamina import primitives
from lamina.core import arithmetic
from lamina.core.tensor import Tensor, apply, as_tensor, wrap
from lamina.errors import ArgumentError, DTypeError
from lamina.ir import Primitive, dtypes
from lamina.numpy._arguments import (
    ArrayLike,
    DTypeLike,
    as_type,
    deliver,
    dtype_or,
    inexact_dtype,
    integer,
    promoted,
    widened,
)
from lamina.numpy._creation import zeros_like
from lamina.numpy._mindspore import mindspore_form
from lamina.numpy._ufuncs import binary, binary_of, choose_by, unary, unary_of

add = binary_of(primitives.add, "x1 + x2.")
subtract = binary_of(primitives.subtract, "x1 - x2.")
multiply = binary_of(primitives.multiply, "x1 * x2.")
divide = true_divide = binary_of(primitives.divide, "x1 / x2. Integers give float32.")
floor_divide = binary_of(primitives.floor_divide, "x1 // x2.")
remainder = mod = binary_of(primitives.remainder, "x1 % x2, with the sign of x2.")
fmod = binary_of(primitives.fmod, "The remainder with the sign of x1.")
maximum = binary_of(primitives.maximum, "The larger of each pair. NaN propagates.")
minimum = binary_of(primitives.minimum, "The smaller of each pair. NaN propagates.")
copysign = binary_of(primitives.copysign, "The size of x1 with the sign of x2.")
nextafter = binary_of(primitives.nextafter, "The float next to x1 in the direction of x2.")
negative = mindspore_form("a")(unary_of(primitives.negative, "-x."))
sign = unary_of(primitives.sign, "-1, 0 or 1; x / |x| for a complex number.")
rint = unary_of(primitives.rint, "The nearest whole number, as a float. Halves go to even.")


@mindspore_form("a")
@unary
def positive(x: ArrayLike) -> Tensor:
    """+x, a copy."""
    return +as_tensor(x, "positive")


@unary
def absolute(x: ArrayLike) -> Tensor:
    """|x|."""
    return as_tensor(x, "absolute").__abs__()


abs = absolute


@unary
def fabs(x: ArrayLike) -> Tensor:
    """|x| as a float."""
    x = as_tensor(x, "fabs")
    return absolute(as_type(x, inexact_dtype(x.dtype), "fabs"))


@binary
def power(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """x1 ** x2."""
    return wrap(arithmetic.power(x1, x2))


pow = power


@binary
def float_power(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """x1 ** x2, in float32 at least."""
    return power(*widened("float_power", x1, x2)[0])


@unary
def square(x: ArrayLike) -> Tensor:
    """x * x."""
    return multiply(x, x)


@unary
def reciprocal(x: ArrayLike) -> Tensor:
    """1 / x, in the dtype of x."""
    x = as_tensor(x, "reciprocal")
    return divide(1, x) if x.dtype in dtypes.INEXACT else choose_by(absolute(x) == 1, x, 0)


def divmod(x1: ArrayLike, x2: ArrayLike, dtype: DTypeLike = None) -> tuple[Tensor, Tensor]:
    """x1 // x2 and x1 % x2."""
    return floor_divide(x1, x2, dtype=dtype), remainder(x1, x2, dtype=dtype)


@binary
def fmax(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """The larger of each pair, ignoring NaN."""
    a, b = promoted("fmax", x1, x2)
    return choose_by((a >= b) | (b != b), a, b)


@binary
def fmin(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """The smaller of each pair, ignoring NaN."""
    a, b = promoted("fmin", x1, x2)
    return choose_by((a <= b) | (b != b), a, b)


@mindspore_form("x xmin xmax dtype")
def clip(
    a: ArrayLike,
    min: ArrayLike = None,
    max: ArrayLike = None,
    out: Any = None,
    *,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    dtype: DTypeLike = None,
) -> Tensor:
    """`a` kept between two bounds, either of which may be None."""
    x = result = as_tensor(a, "clip")
    low, high = a_min if min is None else min, a_max if max is None else max
    if low is not None and not _is_beyond(x, low, side=-1):
        result = maximum(result, low)
    if high is not None and not _is_beyond(x, high, side=1):
        result = minimum(result, high)
    return deliver(result.astype(dtype_or(dtype, result.dtype), copy=result is x), out)


def _is_beyond(x: Tensor, bound: ArrayLike, side: int) -> bool:
    """Whether a Python integer lies past one end of the dtype's range, and so bounds nothing."""
    if type(bound) is not int or x.dtype not in dtypes.INTEGERS:
        return False
    count = 2 ** (8 * x.dtype.itemsize)
    lowest = -count // 2 if x.dtype in dtypes.SIGNED else 0
    return bool(bound < lowest if side < 0 else bound >= lowest + count)


def _to_whole(primitive: Primitive, value: ArrayLike) -> Tensor:
    x = as_tensor(value, primitive.name)
    return wrap(arithmetic.elementwise(primitive, x)) if x.dtype in dtypes.INEXACT else x.copy()


@unary
def floor(x: ArrayLike) -> Tensor:
    """Round down."""
    return _to_whole(primitives.floor, x)


@unary
def ceil(x: ArrayLike) -> Tensor:
    """Round up."""
    return _to_whole(primitives.ceil, x)


@unary
def trunc(x: ArrayLike) -> Tensor:
    """Round towards zero."""
    return _to_whole(primitives.trunc, x)


fix = trunc


def round(a: ArrayLike, decimals: int = 0, out: Any = None) -> Tensor:
    """Round to a number of decimal places. Halves go to even."""
    x, places = as_tensor(a, "round"), integer(decimals, "decimals")
    if places == 0 or (places > 0 and x.dtype not in dtypes.INEXACT):
        return deliver(_to_whole(primitives.rint, x), out)
    if not -308 <= places <= 308:
        raise ArgumentError(f"round got decimals={places}", "keep it from -308 to 308")
    wide = dtypes.accumulator(x.dtype) if x.dtype in dtypes.INEXACT else dtypes.FLOAT64
    y, unit = as_type(x, wide, "round"), 10.0 ** max(places, -places)
    rounded = rint(y * unit) / unit if places > 0 else rint(y / unit) * unit
    return deliver(rounded.astype(x.dtype, copy=False), out)


around = round


def modf(x: ArrayLike, /) -> tuple[Tensor, Tensor]:
    """The fractional and the whole part, both with the sign of x."""
    x = as_tensor(x, "modf")
    x = as_type(x, inexact_dtype(x.dtype), "modf")
    whole = trunc(x)
    return copysign(choose_by(x == whole, 0, x - whole), x), whole


@binary
def heaviside(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """0 below zero, x2 at zero, and 1 above."""
    (x, middle), dtype = widened("heaviside", x1, x2)
    return choose_by(x == 0, middle, maximum(sign(x), 0)).astype(dtype, copy=False)


@binary
def gcd(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """The greatest common divisor."""
    a, b = promoted("gcd", x1, x2)
    if a.dtype not in dtypes.INTEGERS:
        raise DTypeError(f"gcd and lcm need integers, got {a.dtype}", "convert with astype")
    a, b = absolute(a), absolute(b)
    # With the nearer remainder, each of Euclid's steps at least halves b.
    for _ in range(8 * a.dtype.itemsize):
        rest = a % b
        a, b = choose_by(b == 0, a, b), minimum(rest, b - rest)
    return absolute(a)


@binary
def lcm(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """The least common multiple."""
    a, b = promoted("lcm", x1, x2)
    return absolute(a // gcd(a, b) * b)


def real(val: ArrayLike) -> Tensor:
    """The real part: a copy for complex numbers, and otherwise the tensor itself."""
    x = as_tensor(val, "real")
    return x.astype(dtypes.real_part(x.dtype), copy=False)


def imag(val: ArrayLike) -> Tensor:
    """A copy of the imaginary part."""
    x = as_tensor(val, "imag")
    return apply(primitives.imag, x) if x.dtype in dtypes.COMPLEXES else zeros_like(x)


@unary
def conjugate(x: ArrayLike) -> Tensor:
    """The complex conjugate."""
    x = as_tensor(x, "conjugate")
    return apply(primitives.conjugate, x) if x.dtype in dtypes.COMPLEXES else x.copy()


conj = conjugate
