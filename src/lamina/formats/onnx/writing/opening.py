"""How ONNX drafts are made and merged, so that lengths can stay open."""

from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from lamina.formats.lacking import refuse
from lamina.formats.lengths.comparing import first_difference, is_affordable
from lamina.formats.lengths.drafting import OpenShape, Outline, UnfittedError
from lamina.formats.lengths.opening import FEWEST_NEIGHBOURS, open_draft
from lamina.formats.model import LoadedModel
from lamina.formats.onnx.writing.draft import Graph
from lamina.formats.onnx.writing.lowering import lacking_in, lowered
from lamina.formats.onnx.writing.merging import merge, merged_shapes, outline
from lamina.formats.onnx.writing.saving import save
from lamina.formats.patterns import prepared
from lamina.ir import Array, Function


def with_open_lengths(model: LoadedModel, function: Function, path: Path) -> Graph:
    """The draft of a model, given its prepared function for the example."""
    return open_draft(model, function, _Drafter(path, function), path)


class _Drafter:
    def __init__(self, path: Path, example: Function) -> None:
        self._path, self._example = path, example

    def draft(self, function: Function) -> Graph:
        tidy = function if function is self._example else prepared(function)
        refuse(self._path, "ONNX", lacking_in(tidy))
        return lowered(tidy)

    def outline(self, draft: Graph) -> Outline:
        return outline(draft)

    def constants(self, draft: Graph) -> Iterable[Array]:
        wires = {wire for node in draft.walk() for wire in node.inputs}
        return [wire.array for wire in wires if wire and wire.array is not None]

    def merge(self, drafts: Sequence[Graph]) -> None:
        merge(drafts, self._merged_operator)

    def declare(self, draft: Graph, shapes: Sequence[OpenShape]) -> None:
        draft.declared = list(shapes)

    def save(self, draft: Graph, function: Function, path: Path) -> None:
        save(draft, function, path)

    def _merged(self, bodies: Sequence[Graph]) -> Graph:
        graph = lowered(bodies[0].origin)
        self.merge([graph, *bodies[1:]])
        return graph

    def _merged_operator(self, bodies: Sequence[Graph]) -> Graph:
        """A kernel's outline depends on how its tiles fall, even where its meaning does not.

        So the shortest outline, that of a single tile, may stand for those that it agrees with.
        """
        groups: dict[tuple[Hashable, ...], dict[Hashable, Graph]] = {}
        for body in bodies:
            key = tuple(entry for entry, _ in outline(body))
            groups.setdefault(key, {})[tuple(body.declared)] = body
        if len(groups) == 1:
            return self._merged(bodies)
        common = [key for key, group in groups.items() if len(group) >= FEWEST_NEIGHBOURS]
        fitted = list(groups[min(common or groups, key=len)].values())
        graph = self._merged(fitted)
        graph.declared = merged_shapes(bodies)
        others = [body.origin for body in bodies if body not in fitted]
        compared = [*filter(is_affordable, others)]
        if not compared or first_difference(self, graph, compared, self._path) is not None:
            raise UnfittedError([node.source for node in graph.nodes[-1:]])
        return graph
