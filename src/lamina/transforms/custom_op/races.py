"""Watches, as a kernel runs in debug mode, which tile of a loop touches which element."""

import numpy as np

from lamina.errors import VerificationError
from lamina.ir import Array
from lamina.transforms.custom_op.accesses import first_element, reads_other_tile, two_writers
from lamina.transforms.custom_op.outputs import Output
from lamina.transforms.custom_op.windows import Window

_SEVERAL = -1


def element_of(window: Window, marks: Array) -> list[int]:
    """The first marked element of a window, counted in the whole tensor."""
    return [int(start) + at for start, at in zip(window.starts, first_element(marks), strict=True)]


class WatchedLoop:
    """One run of a tile loop."""

    def __init__(self) -> None:
        self.tiles: list[str] = []
        """Those begun so far. Elements are marked with a place in this, counted from 1."""
        self.is_sequential = False
        self.touched: set[Output] = set()
        """The outputs that the current tile has touched."""
        self._fault: VerificationError | None = None
        self._writers: dict[Output, Array] = {}
        self._readers: dict[Output, Array] = {}

    def end_tile(self) -> None:
        """Report a race. Only now is it known whether the tile took state from an earlier one."""
        self.touched.clear()
        if self._fault and not self.is_sequential:
            raise self._fault

    def read(self, output: Output, window: Window, marks: Array) -> None:
        """The current tile reads the marked elements of a window."""
        if found := self._other(self._writers, output, window, marks):
            tiles = self.tiles[-1], found[1]
            self._fault = reads_other_tile(output.name, found[0], tiles, None)
        part, own = self._part(self._readers, output, window), len(self.tiles)
        part[marks] = np.where(np.isin(part[marks], (0, own)), own, _SEVERAL)

    def write(self, output: Output, window: Window, marks: Array) -> None:
        """The current tile writes them."""
        for table, error in ((self._readers, reads_other_tile), (self._writers, two_writers)):
            if found := self._other(table, output, window, marks):
                self._fault = error(output.name, found[0], (found[1], self.tiles[-1]), None)
        self._part(self._writers, output, window)[marks] = len(self.tiles)

    @staticmethod
    def _part(table: dict[Output, Array], output: Output, window: Window) -> Array:
        if output not in table:
            table[output] = np.zeros(output.shape, np.int32)
        part: Array = table[output][window.fixed()]
        return part

    def _other(
        self, table: dict[Output, Array], output: Output, window: Window, marks: Array
    ) -> tuple[list[int], str] | None:
        """The first marked element that another tile has touched, and that tile."""
        if self._fault or output not in table:
            return None
        part = self._part(table, output, window)
        others = marks & (part != 0) & (part != len(self.tiles))
        if not others.any():
            return None
        other = int(part[tuple(first_element(others))])
        tile = "another tile" if other == _SEVERAL else self.tiles[other - 1]
        return element_of(window, others), tile
