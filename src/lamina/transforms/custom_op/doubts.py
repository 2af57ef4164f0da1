"""Finds the elements of an output that a branch or an index tensor may leave unwritten."""

from collections.abc import Iterable, Sequence

import numpy as np

from lamina import primitives
from lamina.ir import Array, Family, Op, Region, Value
from lamina.transforms.custom_op.scratch import moved_marks
from lamina.transforms.staging import dependencies

_Marks = dict[Value, Array]


class Doubts:
    """Follows the blanks, which outputs hold at first, along every path through a kernel."""

    def __init__(self) -> None:
        self.blanks: _Marks = {}
        """For each value that is read from an output, the elements that nothing has written."""
        self.fills: set[Value] = set()
        """The scatters by which the turns of a rolled loop fill all of their window."""

    def remain(self, value: Value, written: Array) -> bool:
        """Whether an element that counts as written may still be blank in `value`."""
        marks = dict(self.blanks)
        self._follow([step for step in dependencies(value, marks) if isinstance(step, Op)], marks)
        return value in marks and bool((marks[value] & written).any())

    def _follow(self, ops: Iterable[Op], marks: _Marks) -> None:
        for op in ops:
            if not marks.keys().isdisjoint(op.operands):
                pairs = zip(op.results, self._of_results(op, marks), strict=False)
                marks |= {result: found for result, found in pairs if found is not None}

    def _of_results(self, op: Op, marks: _Marks) -> Sequence[Array | None]:
        primitive, given = op.primitive, [*map(marks.get, op.operands)]
        if primitive.family in (Family.VIEW, Family.ASSEMBLY):
            return [moved_marks(op, marks)]
        if primitive is primitives.scatter and op.result not in self.fills:
            return given[:1]
        if primitive is primitives.select:
            return [_either(op.result, *given[1:])]
        if primitive is primitives.cond:
            return [*map(_either, op.results, *[self._through(x, given[1:]) for x in op.regions])]
        if primitive in (primitives.while_loop, primitives.scan):  # One turn stands for all.
            return self._through(op.regions[-1], given)[: op.attrs.get("carried")]
        return []

    def _through(self, region: Region, given: Sequence[Array | None]) -> list[Array | None]:
        pairs = zip(region.arguments, given, strict=True)
        marks = {x: each for x, each in pairs if each is not None and each.shape == x.shape}
        self._follow(region.ops, marks)
        return [*map(marks.get, region.results)]


def _either(result: Value, *sides: Array | None) -> Array:
    found = np.zeros(result.shape, bool)
    for side in sides:
        found |= False if side is None else side
    return found
