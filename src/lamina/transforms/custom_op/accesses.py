"""What all tiles of a run read or write, and the checks that follow from those places alone."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lamina.errors import VerificationError
from lamina.ir import Array, Shape
from lamina.source import Location
from lamina.transforms.custom_op.positions import Index
from lamina.transforms.custom_op.windows import Box, Window, as_key, described


class Place(NamedTuple):
    """A window in each tile of a grid, as `load` and `store` give it."""

    grid: Shape
    starts: Shape
    steps: tuple[Shape, ...]
    sizes: Shape

    def box(self, numbers: Sequence[int]) -> Box:
        """The elements of one tile."""
        corner = np.array(self.starts, int)
        for number, step in zip(numbers, self.steps, strict=True):
            corner += number * np.array(step, int)
        pairs = zip(corner.tolist(), self.sizes, strict=True)
        return tuple(range(at, at + size) for at, size in pairs)

    def hull(self) -> Box:
        """The least box that holds all tiles."""
        hull = []
        for axis, (start, size) in enumerate(zip(self.starts, self.sizes, strict=True)):
            pairs = zip(self.grid, self.steps, strict=True)
            moves = [(count - 1) * step[axis] for count, step in pairs]
            low, high = (sum(pick(move, 0) for move in moves) for pick in (min, max))
            hull.append(range(start + low, start + high + size))
        return tuple(hull)

    def view(self, whole: Array) -> Array:
        """The tiles of an array, with the grid's axes first."""
        moves = [int(np.dot(step, whole.strides)) for step in self.steps]
        corner = whole[as_key(self.box([0] * len(self.grid)))]
        return as_strided(corner, self.grid + self.sizes, (*moves, *whole.strides))


def place_of(window: Window, indices: Sequence[Index]) -> Place:
    """Where a window lies in each tile of the current runs."""
    steps = [
        tuple(start.factors.get(index, 0) if len(index.run) > 1 else 0 for start in window.starts)
        for index in indices
    ]
    grid = tuple(len(index.run) for index in indices)
    return Place(grid, tuple(start.first() for start in window.starts), tuple(steps), window.sizes)


class Access(NamedTuple):
    """A read or a write of an output, by all tiles of a run."""

    place: Place
    indices: Sequence[Index]
    location: Location | None

    def first(self, marked: Array) -> tuple[str, list[int]] | None:
        """The first tile that touches a marked element of the output, and that element."""
        return self.first_of(self.place.view(marked))

    def first_of(self, tiles: Array) -> tuple[str, list[int]] | None:
        """The same, for marks that are laid out by tile."""
        if not tiles.any():
            return None
        at, rank = first_element(tiles), len(self.indices)
        pairs = zip(self.place.box(at[:rank]), at[rank:], strict=True)
        return described(self.indices, at[:rank]), [along[each] for along, each in pairs]


def first_element(marks: Any) -> list[int]:
    """The index of the first true element."""
    return [int(at) for at in np.unravel_index(np.argmax(marks), np.shape(marks))]


def two_writers(
    name: str, element: list[int], tiles: tuple[str, str], location: Location | None
) -> VerificationError:
    """The error for an element that two tiles write."""
    return VerificationError(
        f"two tiles write one element: {tiles[0]} and {tiles[1]} both write {name}{element}",
        "tiles run in any order, so give each its own part of the output. To add up over tiles, "
        "keep the sum in a variable and store it after the loop",
        location,
    )


def reads_other_tile(
    name: str, element: list[int], tiles: tuple[str, str], location: Location | None
) -> VerificationError:
    """The error for an element that the first tile reads and the second writes."""
    return VerificationError(
        f"one tile reads what another writes: {tiles[0]} reads {name}{element}, and {tiles[1]} "
        "writes it",
        "tiles run in any order, so read it in a later loop. To add up over tiles, keep the sum "
        "in a variable and store it after the loop",
        location,
    )


def checked_cover(
    name: str, shape: Shape, writes: Sequence[Access], reads: Sequence[Access]
) -> Array:
    """Which elements one loop writes. No tile may touch what another writes."""
    covered = np.zeros(shape, bool)
    for write in writes:
        place = write.place
        around = covered[as_key(place.hull())]
        expected = np.count_nonzero(around) + math.prod(place.grid + place.sizes)
        place.view(covered)[...] = True
        if np.count_nonzero(around) != expected:
            _explain_overlap(name, shape, writes)
    for read in reads:
        if found := read.first(covered):
            tiles = found[0], _writer(found[1], writes)
            raise reads_other_tile(name, found[1], tiles, read.location)
    return covered


def _each_tile(writes: Sequence[Access]) -> Iterator[tuple[Access, Shape, Box]]:
    for write in writes:
        for numbers in np.ndindex(*write.place.grid):
            yield write, numbers, write.place.box(numbers)


def _writer(element: list[int], writes: Sequence[Access]) -> str:
    return next(
        described(write.indices, numbers)
        for write, numbers, box in _each_tile(writes)
        if all(at in along for at, along in zip(element, box, strict=True))
    )


def _explain_overlap(name: str, shape: Shape, writes: Sequence[Access]) -> None:
    covered = np.zeros(shape, bool)
    for write, numbers, box in _each_tile(writes):
        part = covered[as_key(box)]
        if part.any():
            element = [along[at] for along, at in zip(box, first_element(part), strict=True)]
            tiles = _writer(element, writes), described(write.indices, numbers)
            raise two_writers(name, element, tiles, write.location)
        part[...] = True
