"""Merges the graphs of one function at several lengths into a graph that takes any.

A length that differs becomes -1, and a number that differs is computed from tensors' shapes.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from lamina.formats.air.schema import ATTRIBUTE_NUMBERS
from lamina.formats.air.writing.nodes import Edge, Graph, Node
from lamina.formats.lengths.drafting import (
    Outline,
    UnfittedError,
    are_same,
    merged_shape,
    numbered,
    varying_lengths,
)
from lamina.formats.lengths.formulas import (
    LONGEST_LIST,
    NoFitError,
    Operation,
    Power,
    Series,
    computed,
    formula_for,
)
from lamina.ir import Array, DType, Op, Shape, TensorType, dtypes

_OPERATORS = {"add": "Add", "multiply": "Mul", "divide": "FloorDiv"}


def outline(graph: Graph) -> Outline:
    """The graph node by node, without its lengths and constants."""
    numbers = {node: at for at, node in enumerate(graph.nodes)}

    def links(edges: Sequence[Edge | None]) -> tuple[object, ...]:
        return tuple(edge and (numbers[edge.node], edge.slot) for edge in edges)

    entries: Outline = []
    for node in graph.nodes:
        entries += [entry for subgraph in node.subgraphs for entry in outline(subgraph)]
        kinds = tuple((type.ndim, type.dtype) for type in node.types)
        key = node.operator, links(node.inputs), repr(node.attributes), kinds
        entries.append((key, node.origin))
    return [*entries, (links(graph.outputs), None)]


def merge(graphs: Sequence[Graph]) -> None:
    """Make the first of these graphs, which have one outline, serve the lengths of all."""
    for alike in zip(*(graph.walk() for graph in graphs), strict=True):
        node = alike[0]
        if node.kernel and any(_port_types(each) != _port_types(node) for each in alike):
            problem = f"the custom operator {node.operator!r} has fixed shapes"
            raise UnfittedError([node.origin], problem)
    if unfitted := list(_Merger().run(graphs)):
        raise UnfittedError(unfitted)


def _port_types(node: Node) -> list[TensorType]:
    return [*(edge.type for edge in node.inputs if edge), *node.types]


class _Merger:
    """Rewrites one graph. A subgraph sees nothing from outside, so it has its own."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._lengths: dict[Series, Callable[[], Edge]] = {}

    def run(self, graphs: Sequence[Graph]) -> Iterator[Op | None]:
        """Yields the ops whose constants have no formula."""
        main = graphs[0]
        shapes = {x.inputs[1].node for x in main.nodes if x.operator == "Reshape" and x.inputs[1]}
        for alike in zip(*(graph.nodes for graph in graphs), strict=True):
            node = alike[0]
            values = [each.value for each in alike if each.value is not None]
            try:
                if not are_same(values) and not (node in shapes and _left_open(node, values)):
                    self._compute(node, values)
            except NoFitError:
                yield node.origin
            for subgraphs in zip(*(each.subgraphs for each in alike), strict=True):
                yield from _Merger().run(subgraphs)
            self._nodes.append(node)
            opened = []
            for slot, types in enumerate(zip(*(each.types for each in alike), strict=True)):
                versions = [type.shape for type in types]
                for sizes, axis in varying_lengths(versions).items():
                    read = partial(self._length, Edge(node, slot), axis)
                    self._lengths.setdefault(sizes, cache(read))
                opened.append(TensorType(numbered(merged_shape(versions, {})), types[0].dtype))
            node.types = opened
        main.nodes = self._nodes

    def _compute(self, node: Node, values: Sequence[Array]) -> None:
        """Turn a Const into a node that computes its numbers."""
        first = values[0]
        if first.size > LONGEST_LIST or any(each.shape != first.shape for each in values):
            raise NoFitError
        numbers = [*map(self._number, np.stack(values).reshape(len(values), -1).T)]
        node.operator, node.inputs, node.value = "Identity", numbers, None
        if first.ndim:
            type = TensorType((first.size,), first.dtype)
            node.inputs = [self._add(Node("Pack", numbers, [type], attributes={"N": first.size}))]
        if first.ndim > 1:
            node.operator = "Reshape"
            node.inputs = [*node.inputs, self._constant(first.shape, dtypes.INT32)]

    def _number(self, series: Array) -> Edge:
        if (series == series[0]).all():
            return self._constant(series[0], series.dtype)
        formula = formula_for(series, self._lengths)
        if not isinstance(formula, Power):
            return self._cast(computed(formula, self._lengths, self._apply), series.dtype)
        dtype = dtypes.FLOAT64 if series.dtype == dtypes.FLOAT64 else dtypes.FLOAT32
        base = self._cast(computed(formula.base, self._lengths, self._apply), dtype)
        power = self._paired("Pow", base, formula.exponent)
        return self._cast(self._paired("Mul", power, formula.factor), series.dtype)

    def _length(self, holder: Edge, axis: int) -> Edge:
        shape = self._add(Node("Shape", [holder], [TensorType((holder.type.ndim,), dtypes.INT32)]))
        inputs = [shape, *(self._constant(each, dtypes.INT32) for each in (axis, 0))]
        return self._add(Node("GatherV2", inputs, [TensorType((), dtypes.INT32)]))

    def _apply(self, operation: Operation, x: Edge, y: Any) -> Edge:
        return self._paired(_OPERATORS[operation], x, y)

    def _paired(self, operator: str, x: Edge, y: Edge | float) -> Edge:
        second = y if isinstance(y, Edge) else self._constant(y, x.type.dtype)
        return self._add(Node(operator, [x, second], [x.type]))

    def _cast(self, x: Edge, dtype: DType) -> Edge:
        if x.type.dtype == dtype:
            return x
        attributes = {"dst_type": ATTRIBUTE_NUMBERS[dtype]}
        return self._add(Node("Cast", [x], [TensorType((), dtype)], attributes=attributes))

    def _constant(self, number: float | Shape, dtype: DType) -> Edge:
        try:
            value = np.array(number, dtype)
        except OverflowError:
            raise NoFitError from None
        return self._add(Node("Const", (), [TensorType(value.shape, dtype)], value=value))

    def _add(self, node: Node) -> Edge:
        self._nodes.append(node)
        return Edge(node)


def _left_open(node: Node, shapes: Sequence[Array]) -> bool:
    """Reshape works one length out by itself."""
    differs = (np.stack(shapes) != shapes[0]).any(axis=0)
    if differs.sum() > 1:
        return False
    node.value = np.where(differs, -1, shapes[0])
    return True
