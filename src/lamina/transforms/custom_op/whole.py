"""Derives from a tile loop the same computation on whole tensors, in ordinary primitives.

Each region is batched over its grid. Derivatives, vmap and exporters see only this form.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind, state, tracing
from lamina.ir import Function, Op, Region, Shape, TensorType, dtypes
from lamina.transforms import raw_ops
from lamina.transforms.batching.trace import BatchTrace
from lamina.transforms.custom_op.accesses import Place
from lamina.transforms.custom_op.windows import Box, whole_box
from lamina.transforms.regions import extract, record
from lamina.transforms.staging import replay


class _Tiled(NamedTuple):
    """A value in every tile."""

    raw: Raw
    varies: tuple[bool, ...]
    """The grid axes along which it differs. It has a leading axis for each."""


class _Block(NamedTuple):
    box: Box
    raw: Raw


def whole_tensor_form(tiles: Function, bases: Mapping[int, int]) -> Region:
    """`bases` gives, for each output that is not stored whole, the input that holds the rest."""
    loop, types = tiles.body.ops[-1], tiles.body.result_types

    def compute(inputs: Sequence[Raw]) -> list[Raw]:
        stored: list[list[tuple[Place, Raw]]] = [[] for _ in types]
        for region, grid in zip(loop.regions, loop.attrs["grids"], strict=True):
            for at, place, raw in _run_region(region, grid, inputs):
                stored[at].append((place, raw))
        state.location = loop.location
        return [
            _assembled(inputs[bases[at]] if at in bases else None, type, pieces)
            for at, (type, pieces) in enumerate(zip(types, stored, strict=True))
        ]

    outer, state.location = state.location, loop.location
    try:
        return record(compute, tiles.body.argument_types)
    finally:
        state.location = outer


def _place(op: Op, grid: Shape, sizes: Shape) -> Place:
    return Place(grid, op.attrs["starts"], op.attrs["steps"], sizes)


def _run_region(region: Region, grid: Shape, inputs: Sequence[Raw]) -> list[tuple[int, Place, Raw]]:
    """For each store: its output, its place, and its tiles with all the grid's axes first."""
    numbers = {buffer: at for at, buffer in enumerate(region.arguments[len(grid) :])}
    loads = [op for op in region.ops if op.primitive is primitives.load]
    stores = [op for op in region.ops if op.primitive is primitives.store]
    work = [op for op in region.ops if op.primitive not in (primitives.load, primitives.store)]
    used = {operand for op in work for operand in op.operands}
    given, values = [], []
    for axis, index in enumerate(region.arguments[: len(grid)]):
        if index in used:
            varies = tuple(each == axis for each in range(len(grid)))
            given.append(index)
            values.append(_Tiled(raw_ops.iota(grid[axis]), varies))
    for op in loads:
        state.location = op.location
        given.append(op.result)
        values.append(_load(inputs[numbers[op.operands[0]]], _place(op, grid, op.result.shape)))
    results = [op.operands[0] for op in stores]
    body = extract(work, given, results, [op for op in work if op.has_effect])
    return [
        (numbers[op.operands[1]] - len(inputs), _place(op, grid, op.operands[0].shape), raw)
        for op, raw in zip(stores, _over_grid(body, grid, values), strict=True)
    ]


def _over_grid(body: Region, grid: Shape, values: Sequence[_Tiled]) -> list[Raw]:
    """The body's results in every tile. Axes of one tile are left out."""
    if not grid:
        return replay(body, [value.raw for value in values])
    if grid[0] == 1:
        return _over_grid(body, grid[1:], [_Tiled(raw, varies[1:]) for raw, varies in values])
    trace = BatchTrace(grid[0])
    with tracing(trace):
        inner = [_Tiled(trace.layer(raw, varies[0]), varies[1:]) for raw, varies in values]
        results = [*map(trace.lift, _over_grid(body, grid[1:], inner))]
    return [trace.whole(layer) for layer in results]


def _movers(place: Place) -> list[list[int]] | None:
    """For each axis of the tensor, the grid axis that moves it forward, if it is that simple."""
    moves = np.array(place.steps, int).reshape(len(place.grid), len(place.sizes))
    if (moves < 0).any() or ((moves > 0).sum(0) > 1).any() or ((moves > 0).sum(1) > 1).any():
        return None
    return [column.nonzero()[0].tolist() for column in moves.T]


