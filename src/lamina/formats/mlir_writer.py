"""Exports a model as MLIR text, with its weights beside it."""

from pathlib import Path

from lamina.formats.model import LoadedModel, stage_of
from lamina.formats.ports import refuse_open_lengths
from lamina.ir import Function, stage_files


def write(model: LoadedModel, function: Function, path: Path) -> None:
    """Write the function as the file of its stage."""
    refuse_open_lengths(model, path)
    stage_files.write(function, path, stage_of(model))
