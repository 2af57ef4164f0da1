"""Tells a wrong number from one that was only rounded another way.

A fixed tolerance cannot do that: cancellation and near ties magnify rounding without limit, and a
tolerance wide enough for them hides a wrong element. So the ops are run again with random errors
as large as a correct compiler may make, and each element may move as far as those runs move it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from lamina import primitives
from lamina.compiler.verification.similarity import distance, widened
from lamina.compiler.verification.walk import Walk
from lamina.errors import LaminaError
from lamina.ir import Array, DType, Op, dtypes

Rerun = Callable[[Walk], Array]
"""Computes the expected tensor again, with this walk."""

# A near tie flips in every other run, so one is taken for a fault with odds of 2**-32.
_MOST_RUNS = 32
_RUNS_WITHOUT_GAPS = 3
_MARGIN = 2
_FUNCTION_ULPS = 16
"""The vector maths is within 6 units in the last place, and NumPy's within 4."""
_LONG_SUM = 1024
_SUMS = {
    *("reduce_sum", "cumsum", "matmul", "scatter"),
    *("conv", "conv_transpose", "conv_weight", "sum_pool", "sum_unpool", "max_unpool"),
}
_PRODUCTS = {"reduce_prod", "cumprod"}
_FUNCTIONS = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "cbrt", "hypot"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "erf", "logistic"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
}


def _limits(dtype: DType) -> tuple[float, float]:
    """The spacing of numbers at 1, and at 0."""
    info: Any = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return float(info.eps), float(info.smallest_subnormal)


def outside_last_places(expected: Array, actual: Array) -> Array:
    """Marks what differs by more than 4 units in the last place, 1 for halves, 0 for integers."""
    if expected.dtype not in dtypes.INEXACT:
        return np.asarray(expected != actual)
    if np.array_equal(expected, actual):
        return np.zeros(expected.shape, bool)
    return np.asarray(distance(expected, actual) > _last_places(expected))


def _last_places(expected: Array) -> Array:
    if expected.dtype not in dtypes.INEXACT:
        return np.zeros(expected.shape)
    epsilon, least = _limits(expected.dtype)
    size = np.nan_to_num(np.abs(widened(expected)), nan=0, posinf=0)
    return np.asarray((1 if expected.dtype in dtypes.HALVES else 4) * (epsilon * size + least))


def unexplained(
    expected: Array, actual: Array, rerun: Rerun, most_steps: int, other_way: Rerun | None = None
) -> Array:
    """Marks the elements of `actual` that are further from `expected` than rounding takes them.

    `other_way` computes `actual`, if that is done by an algorithm with errors of its own.
    """
    wrong = outside_last_places(expected, actual)
    if not wrong.any():
        return wrong
    gap, slack = distance(expected, actual), _last_places(expected)
    exact = _Gaps(most_steps)
    other = other_way(Walk(most_steps)) if other_way else actual
    for number in range(_MOST_RUNS):
        try:
            with np.errstate(all="ignore"):
                if number == _RUNS_WITHOUT_GAPS:
                    rerun(exact)
                moved = distance(expected, rerun(_Perturbed(number, most_steps, exact.gaps)))
                if other_way:
                    moved = moved + distance(other, other_way(_Perturbed(number, most_steps, {})))
        except (LaminaError, np.linalg.LinAlgError):
            continue  # These errors put an index out of range, or made a matrix singular.
        wrong &= gap > _MARGIN * moved + slack
        if not wrong.any():
            break
    return wrong


def _gap(op: Op, operands: Sequence[Array]) -> Array | None:
    """For an op that behaves differently at one point only, how far its operands are from it."""
    if not operands or operands[0].dtype not in dtypes.INEXACT:
        return None
    if op.primitive in (primitives.equal, primitives.not_equal):
        return np.asarray(widened(operands[0]) - widened(operands[1]))
    if op.primitive is primitives.power:
        return np.where(operands[1].real < 0, widened(operands[0]), np.inf)
    return widened(operands[1]) if op.primitive is primitives.divide else None


class _IntoTiles(Walk):
    def compute(self, op: Op, operands: Sequence[Array]) -> list[Array]:
        if op.primitive is not primitives.tile_loop:
            return super().compute(op, operands)
        self.tiles(op, operands)
        return []


class _Gaps(_IntoTiles):
    """Notes each op's gap in a run without errors."""

    def __init__(self, most_steps: int) -> None:
        super().__init__(most_steps)
        self.gaps: dict[Op, list[Array]] = defaultdict(list)

    def compute(self, op: Op, operands: Sequence[Array]) -> list[Array]:
        gap = _gap(op, operands)
        if gap is not None:
            self.gaps[op].append(gap)
        return super().compute(op, operands)


