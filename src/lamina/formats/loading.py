"""`load`: picks a file's reader by its suffix."""

from importlib import import_module
from pathlib import Path

from lamina.errors import FileError, presented
from lamina.files import PathLike
from lamina.formats.model import LoadedModel

# Each module has `read(path) -> LoadedModel`. Their libraries are slow to import.
_READERS = {
    ".air": "lamina.formats.air.reader",
    ".lamina": "lamina.formats.bundle.reader",
    ".mindir": "lamina.formats.mindir.reader",
    ".mlir": "lamina.formats.mlir",
    ".onnx": "lamina.formats.onnx.reader",
}


@presented
def load(file_name: PathLike) -> LoadedModel:
    """Read a model. Nothing in the file is run as code."""
    path = Path(file_name)
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise FileError(
            path, "is not named like a model file", f"use one of {', '.join(sorted(_READERS))}"
        )
    model: LoadedModel = import_module(reader).read(path)
    return model
