"""Reads and writes flat tensors in the IR. Known addresses become slices and reshapes."""

import numpy as np

from lamina import primitives
from lamina.compat.tik.graph import Axes, Raw, apply, axes_of, made_by, reshaped, size_of
from lamina.ir import Array, Value

_LONGEST_HISTORY = 64
"""How many earlier writes a read looks back through."""


def _cut(x: Raw, start: int, length: int) -> Raw:
    """A part of the last axis."""
    if length == x.shape[-1]:
        return x
    *leading, _ = x.shape
    starts, steps = (*[0] * len(leading), start), (1,) * len(x.shape)
    return apply(primitives.slice, x, starts=starts, sizes=(*leading, length), steps=steps)


def _pieces(x: Raw, start: int, stop: int, history: int) -> list[Raw]:
    """What was written to a range, so that a read does not depend on the rest of the buffer."""
    if start >= stop:
        return []
    update = made_by(x, primitives.update_slice)
    if update is None or history == 0:
        return [_cut(x, start, stop - start)]
    (base, piece), (first,) = update.operands, update.attrs["starts"]
    last = first + piece.shape[0]
    if stop <= first or start >= last:
        return _pieces(base, start, stop, history - 1)
    return [
        *_pieces(base, start, first, history - 1),
        *_pieces(piece, max(start, first) - first, min(stop, last) - first, 0),
        *_pieces(base, last, stop, history - 1),
    ]


def joined(pieces: list[Raw], axis: int = 0) -> Raw:
    """The concatenation of one or more tensors."""
    return pieces[0] if len(pieces) == 1 else apply(primitives.concatenate, *pieces, axis=axis)


def _span(x: Raw, start: int, length: int) -> Raw:
    """Zeros stand for what lies past the end."""
    stop = min(start + length, size_of(x))
    missing = length - max(stop - start, 0)
    padding: list[Raw] = [np.zeros(missing, x.dtype)] if missing else []
    return joined(_pieces(x, start, stop, _LONGEST_HISTORY) + padding)


def _strided(x: Raw, start: int, axes: Axes) -> Raw | None:
    """A view with these axes, unless they overlap or run backwards."""
    order = sorted((at for at in range(len(axes)) if axes[at][1]), key=lambda at: -axes[at][1])
    extent = 1
    for length, stride in (axes[at] for at in reversed(order)):
        if stride < extent:
            return None
        extent += (length - 1) * stride
    view = _span(x, start, extent)
    for length, stride in (axes[at] for at in order):
        *leading, present = view.shape
        if present < length * stride:
            padding = np.zeros((*leading, length * stride - present), x.dtype)
            view = joined([view, padding], len(leading))
        view = reshaped(_cut(view, 0, length * stride), (*leading, length, stride))
    view = reshaped(_cut(view, 0, 1), tuple(axes[at][0] for at in order))
    if order != sorted(order):
        view = apply(primitives.transpose, view, permutation=tuple(np.argsort(order).tolist()))
    if len(order) == len(axes):
        return view
    view = reshaped(view, tuple(length if stride else 1 for length, stride in axes))
    return apply(primitives.broadcast, view, shape=tuple(length for length, _ in axes))


def take(x: Raw, index: Raw) -> Raw:
    """The elements of a flat tensor at `index`. Any number may stand for one that is outside."""
    if isinstance(x, Value) and not isinstance(index, Value) and index.size and index.min() >= 0:
        axes = axes_of(index)
        is_near = index.max() < 2 * size_of(x) + index.size
        view = _strided(x, int(index.flat[0]), axes) if axes is not None and is_near else None
        if view is not None:
            return reshaped(view, index.shape)
    return apply(primitives.gather, x, index, axis=0)


def put(x: Raw, index: Raw, values: Raw, accumulate: bool) -> Raw:
    """A flat tensor with `values` at `index`. The last write wins; one outside is dropped."""
    if isinstance(index, Value):
        return apply(primitives.scatter, x, values, index, axis=0, accumulate=accumulate)
    places, values = index.reshape(-1), reshaped(values, (index.size,))
    sources = _surviving(places, size_of(x), accumulate)
    if sources is not None:
        if not sources.size:
            return x
        places, values = places[sources], take(values, sources)
    if not (np.diff(places) == 1).all():
        return apply(primitives.scatter, x, values, places, axis=0, accumulate=accumulate)
    if accumulate:
        values = apply(primitives.add, _span(x, int(places[0]), places.size), values)
    if places.size == size_of(x):
        return values
    return apply(primitives.update_slice, x, values, starts=(int(places[0]),), steps=(1,))


def _surviving(places: Array, size: int, accumulate: bool) -> Array | None:
    """Which writes take effect, by rising address. None if that is all, as they stand."""
    if places.size and places[0] >= 0 and places[-1] < size and (np.diff(places) > 0).all():
        return None
    inside = np.flatnonzero((places >= 0) & (places < size))
    order = inside[np.argsort(places[inside], kind="stable")]
    return order if accumulate else order[np.diff(places[order], append=size) != 0]
