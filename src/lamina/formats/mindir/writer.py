"""Writes MindIR files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from lamina.errors import FileError
from lamina.formats.lacking import refuse
from lamina.formats.lengths.drafting import OpenShape, Outline, numbered
from lamina.formats.lengths.opening import open_draft
from lamina.formats.mindir.writing import open_lengths
from lamina.formats.mindir.writing.draft import Draft
from lamina.formats.mindir.writing.encoding import save
from lamina.formats.mindir.writing.lowering import lowered
from lamina.formats.model import LoadedModel, ports_of
from lamina.ir import Array, Function, dtypes


def write(model: LoadedModel, function: Function, path: Path) -> None:
    """Write the function, with those lengths open that the model's ports leave open."""
    draft = open_draft(model, function, _Drafter(path), path)
    for port in ports_of(model):
        if port.dtype in dtypes.COMPLEXES:
            problem = f"was not written, because the input {port.name!r} is complex"
            raise FileError(path, problem, "pass its real and imaginary parts")
    save(draft, function, path)


class _Drafter:
    def __init__(self, path: Path) -> None:
        self._path = path

    def draft(self, function: Function) -> Draft:
        draft = lowered(function)
        refuse(self._path, "MindIR", draft.lacking)
        return draft

    def outline(self, draft: Draft) -> Outline:
        return open_lengths.outline(draft)

    def constants(self, draft: Draft) -> Iterable[Array]:
        operands = (x for graph in draft.graphs for node in graph.nodes for x in node.operands)
        return (each for each in operands if isinstance(each, np.ndarray))

    def merge(self, drafts: Sequence[Draft]) -> None:
        open_lengths.merge(drafts)

    def declare(self, draft: Draft, shapes: Sequence[OpenShape]) -> None:
        main = draft.graphs[0]
        for wire, shape in zip([*main.inputs, *main.results], shapes, strict=True):
            wire.shape = numbered(shape)

    def save(self, draft: Draft, function: Function, path: Path) -> None:
        save(draft, function, path)
