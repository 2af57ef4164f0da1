"""A model's graphs once they are checked. They hold nothing of the protobuf message."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from lamina.formats.importing.limits import ModelError
from lamina.formats.mindir.table import Operator
from lamina.ir import Array

CALL = "Call"
"""Stands for the operator of a node that calls its first input."""
_MAKE_CLOSURES = ("Partial", "Switch", "SwitchLayer", "switch_layer", "MakeTuple", "Depend")


class Token(Enum):
    """What orders effects. Nodes run in the file's order, so it carries nothing."""

    STATE = "state"


class Node(NamedTuple):
    """One use of an operator."""

    name: str
    label: str
    number: int
    """Its place in its graph, from 1."""
    kind: str
    inputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    operator: Operator | None
    """None for a call, and for what orders effects or makes closures."""


@dataclass(eq=False)
class Graph:
    """The main graph, or a function: a side of a branch, or a part of a loop."""

    name: str
    inputs: list[str] = field(repr=False)
    nodes: dict[str, Node] = field(repr=False)
    output: str = field(repr=False)

    def last_node(self) -> Node | None:
        """The node whose result the graph returns."""
        node = self.nodes.get(self.output)
        while node and node.kind == "Depend":
            node = self.nodes.get(node.inputs[0])
        return node

    def tail_call(self) -> Node | None:
        """The call after which nothing is left to do."""
        last = self.last_node()
        return last if last and last.kind == CALL else None


class Weight(NamedTuple):
    """A Parameter, with its name in a checkpoint."""

    name: str
    array: Array


class Program:
    """All graphs of a file. Constants, weights and graphs may be named in any of them."""

    def __init__(
        self, graphs: list[Graph], constants: dict[str, Any], weights: dict[str, Weight]
    ) -> None:
        self.main, self.constants, self.weights = graphs[0], constants, weights
        self.graphs = {graph.name: graph for graph in graphs}
        for graph in graphs:
            self._check_names(graph)
        self._callers: dict[Graph, set[Graph]] = {graph: set() for graph in graphs}
        uses = [(graph, *use) for graph in graphs for use in self._callees(graph)]
        for graph, callee, _ in uses:
            self._callers[callee].add(graph)
        for graph in dict.fromkeys(graph for graph, _, is_tail in uses if not is_tail):
            self._check_recursion(graph)

    def leading_to(self, graph: Graph, avoided: Collection[Graph] = ()) -> set[Graph]:
        """The graphs from which calls lead to `graph` without passing one of `avoided`."""
        found: set[Graph] = set()
        pending = [graph]
        while pending:
            callers = self._callers[pending.pop()].difference(found, avoided)
            found |= callers
            pending += callers
        return found

    def _check_names(self, graph: Graph) -> None:
        defined = set(graph.inputs)

        def check(user: str, names: Iterable[str]) -> None:
            for name in names:
                tables = (defined, self.constants, self.weights, self.graphs)
                if not any(name in table for table in tables):
                    problem = f"{user} uses {name!r}, which nothing before it defines"
                    raise ModelError(problem, "the file is truncated or damaged: get it again")

        for node in graph.nodes.values():
            check(node.label, node.inputs)
            if any(node.name in table for table in (defined, self.constants, self.weights)):
                raise ModelError(f"{node.label} defines its name a second time")
            defined.add(node.name)
        check("an output", [graph.output])

    def _callees(self, graph: Graph) -> Iterator[tuple[Graph, bool]]:
        """The graphs that it names, and whether each is named for its tail call."""
        tail = graph.tail_call()
        for_tail = {tail.name, tail.inputs[0]} if tail else set()
        for node in reversed(graph.nodes.values()):
            if node.name in for_tail and node.kind in _MAKE_CLOSURES:
                for_tail.update(node.inputs[:1] if node.kind == "Partial" else node.inputs)
            for name in node.inputs:
                if name in self.graphs:
                    yield self.graphs[name], node.name in for_tail

    def _check_recursion(self, graph: Graph) -> None:
        leading = self.leading_to(graph)
        for callee, is_tail in self._callees(graph):
            if callee in leading and not is_tail:
                raise ModelError(
                    f"the function {graph.name!r} is recursive, and uses the result of "
                    f"{callee.name!r}, so it is not a loop",
                    "write the recursion as a while loop, and export again",
                )
