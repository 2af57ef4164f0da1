"""Masks, repeats and strides: which elements a vector instruction visits.

One repeat covers 8 blocks of 32 bytes. Block b of repeat r starts `r * repeat stride + b * block
stride` blocks after the operand's start. A lane is an element's position within its repeat.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina.compat.tik.chips import BLOCK_BYTES, MOST_REPEATS, REPEAT_BYTES
from lamina.compat.tik.data import Data, concatenate
from lamina.compat.tik.expressions import Expr, Term, ceiling, combine, difference
from lamina.compat.tik.machine import Machine
from lamina.compat.tik.program import Step
from lamina.compat.tik.tensors import Tensor, whole_number
from lamina.ir import Array, DType, dtypes

FLOATS = frozenset({dtypes.FLOAT16, dtypes.FLOAT32})
NUMBERS = FLOATS | {dtypes.INT16, dtypes.INT32}
WORDS = NUMBERS | {dtypes.UINT16, dtypes.UINT32, dtypes.BFLOAT16}


class Operand(NamedTuple):
    """A tensor and its strides, in blocks."""

    tensor: Tensor
    block_stride: Term
    repeat_stride: Term


class Grid(NamedTuple):
    """Some repeats of a running instruction. What it reads and writes is (repeats, lanes)."""

    machine: Machine
    rows: Data
    """A column of the repeats' numbers."""
    lanes: Array
    valid: Data | None
    """Which elements take part, unless all do."""

    def offsets(self, operand: Operand) -> Data:
        per_block, number = operand.tensor.per_block, self.machine.number
        blocks, within = np.divmod(self.lanes, per_block)
        along = number(operand.block_stride * per_block) * blocks + within
        return self.rows * number(operand.repeat_stride * per_block) + along

    def read(self, operand: Operand) -> Data:
        return self.machine.read(operand.tensor, self.offsets(operand))

    def write(self, operand: Operand, values: Data) -> None:
        self.machine.write(operand.tensor, self.offsets(operand), values, self.valid)

    def takes_part(self) -> Data:
        """For each element."""
        everywhere = Data(np.ones((), bool)) if self.valid is None else self.valid
        return everywhere.spread((self.rows.shape[0], len(self.lanes)))


