"""Merges the drafts of one function at several lengths into a draft that takes any."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import count

import numpy as np

from lamina.formats.onnx.writing.draft import Graph, Node, OpenShape, Wire
from lamina.formats.onnx.writing.fitting import Formula, Lengths, NoFitError, Series, fitted
from lamina.ir import Array, Op


class UnfittedError(Exception):
    """These ops have a constant that follows the lengths in no known way."""

    def __init__(self, ops: Sequence[Op | None]) -> None:
        self.ops = ops


def outline(graph: Graph) -> list[tuple[Hashable, Op | None]]:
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


def merged_shapes(graphs: Sequence[Graph], names: Mapping[Series, str]) -> list[OpenShape]:
    """The shapes of the inputs and outputs, with a name or None where they differ."""
    return [
        tuple(
            names.get(sizes) if len(set(sizes)) > 1 else sizes[0]
            for sizes in zip(*shapes, strict=True)
        )
        for shapes in zip(*(graph.declared for graph in graphs), strict=True)
    ]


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
            for sizes, read in _lengths_of(wires):
                if sizes not in readers:
                    readers[sizes], lengths[sizes] = read, cache(read)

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
                inner[0].declared = merged_shapes(inner, {})
            if node.function:
                node.function = self._merged_operator(
                    tuple(x.function for x in nodes if x.function)
                )
            note([each.outputs for each in nodes])
        graphs[0].nodes = merged

    def _input(self, nodes: Sequence[Node], at: int, lengths: Lengths) -> Wire | None:
        wires = [node.inputs[at] for node in nodes]
        first, arrays = wires[0], [x.array for x in wires if x and x.array is not None]
        if first is None or all(_same(array, arrays[0]) for array in arrays):
            return first
        if nodes[0].op_type == "Reshape" and at == 1 and not nodes[0].function:
            differs = np.ptp(arrays, axis=0) > 0
            if differs.any() and -1 not in arrays[0]:
                # Reshape works one length out by itself.
                last = np.arange(len(differs)) == np.flatnonzero(differs)[-1]
                arrays = [np.where(last, -1, array) for array in arrays]
        return fitted(first.draft, arrays, lengths)


def _same(array: Array, other: Array) -> bool:
    if array.__array_interface__ == other.__array_interface__:
        return True
    return array.shape == other.shape and array.tobytes() == other.tobytes()


def _lengths_of(wire_lists: Sequence[Sequence[Wire]]) -> Iterator[tuple[Series, Formula]]:
    for wires in zip(*wire_lists, strict=True):
        shapes = [wire.shape or () for wire in wires]
        if len(set(map(len, shapes))) > 1:
            continue
        for axis, sizes in enumerate(zip(*shapes, strict=True)):
            if len(set(sizes)) > 1:
                yield sizes, partial(wires[0].then, "Shape", start=axis, end=axis + 1)
