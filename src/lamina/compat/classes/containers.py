"""Containers that name the Parameters of an appended Cell as MindSpore does, so checkpoints fit.

MindSpore's containers do not know their own path, but guess it from the names of the Parameters
that they hold. One that is filled after `self.layers = CellList()` has nothing to guess from, and
gives "0.weight" where Lamina's gives "layers.0.weight".
"""

from collections.abc import Iterable
from typing import Self

from lamina import nn

__all__ = ["CellList", "SequentialCell"]


def _guessed_prefix(container: nn.Cell) -> str:
    """What precedes a child's own name in its first Parameter's. A second child settles doubt."""
    witnesses = []
    for key, cell in container.name_cells().items():
        first = next(cell.get_parameters(), None)
        if first is not None:
            witnesses.append((key, first.name.split(".")))
        if len(witnesses) == 2:
            break
    if not witnesses:
        return ""
    key, parts = witnesses[0]
    places = [at for at, part in enumerate(parts) if part == key]
    agreed = [at for at in places for name, other in witnesses[1:] if other[at : at + 1] == [name]]
    depth = agreed[0] if agreed else max(places, default=0)
    return "".join(f"{part}." for part in parts[:depth])


class CellList(nn.CellList):
    """A list of Cells."""

    def append(self, cell: nn.Cell) -> None:
        self.extend([cell])

    def extend(self, cells: Iterable[nn.Cell]) -> Self:
        self._prefix = _guessed_prefix(self)
        for cell in list(cells):
            super().append(cell)
        return self

    __iadd__ = extend


class SequentialCell(nn.SequentialCell):
    """Applies Cells one after another."""

    def append(self, cell: nn.Cell) -> None:
        self._prefix = _guessed_prefix(self)
        super().append(cell)
