"""Elementwise vector instructions. `vec_add` is `vadd` with block strides of 1, and so on."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

from lamina import primitives as p
from lamina.compat.tik.data import Data, compute
from lamina.compat.tik.instructions.sweep import FLOATS, NUMBERS, WORDS, Sweep, scalar_for
from lamina.compat.tik.program import Step
from lamina.ir import DType, dtypes

_BITS = frozenset({dtypes.INT16, dtypes.UINT16, dtypes.INT32, dtypes.UINT32})
_Instruction = Callable[..., None]


class Meaning(NamedTuple):
    """What is done to each element."""

    function: Callable[..., Data]
    types: Collection[DType]
    reads_dst: bool = False
    """The destination's old value is then the last operand."""


def _in_float32(function: Callable[..., Data]) -> Callable[..., Data]:
    """With one rounding at the end, to the last operand's type."""
    return lambda *values: function(*(x.to(dtypes.FLOAT32) for x in values)).to(values[-1].dtype)


def relu(x: Data) -> Data:
    """The positive part."""
    return compute(p.maximum, x, 0)


UNARY = {
    "abs": Meaning(partial(compute, p.absolute), NUMBERS),
    "exp": Meaning(partial(compute, p.exp), FLOATS),
    "expm1": Meaning(partial(compute, p.expm1), FLOATS),
    "ln": Meaning(partial(compute, p.log), FLOATS),
    "not": Meaning(lambda x: ~x, _BITS),
    "rec": Meaning(lambda x: 1 / x, FLOATS),
    "relu": Meaning(relu, NUMBERS),
    "rsqrt": Meaning(_in_float32(lambda x: 1 / compute(p.sqrt, x)), FLOATS),
    "sqrt": Meaning(partial(compute, p.sqrt), FLOATS),
}
BINARY = {
    "add": Meaning(partial(compute, p.add), NUMBERS),
    "sub": Meaning(partial(compute, p.subtract), NUMBERS),
    "mul": Meaning(partial(compute, p.multiply), NUMBERS),
    "div": Meaning(partial(compute, p.divide), FLOATS),
    "max": Meaning(partial(compute, p.maximum), NUMBERS),
    "min": Meaning(partial(compute, p.minimum), NUMBERS),
    "and": Meaning(partial(compute, p.bitwise_and), _BITS),
    "or": Meaning(partial(compute, p.bitwise_or), _BITS),
}
_FUSED = {
    "addrelu": Meaning(lambda a, b: relu(a + b), NUMBERS),
    "subrelu": Meaning(lambda a, b: relu(a - b), NUMBERS),
    "mla": Meaning(_in_float32(lambda a, b, old: a * b + old), FLOATS, True),
    "madd": Meaning(_in_float32(lambda a, b, old: a * old + b), FLOATS, True),
    "maddrelu": Meaning(_in_float32(lambda a, b, old: relu(a * old + b)), FLOATS, True),
}
_WITH_SCALAR = {
    **{f"{name}s": BINARY[name] for name in ("add", "mul", "max", "min")},
    "axpy": _FUSED["mla"],
    "lrelu": Meaning(lambda x, slope: relu(x) + compute(p.minimum, x, 0) * slope, FLOATS),
    "shl": Meaning(lambda x, count: x << count, _BITS),
    "shr": Meaning(lambda x, count: x >> count, _BITS),
}
_COPY = Meaning(lambda x: x, WORDS | {dtypes.INT64, dtypes.UINT64})


def _elementwise(
    sweep: Sweep, meaning: Meaning, operands: dict[str, tuple[Any, Any, Any]], *scalars: Any
) -> None:
    """Each operand is a tensor, a block stride and a repeat stride. The first is `dst`."""
    checked, types = [], meaning.types
    for name, (tensor, *strides) in operands.items():
        checked.append(sweep.operand(name, tensor, types, *strides))
        may_be_narrower = meaning.reads_dst and len(checked) == 1
        types = {tensor.type, dtypes.FLOAT16} if may_be_narrower else {tensor.type}
    dst, *sources = checked
    dtype, count = checked[-1].tensor.type, len(sources)
    terms = [scalar_for(sweep.step, each, dtype) for each in scalars]

    def function(grid: Any, *values: Data) -> Data:
        numbers = [grid.machine.number(term, dtype) for term in terms]
        return meaning.function(*values[:count], *numbers, *values[count:])

    sweep.maps(dst, [*sources, dst] if meaning.reads_dst else sources, function)


def _unary(meaning: Meaning) -> tuple[_Instruction, _Instruction]:
    def older(
        step: Step,
        mask: Any,
        dst: Any,
        src: Any,
        repeat_times: Any,
        dst_blk_stride: Any,
        src_blk_stride: Any,
        dst_rep_stride: Any,
        src_rep_stride: Any,
        stride_unit: int = 0,
        mask_mode: str = "normal",
    ) -> None:
        sweep = Sweep(step, mask, repeat_times, [dst], mask_mode, stride_unit)
        operands = {
            "dst": (dst, dst_blk_stride, dst_rep_stride),
            "src": (src, src_blk_stride, src_rep_stride),
        }
        _elementwise(sweep, meaning, operands)

    def newer(
        step: Step,
        mask: Any,
        dst: Any,
        src: Any,
        repeat_times: Any,
        dst_rep_stride: Any,
        src_rep_stride: Any,
    ) -> None:
        older(step, mask, dst, src, repeat_times, 1, 1, dst_rep_stride, src_rep_stride)

    return older, newer


