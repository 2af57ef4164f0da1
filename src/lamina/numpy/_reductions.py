"""Reductions and running reductions. Half types compute in float32 and round once."""

import builtins
import math
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core.dispatch import bind
from lamina.core.promotion import as_dtype
from lamina.core.storage import read
from lamina.core.tensor import Tensor, apply, as_tensor, wrap
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import DType, Primitive, Shape, dtypes
from lamina.numpy._arguments import (
    ArrayLike,
    Axes,
    DTypeLike,
    as_axes,
    as_axis,
    as_type,
    deliver,
    dtype_or,
    inexact_dtype,
    integer,
)
from lamina.numpy._arithmetic import conjugate, maximum, minimum, real
from lamina.numpy._creation import full
from lamina.numpy._joining import concatenate
from lamina.numpy._logic import isclose, isnan
from lamina.numpy._mindspore import mindspore_form
from lamina.numpy._shapes import broadcast_to, ravel, reshape
from lamina.numpy._shortcuts import reducing
from lamina.numpy._transcendental import sqrt
from lamina.numpy._ufuncs import choose_by
from lamina.primitives._rules import broadcast_shapes


def _sorted_axes(axis: Axes, x: Tensor, name: str) -> Shape:
    shape = x._data.shape
    if axis is None:
        return tuple(range(len(shape)))
    if type(axis) is not int:
        return tuple(sorted(as_axes(axis, shape, name)))
    if not shape and axis in (0, -1):  # NumPy lets a 0-d array pass for a vector here.
        return ()
    return (as_axis(axis, shape, name),)


def _terms(a: ArrayLike, dtype: DTypeLike, name: str) -> Tensor:
    """`a` in the dtype of its total. As in NumPy, integers and booleans add up in 64 bits."""
    if dtype is not None:
        return as_type(a, as_dtype(dtype), name)
    x = as_tensor(a, name)
    if x._data.dtype in dtypes.INEXACT:
        return x
    return x.astype(dtypes.UINT64 if x.dtype in dtypes.UNSIGNED else dtypes.INT64, copy=False)


def _reduce(
    primitive: Primitive, x: Tensor, axes: Shape, keepdims: bool, where: Any, neutral: Any
) -> Tensor:
    if where is not True:
        x = choose_by(broadcast_to(where, x.shape), x, as_type(neutral, x.dtype, primitive.name))
    return wrap(bind(primitive, read(x), axes=axes, keepdims=bool(keepdims)))


@reducing(np.add)
@mindspore_form("a axis dtype keepdims initial")
def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The sum over some axes: all of them, unless told."""
    x = _terms(a, dtype, "sum")
    total = _reduce(primitives.reduce_sum, x, _sorted_axes(axis, x, "sum"), keepdims, where, 0)
    return deliver(total if initial is None else total + as_type(initial, x.dtype, "sum"), out)


def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The product over some axes."""
    x = _terms(a, dtype, "prod")
    total = _reduce(primitives.reduce_prod, x, _sorted_axes(axis, x, "prod"), keepdims, where, 1)
    return deliver(total if initial is None else total * as_type(initial, x.dtype, "prod"), out)


def _extreme(
    name: str, a: ArrayLike, axis: Axes, keepdims: bool, initial: Any, where: Any
) -> Tensor:
    x = as_tensor(a, name)
    axes = _sorted_axes(axis, x, name)
    primitive = primitives.reduce_max if name == "max" else primitives.reduce_min
    if initial is None:
        if where is not True:
            raise ArgumentError(f"{name} with where= needs initial=, for when nothing is chosen")
        return _reduce(primitive, x, axes, keepdims, True, None)
    start = as_type(initial, x.dtype, name)
    if not x.size:
        return full(sum(x, axes, keepdims=keepdims).shape, start)
    result = _reduce(primitive, x, axes, keepdims, where, start)
    return maximum(result, start) if name == "max" else minimum(result, start)