def _load(whole: Raw, place: Place) -> _Tiled:
    varies, movers = tuple(map(any, place.steps)), _movers(place)
    if movers is None:
        return _Tiled(bind(primitives.gather, whole, *_elements(place), axis=0), varies)
    for axis, along in enumerate(place.hull()):
        whole = raw_ops.slice_axis(whole, axis, along.start, len(along))
    order: list[int] = []
    for axis, (moving, size) in enumerate(zip(movers, place.sizes, strict=True)):
        for mover in moving:
            at, step = len(order), place.steps[mover][axis]
            if step == size:
                shape = (*whole.shape[:at], place.grid[mover], size, *whole.shape[at + 1 :])
                whole = raw_ops.reshape(whole, shape)
            else:
                whole = bind(primitives.windows, whole, axis=at, size=size, stride=step, dilation=1)
        order += [*moving, len(place.grid) + axis]
    return _Tiled(raw_ops.transpose(whole, np.argsort(order).tolist()), varies)


def _elements(place: Place) -> list[Raw]:
    """For each axis of the tensor, the index of every element of every tile that is distinct."""
    moving = [
        (count, step) for count, step in zip(place.grid, place.steps, strict=True) if any(step)
    ]
    shape = (*(count for count, _ in moving), *place.sizes)

    def along(axis: int) -> Raw:
        return raw_ops.reshape(
            raw_ops.iota(shape[axis]), (shape[axis], *[1] * len(shape[axis + 1 :]))
        )

    found = []
    for axis, start in enumerate(place.starts):
        index = bind(primitives.add, along(len(moving) + axis), np.array(start, dtypes.INT64))
        for at, (_, step) in enumerate(moving):
            move = bind(primitives.multiply, along(at), np.array(step[axis], dtypes.INT64))
            index = bind(primitives.add, index, move)
        found.append(index)
    return found


def _block(place: Place, tiles: Raw) -> _Block | None:
    """The tiles side by side, if they fill a box."""
    movers, hull = _movers(place), place.hull()
    if movers is None or math.prod(map(len, hull)) != math.prod(tiles.shape):
        return None
    leading = [axis for axis, count in enumerate(place.grid) if count > 1]
    order = []
    for axis, moving in enumerate(movers):
        order += [*map(leading.index, moving), len(leading) + axis]
    return _Block(hull, raw_ops.reshape(raw_ops.transpose(tiles, order), tuple(map(len, hull))))


def _assembled(base: "Raw | None", type: TensorType, pieces: list[tuple[Place, Raw]]) -> Raw:
    blocks = [_block(place, raw) for place, raw in pieces]
    joined = _joined(raw_ops.compact(blocks), whole_box(type.shape))
    if joined is not None:
        return joined
    whole = raw_ops.or_zeros(base, type)
    for block, (place, raw) in zip(blocks, pieces, strict=True):
        if block is None:
            whole = bind(
                primitives.scatter, whole, raw, *_elements(place), axis=0, accumulate=False
            )
        else:
            attrs = {"starts": tuple(each.start for each in block.box), "steps": (1,) * type.ndim}
            whole = bind(primitives.update_slice, whole, block.raw, **attrs)
    return whole


def _joined(blocks: list[_Block], box: Box) -> "Raw | None":
    """Blocks concatenated, if they fill `box` and straight cuts can part them."""
    if sum(math.prod(each.raw.shape) for each in blocks) != math.prod(map(len, box)):
        return None
    if len(blocks) == 1:
        return blocks[0].raw
    for axis in range(len(box)):
        slabs: list[tuple[range, list[_Block]]] = []
        for block in sorted(blocks, key=lambda each: each.box[axis].start):
            own = block.box[axis]
            reach, members = slabs.pop() if slabs and own.start in slabs[-1][0] else (own, [])
            slabs.append((range(reach.start, max(reach.stop, own.stop)), [*members, block]))
        if len(slabs) > 1:
            parts = [_joined(inside, (*box[:axis], at, *box[axis + 1 :])) for at, inside in slabs]
            found = raw_ops.compact(parts)
            return (
                bind(primitives.concatenate, *found, axis=axis)
                if len(found) == len(parts)
                else None
            )
    return None
