"""Chooses a group's tile sizes, by estimating its time for many candidates at once.

The unit is one core's cycles. The constants are rough figures for a server core, adjusted against
`make bench` on AMD Zen 3; only their ratios matter.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lamina import primitives
from lamina.compiler.groups.candidates import grid_order, tile_candidates
from lamina.compiler.groups.group import Group, LoopAxis
from lamina.compiler.target import Hardware
from lamina.ir import Family, Op, Value, dtypes

_Figure: TypeAlias = "NDArray[np.float64] | float"
"""One number for each candidate."""

_PER_LOADED_BYTE = 0.08
_PER_RELOADED_BYTE = 0.03
_PER_STORED_BYTE = 0.12
_PER_LOCAL_BYTE = 0.02
"""For intermediates that miss the fastest memory."""
_RUN_START_BYTES = 160
"""What starting a new contiguous run costs a prefetcher."""
_PER_TILE, _PER_STEP = 40.0, 20.0
_LAUNCH = 2500.0
_USABLE_SHARE = 0.65
_PER_VECTOR = {
    **dict.fromkeys(["divide", "sqrt", "floor_divide", "remainder", "fmod"], 4.0),
    **dict.fromkeys(["exp", "exp2", "expm1", "tanh", "logistic", "erf"], 9.0),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "sin", "cos"], 14.0),
    **dict.fromkeys(["power", "tan", "arcsin", "arccos", "arctan", "arctan2", "cbrt"], 80.0),
    **dict.fromkeys(["sinh", "cosh", "arcsinh", "arccosh", "arctanh", "hypot"], 80.0),
    **dict.fromkeys(["gather", "scatter"], 3.0),
    **dict.fromkeys(["cumsum", "cumprod"], 12.0),
}


def cycles_per_vector(name: str) -> float:
    """What one vector of an op's results costs, when its operands are in registers."""
    return _PER_VECTOR.get(name, 0.5)


class Tiling(NamedTuple):
    """How a group is cut."""

    cuts: tuple[tuple[int, int], ...]
    """From the outermost grid axis: the position of a dimension, and the units in a tile."""
    parallel: bool
    cycles: float


