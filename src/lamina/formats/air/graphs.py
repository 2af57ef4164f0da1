"""A graph as it was read: checked, sorted and free of protobuf."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lamina.formats.importing.converters import Converter
from lamina.formats.importing.limits import ModelError
from lamina.formats.model import Port
from lamina.ir import Array, Function


class Source(NamedTuple):
    """An output of a node."""

    node: str
    slot: int

    def __str__(self) -> str:
        return f"{self.node}:{self.slot}" if self.slot else self.node


@dataclass(eq=False)
class Node:
    """An operator, a constant or a custom kernel, with its inputs in its prototype's order."""

    name: str
    type: str
    number: int
    meaning: Converter | Array | Function
    inputs: Sequence[Source | None] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    result_positions: Sequence[int] = (0,)
    """For each output slot, which of the meaning's results it holds."""

    @property
    def label(self) -> str:
        return f"{self.type} {self.name!r}"


@dataclass(eq=False)
class Graph:
    """The nodes that the outputs need, each after those that it reads."""

    ports: list[Port]
    parent_indices: list[int]
    """For each port of a subgraph, the input of the calling node that it takes."""
    nodes: list[Node]
    outputs: list[Source]

    def output_names(self) -> list[str]:
        """GE knows an output by the node that makes it."""
        seen: Counter[Source] = Counter()
        names = []
        for source in self.outputs:
            names.append(f"{source}#{seen[source]}" if seen[source] else str(source))
            seen[source] += 1
        return names


def needed_nodes(nodes: Mapping[str, Node], outputs: Sequence[Source]) -> list[Node]:
    """The nodes behind the outputs, in an order in which they can run. A file keeps none."""
    order: dict[str, Node] = {}
    begun: set[str] = set()
    pending = [(source.node, False) for source in reversed(outputs)]
    while pending:
        name, is_ready = pending.pop()
        if name in order or name not in nodes:
            continue
        if is_ready:
            order[name] = nodes[name]
            continue
        if name in begun:
            raise ModelError(f"{nodes[name].label} depends on its own result")
        begun.add(name)
        pending.append((name, True))
        pending += [(source.node, False) for source in reversed(nodes[name].inputs) if source]
    return list(order.values())
