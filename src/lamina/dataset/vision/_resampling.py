"""Resizing and warping of arrays, with OpenCV's sample positions and filters.

Unlike PIL's, its linear and cubic filters do not widen when an image shrinks.
"""

import functools
from typing import Any

import numpy as np

from lamina.dataset.vision._images import (
    Image,
    Inter,
    fill_for,
    is_pil,
    on_pil,
    on_pixels,
    pil_filter,
    rounded_to,
)
from lamina.ir import Array

_CUBIC_SLOPE = -0.75
_WARP_STEPS = 32
"""OpenCV rounds a cubic warp's sample positions to this many steps a pixel."""


def resize(image: Image, size: tuple[int, int], interpolation: Inter) -> Image:
    """The image with the size (height, width)."""
    if is_pil(image) or interpolation in (Inter.PILCUBIC, Inter.ANTIALIAS):
        return on_pil(lambda each: each.resize(size[::-1], pil_filter(interpolation)), image)
    return on_pixels(lambda array: _resized(array, size, interpolation), image)


def _resized(array: Array, size: tuple[int, int], interpolation: Inter) -> Array:
    old_size = array.shape[-3:-1]
    if interpolation == Inter.NEAREST:
        for axis, old, new in zip((-3, -2), old_size, size, strict=True):
            array = array.take((np.arange(new) * (1 / (new / old))).astype(np.intp), axis)
        return array
    shrinks = old_size[0] >= size[0] and old_size[1] >= size[1]
    result = array
    for axis, old, new in zip((-3, -2), old_size, size, strict=True):
        result = filtered(result, axis, *_resize_taps(old, new, interpolation, shrinks))
    return rounded_to(result, array.dtype)


def filtered(array: Array, axis: int, indices: Array, weights: Array) -> Array:
    """Weighted sums along a negative `axis`. Both tables have the shape (taps, results)."""
    weights = weights.astype(np.result_type(array, np.float32))
    weights = weights.reshape(weights.shape + (1,) * (-1 - axis))
    if axis == -2:  # NumPy is slow to broadcast over a last axis as short as the channels.
        weights = weights.repeat(array.shape[-1], -1)
    total: Array = array.take(indices[0], axis) * weights[0]
    for index, weight in zip(indices[1:], weights[1:], strict=True):
        total += array.take(index, axis) * weight
    return total


@functools.lru_cache(256)
def _resize_taps(old: int, new: int, interpolation: Inter, shrinks: bool) -> tuple[Array, Array]:
    scale, results = old / new, np.arange(new)
    if interpolation != Inter.AREA:
        indices, weights = _taps((results + 0.5) * scale - 0.5, interpolation)
    elif shrinks:  # The mean of the pixels that a result covers.
        starts = results * scale
        indices = starts.astype(np.intp) + np.arange(int(scale) + 2)[:, None]
        overlaps = np.minimum(indices + 1, starts + scale) - np.maximum(indices, starts)
        weights = overlaps.clip(0) / scale
    else:
        first = np.floor(results * scale)
        beyond = (results + 1 - (first + 1) * (new / old)).astype(np.float32)
        indices, weights = _taps(first + beyond.clip(0) % 1, Inter.LINEAR)
    return indices.clip(0, old - 1), weights


def _taps(positions: Array, interpolation: Inter) -> tuple[Array, Array]:
    """The pixels around each position and their weights, along a new first axis."""
    is_cubic = interpolation in (Inter.CUBIC, Inter.PILCUBIC)
    offsets = np.arange(-1, 3) if is_cubic else np.arange(2)
    indices = np.add.outer(offsets, np.floor(positions).astype(np.intp))
    distance = np.abs(indices - positions)
    if not is_cubic:
        return indices, 1 - distance
    near = ((_CUBIC_SLOPE + 2) * distance - (_CUBIC_SLOPE + 3)) * distance**2 + 1
    far = _CUBIC_SLOPE * (((distance - 5) * distance + 8) * distance - 4)
    return indices, np.where(distance <= 1, near, far)


def warp(
    image: Image, matrix: Array, size: tuple[int, int], interpolation: Inter, fill_value: Any
) -> Image:
    """Move each pixel's centre (x, y, 1) by the 3 x 3 `matrix`, into an image of `size`."""
    rows, columns = np.indices(size, sparse=True)
    x, y = (a * columns + (b * rows + c) for a, b, c in np.linalg.inv(matrix)[:2])
    if interpolation == Inter.CUBIC:
        x, y = (np.round(each * _WARP_STEPS) / _WARP_STEPS for each in (x, y))

    def sampled(array: Array) -> Array:
        # A frame of the fill value stands for everything outside.
        *lead, height, width, channels = array.shape
        framed = np.full((*lead, height + 2, width + 2, channels), fill_for(array, fill_value))
        framed[..., 1:-1, 1:-1, :] = array
        flat = framed.reshape(*lead, -1, channels)

        def pixels(row: Array, column: Array) -> Array:
            places = (row.clip(-1, height) + 1) * (width + 2) + column.clip(-1, width) + 1
            return np.asarray(flat.take(places.astype(np.intp), -2))

        if interpolation == Inter.NEAREST:
            return pixels(np.floor(y + 0.5), np.floor(x + 0.5))
        across = list(zip(*_taps(x, interpolation), strict=True))
        total = np.zeros((*lead, *size, channels))
        for row, row_weight in zip(*_taps(y, interpolation), strict=True):
            for column, weight in across:
                total += pixels(row, column) * (row_weight * weight)[..., None]
        return rounded_to(total, array.dtype)

    return on_pixels(sampled, image)
