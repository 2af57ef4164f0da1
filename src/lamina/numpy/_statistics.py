"""Weighted means, covariance, counts and histograms."""

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core.tensor import Tensor, apply, as_tensor
from lamina.errors import ArgumentError, DTypeError, ShapeError
from lamina.ir import dtypes
from lamina.numpy._arguments import (
    ArrayLike,
    Axes,
    DTypeLike,
    as_axes,
    as_shape,
    as_type,
    dtype_or,
    inexact_dtype,
    integer,
    is_known,
    is_sequence,
    static,
    widened,
    with_rank,
)
from lamina.numpy._arithmetic import clip, conjugate, maximum, real
from lamina.numpy._contraction import Term
from lamina.numpy._creation import full, ones, zeros
from lamina.numpy._diagonals import diagonal
from lamina.numpy._dtypes import result_type
from lamina.numpy._grids import ix_, linspace
from lamina.numpy._joining import concatenate, unstack
from lamina.numpy._mindspore import mindspore_form
from lamina.numpy._reductions import max, mean, min, sum
from lamina.numpy._shapes import atleast_2d, ravel, squeeze
from lamina.numpy._sorting import searchsorted
from lamina.numpy._transcendental import sqrt
from lamina.numpy._ufuncs import choose_by


@mindspore_form("x")
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; then, if `returned`, the sum of the weights."""
    if weights is None:
        x = as_tensor(a, "average")
        result = mean(x, axis, keepdims=keepdims)
        count = math.prod(x.shape[each] for each in as_axes(axis, x.shape, "average"))
        return (result, full(result.shape, count, result.dtype)) if returned else result
    (x, scale), dtype = widened("average", a, weights)
    axes = as_axes(axis, x.shape, "average")
    if scale.shape != x.shape:
        if scale.shape != tuple(x.shape[each] for each in axes):
            raise ShapeError(
                f"average got weights of shape {scale.shape} for axis {axis} of shape {x.shape}",
                "give them the shape of the data, or of the axes that are averaged",
            )
        scale = Term(scale, axes).arranged(range(x.ndim))
    total = sum(scale, axes, keepdims=keepdims)
    result = (sum(x * scale, axes, keepdims=keepdims) / total).astype(dtype, copy=False)
    return (result, full(result.shape, total, dtype)) if returned else result


def _observations(m: ArrayLike, y: ArrayLike, rowvar: bool) -> Tensor:
    """A row for each variable of both."""
    parts = [with_rank(each, "cov", 0, 2) for each in ([m] if y is None else [m, y])]
    return concatenate([atleast_2d(x) if rowvar or x.ndim < 2 else x.T for x in parts])


def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    dtype: DTypeLike = None,
) -> Tensor:
    """The covariance of each pair of variables, which are rows unless told."""
    data = _observations(m, y, rowvar)
    wanted = dtype_or(dtype, inexact_dtype(data.dtype))
    data = as_type(data, dtypes.accumulator(wanted), "cov")
    lost = int(not bias) if ddof is None else ddof
    weight_dtype = dtypes.real_part(data.dtype)
    counts, trust = (
        ones(data.shape[1], weight_dtype) if each is None else as_type(each, weight_dtype, "cov")
        for each in (fweights, aweights)
    )
    weights = counts * trust
    centred = data - average(data, 1, weights, keepdims=True)
    freedom = maximum(sum(weights) - lost * sum(weights * trust) / sum(weights), 0)
    return squeeze(centred @ conjugate(centred * weights).T / freedom).astype(wanted, copy=False)


def corrcoef(
    x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, dtype: DTypeLike = None
) -> Tensor:
    """Pearson's correlation of each pair of variables."""
    data = _observations(x, y, rowvar)
    wanted = dtype_or(dtype, inexact_dtype(data.dtype))
    covariance = cov(data, dtype=dtypes.accumulator(wanted))
    if not covariance.ndim:
        return as_type(covariance / covariance, wanted, "corrcoef")
    spread = sqrt(real(diagonal(covariance)))
    result = covariance / spread[:, None] / spread
    return result if wanted in dtypes.COMPLEXES else clip(result, -1, 1, dtype=wanted)


def _tally(shape: Sequence[int], bins: Sequence[Tensor], weights: ArrayLike, name: str) -> Tensor:
    """The weight that falls in each bin. A bin number that is out of range counts nowhere."""
    amounts = full(bins[0].shape, 1, dtypes.INT64) if weights is None else as_tensor(weights, name)
    if amounts.shape != bins[0].shape:
        raise ShapeError(f"{name} got weights of shape {amounts.shape} for {bins[0].shape} values")
    dtype = amounts.dtype if amounts.dtype in dtypes.INEXACT else dtypes.INT64
    totals = zeros(shape, dtypes.accumulator(dtype))
    if totals.size:
        amounts = as_type(amounts, totals.dtype, name)
        totals = apply(primitives.scatter, totals, amounts, *bins, axis=0, accumulate=True)
    return as_type(totals, dtype, name)


