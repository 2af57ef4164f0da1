"""Writes a model as an AIR file, with the sources of its custom operators beside it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lamina.errors import FileError
from lamina.files import replacing
from lamina.formats.air.writing import arithmetic, control, layers, movement, open_lengths, package
from lamina.formats.air.writing.emitting import GraphEmitter, Rules
from lamina.formats.air.writing.encoding import Encoder
from lamina.formats.air.writing.nodes import Edge, Graph
from lamina.formats.importing.limits import LARGEST_FILE
from lamina.formats.lacking import refuse
from lamina.formats.lengths.drafting import OpenShape, Outline, numbered
from lamina.formats.lengths.opening import open_draft
from lamina.formats.model import LoadedModel
from lamina.formats.patterns import prepared
from lamina.ir import Array, Function, TensorType

_FAMILIES = (arithmetic.RULES, movement.RULES, control.RULES, layers.RULES)
RULES = Rules({key: rule for family in _FAMILIES for key, rule in family.items()}, layers.accepts)
MOST_INLINE_BYTES = LARGEST_FILE - 2**28
"""Of weights in the file itself. The rest of protobuf's 2 GiB is left for the graph."""
_FORMAT = "an AIR file"


def write(model: LoadedModel, function: Function, path: Path) -> None:
    """Write the function, with those lengths open that the model's ports leave open."""
    drafter = _Drafter(path)
    drafter.save(open_draft(model, function, drafter, path), function, path)


class _Drafter:
    def __init__(self, path: Path) -> None:
        self._path = path

    def draft(self, function: Function) -> Graph:
        body = prepared(function, keeps_scans=False).body
        if not body.results:
            raise FileError(
                self._path, "was not written, because the model has no outputs", "return a tensor"
            )
        gaps = (op for op in body.walk() if op.primitive in control.GAPS)
        refuse(self._path, _FORMAT, [(op, control.GAPS[op.primitive]) for op in gaps])
        return GraphEmitter(RULES).graph(
            body.argument_types, lambda g, inputs: g.inline(body, inputs)
        )

    def outline(self, draft: Graph) -> Outline:
        return open_lengths.outline(draft)

    def constants(self, draft: Graph) -> Iterable[Array]:
        return (node.value for node in draft.walk() if node.value is not None)

    def merge(self, drafts: Sequence[Graph]) -> None:
        open_lengths.merge(drafts)

    def declare(self, draft: Graph, shapes: Sequence[OpenShape]) -> None:
        inputs = [Edge(node) for node in draft.nodes[: len(shapes) - len(draft.outputs)]]
        for (node, slot), shape in zip([*inputs, *draft.outputs], shapes, strict=True):
            type = TensorType(numbered(shape), node.types[slot].dtype)
            node.types = [*node.types[:slot], type, *node.types[slot + 1 :]]

    def save(self, draft: Graph, function: Function, path: Path) -> None:
        """The file comes last, so that it never lacks its weights or its operator package."""
        kernels = package.kernels_of(draft)
        size = sum(array.nbytes for array in self.constants(draft))
        encoder = Encoder(kernels, f"{path.stem}_weights" if size > MOST_INLINE_BYTES else None)
        encoder.encode(draft, function.names_of_inputs(), function.names_of_outputs())
        data = encoder.model.SerializeToString(deterministic=True)
        for location, weight in encoder.weight_files.items():
            with replacing(path.parent / location) as partial:
                weight.tofile(partial)
        for kernel in dict.fromkeys(kernels.values()):
            package.write(kernel, path.parent / f"{path.stem}_operators")
        with replacing(path) as partial:
            partial.write_bytes(data)
