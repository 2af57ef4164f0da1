"""3 x 3 convolution with fewer multiplications, by Winograd's minimal filtering.

A block of outputs is a product of polynomials: evaluate both at a few points, multiply, and
interpolate. Across channels the multiplications are one matrix product for each pair of points.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from lamina import primitives
from lamina.compiler.simplify.emitter import Emitter, constant_of
from lamina.compiler.simplify.patches import placed
from lamina.ir import Array, Shape, Value, dtypes
from lamina.primitives.windows import Geometry

_TAPS = 3
# By the side of a block; infinity is the last point. These are exact in binary, and of those tried
# they round least: within 2e-6 of the largest result, where a direct sum is within 2e-7.
_POINTS = {2: (0, 1, -1), 4: (0, 0.75, -0.75, 1.5, -1.5)}
# Rough costs in multiplications, for a server core: one of a transform, and fetching a weight.
_TRANSFORM_COST, _WEIGHT_COST = 2.5, 11.0
_FEWEST_CHANNELS = 16
_LEAST_GAIN = 1.2


class _Transforms(NamedTuple):
    """Matrices to the points: from a side of a block, and from a whole filter's taps."""

    image: Array
    filters: Array
    result: Array
    filters_back: Array
    result_back: Array


@cache
def _transforms(side: int) -> _Transforms:
    points = _POINTS[side]
    others = [polynomial.polyfromroots([q for q in points if q != p]) for p in points]
    scales = [polynomial.polyval(p, each) for p, each in zip(points, others, strict=True)]

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    image = np.vstack([np.pad(others, ((0, 0), (0, 1))), polynomial.polyfromroots(points)])
    taps = powers(_TAPS) / np.array([*scales, 1])[:, None]
    filters, result = np.kron(taps, taps), powers(side)
    matrices = image, filters, result, filters.T, result.T
    return _Transforms(*(np.ascontiguousarray(each, dtypes.FLOAT32) for each in matrices))


def block_side(geometry: Geometry, image: Value, count: int, is_constant: bool) -> int | None:
    """The quickest side of a block for `count` filters, or None if a direct sum is about as quick.

    `image` has channels last. Constant filters are transformed ahead of time.
    """
    settings = geometry.window, geometry.strides, geometry.dilations
    if settings != ((_TAPS, _TAPS), (1, 1), (1, 1)) or image.dtype != dtypes.FLOAT32:
        return None
    batch, *size, width = image.shape
    if min(width, count) < _FEWEST_CHANNELS:
        return None
    positions = geometry.positions("convolution", tuple(size))

    def cost(products: float, weights: float, preparation: float) -> float:
        fetching = _WEIGHT_COST * weights
        return width * count * (max(products, fetching) + min(products, fetching) / 3 + preparation)

    costs: dict[int | None, float] = {
        None: cost(batch * math.prod(positions) * _TAPS**2, _TAPS**2, 0) / _LEAST_GAIN
    }
    for side in _POINTS:
        points, blocks = side + 2, batch * math.prod(_blocks(positions, side))
        transforms = 2 * points**3 * width + points * side * (points + side) * count
        preparation = 0 if is_constant else 3 * _WEIGHT_COST * points**2
        costs[side] = cost(blocks * points**2, points**2, preparation)
        costs[side] += _TRANSFORM_COST * blocks * transforms
    return min(costs, key=costs.__getitem__)


def _blocks(positions: Shape, side: int) -> Shape:
    return tuple(-(-count // side) for count in positions)


def _applied(emitter: Emitter, matrix: Array, x: Value) -> Value:
    """The matrix times the last axis but one."""
    return emitter.emit(primitives.matmul, emitter.emit(primitives.constant, value=matrix), x)


def _at_points(
    emitter: Emitter, matrix: Array, image: Value, side: int, starts: Shape, blocks: Shape
) -> Value:
    """An image's blocks, as (points, points, batch, *blocks, channels)."""
    length = matrix.shape[1]
    size = tuple((count - 1) * side + length for count in blocks)
    x = placed(emitter, image, size, starts, (1, 1), 0)
    window = {"size": length, "stride": side, "dilation": 1}
    x = emitter.transpose(emitter.emit(primitives.windows, x, axis=1, **window), (0, 1, 3, 2, 4))
    x = emitter.emit(primitives.windows, _applied(emitter, matrix, x), axis=2, **window)
    x = _applied(emitter, matrix, emitter.transpose(x, (0, 1, 2, 4, 3, 5)))
    return emitter.transpose(x, (3, 4, 0, 1, 2, 5))


def _filters_at_points(emitter: Emitter, filters: Value, side: int) -> Value:
    """From (out, in, 3, 3) to (points, points, 1, 1, in, out)."""
    matrix, (count, width, *_) = _transforms(side).filters, filters.shape
    shape = (side + 2, side + 2, 1, 1, width, count)
    taps = emitter.reshape(filters, (count, width, _TAPS**2))
    if constant_of(filters) is not None:  # In this form the product is folded, and quickly.
        taps = emitter.reshape(emitter.transpose(taps, (2, 1, 0)), (_TAPS**2, width * count))
        return emitter.reshape(_applied(emitter, matrix, taps), shape)
    at_points = _applied(emitter, matrix, emitter.transpose(taps, (1, 2, 0)))
    return emitter.reshape(emitter.transpose(at_points, (1, 0, 2)), shape)


def convolve(
    emitter: Emitter, geometry: Geometry, image: Value, filters: Value, side: int
) -> Value:
    """The image and the result have channels last."""
    transforms, batch, count = _transforms(side), image.shape[0], filters.shape[0]
    positions = geometry.positions("convolution", image.shape[1:3])
    blocks, starts = _blocks(positions, side), tuple(before for before, _ in geometry.padding)
    x = _at_points(emitter, transforms.image, image, side, starts, blocks)
    x = emitter.emit(primitives.matmul, x, _filters_at_points(emitter, filters, side))
    for order in (2, 3, 4, 1, 0, 5), (0, 1, 4, 2, 3, 5):
        x = _applied(emitter, transforms.result_back, emitter.transpose(x, order))
    x = emitter.reshape(x, (batch, *(side * each for each in blocks), count))
    return emitter.take(x, [*map(range, (batch, *positions, count))])


def filter_gradient(
    emitter: Emitter, geometry: Geometry, image: Value, y: Value, side: int
) -> Value:
    """The adjoint of `convolve` in the filters, given that of its result, `y`."""
    transforms, width, count = _transforms(side), image.shape[-1], y.shape[-1]
    # With the axes the other way round, the image is transformed again. Otherwise the forward
    # pass would keep its transform for this, which is over twice the image's size.
    image, y = (emitter.transpose(each, (0, 2, 1, 3)) for each in (image, y))
    blocks = _blocks(y.shape[1:3], side)
    starts = tuple(before for before, _ in reversed(geometry.padding))
    left = _at_points(emitter, transforms.image, image, side, starts, blocks)
    right = _at_points(emitter, transforms.result, y, side, (0, 0), blocks)
    points, depth = side + 2, y.shape[0] * math.prod(blocks)
    left = emitter.reshape(left, (points, points, depth, width))
    right = emitter.reshape(right, (points, points, depth, count))
    x = emitter.emit(primitives.matmul, emitter.transpose(left, (0, 1, 3, 2)), right)
    x = emitter.transpose(emitter.reshape(x, (points**2, width, count)), (1, 0, 2))
    x = _applied(emitter, transforms.filters_back, x)
    return emitter.transpose(emitter.reshape(x, (width, _TAPS, _TAPS, count)), (3, 0, 2, 1))
