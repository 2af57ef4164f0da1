"""Datasets of the user's own objects and arrays."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from lamina.core.promotion import as_dtype
from lamina.dataset import _checks
from lamina.dataset._dataset import Columns, Dataset
from lamina.dataset._rows import Row, as_row
from lamina.dataset._samplers import is_one_shot, select_sampler
from lamina.dataset._sources import Indexed, Replay, Streamed
from lamina.errors import ArgumentError, DTypeError, ShapeError


class GeneratorDataset(Dataset):
    """Rows from an object with `__getitem__` and `__len__`, an iterable, or a generator function.

    The first kind has random access: it can be sampled and sharded, and is shuffled by default.
    """

    def __init__(
        self,
        source: Any,
        column_names: Columns | None = None,
        column_types: Sequence[Any] | None = None,
        schema: None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: Any = None,
    ) -> None:
        if schema is not None:
            raise ArgumentError("schema is not supported", "pass column_names and column_types")
        columns = _checks.names("column_names", column_names)
        convert = _converter(columns, column_types)
        chosen = select_sampler(num_samples, shuffle, sampler, num_shards, shard_id)
        self.source = source
        if hasattr(source, "__getitem__") and hasattr(source, "__len__"):
            stage = Indexed(
                type(self).__name__,
                columns,
                source.__len__,
                lambda index: convert(source[index]),
                chosen,
                num_parallel_workers,
            )
            super().__init__(stage)
            return
        if sampler is not None or num_shards not in (None, 1):
            raise ArgumentError(
                "a source without random access cannot be sampled or sharded",
                "give it __getitem__ and __len__",
            )
        if shuffle:
            warnings.warn(
                "shuffle=True needs a source with __getitem__ and __len__, so the rows keep their "
                "order: use .shuffle(buffer_size)",
                stacklevel=2,
            )
        size = len(source) if isinstance(source, Sized) else None
        opener = _opener(source, columns)
        super().__init__(Streamed(columns, opener, convert, size, chosen.num_samples))


def _opener(source: Any, columns: tuple[str, ...]) -> Callable[[], Iterable[Any]]:
    if is_one_shot(source):
        return Replay(source, columns).__iter__
    if isinstance(source, Iterable) or hasattr(source, "__getitem__"):
        return lambda: source
    if not callable(source):
        raise DTypeError(
            f"GeneratorDataset cannot read rows from {type(source).__name__}",
            "pass a generator function, an iterable, or an object with __getitem__ and __len__",
        )
    return source  # type: ignore[no-any-return]


def _converter(columns: tuple[str, ...], types: Sequence[Any] | None) -> Callable[[Any], Row]:
    if types is not None and len(types) != len(columns):
        raise ArgumentError(f"there are {len(types)} column_types for {len(columns)} columns")
    declared = [as_dtype(each) for each in types or ()]

    def convert(item: Any) -> Row:
        row = as_row(item, columns, "the source")
        for name, value, dtype in zip(columns, row, declared, strict=False):
            if value.dtype != dtype:
                raise DTypeError(f"column {name!r} is {value.dtype}, but column_types says {dtype}")
        return row

    return convert


class NumpySlicesDataset(Dataset):
    """Slices along the first axis of an array, or of each array in a tuple or a dict."""

    def __init__(
        self,
        data: Any,
        column_names: Columns | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        if isinstance(data, Mapping):
            column_names, data = column_names or list(data), tuple(data.values())
        arrays = [_sliceable(each) for each in (data if isinstance(data, tuple) else (data,))]
        default_names = [f"column_{position}" for position in range(len(arrays))]
        columns = _checks.names("column_names", column_names or default_names)
        if len(columns) != len(arrays):
            raise ArgumentError(
                f"there are {len(columns)} column_names for {len(arrays)} arrays",
                "pass the columns as a tuple or a dict; a list is one column",
            )
        lengths = [len(each) for each in arrays]
        if len(set(lengths)) > 1:
            raise ShapeError(f"the columns {list(columns)} differ in length: {lengths}")
        stage = Indexed(
            type(self).__name__,
            columns,
            lambda: lengths[0],
            lambda index: as_row(tuple(each[index] for each in arrays), columns, "the data"),
            select_sampler(num_samples, shuffle, sampler, num_shards, shard_id),
            num_parallel_workers,
        )
        super().__init__(stage)


def _sliceable(column: Any) -> Any:
    try:
        array = np.asarray(column)
    except ValueError:
        return list(column)  # Its rows differ in shape.
    if not array.ndim:
        raise ShapeError(
            f"NumpySlicesDataset cannot slice a single {type(column).__name__}",
            "pass an array, a list, or a tuple or dict of them",
        )
    return array
