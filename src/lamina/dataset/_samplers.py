"""Samplers choose which rows of a random-access source are read, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any

import numpy as np

from lamina.dataset import _checks
from lamina.dataset._randomness import Key, generator_of
from lamina.errors import ArgumentError, DTypeError, OutOfRangeError
from lamina.ir import Array


class Sampler:
    """A subclass defines `__iter__`, which yields indices below `self.dataset_size`."""

    dataset_size = 0
    num_samples: int | None = None
    child_sampler: Sampler | None = None

    def __init__(self, num_samples: int | None = None) -> None:
        if num_samples is not None:
            self.num_samples = _checks.whole("num_samples", num_samples) or None

    def __iter__(self) -> Iterator[int]:
        raise DTypeError(
            f"{type(self).__name__} cannot be iterated by itself",
            "pass it to a dataset as sampler=; a subclass of Sampler must define __iter__",
        )

    def add_child(self, sampler: Sampler) -> None:
        """Choose among the rows that `sampler` chooses."""
        self.child_sampler = sampler

    def get_child(self) -> Sampler | None:
        """The sampler that chooses before this one."""
        return self.child_sampler

    def _choose(self, size: int, key: Key) -> Iterable[Any]:
        self.dataset_size = size
        return iter(self)

    def _count(self, size: int) -> int:
        if isinstance(self, Sized):
            self.dataset_size = size
            return len(self)
        return sum(1 for _ in islice(self._choose(size, (0,)), self.num_samples))

    def _shard(self) -> int | None:
        return None if self.child_sampler is None else self.child_sampler._shard()


def sample(sampler: Sampler, size: int, key: Key) -> Iterator[int]:
    """The indices that one epoch reads from a source of `size` rows."""
    offered: Sequence[int] = range(size)
    if sampler.child_sampler is not None:
        offered = list(sample(sampler.child_sampler, size, (*key, 0)))
    for index in islice(sampler._choose(len(offered), key), sampler.num_samples):
        if not 0 <= index < len(offered):
            raise OutOfRangeError(f"the sampler chose row {index} of {len(offered)} rows")
        yield offered[index]


def sample_count(sampler: Sampler, size: int) -> int:
    """How many indices `sample` gives."""
    if sampler.child_sampler is not None:
        size = sample_count(sampler.child_sampler, size)
    count = sampler._count(size)
    return min(count, sampler.num_samples or count)


class SequentialSampler(Sampler):
    """The rows in order, from `start_index`."""

    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = _checks.whole("start_index", start_index or 0)

    def _choose(self, size: int, key: Key) -> Iterable[Any]:
        return range(self.start_index, size)

    def _count(self, size: int) -> int:
        return max(size - self.start_index, 0)


class RandomSampler(Sampler):
    """The rows in a new random order each epoch, or as many drawn with replacement."""

    def __init__(self, replacement: bool = False, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.replacement = replacement

    def _choose(self, size: int, key: Key) -> Iterable[Any]:
        random = generator_of(key)
        return random.choice(size, size) if self.replacement else random.permutation(size)

    def _count(self, size: int) -> int:
        return size


class DistributedSampler(Sampler):
    """Every `num_shards`-th row.

    Shards are filled up to one length with rows from the start, so that all ranks take equally
    many steps. With an `offset` of 0 or more they are not, and row 0 goes to the shard `offset`.
    """

    def __init__(
        self,
        num_shards: int,
        shard_id: int,
        shuffle: bool = True,
        num_samples: int | None = None,
        offset: int = -1,
    ) -> None:
        super().__init__(num_samples)
        self.num_shards = _checks.whole("num_shards", num_shards, 1)
        self.shard_id = _checks.whole("shard_id", shard_id)
        if shard_id >= num_shards:
            raise ArgumentError(f"shard_id must be from 0 to {num_shards - 1}, got {shard_id}")
        self.shuffle, self.offset = shuffle, _checks.whole("offset", offset, -1)

    def _positions(self, size: int) -> range:
        if self.offset >= 0:
            return range((self.shard_id - self.offset) % self.num_shards, size, self.num_shards)
        return range(self.shard_id, size + -size % self.num_shards, self.num_shards)

    def _choose(self, size: int, key: Key) -> Iterable[Any]:
        positions = self._positions(size)
        chosen = np.arange(positions.start, positions.stop, positions.step) % max(size, 1)
        if not self.shuffle:
            return chosen
        # The rows are dealt out by the epoch alone, since ranks often have different seeds.
        dealt = generator_of((0, *key[1:])).permutation(size)[chosen]
        return generator_of((*key, self.shard_id)).permutation(dealt)

    def _count(self, size: int) -> int:
        return len(self._positions(size))

    def _shard(self) -> int | None:
        return self.shard_id if self.num_shards > 1 else super()._shard()


class SubsetSampler(Sampler):
    """The given rows, in the given order."""

    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices: Array = np.array(indices if isinstance(indices, Sized) else list(indices))
        if self.indices.ndim != 1 or (self.indices.size and self.indices.dtype.kind not in "iu"):
            raise DTypeError(
                f"indices must be a list of integers, got {self.indices.dtype} {self.indices.shape}"
            )

    def _choose(self, size: int, key: Key) -> Iterable[Any]:
        return self.indices

    def _count(self, size: int) -> int:
        return len(self.indices)


class SubsetRandomSampler(SubsetSampler):
    """The given rows, in a new random order each epoch."""

    def _choose(self, size: int, key: Key) -> Iterable[Any]:
        return generator_of(key).permutation(self.indices)


class WeightedRandomSampler(Sampler):
    """Rows drawn with chances in proportion to their weights. Rows without one are not drawn."""

    def __init__(
        self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True
    ) -> None:
        super().__init__(num_samples)
        self.weights, self.replacement = np.array(weights, np.float64, ndmin=1), replacement
        is_valid = self.weights.ndim == 1 and 0 < self.weights.sum() < np.inf
        if not is_valid or self.weights.min() < 0:
            raise ArgumentError("weights must be a list of finite numbers >= 0, and not all 0")

    def _choose(self, size: int, key: Key) -> Iterable[Any]:
        if len(self.weights) > size:
            raise ArgumentError(f"the sampler has {len(self.weights)} weights for {size} rows")
        chances = self.weights / self.weights.sum()
        return generator_of(key).choice(len(chances), self._count(size), self.replacement, chances)

    def _count(self, size: int) -> int:
        return size if self.replacement else int(np.count_nonzero(self.weights))


class _IterableSampler(Sampler):
    """Any object that yields indices. It is iterated anew for each epoch."""

    def __init__(self, iterable: Iterable[int], num_samples: int | None) -> None:
        super().__init__(num_samples)
        self.iterable = iterable

    def __iter__(self) -> Iterator[int]:
        return iter(self.iterable)

    def _count(self, size: int) -> int:
        return len(self.iterable) if isinstance(self.iterable, Sized) else super()._count(size)


def select_sampler(
    num_samples: int | None,
    shuffle: bool | None,
    sampler: Any,
    num_shards: int | None,
    shard_id: int | None,
) -> Sampler:
    """The sampler that a source's arguments ask for. The default is to shuffle."""
    if (num_shards is None) != (shard_id is None):
        raise ArgumentError("num_shards and shard_id go together", "give both, or neither")
    if not isinstance(shuffle, bool | np.bool_ | None):
        raise DTypeError(f"shuffle must be True, False or None, got {shuffle!r}")
    if sampler is None:
        is_shuffled = shuffle is None or bool(shuffle)
        if num_shards is not None and shard_id is not None:
            return DistributedSampler(num_shards, shard_id, is_shuffled, num_samples)
        return (
            RandomSampler(False, num_samples) if is_shuffled else SequentialSampler(0, num_samples)
        )
    if shuffle or num_shards is not None or (num_samples and isinstance(sampler, Sampler)):
        raise ArgumentError(
            "sampler cannot be combined with shuffle, num_shards or num_samples",
            "give these settings to the sampler",
        )
    if isinstance(sampler, Sampler):
        return sampler
    if isinstance(sampler, Sequence | np.ndarray) or is_one_shot(sampler):
        return SubsetSampler(sampler, num_samples)
    if not isinstance(sampler, Iterable):
        raise DTypeError(f"sampler must be a Sampler or yield indices, got {sampler!r}")
    return _IterableSampler(sampler, num_samples)


def is_one_shot(iterable: Any) -> bool:
    """Whether it is a built-in iterator. One written in Python may rewind in `__iter__`."""
    return isinstance(iterable, Iterator) and not hasattr(type(iterable).__iter__, "__code__")
