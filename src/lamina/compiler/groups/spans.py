"""Which elements of each op one tile covers, along one dimension of a group."""

from collections.abc import Iterator
from typing import NamedTuple

from lamina.compiler.groups.group import Dimension, Group, LoopAxis, Read


class Span(NamedTuple):
    """Elements `start` to `stop` in a run's first tile. Each further tile lies `step` later."""

    start: int
    stop: int
    step: int = 0

    @property
    def size(self) -> int:
        return self.stop - self.start


class Run(NamedTuple):
    """Consecutive tiles that differ only by a shift, and so can share their code."""

    first: int
    length: int
    owned: dict[LoopAxis, Span]
    """What the tile stores, or sums into a partial result."""
    computed: dict[LoopAxis, Span]
    """What it computes, halos included."""
    needed: dict[Read, Span]


def runs(group: Group, dimension: Dimension, units: int) -> Iterator[Run]:
    """The tiles of `units` units each, as few runs: typically an edge, the middle and an edge."""
    first, count = 0, -(-dimension.units // units)
    while first < count:
        run = _tile(group, dimension, units, first)
        pattern = _pattern(run)
        # Clipping at an edge only ever starts or ends once, so bisection finds the run's end.
        last, beyond = first, count
        guesses = [count - 1, count - 2, first + 1][::-1]
        while beyond - last > 1:
            guess = guesses.pop() if guesses else (last + beyond) // 2
            if last < guess < beyond:
                same = _pattern(_tile(group, dimension, units, guess)) == pattern
                last, beyond = (guess, beyond) if same else (last, guess)
        yield run._replace(length=beyond - first)
        first = beyond


def _pattern(run: Run) -> list[object]:
    """The spans with the tile's own shift taken out. An empty one tells on which side it lies."""
    return [
        (key, (span.start - run.first * span.step, span.size) if span.size else span.start > 0)
        for spans in (run.owned, run.computed, run.needed)
        for key, span in spans.items()
    ]


def _clipped(start: int, stop: int, step: int, length: int) -> Span:
    return Span(min(max(start, 0), length), min(max(stop, 0), length), step)


def _tile(group: Group, dimension: Dimension, units: int, index: int) -> Run:
    owned = {}
    for axis in dimension.owned:
        step = units * dimension.scales[axis]
        owned[axis] = _clipped(index * step, (index + 1) * step, step, group.length(axis))
    computed = {axis: span for axis, span in owned.items() if span.size}
    needed = {}
    for read in dimension.reads:
        access, axis = read.access, (read.op, read.access.axis)
        if axis not in computed:
            continue
        span, block = computed[axis], access.divisor
        first, beyond = span.start // block, -(-span.stop // block)
        computed[axis] = Span(first * block, beyond * block, span.step)
        ends = sorted(access.offset + access.stride * at for at in (first, beyond - 1))
        step = span.step // block * access.stride
        wanted = _clipped(ends[0], ends[1] + access.width, step, read.operand.shape[read.axis])
        needed[read] = wanted
        producer = group.producer.get(read.operand)
        if producer and wanted.size:
            other = computed.get((producer, read.axis), wanted)
            hull = Span(min(wanted.start, other.start), max(wanted.stop, other.stop), step)
            computed[producer, read.axis] = hull
    return Run(index, 1, owned, computed, needed)