class TilingSearch:
    """Finds each group's best tiling, once for all groups of one structure."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._known: dict[Hashable, Tiling] = {}

    def cycles(self, group: Group) -> float:
        return self.best(group).cycles

    def best(self, group: Group, may_split_sums: bool = True) -> Tiling:
        key = group.structure(), may_split_sums
        if key not in self._known:
            self._known[key] = self._search(group, may_split_sums)
        return self._known[key]

    def _search(self, group: Group, may_split_sums: bool) -> Tiling:
        whole = _Estimate(group, self._hardware, [], [])
        uncut = float(whole.serial_cycles())
        if uncut < 2 * _LAUNCH and whole.resident <= self._hardware.fastest_bytes:
            return Tiling((), False, uncut)
        order = grid_order(group, may_split_sums)
        sizes = tile_candidates(group, order, self._hardware)
        estimate = _Estimate(group, self._hardware, order, sizes)
        serial, tiles = np.atleast_1d(estimate.serial_cycles(), estimate.tiles)
        # Cores are not equally quick, and the last tile ends a little after the others.
        share = (np.ceil(tiles / self._hardware.cores) + 0.2) / tiles
        shared = (serial + estimate.for_each_core) * share + _LAUNCH
        best = int(np.argmin(np.minimum(serial, shared)))
        cuts = [(at, int(size[best])) for at, size in zip(order, sizes, strict=True)]
        return Tiling(
            tuple((at, size) for at, size in cuts if size < group.dimensions[at].units),
            bool(shared[best] < serial[best]),
            float(min(serial[best], shared[best])),
        )


class _Extent(NamedTuple):
    """An axis of a tile: `length` elements in all, of which a tile has scale * units + halo."""

    length: int
    grid_axis: int = -1
    scale: float = 0
    low: float = 0
    high: float = 0


_Box: TypeAlias = tuple[_Extent, ...]


class _Estimate:
    """The work and the memory of one group, under every candidate tiling."""

    def __init__(
        self, group: Group, hardware: Hardware, order: list[int], sizes: list[NDArray[np.float64]]
    ) -> None:
        self._group, self._hardware, self._sizes = group, hardware, sizes
        self._counts = [
            np.ceil(group.dimensions[at].units / size)
            for at, size in zip(order, sizes, strict=True)
        ]
        self.tiles: _Figure = math.prod(self._counts)
        self.resident: _Figure = 0.0
        self.for_each_core: _Figure = 0.0
        """Work on what all tiles have in common, which each further core repeats."""
        self._axes: dict[LoopAxis, _Extent] = {}
        self._loaded: dict[tuple[Op, int, int], _Extent] = {}
        self._measured: dict[_Box, tuple[_Figure, _Figure]] = {}
        self._splits = [(n, group.dimensions[at]) for n, at in enumerate(order)]
        for grid_axis, at in enumerate(order):
            self._find_halos(grid_axis, at)

    def _find_halos(self, grid_axis: int, at: int) -> None:
        group, dimension = self._group, self._group.dimensions[at]
        for axis in dimension.owned:
            self._axes[axis] = _Extent(group.length(axis), grid_axis, dimension.scales[axis])
        for read in dimension.reads:
            user, access = self._axes.get((read.op, read.access.axis)), read.access
            if user is None:
                continue
            ratio = abs(access.stride) / access.divisor
            low, high = (access.offset + ratio * end for end in (user.low, user.high))
            extent = _Extent(
                read.operand.shape[read.axis], grid_axis, user.scale * ratio, low, high
            )
            producer = group.producer.get(read.operand)
            if producer is None:
                self._loaded[read.op, read.position, read.axis] = extent
                continue
            other = self._axes.get((producer, read.axis), extent)
            hull = extent._replace(low=min(low, other.low), high=max(high, other.high))
            self._axes[producer, read.axis] = hull

    def _loop_box(self, op: Op) -> _Box:
        shape = self._group.loop_shape(op)
        return tuple([self._axes.get((op, at)) or _Extent(n) for at, n in enumerate(shape)])

    def _operand_box(self, op: Op, position: int) -> _Box:
        operand = op.operands[position]
        if producer := self._group.producer.get(operand):
            return self._loop_box(producer)[: len(operand.shape)]
        if op.primitive in (primitives.slice, primitives.gather) and position == 0:
            return self._loop_box(op)
        extents = enumerate(operand.shape)
        return tuple([self._loaded.get((op, position, at)) or _Extent(n) for at, n in extents])

    def _span(self, extent: _Extent) -> _Figure:
        """The elements in a full tile."""
        if extent.grid_axis < 0:
            return extent.length
        span = extent.scale * self._sizes[extent.grid_axis] + (extent.high - extent.low)
        return np.minimum(span, extent.length)

    def _measure(self, box: _Box) -> tuple[_Figure, _Figure]:
        """The elements in one tile, and in all tiles that have to be made.

        A tile that the innermost grid axes do not move is kept from one step to the next.
        """
        if box not in self._measured:
            total: _Figure = float(math.prod(extent.length for extent in box))
            moving = {extent.grid_axis: extent for extent in box if extent.grid_axis >= 0}
            moves_later: NDArray[np.bool_] | bool = False
            for grid_axis, count in reversed(list(enumerate(self._counts))):
                if extent := moving.get(grid_axis):
                    if extent.high > extent.low:
                        halo = min((extent.high - extent.low) / extent.length, 1)
                        total = total * (1 + (count - 1) * halo)
                    moves_later = moves_later | (count > 1)
                elif moves_later is not False:
                    total = total * np.where(moves_later, count, 1)
            self._measured[box] = math.prod(map(self._span, box)), total
        return self._measured[box]

    def _work(self, box: _Box, cycles_each: _Figure) -> _Figure:
        tile, total = self._measure(box)
        self.for_each_core = self.for_each_core + (total <= tile) * tile * cycles_each
        return total * cycles_each

    def _run_factor(self, box: _Box, itemsize: int) -> _Figure:
        """How much more a tile's bytes cost for lying in short runs."""
        run: _Figure = float(itemsize)
        unbroken: NDArray[np.bool_] | bool = True
        for extent in reversed(box):
            span = self._span(extent)
            run = run * np.where(unbroken, span, 1)
            unbroken = unbroken & (span >= extent.length)
        return 1 + np.where(run >= self._measure(box)[0] * itemsize, 0, _RUN_START_BYTES / run)

    def serial_cycles(self) -> _Figure:
        """The time on one core."""
        group, hardware = self._group, self._hardware
        weights: dict[_Box, float] = defaultdict(float)
        kept: dict[_Box, list[int]] = defaultdict(list)
        cycles = self._traffic()
        for op in group.ops:
            box, itemsize = self._loop_box(op), dtypes.accumulator(op.result.dtype).itemsize
            if op.primitive is primitives.matmul:
                cycles = cycles + self._product(op, box, itemsize)
            elif op.primitive.family not in (Family.VIEW, Family.CREATION):
                vectors = max(itemsize, 4) / hardware.vector_bytes
                weights[box] += cycles_per_vector(op.primitive.name) * vectors
            if self._is_kept(op):
                kept[box[: len(op.result.shape)]].append(op.result.dtype.itemsize)
        for box, weight in weights.items():
            cycles = cycles + self._work(box, weight)
        local_bytes: _Figure = 0.0
        live: list[_Figure] = [0.0 * self.tiles]
        for box, itemsizes in kept.items():
            tile, total = self._measure(box)
            local_bytes = local_bytes + total * sum(itemsizes)
            live += [live[0] + tile * itemsize for itemsize in itemsizes[:3]]
        # Dead intermediates hand their memory on, so about three of the largest are live at once.
        self.resident = self.resident + np.sort(np.array(live), axis=0)[-3:].sum(axis=0)
        spilled = np.clip(self.resident / (_USABLE_SHARE * hardware.local_bytes) - 1, 0, 1)
        per_byte = (self.resident > _USABLE_SHARE * hardware.fastest_bytes) * _PER_LOCAL_BYTE
        per_byte = per_byte + spilled * (_PER_LOADED_BYTE + _PER_STORED_BYTE)
        steps = 1 + sum(map(len, kept.values()))
        cycles = cycles * (1 + 0.3 * spilled) + local_bytes * per_byte
        cycles = cycles + self.tiles * (_PER_TILE + _PER_STEP * steps)
        for (grid_axis, dimension), size in zip(self._splits, self._sizes, strict=True):
            # A clipped last tile is more code to compile, so an even cut wins a close call.
            cycles = cycles * (1 + 0.01 * (self._counts[grid_axis] * size > dimension.units))
        return cycles

    def _is_kept(self, op: Op) -> bool:
        """Whether the result is likely to lie in local memory, not in registers or an output."""
        family, users = op.primitive.family, self._group.users.get(op.result, ())
        if family in (Family.VIEW, Family.CREATION) or not users:
            return False
        return len(users) > 1 or (
            family is not Family.CONTRACTION
            if users[0].primitive.family is Family.ELEMENTWISE and family is not Family.ELEMENTWISE
            else users[0].primitive.family not in (Family.ELEMENTWISE, Family.REDUCTION)
        )

    def _traffic(self) -> _Figure:
        group = self._group
        loads: dict[tuple[Value, Hashable], _Box] = {}
        for op in group.ops:
            for position, operand in enumerate(op.operands):
                if operand not in group.producer:
                    box = self._operand_box(op, position)
                    # Windows that nearly coincide, as in a stencil, come from memory once.
                    corner = op.attrs["starts"] if op.primitive is primitives.slice else ()
                    near = tuple(at // 16 for at in corner if at >= 16)
                    loads.setdefault((operand, (*[e.grid_axis for e in box], near)), box)
        cycles: _Figure = 0.0
        for (operand, _), box in loads.items():
            itemsize = operand.dtype.itemsize
            tile, total = self._measure(box)
            once = math.prod(extent.length for extent in box)
            per_element = (once * _PER_LOADED_BYTE + (total - once) * _PER_RELOADED_BYTE) / total
            cycles = cycles + self._work(
                box, per_element * itemsize * self._run_factor(box, itemsize)
            )
            if len(group.users[operand]) > 1:
                self.resident = self.resident + tile * itemsize
        for value in group.outputs:
            loop_box = self._loop_box(group.producer[value])
            box, itemsize = loop_box[: len(value.shape)], value.dtype.itemsize
            stored = value.type.nbytes * _PER_STORED_BYTE * self._run_factor(box, itemsize)
            cuts = [self._counts[e.grid_axis] for e in loop_box[len(box) :] if e.grid_axis >= 0]
            parts = math.prod(cuts)
            cycles = cycles + stored * np.where(parts > 1, 2 * parts + 1, 1)
        return cycles

    def _product(self, op: Op, box: _Box, itemsize: int) -> _Figure:
        hardware = self._hardware
        lanes = hardware.vector_bytes // itemsize
        right = self._operand_box(op, 1)
        right_tile, right_total = self._measure(right)
        columns, depth = self._span(box[-2]), self._span(box[-1])
        rows = self._measure(box)[0] / right_tile
        # Lanes and rows of the register block that an edge leaves idle still take their time.
        panel = hardware.matmul_column_bytes // itemsize
        idle = (
            np.ceil(columns / lanes)
            * lanes
            / columns
            * (1 + lanes / 4 * (columns % panel > 0) / columns)
        )
        idle = idle * (1 + (0.5 + 1.5 * (rows % hardware.matmul_rows > 0)) / rows) * (1 + 6 / depth)
        cycles = self._work(box, idle / (2 * lanes))
        # The right operand is packed. A deep one is packed block by block, for each tile anew.
        is_packed = rows > hardware.matmul_rows
        is_deep = depth > hardware.matmul_depth
        block = right_tile * np.minimum(1, hardware.matmul_depth / depth) + is_deep * rows * columns
        self.resident = self.resident + is_packed * block * itemsize
        repacked = is_deep * (self.tiles * right_tile - right_total) * itemsize * _PER_LOADED_BYTE
        streamed = (
            (1 - is_packed)
            * (self.tiles * right_tile - right_total)
            * itemsize
            * _PER_RELOADED_BYTE
        )
        return (
            cycles
            + self._work(right, is_packed * 3 / lanes)
            + np.maximum(repacked, 0)
            + np.maximum(streamed, 0)
        )
