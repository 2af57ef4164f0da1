"""Checks that the tiles of a loop may run in any order."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lamina.ir import shadow
from lamina.ir.dtypes import Array
from lamina.ir.types import Shape


class TileWatch:
    """Marks each element of a loop's outputs with the tile that touched it first.

    A mark is twice the tile's number, plus one for a write. Inputs are marked too where they share
    memory with an output.
    """

    def __init__(self, buffers: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._marks: dict[int, Array] = {}
        self._tiles: list[tuple[int, Shape]] = []
        written = set(map(id, outputs))
        for cluster in _overlapping(buffers):
            if written.isdisjoint(map(id, cluster)):
                continue
            start = byte_bounds(cluster[0])[0]
            stop = max(byte_bounds(array)[1] for array in cluster)
            offsets = [shadow.address_of(array) - start for array in cluster]
            unit = math.gcd(*offsets, *(array.itemsize for array in cluster))
            marks = np.zeros((stop - start) // unit, np.uint32)
            self._marks |= {id(x): shadow.laid_out_as(x, marks, start, unit) for x in cluster}

    def begin_tile(self, region: int, indices: Shape) -> None:
        self._tiles.append((region, indices))

    def touch(self, array: Array, window: Any, corner: Shape, writes: bool) -> None:
        """Record that the running tile reads or writes `array[window]`, which is at `corner`."""
        if id(array) not in self._marks:
            return
        marks, mine = self._marks[id(array)][window], 2 * len(self._tiles)
        earlier = (marks != 0) & (marks < mine)
        clashes = earlier if writes else earlier & (marks & 1 == 1)
        if clashes.any():
            first = np.unravel_index(clashes.argmax(), clashes.shape)
            element = shadow.describe_element(array, first[:-1], corner)
            raise self._clash(element, writes, int(marks[first]))
        if writes:
            marks[...] = mine + 1
        else:
            marks[marks == 0] = mine

    def _clash(self, element: str, writes: bool, mark: int) -> Exception:
        other, this = (
            f"tile {list(indices)} of region {region}"
            for region, indices in (self._tiles[mark // 2 - 1], self._tiles[-1])
        )
        if writes and mark % 2:
            return shadow.fault(f"two tiles write {element}: {other} and {this}")
        reader, writer = (other, this) if writes else (this, other)
        return shadow.fault(
            f"{reader} reads {element}, and {writer} writes there: "
            "an input and an output overlap, so the result depends on the tiles' order"
        )


watch: ContextVar[TileWatch | None] = ContextVar("watch", default=None)
"""That of the loop that is running, if it has more than one tile."""


def _overlapping(arrays: Sequence[Array]) -> list[list[Array]]:
    """The arrays in order of address, in runs whose memory may overlap."""
    clusters: list[list[Array]] = []
    end = 0
    for array in sorted((x for x in arrays if x.size), key=byte_bounds):
        start, stop = byte_bounds(array)
        if start >= end:
            clusters.append([])
        clusters[-1].append(array)
        end = max(end, stop)
    return clusters