def bincount(
    x: ArrayLike, weights: ArrayLike = None, minlength: int = 0, length: int | None = None
) -> Tensor:
    """How often each of 0, 1, 2, ... occurs.

    With `length` the result has that length, and so can be compiled; other values are dropped.
    """
    values = with_rank(x, "bincount", 1, 1)
    if values.dtype in dtypes.INEXACT and values.size:
        raise DTypeError(f"bincount needs integers, got {values.dtype}", "use histogram")
    values = as_type(values, dtypes.INT64, "bincount")
    if length is None:
        known = static(values, "the shape of bincount; pass length= to fix it")
        if known.min(initial=0) < 0:
            raise ArgumentError(f"bincount got the negative value {known.min()}")
        length = builtins.max(int(known.max(initial=-1)) + 1, minlength)
    totals = _tally(as_shape(length, "bincount"), [values], weights, "bincount")
    return totals if weights is None else totals.astype(inexact_dtype(totals.dtype), copy=False)


def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None
) -> Tensor:
    """The edges that `histogram` uses."""
    if is_sequence(bins):
        edges = with_rank(bins, "a histogram's bins", 1, 1)
        if not edges.size or (is_known(bins) and np.any(np.diff(bins) < 0)):
            raise ArgumentError(f"a histogram needs edges that rise, got {bins}", "sort them")
        return edges.copy()
    x = as_tensor(a, "histogram")
    dtype = inexact_dtype(x.dtype)
    if dtype in dtypes.COMPLEXES:
        raise DTypeError(f"a histogram needs real numbers, got {dtype}", "use real() or abs()")
    if isinstance(bins, str):
        known = static(x, f"the number of bins by rule {bins!r}; pass a number of bins")
        return Tensor(np.histogram_bin_edges(known, bins, range), dtype)
    count = integer(bins, "the number of bins")
    if count < 1:
        raise ArgumentError(f"a histogram needs at least one bin, got {count}")
    if range is None:
        range = (min(x), max(x)) if x.size else (0, 1)
    elif is_known(range) and not range[0] <= range[1]:
        raise ArgumentError(f"a histogram got range={range}", "give the lower end first")
    low, high = (as_type(end, dtypes.FLOAT64, "histogram") for end in range)
    margin = (low == high) * 0.5
    return as_tensor(linspace(low - margin, high + margin, count + 1, dtype=dtype))


def _bin_numbers(x: Tensor, edges: Tensor) -> Tensor:
    """The last bin includes its upper edge."""
    return choose_by(x == edges[-1], len(edges) - 2, searchsorted(edges, x, "right") - 1)


@mindspore_form("sample bins range weights density")
def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, list[Tensor]]:
    """The histogram of points, as floats, and its edges along each axis.

    The sample is a matrix with a row for each point, or a list with a vector for each axis.
    """
    if isinstance(sample, list | tuple):
        columns = list(atleast_2d(sample))
    else:
        points = with_rank(sample, "histogramdd", 1, 2)
        columns = list(unstack(points, axis=1)) if points.ndim == 2 else [points]
    counts, edges = _histogram(columns, bins, range, density, weights)
    return counts.astype(inexact_dtype(counts.dtype), copy=False), edges


def _histogram(
    columns: list[Tensor], bins: Any, ranges: Any, density: bool | None, weights: ArrayLike
) -> tuple[Tensor, list[Tensor]]:
    bins = bins if is_sequence(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if ranges is None else ranges
    if not len(bins) == len(ranges) == len(columns):
        raise ShapeError(
            f"a histogram of {len(columns)} axes got {len(bins)} bins and {len(ranges)} ranges"
        )
    edges = [histogram_bin_edges(*each) for each in zip(columns, bins, ranges, strict=True)]
    numbers = [_bin_numbers(*pair) for pair in zip(columns, edges, strict=True)]
    counts = _tally([len(each) - 1 for each in edges], numbers, weights, "histogram")
    if density:
        counts = counts.astype(result_type(counts, *edges, 1.0), copy=False)
        counts = counts / sum(counts)
        for widths in ix_(*[each[1:] - each[:-1] for each in edges]):
            counts = counts / widths
    return counts, edges


@mindspore_form("a bins range weights density")
def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, Tensor]:
    """How many values fall in each bin, and the edges of the bins."""
    flat_weights = None if weights is None else ravel(weights)
    counts, (edges,) = _histogram([ravel(a)], [bins], [range], density, flat_weights)
    return counts, edges


@mindspore_form("x y bins range weights density")
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Tensor, ...]:
    """The histogram of points in a plane, and its edges along x and y."""
    shared = is_sequence(bins) and len(bins) != 2
    counts, edges = histogramdd([x, y], [bins, bins] if shared else bins, range, density, weights)
    return counts, *edges
