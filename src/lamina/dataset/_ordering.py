"""Stages that choose, order and join rows without changing them."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress, count, islice
from typing import Any

from lamina.dataset import _checks
from lamina.dataset._randomness import Key, generator_of
from lamina.dataset._rows import Row
from lamina.dataset._stage import Epoch, SameCount, Stage
from lamina.errors import ArgumentError
from lamina.ir import Array


class Shuffle(SameCount):
    """Draws each row at random from a buffer of the next ones."""

    def __init__(self, parent: Stage, buffer_size: int) -> None:
        super().__init__(parent)
        self.buffer_size = _checks.whole("buffer_size", buffer_size, 1)

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        return islice(self._shuffled(epoch), start, None)

    def _shuffled(self, epoch: Epoch) -> Iterator[Row]:
        random = generator_of((*epoch.order, self.depth))
        rows = self.parents[0].rows(epoch)
        buffer = list(islice(rows, self.buffer_size - 1))
        for row in rows:
            buffer.append(row)
            drawn = int(random.random() * len(buffer))
            buffer[drawn], buffer[-1] = buffer[-1], buffer[drawn]
            yield buffer.pop()
        random.shuffle(buffer)
        while buffer:
            yield buffer.pop()


class Repeat(Stage):
    """Several rounds of its parent, or endlessly many. Each is shuffled and transformed anew."""

    def __init__(self, parent: Stage, times: int | None) -> None:
        super().__init__(parent)
        self.times = None if times in (None, -1) else _checks.whole("count", times, 1)

    def length(self) -> float | None:
        length = self.parents[0].length()
        if self.times is None:
            return 0 if length == 0 else math.inf
        return None if length is None else length * self.times

    def count(self) -> int:
        return self.parents[0].count() * (self.times or 1)

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        length = self.parents[0].length()
        if start and not (length and math.isfinite(length)):
            return islice(self._rounds(epoch, 0, 0), start, None)
        return self._rounds(epoch, *divmod(start, int(length) if start and length else 1))

    def _rounds(self, epoch: Epoch, first: int, start: int) -> Iterator[Row]:
        for index in count(first) if self.times is None else range(first, self.times):
            row = None
            for row in self.parents[0].rows(epoch.part(index), start):
                yield row
            if row is None and self.times is None:
                return
            start = 0


class Skip(Stage):
    """All but the first rows."""

    def __init__(self, parent: Stage, skipped: int) -> None:
        super().__init__(parent)
        self.skipped = _checks.whole("count", skipped)

    def length(self) -> float | None:
        length = self.parents[0].length()
        return None if length is None else max(length - self.skipped, 0)

    def count(self) -> int:
        return max(self.parents[0].count() - self.skipped, 0)

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        return self.parents[0].rows(epoch, start + self.skipped)


class Take(Stage):
    """Only the first rows."""

    def __init__(self, parent: Stage, taken: int) -> None:
        super().__init__(parent)
        self.taken = _checks.whole("count", taken)

    def length(self) -> float | None:
        length = self.parents[0].length()
        return None if length is None else min(length, self.taken)

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        return islice(self.parents[0].rows(epoch, start), max(self.taken - start, 0))


class Zip(Stage):
    """The columns of several stages side by side, until the shortest ends."""

    def __init__(self, *parents: Stage) -> None:
        super().__init__(*parents)
        self.columns = _checks.names("zip", [name for each in parents for name in each.columns])

    def length(self) -> float | None:
        known = [length for each in self.parents if (length := each.length()) is not None]
        return min(known) if len(known) == len(self.parents) else None

    def count(self) -> int:
        finite = [each for each in self.parents if each.length() != math.inf]
        return min(each.count() for each in finite or self.parents)

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        for parts in zip(*(each.rows(epoch, start) for each in self.parents), strict=False):
            yield sum(parts, ())


class Concat(Stage):
    """The rows of several stages, one stage after another."""

    def __init__(self, *parents: Stage) -> None:
        # Flat, so that a long chain of `+` does not nest deeply.
        super().__init__(*(part for each in parents for part in self._parts(each)))
        for each in parents:
            if each.columns != self.columns:
                raise ArgumentError(
                    f"concat got the columns {list(self.columns)} and {list(each.columns)}",
                    "use rename or project first",
                )

    @staticmethod
    def _parts(stage: Stage) -> Sequence[Stage]:
        return stage.parents if isinstance(stage, Concat) else [stage]

    def length(self) -> float | None:
        known = [length for each in self.parents if (length := each.length()) is not None]
        return sum(known) if len(known) == len(self.parents) or math.inf in known else None

    def count(self) -> int:
        return sum(each.count() for each in self.parents)

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        for index, parent in enumerate(self.parents):
            length = parent.length()
            if length is None:
                rows = parent.rows(epoch.part(index))
                start -= sum(1 for _ in islice(rows, start))
                yield from rows
            elif start < length:
                yield from parent.rows(epoch.part(index), start)
                start = 0
            else:
                start -= int(length)


class Part(Stage):
    """One part of a split. The parent's order is frozen, so no row moves between the parts."""

    def __init__(self, parent: Stage, is_member: Array, order: Key) -> None:
        super().__init__(parent)
        self.is_member, self.order = is_member, order

    def length(self) -> float | None:
        return int(self.is_member.sum())

    def rows(self, epoch: Epoch, start: int = 0) -> Iterator[Row]:
        rows = self.parents[0].rows(epoch._replace(order=self.order))
        return islice(compress(rows, self.is_member), start, None)


def split_sizes(sizes: Any, total: int) -> list[int]:
    """Row counts for counts or fractions. Rounding adds to the first part, or takes from one."""
    if not isinstance(sizes, list | tuple) or not sizes:
        raise ArgumentError(f"split needs a list of counts or of fractions, got {sizes!r}")
    if not any(isinstance(size, float) for size in sizes):
        counts = [_checks.whole("a size", size, 1) for size in sizes]
        if sum(counts) != total:
            raise ArgumentError(f"the sizes {counts} do not add up to the dataset's {total} rows")
        return counts
    if abs(sum(_checks.within("a fraction", size, 0, 1) for size in sizes) - 1) > 1e-5:
        raise ArgumentError(f"the fractions {list(sizes)} do not add up to 1")
    counts = [round(size * total) for size in sizes]
    excess = sum(counts) - total
    counts[next((at for at, rows in enumerate(counts) if rows > excess), 0)] -= excess
    if min(counts) < 1:
        raise ArgumentError(f"the fractions {list(sizes)} of {total} rows leave a part empty")
    return counts
