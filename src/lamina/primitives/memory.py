"""The ops of the late stages, which write to buffers instead of returning values."""

import itertools
from collections.abc import Sequence

import numpy as np

from lamina.errors import ShapeError
from lamina.ir import Array, Family, Primitive, Region, Shape, TensorType, Value, dtypes
from lamina.ir.graph import users_of
from lamina.ir.interpreter import observed_by, run_region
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


def local_bytes_needed(region: Region) -> int:
    """The most bytes that the tiles computed in a tile loop's region hold at one time.

    Loads, constants and views cost nothing, since a cached machine reads them where they are.
    An elementwise value with one user stays in registers. Both keep their operands alive.
    """
    users = users_of(region.ops)
    needed_until: dict[Value, int] = {}
    change = [0] * (len(region.ops) + 1)
    for position, op in reversed(list(enumerate(region.ops))):
        end = max([position, *(needed_until.get(result, 0) for result in op.results)])
        family = op.primitive.family
        is_free = family in (Family.MEMORY, Family.CREATION, Family.VIEW) or (
            family is Family.ELEMENTWISE and len(users[op.result]) <= 1
        )
        size = 0 if is_free else sum(result.type.nbytes for result in op.results)
        change[position] += size
        change[end + 1] -= size
        for operand in op.operands:
            needed_until[operand] = max(needed_until.get(operand, 0), end if is_free else position)
    return max(itertools.accumulate(change))


def _infer_tile_loop(
    *buffers: TensorType,
    regions: Sequence[Region],
    grids: Sequence[Shape],
    parallel: bool,
    local_bytes: int | None = None,
) -> tuple[()]:
    for region, grid in zip(regions, grids, strict=True):
        if region.argument_types != (*[TILE_INDEX] * len(grid), *buffers) or region.results:
            raise ShapeError("a tile's region takes its indices and the loop's operands")
    return ()


def _tile_loop(
    *buffers: Array,
    regions: Sequence[Region],
    grids: Sequence[Shape],
    parallel: bool,
    local_bytes: int | None = None,
) -> tuple[()]:
    with observed_by(None):
        for region, grid in zip(regions, grids, strict=True):
            for indices in itertools.product(*map(range, grid)):
                run_region(region, [*(np.array(index, np.int64) for index in indices), *buffers])
    return ()


tile_loop = Primitive(
    "tile_loop", Family.MEMORY, _infer_tile_loop, _tile_loop, multiple_results=True, has_effect=True
)
"""A layer group: runs each region once for every point of its grid, in any order.

Tiles at an edge have other shapes than those inside, so they have regions of their own.
`parallel` says whether there is enough work to share among cores. `local_bytes`, if given, is
the most that `local_bytes_needed` may be for any region.
"""
