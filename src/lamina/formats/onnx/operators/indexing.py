"""Gathers and scatters. An index out of range is an error; a constant one is checked once."""

from collections.abc import Sequence
from typing import Literal

import numpy

from lamina import numpy as np
from lamina import primitives
from lamina.core.tensor import Tensor, apply
from lamina.formats.importing.tracing import constant, numbers_if_constant
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import (
    along,
    axes_of,
    axis_of,
    converted,
    counting,
    part,
    require,
    shaped,
)
from lamina.formats.onnx.operators.control import scanned
from lamina.ir import Shape, dtypes
from lamina.numpy._ufuncs import choose_by

_Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_COMBINE = {"mul": np.multiply, "max": np.maximum, "min": np.minimum}


def checked(indices: Tensor, size: int) -> Tensor:
    """Indices from 0 to size - 1."""
    require(indices.dtype in dtypes.INTEGERS, f"its indices are {indices.dtype}")
    known = numbers_if_constant(indices)
    if known is not None:
        return constant(primitives.wrap_index.evaluate(known.astype(dtypes.INT64), size=size))
    return apply(primitives.wrap_index, converted(indices, dtypes.INT64), size=size)


def lanes(shape: Shape) -> list[Tensor]:
    """For each axis, the indices that go along it."""
    return [along(counting(size), axis, len(shape)) for axis, size in enumerate(shape)]


@operator("Gather")
def _gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = axis_of(axis, x.ndim)
    indices = checked(indices, x.shape[axis])
    known = numbers_if_constant(indices)
    if known is None or not known.size or (numpy.diff(known.ravel()) != 1).any():
        return apply(primitives.gather, x, indices, axis=axis)
    start = int(known.flat[0])
    shape = (*x.shape[:axis], *known.shape, *x.shape[axis + 1 :])
    return shaped(part(x, axis, start, start + known.size), shape)


def _element_indices(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    axis = axis_of(axis, x.ndim)
    fits = indices.ndim == x.ndim and all(
        indices.shape[each] <= x.shape[each] for each in range(x.ndim) if each != axis
    )
    require(fits, f"indices of shape {indices.shape} do not fit shape {x.shape}")
    places = lanes(indices.shape)
    places[axis] = checked(indices, x.shape[axis])
    return places


@operator("GatherElements")
def _gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return apply(primitives.gather, x, *_element_indices(x, indices, axis), axis=0)


def _tuple_indices(x: Tensor, indices: Tensor, batch: int) -> list[Tensor]:
    fits = 0 <= batch < indices.ndim and indices.shape[-1] <= x.ndim - batch
    require(fits, f"indices of shape {indices.shape} do not fit shape {x.shape}")
    pairs = zip(indices.shape[:batch], x.shape, strict=False)
    require(all(1 in pair or pair[0] == pair[1] for pair in pairs), "its batch axes differ")
    places = lanes((*x.shape[:batch], *indices.shape[batch:-1]))[:batch]
    sizes = x.shape[batch : batch + indices.shape[-1]]
    return places + [checked(indices[..., at], size) for at, size in enumerate(sizes)]


@operator("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return apply(primitives.gather, x, *_tuple_indices(x, indices, batch_dims), axis=0)


def scattered(x: Tensor, updates: Tensor, places: Sequence[Tensor], reduction: str) -> Tensor:
    """`x` with the updates written at, or combined with, the places in its first axes."""
    if reduction == "mean":
        wide = dtypes.INT64 if x.dtype in dtypes.INTEGERS else dtypes.accumulator(x.dtype)
        total = scattered(converted(x, wide), converted(updates, wide), places, "add")
        count = scattered(np.ones(x.shape, wide), np.ones(updates.shape, wide), places, "add")
        return converted(total // count if wide == dtypes.INT64 else total / count, x.dtype)
    plain = apply(primitives.scatter, x, updates, *places, axis=0, accumulate=reduction == "add")
    if reduction not in _COMBINE or not updates.size:
        return plain

    def step(total: Tensor, update: Tensor, *place: Tensor) -> list[Tensor]:
        new = _COMBINE[reduction](apply(primitives.gather, total, *place, axis=0), update)
        return [apply(primitives.scatter, total, new, *place, axis=0, accumulate=False)]

    columns = [np.ravel(place) for place in np.broadcast_arrays(*places)]
    rows = shaped(updates, (columns[0].size, *x.shape[len(places) :]))
    return scanned(step, [x], [rows, *columns], len(rows))[0]


@operator("Scatter", "ScatterElements")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: _Reduction = "none"
) -> Tensor:
    return scattered(x, updates, _element_indices(x, indices, axis), reduction)


@operator("ScatterND")
def _scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: _Reduction = "none"
) -> Tensor:
    return scattered(x, updates, _tuple_indices(x, indices, 0), reduction)


@operator("TensorScatter")
def _tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int,
    mode: Literal["linear", "circular"],
) -> Tensor:
    axis = axis_of(axis, cache.ndim)
    require(axis > 0 and update.ndim == cache.ndim, "its update does not fit its cache")
    *places, steps = lanes(update.shape[: axis + 1])
    if starts is not None:
        steps = steps + along(starts, 0, axis + 1)
    size = cache.shape[axis]
    places.append(steps % size if mode == "circular" else checked(steps, size))
    return scattered(cache, update, places, "none")


@operator("OneHot")
def _one_hot(indices: Tensor, depth: float, values: Tensor, *, axis: int) -> Tensor:
    require(values.shape == (2,), f"it needs two values, got shape {values.shape}")
    axis, size = axis_of(axis, indices.ndim + 1), int(depth)
    wanted = np.expand_dims(converted(indices, dtypes.INT64), axis)
    wanted = np.where(wanted < 0, wanted + size, wanted)
    return choose_by(wanted == along(counting(size), axis, wanted.ndim), values[1], values[0])


@operator("ReverseSequence")
def _reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: bool, time_axis: bool) -> Tensor:
    batch, time = axes_of((int(batch_axis), int(time_axis)), x.ndim)
    require(lengths.shape == (x.shape[batch],), f"{lengths.shape} lengths do not fit {x.shape}")
    places, ends = lanes(x.shape[:2]), along(lengths, batch, 2)
    steps = places[time]
    places[time] = checked(np.where(steps < ends, ends - 1 - steps, steps), x.shape[time])
    return apply(primitives.gather, x, *places, axis=0)
