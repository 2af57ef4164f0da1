"""Computes a constant that follows the open lengths: a list of numbers, a range or a mask."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np

from lamina.formats.lengths.formulas import (
    LONGEST_LIST,
    NoFitError,
    Operation,
    Power,
    Series,
    computed,
    formula_for,
)
from lamina.formats.onnx.writing.draft import Draft, Wire
from lamina.ir import Array, dtypes

Lengths: TypeAlias = dict[Series, Callable[[], Wire]]
"""The lengths that can be read from tensors at some point, those of the inputs first."""

_OPERATORS = {"add": "Add", "multiply": "Mul", "divide": "Div"}


def fitted(draft: Draft, arrays: Sequence[Array], lengths: Lengths) -> Wire:
    """The tensor that is each of `arrays` in its draft."""
    first = arrays[0]
    if all(array.shape == first.shape for array in arrays) and first.size <= LONGEST_LIST:
        return _listed(draft, arrays, lengths)
    shapes = [np.array(array.shape, np.int64) for array in arrays]
    axes = [axis for axis in range(first.ndim) if any(x.shape[axis] > 1 for x in arrays)]
    for axis in axes:
        rows = [array.take([0], axis) for array in arrays]
        if all(_equal(array, row) for array, row in zip(arrays, rows, strict=True)):
            return fitted(draft, rows, lengths).then("Expand", _listed(draft, shapes, lengths))
    if all(array.shape == first.shape and _equal(array, first) for array in arrays):
        return draft.constant(first)

    def places(axis: int) -> Wire:
        size = _listed(draft, [shape[axis] for shape in shapes], lengths)
        return draft.op("Range", 0, size, 1).reshape([-1, *[1] * (first.ndim - axis - 1)])

    whole = _ramp(draft, arrays, axes, places, lengths) or _triangle(draft, arrays, axes, places)
    if whole is None:
        raise NoFitError
    return whole.then("Expand", _listed(draft, shapes, lengths))


def _equal(array: Array, other: Array) -> bool:
    return bool(((array == other) | ((array != array) & (other != other))).all())


def _ramp(
    draft: Draft,
    arrays: Sequence[Array],
    axes: Sequence[int],
    places: Callable[[int], Wire],
    lengths: Lengths,
) -> Wire | None:
    """Whole numbers that change by a fixed step along each axis, as `arange` makes them."""
    if any(x.shape[axis] < 2 for x in arrays for axis in axes):
        return None
    corners, steps = [], []
    for array in arrays:
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int64)
        differences = [np.diff(whole, axis=axis) for axis in axes]
        if not _equal(whole, array) or not all(_equal(x, x.flat[0]) for x in differences):
            return None
        corners.append(np.asarray(whole.flat[0]))
        steps.append([each.flat[0] for each in differences])
    terms = [
        places(axis) * _listed(draft, series, lengths)
        for axis, series in zip(axes, zip(*steps, strict=True), strict=True)
    ]
    return reduce(add, terms, _listed(draft, corners, lengths)).cast(arrays[0].dtype)


def _triangle(
    draft: Draft, arrays: Sequence[Array], axes: Sequence[int], places: Callable[[int], Wire]
) -> Wire | None:
    """One number below the diagonal, one on it and one above, as in a causal mask or `eye`."""
    if len(axes) != 2 or any(x.shape[axis] < 2 for x in arrays for axis in axes):
        return None
    matrices = [array.squeeze() for array in arrays]
    below, on, above = (matrices[0][place] for place in ((1, 0), (0, 0), (0, 1)))
    for matrix in matrices:
        rows, columns = np.arange(len(matrix))[:, None], np.arange(matrix.shape[1])
        if not _equal(
            matrix, np.where(rows == columns, on, np.where(rows > columns, below, above))
        ):
            return None
    side = (places(axes[1]) - places(axes[0])).then("Sign") + 1
    return draft.constant([below, on, above], arrays[0].dtype).then("Gather", side)


def _listed(draft: Draft, arrays: Sequence[Array], lengths: Lengths) -> Wire:
    first, parts = arrays[0], []
    if all(_equal(array, first) for array in arrays):
        return draft.constant(first)
    for series in np.stack([np.ravel(array) for array in arrays], axis=1):
        parts.append(_number(draft, series, lengths).cast(first.dtype))
    joined = parts[0] if len(parts) == 1 else draft.op("Concat", *parts, axis=0)
    return joined if first.ndim == 1 else joined.reshape(first.shape)


def _number(draft: Draft, series: Array, lengths: Lengths) -> Wire:
    """A vector of one element."""
    if _equal(series, series[0]):
        return draft.constant(series[:1])
    formula = formula_for(series, lengths)
    if isinstance(formula, Power):
        base: Wire = computed(formula.base, lengths, _apply)
        return base.cast(dtypes.FLOAT64).then("Pow", formula.exponent) * formula.factor
    whole: Wire = computed(formula, lengths, _apply)
    return whole


def _apply(operation: Operation, x: Wire, y: Any) -> Wire:
    return x.then(_OPERATORS[operation], y)
