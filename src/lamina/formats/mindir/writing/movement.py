"""Views, assembly and indexing."""

import math
from collections.abc import Sequence

import numpy as np

from lamina import primitives as p
from lamina.formats.mindir.writing.draft import MOST_AXES, Wire
from lamina.formats.mindir.writing.elementwise import Rule, computing_type
from lamina.ir import Op, Primitive, Shape, TensorType, Value, dtypes
from lamina.primitives.movement import inverse_permutation


def sliced(x: Wire, starts: Shape, sizes: Shape, steps: Shape) -> Wire:
    """A slice that reaches an axis's end says so in a mask, and then fits any length."""
    if sizes == x.shape and all(step == 1 for step in steps):
        return x
    if len(sizes) > MOST_AXES:
        for axis, (start, size, step) in enumerate(zip(starts, sizes, steps, strict=True)):
            before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
            rows = x.reshape((before, x.shape[axis], after))
            x = part(rows, 1, start, size, step).reshape(_replaced(x.shape, axis, size))
        return x
    if backwards := tuple(axis for axis, step in enumerate(steps) if step < 0):
        # MindSpore's CPU kernel goes wrong on some negative steps.
        starts = tuple(
            length - 1 - start if step < 0 else start
            for start, step, length in zip(starts, steps, x.shape, strict=True)
        )
        return sliced(x.then("ReverseV2", backwards), starts, sizes, tuple(map(abs, steps)))
    ends, to_end = [], 0
    for axis, (start, size, step) in enumerate(zip(starts, sizes, steps, strict=True)):
        end = start + size * step
        is_inside = end < x.shape[axis]
        ends.append(end if is_inside else 0)
        to_end |= (not is_inside) << axis
    return x.then("StridedSlice", starts, tuple(ends), steps, 0, to_end, 0, 0, 0, shape=sizes)


def _replaced(shape: Shape, axis: int, *lengths: int) -> Shape:
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def part(x: Wire, axis: int, start: int, size: int, step: int = 1) -> Wire:
    """A slice of one axis."""
    rank = len(x.shape)
    starts, steps = _replaced((0,) * rank, axis, start), _replaced((1,) * rank, axis, step)
    return sliced(x, starts, _replaced(x.shape, axis, size), steps)


def joined(pieces: Sequence[Wire], axis: int) -> Wire:
    """The concatenation."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    shape = _replaced(first.shape, axis, sum(each.shape[axis] for each in pieces))
    inputs = [first.draft.tuple(pieces), axis]
    return first.draft.node("Concat", inputs, TensorType(shape, first.dtype))


def padded(x: Wire, widths: Sequence[tuple[int, int]], fill: Wire) -> Wire:
    """Copies of a scalar before and after every axis."""
    for axis, (before, after) in enumerate(widths):
        first, last = (
            [fill.broadcast(_replaced(x.shape, axis, n))] if n else [] for n in (before, after)
        )
        x = joined([*first, x, *last], axis)
    return x


def _gathered(x: Wire, index: Wire, axis: int) -> Wire:
    return x.then("Gather", index, axis, 0, shape=_replaced(x.shape, axis, *index.shape))


def _updated(x: Wire, piece: Wire, starts: Shape, steps: Shape, axis: int = 0) -> Wire:
    """One axis at a time: take out what the piece lies in, update that, and put it back."""
    if axis == len(x.shape):
        return piece
    start, size, step, length = starts[axis], piece.shape[axis], steps[axis], x.shape[axis]
    inner = _updated(part(x, axis, start, size, step), piece, starts, steps, axis + 1)
    if step == 1 or size == 1:
        before = [part(x, axis, 0, start)] if start else []
        after = (
            [part(x, axis, start + size, length - start - size)] if start + size < length else []
        )
        return joined([*before, inner, *after], axis)
    places = np.arange(length)
    places[start + step * np.arange(size)] = length + np.arange(size)
    return _gathered(joined([x, inner], axis), x.draft.constant(places), axis)


def _is_checked(index: Value, size: int) -> bool:
    return bool(index.op and index.op.primitive is p.wrap_index and index.op.attrs["size"] == size)


def _flat_index(indices: Sequence[Wire], sizes: Shape) -> Wire:
    flat = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        flat = flat * size + index
    return flat


def _gather(op: Op, x: Wire, *indices: Wire) -> Wire:
    axis = op.attrs["axis"]
    sizes = x.shape[axis : axis + len(indices)]
    held = [
        index
        if _is_checked(value, size)
        else index.paired("Maximum", 0).paired("Minimum", size - 1)
        for index, value, size in zip(indices, op.operands[1:], sizes, strict=True)
    ]
    x = x.reshape((*x.shape[:axis], math.prod(sizes), *x.shape[axis + len(sizes) :]))
    return _gathered(x, _flat_index(held, sizes), axis)


def _scatter(op: Op, x: Wire, updates: Wire, *indices: Wire) -> Wire:
    """The indexed axes come first, as one. An extra row takes the updates that are dropped."""
    axis, shape = op.attrs["axis"], x.shape
    sizes, outer = shape[axis : axis + len(indices)], math.prod(shape[:axis])
    rows, inner = math.prod(sizes), math.prod(shape[axis + len(indices) :])
    flat = _flat_index(indices, sizes)
    for index, size in zip(indices, sizes, strict=True):
        flat = ((index.like(-1) < index) & (index < size)).choose(flat, flat.like(rows))
    count, order = math.prod(flat.shape), (1, 0, 2)
    is_sum = op.attrs["accumulate"]
    wide = dtypes.INT32 if x.dtype == dtypes.BOOL else computing_type(x.dtype)
    table = x.cast(wide).reshape((outer, rows, inner)).transpose(order)
    table = padded(table, [(0, 1)], table.like(0))
    new = updates.cast(wide).reshape((outer, count, inner)).transpose(order)
    kind = "TensorScatterAdd" if is_sum else "TensorScatterUpdate"
    table = part(table.then(kind, flat.reshape((count, 1)), new), 0, 0, rows)
    return table.transpose(inverse_permutation(order)).reshape(shape).cast(x.dtype)


def _concatenate(op: Op, *pieces: Wire) -> Wire:
    return joined(pieces, op.attrs["axis"])


def _windows(op: Op, x: Wire) -> Wire:
    axis, size, stride, dilation = (op.attrs[key] for key in ("axis", "size", "stride", "dilation"))
    count = op.result.shape[axis]
    starts = x.draft.count(count).reshape((count, 1)) * stride
    return _gathered(x, starts + x.draft.count(size) * dilation, axis)


def _moving(rule: Rule) -> Rule:
    """The CPU kernels that only move numbers still lack bfloat16."""

    def widened(op: Op, *operands: Wire) -> Wire:
        wide = [x.cast(dtypes.FLOAT32) if x.dtype == dtypes.BFLOAT16 else x for x in operands]
        return rule(op, *wide).cast(op.result.dtype)

    return widened


_RULES: dict[Primitive, Rule] = {
    p.broadcast: lambda op, x: x.broadcast(op.result.shape),
    p.concatenate: _concatenate,
    p.gather: _gather,
    p.reshape: lambda op, x: x.reshape(op.result.shape),
    p.scatter: _scatter,
    p.slice: lambda op, x: sliced(x, **op.attrs),
    p.transpose: lambda op, x: x.transpose(op.attrs["permutation"]),
    p.update_slice: lambda op, x, piece: _updated(x, piece, **op.attrs),
    p.windows: _windows,
}
RULES = {primitive: _moving(rule) for primitive, rule in _RULES.items()}
