"""Powers and chains of matrices, and the forms of other functions that the array API puts here."""

import itertools
from collections.abc import Sequence
from typing import Any

from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.numpy import _diagonals, _products
from lamina.numpy._arguments import ArrayLike, DTypeLike, as_axis, integer, promoted, with_rank
from lamina.numpy._creation import eye, full
from lamina.numpy._einsum import einsum
from lamina.numpy.linalg._factors import inv, matrices

# einsum has 52 letters, and a chain needs one more than it has matrices.
_LONGEST_CHAIN = 51


def matrix_power(a: ArrayLike, n: int) -> Tensor:
    """A square matrix to an integer power, by repeated squaring."""
    x, exponent = matrices(a, "matrix_power", square=True), integer(n, "the exponent")
    if exponent == 0:
        return full(x.shape, eye(x.shape[-1], dtype=x.dtype))
    base = result = x if exponent > 0 else inv(x)
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def multi_dot(arrays: Sequence[ArrayLike], *, out: Any = None) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. The ends may be vectors."""
    chain = list(arrays)
    if len(chain) < 2:
        raise ArgumentError(f"multi_dot needs at least two matrices, got {len(chain)}")
    while len(chain) > _LONGEST_CHAIN:
        chain[:_LONGEST_CHAIN] = [multi_dot(chain[:_LONGEST_CHAIN])]
    chain = [with_rank(each, "multi_dot", 1, 2) for each in promoted("multi_dot", *chain)]
    labels = [[position, position + 1] for position in range(len(chain))]
    labels[0], labels[-1] = labels[0][-chain[0].ndim :], labels[-1][: chain[-1].ndim]
    for left, right in itertools.pairwise(chain):
        if left.shape[-1:] != right.shape[:1]:
            raise ShapeError(f"multi_dot cannot multiply shapes {left.shape} and {right.shape}")
    return einsum(*[item for pair in zip(chain, labels, strict=True) for item in pair], out=out)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """The cross product of vectors of 3 elements."""
    a, b = promoted("cross", x1, x2)
    if any(x.shape[as_axis(axis, x.shape, "cross")] != 3 for x in (a, b)):
        raise ShapeError(f"cross needs 3 elements along axis {axis} of {a.shape} and {b.shape}")
    return _products.cross(a, b, axis=axis)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """A diagonal of the last two axes."""
    return _diagonals.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> Tensor:
    """The sum along a diagonal of the last two axes."""
    return _diagonals.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The outer product of two vectors."""
    return _products.outer(with_rank(x1, "outer", 1, 1), with_rank(x2, "outer", 1, 1))
