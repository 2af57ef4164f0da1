"""Fused attention."""

import math
from typing import Any

import numpy

import lamina.numpy as np
from lamina import ops
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.ops.definition import Call, Definition, Needs, tensor_of
from lamina.formats.tpu_mlir.ops.packing import round_up
from lamina.formats.tpu_mlir.ops.products import summable
from lamina.formats.tpu_mlir.ops.reach import spread
from lamina.formats.tpu_mlir.program import Box, Node
from lamina.ir import Array, dtypes

_MASK, _TABLE = 11, 12


def _parameters(op: Call, widths: list[int]) -> tuple[list[Array], list[Array | None]]:
    """The weights and biases of the queries, keys, values and output."""
    if op.chip is None:
        weights = [
            op.constant(at).reshape(rows, -1) for at, rows in zip((3, 5, 7), widths, strict=True)
        ]
        biases = [op.constant(at).reshape(-1) if op.has(at) else None for at in (4, 6, 8, 10)]
        return [*weights, op.constant(9).reshape(weights[2].shape[1], -1)], biases
    # The three weights are stacked, each padded to whole lanes, and row r lives in lane r % lanes.
    packed, depth = op.constant(3), op.integer("dim") * op.integer("head")
    rows = packed.swapaxes(1, 2).reshape(-1, packed.shape[-1])[:, :depth]
    weights = []
    for width in widths:
        weights.append(rows[:width])
        rows = rows[round_up(width, op.chip.lanes) :]
    joined = op.constant(4).reshape(-1) if op.has(4) else numpy.empty(0)
    biases = []
    for bit, size in enumerate((depth, depth, depth, widths[0])):
        is_present = op.integer("has_bias", 0) >> bit & 1
        biases.append(joined[:size] if is_present else None)
        joined = joined[size:] if is_present else joined
    return [*weights, op.constant(9).reshape(depth, -1)], biases


def _attention(op: Call) -> Tensor:
    """softmax(scale * Q K' + mask) V, projected, with each step rounded to the storage type."""
    keys = op[1] if op.has(1) else op[0]
    sources = [op[0], keys, op[2] if op.has(2) else keys]
    weights, biases = _parameters(op, [source.shape[-1] for source in sources])

    def projected(x: Tensor, which: int) -> Tensor:
        y, bias = summable(x) @ summable(tensor_of(weights[which])), biases[which]
        return y if bias is None else y + summable(tensor_of(bias))

    def heads(which: int) -> Tensor:
        y = _step(op, projected(sources[which], which), which)
        return np.swapaxes(y.reshape(*y.shape[:2], op.integer("head"), -1), 1, 2)

    queries, keys, values = map(heads, range(3))
    shares = _shares(op, queries @ np.swapaxes(keys, 2, 3))
    mixed = np.swapaxes(_step(op, shares @ values, 4), 1, 2)
    return projected(mixed.reshape(*mixed.shape[:2], -1), 3)


def _step(op: Call, x: Tensor, index: int) -> Tensor:
    """`quant_param` has a multiplier, a shift and a zero point for each of five steps."""
    if not op.is_quantised:
        return summable(x.astype(op.input().element.dtype, copy=False))
    multiplier, shift, zero_point = op.integers("quant_param")[3 * index : 3 * index + 3]
    y = arithmetic.rescaled(x.astype(dtypes.INT64), multiplier, shift, "HalfAwayFromZero")
    return summable(arithmetic.stored(y + zero_point, dtypes.INT8))


def _shares(op: Call, scores: Tensor) -> Tensor:
    mask: Any = (
        op[_MASK].reshape(op[_MASK].shape[0], 1, -1, scores.shape[-1]) if op.has(_MASK) else None
    )
    if not op.is_quantised:
        scores = scores * op.number("scale")
        return _step(op, ops.softmax(scores if mask is None else scores + mask), 3)
    scores = _step(op, scores, 3)
    if mask is not None:
        scores = np.where(mask != 0, np.maximum(scores - 255, -128), scores)
    powers = np.take(op[_TABLE].reshape(-1), (127 - scores).astype(dtypes.INT32))
    total = np.cumsum(powers, -1)[..., -1:]
    shares = arithmetic.rounded(powers / (total * op.number("scale")))
    return summable(arithmetic.stored(shares + op.integers("quant_param")[15], dtypes.UINT8))


def _each_sample(node: Node, box: Box) -> Needs:
    box = spread(node.output.shape, box, range(1, len(box)))
    batched = {
        at: spread(node.input(at).shape, box[:1], ())
        for at in (0, 1, 2, _MASK if node.kind == "Attention" else 3)
        if node.has(at) and node.input(at).shape[0] == node.output.shape[0]
    }
    return Needs(batched, box)


def _flash_attention(op: Call) -> Any:
    """On (batch, position, head, depth). Several query heads may share one head of keys."""
    depth, query_heads = op.integer("dim"), op.integer("q_head")

    def heads(x: Tensor, count: int) -> Tensor:
        split = np.swapaxes(x.reshape(x.shape[0], -1, count, depth), 1, 2)
        return np.repeat(split, query_heads // count, axis=1)

    keys, values = (heads(op[at], op.integer("kv_head")) for at in (1, 2))
    scores = heads(op[0], query_heads) @ np.swapaxes(keys, 2, 3) * op.number("scale")
    if op.has(3):
        scores = scores + (op[3][:, None] if op[3].ndim == 3 else op[3])
    y = np.swapaxes(ops.softmax(scores) @ values, 1, 2)
    return y.reshape(op.shape or (y.shape if op.flag("keep_dims") else (*y.shape[:2], -1)))


def _scaled_dot_product(op: Call) -> Tensor:
    scale = op.number("scale", 0) or 1 / math.sqrt(op[0].shape[-1])
    scores = op[0] @ np.swapaxes(op[1], -1, -2) * scale
    if op.has(3):
        scores = scores + op[3]
    if op.flag("is_causal"):
        scores = np.where(numpy.tri(*scores.shape[-2:], dtype=bool), scores, -math.inf)
    return ops.softmax(scores) @ op[2]


OPS = {
    "Attention": Definition(
        _attention, "scale head dim has_bias quant_param scale_param zp_param", _each_sample
    ),
    "FAttention": Definition(
        _flash_attention, "scale batch q_head kv_head dim mq mk keep_dims", _each_sample, (4,)
    ),
    "ScaleDotProductAttention": Definition(_scaled_dot_product, "scale is_causal"),
}
