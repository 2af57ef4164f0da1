"""Turns convolution and pooling into views of windows, products and reductions.

The work is done with channels last, where vectors are full however small the image is.
`layouts` then removes the transposes between one layer and the next.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from lamina import primitives
from lamina.compiler.simplify import winograd
from lamina.compiler.simplify.emitter import Emitter, constant_of
from lamina.compiler.simplify.layouts import channels_first, channels_last
from lamina.compiler.simplify.patches import Phases, overlap_add, patches
from lamina.ir import Op, Primitive, Shape, Value, dtypes
from lamina.primitives.reduction import neutral_element
from lamina.primitives.windows import Geometry, reach


def lower_windows(emitter: Emitter, op: Op) -> Value:
    """An op of the family WINDOW, in primitives that layer groups can hold."""
    if not all(operand.type.size for operand in op.operands):
        return emitter.full(op.result.type, 0)
    wide = dtypes.accumulator(op.result.dtype)
    operands = [emitter.convert(operand, wide) for operand in op.operands]
    window = op.attrs["window"] if "window" in op.attrs else operands[1].shape[2:]
    geometry = Geometry(window, *(op.attrs[name] for name in Geometry._fields[1:]))
    others = {name: value for name, value in op.attrs.items() if name not in Geometry._fields}
    result = _LOWERINGS[op.primitive](emitter, geometry, *operands, **others)
    return emitter.convert(result, op.result.dtype)


def _split(emitter: Emitter, x: Value, axis: int, groups: int) -> Value:
    shape = x.shape
    return emitter.reshape(x, (*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :]))


def _grouped(emitter: Emitter, image: Value, groups: int) -> Value:
    """As (batch, *spatial, groups, channels in a group)."""
    return _split(emitter, channels_last(emitter, image), len(image.shape) - 1, groups)


def _sum(emitter: Emitter, x: Value, axes: Sequence[int]) -> Value:
    return emitter.emit(primitives.reduce_sum, x, axes=tuple(axes), keepdims=False)


def _filtered(emitter: Emitter, seen: Value, filters: Value) -> Value:
    """(batch, *positions, *window, groups, in) under (*window, groups, in, out).

    The result is (batch, *positions, groups, out).
    """
    *window, groups, width, count = filters.shape
    first_tap, group_axis = len(window) + 1, len(seen.shape) - 2
    taps = range(first_tap, group_axis)
    if width == 1 and groups > 1:  # Depthwise: there is no product to speak of.
        weights = emitter.reshape(filters, (*window, groups, count))
        return _sum(emitter, emitter.emit(primitives.multiply, seen, weights), taps)
    places, depth = seen.shape[:first_tap], math.prod(window) * width
    batch = (groups,) * (groups > 1)
    rows = emitter.transpose(seen, (group_axis, *range(group_axis), group_axis + 1))
    filters = emitter.transpose(filters, (len(window), *range(len(window)), -2, -1))
    product = emitter.emit(
        primitives.matmul,
        emitter.reshape(rows, (*batch, *places, depth)),
        emitter.reshape(filters, (*batch, *[1] * (len(window) * len(batch)), depth, count)),
    )
    product = emitter.reshape(product, (groups, *places, count))
    return emitter.transpose(product, (*range(1, first_tap + 1), 0, -1))


def _image(emitter: Emitter, x: Value) -> Value:
    """From (batch, *spatial, groups, channels in a group), back to channels first."""
    return channels_first(emitter, emitter.reshape(x, (*x.shape[:-2], math.prod(x.shape[-2:]))))


def _block_side(
    emitter: Emitter, geometry: Geometry, x: Value, count: int, groups: int, is_constant: bool
) -> int | None:
    if groups > 1 or not emitter.uses_winograd:
        return None
    return winograd.block_side(geometry, channels_last(emitter, x), count, is_constant)


def _conv(emitter: Emitter, geometry: Geometry, x: Value, filters: Value, groups: int) -> Value:
    is_constant = constant_of(filters) is not None
    if side := _block_side(emitter, geometry, x, filters.shape[0], groups, is_constant):
        result = winograd.convolve(emitter, geometry, channels_last(emitter, x), filters, side)
        return channels_first(emitter, result)
    seen = patches(emitter, _grouped(emitter, x, groups), geometry, 0)
    filters = _split(emitter, filters, 0, groups)
    filters = emitter.transpose(filters, (*range(3, len(filters.shape)), 0, 2, 1))
    return _image(emitter, _filtered(emitter, seen, filters))


def _conv_transpose(
    emitter: Emitter, geometry: Geometry, y: Value, filters: Value, groups: int, size: Shape
) -> Value:
    rank, width = len(size), filters.shape[1]
    reaches = map(reach, geometry.window, geometry.dilations)
    padding = tuple(
        (n - 1 - a, n - 1 - b) for n, (a, b) in zip(reaches, geometry.padding, strict=True)
    )
    if max(*geometry.strides, groups) == 1 and min(map(min, padding)) >= 0:
        flipped = [range(n)[:: -1 if axis > 1 else 1] for axis, n in enumerate(filters.shape)]
        filters = emitter.transpose(emitter.take(filters, flipped), (1, 0, *range(2, rank + 2)))
        return _conv(emitter, geometry._replace(padding=padding), y, filters, groups)
    filters = _split(emitter, filters, 0, groups)
    filters = emitter.transpose(filters, (*range(3, rank + 3), 0, 1, 2))

    def piece(phases: Phases, seen: Value) -> Value:
        own = phases.taps_of(emitter, filters)
        group_axis = 2 * rank
        order = (*range(rank), group_axis, group_axis + 1, *range(rank, group_axis), -1)
        own = emitter.transpose(own, order)
        own = emitter.reshape(own, (*own.shape[: rank + 2], math.prod(own.shape[rank + 2 :])))
        result = _filtered(emitter, seen, own)
        result = emitter.reshape(result, (*result.shape[:-1], *phases.counts, width))
        order = (*range(rank + 1), *range(rank + 2, 2 * rank + 2), rank + 1, -1)
        return emitter.transpose(result, order)

    source = [(_grouped(emitter, y, groups), 0)]
    return _image(emitter, overlap_add(emitter, geometry, size, (groups, width), source, piece))


def _conv_weight(emitter: Emitter, geometry: Geometry, x: Value, y: Value, groups: int) -> Value:
    if side := _block_side(emitter, geometry, x, y.shape[1], groups, is_constant=False):
        images = channels_last(emitter, x), channels_last(emitter, y)
        return winograd.filter_gradient(emitter, geometry, *images, side)
    rank, window = len(geometry.window), geometry.window
    seen = patches(emitter, _grouped(emitter, x, groups), geometry, 0)
    y = _grouped(emitter, y, groups)
    places, width, count = y.shape[:-2], seen.shape[-1], y.shape[-1]
    if width == 1 and groups > 1:
        y = emitter.reshape(y, (*places, *[1] * rank, groups, count))
        total = _sum(emitter, emitter.emit(primitives.multiply, seen, y), range(rank + 1))
        total = emitter.transpose(total, (rank, rank + 1, *range(rank)))
    else:
        depth, taps = math.prod(places), range(rank + 1, 2 * rank + 1)
        rows = emitter.transpose(seen, (-2, *taps, -1, *range(rank + 1)))
        columns = emitter.transpose(y, (-2, *range(rank + 1), -1))
        total = emitter.emit(
            primitives.matmul,
            emitter.reshape(rows, (groups, *window, width, depth)),
            emitter.reshape(columns, (groups, *[1] * rank, depth, count)),
        )
        total = emitter.transpose(total, (0, -1, -2, *range(1, rank + 1)))
    return emitter.reshape(total, (groups * count, width, *window))


def _taps(geometry: Geometry) -> Shape:
    """The window's axes in the result of `patches`."""
    return tuple(range(len(geometry.window) + 1, 2 * len(geometry.window) + 1))


