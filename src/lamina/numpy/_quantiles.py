"""Medians, quantiles and percentiles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError
from lamina.ir import dtypes
from lamina.numpy._arguments import (
    ArrayLike,
    Axes,
    as_axes,
    as_type,
    check_option,
    deliver,
    inexact_dtype,
    is_known,
)
from lamina.numpy._arithmetic import ceil, floor, rint
from lamina.numpy._creation import full
from lamina.numpy._reductions import count_nonzero
from lamina.numpy._selection import take_along_axis
from lamina.numpy._shapes import moveaxis, ravel, reshape, transpose
from lamina.numpy._sorting import sort
from lamina.numpy._ufuncs import choose_by

_ROUNDINGS = {"lower": floor, "higher": ceil, "nearest": rint}


def _fractions(name: str, q: ArrayLike, whole: int) -> Tensor:
    if is_known(q) and not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= whole)):
        raise ArgumentError(f"{name} got q={q}", f"keep it from 0 to {whole}")
    fractions = as_type(q, dtypes.FLOAT64, name) / whole
    # A negative place would count from the end. Sent past the end, it is an error in every mode.
    return fractions if is_known(q) else choose_by(fractions < 0, 2, fractions)


def _read_off(ordered: Tensor, place: Tensor, method: str) -> Tensor:
    """The values at fractional places along the sorted last axis."""

    def at(whole_place: Tensor) -> Tensor:
        return take_along_axis(ordered, whole_place.astype(dtypes.INT64))

    if method in _ROUNDINGS:
        return at(_ROUNDINGS[method](place))
    dtype = inexact_dtype(ordered.dtype)
    wide = dtypes.accumulator(dtype)
    low, high = (at(rounded(place)).astype(wide, copy=False) for rounded in (floor, ceil))
    share = (place - floor(place)).astype(wide) if method == "linear" else 0.5
    # Equal neighbours are returned as they are: blending could round them, or make NaN of inf.
    blend = low * (1 - share) + high * share
    exact = (low == high) & ((place == floor(place)) | (blend != low))
    return choose_by(exact, low, blend).astype(dtype, copy=False)


def _quantile(
    name: str,
    a: ArrayLike,
    fractions: Tensor,
    axis: Axes,
    method: str,
    keepdims: bool,
    skips_nan: bool,
) -> Tensor:
    check_option(name, "method", method, ("linear", "midpoint", *_ROUNDINGS))
    x = as_tensor(a, name)
    axes = as_axes(axis, x.shape, name)
    others = [each for each in range(x.ndim) if each not in axes]
    lanes, length = [x.shape[each] for each in others], math.prod(x.shape[each] for each in axes)
    kept = [1 if each in axes else size for each, size in enumerate(x.shape)] if keepdims else lanes
    if not length:
        return full((*fractions.shape, *kept), math.nan, inexact_dtype(x.dtype))
    ordered = sort(reshape(transpose(x, [*others, *axes]), (*lanes, length)))
    count = count_nonzero(ordered == ordered, -1, keepdims=True)
    values = _read_off(ordered, choose_by(count > 0, count - 1, 0) * ravel(fractions), method)
    if not skips_nan and x.dtype in dtypes.INEXACT:
        values = choose_by(count < length, math.nan, values)
    return reshape(moveaxis(values, -1, 0), (*fractions.shape, *kept)).copy()


def _family(name: str, doc: str, whole: int = 1, skips_nan: bool = False) -> Callable[..., Tensor]:
    def function(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axes = None,
        out: Any = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Tensor:
        fractions = _fractions(name, q, whole)
        return deliver(_quantile(name, a, fractions, axis, method, keepdims, skips_nan), out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


quantile = _family("quantile", "The value below which a fraction `q` of the elements lies.")
percentile = _family("percentile", "The value below which `q` percent of the elements lie.", 100)
nanquantile = _family("nanquantile", "`quantile`, ignoring NaN.", skips_nan=True)
nanpercentile = _family("nanpercentile", "`percentile`, ignoring NaN.", 100, skips_nan=True)


def median(a: ArrayLike, axis: Axes = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two."""
    return deliver(
        _quantile("median", a, full((), 0.5, dtypes.FLOAT64), axis, "midpoint", keepdims, False),
        out,
    )


def nanmedian(
    a: ArrayLike, axis: Axes = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """`median`, ignoring NaN."""
    return deliver(
        _quantile("nanmedian", a, full((), 0.5, dtypes.FLOAT64), axis, "midpoint", keepdims, True),
        out,
    )
