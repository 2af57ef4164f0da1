"""Reductions that ignore NaN. Where there is nothing else, the result is NaN, 0 or 1."""

import math
from collections.abc import Callable
from typing import Any

from lamina.core.tensor import Tensor, as_tensor
from lamina.ir import dtypes
from lamina.numpy import _reductions
from lamina.numpy._arguments import ArrayLike, Axes, DTypeLike, deliver, dtype_or
from lamina.numpy._logic import logical_and
from lamina.numpy._mindspore import mindspore_form
from lamina.numpy._ufuncs import choose_by


def _replaced(a: ArrayLike, neutral: float, name: str) -> Tensor:
    x = as_tensor(a, name)
    return choose_by(x != x, neutral, x) if x.dtype in dtypes.INEXACT else x


def _present(a: ArrayLike, where: Any, name: str) -> Any:
    x = as_tensor(a, name)
    if x.dtype not in dtypes.INEXACT:
        return where
    return x == x if where is True else logical_and(x == x, where)


@mindspore_form("a axis dtype keepdims")
def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """`sum`, ignoring NaN."""
    return _reductions.sum(_replaced(a, 0, "nansum"), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """`prod`, ignoring NaN."""
    return _reductions.prod(_replaced(a, 1, "nanprod"), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """`cumsum`, ignoring NaN."""
    return _reductions.cumsum(_replaced(a, 0, "nancumsum"), axis, dtype, out)


def nancumprod(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """`cumprod`, ignoring NaN."""
    return _reductions.cumprod(_replaced(a, 1, "nancumprod"), axis, dtype, out)


def _extreme(name: str, reduce: Callable[..., Tensor], neutral: float) -> Callable[..., Tensor]:
    def function(
        a: ArrayLike,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
        *,
        dtype: DTypeLike = None,
    ) -> Tensor:
        x = as_tensor(a, name)
        result = reduce(_replaced(x, neutral, name), axis, None, keepdims, initial, where)
        if x.dtype in dtypes.INEXACT and initial is None:
            result = choose_by(_reductions.any(x == x, axis, keepdims=keepdims), result, math.nan)
        return deliver(result.astype(dtype_or(dtype, x.dtype), copy=False), out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{reduce.__name__}`, ignoring NaN."
    return mindspore_form("a axis dtype keepdims")(function)


nanmax = _extreme("nanmax", _reductions.max, -math.inf)
nanmin = _extreme("nanmin", _reductions.min, math.inf)


def _position(extreme: Tensor, a: ArrayLike, axis: int | None, keepdims: bool) -> Tensor:
    found = _reductions.argmax(extreme == a, axis, keepdims=keepdims)
    return choose_by((extreme == extreme).reshape(found.shape), found, -1)


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """`argmax`, ignoring NaN. It is -1 where all are NaN."""
    return deliver(_position(nanmax(a, axis, keepdims=True), a, axis, keepdims), out)


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """`argmin`, ignoring NaN. It is -1 where all are NaN."""
    return deliver(_position(nanmin(a, axis, keepdims=True), a, axis, keepdims), out)


@mindspore_form("a axis dtype keepdims")
def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """`mean`, ignoring NaN."""
    return _reductions.mean(a, axis, dtype, out, keepdims, where=_present(a, where, "nanmean"))


@mindspore_form("a axis dtype ddof keepdims")
def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """`var`, ignoring NaN."""
    return _reductions.var(a, axis, dtype, out, ddof, keepdims, where=_present(a, where, "nanvar"))


@mindspore_form("a axis dtype ddof keepdims")
def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """`std`, ignoring NaN."""
    return _reductions.std(a, axis, dtype, out, ddof, keepdims, where=_present(a, where, "nanstd"))
