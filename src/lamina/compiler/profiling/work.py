"""Counts the arithmetic and the traffic of one run of a step."""

import math
from collections import Counter
from typing import NamedTuple

from lamina import primitives
from lamina.ir import Family, Op, Region, Value, dtypes
from lamina.ir.graph import users_of

_NOT_ARITHMETIC = ("bitcast", "convert", "select", "stop_gradient")
_UPDATES = (primitives.scatter, primitives.update_slice)


class Work(NamedTuple):
    """What a step does. A byte that it reads several times counts once."""

    flops: int
    float32_flops: int
    """The same, with an operation in float64 as two."""
    moved_bytes: int
    """Read, plus written."""
    touched: dict[Value, int]
    """The bytes of each buffer that it reads or writes."""


def work_of(op: Op) -> Work:
    """Of a tile loop, a copy or a host subnet. What NumPy computes in the last is not counted."""
    if op.primitive is not primitives.tile_loop:
        touched = {value: value.type.nbytes for value in (*op.operands, *op.results)}
        return Work(0, 0, sum(touched.values()), touched)
    flops = float32_flops = 0
    traffic: Counter[tuple[Value, bool]] = Counter()
    for region, grid in zip(op.regions, op.attrs["grids"], strict=True):
        tiles = math.prod(grid)
        for inner in region.ops:
            if count := tiles * _flops(inner):
                flops += count
                float32_flops += count * (2 if inner.operands[0].dtype == dtypes.FLOAT64 else 1)
        buffers = dict(zip(region.arguments[len(grid) :], op.operands, strict=True))
        traffic.update({key: tiles * n for key, n in _tile_traffic(region, buffers).items()})
    moved, touched = 0, {}
    for (buffer, _), nbytes in traffic.items():
        nbytes = min(nbytes, buffer.type.nbytes)
        moved += nbytes
        touched[buffer] = max(touched.get(buffer, 0), nbytes)
    return Work(flops, float32_flops, moved, touched)


def _flops(op: Op) -> int:
    if not op.operands or op.operands[0].dtype not in dtypes.FLOATS:
        return 0
    if op.primitive is primitives.matmul:
        return 2 * op.result.type.size * op.operands[0].shape[-1]
    if op.primitive.family is Family.REDUCTION:
        return op.operands[0].type.size
    if op.primitive.family is Family.ELEMENTWISE and op.primitive.name not in _NOT_ARITHMETIC:
        return op.result.type.size
    return 0


def _tile_traffic(region: Region, buffers: dict[Value, Value]) -> Counter[tuple[Value, bool]]:
    """One tile's bytes, by the buffer and whether they are written."""
    users = users_of(region.ops)
    traffic: Counter[tuple[Value, bool]] = Counter()
    loads = [op for op in region.ops if op.primitive is primitives.load]
    loaded = {op.result: buffers[op.operands[0]] for op in loads}
    updated: set[Value] = set()
    for store in (op for op in region.ops if op.primitive is primitives.store):
        tile, buffer = store.operands[0], buffers[store.operands[1]]
        source, nbytes = tile, 0
        while source.op and source.op.primitive in _UPDATES:
            source, piece = source.op.operands[:2]
            nbytes += piece.type.nbytes
        if nbytes and loaded.get(source) is buffer:
            # An update in place, as of a key-value cache, moves only its pieces.
            updated.add(source)
            traffic[buffer, True] += nbytes
        else:
            traffic[buffer, True] += tile.type.nbytes
    for tile, buffer in loaded.items():
        if tile not in updated:
            traffic[buffer, False] += _bytes_read(tile, users[tile])
    return traffic


def _bytes_read(tile: Value, users: list[Op]) -> int:
    """A table that is only indexed is loaded whole in name, but not in fact."""
    if all(op.primitive is primitives.gather and op.operands[0] is tile for op in users):
        return min(tile.type.nbytes, sum(op.result.type.nbytes for op in users))
    return tile.type.nbytes
