"""The tilings that are worth estimating."""

import math

import numpy as np
from numpy.typing import NDArray

from lamina import primitives
from lamina.compiler.groups.group import Dimension, Group
from lamina.compiler.target import Hardware

_MOST_DIMENSIONS = 5
_MOST_CANDIDATES = 1500
_CACHE_LINE = 64


def grid_order(group: Group, may_split_sums: bool) -> list[int]:
    """The positions of the dimensions to consider, from the outermost grid axis inwards.

    Those that do not move a product's right operand go last, so that it is packed once for all.
    """
    dimensions = group.dimensions
    usable = [at for at, each in enumerate(dimensions) if may_split_sums or not each.splits_sum]
    longest = sorted(usable, key=lambda at: -dimensions[at].units)[:_MOST_DIMENSIONS]
    return sorted(longest, key=lambda at: (_is_rows(dimensions[at]), at))


def _is_rows(dimension: Dimension) -> bool:
    positions = {r.position for r in dimension.reads if r.op.primitive is primitives.matmul}
    return positions == {0}


def tile_candidates(
    group: Group, order: list[int], hardware: Hardware
) -> list[NDArray[np.float64]]:
    """For each dimension in `order`, the units in a tile under each candidate."""
    options = [_sizes(group, group.dimensions[at], hardware) for at in order]
    while math.prod(map(len, options)) > _MOST_CANDIDATES:
        longest = max(options, key=len)
        longest[1:-1] = longest[2:-1:2]
    return [grid.ravel().astype(float) for grid in np.meshgrid(*options, indexing="ij")]


def _sizes(group: Group, dimension: Dimension, hardware: Hardware) -> list[int]:
    """From the whole dimension down, in halves."""
    units, grain = dimension.units, _grain(group, dimension, hardware)
    grains = [grain, hardware.matmul_rows] if _is_rows(dimension) else [grain]
    sizes = {units}
    for first_count in {2, hardware.cores}:
        count = max(first_count, 2)
        while count < 2 * units:
            sizes.update(_even_size(units, count, each) for each in grains)
            count *= 2
    return sorted((size for size in sizes if size <= units), reverse=True)


def _even_size(units: int, count: int, grain: int) -> int:
    """A multiple of `grain` that gives about `count` tiles, all equal if that is possible."""
    size = -(-units // (count * grain)) * grain
    nearby = range(size, max(size * 2 // 3, size - 64 * grain), -grain)
    return next((each for each in nearby if units % each == 0), size)


def _grain(group: Group, dimension: Dimension, hardware: Hardware) -> int:
    """The units that a tile should be a multiple of, to keep vectors and cache lines whole."""
    grain = 1
    for (op, axis), scale in dimension.scales.items():
        shape = op.result.shape
        if axis == len(shape) - 1 or (axis >= len(shape) and op.primitive is not primitives.matmul):
            is_product = op.primitive is primitives.matmul
            if (
                axis < len(shape)
                or op.attrs["axes"][axis - len(shape)] == len(op.operands[0].shape) - 1
            ):
                width = hardware.matmul_column_bytes if is_product else _CACHE_LINE
                elements = width // max(op.result.dtype.itemsize, 4)
                grain = max(grain, elements // math.gcd(elements, scale))
    # A short last axis, as left by a reduction, must not stop long rows from being cut apart.
    widest = max(math.prod(group.loop_shape(op)[axis + 1 :]) for op, axis in dimension.scales)
    return 1 if widest >= 1024 and not _has_columns(dimension) else grain


def _has_columns(dimension: Dimension) -> bool:
    return any(
        op.primitive is primitives.matmul and axis == len(op.result.shape) - 1
        for op, axis in dimension.scales
    )
