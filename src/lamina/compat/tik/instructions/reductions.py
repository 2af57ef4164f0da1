"""Sums and extremes: of pairs, of blocks, of repeats, and of all repeats together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lamina import primitives as p
from lamina.compat.tik.data import Data, concatenate, unsigned, where
from lamina.compat.tik.expressions import difference
from lamina.compat.tik.instructions.sweep import FLOATS, Grid, Operand, Sweep
from lamina.compat.tik.machine import Machine
from lamina.compat.tik.program import Step
from lamina.ir import Primitive, dtypes
from lamina.primitives.reduction import neutral_element

REDUCTIONS = {"add": p.reduce_sum, "max": p.reduce_max, "min": p.reduce_min}
_MOST_REPEATS_IN_ALL = 4095


def _elements(grid: Grid, source: Operand, reduction: Primitive) -> Data:
    return where(grid.valid, grid.read(source), neutral_element(reduction, source.tensor.type))


def _with_position(values: Data, positions: Any, is_valid: Data, reduction: Primitive) -> Data:
    """Each row's extreme, then the position of its first one as the bits of an integer."""
    best = values.reduced(reduction, 1).reshape(values.shape[0], 1)
    is_best = is_valid & (values.equals(best) | values.differs(values))
    first = where(is_best, positions, 2**31).reduced(p.reduce_min, 1).reshape(*best.shape)
    return concatenate([best, first.to(unsigned(best.dtype.itemsize)).bits_as(best.dtype)], 1)


def _within_repeats(reduction: Primitive, part: str) -> Callable[..., None]:
    """`dst_rep_stride` counts the results of one repeat."""

    def instruction(
        step: Step,
        mask: Any,
        dst: Any,
        src: Any,
        repeat_times: Any,
        dst_rep_stride: Any,
        src_blk_stride: Any,
        src_rep_stride: Any,
        stride_unit: int = 0,
        mask_mode: str = "normal",
    ) -> None:
        sweep = Sweep(step, mask, repeat_times, [src], mask_mode, stride_unit)
        source = sweep.operand("src", src, FLOATS, src_blk_stride, src_rep_stride)
        step.tensor("dst", dst, [src.type])
        group = {"repeat": sweep.lanes, "block": src.per_block, "pair": 2}[part]
        has_position = part == "repeat" and reduction is not p.reduce_sum
        groups = sweep.lanes // group
        width = 2 if has_position else groups
        stride = step.count("dst_rep_stride", dst_rep_stride, 0, 65535) * width
        last = 2 if has_position else (sweep.reach - 1) // group + 1
        step.reaches(dst, (sweep.repeats - 1) * stride + last, sweep.runs)

        @step.does
        def _(machine: Machine) -> None:
            for grid in sweep.grids(machine, keeps_lanes=groups > 1):
                values = _elements(grid, source, reduction)
                shape = (values.shape[0], groups, len(grid.lanes) // groups)
                if has_position:
                    results = _with_position(values, grid.lanes, grid.takes_part(), reduction)
                else:
                    results = values.reshape(*shape).reduced(reduction, 2)
                used = grid.takes_part().reshape(*shape).to(dtypes.INT32).reduced(p.reduce_max, 2)
                places = grid.rows * machine.number(stride) + np.arange(width)
                machine.write(dst, places, results, None if grid.valid is None else used > 0)

    return instruction


def _over_repeats(reduction: Primitive) -> Callable[..., None]:
    def instruction(
        step: Step,
        mask: Any,
        dst: Any,
        src: Any,
        work_tensor: Any,
        repeat_times: Any,
        src_rep_stride: Any,
        cal_index: bool = False,
    ) -> None:
        sweep = Sweep(step, mask, repeat_times, [src], most_repeats=_MOST_REPEATS_IN_ALL)
        source = sweep.operand("src", src, FLOATS, 1, src_rep_stride)
        is_sum = reduction is p.reduce_sum
        step.choice("cal_index", cal_index, [False] if is_sum else [False, True])
        step.reaches(step.tensor("dst", dst, [src.type]), 1 + cal_index)
        step.tensor("work_tensor", work_tensor, [src.type])
        step.reaches(work_tensor, sweep.repeats * (1 if is_sum else 2))
        is_in_source = work_tensor.buffer is src.buffer
        if is_in_source and (difference(work_tensor.offset, src.offset) == 0) is True:
            step.warn("work_tensor is the source, which a card overwrites. Declare one of its own")

        @step.does
        def _(machine: Machine) -> None:
            for grid in sweep.grids(machine):
                row = (1, grid.rows.shape[0] * len(grid.lanes))
                values = _elements(grid, source, reduction).reshape(*row)
                if cal_index:
                    positions = (grid.rows * sweep.lanes + grid.lanes).reshape(*row)
                    is_valid = grid.takes_part().reshape(*row)
                    results = _with_position(values, positions, is_valid, reduction).reshape(2)
                else:
                    results = values.reduced(reduction, 1)
                runs = None if grid.valid is None else machine.number(sweep.runs, dtypes.BOOL)
                machine.write(dst, np.arange(1 + cal_index), results, runs)

    return instruction


INSTRUCTIONS: dict[str, Callable[..., None]] = {
    "vcpadd": _within_repeats(p.reduce_sum, "pair"),
    **{f"vc{name}": _within_repeats(each, "repeat") for name, each in REDUCTIONS.items()},
    **{f"vcg{name}": _within_repeats(each, "block") for name, each in REDUCTIONS.items()},
    **{f"vec_reduce_{name}": _over_repeats(each) for name, each in REDUCTIONS.items()},
}
