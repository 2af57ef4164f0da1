"""Operators that read between pixels, at positions that only a run can tell."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Literal, NamedTuple

from lamina import numpy as np
from lamina import primitives
from lamina.core.tensor import Tensor, apply
from lamina.formats.importing.converters import Ints
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import (
    along,
    converted,
    counting,
    require,
    shaped,
    widened,
)
from lamina.formats.onnx.operators.indexing import checked
from lamina.formats.onnx.operators.windows import Geometry, kernel_of, with_bias
from lamina.ir import dtypes

# A sample is a sum of 2 or 4 terms for each axis, multiplied together.
_MOST_SAMPLED_AXES = 4


class _Tap(NamedTuple):
    """A neighbour along one axis. A place outside the image is read as the nearest inside."""

    place: Tensor
    weight: Tensor

    def zero_outside(self, size: int) -> "_Tap":
        is_inside = (self.place >= 0) & (self.place <= size - 1)
        return _Tap(self.place, np.where(is_inside, self.weight, 0))


def _taps(position: Tensor, mode: str) -> list[_Tap]:
    if mode == "nearest":
        return [_Tap(np.rint(position), np.ones((), position.dtype))]
    low = np.floor(position)
    part = position - low
    if mode.endswith("linear"):
        return [_Tap(low, 1 - part), _Tap(low + 1, part)]
    # Keys' cubic kernel with a = -0.75.
    near = [(1.25 * d - 2.25) * d * d + 1 for d in (part, 1 - part)]
    far = [-0.75 * (((d - 5) * d + 8) * d - 4) for d in (1 + part, 2 - part)]
    return [_Tap(low + at, weight) for at, weight in enumerate([far[0], *near, far[1]], -1)]


def _terms(x: Tensor, leading: Sequence[Tensor], axes: Sequence[list[_Tap]]) -> Iterator[Tensor]:
    """Each corner's weighted elements. `leading` indexes the axes before the spatial ones."""
    require(len(axes) <= _MOST_SAMPLED_AXES, f"at most {_MOST_SAMPLED_AXES} axes can be sampled")
    for corner in product(*axes):
        places = [converted(tap.place, dtypes.INT64) for tap in corner]
        weight = reduce(np.multiply, [tap.weight for tap in corner])
        yield apply(primitives.gather, x, *leading, *places, axis=0) * weight


def _reflected(position: Tensor, low: float, high: float) -> Tensor:
    span = high - low
    return high - abs((position - low) % (2 * span) - span) if span else position * 0


@operator("GridSample")
def _grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"],
    padding_mode: Literal["zeros", "border", "reflection"],
    align_corners: bool,
) -> Tensor:
    fits = grid.ndim == x.ndim > 2 and (len(grid), grid.shape[-1]) == (len(x), x.ndim - 2)
    require(fits, f"a grid of shape {grid.shape} does not fit shape {x.shape}")
    axes = []
    for axis, size in enumerate(x.shape[2:]):
        low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
        position = (widened(grid[:, None, ..., -1 - axis]) + 1) * ((high - low) / 2) + low
        if padding_mode == "reflection":
            position = _reflected(position, low, high)
        if padding_mode == "border" and not mode.endswith("cubic"):
            position = np.clip(position, 0, size - 1)
        taps = _taps(position, mode)
        if padding_mode == "zeros":
            taps = [tap.zero_outside(size) for tap in taps]
        if padding_mode == "reflection" and mode.endswith("cubic"):
            taps = [_Tap(_reflected(tap.place, low, high), tap.weight) for tap in taps]
        axes.append(taps)
    leading = [along(counting(x.shape[axis]), axis, x.ndim) for axis in (0, 1)]
    return converted(reduce(np.add, _terms(widened(x), leading, axes)), x.dtype)


