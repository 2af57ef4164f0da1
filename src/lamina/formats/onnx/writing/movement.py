"""Writes the primitives that move elements: views, assembly, gather and scatter."""

import math
from collections.abc import Sequence

import numpy as np

from lamina import primitives as p
from lamina.compiler.simplify.emitter import made_by
from lamina.formats.onnx.writing.draft import Wire
from lamina.formats.onnx.writing.elementwise import Rule
from lamina.ir import Op, Primitive, Shape, Value

_Cut = tuple[int, int, int, int]
"""An axis, and the start, size and step along it."""


def _cuts(op: Op, sizes: Shape) -> list[_Cut]:
    """Only the axes that are not taken whole."""
    whole = op.operands[0].shape
    cuts = zip(range(len(sizes)), op.attrs["starts"], sizes, op.attrs["steps"], strict=True)
    return [cut for cut in cuts if cut[1:] != (0, whole[cut[0]], 1)]


def _sliced(x: Wire, shape: Shape, cuts: Sequence[_Cut]) -> Wire:
    if not cuts:
        return x
    axes, starts, _, steps = zip(*cuts, strict=True)
    # Going backwards, an end is counted from the back: -1 would be the last element.
    ends = [start + size * step - shape[axis] * (step < 0) for axis, start, size, step in cuts]
    return x.then("Slice", *map(x.draft.integers, (starts, ends, axes, steps)))


def _along(vector: Wire, axis: int, shape: Shape) -> Wire:
    """A vector laid along one axis, and repeated on the others."""
    return vector.reshape([-1, *[1] * (len(shape) - axis - 1)]).expand(shape)


def _updated(x: Wire, shape: Shape, piece: Wire, cuts: Sequence[_Cut]) -> Wire:
    if not cuts:
        return piece
    axis, start, size, step = cuts[0]
    inner_shape = (*shape[:axis], size, *shape[axis + 1 :])
    inner = _updated(_sliced(x, shape, cuts[:1]), inner_shape, piece, cuts[1:])
    if step != 1:
        places = _along(x.draft.count(size, start, step), axis, inner_shape)
        return x.then("ScatterElements", places, inner, axis=axis)
    before = [x.between(axis, 0, start)] if start else []
    after = [x.between(axis, start + size, shape[axis])] if start + size < shape[axis] else []
    return x.draft.op("Concat", *before, inner, *after, axis=axis)


def _update_slice(op: Op, x: Wire, piece: Wire) -> Wire:
    return _updated(x, op.result.shape, piece, _cuts(op, op.operands[1].shape))


def _windows(op: Op, x: Wire) -> Wire:
    axis = op.attrs["axis"]
    places, taps = op.result.shape[axis : axis + 2]
    starts = x.draft.count(places, step=op.attrs["stride"]).reshape([-1, 1])
    return x.then("Gather", starts + x.draft.count(taps, step=op.attrs["dilation"]), axis=axis)


def checked_index(index: Value, size: int) -> Value | None:
    """The index as the user gave it, if it has been checked against this length."""
    check = made_by(index, p.wrap_index)
    return check.operands[0] if check and check.attrs["size"] == size else None


def _flat_index(indices: Sequence[Wire], sizes: Shape) -> Wire:
    flat = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        flat = flat * size + index
    return flat


def _gather(op: Op, x: Wire, *indices: Wire) -> Wire:
    axis, shape = op.attrs["axis"], op.operands[0].shape
    sizes = shape[axis : axis + len(indices)]
    held = [
        index if checked_index(value, size) else index.then("Max", 0).then("Min", size - 1)
        for index, value, size in zip(indices, op.operands[1:], sizes, strict=True)
    ]
    if len(indices) > 1:
        x = x.reshape([*shape[:axis], -1, *shape[axis + len(indices) :]])
    return x.then("Gather", _flat_index(held, sizes), axis=axis)


def _scatter(op: Op, x: Wire, updates: Wire, *indices: Wire) -> Wire:
    """The indexed axes become one, with a further place for the updates that are dropped."""
    draft, axis, shape = x.draft, op.attrs["axis"], op.result.shape
    before, sizes, after = shape[:axis], shape[axis:][: len(indices)], shape[axis + len(indices) :]
    length = math.prod(sizes)
    count = math.prod(np.broadcast_shapes(*(each.shape for each in op.operands[2:])))
    places = _flat_index(indices, sizes)
    for index, value, size in zip(indices, op.operands[2:], sizes, strict=True):
        if not checked_index(value, size):
            places = ((index < 0) | (index >= size)).choose(length, places)
    rows, pieces = x.reshape([*before, -1, *after]), updates.reshape([*before, -1, *after])
    if op.attrs["accumulate"]:
        roomy = rows.then("Concat", rows.between(axis, 0, 1), axis=axis)
        spread = _along(places, axis, (*before, count, *after))
        total = roomy.then("ScatterElements", spread, pieces, axis=axis, reduction="add")
        return total.between(axis, 0, -1).reshape(shape)
    # ONNX leaves open which of two writes to one place wins, so find the last one for each.
    sources = draft.count(length + 1).then(
        "ScatterElements", places.reshape([-1]), draft.count(count, length), reduction="max"
    )
    both = rows.then("Concat", pieces, axis=axis)
    return both.then("Gather", sources.between(0, 0, -1), axis=axis).reshape(shape)


RULES: dict[Primitive, Rule] = {
    p.reshape: lambda op, x: x.reshape(op.result.shape),
    p.broadcast: lambda op, x: x.expand(op.result.shape),
    p.transpose: lambda op, x: x.then("Transpose", perm=op.attrs["permutation"]),
    p.slice: lambda op, x: _sliced(x, op.operands[0].shape, _cuts(op, op.result.shape)),
    p.concatenate: lambda op, x, *others: x.then("Concat", *others, axis=op.attrs["axis"]),
    p.update_slice: _update_slice,
    p.windows: _windows,
    p.gather: _gather,
    p.scatter: _scatter,
}
