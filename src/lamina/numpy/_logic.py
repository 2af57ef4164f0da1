"""Comparisons, tests on floats, and logical and bitwise operations."""

import math
from typing import Any

from lamina import primitives
from lamina.core.promotion import as_operand, result_type
from lamina.core.tensor import Tensor, apply, as_tensor
from lamina.ir import dtypes
from lamina.numpy._arguments import ArrayLike, as_type, deliver, widened
from lamina.numpy._arithmetic import add, imag, real
from lamina.numpy._creation import full_like
from lamina.numpy._dtypes import finfo
from lamina.numpy._mindspore import mindspore_form
from lamina.numpy._ufuncs import binary, binary_of, choose_by, unary, unary_of

equal = binary_of(primitives.equal, "x1 == x2.")
not_equal = binary_of(primitives.not_equal, "x1 != x2.")
less = binary_of(primitives.less, "x1 < x2.")
less_equal = binary_of(primitives.less_equal, "x1 <= x2.")
signbit = unary_of(primitives.signbit, "Whether the sign bit is set, as it is in -0.0.")
invert = bitwise_not = bitwise_invert = unary_of(primitives.invert, "~x.")
bitwise_and = binary_of(primitives.bitwise_and, "x1 & x2.")
bitwise_or = binary_of(primitives.bitwise_or, "x1 | x2.")
bitwise_xor = binary_of(primitives.bitwise_xor, "x1 ^ x2.")
left_shift = bitwise_left_shift = binary_of(primitives.left_shift, "x1 << x2.")
right_shift = bitwise_right_shift = binary_of(primitives.right_shift, "x1 >> x2.")


@binary
def greater(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """x1 > x2."""
    return less(x2, x1)


@binary
def greater_equal(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """x1 >= x2."""
    return less_equal(x2, x1)


def _truth(value: ArrayLike, name: str) -> Tensor:
    return as_type(value, dtypes.BOOL, name)


@binary
def logical_and(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """Whether both are nonzero."""
    return _truth(x1, "logical_and") & _truth(x2, "logical_and")


@binary
def logical_or(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """Whether either is nonzero."""
    return _truth(x1, "logical_or") | _truth(x2, "logical_or")


@binary
def logical_xor(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """Whether exactly one is nonzero."""
    return _truth(x1, "logical_xor") ^ _truth(x2, "logical_xor")


@mindspore_form("a")
@unary
def logical_not(x: ArrayLike) -> Tensor:
    """Whether it is zero."""
    return apply(primitives.invert, _truth(x, "logical_not"))


@unary
def isnan(x: ArrayLike) -> Tensor:
    """Whether it is NaN."""
    x = as_tensor(x, "isnan")
    return not_equal(x, x)


@unary
def isinf(x: ArrayLike) -> Tensor:
    """Whether it is infinite."""
    x = as_tensor(x, "isinf")
    if x.dtype in dtypes.COMPLEXES:
        return isinf(real(x)) | isinf(imag(x))
    return abs(x) == math.inf if x.dtype in dtypes.FLOATS else full_like(x, False, dtypes.BOOL)


@unary
def isfinite(x: ArrayLike) -> Tensor:
    """Whether it is neither infinite nor NaN."""
    x = as_tensor(x, "isfinite")
    if x.dtype in dtypes.COMPLEXES:
        return isfinite(real(x)) & isfinite(imag(x))
    return abs(x) < math.inf if x.dtype in dtypes.FLOATS else full_like(x, True, dtypes.BOOL)


@unary
def isposinf(x: ArrayLike) -> Tensor:
    """Whether it is plus infinity."""
    return equal(x, math.inf)


@unary
def isneginf(x: ArrayLike) -> Tensor:
    """Whether it is minus infinity."""
    return equal(x, -math.inf)


def iscomplex(x: ArrayLike) -> Tensor:
    """Whether the imaginary part is nonzero."""
    return imag(x) != 0


def isreal(x: ArrayLike) -> Tensor:
    """Whether the imaginary part is zero."""
    return imag(x) == 0


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether |a - b| <= atol + rtol * |b|."""
    # float32 would merge integers above 2**24.
    a, b = as_operand(a, "isclose"), as_operand(b, "isclose")
    if result_type([a, b]) not in dtypes.INEXACT:
        a = as_type(a, dtypes.FLOAT64, "isclose")
    (x, y), _ = widened("isclose", a, b)
    close: Tensor = ((abs(x - y) <= atol + rtol * abs(y)) & isfinite(y)) | (x == y)
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    """Replace NaN with a number, and infinities with the largest finite values unless told."""
    x = as_tensor(x, "nan_to_num")
    if x.dtype in dtypes.COMPLEXES:
        first, second = (nan_to_num(part, True, nan, posinf, neginf) for part in (real(x), imag(x)))
        result = add(first, second * 1j)
    elif x.dtype in dtypes.FLOATS:
        largest = finfo(x).max
        result = choose_by(x != x, nan, x)
        result = choose_by(x == math.inf, largest if posinf is None else posinf, result)
        result = choose_by(x == -math.inf, -largest if neginf is None else neginf, result)
    else:
        result = x.copy()
    return result if copy else deliver(result, x)
