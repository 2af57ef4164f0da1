"""`tiles`, and what a loop over it yields."""

from __future__ import annotations

import dis
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lamina.core.indexing import Moving, running_kernel
from lamina.errors import ArgumentError
from lamina.ir import Array
from lamina.source import user_location
from lamina.transforms.custom_op.positions import Position, is_whole, position

_GET_ITER = dis.opmap["GET_ITER"]


class Tile(Moving):
    """A slice of one axis, from `start` to `stop`. It is the loop's tile number `index`."""

    step = 1

    def __init__(self, start: Position, size: int, index: Position) -> None:
        self.start, self.stop, self.size, self.index = start, start + size, size, index

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Position]:
        return (self.start + offset for offset in range(self.size))

    def __add__(self, shift: Any) -> Tile:
        return Tile(self.start + shift, self.size, self.index)

    __radd__ = __add__

    def __sub__(self, shift: Any) -> Tile:
        return Tile(self.start - shift, self.size, self.index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.arange(int(self.start), int(self.stop), dtype=dtype)

    def __repr__(self) -> str:
        return f"slice({self.start}, {self.stop})"


class Tiles:
    """The tiles that cover a shape. See `tiles`."""

    def __init__(self, lengths: Sequence[Any], sizes: Sequence[int], is_single: bool) -> None:
        self.lengths, self.sizes, self._is_single = lengths, sizes, is_single
        self.site = user_location()

    def counts(self) -> list[Any]:
        """How many tiles lie along each axis."""
        pairs = zip(self.lengths, self.sizes, strict=True)
        return [(length + size - 1) // size for length, size in pairs]

    def at(self, numbers: Sequence[Any]) -> Any:
        """What the loop yields for the tile with these numbers."""
        found = []
        for number, length, size in zip(numbers, self.lengths, self.sizes, strict=True):
            index = Position(position(number).offset, position(number).factors)
            start = index * size
            found.append(Tile(start, int(min(size, length - start)), index))
        return found[0] if self._is_single else tuple(found)

    def inner_tile(self, number: Position) -> Any:
        """The same along a single axis, for a tile that is known not to be the last."""
        index = Position(number.offset, number.factors)
        tile = Tile(index * self.sizes[0], self.sizes[0], index)
        return tile if self._is_single else (tile,)

    def in_order(self) -> Iterator[Any]:
        """Each tile in turn."""
        return map(self.at, itertools.product(*map(range, self.counts())))

    def __len__(self) -> int:
        return math.prod(map(int, self.counts()))

    def __reversed__(self) -> Iterator[Any]:
        yield from reversed([*self.in_order()])

    def __iter__(self) -> Iterator[Any]:
        kernel, caller = running_kernel.get(), sys._getframe(1)
        # `list`, `zip` and `enumerate` count on getting every tile. Only a `for` can take fewer.
        if kernel is None or caller.f_code.co_code[caller.f_lasti] != _GET_ITER:
            return self.in_order()
        turns: Iterator[Any] = kernel.turns(self)
        return turns


class Span:
    """What `range` gives for positions: its length may differ from tile to tile."""

    def __init__(self, *bounds: Any) -> None:
        start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
        self._start = position(start)
        self._step = range(0, 0, step).step
        self._reach = position(stop) - start

    def counts(self) -> list[Any]:
        return [-(-self._reach // self._step)]

    def at(self, numbers: Sequence[Any]) -> Any:
        found = self._start + numbers[0] * self._step
        return Position(found.offset, found.factors, clips=True) if found.factors else found.offset

    def __len__(self) -> int:
        return int(max(self.counts()[0], 0))

    def __getitem__(self, at: Any) -> Any:
        picked = range(len(self))[at]
        return [self.at([each]) for each in picked] if type(at) is slice else self.at([picked])


def tiles(shape: Any, size: Any) -> Tiles:
    """The tiles of `size` that cover `shape`, the last along each axis clipped.

    For a length, each is a slice with `start`, `stop`, `size` and `index`. For a shape, each is a
    tuple of those. In a `custom_op`, tiles run in any order unless variables carry state between
    them.
    """
    is_single = not isinstance(shape, tuple | list)
    lengths = [shape] if is_single else list(shape)
    sizes = list(size) if isinstance(size, tuple | list) else [size] * len(lengths)
    are_whole = len(sizes) == len(lengths) and all(map(is_whole, lengths + sizes))
    if not are_whole or any(each < 0 for each in lengths) or any(each < 1 for each in sizes):
        raise ArgumentError(
            f"tiles needs lengths of at least 0 and an int size of at least 1 for each, got "
            f"{shape!r} and {size!r}",
            "write tiles(x.shape[0], 1024), or tiles((rows, columns), (64, 64))",
        )
    lengths = [each if isinstance(each, Position) else int(each) for each in lengths]
    return Tiles(lengths, [*map(int, sizes)], is_single)
