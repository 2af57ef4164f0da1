"""Conversions between dtypes, with their rounding modes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lamina import primitives as p
from lamina.compat.tik.data import Data, compute, unsigned, where
from lamina.compat.tik.instructions.sweep import Grid, Sweep
from lamina.compat.tik.machine import Machine
from lamina.compat.tik.program import Step
from lamina.compat.tik.tensors import Tensor
from lamina.ir import DType, dtypes

# From each dtype, the dtypes to which some chip converts it.
_TARGETS = {
    "float32": "float16 bfloat16 float32 int16 int32 int64",
    "float16": "float32 int8 uint8 int16 int32",
    "bfloat16": "float32 int32",
    "int8": "float16",
    "uint8": "float16",
    "int16": "float16 float32",
    "int32": "float16 float32 int64",
    "int64": "float32 int32",
}
_SYNONYMS = {"": "round", "none": "round", "ceiling": "ceil", None: "round"}


def _half_away_from_zero(x: Data) -> Data:
    whole = compute(p.trunc, x)
    return where(compute(p.absolute, x - whole) >= 0.5, whole + compute(p.sign, x), whole)


_TO_WHOLE: dict[str, Callable[[Data], Data]] = {
    "round": partial(compute, p.rint),
    "floor": partial(compute, p.floor),
    "ceil": partial(compute, p.ceil),
    "to-zero": partial(compute, p.trunc),
    "away-zero": _half_away_from_zero,
}


def _to_fewer_digits(x: Data, dtype: DType, mode: str) -> Data:
    """Rounds to nearest, then steps through the bits, whose order is that of the magnitudes."""
    nearest, exact = x.to(dtype), x.to(dtypes.FLOAT64)
    if mode == "round":
        return nearest
    word = unsigned(dtype.itemsize)
    size, rounded = (compute(p.absolute, each.to(dtypes.FLOAT64)) for each in (x, nearest))
    inward = nearest.bits_as(word) - (rounded > size).to(word)
    is_inexact = (rounded > size) | (rounded < size)
    if mode == "odd":
        return (inward | is_inexact.to(word)).bits_as(dtype)
    if mode == "away-zero":
        ends = [compute(p.absolute, (inward + n).bits_as(dtype).to(exact.dtype)) for n in (0, 1)]
        return where((size * 2).equals(ends[0] + ends[1]), (inward + 1).bits_as(dtype), nearest)
    if mode != "to-zero":
        inward = inward + (is_inexact & (exact < 0 if mode == "floor" else exact > 0)).to(word)
    return inward.bits_as(dtype)


def converter(step: Step, source: DType, dtype: DType, round_mode: Any) -> Callable[[Data], Data]:
    """Checks a conversion, and returns it. One to integers saturates."""
    targets = _TARGETS.get(source.name, "").split()
    if dtype.name not in targets:
        fix = f"{source} converts to {', '.join(targets)}" if targets else ""
        raise step.refuse(f"there is no conversion from {source} to {dtype}", fix)
    is_to_whole = source in dtypes.FLOATS and (dtype in dtypes.INTEGERS or dtype == source)
    is_exact = not is_to_whole and (dtype.itemsize > source.itemsize or dtype in dtypes.INTEGERS)
    modes = ["", "none"] if is_exact else ["", "none", "ceiling", *_TO_WHOLE]
    if (source, dtype) == (dtypes.FLOAT32, dtypes.FLOAT16):
        modes.append("odd")
    mode = step.choice("round_mode", round_mode or "", modes)
    mode = _SYNONYMS.get(mode, mode)
    if is_to_whole:
        return lambda x: _TO_WHOLE[mode](x.to(dtypes.FLOAT32)).to(dtype)
    return lambda x: _to_fewer_digits(x, dtype, mode)


def dequantiser(step: Step, deqscale: Any) -> Callable[[Machine, Data], Data]:
    """From int32 to float16, by one scale or by a tensor of one for each of 16 channels."""
    if deqscale is None:
        raise step.refuse("int32 converts to float16 only with a scale", "pass deqscale=1.0")
    is_table = isinstance(deqscale, Tensor) and (deqscale.size == 1) is not True
    if is_table:
        step.reaches(step.tensor("deqscale", deqscale, [dtypes.FLOAT16], [deqscale.scope]), 16)
    term = step.term(deqscale)

    def convert(machine: Machine, x: Data) -> Data:
        channels = np.arange(x.shape[-1]) % 16
        scale = (
            machine.read(deqscale, channels) if is_table else machine.number(term, dtypes.FLOAT16)
        )
        return (x.to(dtypes.FLOAT32) * scale.to(dtypes.FLOAT32)).to(dtypes.FLOAT16)

    return convert


def _vconv(
    step: Step,
    mask: Any,
    round_mode: str,
    dst: Any,
    src: Any,
    repeat_times: Any,
    dst_blk_stride: Any,
    src_blk_stride: Any,
    dst_rep_stride: Any,
    src_rep_stride: Any,
    deqscale: Any = None,
    ldst_high_half: bool = False,
    stride_unit: int = 0,
    mask_mode: str = "normal",
) -> None:
    step.choice("ldst_high_half", ldst_high_half, [False])
    sweep = Sweep(step, mask, repeat_times, [dst, src], mask_mode, stride_unit)
    target = sweep.operand("dst", dst, dtypes.ALL, dst_blk_stride, dst_rep_stride)
    source = sweep.operand("src", src, dtypes.ALL, src_blk_stride, src_rep_stride)
    convert = converter(step, src.type, dst.type, round_mode)
    is_scaled = (src.type, dst.type) == (dtypes.INT32, dtypes.FLOAT16)
    scaled = dequantiser(step, deqscale) if is_scaled else None

    def function(grid: Grid, x: Data) -> Data:
        return scaled(grid.machine, x) if scaled else convert(x)

    sweep.maps(target, [source], function)


def _vec_conv(
    step: Step,
    mask: Any,
    round_mode: str,
    dst: Any,
    src: Any,
    repeat_times: Any,
    dst_rep_stride: Any,
    src_rep_stride: Any,
    deqscale: Any = None,
    ldst_high_half: bool = False,
) -> None:
    strides = (1, 1, dst_rep_stride, src_rep_stride)
    _vconv(step, mask, round_mode, dst, src, repeat_times, *strides, deqscale, ldst_high_half)


INSTRUCTIONS: dict[str, Callable[..., None]] = {"vconv": _vconv, "vec_conv": _vec_conv}