class Sweep:
    """The mask and the repeats of one instruction. A mask of None has every lane."""

    def __init__(
        self,
        step: Step,
        mask: Any,
        repeat_times: Any,
        tensors: Sequence[Any],
        mask_mode: str = "normal",
        stride_unit: int = 0,
        most_repeats: int = MOST_REPEATS,
    ) -> None:
        step.choice("stride_unit", stride_unit, [0])
        widths = [each.type.itemsize for each in tensors if isinstance(each, Tensor)]
        self.step, self.lanes = step, REPEAT_BYTES // max(widths, default=2)
        self.operands: list[Operand] = []
        self._bits: list[Term] = []
        """The low and high words of a bit-wise mask."""
        self._total: Term | None = None
        """In counter mode, the number of elements in all repeats."""
        self._most = most_repeats
        self._widest_stride = 255 if most_repeats == MOST_REPEATS else 65535
        if step.choice("mask_mode", mask_mode, ["normal", "counter"]) == "counter":
            self._total = step.count("mask", mask, 1, 2**32 - 1)
            self.repeats, self._most = ceiling(self._total, self.lanes), 4096
            self.reach: Term = self.lanes
            """One more than the last lane in use."""
            return
        self.repeats = step.count("repeat_times", repeat_times, 1, most_repeats)
        if isinstance(mask, list | tuple):
            self.reach = self._bit_mask(mask)
        else:
            self.reach = step.count("mask", self.lanes if mask is None else mask, 1, self.lanes)

    def _bit_mask(self, mask: Sequence[Any]) -> Term:
        step = self.step
        if len(mask) != 2:
            raise step.refuse(f"a bit-wise mask is [high, low], but this has {len(mask)} parts")
        high, low = (step.term(whole_number(each, "a mask")) for each in mask)
        if any(not isinstance(each, Expr) and not 0 <= each < 2**64 for each in (high, low)):
            raise step.refuse("each word of a bit-wise mask must be from 0 to 2**64 - 1")
        self._bits = [low, high]
        upper = combine("bit_length", high)
        reach = combine("maximum", combine("bit_length", low), (upper + 64) * (upper > 0))
        step.require(reach <= self.lanes, f"the mask sets bit {{}} of {self.lanes}", reach - 1)
        step.require(isinstance(reach, Expr) or reach > 0, "the mask sets no bit")
        return reach

    @property
    def runs(self) -> Term:
        """Whether it visits anything."""
        return self.repeats * self.reach > 0

    def operand(
        self, name: str, value: Any, types: Collection[DType], block_stride: Any, repeat_stride: Any
    ) -> Operand:
        """Check a tensor that is swept."""
        step = self.step
        tensor = step.tensor(name, value, types)
        block = step.count(f"{name}_blk_stride", block_stride, 0, 65535)
        repeat = step.count(f"{name}_rep_stride", repeat_stride, 0, self._widest_stride)
        step.aligned(tensor, self.runs)
        reach = self.reach
        if self._total is not None:
            reach = self._total - (self.repeats - 1) * self.lanes
        last = (self.repeats - 1) * repeat + (reach - 1) // tensor.per_block * block
        step.reaches(tensor, (last + 1) * tensor.per_block, self.runs)
        self.operands.append(Operand(tensor, block, repeat))
        return self.operands[-1]

    def _rows(self, machine: Machine) -> tuple[Data, Data | None]:
        """If the number of repeats is not known yet, as many as the operands have room for."""
        repeats = machine.number(self.repeats)
        machine.require_written(repeats, "the number of repeats")
        if repeats.known is not None:
            return Data(np.arange(min(int(repeats.known), self._most)).reshape(-1, 1)), None
        rooms = [
            ceiling(tensor.capacity, stride * tensor.per_block)
            for tensor, _, stride in self.operands
            if isinstance(stride, int) and stride
        ]
        rows = Data(np.arange(min([self._most, *rooms])).reshape(-1, 1))
        return rows, rows < repeats

    def _enabled(self, machine: Machine, rows: Data) -> Data:
        lanes = np.arange(self.lanes)
        if self._total is not None:
            return rows * self.lanes + lanes < machine.number(self._total)
        if not self._bits:
            return machine.number(self.reach) > lanes
        places = np.arange(min(self.lanes, 64))
        words = self._bits[: ceiling(self.lanes, 64)]
        return concatenate([(machine.number(each) >> places) & 1 for each in words], 0).differs(0)

    def grids(self, machine: Machine, keeps_lanes: bool = False) -> Iterator[Grid]:
        """All repeats at once: one grid, or none if there is nothing to do."""
        rows, exists = self._rows(machine)
        yield from self._grids(machine, rows, exists, keeps_lanes)

    def _grids(
        self, machine: Machine, rows: Data, exists: Data | None, keeps_lanes: bool = False
    ) -> Iterator[Grid]:
        lanes, enabled = np.arange(self.lanes), self._enabled(machine, rows)
        machine.require_written(enabled, "the mask")
        known = enabled.known
        if not rows.shape[0] or (known is not None and not known.any()):
            return
        if known is not None and (known.all() or (known.ndim == 1 and not keeps_lanes)):
            yield Grid(machine, rows, lanes if known.all() else lanes[known], exists)
        else:
            yield Grid(machine, rows, lanes, enabled if exists is None else enabled & exists)

    def maps(self, dst: Operand, sources: Sequence[Operand], function: Callable[..., Data]) -> None:
        """Let the step mean `dst = function(grid, *sources)`, one repeat after another."""
        is_chained = any(self._feeds(dst, source) for source in sources)
        if any(self._overlaps_in_part(dst, source) for source in sources):
            self.step.warn(
                f"within one repeat, the source and the destination overlap in part of "
                f"{dst.tensor.name}. A card needs them to be the same blocks, or apart"
            )

        def run(grids: Iterator[Grid]) -> None:
            for grid in grids:
                grid.write(dst, function(grid, *map(grid.read, sources)))

        @self.step.does
        def _(machine: Machine) -> None:
            if not is_chained:
                run(self.grids(machine))
                return
            machine.loop(
                machine.number(0),
                machine.number(self.repeats),
                [dst.tensor.buffer],
                lambda row: run(self._grids(machine, row.reshape(1, 1), None)),
                weight=8,
            )

    def _blocks(self, dst: Operand, source: Operand) -> tuple[Array, Array] | None:
        """By repeat, the blocks of one buffer that may be written and read; None if computed."""
        starts = [each.tensor.offset * each.tensor.type.itemsize for each in (source, dst)]
        shift = difference(*starts) // BLOCK_BYTES
        if any(isinstance(each, Expr) for each in (shift, *dst[1:], *source[1:])):
            return None
        rows = np.arange(self._most if isinstance(self.repeats, Expr) else self.repeats)[:, None]
        reach = self.lanes if isinstance(self.reach, Expr) else self.reach
        written, read = (
            start + rows * repeat + np.arange(ceiling(reach, tensor.per_block)) * block
            for start, (tensor, block, repeat) in ((0, dst), (shift, source))
        )
        return written, read

    def _overlaps_in_part(self, dst: Operand, source: Operand) -> bool:
        """Whether the first repeat surely writes a block that it reads for other lanes."""
        is_alike = (
            dst.tensor.buffer is source.tensor.buffer and dst.tensor.type == source.tensor.type
        )
        is_known = not (self._bits or self._total is not None or isinstance(self.reach, Expr))
        found = self._blocks(dst, source) if is_alike and is_known else None
        if found is None:
            return False
        written, read = (each[0] for each in found)
        return bool(np.isin(read[read != written], written).any())

    def _feeds(self, dst: Operand, source: Operand) -> bool:
        """Whether a repeat may read a block that an earlier one wrote."""
        if dst.tensor.buffer is not source.tensor.buffer or (self.repeats == 1) is True:
            return False
        if (visited := self._blocks(dst, source)) is None:
            return True
        written, read = visited
        rows = np.arange(len(written))[:, None]
        blocks, first = np.unique(written, return_index=True)
        found = np.searchsorted(blocks, read).clip(max=len(blocks) - 1)
        return bool(((blocks[found] == read) & (first[found] // written.shape[1] < rows)).any())


def scalar_for(step: Step, value: Any, dtype: DType) -> Term:
    """A scalar operand that meets a tensor of `dtype`."""
    term = step.term(value)
    if dtype in dtypes.INTEGERS and isinstance(term, float) and not term.is_integer():
        raise step.refuse(f"the scalar is {term}, but the tensor is {dtype}")
    bits = 8 * dtype.itemsize  # Kernels write patterns of bits with either sign.
    if (
        dtype in dtypes.INTEGERS
        and not isinstance(term, Expr)
        and not -(2**bits) // 2 <= term < 2**bits
    ):
        raise step.refuse(f"the scalar {term} does not fit in {dtype}")
    if dtype == dtypes.FLOAT16 and not isinstance(term, Expr) and 65520 <= abs(term) < np.inf:
        raise step.refuse(f"the scalar {term} is too large for float16", "stay within 65504")
    return term
