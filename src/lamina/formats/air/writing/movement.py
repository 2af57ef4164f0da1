"""Rules for the primitives that make, rearrange and index tensors."""

import math
from collections.abc import Sequence

import numpy as np

from lamina import primitives as p
from lamina.compiler.simplify.emitter import constant_of
from lamina.formats.air.writing.emitting import GraphEmitter, Rule
from lamina.ir import Op, Primitive, TensorType, Value, dtypes


def _iota(g: GraphEmitter, op: Op) -> Value:
    bounds = [g.lengths(number) for number in (0, op.attrs["size"], 1)]
    numbers = g.node("Range", bounds, TensorType(op.result.shape, bounds[1].dtype))
    return g.convert(numbers, op.result.dtype)


def _to_shape(name: str) -> Rule:
    def rule(g: GraphEmitter, op: Op) -> Value:
        (x,) = op.operands
        if x.shape == op.result.shape:
            return x
        return g.node(name, [x, g.lengths(op.result.shape)], op.result.type)

    return rule


def _transpose(g: GraphEmitter, op: Op) -> Value:
    (x,), order = op.operands, op.attrs["permutation"]
    if list(order) == sorted(order):
        return x
    return g.node("Transpose", [x, g.lengths(order)], op.result.type)


def _slice(g: GraphEmitter, op: Op) -> Value:
    (x,), starts, steps = op.operands, op.attrs["starts"], op.attrs["steps"]
    if x.shape == op.result.shape and min(steps, default=1) > 0:
        return x
    stops = [a + n * step for a, n, step in zip(starts, op.result.shape, steps, strict=True)]
    # A stop of -1 would count from the end. The mask also lets an axis have an open length.
    ends = {axis for axis, stop in enumerate(stops) if not 0 <= stop < x.shape[axis]}
    stops = [0 if axis in ends else stop for axis, stop in enumerate(stops)]
    inputs = [x, *map(g.lengths, (starts, stops, steps))]
    return g.node("StridedSlice", inputs, op.result.type, end_mask=sum(1 << at for at in ends))


def _along(g: GraphEmitter, x: Value, axis: int, taken: range) -> Value:
    return g.take(x, [taken if at == axis else range(n) for at, n in enumerate(x.shape)])


def _concatenate(g: GraphEmitter, op: Op) -> Value:
    if len(op.operands) == 1:
        return op.operands[0]
    inputs = [*op.operands, g.lengths(op.attrs["axis"])]
    return g.node("ConcatV2", inputs, op.result.type, N=len(op.operands))


def _update_slice(g: GraphEmitter, op: Op) -> Value:
    x, piece = op.operands
    bounds = zip(op.attrs["starts"], piece.shape, op.attrs["steps"], strict=True)
    return _placed(g, x, piece, [range(a, a + n * step, step) for a, n, step in bounds], 0)


def _placed(g: GraphEmitter, x: Value, piece: Value, places: Sequence[range], axis: int) -> Value:
    """Axis by axis, the piece is joined with what lies around it."""
    if axis == len(places):
        return piece
    taken, length = places[axis], x.shape[axis]
    inner = _placed(g, _along(g, x, axis, taken), piece, places, axis + 1)
    if taken.step == 1:
        before, after = range(taken.start), range(taken.stop, length)
        sides = [[_along(g, x, axis, side)] if side else [] for side in (before, after)]
        return g.emit(p.concatenate, *sides[0], inner, *sides[1], axis=axis)
    order = np.arange(length, dtype=dtypes.INT64)
    order[list(taken)] = np.arange(length, length + len(taken))
    both = g.emit(p.concatenate, x, inner, axis=axis)
    return g.emit(p.gather, both, g.emit(p.constant, value=order), axis=axis)


def _windows(g: GraphEmitter, op: Op) -> Value:
    axis = op.attrs["axis"]
    places, taps = (np.arange(n, dtype=dtypes.INT64) for n in op.result.shape[axis : axis + 2])
    index = places[:, None] * op.attrs["stride"] + taps * op.attrs["dilation"]
    return g.emit(p.gather, *op.operands, g.emit(p.constant, value=index), axis=axis)


def _position(g: GraphEmitter, number: int) -> Value:
    return g.convert(g.lengths(number), dtypes.INT64)


def _wrap_index(g: GraphEmitter, op: Op) -> Value:
    (index,) = op.operands
    from_end = g.emit(p.add, index, _position(g, op.attrs["size"]))
    wrapped = g.emit(p.select, g.emit(p.less, index, g.scalar(0, index.dtype)), from_end, index)
    g.checked_indices.add(wrapped)
    return wrapped


def _clamped(g: GraphEmitter, index: Value, size: int) -> Value:
    array = constant_of(index)
    if index in g.checked_indices or (array is not None and ((array >= 0) & (array < size)).all()):
        return index
    above_zero = g.emit(p.maximum, index, g.scalar(0, index.dtype))
    return g.emit(p.minimum, above_zero, _position(g, size - 1))


def _flat(g: GraphEmitter, indices: Sequence[Value], sizes: Sequence[int]) -> Value:
    """One index into the indexed axes taken together."""
    flat = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        flat = g.emit(p.add, g.emit(p.multiply, flat, _position(g, size)), index)
    return flat


def _gather(g: GraphEmitter, op: Op) -> Value:
    (x, *indices), axis = op.operands, op.attrs["axis"]
    sizes = x.shape[axis : axis + len(indices)]
    flat = _flat(g, [_clamped(g, *pair) for pair in zip(indices, sizes, strict=True)], sizes)
    merged = g.reshape(x, (*x.shape[:axis], math.prod(sizes), *x.shape[axis + len(sizes) :]))
    return g.node("GatherV2", [merged, flat, g.lengths(axis)], op.result.type)


def _scatter(g: GraphEmitter, op: Op) -> Value:
    """GE scatters rows, and leaves a bad index undefined. A spare row takes those updates."""
    (x, updates, *indices), axis = op.operands, op.attrs["axis"]
    sizes = x.shape[axis : axis + len(indices)]
    before, count = math.prod(x.shape[:axis]), math.prod(sizes)
    after = math.prod(x.shape[axis + len(sizes) :])
    clamped = [_clamped(g, *pair) for pair in zip(indices, sizes, strict=True)]
    flat = _flat(g, clamped, sizes)

    def rows(value: Value, number: int) -> Value:
        return g.transpose(g.reshape(value, (before, number, after)), (1, 0, 2))

    table = rows(x, count)
    if clamped != indices:
        spare = g.full(TensorType((1, before, after), x.dtype), 0)
        table = g.emit(p.concatenate, table, spare, axis=0)
        for index, inside in zip(indices, clamped, strict=True):
            flat = g.emit(p.select, g.emit(p.equal, index, inside), flat, _position(g, count))
    inputs = [table, g.reshape(flat, (flat.type.size, 1)), rows(updates, flat.type.size)]
    name = "TensorScatterAdd" if op.attrs["accumulate"] else "TensorScatterUpdate"
    written = _along(g, g.node(name, inputs, table.type), 0, range(count))
    return g.reshape(g.transpose(written, (1, 0, 2)), x.shape)


RULES: dict[Primitive, Rule] = {
    p.iota: _iota,
    p.reshape: _to_shape("Reshape"),
    p.broadcast: _to_shape("BroadcastTo"),
    p.transpose: _transpose,
    p.slice: _slice,
    p.concatenate: _concatenate,
    p.update_slice: _update_slice,
    p.windows: _windows,
    p.wrap_index: _wrap_index,
    p.gather: _gather,
    p.scatter: _scatter,
}
