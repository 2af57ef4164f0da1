"""Stages that work on one row at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from lamina.dataset import _checks
from lamina.dataset._randomness import ComputingRow
from lamina.dataset._rows import Row, as_row, positions_of
from lamina.dataset._stage import Epoch, SameCount, Stage
from lamina.errors import ArgumentError, DTypeError


def apply_in_turn(operations: Sequence[Callable[..., Any]], values: Row) -> Any:
    """Each operation gets what the one before returned, a tuple as several arguments."""
    result: Any = values
    for operation in operations:
        result = operation(*result) if isinstance(result, tuple) else operation(result)
    return result


class Replacement:
    """Puts output columns in the place of the inputs, or first if they differ in number."""

    def __init__(self, columns: tuple[str, ...], inputs: Any, outputs: Any) -> None:
        inputs = _checks.names("input_columns", inputs)
        self.outputs = inputs if outputs is None else _checks.names("output_columns", outputs)
        self.positions = positions_of(inputs, columns)
        self.columns = _checks.names("the result", self.merged(columns, self.outputs))

    def merged(self, row: Sequence[Any], results: Sequence[Any]) -> Row:
        """The row with the results in it."""
        if len(results) != len(self.positions):
            return (*results, *(each for at, each in enumerate(row) if at not in self.positions))
        merged = list(row)
        for position, result in zip(self.positions, results, strict=True):
            merged[position] = result
        return tuple(merged)


class Map(SameCount):
    """Applies functions to some columns."""

    def __init__(
        self, parent: Stage, operations: Any, inputs: Any, outputs: Any, workers: int | None
    ) -> None:
        super().__init__(parent, workers=workers)
        self.operations = _checks.callables("operations", operations)
        self.replacement = Replacement(parent.columns, inputs or parent.columns[0], outputs)
        self.columns = self.replacement.columns

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        key, replacement = self.noise_key(epoch), self.replacement
        names = (getattr(each, "__name__", type(each).__name__) for each in self.operations)
        label = f"map({', '.join(names)})"

        def transform(numbered: tuple[int, Row]) -> Row:
            position, row = numbered
            with ComputingRow((*key, position), label):
                inputs = tuple(row[at] for at in replacement.positions)
                result = apply_in_turn(self.operations, inputs)
                return replacement.merged(row, as_row(result, replacement.outputs, label))

        numbered = enumerate(self.parents[0].rows(epoch, start), start)
        return self.in_parallel(epoch, transform, numbered)


class Filter(Stage):
    """Keeps the rows that a function accepts."""

    def __init__(self, parent: Stage, predicate: Any, inputs: Any, workers: int | None) -> None:
        super().__init__(parent, workers=workers)
        (self.predicate,) = _checks.callables("predicate", [predicate])
        inputs = _checks.names("input_columns", inputs or parent.columns)
        self.positions = positions_of(inputs, parent.columns)

    def length(self) -> float | None:
        return float("inf") if self.parents[0].length() == float("inf") else None

    def count(self) -> int:
        if self.length() is not None:
            raise ArgumentError("a filtered endless dataset has no size", "filter before repeat()")
        return super().count()

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        key = self.noise_key(epoch)

        def row_or_nothing(numbered: tuple[int, Row]) -> Row:
            position, row = numbered
            with ComputingRow((*key, position), "filter"):
                verdict = self.predicate(*(row[at] for at in self.positions))
                if verdict is None:
                    raise DTypeError("filter's predicate returned None", "return True or False")
                return row if verdict else ()

        judged = self.in_parallel(epoch, row_or_nothing, enumerate(self.parents[0].rows(epoch)))
        return islice(filter(None, judged), start, None)


class Project(SameCount):
    """Picks columns, and may give them new names."""

    def __init__(self, parent: Stage, picked: Any, names: Sequence[str] | None = None) -> None:
        super().__init__(parent)
        picked = _checks.names("columns", picked)
        self.positions = positions_of(picked, parent.columns)
        self.columns = _checks.names("the result", names or picked)

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        for row in self.parents[0].rows(epoch, start):
            yield tuple(row[at] for at in self.positions)


def renamed(parent: Stage, old: Any, new: Any) -> Stage:
    """The same columns, some with new names."""
    old, new = _checks.names("input_columns", old), _checks.names("output_columns", new)
    if len(old) != len(new):
        raise ArgumentError(f"rename got {len(old)} old names and {len(new)} new ones")
    return Project(parent, parent.columns, Replacement(parent.columns, old, new).columns)