def _sum_pool(emitter: Emitter, geometry: Geometry, x: Value) -> Value:
    seen = patches(emitter, channels_last(emitter, x), geometry, 0)
    return channels_first(emitter, _sum(emitter, seen, _taps(geometry)))


def _sum_unpool(emitter: Emitter, geometry: Geometry, y: Value, size: Shape) -> Value:
    def piece(phases: Phases, seen: Value) -> Value:
        total = emitter.emit(primitives.reduce_sum, seen, axes=_taps(geometry), keepdims=True)
        return emitter.broadcast(total, (*total.shape[: len(size) + 1], *phases.counts, y.shape[1]))

    source = [(channels_last(emitter, y), 0)]
    return channels_first(
        emitter, overlap_add(emitter, geometry, size, y.shape[1:2], source, piece)
    )


def _maxima(emitter: Emitter, geometry: Geometry, x: Value) -> tuple[Value, Value]:
    """The windows, and their maxima."""
    lowest = neutral_element(primitives.reduce_max, x.dtype)
    seen = patches(emitter, channels_last(emitter, x), geometry, lowest)
    return seen, emitter.emit(primitives.reduce_max, seen, axes=_taps(geometry), keepdims=False)


def _max_pool(emitter: Emitter, geometry: Geometry, x: Value) -> Value:
    return channels_first(emitter, _maxima(emitter, geometry, x)[1])


