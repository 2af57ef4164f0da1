"""Operators whose result's shape depends on data. They choose in NumPy, for each new input."""

import numpy

from lamina import numpy as np
from lamina import primitives
from lamina.core.tensor import Tensor, apply
from lamina.formats.importing.tracing import constant, numbers_of, reserve
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import axis_of, require, widened
from lamina.formats.onnx.operators.indexing import checked
from lamina.ir import Array, dtypes


@operator("NonZero")
def _non_zero(x: Array) -> Tensor:
    reserve(x.ndim, int(numpy.count_nonzero(x)))
    return constant(numpy.argwhere(x).T, dtypes.INT64)


def _flat_or_along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (np.ravel(x), 0) if axis is None else (x, axis_of(axis, x.ndim))


@operator("Compress")
def _compress(x: Tensor, condition: Array, *, axis: int | None = None) -> Tensor:
    x, axis = _flat_or_along(x, axis)
    reserve(int(numpy.count_nonzero(condition)))
    places = checked(constant(numpy.flatnonzero(condition)), x.shape[axis])
    return apply(primitives.gather, x, places, axis=axis)


@operator("Unique")
def _unique(x: Tensor, *, sorted: bool, axis: int | None = None) -> tuple[Tensor, ...]:
    x, axis = _flat_or_along(x, axis)
    reserve(x.size, 4)
    rows = numbers_of(widened(x))
    _, first, inverse, counts = numpy.unique(rows, True, True, True, axis if x.ndim > 1 else None)
    if not sorted:
        order = numpy.argsort(first)
        first, inverse, counts = first[order], numpy.argsort(order)[inverse], counts[order]
    indices = [constant(each.ravel(), dtypes.INT64) for each in (first, inverse, counts)]
    return apply(primitives.gather, x, indices[0], axis=axis), *indices


@operator("NonMaxSuppression")
def _non_max_suppression(
    boxes: Array,
    scores: Array,
    most: int = 0,
    iou_threshold: float = 0,
    score_threshold: float | None = None,
    *,
    center_point_box: bool,
) -> Tensor:
    fits = scores.ndim == 3 and boxes.shape == (len(scores), scores.shape[2], 4)
    require(fits, f"boxes of shape {boxes.shape} do not fit scores of shape {scores.shape}")
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs = numpy.minimum(first, second), numpy.maximum(first, second)
    chosen = []
    for image, kind in numpy.ndindex(scores.shape[:2]):
        order = numpy.argsort(-scores[image, kind], kind="stable")
        if score_threshold is not None:
            order = order[scores[image, kind, order] > score_threshold]
        kept = _survivors(lows[image], highs[image], order, most, iou_threshold)
        chosen += [(image, kind, box) for box in kept]
    return constant(numpy.reshape(chosen, (-1, 3)), dtypes.INT64)


def _survivors(lows: Array, highs: Array, order: Array, most: int, threshold: float) -> list[int]:
    areas = (highs - lows).prod(1)
    kept: list[int] = []
    while order.size and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(best)
        sides = numpy.minimum(highs[best], highs[order]) - numpy.maximum(lows[best], lows[order])
        shared = sides.clip(0).prod(1)
        order = order[~(shared / (areas[best] + areas[order] - shared) > threshold)]
    return kept
