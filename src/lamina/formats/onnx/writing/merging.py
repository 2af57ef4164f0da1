"""Merges the drafts of one function at several lengths into a draft that takes any."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from itertools import count

import numpy as np

from lamina.formats.lengths.drafting import (
    OpenShape,
    Outline,
    UnfittedError,
    are_same,
    merged_shape,
    varying_lengths,
)
from lamina.formats.lengths.formulas import NoFitError
from lamina.formats.onnx.writing.draft import Graph, Node, Wire
from lamina.formats.onnx.writing.fitting import Lengths, fitted
from lamina.ir import Op


def outline(graph: Graph) -> Outline:
    """A draft node by node, with their ops. Shapes, constants and callees' bodies are left out."""
    numbers: dict[Wire | Graph, int] = {}
    fresh = count()

    def known_as(wire: Wire | None) -> Hashable:
        if wire is None or wire.array is None:
            return wire and numbers[wire]
        return wire.name, wire.dtype, wire.array.ndim

    def entries(graph: Graph) -> Iterator[tuple[Hashable, Op | None]]:
        numbers.update(zip(graph.inputs, fresh, strict=False))
        source = None
        for node in graph.nodes:
            if node.function and node.function not in numbers:
                numbers[node.function] = next(fresh)
            for inner in node.subgraphs:
                yield from entries(inner)
            attrs = [(key, x) for key, x in node.attrs.items() if not isinstance(x, Graph)]
            inputs, source = tuple(map(known_as, node.inputs)), node.source
            yield (
                (node.op_type, inputs, repr(attrs), node.function and numbers[node.function]),
                source,
            )
            numbers.update(zip(node.outputs, fresh, strict=False))
        yield (*map(known_as, graph.outputs), *map(len, graph.declared)), source

    return list(entries(graph))


def merged_shapes(graphs: Sequence[Graph]) -> list[OpenShape]:
    """The shapes of the inputs and outputs, with None where they differ."""
    return [merged_shape(each, {}) for each in zip(*(x.declared for x in graphs), strict=True)]


def merge(graphs: Sequence[Graph], merged_operator: Callable[[Sequence[Graph]], Graph]) -> None:
    """Make the first of these drafts, which have one outline, compute the constants that differ."""
    merger = _Merger(merged_operator)
    merger.graph(graphs, {})
    if merger.unfitted:
        raise UnfittedError(merger.unfitted)


class _Merger:
    def __init__(self, merged_operator: Callable[[Sequence[Graph]], Graph]) -> None:
        self.unfitted: list[Op | None] = []
        self._merged_operator = cache(merged_operator)

    def graph(self, graphs: Sequence[Graph], outer: Lengths) -> None:
        # Each graph reads a length for itself, when it first needs it.
        readers = dict(outer)
        lengths: Lengths = {sizes: cache(read) for sizes, read in outer.items()}

        def note(wires: Sequence[Sequence[Wire]]) -> None:
            for versions in zip(*wires, strict=True):
                for sizes, axis in varying_lengths([x.shape or () for x in versions]).items():
                    if sizes not in readers:
                        readers[sizes] = partial(
                            versions[0].then, "Shape", start=axis, end=axis + 1
                        )
                        lengths[sizes] = cache(readers[sizes])

        note([graph.inputs for graph in graphs])
        merged: list[Node] = []
        for nodes in zip(*(graph.nodes for graph in graphs), strict=True):
            node = nodes[0]
            node.outputs[0].draft.nodes = merged
            try:
                node.inputs = [self._input(nodes, at, lengths) for at in range(len(node.inputs))]
            except NoFitError:
                self.unfitted.append(node.source)
            merged.append(node)
            for inner in zip(*(each.subgraphs for each in nodes), strict=True):
                self.graph(inner, readers)
                inner[0].declared = merged_shapes(inner)
            if node.function:
                node.function = self._merged_operator(
                    tuple(x.function for x in nodes if x.function)
                )
            note([each.outputs for each in nodes])
        graphs[0].nodes = merged

    def _input(self, nodes: Sequence[Node], at: int, lengths: Lengths) -> Wire | None:
        wires = [node.inputs[at] for node in nodes]
        first, arrays = wires[0], [x.array for x in wires if x and x.array is not None]
        if first is None or are_same(arrays):
            return first
        if nodes[0].op_type == "Reshape" and at == 1 and not nodes[0].function:
            differs = np.ptp(arrays, axis=0) > 0
            if differs.any() and -1 not in arrays[0]:
                # Reshape works one length out by itself.
                last = np.arange(len(differs)) == np.flatnonzero(differs)[-1]
                arrays = [np.where(last, -1, array) for array in arrays]
        return fitted(first.draft, arrays, lengths)
