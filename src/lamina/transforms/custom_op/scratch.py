"""Follows which elements of a kernel's `empty` arrays have not been written yet."""

from collections.abc import Mapping

import numpy as np

from lamina import primitives
from lamina.errors import VerificationError
from lamina.ir import Array, Family, Op, Value
from lamina.transforms.custom_op.accesses import first_element

# After these only values can tell which elements are written, so all count as written.
_CHOOSING = (Family.INDEXING, Family.CONTROL)


def moved_marks(op: Op, marks: Mapping[Value, Array]) -> Array:
    """Where the marked elements of its operands are in the result of an op that only moves them."""
    given = [marks.get(x, np.broadcast_to(False, x.shape)) for x in op.operands]
    return np.asarray(op.primitive.evaluate(*given, **op.attrs))


class Scratch:
    """For each value that comes from `empty`, its unwritten elements."""

    def __init__(self) -> None:
        self._unwritten: dict[Value, Array] = {}

    def add(self, value: Value) -> None:
        """Note a value that `empty` has given."""
        self._unwritten[value] = np.broadcast_to(True, value.shape)

    def follow(self, op: Op, tile: str) -> None:
        """Note an op that moves such elements, and refuse one that computes with them."""
        if self._unwritten.keys().isdisjoint(op.operands):
            return
        family = op.primitive.family
        if family in (Family.VIEW, Family.ASSEMBLY):
            self._unwritten[op.result] = moved_marks(op, self._unwritten)
        elif family not in _CHOOSING and op.primitive not in (primitives.select, primitives.load):
            for operand in op.operands:
                self.check(operand, tile)

    def check(self, value: Value, tile: str) -> None:
        """Refuse a value that has unwritten elements."""
        if value in self._unwritten and self._unwritten[value].any():
            raise VerificationError(
                f"a read of unwritten memory: {tile} reads element "
                f"{first_element(self._unwritten[value])} of a value of shape {value.shape}, which "
                "comes from empty() and has not been assigned",
                "assign to all of it first, or start from zeros()",
            )
