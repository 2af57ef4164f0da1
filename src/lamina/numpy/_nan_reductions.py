"""Reductions that ignore NaN. Where there is nothing else, the result is NaN, 0 or 1."""

import math
from collections.abc import Callable
from typing import Any

from lamina.core.tensor import Tensor, as_tensor
from lamina.ir import dtypes
from lamina.numpy import _reductions
from lamina.numpy._arguments import ArrayLike, Axes, DTypeLike, deliver
from lamina.numpy._ufuncs import choose_by


def _replaced(a: ArrayLike, neutral: float, name: str) -> Tensor:
    x = as_tensor(a, name)
    return choose_by(x != x, neutral, x) if x.dtype in dtypes.INEXACT else x


def _present(a: ArrayLike, name: str) -> Any:
    x = as_tensor(a, name)
    return x == x if x.dtype in dtypes.INEXACT else True


def nansum(
    a: ArrayLike, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Tensor:
    """`sum`, ignoring NaN."""
    return _reductions.sum(_replaced(a, 0, "nansum"), axis, dtype, out, keepdims)


def nanprod(
    a: ArrayLike, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Tensor:
    """`prod`, ignoring NaN."""
    return _reductions.prod(_replaced(a, 1, "nanprod"), axis, dtype, out, keepdims)


def nancumsum(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """`cumsum`, ignoring NaN."""
    return _reductions.cumsum(_replaced(a, 0, "nancumsum"), axis, dtype, out)


def nancumprod(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """`cumprod`, ignoring NaN."""
    return _reductions.cumprod(_replaced(a, 1, "nancumprod"), axis, dtype, out)


def _extreme(
    reduce: Callable[..., Tensor], a: ArrayLike, axis: Axes, keepdims: bool, neutral: float
) -> Tensor:
    x = as_tensor(a, f"nan{reduce.__name__}")
    result = reduce(_replaced(x, neutral, ""), axis, keepdims=keepdims)
    if x.dtype not in dtypes.INEXACT:
        return result
    return choose_by(_reductions.any(x == x, axis, keepdims=keepdims), result, math.nan)


def nanmax(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """`max`, ignoring NaN."""
    return deliver(_extreme(_reductions.max, a, axis, keepdims, -math.inf), out)


def nanmin(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """`min`, ignoring NaN."""
    return deliver(_extreme(_reductions.min, a, axis, keepdims, math.inf), out)


def _position(extreme: Tensor, a: ArrayLike, axis: int | None, keepdims: bool) -> Tensor:
    found = _reductions.argmax(extreme == a, axis, keepdims=keepdims)
    return choose_by((extreme == extreme).reshape(found.shape), found, -1)


def nanargmax(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """`argmax`, ignoring NaN. It is -1 where all are NaN."""
    return _position(nanmax(a, axis, keepdims=True), a, axis, keepdims)


def nanargmin(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """`argmin`, ignoring NaN. It is -1 where all are NaN."""
    return _position(nanmin(a, axis, keepdims=True), a, axis, keepdims)


def nanmean(
    a: ArrayLike, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Tensor:
    """`mean`, ignoring NaN."""
    return _reductions.mean(a, axis, dtype, out, keepdims, where=_present(a, "nanmean"))


def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Tensor:
    """`var`, ignoring NaN."""
    return _reductions.var(a, axis, dtype, out, ddof, keepdims, where=_present(a, "nanvar"))


def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Tensor:
    """`std`, ignoring NaN."""
    return _reductions.std(a, axis, dtype, out, ddof, keepdims, where=_present(a, "nanstd"))
