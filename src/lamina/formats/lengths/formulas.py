"""Finds how a number follows the open lengths, from its value in each of several drafts.

A formula has at most three free numbers, and must give the number in every draft.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce
from itertools import combinations, combinations_with_replacement
from typing import Any, Literal, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from lamina.ir import Array, dtypes

Series: TypeAlias = tuple[int, ...]
"""A whole number in each draft."""
Operation: TypeAlias = Literal["add", "multiply", "divide"]
"""On whole numbers. A dividend is never negative, so division may truncate."""

LONGEST_LIST = 32
"""A constant with more elements is not fitted element by element."""
_MOST_FACTORS = 3
_LARGEST_DIVISOR = 64


class NoFitError(Exception):
    """No formula gives the constant."""


@dataclass(frozen=True)
class _Step:
    operation: Operation
    left: Whole
    right: Whole


Whole: TypeAlias = int | Series | _Step
"""A fixed number, a length that some tensor has, or arithmetic on those."""


class Power(NamedTuple):
    """factor * base ** exponent, in floating point."""

    base: Whole
    exponent: float
    factor: float


def formula_for(series: Array, lengths: Collection[Series]) -> Whole | Power:
    """The formula for numbers that differ. The first of the lengths are preferred."""
    numbers = series.tolist()
    if series.dtype in dtypes.COMPLEXES:
        raise NoFitError
    found: Whole | Power | None = None
    if all(math.isfinite(number) and number == int(number) for number in numbers):
        found = _whole_number(tuple(map(int, numbers)), lengths)
    if found is None and series.dtype in dtypes.FLOATS:
        found = _real_number(series, lengths)
    if found is None:
        raise NoFitError
    return found


def computed(
    formula: Whole,
    lengths: Mapping[Series, Callable[[], Any]],
    apply: Callable[[Operation, Any, Any], Any],
) -> Any:
    """Add a format's nodes for the formula. The second operand of `apply` may be an int."""
    if isinstance(formula, _Step):
        operands = (computed(each, lengths, apply) for each in (formula.left, formula.right))
        return apply(formula.operation, *operands)
    return formula if isinstance(formula, int) else lengths[formula]()


def _products(lengths: Collection[Series]) -> Iterator[tuple[Series, Whole]]:
    multiply: Callable[[Whole, Whole], Whole] = partial(_Step, "multiply")
    for count in range(1, _MOST_FACTORS + 1):
        for factors in combinations_with_replacement(lengths, count):
            product = tuple(map(math.prod, zip(*factors, strict=True)))
            formulas: list[Whole] = [*factors]
            yield product, reduce(multiply, formulas)


def _scaled(x: Whole, factor: int, offset: int) -> Whole:
    x = x if factor == 1 else _Step("multiply", x, factor)
    return _Step("add", x, offset) if offset else x


def _line(values: Series, known: Series) -> tuple[int, int] | None:
    """a and b, if the values are a * known + b. Two points lie on some line, so they prove none."""
    low, high = known.index(min(known)), known.index(max(known))
    factor = (values[high] - values[low]) // (known[high] - known[low])
    offset = values[low] - factor * known[low]
    fits = all(value == factor * x + offset for value, x in zip(values, known, strict=True))
    return (factor, offset) if fits and (len(set(known)) > 2 or not offset) else None


def _whole_number(values: Series, lengths: Collection[Series]) -> Whole | None:
    if values in lengths:
        return values
    for known, formula in _products(lengths):
        if line := _line(values, known):
            return _scaled(formula, *line)
    for pair in combinations(lengths, 2):
        for sign in (1, -1):
            known = tuple(a + sign * b for a, b in zip(*pair, strict=True))
            if len(set(known)) > 2 and (line := _line(values, known)):
                return _scaled(_Step("add", pair[0], _scaled(pair[1], sign, 0)), *line)
    quotients = (_quotient(values, *product) for product in _products(lengths))
    return next(filter(None, quotients), None)


def _quotient(values: Series, known: Series, formula: Whole) -> Whole | None:
    """step * ((a * known + b) // c) + rest, if the drafts leave no doubt about the rounding."""
    step = math.gcd(*(value - values[0] for value in values))
    counts = [value // step for value in values]
    low, high = known.index(min(known)), known.index(max(known))
    slope = Fraction(counts[high] - counts[low], known[high] - known[low])
    for divisor in range(2, _LARGEST_DIVISOR + 1):
        factor = round(slope * divisor)
        gaps = [count * divisor - factor * x for count, x in zip(counts, known, strict=True)]
        if factor > 0 and max(gaps) - min(gaps) == divisor - 1 and len(set(counts)) > 2:
            whole, offset = divmod(max(gaps), divisor)
            quotient = _Step("divide", _scaled(formula, factor, offset), divisor)
            return _scaled(quotient, step, step * whole + values[0] % step)
    return None


def _real_number(series: Array, lengths: Collection[Series]) -> Power | None:
    """A multiple of a length, of its root or of their inverses, as a mean or a scale has."""
    values = series.astype(np.float64)
    info = ml_dtypes.finfo(series.dtype)  # type: ignore[no-untyped-call]
    # Two roundings of the constant's own dtype.
    tolerance = 2 * float(info.eps)

    def fits(exact: Array) -> bool:
        """At a great length, a half type overflows or loses its precision."""
        is_near = abs(exact - values) <= tolerance * abs(exact) + float(info.smallest_subnormal)
        with np.errstate(over="ignore"):
            return bool((is_near | (exact.astype(series.dtype) == series)).all())

    for known, formula in _products(lengths):
        for shift in (0, -1):
            base = np.array(known, np.float64) + shift
            for exponent in (1, -1, 0.5, -0.5) if base.min() > 0 else ():
                factor = float(np.median(values / base**exponent))
                if math.isfinite(factor) and fits(factor * base**exponent):
                    factor = round(factor) if _is_near_whole(factor, tolerance) else factor
                    return Power(_scaled(formula, 1, shift), exponent, factor)
    return None


def _is_near_whole(number: float, tolerance: float) -> bool:
    return abs(number - round(number)) <= tolerance * abs(number)
