"""Cells that hold a sequence of Cells."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from lamina.core.parameter import Parameter
from lamina.errors import OutOfRangeError
from lamina.nn._cell import Cell, check_cell


class _Sequence(Cell):
    """Children are named by position, unless they were given names."""

    def __init__(self, cells: Iterable[Cell], names: Iterable[str] = ()) -> None:
        super().__init__()
        self._path = ""
        self._set(list(cells), list(names))

    def _set(self, cells: list[Cell], names: list[str]) -> None:
        for cell in cells:
            check_cell(cell, type(self).__name__)
        vars(self).update(_cells=cells, _names=names)
        self.update_parameters_name(self._path)

    def _name(self, position: int) -> str:
        return self._names[position] if position < len(self._names) else str(position)

    def _children(self) -> Iterator[tuple[str, Cell | Parameter]]:
        for position, cell in enumerate(self._cells):
            yield self._name(position), cell
        yield from (pair for pair in super()._children() if not pair[0].startswith("_cells."))

    def _placed_at(self, prefix: str) -> None:
        self._path = prefix

    def _position(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(f"this {type(self).__name__} of {len(self)} has no cell {index}")
        return int(index) % len(self)

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._cells[self._position(index)]
        # A part shares the Cells, and must not rename their Parameters.
        part = Cell.__new__(type(self))
        vars(part).update(vars(self), _cells=self._cells[index], _names=self._names[index])
        return part

    def __setitem__(self, index: int, cell: Cell) -> None:
        cells = list(self._cells)
        cells[self._position(index)] = cell
        self._set(cells, self._names)

    def __delitem__(self, index: int | slice) -> None:
        index = index if isinstance(index, slice) else self._position(index)
        cells, names = list(self._cells), [*map(self._name, range(len(self)))]
        del cells[index], names[index]
        self._set(cells, names if self._names else [])

    def append(self, cell: Cell) -> None:
        """Add a Cell at the end."""
        check_cell(cell, type(self).__name__)
        self._cells.append(cell)
        cell.update_parameters_name(f"{self._path}{self._name(len(self) - 1)}.")

    _cells: list[Cell]
    _names: list[str]


class CellList(_Sequence):
    """A list of Cells, whose Parameters are named by position."""

    def __init__(self, cells: Iterable[Cell] = ()) -> None:
        super().__init__(cells)

    def extend(self, cells: Iterable[Cell]) -> Self:
        """Add Cells at the end."""
        for cell in list(cells):
            self.append(cell)
        return self

    __iadd__ = extend

    def insert(self, index: int, cell: Cell) -> None:
        """Add a Cell before `index`."""
        self._set([*self._cells[:index], cell, *self._cells[index:]], [])


class SequentialCell(_Sequence):
    """Applies Cells one after another. Takes Cells, one list of them, or a dict by name."""

    def __init__(self, *cells: Any) -> None:
        given = cells[0] if len(cells) == 1 else None
        if isinstance(given, Mapping):
            super().__init__(given.values(), map(str, given))
        else:
            super().__init__(given if isinstance(given, list | tuple) else cells)

    def construct(self, input_data: Any) -> Any:
        for cell in self._cells:
            input_data = cell(input_data)
        return input_data
