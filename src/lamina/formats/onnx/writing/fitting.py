"""Finds how a constant follows the open lengths, from its value in each of several drafts.

A formula has at most three free numbers, and must give the constant in every draft.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial, reduce
from itertools import combinations, combinations_with_replacement
from operator import add, mul
from typing import TypeAlias

import numpy as np

from lamina.formats.onnx.writing.draft import Draft, Wire
from lamina.ir import Array, dtypes

Series: TypeAlias = tuple[int, ...]
"""A whole number in each draft."""
Formula: TypeAlias = Callable[[], Wire]
"""Adds the nodes that compute something."""
Lengths: TypeAlias = dict[Series, Formula]
"""The lengths that can be read from tensors at some point, those of the inputs first."""

_MOST_FACTORS = 3
_LARGEST_DIVISOR = 64
# A constant with more elements is not fitted element by element.
_LONGEST_LIST = 32


class NoFitError(Exception):
    """No formula gives the constant."""


def fitted(draft: Draft, arrays: Sequence[Array], lengths: Lengths) -> Wire:
    """The tensor that is each of `arrays` in its draft."""
    first = arrays[0]
    if all(array.shape == first.shape for array in arrays) and first.size <= _LONGEST_LIST:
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
    numbers = series.tolist()
    if not all(map(math.isfinite, numbers)):
        raise NoFitError
    is_whole = all(number == int(number) for number in numbers)
    found = _whole_number(tuple(map(int, numbers)), lengths) if is_whole else None
    if found is None and series.dtype in dtypes.FLOATS:
        found = _real_number(series, lengths)
    if found is None:
        raise NoFitError
    return found


def _products(lengths: Lengths) -> Iterator[tuple[Series, Formula]]:
    def product(factors: Sequence[Series]) -> Wire:
        return reduce(mul, [lengths[factor]() for factor in factors])

    for count in range(1, _MOST_FACTORS + 1):
        for factors in combinations_with_replacement(lengths, count):
            yield tuple(map(math.prod, zip(*factors, strict=True))), partial(product, factors)


def _scaled(x: Wire, factor: int, offset: int) -> Wire:
    x = x if factor == 1 else x * factor
    return x + offset if offset else x


def _line(values: Series, known: Series) -> tuple[int, int] | None:
    """a and b, if the values are a * known + b. Two points lie on some line, so they prove none."""
    low, high = known.index(min(known)), known.index(max(known))
    factor = (values[high] - values[low]) // (known[high] - known[low])
    offset = values[low] - factor * known[low]
    fits = all(value == factor * x + offset for value, x in zip(values, known, strict=True))
    return (factor, offset) if fits and (len(set(known)) > 2 or not offset) else None


def _whole_number(values: Series, lengths: Lengths) -> Wire | None:
    if values in lengths:
        return lengths[values]()
    for known, formula in _products(lengths):
        if line := _line(values, known):
            return _scaled(formula(), *line)
    for pair in combinations(lengths, 2):
        for sign in (1, -1):
            known = tuple(a + sign * b for a, b in zip(*pair, strict=True))
            if len(set(known)) > 2 and (line := _line(values, known)):
                return _scaled(lengths[pair[0]]() + lengths[pair[1]]() * sign, *line)
    quotients = (_quotient(values, *product) for product in _products(lengths))
    return next(filter(None, quotients), None)


def _quotient(values: Series, known: Series, formula: Formula) -> Wire | None:
    """step * ((a * known + b) // c) + rest, if the drafts leave no doubt about the rounding."""
    step = math.gcd(*(value - values[0] for value in values))
    counts = [value // step for value in values]
    low, high = known.index(min(known)), known.index(max(known))
    slope = Fraction(counts[high] - counts[low], known[high] - known[low])
    for divisor in range(2, _LARGEST_DIVISOR + 1):
        factor = round(slope * divisor)
        gaps = [count * divisor - factor * x for count, x in zip(counts, known, strict=True)]
        if factor > 0 and max(gaps) - min(gaps) == divisor - 1 and len(set(counts)) > 2:
            # Div truncates, so the dividend is kept from being negative.
            whole, offset = divmod(max(gaps), divisor)
            quotient = _scaled(formula(), factor, offset) / divisor
            return _scaled(quotient, step, step * whole + values[0] % step)
    return None


def _real_number(series: Array, lengths: Lengths) -> Wire | None:
    """A multiple of a length, of its root or of their inverses, as a mean or a scale has."""
    values = series.astype(np.float64)
    # Two roundings of the constant's own dtype.
    tolerance = 2 * abs(float(np.spacing(np.ones((), series.dtype))))
    for known, formula in _products(lengths):
        for shift in (0, -1):
            base = np.array(known, np.float64) + shift
            for exponent in (1, -1, 0.5, -0.5) if base.min() > 0 else ():
                factors = values / base**exponent
                factor = float(np.median(factors))
                if (abs(factors - factor) <= tolerance * abs(factor)).all():
                    power = _scaled(formula(), 1, shift).cast(dtypes.FLOAT64).then("Pow", exponent)
                    return power * (round(factor) if _is_near_whole(factor, tolerance) else factor)
    return None


def _is_near_whole(number: float, tolerance: float) -> bool:
    return abs(number - round(number)) <= tolerance * abs(number)
