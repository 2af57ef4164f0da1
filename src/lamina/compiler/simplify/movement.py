"""Rules that remove or join ops which only move elements."""

from lamina import primitives
from lamina.compiler.simplify.emitter import Emitter, made_by, number_of
from lamina.ir import Family, Op, Shape, Value
from lamina.ir.strides import contiguous_strides
from lamina.primitives.movement import view_layout


def may_copy(op: Op) -> bool:
    """Whether a view op is a reshape that no strides over the underlying tensor can express.

    One of windows does not count: a product reads those in place, and they are too large to store.
    """
    if op.primitive is not primitives.reshape:
        return False
    chain = [op]
    while (inner := chain[-1].operands[0].op) and inner.primitive.family is Family.VIEW:
        chain.append(inner)
    if any(view.primitive is primitives.windows for view in chain):
        return False
    strides: Shape | None = None
    for view in reversed(chain):
        source = view.operands[0].type
        known = contiguous_strides(source.shape) if strides is None else strides
        _, strides = view_layout(view.primitive, view.attrs, source, known)
    return strides is None


def turns_rows(op: Op) -> bool:
    """Whether a transpose moves the last axis, so that reading it in vectors takes shuffles."""
    return (
        op.primitive is primitives.transpose
        and op.attrs["permutation"][-1] != len(op.result.shape) - 1
    )


def simplify_view(emitter: Emitter, op: Op) -> Value | None:
    """Drop a view that changes nothing, and join it with the op before it where possible."""
    (x,) = op.operands
    spread = made_by(x, primitives.broadcast)
    if spread and spread.operands[0].type.size == 1:
        return emitter.broadcast(emitter.reshape(spread.operands[0], ()), op.result.shape)
    if op.primitive is primitives.transpose:
        return _transpose(emitter, op, x)
    if op.primitive is primitives.slice:
        return _slice(emitter, op, x)
    if op.primitive is primitives.windows:
        return _windows(emitter, op, x)
    if x.shape == op.result.shape:
        return x
    if op.primitive is primitives.broadcast and x.type.size == op.result.type.size:
        return emitter.reshape(x, op.result.shape)
    inner = made_by(x, op.primitive)
    return emitter.emit(op.primitive, inner.operands[0], **op.attrs) if inner else None


def _transpose(emitter: Emitter, op: Op, x: Value) -> Value | None:
    order = op.attrs["permutation"]
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        return emitter.reshape(x, op.result.shape)
    inner = made_by(x, primitives.transpose)
    if inner is None:
        return None
    joined = tuple(inner.attrs["permutation"][axis] for axis in order)
    return emitter.emit(primitives.transpose, inner.operands[0], permutation=joined)


def _windows(emitter: Emitter, op: Op, x: Value) -> Value | None:
    """A window of one tap, or one with a single place, is a slice."""
    axis = op.attrs["axis"]
    places, taps = op.result.shape[axis : axis + 2]
    if min(places, taps) > 1:
        return None
    step = op.attrs["stride" if taps == 1 else "dilation"]
    ranges = [range(size) for size in x.shape]
    ranges[axis] = range(0, places * taps * step, step)
    return emitter.reshape(emitter.take(x, ranges), op.result.shape)


def _ranges(op: Op, sizes: Shape) -> list[range]:
    window = zip(op.attrs["starts"], sizes, op.attrs["steps"], strict=True)
    return [range(start, start + size * step, step) for start, size, step in window]


def _slice(emitter: Emitter, op: Op, x: Value) -> Value | None:
    wanted = _ranges(op, op.result.shape)
    if wanted == [range(size) for size in x.shape]:
        return x
    if inner := made_by(x, primitives.slice):
        pairs = zip(_ranges(inner, x.shape), wanted, strict=True)
        joined = [_compose(outer, each) for outer, each in pairs]
        return emitter.take(inner.operands[0], joined)
    update = made_by(x, primitives.update_slice)
    if update and _ranges(update, update.operands[1].shape) == wanted:
        return update.operands[1]
    if joining := made_by(x, primitives.concatenate):
        axis, start = joining.attrs["axis"], 0
        along = wanted[axis]
        for piece in joining.operands:
            if all(0 <= end - start < piece.shape[axis] for end in (along[0], along[-1])):
                wanted[axis] = range(along.start - start, along.stop - start, along.step)
                return emitter.take(piece, wanted)
            start += piece.shape[axis]
    return None


def _compose(outer: range, inner: range) -> range:
    start, step = outer[inner.start], outer.step * inner.step
    return range(start, start + len(inner) * step, step)


def simplify_assembly(emitter: Emitter, op: Op) -> Value | None:
    """Drop empty pieces, and contents that are overwritten whole."""
    if op.primitive is primitives.concatenate:
        pieces = [piece for piece in op.operands if piece.type.size]
        if len(pieces) == 1:
            return pieces[0]
        changed = len(pieces) < len(op.operands)
        return emitter.emit(op.primitive, *pieces, **op.attrs) if changed else None
    base, piece = op.operands
    window = _ranges(op, piece.shape)
    if not piece.type.size:
        return base
    if window == [range(size) for size in base.shape]:
        return piece
    earlier = made_by(base, primitives.update_slice)
    if earlier and _ranges(earlier, earlier.operands[1].shape) == window:
        return emitter.emit(op.primitive, earlier.operands[0], piece, **op.attrs)
    return None


def simplify_indexing(emitter: Emitter, op: Op) -> Value | None:
    """An index that is one known number is a slice."""
    x = op.operands[0]
    if op.primitive is primitives.scatter:
        return x if not op.operands[1].type.size else None
    index, axis = number_of(op.operands[1]), op.attrs["axis"]
    if index is None or len(op.operands) > 2 or not 0 <= index < x.shape[axis]:
        return None
    ranges = [range(size) for size in x.shape]
    ranges[axis] = range(index, index + 1)
    return emitter.reshape(emitter.take(x, ranges), op.result.shape)
