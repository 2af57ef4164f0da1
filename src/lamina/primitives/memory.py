"""The ops of the late stages, which write to buffers instead of returning values."""

import itertools
from collections.abc import Sequence

import numpy as np

from lamina.errors import ShapeError
from lamina.ir import Array, Family, Primitive, Region, Shape, TensorType, dtypes
from lamina.ir.interpreter import run_region
from lamina.primitives.movement import window

TILE_INDEX = TensorType((), dtypes.INT64)


def _allocate(*, type: TensorType) -> Array:
    # Set bits are NaN in every float type, so that a read of unwritten memory shows.
    return np.full(type.nbytes, 0xFF, np.uint8).view(type.dtype).reshape(type.shape)


allocate = Primitive("allocate", Family.MEMORY, lambda *, type: type, _allocate, has_effect=True)
"""A new buffer with undefined contents."""


def _infer_buffer(arena: TensorType, *, offset: int, type: TensorType) -> TensorType:
    if not 0 <= offset <= arena.nbytes - type.nbytes:
        raise ShapeError(f"{type} at byte {offset} leaves an arena of {arena.nbytes} bytes")
    return type


buffer = Primitive(
    "buffer",
    Family.MEMORY,
    _infer_buffer,
    lambda arena, *, offset, type: np.ndarray(type.shape, type.dtype, arena, offset),
)
"""The part of an arena that starts `offset` bytes in."""


def _infer_copy(source: TensorType, destination: TensorType) -> tuple[()]:
    if source != destination:
        raise ShapeError(f"cannot copy {source} into {destination}")
    return ()


def _copy(source: Array, destination: Array) -> tuple[()]:
    np.copyto(destination, source)
    return ()


copy = Primitive("copy", Family.MEMORY, _infer_copy, _copy, multiple_results=True, has_effect=True)


def _tile(
    whole: Array, indices: Sequence[Array], sizes: Shape, starts: Shape, steps: Sequence[Shape]
) -> Array:
    corner = list(starts)
    for index, step in zip(indices, steps, strict=True):
        corner = [at + int(index) * move for at, move in zip(corner, step, strict=True)]
    tile: Array = whole[window(tuple(corner), sizes, (1,) * len(sizes))]
    if tile.shape != sizes or min(corner, default=0) < 0:
        raise ShapeError(f"a tile of shape {sizes} at {tuple(corner)} leaves shape {whole.shape}")
    return tile


def _infer_load(
    whole: TensorType, *indices: TensorType, sizes: Shape, starts: Shape, steps: Sequence[Shape]
) -> TensorType:
    ranks = {len(shape) for shape in (whole.shape, sizes, starts, *steps)}
    if len(ranks) != 1 or indices != (TILE_INDEX,) * len(steps):
        raise ShapeError(f"tiles of shape {sizes} at {starts} + {steps} do not fit {whole}")
    return TensorType(sizes, whole.dtype)


load = Primitive(
    "load",
    Family.MEMORY,
    _infer_load,
    lambda whole, *indices, sizes, starts, steps: _tile(
        whole, indices, sizes, starts, steps
    ).copy(),
)
"""The tile of shape `sizes` whose corner is `starts` plus, for each tile index, index * step."""


def _infer_store(
    tile: TensorType, whole: TensorType, *indices: TensorType, starts: Shape, steps: Sequence[Shape]
) -> tuple[()]:
    place = _infer_load(whole, *indices, sizes=tile.shape, starts=starts, steps=steps)
    return _infer_copy(tile, place)


def _store(
    tile: Array, whole: Array, *indices: Array, starts: Shape, steps: Sequence[Shape]
) -> tuple[()]:
    return _copy(tile, _tile(whole, indices, tile.shape, starts, steps))


store = Primitive(
    "store", Family.MEMORY, _infer_store, _store, multiple_results=True, has_effect=True
)
"""Writes a tile into a buffer, at a corner found as for `load`."""


def _infer_tile_loop(
    *buffers: TensorType, regions: Sequence[Region], grids: Sequence[Shape], parallel: bool
) -> tuple[()]:
    for region, grid in zip(regions, grids, strict=True):
        if region.argument_types != (*[TILE_INDEX] * len(grid), *buffers) or region.results:
            raise ShapeError("a tile's region takes its indices and the loop's operands")
    return ()


def _tile_loop(
    *buffers: Array, regions: Sequence[Region], grids: Sequence[Shape], parallel: bool
) -> tuple[()]:
    for region, grid in zip(regions, grids, strict=True):
        for indices in itertools.product(*map(range, grid)):
            run_region(region, [*(np.array(index, np.int64) for index in indices), *buffers])
    return ()


tile_loop = Primitive(
    "tile_loop", Family.MEMORY, _infer_tile_loop, _tile_loop, multiple_results=True, has_effect=True
)
"""A layer group: runs each region once for every point of its grid, in any order.

Tiles at an edge have other shapes than those inside, so they have regions of their own.
`parallel` says whether there is enough work to share among cores.
"""
