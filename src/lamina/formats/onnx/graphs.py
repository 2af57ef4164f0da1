"""A model's graphs once they are checked. They hold nothing of the protobuf message."""

from __future__ import annotations

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from onnx.defs import OpSchema

from lamina.formats.importing.converters import Converter
from lamina.formats.importing.limits import ModelError
from lamina.ir import Array


class Definition(NamedTuple):
    """An operator that ONNX defines as a function, whose body may depend on the input types."""

    node: bytes
    opset: int
    """Of the operator's own domain."""
    main_opset: int


@dataclass
class Node:
    """One use of an operator. An absent input or output has the empty name."""

    label: str
    number: int
    """Its place in its graph, from 1."""
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    meaning: Converter | Definition | Graph | None = None
    """None only in a model that is being refused."""
    schema: OpSchema | None = None

    def subgraphs(self) -> list[Graph]:
        values = [*self.attributes.values(), self.meaning]
        return [value for value in values if isinstance(value, Graph)]

    def uses(self) -> list[str]:
        """The names that it reads, itself or through a subgraph."""
        inner = [name for graph in self.subgraphs() for name in graph.outer_names]
        return [*filter(None, self.inputs), *inner]


class Graph:
    """A graph or a function's body, with its nodes in an order in which they can run."""

    def __init__(
        self, inputs: list[str], outputs: list[str], constants: dict[str, Array], nodes: list[Node]
    ) -> None:
        self.inputs, self.outputs, self.constants = inputs, outputs, constants
        self.nodes = _ordered(nodes, _makers(nodes, {*inputs, *constants}))
        defined = {*inputs, *constants, *(name for node in nodes for name in node.outputs)}
        users = {name: node.label for node in reversed(nodes) for name in node.uses()}
        users = dict.fromkeys(outputs, "the list of outputs") | users
        self.outer_names: dict[str, str] = {
            name: user for name, user in users.items() if name not in defined or not name
        }
        """What it reads from the graphs around it, each with the first reader."""
        inner = [graph for node in nodes for graph in node.subgraphs()]
        self.size: int = len(nodes) + sum(graph.size for graph in inner)
        self.depth: int = 1 + max((graph.depth for graph in inner), default=0)

    def closed(self) -> Graph:
        """Itself, if it needs nothing from outside."""
        for name, user in self.outer_names.items():
            raise ModelError(f"{user} uses {name!r}, which nothing defines")
        return self


def _makers(nodes: list[Node], given: set[str]) -> dict[str, int]:
    makers: dict[str, int] = {}
    for at, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if name in makers or name in given:
                raise ModelError(f"{node.label} defines {name!r} a second time")
            makers[name] = at
    return makers


def _ordered(nodes: list[Node], makers: dict[str, int]) -> list[Node]:
    needs = [[makers[name] for name in node.uses() if name in makers] for node in nodes]
    if all(earlier < at for at, each in enumerate(needs) for earlier in each):
        return nodes
    try:
        return [nodes[at] for at in TopologicalSorter(dict(enumerate(needs))).static_order()]
    except CycleError as error:
        members = ", ".join(nodes[at].label for at in error.args[1][:-1][:8])
        raise ModelError(f"its graph has a cycle, through {members}") from None
