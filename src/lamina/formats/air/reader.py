"""Reads an AIR file. Its IR is made at the call, when the shapes are known."""

import stat
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from lamina.errors import FileError
from lamina.files import reading
from lamina.formats.air.building import Builder
from lamina.formats.air.parsing import Parser
from lamina.formats.air.schema import ModelDef
from lamina.formats.model import LoadedModel
from lamina.formats.onnx.limits import LARGEST_FILE, LimitError, ModelError

_GET_IT_AGAIN = "check that it is an AIR file, and export or copy it again"

_OTHER_KINDS = {
    b"IMOD": ("a compiled .om model", "load the .air file that ATC made it from"),
    b"PK\x03\x04": ("a zip archive, such as a Lamina bundle", "name it for its own format"),
    b"version https://git-lfs": ("a Git LFS pointer", "fetch the file with git lfs pull"),
    b"graph {": ("a graph dump in protobuf's text format", "save the graph as a binary file"),
    # A ModelDef starts with text. ONNX has a number there, and MindIR its version.
    b"\x08": ("by its first bytes an ONNX model", "rename it to end with .onnx"),
    b"\x0a\x050.1.": ("by its first bytes a MindIR model", "rename it to end with .mindir"),
    b"\x0a\x031.1\x12": ("by its first bytes a MindIR model", "rename it to end with .mindir"),
}


def read(path: Path) -> LoadedModel:
    """The model in a file, with all of its operators known to be supported."""
    parser = Parser(path, _decode(path))
    try:
        graph = parser.main_graph()
    except (ModelError, LimitError) as error:
        raise FileError(path, f"cannot be loaded: {error.problem}", error.fix) from None
    builder = Builder(path, graph, parser.weight_bytes)
    return LoadedModel(path, graph.ports, graph.output_names(), builder)


def _decode(path: Path) -> Any:
    with reading(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError(path, "is not a regular file")
        if status.st_size > LARGEST_FILE:
            raise FileError(path, "is larger than the 2 GiB that AIR allows", _GET_IT_AGAIN)
        data = path.read_bytes()
    try:
        model = ModelDef.FromString(data)
        if model.graph and model.graph[0].op:
            return model
    except DecodeError:
        pass
    for start, (kind, fix) in _OTHER_KINDS.items():
        if data.startswith(start):
            raise FileError(path, f"is not an AIR model, but {kind}", fix)
    problem = "is truncated, damaged or not an AIR model" if data else "is empty"
    raise FileError(path, problem, _GET_IT_AGAIN)
