"""Ops that resample an image."""

import math

import numpy

import lamina.numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir.ops import reach
from lamina.formats.tpu_mlir.ops.definition import Call, Definition, Needs
from lamina.formats.tpu_mlir.program import Box, Node
from lamina.ir import Array, dtypes

_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


def _factors(node: Node) -> tuple[int, int]:
    factors = node.integer("scale_h"), node.integer("scale_w")
    if min(factors) < 1:
        raise node.refusal(f"needs positive scales, but has {factors}")
    return factors


def _upsample(op: Call) -> Tensor:
    y = op[0]
    for axis, factor in enumerate(_factors(op)[: y.ndim - 2], 2):
        y = np.repeat(y, factor, axis)
    return y


def _upsample_reach(node: Node, box: Box) -> Needs:
    needed, result = list(box), list(box)
    for axis, factor in enumerate(_factors(node)[: len(box) - 2], 2):
        needed[axis] = range(box[axis].start // factor, -(-box[axis].stop // factor))
        result[axis] = range(needed[axis].start * factor, needed[axis].stop * factor)
    return Needs({0: tuple(needed)}, tuple(result))


def _positions(mode: str, length: int, count: int) -> Array:
    """Where each of `count` outputs lies among `length` inputs."""
    outputs = numpy.arange(count)
    if mode == "align_corners":
        return outputs * (length - 1) / max(count - 1, 1)
    if mode == "asymmetric" or (mode == "pytorch_half_pixel" and count == 1):
        return outputs * length / count
    return (outputs + 0.5) * length / count - 0.5


def _interpolate(op: Call) -> Tensor:
    y = op[0].astype(dtypes.FLOAT32, copy=False)
    if op.shape:
        counts = op.shape[2:]
    elif op.has(1):
        counts = op.listed("", 1)[2 - y.ndim :]
    else:
        scales = (op.number("scale_h"), op.number("scale_w"))[2 - y.ndim :]
        counts = tuple(int(size * scale) for size, scale in zip(y.shape[2:], scales, strict=True))
    mode = op.choice("coord_mode", _COORDINATES)
    is_nearest = op.choice("mode", ("nearest", "linear")) == "nearest"
    for axis, count in reversed(list(enumerate(counts, 2))):
        last = y.shape[axis] - 1
        places = numpy.clip(_positions(mode, last + 1, count), 0, last)
        if is_nearest:
            nearest = numpy.floor(places if mode == "asymmetric" else places + 0.5)
            y = np.take(y, nearest.astype(numpy.int32), axis)
            continue
        low = places.astype(numpy.int32)
        share = (places - low).astype(numpy.float32).reshape(-1, *[1] * (y.ndim - axis - 1))
        above = np.take(y, numpy.minimum(low + 1, last), axis)
        y = np.take(y, low, axis) * (1 - share) + above * share
    return y


def _bin_weights(op: Call, axis: int, length: int, bins: int) -> Tensor:
    """(region, bin, pixel): how much each pixel along one axis adds to each bin's mean."""
    is_aligned, scale = op.flag("align_corners"), op.number("spatial_scale")
    start, end = (op[1][:, at, None, None] * scale for at in (1 + axis, 3 + axis))
    size = (end - start if is_aligned else np.maximum(end - start, 1)) / bins
    most = op.integer("sampling_ratio")
    samples = np.full_like(size, most) if most > 0 else np.maximum(np.ceil(size), 1)
    if most <= 0:
        boxes = op.constant(1)
        most = math.ceil((boxes[:, 3 + axis] - boxes[:, 1 + axis]).max() * scale / bins) + 1
    steps = np.arange(most, dtype=dtypes.FLOAT32)
    offsets = np.arange(bins, dtype=dtypes.FLOAT32)[:, None] + (steps + 0.5) / samples
    places = start - 0.5 * is_aligned + offsets * size
    counts = (steps < samples) & (places >= -1) & (places <= length)
    pixels = np.arange(length, dtype=dtypes.FLOAT32)
    nearness = np.maximum(1 - np.abs(np.clip(places, 0, length - 1)[..., None] - pixels), 0)
    return np.sum(np.where(counts[..., None], nearness, 0), axis=2) / samples


def _roi_align(op: Call) -> Tensor:
    """Bilinear sampling is separable, so a mean of samples is two matrix products."""
    op.choice("mode", ("Avg",))
    images = np.take(op[0], op[1][:, 0].astype(dtypes.INT32), 0)
    rows = _bin_weights(op, 1, images.shape[2], op.integer("output_height"))
    columns = _bin_weights(op, 0, images.shape[3], op.integer("output_width"))
    return rows[:, None] @ images @ np.swapaxes(columns, 1, 2)[:, None]


OPS = {
    "Upsample": Definition(_upsample, "scale_h scale_w", _upsample_reach, (1,)),
    "Interp": Definition(
        _interpolate, "mode coord_mode scale_h scale_w ppl_flag", reach.EACH_PLANE, (2,)
    ),
    "RoiAlign": Definition(
        _roi_align, "mode output_height output_width sampling_ratio spatial_scale align_corners"
    ),
}
