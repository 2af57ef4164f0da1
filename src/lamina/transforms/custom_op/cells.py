"""The parts of an output that one tile has written, held as tensors until the tile ends.

The cells of a tile never overlap, and are made outside any branch. So a branch or a rolled loop
treats them as it does any other tensor, and each is stored once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core import storage
from lamina.core.dispatch import Raw, bind, current_location
from lamina.core.indexing import spread
from lamina.core.promotion import to_raw
from lamina.core.storage import read
from lamina.core.tensor import Tensor, wrap
from lamina.ir import Array, Shape
from lamina.source import Location
from lamina.transforms import raw_ops
from lamina.transforms.custom_op.windows import Box, Window, as_key, common, whole_box, without


@dataclass(eq=False)
class Cell:
    """One window of an output."""

    window: Window
    contents: Tensor
    written: Array
    location: Location | None = None


@dataclass(eq=False)
class Cells:
    """One tile's view of one output."""

    earlier: Callable[[Window], Tensor]
    """Gives what the output held before the loop."""
    cells: list[Cell] = field(default_factory=list)
    reads: list[tuple[Window, Location | None]] = field(default_factory=list)
    """Where those earlier contents were read."""
    is_irregular: bool = False
    """Whether a write has left gaps in its window, or went where values decide."""

    def divide(self, window: Window) -> tuple[list[tuple[Cell, Box]], list[Box]]:
        """The cells that meet a window with their places in it, and the boxes that none holds."""
        met, gaps = [], [whole_box(window.sizes)]
        for cell in self.cells:
            box = window.box_of(cell.window)
            if box is not None:
                met.append((cell, box))
                gaps = [piece for gap in gaps for piece in without(gap, box)]
        return met, gaps

    def held(self, window: Window) -> tuple[Raw, Array]:
        """A window's contents, and which of its elements this tile has written."""
        met, gaps = self.divide(window)
        whole, written = whole_box(window.sizes), np.zeros(window.sizes, bool)
        raw = read(self.earlier(window)) if gaps or not met else None
        for cell, box in met:
            shared = common(box, whole)
            written[as_key(shared)] = cell.written[as_key(shared, box)]
            raw = _placed(raw, window.sizes, _part(read(cell.contents), shared, box), shared)
        assert raw is not None
        return raw, written

    def put(self, window: Window, raw: Raw, written: Array) -> None:
        """Give a window new contents."""
        met, gaps = self.divide(window)
        for gap in gaps:
            part = window.part(gap)
            self.cells.append(Cell(part, self.earlier(part), np.zeros(part.sizes, bool)))
            met.append((self.cells[-1], gap))
        whole = whole_box(window.sizes)
        for cell, box in met:
            shared = common(box, whole)
            cell.written[as_key(shared, box)] |= written[as_key(shared)]
            cell.location = current_location()
            piece, old = _part(raw, shared, whole), read(cell.contents)
            inner = tuple(range(each.start, each.stop) for each in as_key(shared, box)[:-1])
            storage.write(cell.contents, _placed(old, old.shape, piece, inner))


def _part(raw: Raw, box: Box, within: Box) -> Raw:
    for axis, (inner, outer) in enumerate(zip(box, within, strict=True)):
        raw = raw_ops.slice_axis(raw, axis, inner.start - outer.start, len(inner))
    return raw


def _placed(base: "Raw | None", shape: Shape, piece: Raw, box: Box) -> Raw:
    if piece.shape == shape:
        return piece
    base = raw_ops.full(shape, 0, piece.dtype) if base is None else base
    starts = tuple(each.start for each in box)
    return bind(primitives.update_slice, base, piece, starts=starts, steps=(1,) * len(box))


def is_everything(key: tuple[Any, ...]) -> bool:
    """Whether what is left of a key picks all of its window."""
    return all(
        part is None or part is ... or type(part) is int or (type(part) is slice and part == _ALL)
        for part in key
    )


_ALL = slice(None)


def picked(sizes: Shape, key: tuple[Any, ...]) -> Array | None:
    """Which elements of a window the key picks; None if values decide that."""
    if any(isinstance(part, Tensor) for part in key):
        return None
    marks = np.zeros(sizes, bool)
    marks[key] = True
    return marks


def assigned(old: Callable[[], Raw], like: Any, sizes: Shape, key: Any, value: Any) -> Raw:
    """A window's contents after `window[key] = value`. `old` is asked only if some of it stays."""
    if is_everything(key):
        shape = np.broadcast_to(False, sizes)[key].shape
        return raw_ops.reshape(spread(to_raw(value, like.dtype, "an assignment"), shape), sizes)
    tensor = wrap(old())
    tensor[key] = value
    return read(tensor)
