"""Writes a model as a bundle."""

from pathlib import Path

from safetensors.numpy import save

from lamina.formats.bundle import archive
from lamina.formats.model import LoadedModel, stage_of
from lamina.formats.ports import refuse_open_lengths
from lamina.ir import Function
from lamina.ir.printer import to_mlir
from lamina.ir.stage_files import stored


def write(model: LoadedModel, function: Function, path: Path) -> None:
    """The same function gives the same bytes."""
    refuse_open_lengths(model, path)
    text, weights = to_mlir(function, stage_of(model))
    arrays = {name: stored(array) for name, array in weights.items()}
    archive.write(path, {archive.TEXT: text.encode(), archive.WEIGHTS: save(arrays)})
