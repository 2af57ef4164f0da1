"""A graph of GE's nodes on its way to a file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lamina.ir import Array, Function, Op, TensorType


class Edge(NamedTuple):
    """An output of a node."""

    node: Node
    slot: int = 0

    @property
    def type(self) -> TensorType:
        return self.node.types[self.slot]


@dataclass(eq=False)
class Node:
    """An operator with its inputs in its prototype's order. An open length in a type is -1."""

    operator: str
    inputs: Sequence[Edge | None]
    types: Sequence[TensorType]
    origin: Op | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    layout: str = "ND"
    """Of its outputs, and of the inputs that are not `lengths`."""
    name: str = ""
    """What the model calls it, if anything."""
    value: Array | None = None
    subgraphs: Sequence[Graph] = ()
    kernel: Function | None = None


@dataclass(eq=False)
class Graph:
    """Each node comes after those that it reads, and the Data nodes first."""

    nodes: list[Node] = field(default_factory=list)
    outputs: list[Edge] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs included."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.walk()

    def drop_unused(self) -> None:
        """Keep the inputs, and what the outputs need."""
        needed = {edge.node for edge in self.outputs}
        for node in reversed(self.nodes):
            if node in needed:
                needed.update(edge.node for edge in node.inputs if edge)
        self.nodes = [node for node in self.nodes if node in needed or node.operator == "Data"]
