"""Convolutions and their transposes, in floats or exactly in integers."""

from typing import Any

import numpy

import lamina.numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.ops import packing, windows
from lamina.formats.tpu_mlir.ops.definition import Call, Definition, Needs, tensor_of
from lamina.formats.tpu_mlir.ops.products import summable
from lamina.formats.tpu_mlir.ops.quantisation import requantised
from lamina.formats.tpu_mlir.ops.windows import Slide
from lamina.formats.tpu_mlir.program import Box, Node
from lamina.ir import Shape, dtypes
from lamina.ops._windows import convolve, convolve_transposed

_LONGEST_PLAIN_STRIDE = 15


def _filter_shape(op: Call, slides: list[Slide]) -> Shape:
    """(out, in / groups, *window), which a deconvolution's filter has too."""
    window = tuple(slide.size for slide in slides)
    inputs = op[0].shape[1] // op.integer("group", 1)
    if op.output.declared:
        return (op.output.shape[1], inputs, *window)
    return (op[1].size // (inputs * int(numpy.prod(window))), inputs, *window)


def _is_depthwise(op: Call, shape: Shape) -> bool:
    return shape[1] == 1 and shape[0] == op.integer("group", 1) > 1


def _planar(shape: Shape) -> Shape:
    return (*shape, 1)[:4]


def _filter(op: Call, shape: Shape) -> Any:
    is_volume = len(shape) == 5
    if (
        op.chip is None
        or isinstance(op.operands[1], Tensor)
        or (_is_depthwise(op, shape) and not is_volume)
    ):
        return op[1].reshape(shape)
    if is_volume:
        plain = packing.unpacked_volume_filter(
            op.constant(1), shape, op.chip, "ginfo" in op.attributes
        )
    else:
        folded = op.integer("use_3ic_optimize", 0) & 3
        plain = packing.unpacked_filter(op.constant(1), _planar(shape), op.chip, folded)
    return tensor_of(plain.reshape(shape))


def _padded(op: Call, slides: list[Slide]) -> tuple[Tensor, list[Slide]]:
    """Padding holds the zero point, and the bias makes up for the rest of it."""
    zero_point = op.input().element.zero_point
    if not zero_point:
        return op[0], slides
    widths = [(0, 0), (0, 0), *((slide.before, slide.after) for slide in slides)]
    unpadded = [slide._replace(before=0, after=0) for slide in slides]
    return np.pad(op[0], widths, constant_values=zero_point), unpadded


def _convolution(op: Call) -> Tensor:
    x, slides = _padded(op, windows.slides_for(op))
    shape = _filter_shape(op, slides)
    if op.chip and op.chip.block_bytes and max(op.integers("strides")) > _LONGEST_PLAIN_STRIDE:
        raise op.refusal(
            "has a filter that is packed for strides above 15, which is not implemented"
        )
    bias = op[2] if op.has(2) else None
    multiplier = numpy.array(op.integers("multiplier", (1,)))
    shift = numpy.array(op.integers("rshift", (0,)))
    if op.chip and op.flag("coeff_merged"):
        if op.chip.packs_by_group and op.integer("group", 1) > 1 and not _is_depthwise(op, shape):
            raise op.refusal("has a filter whose packing is not implemented", "run the tpu file")
        merged = packing.unmerged(
            op.constant(1),
            _planar(shape),
            op.chip,
            op.integer("use_3ic_optimize", 0) & 3,
            is_depthwise=_is_depthwise(op, shape),
            has_bias=op.flag("with_bias"),
            has_requant=op.output.element.dtype != dtypes.INT32,
        )
        weight = tensor_of(merged.filter.reshape(shape))
        bias = None if merged.bias is None else tensor_of(merged.bias)
        if merged.requant:
            multiplier, shift, _ = merged.requant
    else:
        weight = _filter(op, shape)
    weight = summable(weight)
    if kernel_zero := op.integer("kernel_zp", 0):
        weight = weight - kernel_zero
    y = convolve(summable(x), weight, groups=op.integer("group", 1), **windows.moves(slides))
    return _biased_and_scaled(op, y, bias, multiplier, shift)


def _biased_and_scaled(
    op: Call, y: Tensor, bias: Tensor | None, multiplier: object, shift: object
) -> Tensor:
    if op.is_quantised:
        y = y.astype(dtypes.INT64)
    if bias is not None:
        y = y + op.by_channel(arithmetic.widened(bias), y.ndim)
    if op.output.element.scale is None:
        return y
    steps = op.by_channel(multiplier, y.ndim), op.by_channel(shift, y.ndim)
    return requantised(op, y, *steps, op.rounding("HalfUp"))


def _sources(slide: Slide, outputs: range, length: int) -> range:
    """The inputs of a deconvolution that add to these outputs. There is always one."""
    first = -((slide.extent - 1 - outputs.start - slide.before) // slide.stride)
    last = (outputs.stop - 1 + slide.before) // slide.stride
    start = min(max(first, 0), length - 1)
    return range(start, max(min(last + 1, length), start + 1))


def _deconvolution_reach(node: Node, box: Box) -> Needs:
    shape = node.input().shape
    spans = zip(windows.slides_of(node, shape), box[2:], shape[2:], strict=True)
    source = (box[0], range(shape[1]), *(_sources(*each) for each in spans))
    return Needs({0: source}, (box[0], range(node.output.shape[1]), *box[2:]))


def _deconvolution(op: Call) -> Tensor:
    x, groups = op.centred(0), op.integer("group", 1)
    lengths = (op.input().declared or x.shape)[2:]
    slides = windows.slides_of(op, (*x.shape[:2], *lengths))
    shape = _filter_shape(op, slides)
    if op.chip and (len(shape) == 5 or not op.chip.block_bytes):
        raise op.refusal("has a filter whose packing is not implemented", "run the tpu file")
    grouped = summable(_filter(op, shape)).reshape(groups, -1, *shape[1:])
    weight = np.swapaxes(grouped, 1, 2).reshape(x.shape[1], -1, *shape[2:])
    bare = [slide._replace(before=0, after=0) for slide in slides]
    full = [len(slide.reads(range(size))) for slide, size in zip(bare, x.shape[2:], strict=True)]
    y = convolve_transposed(summable(x), weight, groups=groups, size=full, **windows.moves(bare))
    extra = op.integers("output_padding", ()) or (0,) * len(slides)
    for at, (slide, length) in enumerate(zip(slides, lengths, strict=True)):
        size = len(slide.reads(range(length))) - slide.before - slide.after + extra[at]
        wanted = op.box[2 + at] if op.box else range(size)
        origin = slide.reads(_sources(slide, wanted, length) if op.box else range(length)).start
        y = _window_of(y, 2 + at, range(wanted.start - origin, wanted.stop - origin))
    if zero_point := op.input().element.zero_point:
        # The padding and the gaps between the inputs hold the zero point too.
        y = y + op.by_channel(grouped.reshape(shape[0], -1).sum(1) * zero_point, y.ndim)
    steps = numpy.array(op.integers("multiplier", (1,))), numpy.array(op.integers("rshift", (0,)))
    return _biased_and_scaled(op, y, op[2] if op.has(2) else None, *steps)


def _window_of(x: Tensor, axis: int, span: range) -> Tensor:
    """The part `span` of one axis, with zeros where it leaves the tensor."""
    before, after = max(-span.start, 0), max(span.stop - x.shape[axis], 0)
    if before or after:
        x = np.pad(x, [(before, after) if at == axis else (0, 0) for at in range(x.ndim)])
    return x[(*[slice(None)] * axis, slice(span.start + before, span.stop + before))]


_SHARED = f"{windows.ATTRIBUTES} group with_bias multiplier rshift quant_mode weight_bits"
OPS = {
    "Conv Conv2D Conv3D": Definition(
        _convolution,
        f"{_SHARED} weight_is_coeff coeff_merged use_3ic_optimize kernel_zp",
        windows.halo,
    ),
    "Deconv Deconv3D": Definition(
        _deconvolution, f"{_SHARED} output_padding", _deconvolution_reach
    ),
}
