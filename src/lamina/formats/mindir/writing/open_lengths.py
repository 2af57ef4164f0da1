"""Leaves lengths open, by comparing the drafts that a model gives for several of them.

The drafts must have the same nodes. A whole number that differs is computed from the shapes of
its graph's inputs. Anything else that differs cannot be held.
"""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np

from lamina.errors import FileError
from lamina.formats.lacking import refuse
from lamina.formats.mindir.writing.draft import TYPE_ID_OF, Draft, Graph, Wire
from lamina.formats.mindir.writing.lowering import lowered
from lamina.formats.model import LoadedModel, function_of_types, ports_of
from lamina.ir import Function, TensorType, dtypes

_Series = tuple[int, ...]
"""A number in each draft."""
_Lengths = Mapping[Any, int]
"""By name, or for a length without one, by input and axis."""
_FIX = "export it for each shape that you need, or as ONNX"
# A slice that stops growing, or a loop that starts, shows only at a great length.
_FAR = 1031


class _NoFormulaError(Exception):
    """What differs between the drafts does not follow from their inputs' shapes."""


def open_up(model: LoadedModel, function: Function, draft: Draft, path: Path) -> Draft:
    """A draft that serves all lengths that the model's ports leave open."""
    drafts = _drafts(model, function, path)
    if not drafts:
        return draft
    outlines = [list(_outline(each)) for each in drafts]
    for alike in zip(*outlines, strict=False):
        if any(key != alike[0][0] for key, _ in alike):
            reason = "an open length that decides which ops run, or their settings"
            refuse(path, "MindIR", [(op, reason) for _, op in alike if op][:1])
            raise FileError(path, f"was not written, because MindIR cannot hold {reason}", _FIX)
    for graphs in zip(*(each.graphs for each in drafts), strict=True):
        _Opening(drafts[0], graphs).run()
    refuse(path, "MindIR", drafts[0].lacking)
    typed = (
        [x for graph in each.graphs for x in (*graph.inputs, *graph.results)] for each in drafts
    )
    for wires in zip(*typed, strict=True):
        columns = zip(*(wire.shape for wire in wires), strict=True)
        wires[0].shape = tuple(each[0] if len(set(each)) == 1 else -1 for each in columns)
    return drafts[0]


