"""The ops of the late stages, which write to buffers instead of returning values."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lamina.errors import ShapeError
from lamina.ir import (
    Array,
    Family,
    Primitive,
    Region,
    Shape,
    TensorType,
    Value,
    dtypes,
    races,
    shadow,
)
from lamina.ir.graph import users_of
from lamina.ir.interpreter import observed_by, run_region
from lamina.ir.strides import contiguous_strides
from lamina.primitives.movement import window

TILE_INDEX = TensorType((), dtypes.INT64)
_MOST_TILES = 2**30
_FREE_FAMILIES = (Family.MEMORY, Family.CREATION, Family.VIEW)


def _infer_allocate(*, type: TensorType) -> TensorType:
    return type


allocate = Primitive(
    "allocate", Family.MEMORY, _infer_allocate, lambda *, type: np.zeros(*type), has_effect=True
)
"""A new buffer with undefined contents. The interpreter reports a read of those."""


def _infer_buffer(
    arena: TensorType, *, offset: int, type: TensorType, block: int | None = None
) -> TensorType:
    if arena.ndim != 1 or arena.dtype != dtypes.UINT8:
        raise ShapeError(f"an arena is a vector of uint8, not {arena}")
    if not 0 <= offset <= arena.nbytes - type.nbytes:
        raise ShapeError(f"{type} at byte {offset} leaves an arena of {arena.nbytes} bytes")
    return type


buffer = Primitive(
    "buffer",
    Family.MEMORY,
    _infer_buffer,
    lambda arena, *, offset, type, block=None: np.ndarray(type.shape, type.dtype, arena, offset),
)
"""The part of an arena that starts `offset` bytes in.

Ops of one `block` are views of one buffer, and see nothing that another has written. With no
`block`, a buffer is known by its name, offset and size, and may show what others wrote until
something is written through it.
"""


def _infer_copy(source: TensorType, destination: TensorType) -> tuple[()]:
    if source != destination:
        raise ShapeError(f"cannot copy {source} into {destination}")
    return ()


def _write(source: Array, whole: Array, place: Any = ...) -> tuple[()]:
    if not whole.flags.writeable:
        raise shadow.fault(f"{shadow.describe(whole)} is written to, but is read-only")
    whole[place] = source
    shadow.note_write(whole, place)
    return ()


def _copy(source: Array, destination: Array) -> tuple[()]:
    shadow.check_read(source, "a copy reads")
    return _write(source, destination)


copy = Primitive("copy", Family.MEMORY, _infer_copy, _copy, multiple_results=True, has_effect=True)


def _place(
    whole: Array,
    indices: Sequence[Array],
    sizes: Shape,
    starts: Shape,
    steps: Sequence[Shape],
    writes: bool,
) -> Any:
    """The NumPy index of a tile, once all is well with reading or writing it."""
    corner = starts
    for index, step in zip(map(int, indices), steps, strict=True):
        corner = tuple([at + index * move for at, move in zip(corner, step, strict=True)])
    for at, size, length in zip(corner, sizes, whole.shape, strict=True):
        if at < 0 or (size and at + size > length):
            action = "a store" if writes else "a load"
            raise shadow.fault(
                f"{action} of shape {sizes} at {list(corner)} leaves {shadow.describe(whole)}"
            )
    place = window(corner, sizes, (1,) * len(sizes))
    if watch := races.watch.get():
        watch.touch(whole, place, corner, writes)
    if not writes:
        shadow.check_read(whole, "a load reads", place, corner)
    return place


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
    lambda whole, *indices, sizes, starts, steps: whole[
        _place(whole, indices, sizes, starts, steps, writes=False)
    ].copy(),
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
    shadow.check_read(tile, "a store reads")
    return _write(tile, whole, _place(whole, indices, tile.shape, starts, steps, writes=True))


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
        is_free = family in _FREE_FAMILIES or (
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
        if min(grid, default=0) < 0 or math.prod(grid) > _MOST_TILES:
            raise ShapeError(f"a grid has 0 to {_MOST_TILES} tiles, so it cannot be {list(grid)}")
    return ()


def _tile_loop(
    *buffers: Array,
    regions: Sequence[Region],
    grids: Sequence[Shape],
    parallel: bool,
    local_bytes: int | None = None,
) -> tuple[()]:
    _check_local_memory(regions, local_bytes)
    has_many = sum(map(math.prod, grids)) > 1
    watch = races.TileWatch(buffers, _outputs(buffers, regions)) if has_many else None
    token = races.watch.set(watch)
    try:
        with observed_by(None):
            for number, (region, grid) in enumerate(zip(regions, grids, strict=True)):
                for indices in _points(grid):
                    if watch:
                        watch.begin_tile(number, indices)
                    run_region(region, [*(np.array(at, np.int64) for at in indices), *buffers])
    finally:
        races.watch.reset(token)
    return ()


def _points(grid: Shape) -> Iterator[Shape]:
    """In row-major order. `itertools.product` would first list each axis whole."""
    strides = contiguous_strides(grid)
    for flat in range(math.prod(grid)):
        yield tuple([flat // stride % size for stride, size in zip(strides, grid, strict=True)])


def _outputs(buffers: Sequence[Array], regions: Sequence[Region]) -> list[Array]:
    found: list[Array] = []
    for region in regions:
        stored = {op.operands[1] for op in region.ops if op.primitive is store}
        pairs = zip(reversed(region.arguments), reversed(buffers), strict=False)
        found += [array for argument, array in pairs if argument in stored]
    return found


def _check_local_memory(regions: Sequence[Region], limit: int | None) -> None:
    if limit is None:
        return
    for number, region in enumerate(regions):
        if (needed := local_bytes_needed(region)) > limit:
            computed = [op for op in region.ops if op.primitive.family not in _FREE_FAMILIES]
            tiles = [(op, result) for op in computed for result in op.results]
            problem = f"local memory overflows: a tile of region {number} needs {needed} bytes"
            problem += f", and there are {limit}"
            if tiles:
                op, value = max(tiles, key=lambda pair: pair[1].type.nbytes)
                problem += (
                    f". Its largest value is {value.name or op.primitive.name} ({value.type})"
                )
            raise shadow.fault(problem)


tile_loop = Primitive(
    "tile_loop", Family.MEMORY, _infer_tile_loop, _tile_loop, multiple_results=True, has_effect=True
)
"""A layer group: runs each region once for every point of its grid, in any order.

Tiles at an edge have other shapes than those inside, so they have regions of their own.
`parallel` says whether there is enough work to share among cores. `local_bytes`, if given, is
the most that `local_bytes_needed` may be for any region.
"""
