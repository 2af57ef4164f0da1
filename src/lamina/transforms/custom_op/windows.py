"""Splits an index into a box, which may move with the tile, and a plain index within that box."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind
from lamina.core.promotion import to_raw
from lamina.core.tensor import Tensor
from lamina.errors import OutOfRangeError
from lamina.ir import Shape, dtypes
from lamina.transforms import raw_ops
from lamina.transforms.custom_op.positions import Index, Position, is_whole, position
from lamina.transforms.custom_op.tiling import Tile

Box: TypeAlias = tuple[range, ...]
_ALL = slice(None)


class Window(NamedTuple):
    """A box of fixed size, whose corner may move with the tile."""

    starts: tuple[Position, ...]
    sizes: Shape

    def part(self, box: Box) -> "Window":
        """The window at `box` within this one."""
        starts = [start + each.start for start, each in zip(self.starts, box, strict=True)]
        return Window(tuple(starts), tuple(map(len, box)))

    def box_of(self, other: "Window") -> Box | None:
        """Where another window lies, counted from this one's corner; None if they never meet."""
        shifts = [theirs - ours for ours, theirs in zip(self.starts, other.starts, strict=True)]
        for shift, ours, theirs in zip(shifts, self.sizes, other.sizes, strict=True):
            low, high = shift.bounds()
            if low >= ours or high <= -theirs:
                return None
        pairs = zip(map(int, shifts), other.sizes, strict=True)
        box = tuple(range(shift, shift + size) for shift, size in pairs)
        return box if all(common(box, whole_box(self.sizes))) else None

    def fixed(self) -> tuple[Any, ...]:
        """The plain index of a window that does not move."""
        pairs = zip(map(int, self.starts), self.sizes, strict=True)
        return (*(slice(start, start + size) for start, size in pairs), ...)


def whole_box(shape: Shape) -> Box:
    """All of a shape."""
    return tuple(map(range, shape))


def common(a: Box, b: Box) -> Box:
    """What two boxes share."""
    return tuple(
        range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True)
    )


def without(box: Box, hole: Box) -> Iterator[Box]:
    """Boxes that together hold what is in `box` and not in `hole`."""
    hole = common(box, hole)
    if not all(hole):
        yield box
        return
    for axis, (outer, inner) in enumerate(zip(box, hole, strict=True)):
        for side in (range(outer.start, inner.start), range(inner.stop, outer.stop)):
            if side:
                yield (*hole[:axis], side, *box[axis + 1 :])


def as_key(box: Box, within: Box | None = None) -> tuple[Any, ...]:
    """The index of a box, counted from the corner of the box that it is `within`."""
    corner = [0] * len(box) if within is None else [each.start for each in within]
    pairs = zip(box, corner, strict=True)
    return (*(slice(each.start - at, each.stop - at) for each, at in pairs), ...)


def described(indices: Sequence[Index], numbers: Sequence[int]) -> str:
    """A tile, for messages."""
    found = [index.run[at] for index, at in zip(indices, numbers, strict=True)]
    if not found:
        return "the kernel"
    return f"tile {found[0]}" if len(found) == 1 else f"tile {tuple(found)}"


def split_key(
    shape: Shape, key: Any, name: str, indices: Sequence[Index]
) -> tuple[Window, tuple[Any, ...]]:
    """The window that `key` touches, and the key within it. It must stay inside in every tile."""
    parts = list(key) if isinstance(key, tuple) else [key]
    spare = len(shape) - sum(map(_axes_used, parts))
    ellipses = sum(part is Ellipsis for part in parts)
    if spare < 0 or ellipses > 1:
        raise OutOfRangeError(f"too many indices for {name}, which has shape {shape}")
    spans: list[tuple[Position, int]] = []
    rest = []
    for part in parts if ellipses else [*parts, ...]:
        lengths = shape[len(spans) :][: spare if part is Ellipsis else _axes_used(part)]
        span = _span(part, lengths[0]) if len(lengths) == 1 else None
        spans += [span[:2]] if span else [(Position(0), length) for length in lengths]
        rest.append(span[2] if span else part)
    window = Window(tuple(start for start, _ in spans), tuple(size for _, size in spans))
    _check_bounds(window, shape, name, indices)
    return window, tuple(rest if ellipses else rest[:-1])


