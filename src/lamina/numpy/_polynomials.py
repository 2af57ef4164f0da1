"""Polynomials, as vectors of coefficients with the highest power first."""

from typing import Any

from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.numpy._arguments import (
    ArrayLike,
    as_shape,
    as_type,
    promoted,
    widened,
    with_rank,
)
from lamina.numpy._calculus import convolve
from lamina.numpy._creation import arange, ones, zeros_like
from lamina.numpy._joining import concatenate
from lamina.numpy._padding import pad
from lamina.numpy._reductions import cumprod
from lamina.numpy._shapes import atleast_1d, broadcast_to, flip
from lamina.numpy.linalg import lstsq, norm


def _coefficients(p: ArrayLike, name: str) -> Tensor:
    return with_rank(atleast_1d(p), name, 1, 1)


def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    """The polynomial's value at each x, by Horner's rule."""
    coefficients, at = promoted("polyval", with_rank(p, "polyval", 1), x)
    if not len(coefficients):
        return zeros_like(at)
    result = zeros_like(at) + coefficients[0]
    for coefficient in coefficients[1:]:
        result = result * at + coefficient
    return result


def _aligned(name: str, a1: ArrayLike, a2: ArrayLike) -> list[Tensor]:
    vectors = [_coefficients(each, name) for each in promoted(name, a1, a2)]
    return [pad(vector, (max(map(len, vectors)) - len(vector), 0)) for vector in vectors]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """The sum of two polynomials."""
    first, second = _aligned("polyadd", a1, a2)
    return first + second


def polysub(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """The difference of two polynomials."""
    first, second = _aligned("polysub", a1, a2)
    return first - second


def polymul(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """The product of two polynomials. Leading zeros stay, so that the shape is static."""
    return convolve(a1, a2)


def polyder(p: ArrayLike, m: int = 1) -> Tensor:
    """The `m`-th derivative."""
    result = _coefficients(p, "polyder")
    for _ in range(min(*as_shape(m, "polyder"), len(result))):
        result = result[:-1] * arange(len(result) - 1, 0, -1)
    return result


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Tensor:
    """The `m`-th antiderivative, with the constants of integration `k`."""
    (result,), dtype = widened("polyint", _coefficients(p, "polyint"))
    (times,) = as_shape(m, "polyint")
    constants = atleast_1d(as_type(0 if k is None else k, result.dtype, "polyint"))
    if 1 != len(constants) < times:
        raise ArgumentError(f"polyint got {len(constants)} constants for {times} integrations")
    for turn in range(times):
        constant = constants[turn % len(constants), None]
        result = concatenate([result / arange(len(result), 0, -1), constant])
    return as_type(result, dtype, "polyint")


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose columns are the first `N` powers of a vector, the highest first."""
    vector = with_rank(x, "vander", 1, 1)
    rows, columns = as_shape((len(vector), len(vector) if N is None else N), "vander")
    factors = [ones((rows, 1), vector.dtype), broadcast_to(vector[:, None], (rows, columns))]
    powers = cumprod(concatenate(factors, 1)[:, :columns], 1)
    return powers if increasing else flip(powers, 1).copy()


def polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: Any = None, *, w: ArrayLike = None
) -> Tensor:
    """The polynomial of degree `deg` that fits the points by least squares."""
    (at, values), dtype = widened("polyfit", x, y)
    powers = vander(at, deg + 1)
    if w is not None:
        weights = as_type(w, at.dtype, "polyfit")
        powers, values = powers * weights[:, None], (values.T * weights).T
    # Columns of equal length keep the system as well conditioned as it can be.
    lengths = norm(powers, axis=0)
    return as_type((lstsq(powers / lengths, values, rcond)[0].T / lengths).T, dtype, "polyfit")
