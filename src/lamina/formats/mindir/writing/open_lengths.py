"""Merges the drafts of one function at several lengths into a draft that takes any.

A length that differs becomes -1, and a number that differs is computed from tensors' shapes.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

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
    Whole,
    computed,
    formula_for,
)
from lamina.formats.mindir.writing.draft import TYPE_ID_OF, Draft, Graph, Wire
from lamina.formats.mindir.writing.movement import joined
from lamina.ir import Array, Op, TensorType, dtypes

_OPERATORS = {"add": "ScalarAdd", "multiply": "ScalarMul", "divide": "ScalarFloorDiv"}


def outline(draft: Draft) -> Outline:
    """The draft node by node, without its lengths and constants."""
    every = [
        *draft.weights,
        *(x for graph in draft.graphs for x in (graph, *graph.inputs, *graph.nodes)),
    ]
    numbers = {id(each): at for at, each in enumerate(every)}
    entries: Outline = []
    for graph in draft.graphs:
        for node in graph.nodes:
            links = tuple(numbers.get(id(each), type(each).__name__) for each in node.operands)
            key = node.kind, links, repr(node.attributes), len(node.shape), node.dtype
            entries.append((key, node.origin))
        entries.append((numbers[id(graph.output)], None))
    return entries


def merge(drafts: Sequence[Draft]) -> None:
    """Make the first of these drafts, which have one outline, serve the lengths of all."""
    graphs = list(zip(*(each.graphs for each in drafts), strict=True))
    if unfitted := [op for versions in graphs for op in _Merger(drafts[0]).run(versions)]:
        raise UnfittedError(unfitted)
    ports = ([x for g in each.graphs for x in (*g.inputs, *g.results)] for each in drafts)
    for wires in zip(*ports, strict=True):
        wires[0].shape = numbered(merged_shape((wire.shape for wire in wires), {}))


class _Merger:
    """Rewrites one graph. A function sees nothing from outside, so it has its own."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._lengths: dict[Series, Callable[[], Wire]] = {}

    def run(self, graphs: Sequence[Graph]) -> Iterator[Op | None]:
        """Yields the ops whose constants have no formula."""
        for wires in zip(*(graph.inputs for graph in graphs), strict=True):
            self._note(wires)
        versions = list(zip(*(graph.nodes for graph in graphs), strict=True))
        graphs[0].nodes = []
        with self._draft.within(graphs[0]):
            for nodes in versions:
                try:
                    self._open(nodes)
                except NoFitError:
                    yield nodes[0].origin
                graphs[0].nodes.append(nodes[0])
                self._note(nodes)

    def _note(self, wires: Sequence[Wire]) -> None:
        for sizes, axis in varying_lengths([wire.shape for wire in wires]).items():
            self._lengths.setdefault(sizes, cache(partial(self._length, wires[0], axis)))

    def _length(self, holder: Wire, axis: int) -> Wire:
        return self._draft.node("TupleGetItem", [self._draft.node("Shape", [holder]), axis])

    def _open(self, nodes: Sequence[Wire]) -> None:
        node = nodes[0]
        if node.kind == "Load" and not are_same([x.operands[0].operands[0] for x in nodes]):
            raise NoFitError
        for at, values in enumerate(zip(*(each.operands for each in nodes), strict=True)):
            first = values[0]
            if isinstance(first, np.ndarray) and not are_same(values):
                self._open_constant(node, values)
            elif isinstance(first, tuple) and len(set(values)) > 1:
                node.operands[at] = self._tuple(node, values)
            elif isinstance(first, int | float) and len(set(values)) > 1:
                if node.kind != "Range":
                    raise NoFitError
                node.operands[at] = self._number(values)

    def _tuple(self, node: Wire, values: Sequence[Series]) -> Wire | Series:
        if len(set(map(len, values))) > 1:
            raise NoFitError
        shape = numbered(merged_shape(values, {}))
        # One length of a reshape can be left to MindSpore, which then knows the others.
        if node.kind == "Reshape" and shape.count(-1) == 1:
            return shape
        return self._draft.tuple([self._number(series) for series in zip(*values, strict=True)])

    def _open_constant(self, node: Wire, arrays: Sequence[Array]) -> None:
        first = arrays[0]
        if first.size > LONGEST_LIST or any(array.shape != first.shape for array in arrays):
            raise NoFitError
        columns = np.stack(arrays).reshape(len(arrays), -1).T
        # Few CPU kernels but Cast take bfloat16.
        carrier = dtypes.FLOAT32 if first.dtype == dtypes.BFLOAT16 else first.dtype
        numbers = [self._scalar(x).cast(carrier).reshape((1,) * bool(first.ndim)) for x in columns]
        whole = joined(numbers, 0).reshape(first.shape)
        node.kind, node.operands = "Cast", [whole, TYPE_ID_OF[first.dtype]]

    def _scalar(self, series: Array) -> Wire:
        if (series == series[0]).all():
            return self._draft.constant(np.asarray(series[0]))
        formula = formula_for(series, self._lengths)
        if not isinstance(formula, Power):
            return self._tensor(formula).cast(series.dtype)
        wide = dtypes.FLOAT64 if series.dtype == dtypes.FLOAT64 else dtypes.FLOAT32
        power = self._tensor(formula.base).cast(wide).paired("Pow", formula.exponent)
        return (power * formula.factor).cast(series.dtype)

    def _tensor(self, formula: Whole) -> Wire:
        inputs = [computed(formula, self._lengths, self._apply), TYPE_ID_OF[dtypes.INT64]]
        return self._draft.node("ScalarToTensor", inputs, TensorType((), dtypes.INT64))

    def _number(self, series: Series) -> Any:
        if len(set(series)) == 1:
            return series[0]
        formula = formula_for(np.array(series), self._lengths)
        if isinstance(formula, Power):
            raise NoFitError
        return computed(formula, self._lengths, self._apply)

    def _apply(self, operation: Operation, x: Wire, y: Any) -> Wire:
        return self._draft.node(_OPERATORS[operation], [x, y])
