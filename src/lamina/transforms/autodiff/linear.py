"""Transposes of the primitives that are linear in their floating-point operands, and of matmul.

A transpose takes the result's cotangent, which operands are wanted, and the operands: integer ones
as they are, and of the others only the types, so that reverse mode need not keep them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lamina import primitives as p
from lamina.core.dispatch import Raw, bind
from lamina.ir import Primitive, Shape, TensorType, dtypes
from lamina.primitives.movement import inverse_permutation
from lamina.transforms import raw_ops
from lamina.transforms.autodiff import windows
from lamina.transforms.autodiff.cotangent import Contribution, Cotangent, Piece, Scattered, Window
from lamina.transforms.raw_ops import Flags

Contributions: TypeAlias = Sequence["Contribution | None"]


def _of_one(transpose: Callable[..., Contribution]) -> Callable[..., Contributions]:
    """For a primitive with one operand: `transpose(g, type, **attrs)` with a dense `g`."""
    return lambda cotangent, wanted, x, **attrs: [transpose(cotangent.total(), x, **attrs)]


def with_reduced_axes(reduced: Raw, shape: Shape, axes: Shape) -> Raw:
    """The result of a reduction of `shape`, fit to broadcast against that."""
    if not reduced.shape:
        return reduced
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return raw_ops.reshape(reduced, kept)


def _reduce_sum(g: Raw, x: TensorType, *, axes: Shape, keepdims: bool) -> Raw:
    return raw_ops.broadcast(with_reduced_axes(g, x.shape, axes), x.shape)


def _cumsum(g: Raw, x: TensorType, *, axis: int) -> Raw:
    return raw_ops.flip(bind(p.cumsum, raw_ops.flip(g, axis), axis=axis), axis)


def _slice(cotangent: Cotangent, wanted: Flags, x: TensorType, **attrs: Shape) -> Contributions:
    return [None if 0 in attrs["sizes"] else Piece(Window(**attrs), cotangent.total())]


def _update_slice(
    cotangent: Cotangent, wanted: Flags, x: TensorType, piece: TensorType, **attrs: Shape
) -> Contributions:
    return [cotangent, cotangent.take(Window(sizes=piece.shape, **attrs))]


def _concatenate(
    cotangent: Cotangent, wanted: Flags, *pieces: TensorType, axis: int
) -> Contributions:
    g, start = cotangent.total(), 0
    parts = []
    for piece, want in zip(pieces, wanted, strict=True):
        parts.append(raw_ops.slice_axis(g, axis, start, piece.shape[axis]) if want else None)
        start += piece.shape[axis]
    return parts


def _gather(
    cotangent: Cotangent, wanted: Flags, x: TensorType, *indices: Raw, axis: int
) -> Contributions:
    # Gather clamps an index that scatter would drop.
    clamped = [
        bind(p.minimum, bind(p.maximum, index, _index(0)), _index(size - 1))
        for index, size in zip(indices, x.shape[axis:], strict=False)
    ]
    return [Scattered(cotangent.total(), clamped, axis), *[None] * len(indices)]


def _index(value: int) -> Raw:
    return np.array(value, dtypes.INT64)


def _landed(indices: Sequence[Raw], sizes: Shape, accumulate: bool) -> Raw:
    """Which updates of a scatter reach its result: those in range and not overwritten."""
    shape = np.broadcast_shapes(*(index.shape for index in indices))
    if accumulate or math.prod(shape) <= 1:
        inside: Raw = np.array(True)
        for index, size in zip(indices, sizes, strict=True):
            inside = bind(p.bitwise_and, inside, bind(p.less_equal, _index(0), index))
            inside = bind(p.bitwise_and, inside, bind(p.less, index, _index(size)))
        return inside
    order = raw_ops.reshape(raw_ops.iota(math.prod(shape)), shape)
    nobody = raw_ops.full(sizes, -1, dtypes.INT64)
    last = bind(p.scatter, nobody, order, *indices, axis=0, accumulate=False)
    return bind(p.equal, bind(p.gather, last, *indices, axis=0), order)


def _scatter(
    cotangent: Cotangent,
    wanted: Flags,
    x: TensorType,
    updates: TensorType,
    *indices: Raw,
    axis: int,
    accumulate: bool,
) -> Contributions:
    g, of_updates = cotangent.total(), None
    if wanted[1]:
        landed = _landed(indices, x.shape[axis : axis + len(indices)], accumulate)
        landed = raw_ops.reshape(landed, landed.shape + (1,) * (x.ndim - axis - len(indices)))
        picked = bind(p.gather, g, *indices, axis=axis)
        of_updates = bind(p.select, landed, picked, np.zeros((), x.dtype))
    if wanted[0] and not accumulate:
        g = bind(p.scatter, g, raw_ops.zeros(updates), *indices, axis=axis, accumulate=False)
    return [g, of_updates, *[None] * len(indices)]


def _transpose(g: Raw, x: TensorType, *, permutation: Shape) -> Raw:
    return raw_ops.transpose(g, inverse_permutation(permutation))


TRANSPOSES: dict[Primitive, Callable[..., Contributions]] = {
    p.reshape: _of_one(lambda g, x, *, shape: raw_ops.reshape(g, x.shape)),
    p.transpose: _of_one(_transpose),
    p.broadcast: _of_one(lambda g, x, *, shape: raw_ops.unbroadcast(g, x.shape)),
    p.slice: _slice,
    p.update_slice: _update_slice,
    p.concatenate: _concatenate,
    p.gather: _gather,
    p.scatter: _scatter,
    p.reduce_sum: _of_one(_reduce_sum),
    p.cumsum: _of_one(_cumsum),
    **windows.TRANSPOSES,
}


def _summed_product(left: Raw, right: Raw, shape: Shape) -> Raw:
    """`left.T @ right`, summed down to `shape` within the product and not after it."""
    rank = max(len(left.shape), len(right.shape))
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    target = (1,) * (rank - len(shape)) + shape
    summed = [axis for axis, size in enumerate(batch) if size != target[axis]]
    kept = [axis for axis in range(rank - 2) if axis not in summed]

    def folded(x: Raw) -> Raw:
        x = raw_ops.reshape(x, (1,) * (rank - len(x.shape)) + x.shape)
        rows = math.prod(x.shape[axis] for axis in (*summed, -2))
        leading = [x.shape[axis] for axis in kept] if len(shape) > 2 else []
        x = raw_ops.transpose(x, (*kept, *summed, rank - 2, rank - 1))
        return raw_ops.reshape(x, (*leading, rows, x.shape[-1]))

    product = bind(p.matmul, raw_ops.swap_last_axes(folded(left)), folded(right))
    return raw_ops.reshape(product, shape)


def matmul_pullback(wanted: Flags, a: Raw, b: Raw, result: Raw) -> Callable[[Raw], Contributions]:
    """The function from a product's cotangent to those of its `wanted` factors."""
    shapes = a.shape, b.shape
    left, right = a if wanted[1] else None, b if wanted[0] else None

    def of_left(g: Raw, b: Raw) -> Raw:
        if math.prod(g.shape[:-2]) == math.prod(shapes[0][:-2]) != 0:
            return raw_ops.reshape(bind(p.matmul, g, raw_ops.swap_last_axes(b)), shapes[0])
        return _summed_product(raw_ops.swap_last_axes(g), raw_ops.swap_last_axes(b), shapes[0])

    return lambda g: [
        None if right is None else of_left(g, right),
        None if left is None else _summed_product(left, g, shapes[1]),
    ]


def matmul_tangent(tangents: Sequence["Raw | None"], a: Raw, b: Raw, result: Raw) -> "Raw | None":
    """The product rule."""
    da, db = tangents
    return raw_ops.add(
        None if da is None else bind(p.matmul, da, b), None if db is None else bind(p.matmul, a, db)
    )


def is_index(operand: Any) -> bool:
    """Whether an operand of a linear primitive says where its data goes."""
    return operand.dtype not in dtypes.INEXACT
