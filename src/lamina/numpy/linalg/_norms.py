"""Norms. Half types compute in float32, and the gradient at zero is zero."""

import math
from typing import Any

from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Shape, dtypes
from lamina.numpy._arguments import ArrayLike, Axes, as_axes, as_type, check_option, widened
from lamina.numpy._arithmetic import conjugate, real
from lamina.numpy._reductions import max, min, sum
from lamina.numpy._shapes import expand_dims, moveaxis
from lamina.numpy._transcendental import sqrt
from lamina.numpy._ufuncs import choose_by
from lamina.numpy.linalg._factors import inv, matrices, svdvals


def _vector_norm(x: Tensor, axes: Shape, order: Any, keepdims: bool) -> Tensor:
    if isinstance(order, str):
        raise ArgumentError(f"the norm of a vector got ord={order!r}", "use a number")
    if order == 2:
        squares = real(x * conjugate(x)) if x.dtype in dtypes.COMPLEXES else x * x
        total = sum(squares, axes, keepdims=keepdims)
        return choose_by(total == 0, 0, sqrt(total))
    sizes = abs(x)
    if order == math.inf:
        return max(sizes, axes, keepdims=keepdims, initial=None if x.size else 0)
    if order == -math.inf:
        return min(sizes, axes, keepdims=keepdims)
    if order in (0, 1):
        return sum(sizes if order else sizes != 0, axes, sizes.dtype, keepdims=keepdims)
    total = sum(sizes**order, axes, keepdims=keepdims)
    root = total ** (1 / order)
    return choose_by(total == 0, 0, root) if order > 0 else root


def _matrix_norm(x: Tensor, axes: Shape, order: Any, keepdims: bool) -> Tensor:
    check_option("a matrix norm", "ord", order, ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf))
    if order == "fro":
        return _vector_norm(x, axes, 2, keepdims)
    if order in ("nuc", 2, -2):
        values = svdvals(moveaxis(x, axes, (-2, -1)))
        result = _vector_norm(values, (-1,), 1 if order == "nuc" else order * math.inf, False)
        return expand_dims(result, axes) if keepdims else result
    totals = _vector_norm(x, axes[:1] if abs(order) == 1 else axes[1:], 1, keepdims=True)
    return _vector_norm(totals, axes, order * math.inf, keepdims)


def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """A vector norm over one axis, or a matrix norm over two. By default, the Euclidean length."""
    (wide,), dtype = widened("norm", x)
    axes = as_axes(axis, wide.shape, "norm")
    if ord is None or len(axes) == 1:
        result = _vector_norm(wide, axes, 2 if ord is None else ord, keepdims)
    elif len(axes) == 2:
        result = _matrix_norm(wide, axes, ord, keepdims)
    else:
        raise ShapeError(
            f"norm with ord={ord!r} needs one or two axes, got {axes} of shape {wide.shape}",
            "pass axis=, or use vector_norm",
        )
    return as_type(result, dtypes.real_part(dtype), "norm")


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2
) -> Tensor:
    """The norm of the elements along any number of axes, taken as one vector."""
    (wide,), dtype = widened("vector_norm", x)
    result = _vector_norm(wide, as_axes(axis, wide.shape, "vector_norm"), ord, keepdims)
    return as_type(result, dtypes.real_part(dtype), "vector_norm")


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """The norm of the matrices in the last two axes."""
    return norm(matrices(x, "matrix_norm"), ord, (-2, -1), keepdims)


def cond(x: ArrayLike, p: Any = None) -> Tensor:
    """The condition number in the norm `p`, which is 2 unless told."""
    if p not in (None, 2, -2):
        return matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    values = svdvals(x)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
