"""The interface of a pipeline's steps."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

from lamina.dataset import _checks
from lamina.dataset._randomness import Key, current_seed
from lamina.dataset._rows import Row
from lamina.dataset._settings import Settings
from lamina.dataset._threads import Workers


class Epoch(NamedTuple):
    """One pass over a stage."""

    number: int
    order: Key
    """Names the random numbers that choose and order rows."""
    noise: Key
    """Names those that transform them. Below a split it varies while `order` stays."""
    workers: Workers

    @classmethod
    def numbered(cls, number: int) -> Epoch:
        """A pass over a whole pipeline, with the seed now in force."""
        key = (current_seed(), number)
        return cls(number, key, key, Workers())

    def part(self, index: int) -> Epoch:
        """One of several passes within this one, with random numbers of its own."""
        return self._replace(order=(*self.order, index), noise=(*self.noise, index))


class Stage(ABC):
    """A step of a pipeline. It keeps no position, so any number of passes may run at once."""

    def __init__(self, *parents: Stage, workers: int | None = 1) -> None:
        self.parents = parents
        self.columns: tuple[str, ...] = parents[0].columns if parents else ()
        self.depth: int = max((parent.depth + 1 for parent in parents), default=0)
        self._workers = (
            workers if workers is None else _checks.whole("num_parallel_workers", workers, 1)
        )
        self._counted: int | None = None

    @abstractmethod
    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        """The rows from `start` on. Earlier ones are not computed, where that can be avoided."""

    def length(self) -> float | None:
        """The number of rows, which may be infinite; None if only reading them can tell."""
        return None

    def count(self) -> int:
        """The number of rows, read once if need be. An endless repeat counts as one round."""
        length = self.length()
        if length is not None and math.isfinite(length):
            return int(length)
        if self._counted is None:
            self._counted = sum(1 for _ in self.run(Epoch.numbered(0)))
        return self._counted

    def run(self, epoch: Epoch, start: int = 0) -> Generator[Row, None, None]:
        """`rows` for the last stage: it also ends the pass's threads."""
        try:
            yield from self.rows(epoch, start)
        finally:
            epoch.workers.close()

    def lineage(self) -> Iterator[Stage]:
        """This stage, its first parent, and so on down to a source."""
        yield self
        if self.parents:
            yield from self.parents[0].lineage()

    def shard(self) -> int:
        """Which shard the rows are from. Shards draw different random numbers."""
        return self.parents[0].shard() if self.parents else 0

    def noise_key(self, epoch: Epoch) -> Key:
        """With a row's position, it names that row's random numbers in this stage."""
        return (*epoch.noise, self.depth, self.shard())

    def in_parallel(
        self, epoch: Epoch, function: Callable[[Any], Row], items: Iterable[Any]
    ) -> Iterator[Row]:
        """`function` of each item, on this stage's threads."""
        count = self._workers or Settings.num_parallel_workers
        return epoch.workers.map(self, count, function, items)


class SameCount(Stage):
    """A stage that gives one row for each of its parent's."""

    def length(self) -> float | None:
        return self.parents[0].length()

    def count(self) -> int:
        return self.parents[0].count()
