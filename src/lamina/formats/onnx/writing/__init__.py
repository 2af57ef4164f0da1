"""Writes ONNX files."""

from pathlib import Path

from lamina.errors import FileError
from lamina.formats.lacking import refuse
from lamina.formats.model import LoadedModel, ports_of
from lamina.formats.onnx.writing.lowering import lacking_in, left_out_of
from lamina.formats.onnx.writing.opening import with_open_lengths
from lamina.formats.onnx.writing.saving import save
from lamina.formats.patterns import prepared
from lamina.ir import Function, dtypes
from lamina.source import Location


def write(model: LoadedModel, function: Function, path: Path) -> None:
    """Write the function, with those lengths open that the model's ports leave open."""
    tidy = prepared(function)
    refuse(path, "ONNX", lacking_in(tidy))
    for port in ports_of(model):
        if port.dtype in dtypes.COMPLEXES:
            problem = f"was not written, because ONNX cannot hold the complex input {port.name!r}"
            raise FileError(path, problem, "pass its real and imaginary parts")
    graph = with_open_lengths(model, tidy, path)
    for op in left_out_of(tidy):
        message = f"ONNX cannot print or warn, so {path.name} leaves this out"
        (op.location or Location(str(path), 0)).warn(message)
    save(graph, function, path)
