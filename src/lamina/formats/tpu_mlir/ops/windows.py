"""The geometry of a sliding window, on a whole tensor or on a slice with its halo."""

from typing import Any, NamedTuple

from lamina.formats.tpu_mlir.ops.definition import Call, Needs
from lamina.formats.tpu_mlir.program import Box, Node
from lamina.ir import Shape

ATTRIBUTES = "kernel_shape strides pads dilations auto_pad"


class Slide(NamedTuple):
    """A window's movement along one axis."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def extent(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def reads(self, outputs: range) -> range:
        """The inputs that these outputs read, the padding included."""
        start = outputs.start * self.stride - self.before
        return range(start, start + (len(outputs) - 1) * self.stride + self.extent)


def clipped(span: range, length: int) -> range:
    """The part of `span` that lies inside an axis."""
    start = min(max(span.start, 0), length)
    return range(start, max(start, min(span.stop, length)))


def slides_of(node: Node, shape: Shape) -> list[Slide]:
    """One for each spatial axis of an input of this shape. No window stands for all of it."""
    lengths = shape[2:]
    window = node.integers("kernel_shape") or lengths
    count = len(window)
    strides = node.integers("strides", ()) or (1,) * count
    dilations = node.integers("dilations", ()) or (1,) * count
    pads = node.integers("pads", ()) or (0,) * (2 * count)
    is_complete = len(pads) == 2 * count and min(len(strides), len(dilations)) >= count
    if not is_complete or not 0 < len(lengths) <= count or min(*window, *strides, *dilations) < 1:
        raise node.refusal(
            f"cannot move a window {window} with strides {strides}, dilations {dilations} and "
            f"pads {pads} over the shape {shape}"
        )
    # A one-dimensional op may list a second axis, of length 1.
    return [
        _completed(node, Slide(window[at], strides[at], dilations[at], *pads[at::count]), length)
        for at, length in enumerate(lengths)
    ]


def _completed(node: Node, slide: Slide, length: int) -> Slide:
    """With the padding that `auto_pad` and `ceil_mode` ask for."""
    mode = node.choice("auto_pad", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "NOTSET")
    if mode.startswith("SAME"):
        total = max((length - 1) // slide.stride * slide.stride + slide.extent - length, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        slide = slide._replace(before=before, after=total - before)
    if node.flag("ceil_mode"):
        missing = -(length + slide.before + slide.after - slide.extent) % slide.stride
        slide = slide._replace(after=slide.after + missing)
    return slide


def slides_for(op: Call) -> list[Slide]:
    """For the operand that the op is given. A slice is padded only where it meets an edge."""
    if op.box is None:
        return slides_of(op, op[0].shape)
    shape = op.input().shape
    local = []
    for slide, span, length in zip(slides_of(op, shape), op.box[2:], shape[2:], strict=True):
        reads = slide.reads(span)
        before = min(max(-reads.start, 0), len(reads))
        after = len(reads) - len(clipped(reads, length)) - before
        local.append(slide._replace(before=before, after=after))
    return local


def moves(slides: list[Slide]) -> dict[str, Any]:
    """The arguments of Lamina's own window ops."""
    return {
        "strides": tuple(slide.stride for slide in slides),
        "padding": tuple((slide.before, slide.after) for slide in slides),
        "dilations": tuple(slide.dilation for slide in slides),
    }


def halo(node: Node, box: Box) -> Needs:
    """The reach of a pool, whose channels are independent, or of a convolution."""
    shape = node.input().shape
    slides = slides_of(node, shape)
    if len(box) != len(shape):
        raise node.refusal("changes the number of axes, so it cannot be run on slices")
    spans = zip(slides, box[2:], shape[2:], strict=True)
    reads = [clipped(slide.reads(span), length) for slide, span, length in spans]
    slack = max(slide.stride for slide in slides)
    if "Pool" in node.kind:
        return Needs({0: (*box[:2], *reads)}, box, slack)
    result = (box[0], range(node.output.shape[1]), *box[2:])
    return Needs({0: (box[0], range(shape[1]), *reads)}, result, slack)
