"""The graphs of a file that is being written, before they are encoded."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lamina.formats.mindir.messages import TYPE_IDS
from lamina.ir import Array, DType, Op, Shape, TensorType, dtypes

TYPE_ID_OF = {dtype: number for number, dtype in TYPE_IDS.items()}
MOST_AXES = 8
"""What most of MindSpore's CPU kernels take."""
_FOR_ANY_RANK = ("Concat", "Gather", "Reshape", "Transpose", "lacking")
_PREDICATES = ("Equal", "NotEqual", "Less", "LessEqual", "IsNan")


class LackError(Exception):
    """An op cannot be written. The message says what MindSpore lacks."""


@dataclass(eq=False)
class Wire:
    """An input, a weight or a node. Its operands are wires, graphs and Python constants."""

    draft: Draft
    kind: str
    operands: list[Any] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    shape: Shape = ()
    dtype: DType = dtypes.BOOL
    origin: Op | None = None
    name: str | None = None

    def then(
        self, kind: str, /, *settings: Any, shape: Shape | None = None, **attributes: Any
    ) -> Wire:
        """An operator on this and further inputs. The result has this type, or another shape."""
        shape = self.shape if shape is None else shape
        return self.draft.node(kind, [self, *settings], TensorType(shape, self.dtype), attributes)

    def paired(self, kind: str, other: Wire | float) -> Wire:
        """An elementwise operator of two inputs."""
        second = other if isinstance(other, Wire) else self.like(other)
        shape = np.broadcast_shapes(self.shape, second.shape)
        dtype = dtypes.BOOL if kind in _PREDICATES else self.dtype
        return self.draft.node(kind, [self, second], TensorType(shape, dtype))

    def __add__(self, other: Wire | float) -> Wire:
        return self.paired("Add", other)

    def __sub__(self, other: Wire | float) -> Wire:
        return self.paired("Sub", other)

    def __mul__(self, other: Wire | float) -> Wire:
        return self.paired("Mul", other)

    def __truediv__(self, other: Wire | float) -> Wire:
        return self.paired("RealDiv", other)

    def __lt__(self, other: Wire | float) -> Wire:
        return self.paired("Less", other)

    def __and__(self, other: Wire) -> Wire:
        return self.paired("LogicalAnd", other)

    def __or__(self, other: Wire) -> Wire:
        return self.paired("LogicalOr", other)

    def like(self, number: float) -> Wire:
        """A constant of this dtype."""
        return self.draft.constant(np.array(number, self.dtype))

    def choose(self, then: Wire, otherwise: Wire) -> Wire:
        """`where`, with this as the condition."""
        inputs = [self, then, otherwise]
        shape = np.broadcast_shapes(*(each.shape for each in inputs))
        return self.draft.node("Select", inputs, TensorType(shape, then.dtype))

    def cast(self, dtype: DType) -> Wire:
        if dtype == self.dtype:
            return self
        return self.draft.node("Cast", [self, TYPE_ID_OF[dtype]], TensorType(self.shape, dtype))

    def reshape(self, shape: Sequence[int]) -> Wire:
        shape = tuple(shape)
        return self if shape == self.shape else self.then("Reshape", shape, shape=shape)

    def broadcast(self, shape: Sequence[int]) -> Wire:
        shape = tuple(shape)
        if len(shape) > MOST_AXES and not self.shape:
            return self.broadcast([math.prod(shape)]).reshape(shape)
        return self if shape == self.shape else self.then("BroadcastTo", shape, shape=shape)

    def transpose(self, order: Sequence[int]) -> Wire:
        if list(order) == sorted(order):
            return self
        return self.then("Transpose", tuple(order), shape=tuple(self.shape[at] for at in order))

    def item(self, index: int, type: TensorType) -> Wire:
        """One of the results of an operator that has several."""
        return self.draft.node("TupleGetItem", [self, index], type)


@dataclass(eq=False)
class Graph:
    """The main graph, or a function. Several results become a tuple."""

    inputs: list[Wire]
    nodes: list[Wire] = field(default_factory=list)
    results: list[Wire] = field(default_factory=list)
    output: Wire | None = None

    def prune(self) -> None:
        """Drop the nodes that the output does not need."""
        live = {self.output}
        for wire in reversed(self.nodes):
            if wire in live:
                live.update(each for each in wire.operands if isinstance(each, Wire))
        self.nodes = [wire for wire in self.nodes if wire in live]


class Draft:
    """All graphs, the main one first."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.weights: list[Wire] = []
        self.lacking: list[tuple[Op, str]] = []
        self.origin: Op | None = None
        """The op that is being written."""
        self._open: list[Graph] = []

    def new_graph(self, types: Sequence[TensorType]) -> Graph:
        inputs = [Wire(self, "input", shape=shape, dtype=dtype) for shape, dtype in types]
        self.graphs.append(Graph(inputs))
        return self.graphs[-1]

    @contextmanager
    def within(self, graph: Graph) -> Iterator[list[Wire]]:
        """Add nodes to this graph. Gives its inputs."""
        self._open.append(graph)
        try:
            yield graph.inputs
        finally:
            self._open.pop()

    def function(
        self, types: Sequence[TensorType], body: Callable[[list[Wire]], list[Wire]]
    ) -> Graph:
        """A graph that returns what `body` makes of its inputs."""
        graph = self.new_graph(types)
        with self.within(graph) as inputs:
            graph.results = body(inputs)
            graph.output = (
                graph.results[0] if len(graph.results) == 1 else self.tuple(graph.results)
            )
        return graph

    def node(
        self,
        kind: str,
        operands: Sequence[Any],
        type: TensorType | None = None,
        attributes: dict[str, Any] | None = None,
    ) -> Wire:
        """Add a node. One that is no tensor has no type."""
        shape, dtype = type or ((), dtypes.BOOL)
        if len(shape) > MOST_AXES and kind not in _FOR_ANY_RANK:
            raise LackError(f"arithmetic on a tensor of over {MOST_AXES} axes")
        wire = Wire(self, kind, list(operands), attributes or {}, shape, dtype, self.origin)
        self._open[-1].nodes.append(wire)
        return wire

    def tuple(self, items: Sequence[Any]) -> Wire:
        return self.node("MakeTuple", items)

    def constant(self, array: Array) -> Wire:
        return self.node("Constant", [array], TensorType(array.shape, array.dtype))

    def weight(self, name: str, array: Array) -> Wire:
        """A Parameter of the main graph."""
        self.weights.append(Wire(self, "weight", [array], name=name))
        return self.node("Load", [self.weights[-1], NO_STATE], TensorType(array.shape, array.dtype))

    def count(self, size: int) -> Wire:
        """0, 1, ..., size - 1 as int64."""
        # The last input bounds the length, and MindSpore allocates no more than it needs.
        return self.node("Range", [0, size, 1, 2**31 - 1], TensorType((size,), dtypes.INT64))


NO_STATE = object()
"""The token that a Load takes, when no effect comes before it."""
