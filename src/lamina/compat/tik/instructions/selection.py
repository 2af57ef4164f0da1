"""Comparisons, which pack one bit for each element, and the instructions that pick elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lamina import primitives as p
from lamina.compat.tik.chips import REGISTER, UB
from lamina.compat.tik.data import Data, as_data, compute, where
from lamina.compat.tik.expressions import Term, ceiling
from lamina.compat.tik.instructions.sweep import NUMBERS, WORDS, Grid, Sweep, scalar_for
from lamina.compat.tik.machine import Machine
from lamina.compat.tik.program import Step
from lamina.compat.tik.tensors import Scalar, Tensor
from lamina.ir import dtypes

Comparison = Callable[[Data, Data], Data]
COMPARISONS: dict[str, Comparison] = {
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "eq": Data.equals,
    "ne": Data.differs,
}
_REGISTER_BYTES = 16
# For each of vreduce's numbered patterns, a period and the position in it that is kept.
_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}


def bytes_of(step: Step, name: str, value: Any, bits: Term, when: Term = True) -> Tensor:
    """A tensor that holds so many bits, as bytes."""
    tensor = step.tensor(name, value, dtypes.INTEGERS | dtypes.BOOLS, (UB, REGISTER))
    view = tensor.reinterpret_cast_to("uint8")
    step.reaches(view, ceiling(bits, 8), when)
    return view


def read_bits(machine: Machine, tensor: Tensor, positions: Data) -> Data:
    """The lowest bit of a byte comes first."""
    shifts = (positions % 8).to(dtypes.UINT8)
    return ((machine.read(tensor, positions // 8) >> shifts) & 1).differs(0)


def packed(flags: Data) -> Data:
    """Bytes, from each 8 flags along the last axis."""
    *leading, length = flags.shape
    bits = flags.reshape(*leading, length // 8, 8).to(dtypes.INT32)
    return (bits * (1 << np.arange(8, dtype=np.int32))).reduced(p.reduce_sum, -1).to(dtypes.UINT8)


def _compare(sweep: Sweep, dst: Any, flags_of: Callable[[Grid], Data]) -> None:
    target = bytes_of(sweep.step, "dst", dst, sweep.repeats * sweep.lanes, sweep.runs)
    width = sweep.lanes // 8

    @sweep.step.does
    def _(machine: Machine) -> None:
        for grid in sweep.grids(machine, keeps_lanes=True):
            flags = where(grid.valid, flags_of(grid), Data(np.zeros((), bool)))
            exists = None if grid.valid is None else grid.rows < machine.number(sweep.repeats)
            machine.write(target, grid.rows * width + np.arange(width), packed(flags), exists)


def _register(step: Step, size: int = _REGISTER_BYTES) -> Tensor:
    return step.kernel.declare(step.kernel.begin(step.name), "uint8", [size], REGISTER, "cmpmask")


def _comparisons(name: str, compare: Comparison) -> dict[str, Callable[..., Any]]:
    def of_tensors(sweep: Sweep, dst: Any, first: Any, second: Any) -> None:
        a = sweep.operand("src0", first[0], NUMBERS, *first[1:])
        b = sweep.operand("src1", second[0], [a.tensor.type], *second[1:])
        _compare(sweep, dst, lambda grid: compare(grid.read(a), grid.read(b)))

    def older(
        step: Step,
        dst: Any,
        src0: Any,
        src1: Any,
        repeat_times: Any,
        src0_blk_stride: Any,
        src1_blk_stride: Any,
        src0_rep_stride: Any,
        src1_rep_stride: Any,
    ) -> None:
        first = (src0, src0_blk_stride, src0_rep_stride)
        second = (src1, src1_blk_stride, src1_rep_stride)
        of_tensors(Sweep(step, None, repeat_times, [src0]), dst, first, second)

    def newer(
        step: Step,
        dst: Any,
        src0: Any,
        src1: Any,
        repeat_times: Any,
        src0_rep_stride: Any,
        src1_rep_stride: Any,
    ) -> None:
        older(step, dst, src0, src1, repeat_times, 1, 1, src0_rep_stride, src1_rep_stride)

    def with_scalar(
        step: Step,
        dst: Any,
        src: Any,
        scalar: Any,
        repeat_times: Any,
        src_blk_stride: Any,
        src_rep_stride: Any,
    ) -> None:
        sweep = Sweep(step, None, repeat_times, [src])
        a = sweep.operand("src", src, NUMBERS, src_blk_stride, src_rep_stride)
        term = scalar_for(step, scalar, src.type)
        _compare(
            sweep, dst, lambda grid: compare(grid.read(a), grid.machine.number(term, src.type))
        )

    def to_register(
        step: Step, mask: Any, src0: Any, src1: Any, src0_stride: Any, src1_stride: Any
    ) -> Tensor:
        sweep = Sweep(step, mask, 1, [src0])
        register = _register(step)
        of_tensors(sweep, register, (src0, src0_stride, 0), (src1, src1_stride, 0))
        return register

    forms = {"vcmpv": older, "vec_cmpv": newer, "vcmpvs": with_scalar, "vcmp": to_register}
    return {f"{prefix}_{name}": form for prefix, form in forms.items()}  # type: ignore[misc]


def _mov_cmpmask_to_tensor(step: Step, dst: Any, src_cmpmask: Any) -> None:
    target = bytes_of(step, "dst", dst, 8 * _REGISTER_BYTES)
    source = bytes_of(step, "src", src_cmpmask, 8 * _REGISTER_BYTES)
    places = np.arange(_REGISTER_BYTES)
    step.does(lambda machine: machine.write(target, places, machine.read(source, places)))


def _mov_tensor_to_cmpmask(step: Step, src: Any) -> Tensor:
    register = _register(step)
    _mov_cmpmask_to_tensor(step, register, src)
    return register


def _vsel(
    step: Step,
    mask: Any,
    mode: int,
    dst: Any,
    sel: Any,
    src0: Any,
    src1: Any,
    repeat_times: Any,
    dst_blk_stride: Any,
    src0_blk_stride: Any,
    src1_blk_stride: Any,
    dst_rep_stride: Any = 0,
    src0_rep_stride: Any = 0,
    src1_rep_stride: Any = 0,
) -> None:
    """In mode 0 every repeat uses the same bits. In mode 1 `src1` is a scalar."""
    sweep = Sweep(step, mask, repeat_times, [dst])
    advance = sweep.lanes if step.choice("mode", mode, [0, 1, 2]) else 0
    target = sweep.operand("dst", dst, WORDS, dst_blk_stride, dst_rep_stride)
    sources = [sweep.operand("src0", src0, [dst.type], src0_blk_stride, src0_rep_stride)]
    term = scalar_for(step, src1, dst.type) if mode == 1 else 0
    if mode != 1:
        sources.append(sweep.operand("src1", src1, [dst.type], src1_blk_stride, src1_rep_stride))
    bits = bytes_of(step, "sel", sel, (sweep.repeats - 1) * advance + sweep.reach, sweep.runs)

    def function(grid: Grid, chosen: Data, other: Data | None = None) -> Data:
        flags = read_bits(grid.machine, bits, grid.rows * advance + grid.lanes)
        return where(flags, chosen, other or grid.machine.number(term, dst.type))

    sweep.maps(target, sources, function)


def _vec_sel(
    step: Step,
    mask: Any,
    mode: int,
    dst: Any,
    sel: Any,
    src0: Any,
    src1: Any,
    repeat_times: Any,
    dst_rep_stride: Any = 0,
    src0_rep_stride: Any = 0,
    src1_rep_stride: Any = 0,
) -> None:
    strides = (1, 1, 1, dst_rep_stride, src0_rep_stride, src1_rep_stride)
    _vsel(step, mask, mode, dst, sel, src0, src1, repeat_times, *strides)


def _vreduce(
    step: Step,
    mask: Any,
    dst: Any,
    src0: Any,
    src1_pattern: Any,
    repeat_times: Any,
    src0_blk_stride: Any,
    src0_rep_stride: Any,
    src1_rep_stride: Any,
    stride_unit: int = 0,
    rsvd_scalar: Scalar | None = None,
    mask_mode: str = "normal",
) -> None:
    """Packs the chosen elements together. Only in counter mode does the mask matter."""
    is_counted = mask_mode == "counter"
    sweep = Sweep(step, mask if is_counted else None, repeat_times, [src0], mask_mode, stride_unit)
    source = sweep.operand("src0", src0, WORDS, src0_blk_stride, src0_rep_stride)
    step.aligned(step.tensor("dst", dst, [src0.type]))
    if isinstance(src1_pattern, Tensor):
        stride = step.count("src1_rep_stride", src1_rep_stride, 0, 255)
        advance = sweep.lanes * (stride > 0) if is_counted else stride * 256
        bits = bytes_of(step, "src1_pattern", src1_pattern, (sweep.repeats - 1) * advance + 1)
    else:
        period, kept = _PATTERNS[step.choice("src1_pattern", src1_pattern, _PATTERNS)]
    if rsvd_scalar is not None:
        step.tensor("dst", rsvd_scalar.place, dtypes.INTEGERS, [REGISTER])

    @step.does
    def _(machine: Machine) -> None:
        total = as_data(0)
        for grid in sweep.grids(machine, keeps_lanes=True):
            if isinstance(src1_pattern, Tensor):
                flags = read_bits(machine, bits, grid.rows * machine.number(advance) + grid.lanes)
            else:
                flags = Data(grid.lanes % period == kept)
            size = grid.rows.shape[0] * len(grid.lanes)
            flags = where(grid.takes_part(), flags, Data(np.zeros((), bool))).reshape(size)
            counts = flags.to(dtypes.INT64)
            total = counts.reduced(p.reduce_sum, 0)
            end = machine.number(dst.offset) + total
            problem = f"this reaches element {{}} of {dst.name}, but it has {dst.capacity}"
            machine.require(end <= dst.capacity, problem, lambda end=end: end - 1)  # type: ignore[misc]
            places = compute(p.cumsum, counts, axis=0) - 1
            machine.write(dst, places, grid.read(source).reshape(size), flags)
        if rsvd_scalar is not None:
            machine.write(rsvd_scalar.place, 0, total.to(rsvd_scalar.type))


def _vgather(
    step: Step,
    mask: Any,
    dst: Any,
    src: Any,
    src_offset: Any,
    repeat_times: Any,
    dst_rep_stride: Any,
    base_addr: Any = 0,
    stride_unit: int = 0,
    mask_mode: str = "normal",
) -> None:
    """The offsets count bytes, and lie one after another."""
    sweep = Sweep(step, mask, repeat_times, [dst], mask_mode, stride_unit)
    target = sweep.operand("dst", dst, WORDS, 1, dst_rep_stride)
    step.tensor("src", src, [dst.type])
    offsets = sweep.operand(
        "src_offset", src_offset, [dtypes.INT32, dtypes.UINT32], 1, sweep.lanes // 8
    )
    base, width = step.count("base_addr", base_addr, 0, 2**32 - 1), dst.type.itemsize
    problem = f"the offset {{}} is not where an element of {src.name} starts"

    def function(grid: Grid, distances: Data) -> Data:
        machine = grid.machine
        address = where(grid.valid, distances.to(dtypes.INT64) + machine.number(base), 0)
        index = address // width
        is_inside = (index >= 0) & (index < machine.number(src.capacity - src.offset))
        machine.require(is_inside & (address % width).equals(0), problem, lambda: address)
        return machine.read(src, index)

    sweep.maps(target, [offsets], function)


INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    "mov_cmpmask_to_tensor": _mov_cmpmask_to_tensor,
    "mov_tensor_to_cmpmask": _mov_tensor_to_cmpmask,
    "vec_sel": _vec_sel,
    "vgather": _vgather,
    "vreduce": _vreduce,
    "vsel": _vsel,
    **{
        name: form
        for suffix, compare in COMPARISONS.items()
        for name, form in _comparisons(suffix, compare).items()
    },
}