@reducing(np.maximum)
@mindspore_form("a axis keepdims initial where")
def max(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The largest element over some axes. NaN propagates."""
    return deliver(_extreme("max", a, axis, keepdims, initial, where), out)


@reducing(np.minimum)
@mindspore_form("a axis keepdims initial where")
def min(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The smallest element over some axes. NaN propagates."""
    return deliver(_extreme("min", a, axis, keepdims, initial, where), out)


amax, amin = max, min


@mindspore_form("x axis keepdims")
def ptp(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    return deliver(max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims), out)


def all(
    a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    """Whether all elements are nonzero."""
    x = as_type(a, dtypes.BOOL, "all")
    primitive = primitives.reduce_min if x.size else primitives.reduce_prod
    return deliver(_reduce(primitive, x, _sorted_axes(axis, x, "all"), keepdims, where, True), out)


@mindspore_form("a axis keepdims")
def any(
    a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    """Whether any element is nonzero."""
    x = as_type(a, dtypes.BOOL, "any")
    primitive = primitives.reduce_max if x.size else primitives.reduce_sum
    return deliver(_reduce(primitive, x, _sorted_axes(axis, x, "any"), keepdims, where, False), out)


sometrue = any


@mindspore_form("x")
def count_nonzero(a: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The number of nonzero elements."""
    x = as_type(a, dtypes.BOOL, "count_nonzero")
    return sum(x, _sorted_axes(axis, x, "count_nonzero"), keepdims=keepdims)


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Tensor:
    """Whether two tensors have the same shape and elements."""
    a, b = as_tensor(a1, "array_equal"), as_tensor(a2, "array_equal")
    if a.shape != b.shape:
        return as_tensor(False)
    return all((a == b) | (isnan(a) & isnan(b)) if equal_nan else a == b)


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """Whether two tensors broadcast together and are then equal."""
    a, b = as_tensor(a1, "array_equiv"), as_tensor(a2, "array_equiv")
    try:
        broadcast_shapes("array_equiv", [a.shape, b.shape])
    except ShapeError:
        return as_tensor(False)
    return all(a == b)


def _count(x: Tensor, axes: Shape, keepdims: bool, where: Any) -> int | Tensor:
    if where is True:
        return math.prod([x.shape[axis] for axis in axes])
    return count_nonzero(broadcast_to(where, x.shape), axes, keepdims=keepdims)


def _mean(x: Tensor, axes: Shape, keepdims: bool, where: Any) -> Tensor:
    total = _reduce(primitives.reduce_sum, x, axes, keepdims, where, 0)
    return total / _count(x, axes, keepdims, where)


@mindspore_form("a axis keepdims dtype")
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """The arithmetic mean. Integers give float32."""
    x = as_tensor(a, "mean")
    axes = _sorted_axes(axis, x, "mean")
    if dtype is None and x.dtype is dtypes.FLOAT32:
        return deliver(_mean(x, axes, keepdims, where), out)
    wanted = dtype_or(dtype, inexact_dtype(x.dtype))
    wide = as_type(x, dtypes.accumulator(wanted), "mean")
    return deliver(as_type(_mean(wide, axes, keepdims, where), wanted, "mean"), out)


def _variance(
    name: str, a: ArrayLike, axis: Axes, dtype: DTypeLike, ddof: Any, keepdims: bool, where: Any
) -> tuple[Tensor, DType]:
    x = as_tensor(a, name)
    wanted, axes = dtype_or(dtype, inexact_dtype(x.dtype)), _sorted_axes(axis, x, name)
    if x.dtype not in dtypes.COMPLEXES:
        x = as_type(x, dtypes.accumulator(inexact_dtype(wanted)), name)
    centred = x - _mean(x, axes, True, where)
    is_complex = x.dtype in dtypes.COMPLEXES
    squares = real(centred * conjugate(centred)) if is_complex else centred * centred
    total = _reduce(primitives.reduce_sum, squares, axes, keepdims, where, 0)
    freedom = _count(x, axes, keepdims, where) - ddof
    freedom = maximum(freedom, 0) if isinstance(freedom, Tensor) else builtins.max(freedom, 0)
    return total / freedom, dtypes.real_part(wanted)


@mindspore_form("x axis ddof keepdims")
def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Tensor:
    """The variance: squared deviations divided by n - ddof. `correction` is another name."""
    ddof = ddof if correction is None else correction
    variance, wanted = _variance("var", a, axis, dtype, ddof, keepdims, where)
    return deliver(as_type(variance, wanted, "var"), out)


@mindspore_form("x axis ddof keepdims")
def std(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Tensor:
    """The square root of `var`. As for a norm, the gradient is zero where it is zero."""
    ddof = ddof if correction is None else correction
    variance, wanted = _variance("std", a, axis, dtype, ddof, keepdims, where)
    return deliver(as_type(choose_by(variance == 0, 0, sqrt(variance)), wanted, "std"), out)


def _position(primitive: Primitive, a: ArrayLike, axis: int | None, keepdims: bool) -> Tensor:
    x = as_tensor(a, primitive.name)
    if axis is None or not _sorted_axes(integer(axis, "an axis"), x, primitive.name):
        found, kept = apply(primitive, ravel(x), axis=0), (1,) * x.ndim
    else:
        axis = as_axis(axis, x.shape, primitive.name)
        found, kept = apply(primitive, x, axis=axis), (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return reshape(found, kept) if keepdims else found


def argmax(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the first largest element, or of the first NaN."""
    return deliver(_position(primitives.argmax, a, axis, keepdims), out)


def argmin(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The position of the first smallest element, or of the first NaN."""
    return deliver(_position(primitives.argmin, a, axis, keepdims), out)


def _running(primitive: Primitive, a: ArrayLike, axis: int | None, dtype: DTypeLike) -> Tensor:
    x = _terms(a, dtype, primitive.name)
    if axis is None or not x.ndim:
        x, axis = ravel(x), axis or 0
    return apply(primitive, x, axis=as_axis(axis, x.shape, primitive.name))


def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None
) -> Tensor:
    """Running sums along an axis, or along the flattened tensor."""
    return deliver(_running(primitives.cumsum, a, axis, dtype), out)


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Any = None
) -> Tensor:
    """Running products along an axis, or along the flattened tensor."""
    return deliver(_running(primitives.cumprod, a, axis, dtype), out)


def _cumulative(
    primitive: Primitive, a: ArrayLike, axis: int | None, dtype: DTypeLike, first: int | None
) -> Tensor:
    x = as_tensor(a, primitive.name)
    if axis is None and x.ndim > 1:
        raise ShapeError(f"a running reduction of shape {x.shape} needs an axis", "pass axis=")
    result = _running(primitive, x, axis, dtype)
    if first is None:
        return result
    shape = list(result.shape)
    shape[axis or 0] = 1
    return concatenate([full(shape, first, result.dtype), result], axis or 0)


def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """Running sums, which may start with the 0 before the first element."""
    return _cumulative(primitives.cumsum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """Running products, which may start with the 1 before the first element."""
    return _cumulative(primitives.cumprod, x, axis, dtype, 1 if include_initial else None)