def _drafts(model: LoadedModel, function: Function, path: Path) -> list[Draft]:
    examples = function.body.argument_types
    shapes = [
        [(at, axis) if length is None else length for axis, length in enumerate(port.shape or ())]
        for at, port in enumerate(ports_of(model))
    ]
    # At a length of 1, reshapes and sums vanish from a graph.
    first: _Lengths = {
        name: length if length > 1 else 2
        for shape, type in zip(shapes, examples, strict=True)
        for name, length in zip(shape, type.shape, strict=False)
        if not isinstance(name, int)
    }

    def draft_at(lengths: _Lengths) -> Draft | None:
        types = [
            TensorType(tuple(n if isinstance(n, int) else lengths[n] for n in shape), type.dtype)
            for shape, type in zip(shapes, examples, strict=True)
        ]
        try:
            with warnings.catch_warnings(action="ignore"):
                built = function_of_types(model, types)
        except Exception:  # The user's code may refuse a length in any way.
            return None
        return lowered(built)

    drafts = [draft_at(first)] if first else []
    # Lengths without names may have to be equal, and so can only move together.
    groups = [[name] for name in first]
    groups += [[name for name in first if first[name] == n] for n in set(first.values())]
    moved: set[Any] = set()
    for names in groups:
        if moved.issuperset(names):
            continue
        n = first[names[0]]
        # Short ones are a last resort: slices of them are equal by chance, and then merged.
        usual = {n + 1, n + 3, 2 * n, 3 * n, _FAR // n * n, max(n - 1, 4), max(n - 3, 4)} - {n, 0}
        found: list[Draft] = []
        for others in (usual, {2, 3} - {n}):
            if len(found) < 2:
                trials = ({**first, **dict.fromkeys(names, each)} for each in sorted(others))
                found += filter(None, map(draft_at, trials))
        drafts += found
        moved.update(names if len(found) > 1 else ())
    if len(moved) < len(first) or None in drafts:
        problem = (
            "was not written, because the model takes too few lengths where one is to stay open"
        )
        raise FileError(path, problem, "leave only those lengths open that it does not fix")
    return [each for each in drafts if each]


def _outline(draft: Draft) -> Iterator[tuple[Any, Any]]:
    """For each node, all that must not depend on a length, and its op."""
    every = [
        *draft.weights,
        *(x for graph in draft.graphs for x in (graph, *graph.inputs, *graph.nodes)),
    ]
    numbers = {id(each): at for at, each in enumerate(every)}
    for graph in draft.graphs:
        for node in graph.nodes:
            links = [numbers.get(id(each), type(each)) for each in node.operands]
            yield (node.kind, links, node.attributes, len(node.shape), node.dtype), node.origin
        yield numbers[id(graph.output)], None
    yield "end", None


class _Opening:
    """Rewrites the first of the versions of one graph."""

    def __init__(self, draft: Draft, graphs: Sequence[Graph]) -> None:
        self._draft, self._graphs = draft, graphs
        self._lengths: dict[_Series, tuple[Wire, int]] = {}
        self._read: dict[_Series, Wire] = {}
        for wires in zip(*(graph.inputs for graph in graphs), strict=True):
            for axis, series in enumerate(zip(*(wire.shape for wire in wires), strict=True)):
                if len(set(series)) > 1:
                    self._lengths.setdefault(series, (wires[0], axis))

    def run(self) -> None:
        versions = list(zip(*(graph.nodes for graph in self._graphs), strict=True))
        graph = self._graphs[0]
        graph.nodes = []
        with self._draft.within(graph):
            for nodes in versions:
                try:
                    self._open(nodes)
                except _NoFormulaError:
                    assert nodes[0].origin is not None
                    self._draft.lacking.append(
                        (nodes[0].origin, "a constant that follows from an open length")
                    )
                graph.nodes.append(nodes[0])

    def _open(self, nodes: Sequence[Wire]) -> None:
        node = nodes[0]
        for at, values in enumerate(zip(*(each.operands for each in nodes), strict=True)):
            first = values[0]
            if isinstance(first, np.ndarray):
                self._open_constant(node, values)
            elif isinstance(first, tuple) and len(set(values)) > 1:
                items = [self._number(series) for series in zip(*values, strict=True)]
                # One length of a reshape can be left to MindSpore, which then knows the others.
                if node.kind == "Reshape" and sum(isinstance(each, Wire) for each in items) == 1:
                    node.operands[at] = tuple(-1 if isinstance(n, Wire) else n for n in items)
                else:
                    node.operands[at] = self._draft.tuple(items)
            elif isinstance(first, int | float) and len(set(values)) > 1:
                if node.kind != "Range":
                    raise _NoFormulaError
                node.operands[at] = self._number(values)

    def _open_constant(self, node: Wire, arrays: Sequence[Any]) -> None:
        first = arrays[0]
        if all(x.shape == first.shape and x.tobytes() == first.tobytes() for x in arrays):
            return
        if any(x.shape or not np.isfinite(x) or x != int(x) for x in arrays):
            raise _NoFormulaError
        number = self._number(tuple(map(int, arrays)))
        tensor = self._draft.node("ScalarToTensor", [number, TYPE_ID_OF[dtypes.INT64]])
        node.kind, node.operands = "Cast", [tensor, TYPE_ID_OF[first.dtype]]

    def _number(self, series: _Series) -> Wire | int:
        """factor * (a product of up to three lengths) + offset."""
        if len(set(series)) == 1:
            return series[0]
        choices = (
            each for n in (1, 2, 3) for each in combinations_with_replacement(self._lengths, n)
        )
        for factors in choices:
            points = set(zip(map(math.prod, zip(*factors, strict=True)), series, strict=True))
            (x0, y0), (x1, y1) = min(points), max(points)
            factor = (y1 - y0) // (x1 - x0)
            offset = y0 - factor * x0
            if all(y == factor * x + offset for x, y in points):
                return self._computed(factors, factor, offset)
        raise _NoFormulaError

    def _computed(self, factors: Sequence[_Series], factor: int, offset: int) -> Wire:
        node = self._draft.node
        for series in factors:
            if series not in self._read:
                wire, axis = self._lengths[series]
                self._read[series] = node("TupleGetItem", [node("Shape", [wire]), axis])
        result, *others = (self._read[series] for series in factors)
        for other in [*others, *[factor] * (factor != 1)]:
            result = node("ScalarMul", [result, other])
        return node("ScalarAdd", [result, offset]) if offset else result
