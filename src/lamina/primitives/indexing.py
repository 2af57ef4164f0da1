"""Reads and writes at computed positions.

Several int64 index tensors broadcast together and address the consecutive axes from `axis` on.
Neither primitive ever leaves its buffer: gather clamps an index and scatter drops the update.
Negative indices and range errors are the business of `wrap_index`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina.errors import ShapeError
from lamina.ir import Access, Array, Family, IndexMap, Primitive, Sample, Shape, TensorType, dtypes
from lamina.primitives._rules import broadcast_accesses, broadcast_shapes, common_dtype


def _index_shape(indices: Sequence[TensorType]) -> Shape:
    return broadcast_shapes("indexing", [index.shape for index in indices])


def _infer_gather(x: TensorType, *indices: TensorType, axis: int) -> TensorType:
    if not indices or not 0 <= axis <= x.ndim - len(indices):
        raise ShapeError(f"shape {x.shape} has no {len(indices)} axes to index from axis {axis}")
    common_dtype("an index", indices, frozenset({dtypes.INT64}))
    shape = (*x.shape[:axis], *_index_shape(indices), *x.shape[axis + len(indices) :])
    if 0 in x.shape and 0 not in shape:
        raise ShapeError(f"cannot take elements from the empty shape {x.shape}")
    return TensorType(shape, x.dtype)


def _from_axis(axis: int, *indices: Array) -> Any:
    return (slice(None),) * axis + indices


def _gather(x: Array, *indices: Array, axis: int) -> Array:
    if len(indices) == 1:
        return x.take(indices[0], axis, mode="clip")
    clamped = [
        np.asarray(np.clip(index, 0, size - 1))
        for index, size in zip(indices, x.shape[axis:], strict=False)
    ]
    return np.array(x[_from_axis(axis, *clamped)], order="C")


def _around(axis: int, middle: int, rank: int, shift: int) -> tuple[Access | None, ...]:
    """Axes before `axis` map straight, `middle` axes are whole, and the rest move by `shift`."""
    after = [Access(each + shift) for each in range(axis + middle, rank)]
    return (*map(Access, range(axis)), *[None] * middle, *after)


def _gather_map(x: TensorType, *indices: TensorType, axis: int) -> IndexMap:
    shape = _index_shape(indices)
    source = _around(axis, len(indices), x.ndim, len(shape) - len(indices))
    return IndexMap((source, *(broadcast_accesses(index.shape, shape, axis) for index in indices)))


def _index(*values: object) -> Array:
    return np.array(values, np.int64)


gather = Primitive(
    "gather",
    Family.INDEXING,
    _infer_gather,
    _gather,
    _gather_map,
    lambda: [
        Sample(((5, 19), _index(4, 0, 4)), {"axis": 0}),
        Sample(((5, 19), _index()), {"axis": 1}),
        Sample(((3, 5), np.array(2, np.int64)), {"axis": 1}),
        Sample(((7,), np.arange(-3, 16, dtype=np.int64)), {"axis": 0}),
        Sample(((2, 4, 5, 3), _index([0], [3]), _index(4, 1, 9)), {"axis": 1}),
    ],
)


def _infer_scatter(
    x: TensorType, updates: TensorType, *indices: TensorType, axis: int, accumulate: bool
) -> TensorType:
    needed = _infer_gather(x, *indices, axis=axis).shape
    if updates.shape != needed:
        raise ShapeError(f"scatter needs updates of shape {needed}, got {updates.shape}")
    return TensorType(x.shape, common_dtype("scatter", [x, updates], dtypes.ALL))


def scatter_into(x: Array, updates: Array, *indices: Array, axis: int, accumulate: bool) -> None:
    """Scatter in place, in the indices' row-major order."""
    spread = np.broadcast_arrays(*indices)
    inside = np.ones(spread[0].shape, bool)
    for index, size in zip(spread, x.shape[axis:], strict=False):
        inside &= (index >= 0) & (index < size)
    place = _from_axis(axis, *(index[inside] for index in spread))
    if accumulate:
        np.add.at(x, place, updates[_from_axis(axis, inside)])
    else:
        x[place] = updates[_from_axis(axis, inside)]


def _scatter(x: Array, updates: Array, *indices: Array, axis: int, accumulate: bool) -> Array:
    result = np.array(x, order="C")
    scatter_into(result, updates, *indices, axis=axis, accumulate=accumulate)
    return result


def _scatter_map(
    x: TensorType, updates: TensorType, *indices: TensorType, axis: int, accumulate: bool
) -> IndexMap:
    rank = len(_index_shape(indices))
    operands = (
        tuple(map(Access, range(x.ndim))),
        _around(axis, rank, updates.ndim, len(indices) - rank),
        *((None,) * index.ndim for index in indices),
    )
    return IndexMap(operands, indivisible=frozenset(range(axis, axis + len(indices))))


scatter = Primitive(
    "scatter",
    Family.INDEXING,
    _infer_scatter,
    _scatter,
    _scatter_map,
    lambda: [
        Sample(operands, {"axis": axis, "accumulate": accumulate})
        for accumulate in (False, True)
        for operands, axis in [
            (((5, 19), (3, 19), _index(4, 0, 4)), 0),
            (((5, 19), (5, 0), _index()), 1),
            (((3, 5), (3,), np.array(2, np.int64)), 1),
            (((7,), (19,), np.arange(-3, 16, dtype=np.int64)), 0),
            (((2, 4, 5, 3), (2, 2, 3, 3), _index([0], [3]), _index(4, 1, 9)), 1),
        ]
    ],
)
"""The first operand with the second written at the indices: the last write wins, or all add up."""
