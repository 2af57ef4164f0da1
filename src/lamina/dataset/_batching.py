"""Joining rows into batches."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any

import numpy as np

from lamina.dataset import _checks
from lamina.dataset._mapping import Replacement
from lamina.dataset._randomness import ComputingRow
from lamina.dataset._rows import Row, as_value, positions_of, split_columns
from lamina.dataset._stage import Epoch, Stage
from lamina.errors import ArgumentError, DTypeError, ShapeError
from lamina.ir import Array


class BatchInfo:
    """Tells `per_batch_map`, and a function that gives the batch size, where the pipeline is."""

    def __init__(self, epoch: int, batch: int) -> None:
        self._epoch, self._batch = epoch, batch

    def get_batch_num(self) -> int:
        """The batch's number in its epoch, from 0."""
        return self._batch

    def get_epoch_num(self) -> int:
        """The epoch's number, from 0."""
        return self._epoch


class Batch(Stage):
    """Stacks consecutive rows along a new first axis."""

    def __init__(
        self,
        parent: Stage,
        size: int | Callable[[BatchInfo], int],
        drop_remainder: bool,
        workers: int | None,
    ) -> None:
        super().__init__(parent, workers=workers)
        self.size = size if callable(size) else _checks.whole("batch_size", size, 1)
        self.drop_remainder = drop_remainder

    def length(self) -> float | None:
        length = self.parents[0].length()
        if length == math.inf:
            return length
        return None if length is None or callable(self.size) else self.count()

    def count(self) -> int:
        rows = self.parents[0].count()
        if not callable(self.size):
            return rows // self.size if self.drop_remainder else -(-rows // self.size)
        batches = 0
        while rows > 0:
            rows -= self._size_of(0, batches)
            batches += 1
        return batches - (self.drop_remainder and rows < 0)

    def _size_of(self, epoch: int, batch: int) -> int:
        if not callable(self.size):
            return self.size
        return _checks.whole("the result of batch_size", self.size(BatchInfo(epoch, batch)), 1)

    def _groups(self, epoch: Epoch, start: int) -> Iterator[tuple[int, list[Row]]]:
        if callable(self.size):
            skipped = sum(self._size_of(epoch.number, batch) for batch in range(start))
        else:
            skipped = start * self.size
        rows = self.parents[0].rows(epoch, skipped)
        for batch in count(start):
            size = self._size_of(epoch.number, batch)
            group = list(islice(rows, size))
            if not group or (self.drop_remainder and len(group) < size):
                return
            yield batch, group

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        key = self.noise_key(epoch)

        def join(numbered: tuple[int, list[Row]]) -> Row:
            batch, group = numbered
            with ComputingRow((*key, batch), "batch"):
                columns = [list(column) for column in zip(*group, strict=True)]
                prepared = self.prepared(columns, BatchInfo(epoch.number, batch))
                return tuple(map(_stacked, prepared, self.columns))

        return self.in_parallel(epoch, join, self._groups(epoch, start))

    def prepared(self, columns: list[list[Any]], info: BatchInfo) -> Sequence[list[Any]]:
        """Each column's values, as they are to be stacked."""
        return columns


class MappedBatch(Batch):
    """A function changes the lists of values first."""

    def __init__(self, *batching: Any, function: Any, inputs: Any, outputs: Any) -> None:
        super().__init__(*batching)
        (self.function,) = _checks.callables("per_batch_map", [function])
        self.replacement = Replacement(self.columns, inputs or self.columns, outputs)
        self.columns = self.replacement.columns

    def prepared(self, columns: list[list[Any]], info: BatchInfo) -> Sequence[list[Any]]:
        names = self.replacement.outputs
        result = self.function(*(columns[at] for at in self.replacement.positions), info)
        results = []
        for name, values in zip(names, split_columns(result, names, "per_batch_map"), strict=True):
            if not isinstance(values, list | tuple) and not np.ndim(values):
                raise DTypeError(
                    f"per_batch_map gave {type(values).__name__} for the column {name!r}",
                    "return a list or an array for each column",
                )
            results.append([as_value(value, name) for value in values])
        return self.replacement.merged(columns, results)


class PaddedBatch(Batch):
    """The values of some columns are first padded at their ends, or cut, to one shape."""

    def __init__(self, *batching: Any, pad_info: Mapping[str, Any]) -> None:
        super().__init__(*batching)
        if not isinstance(pad_info, Mapping):
            raise DTypeError(f"pad_info must be a dict, got {type(pad_info).__name__}")
        self.padding = {}
        for name, padding in (pad_info or dict.fromkeys(self.columns)).items():
            if padding is not None and not (
                isinstance(padding, tuple | list) and len(padding) == 2
            ):
                raise ArgumentError(f"pad_info[{name!r}] must be (shape, value), got {padding!r}")
            self.padding[positions_of([name], self.columns)[0]] = padding or (None, None)

    def prepared(self, columns: list[list[Any]], info: BatchInfo) -> Sequence[list[Any]]:
        for position, (wanted, fill) in self.padding.items():
            values = columns[position]
            wanted = [None] * values[0].ndim if wanted is None else wanted
            if any(value.ndim != len(wanted) for value in values):
                raise ShapeError(
                    f"column {self.columns[position]!r} cannot be padded to {list(wanted)}: it has "
                    f"the shapes {sorted({value.shape for value in values})[:4]}"
                )
            shape = [
                max(value.shape[axis] for value in values) if size in (None, -1) else size
                for axis, size in enumerate(wanted)
            ]
            columns[position] = [padded_to(value, shape, fill) for value in values]
        return columns


def padded_to(array: Array, shape: Sequence[int], fill: Any) -> Array:
    """`array`, cut or filled at the end of each axis. A `fill` of None is 0 or empty text."""
    result = np.zeros(shape, array.dtype)
    if fill is not None:
        is_text = array.dtype.kind in "SU"
        result = np.full(
            shape, fill, np.result_type(array, np.array(fill)) if is_text else array.dtype
        )
    common = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    result[common] = array[common]
    return result


def _stacked(values: list[Any], column: str) -> Any:
    if any(isinstance(value, dict) for value in values):
        if not all(
            isinstance(value, dict) and value.keys() == values[0].keys() for value in values
        ):
            raise DTypeError(f"the rows of column {column!r} are not dicts with the same keys")
        return {
            key: _stacked([value[key] for value in values], f"{column}.{key}") for key in values[0]
        }
    shapes = {value.shape for value in values}
    if len(shapes) > 1:
        raise ShapeError(
            f"a batch needs one shape in column {column!r}, got {sorted(shapes)[:4]}",
            "resize or crop the rows first, or use padded_batch",
        )
    types = {value.dtype.kind if value.dtype.kind in "SU" else value.dtype for value in values}
    if len(types) > 1:
        raise DTypeError(
            f"a batch needs one dtype in column {column!r}, got {sorted(map(str, types))}",
            "convert them first, for example with transforms.TypeCast",
        )
    return np.array(values)
