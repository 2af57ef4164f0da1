"""Moves between buffers, and transposes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import primitives as p
from lamina.compat.tik.chips import BLOCK_BYTES, GM, L0C, L1, MOST_REPEATS, UB
from lamina.compat.tik.data import Data, compute, concatenate
from lamina.compat.tik.expressions import Expr, Term, ceiling, combine
from lamina.compat.tik.graph import apply
from lamina.compat.tik.instructions.arithmetic import relu as positive_part
from lamina.compat.tik.instructions.conversion import dequantiser
from lamina.compat.tik.machine import Machine
from lamina.compat.tik.program import Step
from lamina.compat.tik.tensors import Tensor
from lamina.ir import dtypes

FRACTAL = 256
"""The elements of a 16 x 16 tile."""
_MOST_BURSTS = 4095
_DESTINATIONS = {GM: (UB, L1), UB: (GM, UB, L1, L0C), L1: (UB, GM), L0C: (UB,)}
_HALVES = frozenset({dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.INT16, dtypes.UINT16})
_BYTES = frozenset({dtypes.INT8, dtypes.UINT8})


class Bursts(NamedTuple):
    """`count` runs of `length` elements. Each of the pitches is from start to start."""

    count: Term
    length: Term
    dst_pitch: Term
    src_pitch: Term
    may_repeat: bool = False
    """Whether a pitch can be 0. The length is then a Python integer."""


def copy_bursts(
    step: Step,
    dst: Tensor,
    src: Tensor,
    bursts: Bursts,
    convert: Callable[[Machine, Data], Data] = lambda machine, values: values,
) -> None:
    """Let the step mean this move. A last block may reach past the end of global memory."""
    moves, adds = bursts.count * bursts.length > 0, step.kernel.adds_atomically and dst.scope == GM
    for tensor, pitch in ((dst, bursts.dst_pitch), (src, bursts.src_pitch)):
        slack = tensor.per_block - 1 if tensor.scope == GM else 0
        step.reaches(tensor, (bursts.count - 1) * pitch + bursts.length, moves, slack)
        if tensor.scope != GM:
            step.aligned(tensor, moves)
    apart = [
        ceiling(tensor.capacity, tensor.per_block) * tensor.per_block
        for tensor, pitch in ((dst, bursts.dst_pitch), (src, bursts.src_pitch))
        if not bursts.may_repeat or (pitch > 0) is True
    ]
    most = min(apart) if apart else _MOST_BURSTS * bursts.length

    @step.does
    def _(machine: Machine) -> None:
        count, length, dst_pitch, src_pitch = map(machine.number, bursts[:4])
        machine.require_written(count * length, "the length")
        if length.known is not None:
            rows, exists = repeats_of(count, most // max(int(length.known), 1))
            columns = Data(np.arange(min(int(length.known), most)))
        elif (bursts.count == 1) is True:
            rows, columns = Data(np.zeros((1, 1), int)), Data(np.arange(most))
            exists = columns < length
        else:
            places, divisor = np.arange(most), compute(p.maximum, length, 1)
            rows, columns, exists = places // divisor, places % divisor, count * length > places
        if 0 not in rows.shape + columns.shape:
            values = convert(machine, machine.read(src, rows * src_pitch + columns))
            machine.write(dst, rows * dst_pitch + columns, values, exists, adds)


def repeats_of(count: Data, most: int) -> tuple[Data, Data | None]:
    """A column of the numbers below `count`. If that is not known yet, also which of them are."""
    if count.known is not None:
        return Data(np.arange(min(int(count.known), most)).reshape(-1, 1)), None
    rows = Data(np.arange(most).reshape(-1, 1))
    return rows, rows < count


def _tensor_mov(
    step: Step,
    dst: Any,
    src: Any,
    block_mode: str,
    nburst: Any,
    burst_len: Any,
    dst_stride: Any,
    src_stride: Any,
    deqscale: Any = None,
    sid_store_mode: int = 0,
    relu: bool = False,
) -> None:
    """Strides are gaps. Lengths count blocks, but L0C counts tiles ("m") or rows of one ("v")."""
    step.tensor("src", src, scopes=_DESTINATIONS)
    step.tensor("dst", dst, scopes=_DESTINATIONS[src.scope])
    step.choice("block_mode", block_mode, ["", "m", "v"])
    step.choice("sid_store_mode", sid_store_mode, [0])
    count, length = (
        step.count("nburst", nburst, 1, _MOST_BURSTS),
        step.count("burst", burst_len, 1, 65535),
    )
    dst_gap = step.count("dst_stride", dst_stride, 0, 65535)
    src_gap = step.count("src_stride", src_stride, 0, 65535)
    if L0C not in (dst.scope, src.scope):
        if src.type != dst.type:
            dst, src = _as_one_type(dst, src)
        pitches = ((length + gap) * src.per_block for gap in (dst_gap, src_gap))
        copy_bursts(step, dst, src, Bursts(count, length * src.per_block, *pitches))
        return
    unit = 16 if block_mode == "v" else FRACTAL
    pitches = (
        length * unit + gap * (unit if tensor.scope == L0C else tensor.per_block)
        for tensor, gap in ((dst, dst_gap), (src, src_gap))
    )
    convert = leaving_cube(step, dst, src, deqscale)

    def finish(machine: Machine, values: Data) -> Data:
        return positive_part(convert(machine, values)) if relu else convert(machine, values)

    copy_bursts(step, dst, src, Bursts(count, length * unit, *pitches), finish)


def _as_one_type(dst: Tensor, src: Tensor) -> tuple[Tensor, Tensor]:
    """A move copies bytes, whatever the tensors were declared to hold."""
    if src.type.itemsize <= dst.type.itemsize:
        return dst.reinterpret_cast_to(src.dtype), src
    return dst, src.reinterpret_cast_to(dst.dtype)


def leaving_cube(
    step: Step, dst: Tensor, src: Tensor, scale: Any
) -> Callable[[Machine, Data], Data]:
    """The conversion on the way out of L0C, or into it."""
    if (src.type, dst.type) == (dtypes.INT32, dtypes.FLOAT16):
        return dequantiser(step, scale)
    if src.type != dst.type and not {src.type, dst.type} <= dtypes.FLOATS:
        raise step.refuse(f"there is no conversion from {src.dtype} to {dst.dtype} on this path")
    return lambda machine, values: values.to(dst.type)


def _data_move(
    step: Step,
    dst: Any,
    src: Any,
    sid: Any,
    nburst: Any,
    burst: Any,
    src_stride: Any,
    dst_stride: Any,
    *extended: Any,
) -> None:
    step.count("sid", sid, 0, 15)
    _tensor_mov(step, dst, src, "m", nburst, burst, dst_stride, src_stride)


def _data_move_pad(
    step: Step, dst: Any, src: Any, nburst: Any, burst: Any, dst_gap: Any, src_gap: Any
) -> None:
    """`burst` counts bytes, as does the gap in global memory. In UB each run takes whole blocks."""
    step.tensor("src", src, scopes=(GM, UB))
    step.tensor("dst", dst, [src.type], (UB,) if src.scope == GM else (GM,))
    size, width = step.count("burst", burst, 1, 2**21 - 1), src.type.itemsize
    step.require(size % width == 0, "burst is {} bytes, which splits an element", size)
    gaps = (
        step.count("dst_gap", dst_gap, 0, 2**32 - 1),
        step.count("src_gap", src_gap, 0, 2**32 - 1),
    )
    pitches = (
        (size + gap) // width if x.scope == GM else (ceiling(size, BLOCK_BYTES) + gap) * x.per_block
        for x, gap in zip((dst, src), gaps, strict=True)
    )
    copy_bursts(
        step,
        dst,
        src,
        Bursts(step.count("nburst", nburst, 1, _MOST_BURSTS), size // width, *pitches),
    )


def _vec_trans(
    step: Step, dst: Any, src: Any, repeat_times: Any, dst_rep_stride: Any, src_rep_stride: Any
) -> None:
    """Transposes 16 x 16 tiles. The strides count tiles."""
    step.tensor("dst", dst, _HALVES)
    step.tensor("src", src, [dst.type])
    count = step.count("repeat_times", repeat_times, 1, _MOST_BURSTS)
    dst_pitch = step.count("dst_rep_stride", dst_rep_stride, 0, _MOST_BURSTS) * FRACTAL
    src_pitch = step.count("src_rep_stride", src_rep_stride, 0, _MOST_BURSTS) * FRACTAL
    copy_bursts(
        step, dst, src, Bursts(count, FRACTAL, dst_pitch, src_pitch, True), transposed_tiles
    )


def transposed_tiles(machine: Machine, tiles: Data) -> Data:
    """Each row holds one tile."""
    return tiles.reshape(tiles.shape[0], 16, 16).transpose(0, 2, 1).reshape(*tiles.shape)


def _vtranspose(step: Step, dst: Any, src: Any) -> None:
    _vec_trans(step, dst, src, 1, 1, 1)


def _rows(step: Step, name: str, tensors: Any, types: Any, count: Term, stride: Term) -> None:
    if not isinstance(tensors, list | tuple) or len(tensors) != 16:
        raise step.refuse(f"{name}_list must be a list of 16 tensors")
    for each in tensors:
        step.aligned(step.tensor(name, each, types))
        last = combine("maximum", count - 1, 1) * stride
        step.reaches(each, (last + 1) * each.per_block, count > 0)


def _vec_trans_scatter(
    step: Step,
    dst_high_half: bool,
    src_high_half: bool,
    dst_list: Sequence[Tensor],
    src_list: Sequence[Tensor],
    repeat_times: Any,
    dst_rep_stride: Any,
    src_rep_stride: Any,
) -> None:
    """Transposes 16 blocks from anywhere. A lone repeat is already one stride along."""
    count = step.count("repeat_times", repeat_times, 1, MOST_REPEATS)
    dst_stride = step.count("dst_rep_stride", dst_rep_stride, 0, 65535)
    src_stride = step.count("src_rep_stride", src_rep_stride, 0, 65535)
    _rows(
        step, "src", src_list, _HALVES | _BYTES | {dtypes.FLOAT32, dtypes.INT32}, count, src_stride
    )
    first = src_list[0]
    _rows(step, "dst", dst_list, [first.type], count, dst_stride)
    width, has_halves = min(first.per_block, 16), first.type in _BYTES
    most = MOST_REPEATS
    if not isinstance(src_stride, Expr) and src_stride:
        most = min(most, first.capacity // (src_stride * first.per_block) + 1)

    @step.does
    def _(machine: Machine) -> None:
        rows, exists = repeats_of(machine.number(count), most)
        if not rows.shape[0]:
            return
        rows = rows + machine.number(count == 1)

        def places(stride: Term, is_high: bool) -> Data:
            within = np.arange(width) + 16 * (has_halves and bool(is_high))
            return rows * machine.number(stride * first.per_block) + within

        read, written = places(src_stride, src_high_half), places(dst_stride, dst_high_half)
        blocks = [machine.read(each, read).reshape(*read.shape, 1) for each in src_list]
        turned = concatenate(blocks, 2).reshape(rows.shape[0], 16, width)
        for at, tensor in enumerate(dst_list):
            machine.write(tensor, written, _row(turned, at), exists)


def _row(blocks: Data, at: int) -> Data:
    repeats, _, width = blocks.shape
    window = {"starts": (0, at, 0), "sizes": (repeats, 1, width), "steps": (1, 1, 1)}
    return blocks.moved(lambda raw: apply(p.slice, raw, **window)).reshape(repeats, width)


INSTRUCTIONS: dict[str, Callable[..., None]] = {
    "data_move": _data_move,
    "data_move_pad": _data_move_pad,
    "tensor_mov": _tensor_mov,
    "vec_trans": _vec_trans,
    "vec_trans_scatter": _vec_trans_scatter,
    "vnchwconv": _vec_trans_scatter,
    "vtranspose": _vtranspose,
}
