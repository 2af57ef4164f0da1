"""Gathers the windows of an image, and adds windows back into one.

Images here are (batch, *spatial, *channels), with one or more channel axes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lamina import primitives
from lamina.compiler.simplify.emitter import Emitter
from lamina.ir import Shape, TensorType, Value
from lamina.primitives.windows import Geometry, reach


def _along(emitter: Emitter, x: Value, axis: int, taken: range) -> Value:
    ranges = [range(size) for size in x.shape]
    ranges[axis] = taken
    return emitter.take(x, ranges)


def placed(
    emitter: Emitter, x: Value, size: Shape, starts: Shape, steps: Shape, fill: Any
) -> Value:
    """An image of `size` that holds `x` at these places, as far as they lie within it."""
    channels = x.shape[len(size) + 1 :]
    blank = emitter.full(TensorType((x.shape[0], *size, *channels), x.dtype), fill)
    corner = []
    for axis, (length, start, step) in enumerate(zip(size, starts, steps, strict=True), 1):
        inside = range(max(-(start // step), 0), min(x.shape[axis], -((start - length) // step)))
        if not inside:
            return blank
        x = _along(emitter, x, axis, inside)
        corner.append(start + inside.start * step)
    rest = len(channels)
    attrs = {"starts": (0, *corner, *[0] * rest), "steps": (1, *steps, *[1] * rest)}
    return emitter.emit(primitives.update_slice, blank, x, **attrs)


def _windows(emitter: Emitter, x: Value, first: int, moves: Sequence[Shape]) -> Value:
    """Axes from `first` on as (*places, *taps). A move is a size, a stride and a dilation."""
    for at, (size, stride, dilation) in enumerate(moves):
        attrs = {"axis": first + 2 * at, "size": size, "stride": stride, "dilation": dilation}
        x = emitter.emit(primitives.windows, x, **attrs)
    beyond = first + 2 * len(moves)
    moved = (*range(first, beyond, 2), *range(first + 1, beyond, 2))
    return emitter.transpose(x, (*range(first), *moved, *range(beyond, len(x.shape))))


def patches(emitter: Emitter, x: Value, geometry: Geometry, fill: Any) -> Value:
    """The view (batch, *positions, *window, *channels) of an image padded with `fill`."""
    rank = len(geometry.window)
    positions = geometry.positions("a window", x.shape[1 : rank + 1])
    moves = list(zip(geometry.window, geometry.strides, geometry.dilations, strict=True))
    size = tuple(
        (count - 1) * stride + reach(taps, dilation)
        for count, (taps, stride, dilation) in zip(positions, moves, strict=True)
    )
    starts = tuple(before for before, _ in geometry.padding)
    return _windows(emitter, placed(emitter, x, size, starts, (1,) * rank, fill), 1, moves)


class _Run(NamedTuple):
    """Along one axis: `count` consecutive phases from `first`, each reached by `taps` taps."""

    first: int
    count: int  # type: ignore[assignment]
    taps: int


class _Axis(NamedTuple):
    """One axis of `overlap_add`. The padded image is cut into blocks of `period` phases."""

    period: int
    spacing: int
    """How far apart the windows' values are laid, in blocks."""
    dilation: int
    blocks: range
    runs: list[_Run]


def _axis(length: int, taps: int, stride: int, before: int, dilation: int) -> _Axis:
    # With both stride and dilation, which is rare, zeros between the values stand for the stride.
    period = stride if dilation == 1 else 1
    whole, extra = divmod(taps, period)
    runs = [_Run(0, extra, whole + 1), _Run(extra, period - extra, whole)]
    blocks = range(before // period, -(-(before + length) // period))
    return _Axis(period, stride // period, dilation, blocks, [run for run in runs if run.count])


class Phases(NamedTuple):
    """The elements of a block that the same number of taps reach."""

    axes: Sequence[_Axis]
    runs: Sequence[_Run]

    @property
    def counts(self) -> Shape:
        return tuple(run.count for run in self.runs)

    def taps_of(self, emitter: Emitter, x: Value) -> Value:
        """Of (*window, ...), what meets each value for each phase: (*values, *phases, ...)."""
        pairs = list(zip(self.axes, self.runs, strict=True))
        for at, (axis, run) in enumerate(pairs):
            stop = run.first + (run.taps - 1) * axis.period + run.count
            x = _along(emitter, x, at, range(run.first, stop))
        x = _windows(emitter, x, 0, [(run.count, axis.period, 1) for axis, run in pairs])
        for at, run in enumerate(self.runs):
            x = _along(emitter, x, at, range(run.taps)[::-1])
        return x


def overlap_add(
    emitter: Emitter,
    geometry: Geometry,
    size: Shape,
    channels: Shape,
    sources: Sequence[tuple[Value, Any]],
    piece: Callable[..., Value],
) -> Value:
    """The image of `size` to which each window adds something, computed by gathering.

    A source has a value for each window, and a fill for where there is none. `piece(phases, *seen)`
    gets their patches (batch, *blocks, *values, ...), and gives (batch, *blocks, *phases, ...).
    Under a stride no tap is wasted on a zero, and there are at most two pieces along each axis.
    """
    rank, (last_source, _) = len(size), sources[-1]
    befores = [before for before, _ in geometry.padding]
    axes = list(map(_axis, size, geometry.window, geometry.strides, befores, geometry.dilations))
    leading = (last_source.shape[0], *(len(axis.blocks) for axis in axes))
    # All pieces read one padded image, with the margin that the most taps need.
    margins = [reach(axis.runs[0].taps, axis.dilation) - 1 for axis in axes]
    padded_size = tuple(len(axis.blocks) + m for axis, m in zip(axes, margins, strict=True))
    starts = tuple(m - axis.blocks.start for axis, m in zip(axes, margins, strict=True))
    spacings = tuple(axis.spacing for axis in axes)
    padded = [placed(emitter, x, padded_size, starts, spacings, fill) for x, fill in sources]

    def seen(x: Value, runs: Sequence[_Run]) -> Value:
        for at, (axis, run) in enumerate(zip(axes, runs, strict=True), 1):
            x = _along(emitter, x, at, range(axis.runs[0].taps - run.taps, x.shape[at]))
        moves = [(run.taps, 1, axis.dilation) for axis, run in zip(axes, runs, strict=True)]
        return _windows(emitter, x, 1, moves)

    def joined(runs: list[_Run]) -> Value:
        if len(runs) < rank:
            parts = [joined([*runs, run]) for run in axes[len(runs)].runs]
            return emitter.emit(primitives.concatenate, *parts, axis=2 * len(runs) + 2)
        phases = Phases(axes, runs)
        if all(run.taps for run in runs):
            part = piece(phases, *(seen(x, runs) for x in padded))
        else:
            part = emitter.full(
                TensorType((*leading, *phases.counts, *channels), last_source.dtype), 0
            )
        paired = [at + shift for at in range(1, rank + 1) for shift in (0, rank)]
        return emitter.transpose(part, (0, *paired, *range(2 * rank + 1, len(part.shape))))

    lengths = [len(axis.blocks) * axis.period for axis in axes]
    total = emitter.reshape(joined([]), (leading[0], *lengths, *channels))
    for at, (axis, before, length) in enumerate(zip(axes, befores, size, strict=True), 1):
        total = _along(
            emitter, total, at, range(before % axis.period, before % axis.period + length)
        )
    return total
