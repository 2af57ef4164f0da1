"""Primitives that rearrange elements: views, and tensors assembled from pieces."""

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina.errors import ShapeError
from lamina.ir import (
    Access,
    Array,
    Attributes,
    Family,
    IndexMap,
    Primitive,
    Sample,
    Shape,
    TensorType,
    dtypes,
)
from lamina.ir.strides import matching_runs, reshaped_strides
from lamina.primitives._rules import broadcast_accesses, check_axes, common_dtype


def _infer_reshape(x: TensorType, *, shape: Shape) -> TensorType:
    if math.prod(shape) != x.size or min(shape, default=0) < 0:
        raise ShapeError(
            f"reshape cannot turn shape {x.shape} into {shape}",
            f"the new lengths must multiply to {x.size}; one of them may be -1",
        )
    return TensorType(shape, x.dtype)


def _reshape_map(x: TensorType, *, shape: Shape) -> IndexMap:
    accesses: list[Access | None] = [None] * x.ndim
    inner: set[int] = set()
    # Only the outermost axes of two runs can be cut at the same places in memory.
    for (old, *_), (new, *rest) in matching_runs(x.shape, shape):
        blocks = math.gcd(x.shape[old], shape[new])
        length = x.shape[old] // blocks
        accesses[old] = Access(new, 0, length, length, shape[new] // blocks)
        inner.update(rest)
    return IndexMap((tuple(accesses),), indivisible=frozenset(inner))


reshape = Primitive(
    "reshape",
    Family.VIEW,
    _infer_reshape,
    lambda x, *, shape: x.reshape(shape),
    _reshape_map,
    lambda: [
        Sample((old,), {"shape": new})
        for old, new in [((), (1, 1)), ((0, 3), (3, 0)), ((6, 4), (4, 6)), ((3, 35), (3, 5, 1, 7))]
    ],
)


def _infer_transpose(x: TensorType, *, permutation: Shape) -> TensorType:
    if sorted(permutation) != list(range(x.ndim)):
        raise ShapeError(
            f"transpose got axes {permutation} for shape {x.shape}", "name each axis exactly once"
        )
    return TensorType(tuple([x.shape[axis] for axis in permutation]), x.dtype)


def inverse_permutation(permutation: Sequence[int]) -> Shape:
    """The permutation that undoes `permutation`."""
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


transpose = Primitive(
    "transpose",
    Family.VIEW,
    _infer_transpose,
    lambda x, *, permutation: x.transpose(permutation),
    lambda x, *, permutation: IndexMap((tuple(map(Access, inverse_permutation(permutation))),)),
    lambda: [
        Sample((shape,), {"permutation": order})
        for shape, order in [((), ()), ((0, 3), (1, 0)), ((19, 21), (1, 0)), ((2, 9, 3), (2, 0, 1))]
    ],
)


def _infer_broadcast(x: TensorType, *, shape: Shape) -> TensorType:
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    if x.ndim > len(shape) or min(shape, default=0) < 0 or any(a not in (1, b) for a, b in pairs):
        raise ShapeError(
            f"cannot broadcast shape {x.shape} to {shape}",
            "counting from the last axis, each length must equal the target's or be 1",
        )
    return TensorType(shape, x.dtype)


broadcast = Primitive(
    "broadcast",
    Family.VIEW,
    _infer_broadcast,
    lambda x, *, shape: np.broadcast_to(x, shape),
    lambda x, *, shape: IndexMap((broadcast_accesses(x.shape, shape),)),
    lambda: [
        Sample((old,), {"shape": new})
        for old, new in [((), (3,)), ((1,), (2, 0)), ((3, 1), (2, 3, 19))]
    ],
)


def window(starts: Shape, sizes: Shape, steps: Shape) -> tuple[Any, ...]:
    """The NumPy index that takes `sizes` elements, `steps` apart, from `starts`."""
    stops = (start + size * step for start, size, step in zip(starts, sizes, steps, strict=True))
    slices = (
        builtins.slice(start, None if stop < 0 <= start else stop, step)
        for start, stop, step in zip(starts, stops, steps, strict=True)
    )
    return (*slices, ...)


def _check_window(name: str, x: TensorType, starts: Shape, sizes: Shape, steps: Shape) -> None:
    fits = len(starts) == len(sizes) == len(steps) == x.ndim and all(
        step and (size == 0 or (0 <= start < length and 0 <= start + (size - 1) * step < length))
        for length, start, size, step in zip(x.shape, starts, sizes, steps, strict=True)
    )
    if not fits or min(sizes, default=0) < 0:
        raise ShapeError(
            f"{name} of {sizes} elements from {starts} in steps of {steps} leaves shape {x.shape}"
        )


def _infer_slice(x: TensorType, *, starts: Shape, sizes: Shape, steps: Shape) -> TensorType:
    _check_window("a slice", x, starts, sizes, steps)
    return TensorType(sizes, x.dtype)


slice = Primitive(
    "slice",
    Family.VIEW,
    _infer_slice,
    lambda x, *, starts, sizes, steps: x[window(starts, sizes, steps)],
    lambda x, *, starts, sizes, steps: IndexMap(
        (tuple(map(Access, range(x.ndim), starts, steps)),)
    ),
    lambda: [
        Sample(((5,),), {"starts": (0,), "sizes": (0,), "steps": (1,)}),
        Sample(((5, 41),), {"starts": (1, 2), "sizes": (3, 19), "steps": (1, 2)}),
        Sample(((5, 21),), {"starts": (4, 20), "sizes": (3, 21), "steps": (-2, -1)}),
    ],
)


def _infer_update(x: TensorType, piece: TensorType, *, starts: Shape, steps: Shape) -> TensorType:
    _check_window("an assignment", x, starts, piece.shape, steps)
    return TensorType(x.shape, common_dtype("an assignment", [x, piece], dtypes.ALL))


def _update_slice(x: Array, piece: Array, *, starts: Shape, steps: Shape) -> Array:
    result = np.array(x, order="C")
    result[window(starts, piece.shape, steps)] = piece
    return result


def _update_map(x: TensorType, piece: TensorType, *, starts: Shape, steps: Shape) -> IndexMap:
    strided = frozenset(axis for axis, step in enumerate(steps) if step != 1)
    shifted = [None if axis in strided else Access(axis, -at) for axis, at in enumerate(starts)]
    return IndexMap((tuple(map(Access, range(x.ndim))), tuple(shifted)), indivisible=strided)


update_slice = Primitive(
    "update_slice",
    Family.ASSEMBLY,
    _infer_update,
    _update_slice,
    _update_map,
    lambda: [
        Sample(((), ()), {"starts": (), "steps": ()}),
        Sample(((5,), (0,)), {"starts": (0,), "steps": (1,)}),
        Sample(((5, 23), (3, 19)), {"starts": (1, 2), "steps": (1, 1)}),
        Sample(((5, 23), (3, 11)), {"starts": (4, 1), "steps": (-2, 2)}),
    ],
)
"""The first operand with a window replaced by the second. Padding updates a broadcast."""


def _infer_concatenate(*pieces: TensorType, axis: int) -> TensorType:
    first = pieces[0]
    check_axes("concatenate", first, [axis])
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for piece in pieces:
        rest = (piece.shape[:axis], piece.shape[axis + 1 :])
        if piece.ndim != first.ndim or rest != (before, after):
            raise ShapeError(
                f"concatenate cannot join shapes {first.shape} and {piece.shape} along axis {axis}",
                "all other axes must have equal lengths",
            )
    length = sum(piece.shape[axis] for piece in pieces)
    return TensorType((*before, length, *after), common_dtype("concatenate", pieces, dtypes.ALL))


def _concatenate_map(*pieces: TensorType, axis: int) -> IndexMap:
    operands, start = [], 0
    for piece in pieces:
        offsets = [-start if each == axis else 0 for each in range(piece.ndim)]
        operands.append(tuple(map(Access, range(piece.ndim), offsets)))
        start += piece.shape[axis]
    return IndexMap(tuple(operands))


concatenate = Primitive(
    "concatenate",
    Family.ASSEMBLY,
    _infer_concatenate,
    lambda *pieces, axis: np.concatenate(pieces, axis),
    _concatenate_map,
    lambda: [
        Sample(((0,), (3,)), {"axis": 0}),
        Sample(((3, 1), (3, 19), (3, 2)), {"axis": 1}),
        Sample(((2, 9), (3, 9)), {"axis": 0}),
    ],
)


def view_layout(
    primitive: Primitive, attrs: Attributes, operand: TensorType, strides: Shape
) -> tuple[int, Shape | None]:
    """Where a view starts within its operand, and its strides, given the operand's.

    The strides are None for a reshape that takes a copy.
    """
    if primitive is reshape:
        return 0, reshaped_strides(operand.shape, strides, attrs["shape"])
    if "dilation" in attrs:  # Windows, where one axis follows two.
        axis = attrs["axis"]
        moves = strides[axis] * attrs["stride"], strides[axis] * attrs["dilation"]
        return 0, (*strides[:axis], *moves, *strides[axis + 1 :])
    assert primitive.index_map is not None
    (accesses,) = primitive.index_map(operand, **attrs).operands
    offset, result = 0, [0] * len(attrs.get("shape", strides))
    for access, stride in zip(accesses, strides, strict=True):
        if access is not None:
            offset += access.offset * stride
            result[access.axis] = access.stride * stride
    return offset, tuple(result)
