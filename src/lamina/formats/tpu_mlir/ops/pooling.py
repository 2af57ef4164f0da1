"""Maximum and average pools."""

import math
from typing import Any

import numpy

import lamina.numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.ops import windows
from lamina.formats.tpu_mlir.ops.definition import Call, Definition, Needs
from lamina.formats.tpu_mlir.ops.reach import EACH_PLANE
from lamina.formats.tpu_mlir.ops.windows import Slide
from lamina.formats.tpu_mlir.program import Box, Node
from lamina.ir import Array, Shape, dtypes
from lamina.ops._windows import window_max, window_sum


def _is_maximum(op: Call) -> bool:
    if op.dialect == "top":
        return op.kind == "MaxPool"
    return op.choice("pool_mode", ("Max", "Avg")) == "Max"


def _pool(op: Call) -> Any:
    if op.flag("is_adaptive"):
        return _adaptive(op)
    x, slides = op[0].astype(dtypes.FLOAT32, copy=False), windows.slides_for(op)
    window = tuple(slide.size for slide in slides)
    if _is_maximum(op):
        return _trimmed(op, window_max(x, window=window, **windows.moves(slides)))
    total = window_sum(x, window=window, **windows.moves(slides))
    area, counts = math.prod(window), _counts(slides, x.shape[2:], total.shape[2:])
    if op.flag("count_include_pad"):
        if zero_point := op.input().element.zero_point:
            total = total + (area - counts) * zero_point
        counts = numpy.array(area, numpy.float32)
    mean = total / counts
    return _trimmed(op, _requantised(op, mean, window) if op.is_quantised else mean)


def _trimmed(op: Call, y: Tensor) -> Any:
    if op.shape or op.flag("keepdims", True):
        return y
    return y.reshape(*y.shape[:2], *(size for size in y.shape[2:] if size > 1))


def _counts(slides: list[Slide], lengths: Shape, positions: Shape) -> Array:
    """How many elements of each window are not padding."""
    counts = numpy.ones((), numpy.float32)
    for slide, length, count in zip(slides, lengths, positions, strict=True):
        starts = numpy.arange(count if slide.before or slide.after else 1) * slide.stride
        ends = numpy.minimum(starts - slide.before + slide.size, length)
        inside = ends - numpy.maximum(starts - slide.before, 0)
        counts = numpy.multiply.outer(counts, inside.astype(numpy.float32))
    return counts


def _requantised(op: Call, mean: Tensor, window: Shape) -> Tensor:
    """The multiplier is meant for the sum over a full window."""
    if "scale" not in op.attributes and "multiplier" not in op.attributes:
        return mean
    total = mean
    for size in window:
        total = total * size
    if "scale" in op.attributes:
        scaled = total.astype(dtypes.FLOAT64) * op.number("scale") + op.number("offset", 0)
        return arithmetic.rounded(scaled.astype(dtypes.FLOAT32), op.rounding("HalfAwayFromZero"))
    exact = arithmetic.rounded(total).astype(dtypes.INT64)
    return arithmetic.rescaled(exact, op.integer("multiplier"), op.integer("rshift", 0))


def _adaptive(op: Call) -> Tensor:
    """Output `i` of `n` averages from floor(i * length / n) up to ceil((i + 1) * length / n)."""
    if op.is_quantised or _is_maximum(op):
        raise op.refusal("is adaptive, which is implemented only for averages of floats")
    y = op[0]
    counts = op.shape[2:] if op.shape else op.integers("output_size")
    for axis, count in enumerate(counts, y.ndim - len(counts)):
        length = y.shape[axis]
        edges, inputs = numpy.arange(count + 1) * length, numpy.arange(length)[:, None]
        is_inside = (inputs >= edges[:-1] // count) & (inputs < -(-edges[1:] // count))
        shares = (is_inside / is_inside.sum(0)).astype(numpy.float32)
        y = np.moveaxis(np.moveaxis(y, axis, -1) @ shares, -1, axis)
    return y


def _reach(node: Node, box: Box) -> Needs:
    is_regular = len(box) == len(node.input().shape) and not node.flag("is_adaptive")
    return windows.halo(node, box) if is_regular else EACH_PLANE(node, box)


OPS = {
    "MaxPool AvgPool Pool1D Pool2D Pool3D": Definition(
        _pool,
        "kernel_shape strides pads auto_pad ceil_mode pool_mode is_adaptive keepdims "
        "count_include_pad multiplier rshift scale offset",
        _reach,
        (1,),
    ),
    "AdaptiveAvgPool": Definition(_adaptive, "output_size"),
}
