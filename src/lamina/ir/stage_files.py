"""Writes a compiler stage as MLIR text, and keeps its weights beside it in a safetensors file."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from lamina.errors import FileError
from lamina.files import PathLike, reading, replacing
from lamina.ir import dtypes
from lamina.ir.dtypes import Array
from lamina.ir.graph import Function
from lamina.ir.printer import Printer, digest_of
from lamina.ir.types import TensorType

_NAMED_WEIGHTS = re.compile(rb'"(weights-[0-9a-f]{16}\.safetensors)"')


def write(function: Function, path: PathLike, stage: str) -> None:
    """Write the text to `path`, and its weights, if it has any, into the same folder.

    The weight file is named after its contents. So stages with equal weights share one, and a
    text never meets the weights of another.
    """
    printer = Printer(function)
    weight_file = _write_weights(printer.weights, Path(path).parent) if printer.weights else ""
    text = printer.module({"lamina.stage": stage, "lamina.weights": weight_file})
    with replacing(path) as partial:
        partial.write_bytes(text.encode())


def weights_named_in(folder: Path) -> set[Path]:
    """The weight files of `write` that the .mlir files in a folder refer to."""
    names = []
    with reading(folder):
        for path in filter(Path.is_file, folder.glob("*.mlir")):
            names += _NAMED_WEIGHTS.findall(path.read_bytes())
    return {folder / name.decode() for name in names}


def stored(array: Array) -> Array:
    """safetensors lacks complex128, so that is kept as pairs of float64."""
    array = np.ascontiguousarray(array)
    return array[..., None].view(np.float64) if array.dtype == dtypes.COMPLEX128 else array


def restored(array: Array, type: TensorType) -> Array:
    """A weight as it was before it was stored."""
    as_pairs = ((*type.shape, 2), dtypes.FLOAT64)
    is_pairs = type.dtype == dtypes.COMPLEX128 and (array.shape, array.dtype) == as_pairs
    return array.view(np.complex128)[..., 0] if is_pairs else array


def _file_name(weights: Mapping[str, Array]) -> str:
    contents = sorted((name, digest_of(array)) for name, array in weights.items())
    return f"weights-{hashlib.sha256(repr(contents).encode()).hexdigest()[:16]}.safetensors"


def _write_weights(weights: Mapping[str, Array], folder: Path) -> str:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays = {name: stored(array) for name, array in weights.items()}
    path = folder / _file_name(arrays)
    with suppress(FileError):
        if _file_name(read_weights(path)) == path.name:
            return path.name
    with replacing(path) as partial:
        # safetensors would leave a file that only its owner can read.
        partial.touch()
        mode = partial.stat().st_mode
        try:
            save_file(arrays, partial)
            partial.chmod(mode)
        except SafetensorError as error:
            raise FileError(path, f"cannot be written: {error}") from None
    return path.name


def read_weights(path: Path) -> dict[str, Array]:
    """The arrays of a weight file, by name."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    with reading(path):
        if not path.is_file():
            raise FileError(
                path, "is missing", "keep the weight file beside the text that names it"
            )
        try:
            return load_file(path)
        except (SafetensorError, TypeError, ValueError, AttributeError) as error:
            raise FileError(path, f"is damaged: {error}", "write the stage again") from None
