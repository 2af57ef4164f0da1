"""Another shape or order of axes for the same elements. These return views where NumPy does."""

import math
from collections.abc import Callable
from typing import Any

from lamina import primitives
from lamina.core.storage import reshape_is_view
from lamina.core.tensor import Tensor, apply, as_tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Shape
from lamina.numpy._arguments import (
    ArrayLike,
    Axes,
    ShapeLike,
    as_axes,
    as_axis,
    as_shape,
    check_option,
    integer,
    integers,
    with_rank,
)
from lamina.numpy._mindspore import mindspore_form
from lamina.primitives import _rules


def shape(a: ArrayLike) -> Shape:
    """The length of each axis."""
    return as_tensor(a, "shape").shape


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return as_tensor(a, "ndim").ndim


def size(a: ArrayLike, axis: Axes = None) -> int:
    """The number of elements, in all or along some axes."""
    lengths = shape(a)
    return math.prod(lengths[each] for each in as_axes(axis, lengths, "size"))


def _reshaped(x: Tensor, lengths: Shape) -> Tensor:
    return apply(primitives.reshape, x, shape=lengths)


def _permuted(x: Tensor, order: Any) -> Tensor:
    return apply(primitives.transpose, x, permutation=tuple(order))


@mindspore_form("x new_shape")
def reshape(
    a: ArrayLike, shape: ShapeLike, order: str = "C", *, copy: bool | None = None
) -> Tensor:
    """The same elements in another shape. One length may be -1."""
    x, lengths = as_tensor(a, "reshape"), integers(shape, "a length in reshape")
    if order != "C":
        check_option("reshape", "order", order, "CF")
        return transpose(reshape(transpose(x), lengths[::-1], copy=copy))
    if lengths.count(-1) == 1:
        known, count = -math.prod(lengths), x.size
        if known > 0 and count % known == 0:
            lengths = tuple([count // known if length == -1 else length for length in lengths])
    result = _reshaped(x.copy() if copy else x, lengths)
    if copy is False and not reshape_is_view(x, lengths):
        raise ArgumentError(f"reshape needs a copy to give this view the shape {lengths}")
    return result


@mindspore_form("x")
def ravel(a: ArrayLike, order: str = "C") -> Tensor:
    """The elements along one axis."""
    x = as_tensor(a, "ravel")
    return reshape(x, (x.size,), order)


def transpose(a: ArrayLike, axes: Axes = None) -> Tensor:
    """The axes in another order: reversed, unless told."""
    x = as_tensor(a, "transpose")
    order = range(x.ndim)[::-1] if axes is None else as_axes(axes, x.shape, "transpose")
    return _permuted(x, order)


permute_dims = transpose


def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """The last two axes exchanged."""
    return swapaxes(with_rank(x, "matrix_transpose", 2), -1, -2)


@mindspore_form("x")
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Tensor:
    """Two axes exchanged."""
    x = as_tensor(a, "swapaxes")
    first, second = as_axis(axis1, x.shape, "swapaxes"), as_axis(axis2, x.shape, "swapaxes")
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return _permuted(x, order)


def moveaxis(a: ArrayLike, source: Axes, destination: Axes) -> Tensor:
    """Some axes moved to new places. The others keep their order."""
    x = as_tensor(a, "moveaxis")
    moved, places = as_axes(source, x.shape, "moveaxis"), as_axes(destination, x.shape, "moveaxis")
    if len(moved) != len(places):
        raise ShapeError(f"moveaxis got {source} and {destination}", "give one place for each axis")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return _permuted(x, order)


@mindspore_form("x")
def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Tensor:
    """One axis moved to just before `start`."""
    x = as_tensor(a, "rollaxis")
    moved = as_axis(axis, x.shape, "rollaxis")
    place = start if start == x.ndim else as_axis(start, x.shape, "rollaxis")
    return moveaxis(x, moved, place - (moved < place))


def expand_dims(a: ArrayLike, axis: Axes = 0) -> Tensor:
    """New axes of length 1."""
    x, given = as_tensor(a, "expand_dims"), integers(axis, "an axis of expand_dims")
    lengths = list(x.shape)
    for place in sorted(as_axes(given, x.shape, "expand_dims", added=len(given))):
        lengths.insert(place, 1)
    return _reshaped(x, tuple(lengths))


def squeeze(a: ArrayLike, axis: Axes = None) -> Tensor:
    """Axes of length 1 removed: all of them, unless told."""
    x = as_tensor(a, "squeeze")
    named = as_axes(axis, x.shape, "squeeze")
    if axis is not None and any(x.shape[each] != 1 for each in named):
        raise ShapeError(
            f"squeeze cannot remove axis {axis} of shape {x.shape}", "name only axes of length 1"
        )
    kept = [length for each, length in enumerate(x.shape) if length != 1 or each not in named]
    return _reshaped(x, tuple(kept))


def _at_least(rank: int, values: tuple[ArrayLike, ...], grow: Callable[[Shape], Shape]) -> Any:
    tensors = [as_tensor(value, f"atleast_{rank}d") for value in values]
    results = tuple(x if x.ndim >= rank else _reshaped(x, grow(x.shape)) for x in tensors)
    return results[0] if len(results) == 1 else results


def atleast_1d(*arys: ArrayLike) -> Any:
    """Each argument with at least one axis."""
    return _at_least(1, arys, lambda _: (1,))


def atleast_2d(*arys: ArrayLike) -> Any:
    """Each argument with at least two axes. A vector becomes a row."""
    return _at_least(2, arys, lambda lengths: (1, 1, *lengths)[-2:])


def atleast_3d(*arys: ArrayLike) -> Any:
    """Each argument with at least three axes. A matrix gains a last axis."""
    return _at_least(3, arys, lambda lengths: (1, 1, *lengths, 1)[-3:])


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that all the given ones broadcast to."""
    name = "broadcast_shapes"
    return _rules.broadcast_shapes(name, [as_shape(each, name) for each in shapes])


def broadcast_to(array: ArrayLike, shape: ShapeLike) -> Tensor:
    """A read-only view that repeats elements to fill a shape."""
    x = as_tensor(array, "broadcast_to")
    return apply(primitives.broadcast, x, shape=as_shape(shape, "broadcast_to"))


def broadcast_arrays(*args: ArrayLike) -> list[Tensor]:
    """All arguments in their common shape."""
    tensors = [as_tensor(value, "broadcast_arrays") for value in args]
    common = _rules.broadcast_shapes("broadcast_arrays", [x.shape for x in tensors])
    return [x if x.shape == common else broadcast_to(x, common) for x in tensors]


def flip(m: ArrayLike, axis: Axes = None) -> Tensor:
    """The order of elements reversed along some axes: all of them, unless told."""
    x = as_tensor(m, "flip")
    axes = as_axes(axis, x.shape, "flip")
    return x[(*[slice(None, None, -1 if each in axes else 1) for each in range(x.ndim)], ...)]


def fliplr(m: ArrayLike) -> Tensor:
    """The columns reversed."""
    return flip(with_rank(m, "fliplr", 2), 1)


def flipud(m: ArrayLike) -> Tensor:
    """The rows reversed."""
    return flip(with_rank(m, "flipud", 1), 0)


@mindspore_form("a")
def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Tensor:
    """`k` quarter turns, from the first of two axes towards the second."""
    x = as_tensor(m, "rot90")
    plane = as_axes(axes, x.shape, "rot90")
    if len(plane) != 2:
        raise ShapeError(f"rot90 got axes {axes}", "name two axes")
    turns = integer(k, "k of rot90") % 4
    flipped = flip(x, [(), plane[1], plane, plane[0]][turns])  # type: ignore[arg-type]
    return swapaxes(flipped, *plane) if turns % 2 else flipped
