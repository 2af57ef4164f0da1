"""The Dataset that users hold: a pipeline's last stage, and which epoch comes next."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeAlias

import numpy as np

from lamina.dataset import _checks, _ordering
from lamina.dataset._batching import Batch, BatchInfo, MappedBatch, PaddedBatch
from lamina.dataset._iterators import DictIterator, TupleIterator
from lamina.dataset._mapping import Filter, Map, Project, renamed
from lamina.dataset._randomness import current_seed, generator_of
from lamina.dataset._rows import Row, each_array
from lamina.dataset._samplers import Sampler, SubsetRandomSampler, SubsetSampler, sample
from lamina.dataset._sources import Indexed
from lamina.dataset._stage import Epoch, Stage
from lamina.errors import ArgumentError, DTypeError

Columns: TypeAlias = str | Sequence[str]
BatchSize: TypeAlias = int | Callable[[BatchInfo], int]


class Dataset:
    """Rows with named columns, computed on demand. Methods give a new Dataset.

    Each pass over it is its next epoch, with an order and random transforms of its own.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._init_step = self._next_epoch = self._rows_to_skip = 0

    def map(
        self,
        operations: Any,
        input_columns: Columns | None = None,
        output_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
        *,
        column_order: Columns | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: Any = None,
        cache: Any = None,
        offload: Any = None,
    ) -> Dataset:
        """Apply a function, or a list of them in turn, to some columns: by default the first."""
        stage = Map(self._stage, operations, input_columns, output_columns, num_parallel_workers)
        return Dataset(stage if column_order is None else Project(stage, column_order))

    def batch(
        self,
        batch_size: BatchSize,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Columns | None = None,
        output_columns: Columns | None = None,
        column_order: Columns | None = None,
        pad_info: Mapping[str, Any] | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: Any = None,
    ) -> Dataset:
        """Stack rows. `per_batch_map` first gets a list for each input column, and a BatchInfo."""
        batching = self._stage, batch_size, drop_remainder, num_parallel_workers
        stage: Stage
        if per_batch_map is None:
            if output_columns is not None:
                raise ArgumentError("output_columns needs a per_batch_map", "use rename")
            stage = (
                Batch(*batching) if pad_info is None else PaddedBatch(*batching, pad_info=pad_info)
            )
        elif pad_info is None:
            stage = MappedBatch(
                *batching, function=per_batch_map, inputs=input_columns, outputs=output_columns
            )
        else:
            raise ArgumentError("pad_info and per_batch_map cannot be combined", "pad in the map")
        return Dataset(stage if column_order is None else Project(stage, column_order))

    def padded_batch(
        self,
        batch_size: BatchSize,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Batch, after padding as `{column: (shape, value)}` says. None is the batch's largest."""
        return self.batch(batch_size, drop_remainder, num_parallel_workers, pad_info=pad_info or {})

    def shuffle(self, buffer_size: int) -> Dataset:
        """Draw each row at random from the next `buffer_size`."""
        return Dataset(_ordering.Shuffle(self._stage, buffer_size))

    def repeat(self, count: int | None = None) -> Dataset:
        """`count` rounds in one epoch; endlessly many for None or -1."""
        return Dataset(_ordering.Repeat(self._stage, count))

    def take(self, count: int = -1) -> Dataset:
        """The first `count` rows; all for -1."""
        return Dataset(self._stage if count == -1 else _ordering.Take(self._stage, count))

    def skip(self, count: int) -> Dataset:
        """All but the first `count` rows."""
        return Dataset(_ordering.Skip(self._stage, count))

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
    ) -> Dataset:
        """The rows for which `predicate` of the input columns, by default all, is true."""
        return Dataset(Filter(self._stage, predicate, input_columns, num_parallel_workers))

    def project(self, columns: Columns) -> Dataset:
        """Only these columns, in this order."""
        return Dataset(Project(self._stage, columns))

    def rename(self, input_columns: Columns, output_columns: Columns) -> Dataset:
        """Give columns new names."""
        return Dataset(renamed(self._stage, input_columns, output_columns))

    def zip(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        """These columns and those of the others, until the shortest ends."""
        return Dataset(_ordering.Zip(self._stage, *_stages("zip", datasets)))

    def concat(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        """These rows, and then those of the others."""
        return Dataset(_ordering.Concat(self._stage, *_stages("concat", datasets)))

    __add__ = concat

    def apply(self, apply_func: Callable[[Dataset], Dataset]) -> Dataset:
        """`apply_func(self)`."""
        result = apply_func(self)
        if not isinstance(result, Dataset):
            raise DTypeError(f"apply_func must return a Dataset, got {type(result).__name__}")
        return result

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple[Dataset, ...]:
        """Parts with these counts or fractions of the rows. No row ever moves to another part."""
        stage, order = self._stage, (current_seed(),)
        if stage.length() == math.inf:
            raise ArgumentError("an endless dataset cannot be split", "split before repeat()")
        counts = _ordering.split_sizes(sizes, stage.count())
        owners = np.repeat(np.arange(len(counts)), counts)
        if randomize:
            generator_of((*order, 0, 0)).shuffle(owners)
        members = [owners == part for part in range(len(counts))]
        if not isinstance(stage, Indexed):
            return tuple(Dataset(_ordering.Part(stage, each, order)) for each in members)
        indices = np.fromiter(sample(stage.sampler, stage.size(), order), np.int64)
        parts = tuple(Dataset(copy.copy(stage)) for _ in members)
        for part, is_member in zip(parts, members, strict=True):
            part.use_sampler(
                (SubsetRandomSampler if randomize else SubsetSampler)(indices[is_member])
            )
        return parts

    def use_sampler(self, new_sampler: Sampler) -> None:
        """Replace the sampler of a random-access source."""
        self._sampled(new_sampler).sampler = new_sampler

    def add_sampler(self, new_sampler: Sampler) -> None:
        """Let `new_sampler` choose among the rows that a random-access source now gives."""
        source, outer = self._sampled(new_sampler), copy.copy(new_sampler)
        outer.add_child(source.sampler)
        source.sampler = outer

    def _sampled(self, sampler: Any) -> Indexed:
        if not isinstance(sampler, Sampler):
            raise DTypeError(f"a Sampler is needed, got {type(sampler).__name__}")
        if not isinstance(self._stage, Indexed):
            raise ArgumentError("only a random-access source has a sampler", "set it before map")
        return self._stage

    def create_tuple_iterator(
        self,
        columns: Columns | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> TupleIterator:
        """An iterator over lists of Tensors, good for `num_epochs` passes."""
        stage = self._stage if columns is None else Project(self._stage, columns)
        return TupleIterator(stage, self._start_epoch, num_epochs, output_numpy)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> DictIterator:
        """An iterator over dicts of Tensors by column, good for `num_epochs` passes."""
        return DictIterator(self._stage, self._start_epoch, num_epochs, output_numpy)

    def __iter__(self) -> TupleIterator:
        return self.create_tuple_iterator()

    def _start_epoch(self) -> tuple[int, int]:
        epoch, start = self._next_epoch, self._rows_to_skip
        self._next_epoch, self._rows_to_skip = epoch + 1, 0
        return epoch, start

    def set_init_step(self, init_step: int) -> None:
        """Go on as a run would that has read `init_step` rows, counted over all its epochs."""
        step = self._init_step = _checks.whole("init_step", init_step)
        if not step or self._stage.length() == math.inf:
            self._next_epoch, self._rows_to_skip = 0, step
        else:
            self._next_epoch, self._rows_to_skip = divmod(step, max(self._stage.count(), 1))

    def get_init_step(self) -> int:
        """What `set_init_step` was given."""
        return self._init_step

    def reset(self) -> None:
        """Has no effect: each new iterator starts an epoch."""

    def get_dataset_size(self) -> int:
        """The rows, or batches, in an epoch. A generator or a filter is run once to count them."""
        return self._stage.count()

    def __len__(self) -> int:
        return self.get_dataset_size()

    def __bool__(self) -> bool:
        return True  # Else `if dataset:` would count the rows.

    def get_batch_size(self) -> int:
        """That of the last `batch`: 1 if there is none, and -1 if a function gives it."""
        size = next((each.size for each in self._stage.lineage() if isinstance(each, Batch)), 1)
        return -1 if callable(size) else size

    def get_repeat_count(self) -> int:
        """That of the last `repeat`: 1 if there is none, and -1 if it is endless."""
        repeats = (each for each in self._stage.lineage() if isinstance(each, _ordering.Repeat))
        return next((each.times or -1 for each in repeats), 1)

    def get_col_names(self) -> list[str]:
        """The columns, in order."""
        return list(self._stage.columns)

    def _first_row(self) -> Row:
        with closing(self._stage.run(Epoch.numbered(0))) as rows:
            return next(rows, ())

    def output_shapes(self) -> list[Any]:
        """The shape of each column in the first row."""
        return [each_array(lambda array: list(array.shape), each) for each in self._first_row()]

    def output_types(self) -> list[Any]:
        """The dtype of each column in the first row."""
        return [each_array(lambda array: array.dtype, each) for each in self._first_row()]

    def num_classes(self) -> int | None:
        """How many classes the source has, if it knows."""
        *_, source = self._stage.lineage()
        return source.num_classes if isinstance(source, Indexed) else None

    def get_class_indexing(self) -> dict[str, int]:
        """The label of each class folder."""
        *_, source = self._stage.lineage()
        return dict(source.class_indexing) if isinstance(source, Indexed) else {}


def _stages(method: str, datasets: Any) -> list[Stage]:
    listed = datasets if isinstance(datasets, list | tuple) else [datasets]
    for each in listed:
        if not isinstance(each, Dataset):
            raise DTypeError(f"{method} needs Datasets, got {type(each).__name__}")
    return [each._stage for each in listed]


def zip_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of all the datasets side by side, until the shortest ends."""
    stages = _stages("zip", datasets)
    if len(stages) < 2:
        raise ArgumentError(f"zip needs at least two Datasets, got {len(stages)}")
    return Dataset(_ordering.Zip(*stages))
