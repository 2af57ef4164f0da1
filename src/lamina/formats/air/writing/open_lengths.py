"""Leaves lengths open, by comparing the graphs that the model gives for several of them.

The graphs must have the same nodes. A length that differs becomes -1, and a constant of sizes that
differs is computed from the inputs' shapes. Anything else that differs cannot be held.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from lamina.formats.air.writing.nodes import Edge, Graph, Node
from lamina.formats.model import Port
from lamina.ir import Array, Op, TensorType, dtypes

_Symbol: TypeAlias = str | tuple[int, int]
"""An open length's name, or if it has none, its input and axis."""
Lengths: TypeAlias = Mapping[_Symbol, int]
_Holders: TypeAlias = dict[_Symbol, tuple[Edge, int]]

_SCALAR = TensorType((), dtypes.INT32)
_DISTANCE = 1031


class _Formula(NamedTuple):
    """factor * (the product of some open lengths) + offset."""

    symbols: Sequence[_Symbol]
    factor: int
    offset: int


class OpenLengths:
    """The open lengths of a model's inputs, and the values at which they are tried."""

    def __init__(self, ports: Sequence[Port], examples: Sequence[TensorType]) -> None:
        self._examples = examples
        self._places: dict[tuple[int, int], _Symbol] = {
            (at, axis): length or (at, axis)
            for at, port in enumerate(ports)
            for axis, length in enumerate(port.shape or ())
            if not isinstance(length, int)
        }
        # At a length of 1, reshapes and sums vanish from a graph.
        first = {
            name: max(examples[at].shape[axis], 2) for (at, axis), name in self._places.items()
        }
        self.trials: list[Lengths] = [first]
        for name, length in first.items():
            # Shorter ones stay within a table of positions, if the model has one.
            others = (length - 1, length - 3) if length > 4 else (length + 1, length + 3)
            self.trials += [first | {name: other} for other in others]

    def __bool__(self) -> bool:
        return bool(self._places)

    def distant_trials(self) -> list[Lengths]:
        """Far longer ones. They show a slice such as x[:10], which takes all of a short axis."""
        first = self.trials[0]
        return [{**first, name: 2 * length + _DISTANCE} for name, length in first.items()]

    def types(self, lengths: Lengths) -> list[TensorType]:
        """The inputs' types at these lengths."""
        shapes = [list(type.shape) for type in self._examples]
        for (at, axis), name in self._places.items():
            shapes[at][axis] = lengths[name]
        return [TensorType(tuple(s), t.dtype) for s, t in zip(shapes, self._examples, strict=True)]

    def open_up(self, graphs: Sequence[Graph]) -> Iterator[tuple[Op | None, str]]:
        """Make the first graph serve for all trials. Yields what stands in the way."""
        signatures = [_signatures(graph) for graph in graphs]
        for at, alike in enumerate(zip(*signatures, strict=False)):
            if any(each != alike[0] for each in alike):
                nodes = [graph.nodes[at] for graph in graphs if at < len(graph.nodes)]
                origin = next((node.origin for node in nodes if node.origin), None)
                yield origin, "an open length that decides which ops run, or their settings"
                return
        main, holders = graphs[0], self._holders(graphs)
        reshaping = {
            n.inputs[1].node for n in main.nodes if n.operator == "Reshape" and n.inputs[1]
        }
        ordered: list[Node] = []
        for alike in zip(*(graph.nodes for graph in graphs), strict=True):
            node = alike[0]
            values = [each.value for each in alike if each.value is not None]
            if values and not _all_equal(values):
                is_mended = node.holds_lengths and (
                    (node in reshaping and _leave_to_reshape(node, values))
                    or self._compute(node, values, holders, ordered)
                )
                if not is_mended:
                    yield node.origin, "a constant that follows from an open length"
            if node.kernel and any(_port_types(each) != _port_types(node) for each in alike):
                yield node.origin, f"an open length in the custom operator {node.operator!r}"
            for subgraphs in zip(*(each.subgraphs for each in alike), strict=True):
                yield from self.open_up(subgraphs)
            ordered.append(node)
        for alike in zip(*(graph.nodes for graph in graphs), strict=True):
            alike[0].types = [
                _opened(types) for types in zip(*(n.types for n in alike), strict=True)
            ]
        main.nodes = ordered

    def _formula(self, numbers: Sequence[int]) -> _Formula | None:
        first, trials = self.trials[0], list(zip(self.trials, numbers, strict=True))
        changed = [trial for trial, number in trials if number != numbers[0]]
        symbols = [name for name in first if any(trial[name] != first[name] for trial in changed)]
        points = {(math.prod(trial[name] for name in symbols), number) for trial, number in trials}
        (x0, y0), (x1, y1) = min(points), max(points)
        factor = (y1 - y0) // (x1 - x0) if x1 > x0 else 0
        offset = y0 - factor * x0
        fits = all(y == factor * x + offset for x, y in points)
        return _Formula(symbols, factor, offset) if fits else None

    def _holders(self, graphs: Sequence[Graph]) -> _Holders:
        """For each open length that an input of the graph has, that input and its axis."""
        names = {tuple(trial[name] for trial in self.trials): name for name in self.trials[0]}
        holders: _Holders = {}
        for alike in zip(*(graph.nodes for graph in graphs), strict=True):
            shapes = [node.types[0].shape for node in alike if node.operator == "Data"]
            for axis, lengths in enumerate(zip(*shapes, strict=True)):
                if lengths in names:
                    holders.setdefault(names[lengths], (Edge(alike[0]), axis))
        return holders

    def _compute(
        self, node: Node, values: Sequence[Array], holders: _Holders, made: list[Node]
    ) -> bool:
        """Turn a Const into a node that computes its numbers from the inputs' shapes."""
        columns = np.stack(values).reshape(len(values), -1).T.tolist()
        formulas = [
            formula
            for formula in map(self._formula, columns)
            if formula and set(holders).issuperset(formula.symbols)
        ]
        if len(formulas) < len(columns) or values[0].dtype != dtypes.INT32:
            return False

        def add(operator: str, *inputs: Edge, type: TensorType = _SCALAR) -> Edge:
            made.append(Node(operator, inputs, [type], node.origin))
            return Edge(made[-1])

        def number(value: int) -> Edge:
            made.append(Node("Const", (), [_SCALAR], value=np.array(value, dtypes.INT32)))
            return Edge(made[-1])

        def length(holder: Edge, axis: int) -> Edge:
            shape = add("Shape", holder, type=TensorType((holder.type.ndim,), dtypes.INT32))
            return add("GatherV2", shape, number(axis), number(0))

        entries = []
        for symbols, factor, offset in formulas:
            factors = [length(*holders[symbol]) for symbol in symbols]
            factors += [number(factor)] if factor not in (0, 1) else []
            terms = [reduce(partial(add, "Mul"), factors)] if factors else []
            terms += [number(offset)] if offset or not terms else []
            entries.append(reduce(partial(add, "Add"), terms))
        node.operator, node.inputs, node.value = "Identity", entries, None
        if values[0].ndim:
            node.operator, node.attributes = "Pack", {"N": len(entries)}
        return True