def _axes_used(part: Any) -> int:
    if part is None or part is Ellipsis or isinstance(part, bool):
        return 0
    is_mask = isinstance(part, Tensor | np.ndarray) and part.dtype == dtypes.BOOL
    return part.ndim if is_mask else 1


def _span(part: Any, length: int) -> tuple[Position, int, Any] | None:
    """Start, size and remaining index along one axis; None if the part may reach all of it."""
    if isinstance(part, Tile):
        return part.start, part.size, _ALL
    if is_whole(part):
        start = position(part)
        return (start + length if start.clips and -length <= start < 0 else start), 1, 0
    if not isinstance(part, slice):
        return None
    if not all(each is None or is_whole(each) for each in (part.start, part.stop, part.step)):
        return None
    step = 1 if part.step is None else int(part.step)
    if step < 1:
        return None
    start, stop = _bound(part.start, 0, length), _bound(part.stop, length, length)
    count = -(-int(max(stop - start, 0)) // step)
    if count == 0:
        return Position(0), 0, _ALL
    return start, (count - 1) * step + 1, _ALL if step == 1 else slice(None, None, step)


def _bound(given: Any, default: int, length: int) -> Position:
    bound = position(default if given is None else given)
    if not bound.clips:
        return bound
    return position(max(bound + length, 0) if bound < 0 else min(bound, length))


def _check_bounds(window: Window, shape: Shape, name: str, indices: Sequence[Index]) -> None:
    for axis, (start, size, length) in enumerate(zip(*window, shape, strict=True)):
        low, high = start.bounds()
        if not size or (low >= 0 and high + size <= length):
            continue
        for index in start.factors:
            if index.is_rolled:  # Not every tile need take every turn, so unroll it to be sure.
                index.on_cut(index, index.run[-1])
        sign, element = (-1, low) if low < 0 else (1, max(high, length))
        numbers = [-1 if start.factors.get(index, 0) * sign > 0 else 0 for index in indices]
        raise OutOfRangeError(
            f"access out of bounds: {described(indices, numbers)} reaches element {element} "
            f"along axis {axis} of {name}, which has shape {shape}",
            "clip the bounds with min() and max(), or loop over fewer elements",
        )


class Turning(NamedTuple):
    """An axis along which a window moves with the turns of a rolled loop."""

    axis: int
    places: Raw
    """The current turn's elements, among those of all turns."""
    is_dense: bool
    """Whether the turns leave no gaps."""


def over_all_turns(window: Window) -> tuple[Window, list[Turning]]:
    """The window that holds all turns of the rolled loops, and where the current one lies in it."""
    starts, sizes, turnings = list(window.starts), list(window.sizes), []
    for axis, (start, size) in enumerate(zip(*window, strict=True)):
        turns = Position(0, {each: f for each, f in start.factors.items() if each.is_rolled})
        if turns.factors:
            low, high = turns.bounds()
            starts[axis], sizes[axis] = start - turns + low, high - low + size
            is_dense = all(abs(factor) <= size for factor in turns.factors.values())
            turnings.append(Turning(axis, places_from(turns - low, size), is_dense))
    return Window(tuple(starts), tuple(sizes)), turnings


def places_from(start: Position, size: int) -> Raw:
    """The indices of `size` elements."""
    return bind(primitives.add, raw_ops.iota(size), to_raw(start.plain(), dtypes.INT64))


def taken(raw: Raw, window: Window) -> Raw:
    """A window of any value, by ordinary primitives."""
    for axis, (start, size) in enumerate(zip(*window, strict=True)):
        if start.factors:
            raw = bind(primitives.gather, raw, places_from(start, size), axis=axis)
        else:
            raw = raw_ops.slice_axis(raw, axis, start.offset, size)
    return raw
