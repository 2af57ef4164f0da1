"""The stages that a pipeline starts with."""

import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import Any

from lamina.dataset._randomness import ComputingRow
from lamina.dataset._rows import Row, as_row, size_in_bytes
from lamina.dataset._samplers import Sampler, sample, sample_count
from lamina.dataset._stage import Epoch, Stage
from lamina.errors import ArgumentError

REPLAY_BYTES = 256 * 2**20
"""How much of a one-shot iterator is kept for later epochs."""
_ROW_OVERHEAD_BYTES = 256  # Roughly, the tuple and the arrays' headers.
_END = object()


class Indexed(Stage):
    """Rows that can be read in any order."""

    def __init__(
        self,
        label: str,
        columns: tuple[str, ...],
        size: Callable[[], int],
        read: Callable[[int], Row],
        sampler: Sampler,
        workers: int | None,
    ) -> None:
        super().__init__(workers=workers)
        self.label, self.columns, self.sampler = label, columns, sampler
        self.size, self.read = size, read
        self.num_classes: int | None = None
        self.class_indexing: dict[str, int] = {}

    def length(self) -> float | None:
        return sample_count(self.sampler, self.size())

    def shard(self) -> int:
        return self.sampler._shard() or 0

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        key = self.noise_key(epoch)

        def read(numbered: tuple[int, int]) -> Row:
            position, index = numbered
            with ComputingRow((*key, position, index), self.label):
                return self.read(index)

        indices = enumerate(sample(self.sampler, self.size(), epoch.order))
        return self.in_parallel(epoch, read, islice(indices, start, None))


class Streamed(Stage):
    """Rows that come one after another, from an iterable that `open` gives for each epoch."""

    def __init__(
        self,
        columns: tuple[str, ...],
        open: Callable[[], Iterable[Any]],
        convert: Callable[[Any], Row],
        declared_size: int | None,
        limit: int | None,
    ) -> None:
        super().__init__()
        self.columns, self.open, self.convert = columns, open, convert
        self.declared_size, self.limit = declared_size, limit

    def count(self) -> int:
        if self.declared_size is None:
            return super().count()
        return min(self.declared_size, self.limit or self.declared_size)

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        key, items = self.noise_key(epoch), iter(self.open())
        for position in islice(count(), self.limit):
            epoch.workers.check()
            with ComputingRow((*key, position), "GeneratorDataset"):
                item = next(items, _END)
                if item is _END:
                    return
                row = self.convert(item)
            if position >= start:
                yield row


class Replay:
    """Lets an iterator that runs only once serve several passes, as far as memory allows."""

    def __init__(self, iterator: Iterator[Any], columns: tuple[str, ...]) -> None:
        self._iterator, self._columns = iterator, columns
        self._kept: list[Row] = []
        self._taken = self._taken_bytes = 0
        self._failure: Exception | None = None
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[Row]:
        for position in count():
            with self._lock:
                row = self._row_at(position)
            if row is None:
                return
            yield row

    def _row_at(self, position: int) -> Row | None:
        if position < len(self._kept):
            return self._kept[position]
        if position < self._taken:
            raise ArgumentError(
                f"the source runs only once, and over {REPLAY_BYTES >> 20} MiB of it are not kept",
                "pass the generator function itself, not the result of calling it",
            )
        if self._failure is not None:  # A generator that has raised would seem to have ended.
            raise self._failure
        try:
            item = next(self._iterator, _END)
            if item is _END:
                return None
            row = as_row(item, self._columns, "the source")
        except Exception as error:
            self._failure = error
            raise
        self._taken += 1
        self._taken_bytes += size_in_bytes(row) + _ROW_OVERHEAD_BYTES
        if self._taken_bytes <= REPLAY_BYTES:
            self._kept.append(row)
        else:
            self._kept.clear()
        return row
