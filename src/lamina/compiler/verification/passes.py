"""Compares what a pass made with the stage before it.

Once a named value has been compared, the run goes on with the earlier stage's numbers for it. So
rounding does not build up from layer to layer, and the first value that departs is the cause.
"""

from collections.abc import Container, Sequence
from functools import partial

import numpy as np

from lamina.compiler.pipeline import Pass
from lamina.compiler.verification.naming import own_name
from lamina.compiler.verification.report import DepartureError
from lamina.compiler.verification.rounding import Rerun, outside_last_places, unexplained
from lamina.compiler.verification.runs import Excerpt, StageRun
from lamina.compiler.verification.similarity import Difference, difference
from lamina.compiler.verification.walk import Walk, key_of
from lamina.ir import Array, Family, Function, Op, Shape, TensorType, Value

_MOST_OPS_TRIED_ALONE = 200


def compare_runs(
    before: StageRun, after: StageRun, rewrite: Pass | None, arguments: Sequence[Array]
) -> int:
    """The number of tensors compared. Raises DepartureError at the first that differs."""
    pairs = list(zip(before.results, after.results, strict=True))
    for (name, steps), array in after.walk.arrays.items():
        old, order = before.counterpart(name) or (None, None)
        expected = before.walk.arrays.get((old.name or "", steps)) if old else None
        if expected is not None:
            pairs.append((expected, _restored(array, order)))
    if all(_agree(*pair) for pair in pairs):
        return len(pairs)
    walk = _InStep(before, after, rewrite)
    results = walk.function(after.function, arguments, after.updates)
    old_results, new_results = before.function.body.results, after.function.body.results
    for at, (expected, actual) in enumerate(zip(before.results, results, strict=True)):
        # An argument that is updated in place is no result.
        new = new_results[at] if at < len(new_results) else Value(old_results[at].type)
        walk.check(old_results[at], new, expected, actual)
    return len(pairs)


def _agree(expected: Array, actual: Array) -> bool:
    is_alike = (expected.shape, expected.dtype) == (actual.shape, actual.dtype)
    return is_alike and not outside_last_places(expected, actual).any()


def _restored(array: Array, order: Shape | None) -> Array:
    return array.transpose(np.argsort(order)) if order and len(order) == array.ndim else array


def _rerun(
    function: Function, arguments: Sequence[Array], order: Shape | None, walk: Walk
) -> Array:
    return _restored(walk.function(function, arguments)[0], order)


class _InStep(Walk):
    """Runs the later stage on the earlier one's numbers."""

    def __init__(self, before: StageRun, after: StageRun, rewrite: Pass | None) -> None:
        super().__init__(before.most_steps)
        self._before, self._after, self._rewrite = before, after, rewrite
        found = {name: before.counterpart(name) for name in after.values}
        self._shared = {name: each[0].name for name, each in found.items() if each}
        """The earlier stage's name for each of the later one's."""
        self._may_change_algorithms = before.stage == "graph" and after.stage != "planned"

    def see(self, value: Value, array: Array) -> Array:
        old, order = self._before.counterpart(value.name) or (None, None)
        key = key_of(old.name or "", self.steps) if old else None
        expected = self._before.walk.arrays.get(key) if key else None
        if old is None or expected is None:
            return array
        self.check(old, value, expected, _restored(array, order), order)
        return expected.transpose(order) if order else expected

    def check(
        self, old: Value, new: Value, expected: Array, actual: Array, order: Shape | None = None
    ) -> None:
        if _agree(expected, actual):
            return
        types = [TensorType(each.shape, each.dtype) for each in (expected, actual)]
        if types[0] != types[1]:
            raise self._departure(old, f"the result was {types[0]}, and is now {types[1]}")
        inputs = self._after.feeding(new, self._shared)[0]
        stops = {self._shared.get(each.name) for each in inputs}
        excerpt, other_way = Excerpt(self._before, old, stops, self.steps), None
        keys = (key_of(each.name or "", self.steps) for each in inputs)
        if self._may_change_algorithms and all(key in self._after.walk.arrays for key in keys):
            later = Excerpt(self._after, new, self._shared, self.steps)
            other_way = partial(_rerun, later.function, later.arguments, order)
        found = self._fault(expected, actual, excerpt, other_way)
        if found is None:
            return
        problem = f"it differs from the {self._before.stage} stage"
        earlier = [op for op in excerpt.ops[:-1] if op.primitive.family is not Family.CREATION]
        for op in earlier[:_MOST_OPS_TRIED_ALONE]:
            alone = self._fault_alone(op, stops)
            if alone:
                raise self._departure(op.result, problem, alone)
        raise self._departure(old, problem, found, earlier)

    def _fault(
        self, expected: Array, actual: Array, excerpt: Excerpt, other_way: Rerun | None
    ) -> Difference | None:
        wrong = unexplained(expected, actual, excerpt.rerun, self._before.most_steps, other_way)
        return difference(expected, actual, wrong) if wrong.any() else None

    def _fault_alone(self, op: Op, stops: Container[str | None]) -> Difference | None:
        """Whether the pass goes wrong already on a program that ends with this op."""
        if not self._rewrite or len(op.results) != 1 or self._before.stage == "groups":
            return None
        excerpt = Excerpt(self._before, op.result, stops, self.steps)
        try:
            rewritten = partial(_rerun, self._rewrite(excerpt.function), excerpt.arguments, None)
            actual = rewritten(Walk(self._before.most_steps))
        except Exception:  # Then the finding stays with the later op.
            return None
        expected = excerpt.rerun(Walk(self._before.most_steps))
        if actual.shape != expected.shape:
            return None
        other_way = rewritten if self._may_change_algorithms else None
        return self._fault(expected, actual, excerpt, other_way)

    def _departure(
        self, old: Value, problem: str, found: Difference | None = None, fused: Sequence[Op] = ()
    ) -> DepartureError:
        if self.steps:
            problem += f", in loop step {', '.join(map(str, self.steps))}"
        # A region's last op, if the pass removed it, shows only where its result arrives.
        computed = {name for name, _ in self._before.walk.arrays}.difference(self._shared.values())
        lost = [x for x in self._before.passed_on(old) if x.op and x.name in computed]
        name = (lost[0] if lost else old).name
        return DepartureError(problem, self._before.origins.get(name), own_name(name), found, fused)
