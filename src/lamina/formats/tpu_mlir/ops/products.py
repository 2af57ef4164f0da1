"""Matrix products."""

import numpy

import lamina.numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.ops.definition import Call, Definition, Needs
from lamina.formats.tpu_mlir.ops.quantisation import requantised
from lamina.formats.tpu_mlir.ops.reach import broadcast, spread
from lamina.formats.tpu_mlir.program import Box, Node
from lamina.ir import dtypes


def summable(x: Tensor) -> Tensor:
    """Integers as float64, in which sums of their products are exact and quick."""
    return x.astype(dtypes.FLOAT64 if arithmetic.is_integer(x) else dtypes.FLOAT32, copy=False)


def _matrices(op: Call, x: Tensor, side: str) -> Tensor:
    """With `hdim_is_batch`, an operand is (batch, rows, heads, columns)."""
    if op.flag("hdim_is_batch"):
        x = np.swapaxes(x, -3, -2)
    return np.swapaxes(x, -2, -1) if op.flag(f"{side}_transpose") else x


def _matmul(op: Call) -> Tensor:
    left, right = _matrices(op, op[0], "left"), _matrices(op, op[1], "right")
    if zero_point := op.integer("input_zp", 0):
        left = left - zero_point
    if zero_point := op.integer("right_zp", 0):
        right = right - zero_point
    if right.ndim == 2 and left.shape[-1] != right.shape[0]:
        left = left.reshape(-1, right.shape[0])
    y = summable(left) @ summable(right)
    if op.is_quantised:
        y = y.astype(dtypes.INT64)
    if op.has(2):
        bias = op[2]
        y = y + (bias.reshape(-1) if bias.size == y.shape[-1] else bias)
    if op.output.element.scale is not None:
        y = _requantised(op, y)
    if op.flag("output_transpose"):
        y = np.swapaxes(y, -2, -1)
    if op.flag("hdim_is_batch"):
        y = np.swapaxes(y, -3, -2)
    return y if op.flag("keep_dims", True) else y.reshape(op.shape or (-1, y.shape[-1]))


def _requantised(op: Call, y: Tensor) -> Tensor:
    multiplier = numpy.array(op.integers("multipliers", (1,)))
    if op.flag("fuse_rq"):
        multiplier = op.constant(3).reshape(-1)
    shift = numpy.array(op.integers("rshifts", (0,)))
    rounding = op.rounding("HalfAwayFromZero") if op.flag("fuse_rq") else "HalfUp"
    return requantised(op, y, multiplier, shift, rounding)


def _reach(node: Node, box: Box) -> Needs:
    """Batches and rows are independent. The columns are computed whole."""
    left, right, result = node.input(0).shape, node.input(1).shape, node.output.shape
    rank = len(result)
    if min(len(left), len(right)) < 2 or len(left) != rank:
        return Needs({}, spread(result, box, range(rank)))
    rows = -3 if node.flag("hdim_is_batch") else -2
    is_turned = node.flag("left_transpose") or node.flag("output_transpose")
    box = spread(result, box, [rank - 1, rank + rows] if is_turned else [rank - 1])
    mixed = [rank - 1, rank + rows] if is_turned else [rank - 1]
    operands = {
        0: spread(left, broadcast(left, box), mixed),
        1: spread(right, broadcast(right, box), [len(right) - 1, len(right) + rows]),
    }
    if node.has(2) and node.input(2).size != result[-1]:
        operands[2] = broadcast(node.input(2).shape, box)
    return Needs(operands, box)


OPS = {
    "MatMul": Definition(
        _matmul,
        "left_transpose right_transpose output_transpose hdim_is_batch keep_dims multipliers "
        "rshifts right_zp input_zp quant_mode left_reuse multi_core fuse_rq weight_bits",
        _reach,
        (4,),
    ),
    "Einsum": Definition(lambda op: np.einsum(str(op.attributes.get("mode")), *op.every()), "mode"),
}