def _high_precision(meaning: Meaning) -> _Instruction:
    """Here the plain instructions are as precise already, and need no work tensor."""

    def instruction(
        step: Step,
        mask: Any,
        dst: Any,
        src: Any,
        work_tensor: Any,
        repeat_times: Any,
        dst_rep_stride: Any,
        src_rep_stride: Any,
    ) -> None:
        step.tensor("work_tensor", work_tensor, FLOATS)
        _unary(meaning)[1](step, mask, dst, src, repeat_times, dst_rep_stride, src_rep_stride)

    return instruction


def _binary(meaning: Meaning) -> tuple[_Instruction, _Instruction]:
    def older(
        step: Step,
        mask: Any,
        dst: Any,
        src0: Any,
        src1: Any,
        repeat_times: Any,
        dst_blk_stride: Any,
        src0_blk_stride: Any,
        src1_blk_stride: Any,
        dst_rep_stride: Any,
        src0_rep_stride: Any,
        src1_rep_stride: Any,
        stride_unit: int = 0,
        mask_mode: str = "normal",
    ) -> None:
        sweep = Sweep(step, mask, repeat_times, [dst], mask_mode, stride_unit)
        operands = {
            "dst": (dst, dst_blk_stride, dst_rep_stride),
            "src0": (src0, src0_blk_stride, src0_rep_stride),
            "src1": (src1, src1_blk_stride, src1_rep_stride),
        }
        _elementwise(sweep, meaning, operands)

    def newer(
        step: Step,
        mask: Any,
        dst: Any,
        src0: Any,
        src1: Any,
        repeat_times: Any,
        dst_rep_stride: Any,
        src0_rep_stride: Any,
        src1_rep_stride: Any,
    ) -> None:
        strides = (1, 1, 1, dst_rep_stride, src0_rep_stride, src1_rep_stride)
        older(step, mask, dst, src0, src1, repeat_times, *strides)

    return older, newer


def _with_scalar(meaning: Meaning) -> tuple[_Instruction, _Instruction]:
    def older(
        step: Step,
        mask: Any,
        dst: Any,
        src: Any,
        scalar: Any,
        repeat_times: Any,
        dst_blk_stride: Any,
        src_blk_stride: Any,
        dst_rep_stride: Any,
        src_rep_stride: Any,
        stride_unit: int = 0,
        mask_mode: str = "normal",
    ) -> None:
        sweep = Sweep(step, mask, repeat_times, [dst], mask_mode, stride_unit)
        operands = {
            "dst": (dst, dst_blk_stride, dst_rep_stride),
            "src": (src, src_blk_stride, src_rep_stride),
        }
        _elementwise(sweep, meaning, operands, scalar)

    def newer(
        step: Step,
        mask: Any,
        dst: Any,
        src: Any,
        scalar: Any,
        repeat_times: Any,
        dst_rep_stride: Any,
        src_rep_stride: Any,
        mask_mode: str = "normal",
    ) -> None:
        strides = (1, 1, dst_rep_stride, src_rep_stride)
        older(step, mask, dst, src, scalar, repeat_times, *strides, 0, mask_mode)

    return older, newer


def _vector_dup(
    step: Step,
    mask: Any,
    dst: Any,
    scalar: Any,
    repeat_times: Any,
    dst_blk_stride: Any,
    dst_rep_stride: Any,
    stride_unit: int = 0,
    mask_mode: str = "normal",
) -> None:
    sweep = Sweep(step, mask, repeat_times, [dst], mask_mode, stride_unit)
    _elementwise(sweep, _COPY, {"dst": (dst, dst_blk_stride, dst_rep_stride)}, scalar)


def _vec_dup(
    step: Step, mask: Any, dst: Any, scalar: Any, repeat_times: Any, dst_rep_stride: Any
) -> None:
    _vector_dup(step, mask, dst, scalar, repeat_times, 1, dst_rep_stride)


INSTRUCTIONS: dict[str, _Instruction] = {
    "vector_dup": _vector_dup,
    "vec_dup": _vec_dup,
    "vcopy": _unary(_COPY)[0],
    **{
        f"vec_{name}_high_preci": _high_precision(UNARY[name])
        for name in ("expm1", "ln", "rec", "rsqrt")
    },
    **{
        prefix + name: instruction
        for forms, table in (
            (_unary, UNARY),
            (_binary, BINARY | _FUSED),
            (_with_scalar, _WITH_SCALAR),
        )
        for name, meaning in table.items()
        for prefix, instruction in zip(("v", "vec_"), forms(meaning), strict=True)
    },
}
