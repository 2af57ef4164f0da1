"""Finds the files in which a model keeps weights."""

import os
from pathlib import Path

from lamina.formats.importing.limits import ModelError


def weight_file(model: Path, name: str, location: str) -> Path:
    """The file that holds the tensor `name`, if it lies in the model's folder."""
    folder = model.parent.resolve()
    file = Path(os.path.realpath(folder / location))
    # A download cache links both the model and its weights into one other folder.
    is_inside = file.is_relative_to(folder) or file.parent == model.resolve().parent
    if not is_inside or Path(location).is_absolute() or ".." in Path(location).parts:
        raise ModelError(
            f"tensor {name!r} is kept in {location!r}, which leaves the model's folder",
            "keep the weights in a real file beside the model, named by a relative path",
        )
    if not os.path.isfile(file):
        raise ModelError(
            f"tensor {name!r} is kept in {location!r}, which is missing or not a file",
            "copy the weights together with the model",
        )
    return file
