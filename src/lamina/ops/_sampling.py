"""Reading images at computed positions."""

import itertools
import math
from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.ir import dtypes
from lamina.numpy._arguments import ArrayLike, as_shape, as_type, check_option, widened, with_rank
from lamina.numpy._ufuncs import choose_by
from lamina.ops._activations import hardtanh
from lamina.ops._checks import check_shape


def _in_pixels(position: Tensor, length: int, padding_mode: str, align_corners: bool) -> Tensor:
    """-1 and 1 are the centres of the end pixels if `align_corners`, or else their outer edges."""
    if padding_mode == "reflection":
        position = 1 - abs((position + 1) % 4 - 2)
    extent = length - 1 if align_corners else length
    pixel = (position * extent + (length - 1)) / 2
    return pixel if padding_mode == "zeros" else hardtanh(pixel, 0, length - 1)


def _neighbours(pixel: Tensor, length: int, mode: str) -> list[tuple[Tensor, Tensor]]:
    """Indices that are always in range, with weights that are 0 for a neighbour that is not."""
    below = np.floor(pixel)
    pairs = [(below, 1 - (pixel - below)), (below + 1, pixel - below)]
    if mode == "nearest":
        pairs = [(np.rint(pixel), np.ones_like(pixel))]
    neighbours = []
    for place, weight in pairs:
        index = choose_by((place >= 0) & (place < length), place, 0).astype(dtypes.INT32)
        neighbours.append((index, choose_by((place < 0) | (place >= length), 0, weight)))
    return neighbours


def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Sample images or volumes at the (x, y) or (x, y, z) of a grid, which span -1 to 1."""
    name = "grid_sample"
    check_option(name, "mode", mode, ("bilinear", "nearest"))
    check_option(name, "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    (x, points), dtype = widened(name, with_rank(input, name, 4, 5), grid)
    size = x.shape[2:]
    points = with_rank(points, f"the grid of {name}", x.ndim, x.ndim)
    check_shape(points, (len(x), *points.shape[1:-1], len(size)), name, "a grid")
    choices = []
    for axis, length in enumerate(size):
        pixel = _in_pixels(points[..., -1 - axis], length, padding_mode, bool(align_corners))
        choices.append(_neighbours(pixel, length, mode))
    pixels, batch = np.moveaxis(x, 1, -1), np.arange(len(x)).reshape(-1, *[1] * len(size))
    total: Any = 0
    for corner in itertools.product(*choices):
        indices, weights = zip(*corner, strict=True)
        total = total + pixels[(batch, *indices)] * np.expand_dims(math.prod(weights), -1)
    return as_type(np.moveaxis(total, -1, 1), dtype, name)


def affine_grid(theta: ArrayLike, size: Any, align_corners: bool = False) -> Tensor:
    """The grid for `grid_sample` that applies affine maps. `size` is the result's (N, C, ...)."""
    maps, (batch, _, *lengths) = as_tensor(theta, "affine_grid"), as_shape(size, "affine_grid")
    rank = len(lengths)
    check_shape(maps, (batch, rank, rank + 1), "affine_grid", "theta")
    extents = [max(length - 1, 1) if align_corners else length for length in lengths]
    axes = [
        (np.arange(n) * 2 - (n - 1)) / extent for n, extent in zip(lengths, extents, strict=True)
    ]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(lengths)], -1)
    mapped = points.reshape(-1, rank + 1).astype(maps.dtype) @ np.swapaxes(maps, 1, 2)
    return np.reshape(mapped, (batch, *lengths, rank))
