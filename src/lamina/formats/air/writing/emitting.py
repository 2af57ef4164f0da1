"""Emits a prepared region as GE's nodes. A rule may use other primitives, as a rewrite does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lamina import primitives
from lamina.compiler.simplify.emitter import Body, Emitter, constant_of
from lamina.formats.air.writing.nodes import Edge, Graph, Node
from lamina.formats.patterns import Pattern, steps
from lamina.ir import Op, Primitive, Region, TensorType, Value, dtypes

Rule = Callable[["GraphEmitter", Any], Value | Sequence[Value]]
"""Emits an Op or a Pattern, and returns its results."""


class Rules(NamedTuple):
    """How each primitive and each layer is written, and which layers are taken."""

    table: Mapping[Any, Rule]
    """By primitive, or by the class of a Pattern."""
    accepts: Callable[[Pattern], bool]


class GraphEmitter(Emitter):
    """One graph under construction."""

    uses_winograd = False

    def __init__(self, rules: Rules, origin: Op | None = None) -> None:
        self._rules, self._origin = rules, origin
        self._graph = Graph()
        self._edges: dict[Value, Edge] = {}
        self.checked_indices: set[Value] = set()
        """Those for which a position out of range is an error, and so needs no clamp."""

    def graph(self, types: Sequence[TensorType], body: Body) -> Graph:
        """A new graph, with a Data node for each type."""
        inner = GraphEmitter(self._rules, self._origin)
        results = body(inner, [inner.node("Data", [], type) for type in types])
        inner._graph.outputs = list(map(inner._edge, results))
        inner._graph.drop_unused()
        return inner._graph

    def add(self, node: Node, inputs: Sequence[Value | None]) -> list[Value]:
        """Append a node, and connect its inputs."""
        node.inputs = [self._edge(value) if value else None for value in inputs]
        node.origin = self._origin
        self._graph.nodes.append(node)
        results = list(map(Value, node.types))
        self._edges.update((value, Edge(node, slot)) for slot, value in enumerate(results))
        return results

    def nodes(
        self, operator: str, inputs: Sequence[Value], types: Sequence[TensorType], **attributes: Any
    ) -> list[Value]:
        """The results of a node that has several."""
        return self.add(Node(operator, (), types, attributes=attributes), inputs)

    def node(
        self,
        operator: str,
        inputs: Sequence[Value | None],
        result: TensorType,
        /,
        layout: str = "ND",
        **attributes: Any,
    ) -> Value:
        """The one result of a node. Attributes that are left out get their defaults."""
        return self.add(Node(operator, (), [result], None, attributes, layout), inputs)[0]

    def lengths(self, numbers: int | Sequence[int]) -> Value:
        """A constant of sizes, positions or axes."""
        array = np.array(numbers, dtypes.INT64)
        # Some operators take only int32.
        array = array.astype(dtypes.INT32) if np.abs(array).max(initial=0) < 2**31 else array
        type = TensorType(array.shape, array.dtype)
        return self.add(Node("Const", (), [type], value=array), [])[0]

    def emit(self, primitive: Primitive, *operands: Value, **attrs: Any) -> Value:
        return self._apply(Op(primitive, operands, attrs))[0]

    def inline(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        new, outer = dict(zip(region.arguments, arguments, strict=True)), self._origin
        for step in steps(region, self._rules.accepts):
            op = step if isinstance(step, Op) else step.op
            self._origin = op if op.location else outer or op
            if isinstance(step, Op):
                results = self._apply(Op(op.primitive, map(new.__getitem__, op.operands), op.attrs))
            else:
                fields: dict[str, Any] = {
                    key: new[x] for key, x in vars(step).items() if isinstance(x, Value)
                }
                results = _listed(self._rules.table[type(step)](self, replace(step, **fields)))
            for old, value in zip(op.results, results, strict=True):
                new[old] = value
                self._name(value, old.name)
        self._origin = outer
        return [new[result] for result in region.results]

    def loop(self, initial: Sequence[Value], test: Body, body: Body) -> list[Value]:
        """Unlike the simplifier's, its parts see nothing from outside."""
        types = [value.type for value in initial]
        subgraphs = self.graph(types, test), self.graph(types, body)
        return self.add(Node("While", (), types, subgraphs=subgraphs), initial)

    def _apply(self, op: Op) -> Sequence[Value]:
        if op.primitive is primitives.constant:
            return op.results
        return _listed(self._rules.table[op.primitive](self, op))

    def _name(self, value: Value, name: str | None) -> None:
        edge = self._edges.get(value)
        if edge is None:
            value.name = value.name or name
        elif name and len(edge.node.types) == 1:
            edge.node.name = edge.node.name or name

    def _edge(self, value: Value) -> Edge:
        """A constant gets its node when it is first used."""
        if value not in self._edges:
            node = Node("Const", (), [value.type], name=value.name or "", value=constant_of(value))
            self._edges[value] = self._edges[self.add(node, [])[0]]
        return self._edges[value]


def _listed(results: Value | Sequence[Value]) -> Sequence[Value]:
    return [results] if isinstance(results, Value) else results
