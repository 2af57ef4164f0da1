"""Ops that only move elements."""

import itertools
import math
from typing import Any

import numpy

import lamina.numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir.ops import reach
from lamina.formats.tpu_mlir.ops.binary import rescaled_operands
from lamina.formats.tpu_mlir.ops.definition import Call, Definition, Needs, tensor_of
from lamina.formats.tpu_mlir.ops.windows import clipped
from lamina.formats.tpu_mlir.program import Box, Node, whole
from lamina.ir import Shape, dtypes

RESHAPES = ("Reshape", "View", "Flatten", "Squeeze", "Unsqueeze", "Identity")


def _reshape(op: Call) -> Any:
    x = op[0]
    if op.shape or op.kind == "Identity":
        return x.reshape(op.shape or x.shape)
    if op.kind == "Squeeze":
        return np.squeeze(x, op.integers("axes", ()) or None)
    if op.kind == "Unsqueeze":
        return np.expand_dims(x, op.integers("axes"))
    if op.kind == "Flatten" or op.integer("flatten_start_dim", -1) >= 0:
        start = op.integer("start_dim" if op.kind == "Flatten" else "flatten_start_dim", 0)
        end = op.axis(x.ndim, -1, "end_dim")
        return x.reshape(*x.shape[:start], -1, *x.shape[end + 1 :])
    return x.reshape([size or x.shape[at] for at, size in enumerate(op.listed("shape", 1))])


