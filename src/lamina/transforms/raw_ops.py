"""Shorthands for the rules of transforms. They bind no op that would change nothing."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind
from lamina.ir import DType, Shape, TensorType, dtypes

T = TypeVar("T")
Flags = tuple[bool, ...]


def full(shape: Shape, value: complex, dtype: DType) -> Raw:
    """One value everywhere, as a broadcast that takes no memory."""
    return broadcast(np.array(value, dtype), shape)


def zeros(like: "Raw | TensorType") -> Raw:
    """Zeros of the same shape and dtype."""
    return full(like.shape, 0, like.dtype)


def or_zeros(raw: "Raw | None", like: "Raw | TensorType") -> Raw:
    """`raw` itself, or the zeros that None stands for."""
    return zeros(like) if raw is None else raw


def iota(size: int) -> Raw:
    """The indices 0 to size - 1."""
    return bind(primitives.iota, size=size, dtype=dtypes.INT64)


def reshape(x: Raw, shape: Shape) -> Raw:
    """The same elements in another shape."""
    return x if x.shape == shape else bind(primitives.reshape, x, shape=shape)


def broadcast(x: Raw, shape: Shape) -> Raw:
    """`x` repeated to fill `shape`."""
    return x if x.shape == shape else bind(primitives.broadcast, x, shape=shape)


def unbroadcast(x: Raw, shape: Shape) -> Raw:
    """`x` summed over the axes along which `shape` would be broadcast to it."""
    if x.shape == shape:
        return x
    padded = (1,) * (len(x.shape) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != x.shape[axis])
    if axes:
        x = bind(primitives.reduce_sum, x, axes=axes, keepdims=len(shape) == len(x.shape))
    return reshape(x, shape)


def transpose(x: Raw, permutation: Sequence[int]) -> Raw:
    """`x` with its axes in another order."""
    if list(permutation) == sorted(permutation):
        return x
    return bind(primitives.transpose, x, permutation=tuple(permutation))


def move_axis(x: Raw, source: int, destination: int) -> Raw:
    """`x` with one axis in another place. Both count from the front."""
    order = [axis for axis in range(len(x.shape)) if axis != source]
    order.insert(destination, source)
    return transpose(x, order)


def swap_last_axes(x: Raw) -> Raw:
    """The transpose of each matrix."""
    return move_axis(x, len(x.shape) - 1, len(x.shape) - 2)


def slice_axis(x: Raw, axis: int, start: int, size: int, step: int = 1) -> Raw:
    """`size` elements along one axis."""
    if size == x.shape[axis] and step == 1:
        return x
    rank = len(x.shape)
    return bind(
        primitives.slice,
        x,
        starts=replaced((0,) * rank, axis, start if size else 0),
        sizes=replaced(x.shape, axis, size),
        steps=replaced((1,) * rank, axis, step),
    )


def flip(x: Raw, axis: int) -> Raw:
    """`x` backwards along one axis."""
    size = x.shape[axis]
    return slice_axis(x, axis, size - 1, size, -1) if size > 1 else x


def conjugate(x: Raw) -> Raw:
    """The complex conjugate; a real `x` itself."""
    return bind(primitives.conjugate, x) if x.dtype in dtypes.COMPLEXES else x


def add(a: "Raw | None", b: "Raw | None") -> "Raw | None":
    """A sum in which None stands for zero."""
    if a is None or b is None:
        return b if a is None else a
    return bind(primitives.add, a, b)


def row_type(stack: Raw) -> TensorType:
    """The type of one row along the first axis."""
    return TensorType(stack.shape[1:], stack.dtype)


def replaced(shape: Shape, axis: int, size: int) -> Shape:
    """`shape` with another entry for one axis."""
    return (*shape[:axis], size, *shape[axis + 1 :])


def present(items: Iterable[object]) -> Flags:
    """Which items are not None."""
    return tuple([item is not None for item in items])


def either(a: Iterable[bool], b: Iterable[bool]) -> Flags:
    """The flags that are set in either list."""
    return tuple([x or y for x, y in zip(a, b, strict=True)])


def compact(items: Iterable[T | None]) -> list[T]:
    """The items that are not None."""
    return [item for item in items if item is not None]


def pick(items: Iterable[T], flags: Iterable[bool]) -> list[T]:
    """The items whose flag is set."""
    return [item for item, flag in zip(items, flags, strict=True) if flag]


def spread(items: Iterable[T], flags: Iterable[bool]) -> list[T | None]:
    """Undoes `pick`, with None in the gaps."""
    remaining = iter(items)
    return [next(remaining) if flag else None for flag in flags]


def split(items: Sequence[T], *counts: int) -> list[list[T]]:
    """Runs of the given lengths, then the rest."""
    runs, start = [], 0
    for count in counts:
        runs.append(list(items[start : start + count]))
        start += count
    return [*runs, list(items[start:])]