@operator("RoiAlign")
def _roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    mode: Literal["avg", "max"],
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: Literal[
        "half_pixel", "output_half_pixel"
    ] = "output_half_pixel",
) -> Tensor:
    fits = x.ndim == 4 and boxes.shape == (images.size, 4) and sampling_ratio >= 0
    require(fits, f"boxes of shape {boxes.shape} do not fit shape {x.shape} or its settings")
    if not boxes.size:
        return np.zeros((0, x.shape[1], output_height, output_width), x.dtype)
    is_half_pixel = coordinate_transformation_mode == "half_pixel"
    corners = widened(boxes) * spatial_scale - 0.5 * is_half_pixel
    # The axes are box, channel, row, column, and a bin's samples down and across.
    axes, counts, live = [], [], []
    for axis, bins in enumerate((output_height, output_width)):
        start, end = (along(corners[:, at - axis], 0, 6) for at in (1, 3))
        width = (end - start if is_half_pixel else np.maximum(end - start, 1)) / bins
        count = np.full((), sampling_ratio, width.dtype) if sampling_ratio else np.ceil(width)
        samples = along(counting(sampling_ratio or max(int(np.max(count)), 1)), 4 + axis, 6)
        counts.append(np.maximum(count, 1))
        live.append(samples < counts[-1])
        position = start + along(counting(bins), 2 + axis, 6) * width
        position = position + (converted(samples, width.dtype) + 0.5) * width / counts[-1]
        size = x.shape[2 + axis]
        is_used = (position >= -1) & (position <= size) & (samples < count)
        taps = _taps(np.clip(position, 0, size - 1), "linear")
        axes.append([_Tap(tap.place, np.where(is_used, tap.weight, 0)) for tap in taps])
    leading = [along(checked(images, len(x)), 0, 6), along(counting(x.shape[1]), 1, 6)]
    terms = _terms(widened(x), leading, axes)
    if mode == "avg":
        result = np.sum(reduce(np.add, terms) / (counts[0] * counts[1]), (4, 5))
    else:  # ONNX takes the largest weighted corner, not the largest sample.
        result = np.max(np.where(live[0] & live[1], reduce(np.maximum, terms), -np.inf), (4, 5))
    return converted(result, x.dtype)


@operator("DeformConv")
def _deform_conv(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
) -> Tensor:
    rank, window = x.ndim - 2, kernel_of(x, weight, kernel_shape)
    geometry = Geometry.of(rank, window, strides, pads, dilations)
    spans = zip(x.shape[2:], geometry.padding, geometry.extents, geometry.strides, strict=True)
    sizes = tuple((size + sum(pair) - extent) // stride + 1 for size, pair, extent, stride in spans)
    require(offsets.shape[2:] == sizes, f"offsets of shape {offsets.shape} do not fit {sizes}")
    # The axes are image, offset group, channel within that, the window's, and the result's.
    shape = (len(x), offset_group, 1, *window, *sizes)
    shifts = shaped(widened(offsets), (*shape[: 3 + rank], rank, *sizes))
    axes = []
    for axis, shift in enumerate(np.unstack(shifts, axis=3 + rank)):
        tap = along(counting(window[axis]), 3 + axis, len(shape)) * geometry.dilations[axis]
        start = along(counting(sizes[axis]), 3 + rank + axis, len(shape)) * geometry.strides[axis]
        position = start + tap - geometry.padding[axis][0] + shift
        axes.append([each.zero_outside(x.shape[2 + axis]) for each in _taps(position, "linear")])
    channels = shaped(counting(x.shape[1]), (offset_group, x.shape[1] // offset_group))
    channels = shaped(channels, (*channels.shape, *[1] * (2 * rank)))
    leading = [along(counting(len(x)), 0, len(shape)), channels]
    columns = reduce(np.add, _terms(widened(x), leading, axes))
    columns = columns if mask is None else columns * shaped(mask, shape)
    depth = math.prod(weight.shape[1:])
    kernels = shaped(widened(weight), (group, len(weight) // group, depth))
    y = kernels @ shaped(columns, (len(x), group, depth, math.prod(sizes)))
    return converted(with_bias(shaped(y, (len(x), len(weight), *sizes)), bias), x.dtype)
