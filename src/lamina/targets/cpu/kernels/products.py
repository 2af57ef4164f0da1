"""Schedules a matrix product: a block of accumulators in registers, fed from a packed panel.

One factor is read in vectors and the other one number at a time. The first is packed into panels
as wide as the block, so that the inner loop reads memory in a straight line.
"""

import math
from dataclasses import replace
from typing import cast

from lamina.ir import TensorType
from lamina.targets.cpu.kernels.expressions import Apply, Expression, Place
from lamina.targets.cpu.kernels.nests import Nest, Store
from lamina.targets.cpu.kernels.schedule import Scheduled, axes_of, lanes_for, schedule
from lamina.targets.cpu.kernels.tile import scratch
from lamina.targets.cpu.machine import Machine

DEEPEST_PASS = 1024
"""Longer sums are made in several passes, so that the packed panels stay in the cache."""
# More rows than a cache has ways would evict each other when their stride is a power of two.
_MOST_ROWS = 8
_FEWEST_ROWS = 5
"""With fewer, no element of the wide factor is used often enough to pay for packing."""


def register_block(machine: Machine, vectors: int = 0) -> tuple[int, int]:
    """Rows, and vectors in a row: as many accumulators as leave room for the operands."""
    vectors = vectors or machine.vector_registers // 8
    return min((machine.vector_registers - vectors - 1) // vectors, _MOST_ROWS), vectors


def schedule_product(nest: Nest, machine: Machine) -> list[Scheduled]:
    """The nests that pack the factors and multiply them. The summed axis is the last."""
    nest = nest.merged()
    left, right = map(axes_of, _factors(nest))
    rows = [axis for axis in nest.kept if axis in left - right]
    columns = [axis for axis in nest.kept if axis in right - left]
    if not rows or not columns:
        return schedule(nest, machine)
    lanes = lanes_for(nest, machine)
    height, width = nest.shape[rows[-1]], nest.shape[columns[-1]]
    if min(height, width) < _FEWEST_ROWS and _streams_well(nest, rows[-1], columns[-1]):
        return schedule(nest, machine)
    if _filled(height, lanes) > 1.7 * _filled(width, lanes):
        nest, rows, columns = _with_factors(nest, _factors(nest)[::-1]), columns, rows
    row = max(reversed(rows), key=lambda axis: min(nest.shape[axis], 4 * _MOST_ROWS))
    outer = [axis for axis in nest.kept if axis not in (row, columns[-1])]
    nest = nest.over([*outer, row, columns[-1], len(nest.shape) - 1])
    return [each for part in _passes(nest) for each in _one_pass(part, lanes, machine)]


def _factors(nest: Nest) -> tuple[Expression, ...]:
    return cast(Apply, nest.reductions[0].value).operands


def _with_factors(nest: Nest, factors: tuple[Expression, ...]) -> Nest:
    (product,) = nest.reductions
    value = Apply("multiply", factors, product.place.dtype)
    return replace(nest, reductions=[product._replace(value=value)])


def _filled(size: int, lanes: int) -> float:
    return size / (-(-size // lanes) * lanes)


def _streams_well(nest: Nest, row: int, column: int) -> bool:
    """Whether the larger factor can be read in vectors as it lies."""
    is_wide = nest.shape[column] > nest.shape[row]
    larger, along = _factors(nest)[is_wide], column if is_wide else row
    return not isinstance(larger, Place) or 1 in (larger.strides[along], larger.strides[-1])


def _passes(nest: Nest) -> list[Nest]:
    """The product as a chain of shallower ones. Only the last has the epilogue."""
    axis, (product,) = len(nest.shape) - 1, nest.reductions
    depth = nest.shape[axis]
    if depth <= DEEPEST_PASS:
        return [nest]
    size = -(-depth // -(-depth // (DEEPEST_PASS // 2)))
    total = scratch(TensorType(nest.shape[:axis], product.place.dtype))
    total = total._replace(strides=(*total.strides, 0))
    passes = []
    for start in range(0, depth, size):
        is_last = start + size >= depth
        step = product._replace(
            place=product.place if is_last else total, initial=total if start else product.initial
        )
        part = replace(nest, reductions=[step], epilogue=nest.epilogue if is_last else [])
        passes.append(part.part(axis, start, min(size, depth - start)))
    return passes


def _one_pass(nest: Nest, lanes: int, machine: Machine) -> list[Scheduled]:
    """Whole panels, then a narrower one. The last three axes are rows, columns and depth."""
    column = len(nest.shape) - 2
    panel, width = register_block(machine)[1] * lanes, nest.shape[column]
    whole = width // panel * panel
    parts = [nest.split(column, panel)] if whole else []
    if whole < width:
        parts.append(nest.part(column, whole, width - whole).split(column, width - whole))
    return [each for part in parts for each in _panels(part, lanes, machine)]


def _panels(nest: Nest, lanes: int, machine: Machine) -> list[Scheduled]:
    """The last four axes are rows, panels, the columns of a panel, and depth."""
    row, _, column, depth = range(len(nest.shape) - 4, len(nest.shape))
    rows, vectors = register_block(machine, -(-nest.shape[column] // lanes))
    narrow, wide = _factors(nest)
    packing: list[Scheduled] = []
    if not _lies_well(nest, wide, rows, machine):
        order = [*sorted(axes_of(wide) - {column, depth}), depth, column]
        wide, packing = _packed(nest, wide, order, machine)
    nest = _with_factors(nest, (narrow, wide))
    blocks = [1] * len(nest.shape)
    blocks[row], blocks[column], blocks[depth] = rows, vectors * lanes, 2
    stores_across = nest.reductions[0].place.strides[column] != 1
    partner = row if stores_across and nest.reductions[0].place.strides[row] == 1 else None
    return [*packing, Scheduled(nest, tuple(blocks), column, lanes, partner)]


def _lies_well(nest: Nest, wide: Expression, rows: int, machine: Machine) -> bool:
    """Whether a factor is in vectors already, and is small or used only once."""
    if not isinstance(wide, Place) or wide.strides[-2] != 1:
        return False
    uses = math.prod(
        size for size, stride in zip(nest.shape, wide.strides, strict=True) if not stride
    )
    span = nest.shape[-1] * abs(wide.strides[-1]) * wide.dtype.itemsize
    return span <= machine.l1_bytes // 2 or (uses <= rows and span <= machine.l2_bytes)


def _packed(
    nest: Nest, factor: Expression, order: list[int], machine: Machine
) -> tuple[Place, list[Scheduled]]:
    """A copy of a factor, row-major over the axes in `order`, and the nests that make it."""
    copy = scratch(TensorType(tuple(nest.shape[axis] for axis in order), factor.dtype))
    strides = dict(zip(order, copy.strides, strict=True))
    copy = copy._replace(strides=tuple(strides.get(axis, 0) for axis in range(len(nest.shape))))
    return copy, schedule(Nest(nest.shape, [Store(copy, factor)]).over(order), machine)