def _signatures(graph: Graph) -> list[object]:
    """For each node and then for the outputs, all that must not depend on a length."""
    numbers = {node: at for at, node in enumerate(graph.nodes)}

    def links(edges: Sequence[Edge | None]) -> list[object]:
        return [edge and (numbers[edge.node], edge.slot) for edge in edges]

    nodes = (
        (
            node.operator,
            links(node.inputs),
            node.attributes,
            [(t.ndim, t.dtype) for t in node.types],
        )
        for node in graph.nodes
    )
    return [*nodes, links(graph.outputs)]


def _port_types(node: Node) -> list[TensorType]:
    return [*(edge.type for edge in node.inputs if edge), *node.types]


def _all_equal(arrays: Sequence[Array]) -> bool:
    first = arrays[0]
    return all(x.shape == first.shape and x.tobytes() == first.tobytes() for x in arrays[1:])


def _leave_to_reshape(node: Node, shapes: Sequence[Array]) -> bool:
    differs = (np.stack(shapes) != shapes[0]).any(axis=0)
    if differs.sum() > 1:
        return False
    node.value = np.where(differs, -1, shapes[0])
    return True


def _opened(types: Sequence[TensorType]) -> TensorType:
    columns = zip(*(type.shape for type in types), strict=True)
    return TensorType(tuple(c[0] if len(set(c)) == 1 else -1 for c in columns), types[0].dtype)
