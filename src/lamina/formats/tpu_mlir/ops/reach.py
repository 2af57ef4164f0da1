"""The common ways in which a part of a result depends on parts of the operands."""

from collections.abc import Callable, Container

from lamina.formats.tpu_mlir.ops.definition import Needs, Reach
from lamina.formats.tpu_mlir.program import Box, Node
from lamina.ir import Shape


def broadcast(shape: Shape, box: Box) -> Box:
    """The part of an operand that is broadcast to `box`."""
    spans = (*[range(1)] * len(shape), *box)[len(box) :]
    return tuple(range(1) if size == 1 else span for size, span in zip(shape, spans, strict=True))


def elementwise(node: Node, box: Box) -> Needs:
    """Every operand is broadcast to the result."""
    terms = enumerate(node.inputs)
    return Needs({at: broadcast(term.shape, box) for at, term in terms if term}, box, 0)


def pointwise(node: Node, box: Box) -> Needs:
    """The first operand has the result's shape, and the others are tables."""
    return Needs({0: box}, box, 0)


def spread(shape: Shape, box: Box, axes: Container[int]) -> Box:
    """Whole along `axes` and along those that `box` lacks, and as `box` along the rest."""
    return tuple(
        range(size) if axis in axes or axis >= len(box) else box[axis]
        for axis, size in enumerate(shape)
    )


def whole_along(mixed: Callable[[Node, int], Container[int]]) -> Reach:
    """The reach of an op that keeps the axes of its first operand, but for the `mixed` ones."""

    def reach(node: Node, box: Box) -> Needs:
        shape = node.input().shape
        axes = mixed(node, len(shape))
        return Needs({0: spread(shape, box, axes)}, spread(node.output.shape, box, axes))

    return reach


ONE_AXIS = whole_along(lambda node, rank: [node.axis(rank)])
FROM_AXIS = whole_along(lambda node, rank: range(node.axis(rank), rank + 1))
EACH_SAMPLE = whole_along(lambda node, rank: range(1, 9))
EACH_PLANE = whole_along(lambda node, rank: range(2, 9))
