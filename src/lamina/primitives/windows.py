"""Sliding windows: their geometry, and the view that shows them."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lamina.errors import ShapeError
from lamina.ir import Access, Array, Family, IndexMap, Primitive, Sample, Shape, TensorType
from lamina.primitives._rules import check_axes
from lamina.primitives.movement import window

Padding: TypeAlias = tuple[tuple[int, int], ...]
"""For each spatial axis, how many elements are added before it and after it."""


def reach(size: int, dilation: int) -> int:
    """How many elements lie between a window's first and last tap, both included."""
    return (size - 1) * dilation + 1


class Geometry(NamedTuple):
    """How a window moves over the spatial axes of (batch, channels, *spatial)."""

    window: Shape
    strides: Shape
    padding: Padding
    dilations: Shape

    def positions(self, name: str, size: Shape) -> Shape:
        """How many places the window takes along each axis of an image of `size`."""
        if not size or {len(each) for each in self} != {len(size)}:
            raise ShapeError(
                f"{name} got {self._described()} for the spatial shape {size}",
                "give one of each for every axis after batch and channels",
            )
        lowest_pad = min(min(pair) for pair in self.padding)
        if min(*self.window, *self.strides, *self.dilations, *size) < 1 or lowest_pad < 0:
            raise ShapeError(
                f"{name} got {self._described()} for the spatial shape {size}",
                "padding must be at least 0, and all else at least 1",
            )
        spare = [
            length + before + after - reach(taps, dilation)
            for length, taps, (before, after), dilation in zip(
                size, self.window, self.padding, self.dilations, strict=True
            )
        ]
        if min(spare) < 0:
            raise ShapeError(
                f"{name}'s window does not fit the spatial shape {size}: {self._described()}",
                "use a larger input, more padding or a smaller window",
            )
        return tuple(each // stride + 1 for each, stride in zip(spare, self.strides, strict=True))

    def _described(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self._asdict().items())

    def padded(self, x: Array, fill: Any = 0) -> Array:
        return np.pad(x, ((0, 0), (0, 0), *self.padding), constant_values=fill)

    def unpadded(self, x: Array) -> Array:
        kept = [slice(a, n - b) for (a, b), n in zip(self.padding, x.shape[2:], strict=True)]
        return np.ascontiguousarray(x[:, :, *kept])

    def taps(self, size: Shape) -> Iterator[tuple[Shape, tuple[Any, ...]]]:
        """Each tap of the window, with the index of what it meets in the padded image."""
        positions = self.positions("a window", size)
        for tap in itertools.product(*map(range, self.window)):
            starts = tuple(at * step for at, step in zip(tap, self.dilations, strict=True))
            yield tap, (slice(None), slice(None), *window(starts, positions, self.strides))


def _infer_windows(
    x: TensorType, *, axis: int, size: int, stride: int, dilation: int
) -> TensorType:
    check_axes("windows", x, [axis])
    geometry = Geometry((size,), (stride,), ((0, 0),), (dilation,))
    (count,) = geometry.positions("windows", (x.shape[axis],))
    return TensorType((*x.shape[:axis], count, size, *x.shape[axis + 1 :]), x.dtype)


def _windows(x: Array, *, axis: int, size: int, stride: int, dilation: int) -> Array:
    every = sliding_window_view(x, reach(size, dilation), axis)
    return np.moveaxis(every, -1, axis + 1)[*[slice(None)] * axis, ::stride, ::dilation]


def _windows_map(x: TensorType, *, axis: int, size: int, stride: int, dilation: int) -> IndexMap:
    accesses = [Access(each + (each > axis)) for each in range(x.ndim)]
    accesses[axis] = Access(axis, 0, stride, reach(size, dilation))
    return IndexMap((tuple(accesses),), indivisible=frozenset({axis + 1}))


windows = Primitive(
    "windows",
    Family.VIEW,
    _infer_windows,
    _windows,
    _windows_map,
    lambda: [
        Sample((shape,), {"axis": axis, "size": size, "stride": stride, "dilation": dilation})
        for shape, axis, size, stride, dilation in [
            ((21,), 0, 3, 1, 1),
            ((3, 20), 1, 2, 3, 2),
            ((12, 9), 0, 4, 2, 1),
        ]
    ],
)
"""One axis becomes two: the places that a window takes, and its `size` taps."""