def _reshape_reach(node: Node, box: Box) -> Needs:
    """A cut axis comes from the one that has as many elements before it."""
    source, result = node.input().shape, node.output.shape
    needed = list(whole(source))
    for axis, span in enumerate(box):
        if len(span) == result[axis]:
            continue
        before = math.prod(result[:axis])
        fits = [at for at in range(len(source)) if math.prod(source[:at]) == before]
        ends = [end * source[fits[-1]] for end in (span.start, span.stop)] if fits else [1]
        if any(end % result[axis] for end in ends):
            raise node.refusal(f"is cut along axis {axis}, which is no cut of its operand")
        needed[fits[-1]] = range(ends[0] // result[axis], ends[1] // result[axis])
    return Needs({0: tuple(needed)}, box)


def _permute_reach(node: Node, box: Box) -> Needs:
    order = [axis % len(box) for axis in node.integers("order")]
    return Needs({0: tuple(box[order.index(axis)] for axis in range(len(box)))}, box)


def _concatenate(op: Call) -> Tensor:
    is_rescaled = op.is_quantised and "multipliers" in op.attributes
    parts = [x + op.zero_point for x in rescaled_operands(op)] if is_rescaled else op.every()
    return np.concatenate(parts, op.axis(parts[0].ndim, 1))


def _concatenate_reach(node: Node, box: Box) -> Needs:
    axes = [node.axis(len(box), 1)]
    parts = {at: reach.spread(node.input(at).shape, box, axes) for at in range(len(node.inputs))}
    return Needs(parts, reach.spread(node.output.shape, box, axes))


def _split(op: Call) -> list[Tensor]:
    x = op[0]
    axis = op.axis(x.ndim)
    if all(term and term.declared for term in op.outputs):
        lengths = tuple(term.shape[axis] for term in op.outputs if term)
    else:
        even = -(-x.shape[axis] // len(op.outputs))
        lengths = op.integers("split_size", ()) or (even,) * len(op.outputs)
    return list(np.split(x, list(itertools.accumulate(lengths[:-1])), axis))


def taken_by_slice(node: Node, shape: Shape) -> list[range]:
    """The indices that a Slice takes along each axis of its operand."""
    if any(map(node.has, (1, 2, 3))):
        raise node.refusal("has bounds that are computed, which is not implemented")
    starts, steps = node.integers("offset"), node.integers("steps")
    axes = node.integers("axes", ()) or range(len(starts))
    ends = node.integers("ends", ()) or (2**62,) * len(starts)
    result = node.output.declared
    taken = list(whole(shape))
    if (
        not len(axes) == len(starts) == len(ends) == len(steps)
        or 0 in steps
        or not all(-len(shape) <= axis < len(shape) for axis in axes)
    ):
        raise node.refusal(f"needs an offset, an end and a step for each of its axes, in {shape}")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Once shapes are known, TPU-MLIR goes by the result's, and no longer keeps the ends right.
        is_known = result is not None and len(result) == len(shape)
        taken[axis] = (
            taken[axis][start::step][: result[axis]]
            if result and is_known
            else taken[axis][start:end:step]
        )
    return taken


def _slice(op: Call) -> Tensor:
    taken = taken_by_slice(op, op.input().shape if op.box else op[0].shape)
    if op.box:
        return op[0][tuple(slice(None, None, span.step) for span in taken)]
    stops = [span.stop if span.stop >= 0 else None for span in taken]
    return op[0][
        tuple(slice(span.start, stop, span.step) for span, stop in zip(taken, stops, strict=True))
    ]


def _slice_reach(node: Node, box: Box) -> Needs:
    taken = zip(taken_by_slice(node, node.input().shape), box, strict=True)
    ends = [sorted((indices[span[0]], indices[span[-1]])) for indices, span in taken]
    return Needs({0: tuple(range(low, high + 1) for low, high in ends)}, box)


def _pad_widths(node: Node, rank: int) -> list[tuple[int, int]]:
    widths = node.integers("paddings")
    if len(widths) != 2 * rank:
        raise node.refusal(f"needs {2 * rank} paddings, but has {widths}")
    return list(zip(widths[:rank], widths[rank:], strict=True))


def _pad_reach(node: Node, box: Box) -> Needs:
    shape = node.input().shape
    widths = _pad_widths(node, len(shape))
    needed, result = [], []
    for span, (before, after), length in zip(box, widths, shape, strict=True):
        reads = range(span.start - before, span.stop - before)
        inside = clipped(reads, length)
        if not str(node.attributes.get("mode")).endswith("constant"):
            # A mirror image needs its original, and one element more for "reflect".
            stop = max(inside.stop, 1 - reads.start)
            inside = clipped(range(min(inside.start, 2 * length - 1 - reads.stop), stop), length)
        needed.append(inside)
        result.append(span if span.stop <= before + length + after else range(0))
    return Needs({0: tuple(needed)}, tuple(result))


def _pad(op: Call) -> Tensor:
    x = op[0]
    mode = op.choice("mode", ("constant", "reflect", "symmetric", "edge"), "constant")
    if op.dialect == "top" and op.has(1):
        raise op.refusal("has paddings that are computed, which is not implemented")
    widths = _pad_widths(op, x.ndim)
    if op.box:
        held = zip(_pad_reach(op, op.box).operands[0], op.box, widths, strict=True)
        widths = [
            (has.start + before - span.start, span.stop - has.stop - before)
            for has, span, (before, _) in held
        ]
    fill: dict[str, Any] = {"constant_values": op.number("val", 0)} if mode == "constant" else {}
    y = np.pad(x, [(max(before, 0), max(after, 0)) for before, after in widths], mode, **fill)
    return y[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]


def _tile(op: Call) -> Tensor:
    x = op[0]
    if op.shape and len(op.shape) == x.ndim:
        return np.tile(x, [size // length for size, length in zip(op.shape, x.shape, strict=True)])
    return np.tile(x, op.listed("tile", 1))


def _tiled_axes(node: Node, rank: int) -> list[int]:
    return [at for at in range(rank) if node.input().shape[at] != node.output.shape[at]]


def _expand(op: Call) -> Tensor:
    shape = op.shape or numpy.broadcast_shapes(
        op[0].shape, [max(size, 1) for size in op.listed("shape", 1)]
    )
    return np.broadcast_to(op[0], shape)


def _gather(op: Call) -> Tensor:
    x, indices = op[0], op[1].astype(dtypes.INT32)
    if op.kind == "GatherElements":
        return np.take_along_axis(x, indices, op.axis(x.ndim, 2))
    is_scalar = indices.shape == (1,) and not op.flag("keepdims", True)
    return np.take(x, indices.reshape(()) if is_scalar else indices, op.axis(x.ndim, 0))


def _depth_to_space(op: Call) -> Tensor:
    """Channels are (channel, row, column) of a block if `is_CRD`, else (row, column, channel)."""
    x = op[0] if op.flag("in_is_NCHW", True) else np.moveaxis(op[0], 3, 1)
    rows, columns = op.integer("block_h"), op.integer("block_w")
    batch, _, height, width = x.shape
    order = [0, 1, 3, 5, 2, 4] if op.flag("is_CRD") else [0, 3, 5, 1, 2, 4]
    if op.flag("is_inversed"):
        blocks = x.reshape(batch, -1, height // rows, rows, width // columns, columns)
        y = np.transpose(blocks, order).reshape(batch, -1, height // rows, width // columns)
    else:
        spatial = (batch, x.shape[1] // (rows * columns), height, rows, width, columns)
        blocks = np.transpose(
            x.reshape([spatial[at] for at in order]), numpy.argsort(order).tolist()
        )
        y = blocks.reshape(batch, -1, height * rows, width * columns)
    return y if op.flag("out_is_NCHW", True) else np.moveaxis(y, 1, 3)


def _shuffle_channels(op: Call) -> Any:
    x = op[0]
    groups = x.reshape(x.shape[0], op.integer("group"), -1, *x.shape[2:])
    return np.swapaxes(groups, 1, 2).reshape(x.shape)


def _rotate(op: Call) -> Tensor:
    offsets = op.integers("offset")
    return np.roll(op[0], [-offset for offset in offsets], tuple(range(len(offsets))))


def _shape(op: Call) -> Tensor:
    part = slice(op.integer("start", 0), op.integer("end", op[0].ndim), op.integer("step", 1))
    return tensor_of(numpy.array(op[0].shape[part], numpy.int64))


_CHANNELS_ONLY = reach.whole_along(lambda *_: [1])
OPS = {
    " ".join(RESHAPES): Definition(
        _reshape, "shape flatten_start_dim start_dim end_dim axes order", _reshape_reach
    ),
    "Permute": Definition(
        lambda op: np.transpose(op[0], op.integers("order")), "order", _permute_reach, (1,)
    ),
    "Transpose": Definition(
        lambda op: np.swapaxes(op[0], op.integer("dim0"), op.integer("dim1")), "dim0 dim1"
    ),
    "Concat CoreJoin": Definition(
        _concatenate, "axis only_merge multipliers rshifts", _concatenate_reach
    ),
    "Pack": Definition(lambda op: np.stack(op.every(), op.integer("axis")), "axis values_count"),
    "Split CoreSplit": Definition(_split, "axis num split_size"),
    "Slice": Definition(_slice, "offset steps ends axes hasparamConvert_axes", _slice_reach, (4,)),
    "Pad": Definition(_pad, "paddings mode val", _pad_reach, (1, 2, 3, 4)),
    "Tile": Definition(_tile, "tile", reach.whole_along(_tiled_axes)),
    "Expand": Definition(_expand, "shape"),
    "Gather GatherElements": Definition(_gather, "axis keepdims if_neg_index"),
    "Depth2Space": Definition(
        _depth_to_space,
        "block_h block_w is_CRD is_inversed in_is_NCHW out_is_NCHW",
        reach.EACH_SAMPLE,
    ),
    "ShuffleChannel": Definition(_shuffle_channels, "group", _CHANNELS_ONLY),
    "SwapChannel": Definition(
        lambda op: np.take(op[0], op.integers("channel_order"), 1), "channel_order", _CHANNELS_ONLY
    ),
    "SwapDimInner": Definition(
        _rotate,
        "offset",
        reach.whole_along(lambda node, _: numpy.flatnonzero(node.integers("offset")).tolist()),
    ),
    "Reverse": Definition(lambda op: np.flip(op[0], op.integer("axis")), "axis", reach.ONE_AXIS),
    "Trilu": Definition(
        lambda op: (np.triu if op.flag("upper") else np.tril)(op[0], op.integer("diagonal")),
        "upper diagonal",
    ),
    "Shape": Definition(_shape, "start end step"),
    "Weight2Activation Host2Device Device2Host": Definition(lambda op: op[0], "", reach.pointwise),
}
