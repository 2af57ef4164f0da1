"""Cells that hold other Cells."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, Self

from lamina.core.parameter import Parameter
from lamina.errors import OutOfRangeError
from lamina.nn._cell import Cell, check_cell, checked_name


class _Sequence(Cell):
    """Children are named by position, unless they were given names."""

    def __init__(
        self, cells: Iterable[Cell], names: Iterable[str] = (), auto_prefix: bool = True
    ) -> None:
        super().__init__(auto_prefix)
        self._set(list(cells), list(names))

    def _set(self, cells: list[Cell], names: list[str]) -> None:
        for cell in cells:
            check_cell(cell, type(self).__name__)
        vars(self).update(cell_list=cells, _names=names)
        if self.auto_prefix:
            self.update_parameters_name(self._prefix)

    def _name(self, position: int) -> str:
        return self._names[position] if position < len(self._names) else str(position)

    def _children(self) -> Iterator[tuple[str, Cell | Parameter]]:
        for position, cell in enumerate(self.cell_list):
            yield self._name(position), cell
        yield from (pair for pair in super()._children() if not pair[0].startswith("cell_list."))

    def _all_names(self) -> list[str]:
        return [*map(self._name, range(len(self)))] if "cell_list" in vars(self) else []

    if not TYPE_CHECKING:  # A type checker should still find misspelt attributes.

        def __getattr__(self, name):
            if name.startswith("__") or name not in (names := self._all_names()):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return self.cell_list[names.index(name)]

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Cell) and name in (names := self._all_names()):
            self[names.index(name)] = value
        else:
            super().__setattr__(name, value)

    def _position(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(f"this {type(self).__name__} of {len(self)} has no cell {index}")
        return int(index) % len(self)

    def __len__(self) -> int:
        return len(self.cell_list)

    def __iter__(self) -> Iterator[Cell]:
        return iter(self.cell_list)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self.cell_list[self._position(index)]
        # A part shares the Cells, and must not rename their Parameters.
        part = Cell.__new__(type(self))
        vars(part).update(vars(self), cell_list=self.cell_list[index], _names=self._names[index])
        return part

    def __setitem__(self, index: int, cell: Cell) -> None:
        cells = list(self.cell_list)
        cells[self._position(index)] = cell
        self._set(cells, self._names)

    def __delitem__(self, index: int | slice) -> None:
        index = index if isinstance(index, slice) else self._position(index)
        cells, names = list(self.cell_list), self._all_names()
        del cells[index], names[index]
        self._set(cells, names if self._names else [])

    def append(self, cell: Cell) -> None:
        """Add a Cell at the end."""
        check_cell(cell, type(self).__name__)
        self.cell_list.append(cell)
        if self.auto_prefix:
            cell.update_parameters_name(f"{self._prefix}{self._name(len(self) - 1)}.")

    cell_list: list[Cell]
    _names: list[str]


class CellList(_Sequence):
    """A list of Cells, whose Parameters are named by position."""

    def __init__(self, cells: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(cells, auto_prefix=auto_prefix)

    def extend(self, cells: Iterable[Cell]) -> Self:
        """Add Cells at the end."""
        for cell in list(cells):
            self.append(cell)
        return self

    __iadd__ = extend

    def insert(self, index: int, cell: Cell) -> None:
        """Add a Cell before `index`."""
        self._set([*self.cell_list[:index], cell, *self.cell_list[index:]], [])


class SequentialCell(_Sequence):
    """Applies Cells one after another. Takes Cells, one list of them, or a dict by name."""

    def __init__(self, *cells: Any) -> None:
        given = cells[0] if len(cells) == 1 else None
        if isinstance(given, Mapping):
            super().__init__(given.values(), map(str, given))
        else:
            super().__init__(given if isinstance(given, list | tuple) else cells)

    def construct(self, input_data: Any) -> Any:
        for cell in self.cell_list:
            input_data = cell(input_data)
        return input_data


class CellDict(Cell, MutableMapping[str, Cell]):
    """Cells by name, in the order in which they were added."""

    # A Cell is equal only to itself, whatever it holds.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, cells: Any = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self._by_name: dict[str, Cell] = {}
        self.update(cells or ())

    def _children(self) -> Iterator[tuple[str, Cell | Parameter]]:
        yield from self._by_name.items()
        yield from (pair for pair in super()._children() if not pair[0].startswith("_by_name."))

    def __getitem__(self, name: str) -> Cell:
        return self._by_name[name]

    def __setitem__(self, name: str, cell: Cell) -> None:
        check_cell(cell, self.cls_name)
        self._by_name[checked_name(name)] = cell
        if self.auto_prefix:
            cell.update_parameters_name(f"{self._prefix}{name}.")

    insert_child_to_cell = __setitem__  # type: ignore[assignment]

    def __delitem__(self, name: str) -> None:
        del self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)
