"""Writes MindIR files."""

from pathlib import Path

from lamina.errors import FileError
from lamina.formats.lacking import refuse
from lamina.formats.mindir.writing.encoding import save
from lamina.formats.mindir.writing.lowering import lowered
from lamina.formats.mindir.writing.open_lengths import open_up
from lamina.formats.model import LoadedModel, ports_of
from lamina.ir import Function, dtypes


def write(model: LoadedModel, function: Function, path: Path) -> None:
    """Write the function, with those lengths open that the model's ports leave open."""
    draft = lowered(function)
    refuse(path, "MindIR", draft.lacking)
    for port in ports_of(model):
        if port.dtype in dtypes.COMPLEXES:
            problem = f"was not written, because the input {port.name!r} is complex"
            raise FileError(path, problem, "pass its real and imaginary parts")
    save(open_up(model, function, draft, path), function, path)
