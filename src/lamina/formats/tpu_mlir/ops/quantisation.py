"""Ops that change how numbers are stored."""

from typing import Any

import numpy

from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.ops.definition import Call, Definition
from lamina.formats.tpu_mlir.ops.packing import requant_table
from lamina.formats.tpu_mlir.ops.reach import pointwise
from lamina.ir import dtypes


def requantised(op: Call, x: Tensor, multiplier: Any, shift: Any, rounding: str) -> Tensor:
    """Sums or products, brought to the result's scale and zero point as `quant_mode` says."""
    mode = op.choice("quant_mode", ("MultiplierShift", "OnlyShift"), "MultiplierShift")
    y = arithmetic.rescaled(x, 1 if mode == "OnlyShift" else multiplier, shift, rounding)
    return y + op.zero_point if op.zero_point else y


def _cast(op: Call) -> Tensor:
    source, target = op.input().element, op.output.element
    rounding = op.rounding("HalfAwayFromZero")
    if not op.flag("with_scale", True):
        return op[0] if arithmetic.is_integer(source) else _whole_if_integer(op, rounding)
    if source.scale == target.scale:
        if arithmetic.is_integer(source):
            return op.centred(0) + target.zero_point
        return _whole_if_integer(op, rounding)
    if source.scale is not None and target.dtype in dtypes.HALVES:
        return op.centred(0).astype(dtypes.FLOAT32) * float(target.dtype.type(source.scale))
    if target.scale is not None and source.dtype in dtypes.HALVES:
        scaled = op[0] * float(source.dtype.type(1 / target.scale))
        in_half = arithmetic.widened(scaled.astype(source.dtype))
        return arithmetic.rounded(in_half, rounding) + target.zero_point
    return arithmetic.quantised(arithmetic.real(op[0], source), target, rounding)


def _whole_if_integer(op: Call, rounding: str) -> Tensor:
    is_whole = arithmetic.is_integer(op.output.element) or op.attributes.get("to") == "INT32"
    if op.dialect == "top":
        op.choice("to", ("INT32", "F32"), "F32")
        rounding = "TowardsZero"
    return arithmetic.rounded(op[0], rounding) if is_whole else op[0]


def _multiply_and_shift(op: Call) -> Tensor:
    y = arithmetic.rescaled(op.centred(0), op.integer("multiplier"), op.integer("rshift"))
    return y + op.zero_point


def _requantise(op: Call) -> Tensor:
    rounding = op.rounding("HalfAwayFromZero")
    return requantised(op, op.centred(0), op.integer("multiplier"), op.integer("rshift"), rounding)


def _requantise_by_channel(op: Call) -> Tensor:
    x, table = op.centred(0), op.constant(1)
    axis = op.axis(x.ndim, 1, "rq_axis")
    columns = requant_table(table.reshape(op.input().shape[axis], -1))
    span = op.box[axis] if op.box else range(x.shape[axis])
    multiplier, shift, zero_point = (
        column[span.start : span.stop].reshape(-1, *[1] * (x.ndim - axis - 1)) for column in columns
    )
    y = requantised(op, x, multiplier, shift, op.rounding("HalfAwayFromZero"))
    return y + numpy.asarray(zero_point - op.zero_point)


def _requantise_in_floats(op: Call) -> Tensor:
    op.choice("quant_mode", ("MultiplierShift",))
    y = op[0].astype(dtypes.FLOAT32) * op.number("scale") + op.number("offset", 0)
    return arithmetic.rounded(y, op.rounding("HalfAwayFromZero"))


OPS = {
    "Cast DtypeCast": Definition(_cast, "with_scale to", pointwise),
    "MulShift": Definition(_multiply_and_shift, "multiplier rshift const_val", pointwise),
    "RequantInt": Definition(_requantise, "multiplier rshift quant_mode", pointwise),
    "RequantIntAxis": Definition(_requantise_by_channel, "rq_axis quant_mode", pointwise),
    "RequantFp": Definition(_requantise_in_floats, "scale offset quant_mode", pointwise),
}
