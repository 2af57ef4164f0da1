"""An ONNX graph before it has names. Formulas are written on its wires with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lamina.formats.lengths.drafting import OpenShape
from lamina.formats.onnx.writing.kernels import kernel_dtype
from lamina.ir import Array, DType, Function, Op, Shape, TensorType, dtypes

_RESULT_DTYPES = {
    **dict.fromkeys(("Equal", "Less", "LessOrEqual", "IsNaN"), dtypes.BOOL),
    **dict.fromkeys(("ArgMax", "ArgMin", "Shape"), dtypes.INT64),
}


def _operator(op_type: str, swapped: bool = False) -> Callable[[Wire, Any], Wire]:
    def apply(self: Wire, other: Any) -> Wire:
        return self.draft.op(op_type, *((other, self) if swapped else (self, other)))

    return apply


@dataclass(eq=False)
class Wire:
    """A tensor: an input, a node's output, or a constant, which belongs to no graph."""

    draft: Draft
    dtype: DType
    shape: Shape | None = None
    """Known for a constant, and for what stands for a value of the IR."""
    array: Array | None = None
    name: str | None = None
    source: Op | None = None

    __add__, __radd__ = _operator("Add"), _operator("Add", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __lt__, __gt__ = _operator("Less"), _operator("Less", swapped=True)
    __le__, __ge__ = _operator("LessOrEqual"), _operator("LessOrEqual", swapped=True)
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    equals = _operator("Equal")

    def __neg__(self) -> Wire:
        return self.then("Neg")

    def __abs__(self) -> Wire:
        return self if self.dtype in dtypes.UNSIGNED else self.then("Abs")

    def __invert__(self) -> Wire:
        return self.then("Not")

    def then(self, op_type: str, *others: Any, **attrs: Any) -> Wire:
        """An operator of which this is the first input."""
        return self.draft.op(op_type, self, *others, **attrs)

    def choose(self, chosen: Any, other: Any) -> Wire:
        """`chosen` where this is true. One of the two may be a number."""
        return self.draft.op("Where", self, chosen, other)

    def cast(self, dtype: DType) -> Wire:
        if dtype == self.dtype:
            return self
        return self.draft.node("Cast", [self], [dtype], {"to": dtype})[0]

    def reshape(self, shape: Sequence[int]) -> Wire:
        return self.then("Reshape", self.draft.integers(shape))

    def expand(self, shape: Sequence[int]) -> Wire:
        return self.then("Expand", self.draft.integers(shape))

    def between(self, axis: int, start: int, stop: int) -> Wire:
        return self.then("Slice", *(self.draft.integers([each]) for each in (start, stop, axis)))


@dataclass(eq=False)
class Node:
    """Subgraphs are among its attributes. A call of a custom operator has a `function`."""

    op_type: str
    inputs: list[Wire | None]
    outputs: list[Wire]
    attrs: dict[str, Any]
    source: Op | None
    function: Graph | None = None
    failure: str = ""
    """The name of a node that may stop the run, and so stays though nothing uses it."""

    @property
    def subgraphs(self) -> list[Graph]:
        return [each for each in self.attrs.values() if isinstance(each, Graph)]


@dataclass(eq=False)
class Graph:
    """The main graph, a subgraph or a function's body. Each output has a node of its own in it."""

    inputs: list[Wire] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Wire] = field(default_factory=list)
    declared: list[OpenShape] = field(default_factory=list)
    """The shapes of the inputs, then of the outputs."""
    origin: Function = field(init=False)
    """What the main graph or a function's body was made from."""

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs included. Calls are not followed."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.walk()

    def prune(self) -> set[Wire | None]:
        """Drop the nodes that nothing needs, and return all wires that the others take."""
        live: set[Wire | None] = set(self.outputs)
        kept = []
        for node in reversed(self.nodes):
            inner = [each for graph in node.subgraphs for each in graph.walk()]
            inner += node.function.walk() if node.function else ()
            if not live.isdisjoint(node.outputs) or any(each.failure for each in (node, *inner)):
                kept.append(node)
                live.update(node.inputs, *(graph.prune() for graph in node.subgraphs))
        self.nodes = kept[::-1]
        return live


class Draft:
    """Adds nodes to the graph that is being written."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.source: Op | None = None

    def constant(self, value: Any, dtype: DType | None = None) -> Wire:
        array = np.asarray(value, dtype)
        return Wire(self, array.dtype, array.shape, array)

    def integers(self, value: Any) -> Wire:
        return self.constant(value, dtypes.INT64)

    def count(self, size: int, start: int = 0, step: int = 1) -> Wire:
        """`size` int64 numbers, `step` apart."""
        return self.op("Range", *map(self.integers, (start, start + size * step, step)))

    def node(
        self,
        op_type: str,
        inputs: Sequence[Wire | None],
        result_dtypes: Sequence[DType],
        attrs: dict[str, Any],
    ) -> list[Wire]:
        """A node just as it is given."""
        outputs = [Wire(self, dtype) for dtype in result_dtypes]
        self.nodes.append(Node(op_type, list(inputs), outputs, attrs, self.source))
        return list(outputs)

    def op(self, op_type: str, *inputs: Any, **attrs: Any) -> Wire:
        """A node with one output, in a dtype that has a kernel. Numbers take the data's dtype."""
        first = int(op_type == "Where")
        dtype = next(each.dtype for each in inputs[first:] if isinstance(each, Wire))
        wide = kernel_dtype(op_type, dtype)
        wires = [*inputs[:first], *(self._widened(each, dtype, wide) for each in inputs[first:])]
        (result,) = self.node(op_type, wires, [_RESULT_DTYPES.get(op_type, wide)], attrs)
        return result if op_type in _RESULT_DTYPES else result.cast(dtype)

    def _widened(self, given: Any, dtype: DType, wide: DType) -> Wire:
        if not isinstance(given, Wire):
            return self.constant(np.asarray(given, dtype).astype(wide))
        return given.cast(wide) if given.dtype == dtype else given

    def graph(
        self,
        input_types: Sequence[TensorType],
        output_types: Sequence[TensorType],
        body: Callable[..., Sequence[Wire]],
    ) -> Graph:
        """The nodes that `body` adds, given the inputs, as a graph of their own."""
        outer, source, self.nodes = self.nodes, self.source, []
        graph = Graph([Wire(self, dtype, shape) for shape, dtype in input_types], self.nodes)
        results = body(*graph.inputs)
        free = {wire for node in self.nodes for wire in node.outputs}
        for wire, type in zip(results, output_types, strict=True):
            self.source = wire.source
            graph.outputs.append(wire if wire in free else wire.then("Identity"))
            graph.outputs[-1].shape = type.shape
            free.discard(wire)
        graph.declared = [type.shape for type in (*input_types, *output_types)]
        self.nodes, self.source = outer, source
        return graph