class _Perturbed(_IntoTiles):
    """Adds a random error to the result of each op whose rounding is left to the compiler."""

    def __init__(self, seed: int, most_steps: int, gaps: dict[Op, list[Array]]) -> None:
        super().__init__(most_steps)
        self._random = np.random.default_rng(seed)
        self._gaps = {op: iter(each) for op, each in gaps.items()}

    def compute(self, op: Op, operands: Sequence[Array]) -> list[Array]:
        results = self._with_errors(op, operands)
        exact = next(self._gaps[op], None) if op in self._gaps else None
        if exact is None:
            return results
        # Random errors hardly ever hit a tie or a pole exactly, though rounding often does.
        moved = np.abs(_gap(op, operands) - exact)
        is_hit = (np.abs(exact) <= moved) & (moved > 0)
        is_hit = is_hit & (self._random.random(op.result.shape) < 0.75)
        there = op.primitive is primitives.equal if op.result.dtype == dtypes.BOOL else np.nan
        return [np.where(is_hit, np.array(there, op.result.dtype), results[0])]

    def _with_errors(self, op: Op, operands: Sequence[Array]) -> list[Array]:
        name = op.primitive.name
        is_free = name in _SUMS or name in _PRODUCTS or name in _FUNCTIONS
        if not is_free or op.result.dtype not in dtypes.INEXACT:
            return super().compute(op, operands)
        if not op.attrs.get("accumulate", True):
            return super().compute(op, operands)
        wide = [widened(x) if x.dtype in dtypes.INEXACT else x for x in operands]
        (result,) = super().compute(op, wide)
        bound = np.nan_to_num(_error_bound(op, operands, result), nan=0, posinf=0)
        error = self._random.uniform(-1, 1, result.shape) * bound
        if result.dtype.kind == "c":
            error = error + 1j * self._random.uniform(-1, 1, result.shape) * bound
        return [np.asarray(result + error).astype(op.result.dtype)]


def _error_bound(op: Op, operands: Sequence[Array], result: Array) -> Array:
    name = op.primitive.name
    epsilon, least = _limits(dtypes.accumulator(op.result.dtype))
    if name in _FUNCTIONS:
        return np.asarray(_FUNCTION_ULPS * (epsilon * np.abs(result) + least * (result != 0)))
    terms = _count_of_terms(op)
    if name in _PRODUCTS:
        return np.asarray(terms * epsilon * np.abs(result))
    sizes = [np.abs(widened(x)) if x.dtype in dtypes.INEXACT else x for x in operands]
    if op.primitive is primitives.max_unpool:  # Its first operand only says where terms go.
        sizes[0] = widened(operands[0])
    total = np.asarray(op.primitive.evaluate(*sizes, **op.attrs))
    is_narrow = dtypes.real_part(op.result.dtype) != dtypes.FLOAT64
    # Errors add up like a random walk, but like terms all round the same way. In float64 the
    # worst case is still far below any term.
    growth = 2 * math.sqrt(terms) + min(terms, _LONG_SUM) / 8 if is_narrow else terms
    bound = growth * (epsilon * total + least * (total != 0))
    if op.primitive is primitives.reduce_sum and terms > _LONG_SUM and is_narrow:
        bound = bound + _drift(operands[0], op.attrs["axes"], terms).reshape(result.shape)
    return np.asarray(bound)


def _count_of_terms(op: Op) -> int:
    """At most how many terms make one element of the result."""
    first, name = op.operands[0], op.primitive.name
    if op.primitive is primitives.matmul:
        return first.shape[-1]
    if "axes" in op.attrs:
        return math.prod(first.shape[axis] for axis in op.attrs["axes"])
    if name in ("cumsum", "cumprod"):
        return first.shape[op.attrs["axis"]]
    ones = [np.ones(x.shape, x.dtype if x.dtype in dtypes.INTEGERS else "f4") for x in op.operands]
    return int(np.max(op.primitive.evaluate(*ones, **op.attrs), initial=1))


def _drift(x: Array, axes: Sequence[int], terms: int) -> Array:
    """The worst error that any of several orders of adding makes."""
    rows = np.moveaxis(x, axes, range(len(axes))).reshape(terms, -1)
    rows = rows.astype(dtypes.accumulator(x.dtype), copy=False)
    worst = np.zeros(rows.shape[1])
    for lanes in (1, 4, 8, 16, 32, 64):
        strands = rows[: terms - terms % lanes].reshape(terms // lanes, lanes, rows.shape[1])
        errors = np.add.accumulate(strands)[-1] - widened(strands).sum(axis=0)
        worst = np.maximum(worst, np.abs(errors).sum(axis=0))
    return worst