def _tap_numbers(emitter: Emitter, geometry: Geometry) -> Value:
    numbers = emitter.emit(primitives.iota, size=math.prod(geometry.window), dtype=dtypes.INT32)
    return emitter.reshape(numbers, (*geometry.window, 1))


def _with_axes(emitter: Emitter, x: Value, count: int) -> Value:
    """With `count` axes of length 1 before the channels."""
    return emitter.reshape(x, (*x.shape[:-1], *[1] * count, x.shape[-1]))


def _winners(emitter: Emitter, geometry: Geometry, x: Value) -> Value:
    """The number of each window's first tap that holds its maximum, or a NaN."""
    emit, (seen, maxima) = emitter.emit, _maxima(emitter, geometry, x)
    won = emit(primitives.equal, seen, _with_axes(emitter, maxima, len(geometry.window)))
    won = emit(primitives.bitwise_or, won, emit(primitives.not_equal, seen, seen))
    beyond = emitter.scalar(math.prod(geometry.window), dtypes.INT32)
    numbers = emit(primitives.select, won, _tap_numbers(emitter, geometry), beyond)
    return emit(primitives.reduce_min, numbers, axes=_taps(geometry), keepdims=False)


def _routed(emitter: Emitter, winners: Value, numbers: Value, data: Value, axes: Shape) -> Value:
    won = emitter.emit(primitives.equal, winners, numbers)
    return _sum(
        emitter, emitter.emit(primitives.select, won, data, emitter.scalar(0, data.dtype)), axes
    )


def _max_pool_take(emitter: Emitter, geometry: Geometry, x: Value, source: Value) -> Value:
    winners = _with_axes(emitter, _winners(emitter, geometry, x), len(geometry.window))
    seen = patches(emitter, channels_last(emitter, source), geometry, 0)
    taken = _routed(emitter, winners, _tap_numbers(emitter, geometry), seen, _taps(geometry))
    return channels_first(emitter, taken)


def _max_unpool(emitter: Emitter, geometry: Geometry, x: Value, y: Value) -> Value:
    def piece(phases: Phases, *seen: Value) -> Value:
        winners, data = (_with_axes(emitter, each, len(geometry.window)) for each in seen)
        numbers = phases.taps_of(emitter, _tap_numbers(emitter, geometry))
        return _routed(emitter, winners, numbers, data, _taps(geometry))

    sources = [(_winners(emitter, geometry, x), -1), (channels_last(emitter, y), 0)]
    total = overlap_add(emitter, geometry, x.shape[2:], x.shape[1:2], sources, piece)
    return channels_first(emitter, total)


_LOWERINGS: dict[Primitive, Callable[..., Any]] = {
    primitives.conv: _conv,
    primitives.conv_transpose: _conv_transpose,
    primitives.conv_weight: _conv_weight,
    primitives.sum_pool: _sum_pool,
    primitives.sum_unpool: _sum_unpool,
    primitives.max_pool: _max_pool,
    primitives.max_pool_take: _max_pool_take,
    primitives.max_unpool: _max_unpool,
}
