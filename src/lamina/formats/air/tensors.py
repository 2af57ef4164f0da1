"""Reads the constants of an AIR file, and those that it keeps in files beside it."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lamina.files import reading
from lamina.formats.air.schema import attribute_dtype, descriptor_dtype
from lamina.formats.importing import limits
from lamina.formats.importing.external import weight_file
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.ir import Array, TensorType, dtypes


class TensorReader:
    """Makes arrays, and counts their bytes. A weight file is read once, however often named."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files: dict[tuple[int, int], bytes] = {}
        self.total_bytes = 0

    def constant(self, op: Any) -> Array:
        """The value of a Const, a Constant or a FileConstant."""
        if op.type == "FileConstant":
            dtype = attribute_dtype(op.attr["dtype"].dt)
            type = TensorType(checked_shape(op.attr["shape"].list.i), dtype)
            location = self._within_folder(_text(op.attr["file_path"]))
            return _array(self._file(op.name, location, type), type)
        if not op.attr["value"].HasField("t"):
            raise ModelError("it has no tensor as its value")
        if "location" not in op.attr:
            return self.inline(op.attr["value"].t)
        type = _type(op.attr["value"].t.desc)
        if op.attr["length"].i != type.nbytes:
            raise ModelError(f"it declares {op.attr['length'].i:,} bytes for a tensor of {type}")
        return _array(self._file(op.name, _text(op.attr["location"]), type), type)

    def inline(self, tensor: Any) -> Array:
        """The contents of a TensorDef."""
        array = _array(tensor.data, _type(tensor.desc))
        self.total_bytes += array.nbytes
        return array

    def _within_folder(self, location: str) -> str:
        """GE resolves a FileConstant from the working directory."""
        file, folder = Path(os.path.abspath(location)), Path(os.path.abspath(self._path.parent))
        return str(file.relative_to(folder)) if file.is_relative_to(folder) else location

    def _file(self, name: str, location: str, type: TensorType) -> bytes:
        if "\0" in location:
            raise ModelError(f"{location!r} is not a file's name")
        file = weight_file(self._path, name, location)
        with reading(file):
            status = file.stat()
            if status.st_size != type.nbytes:
                raise ModelError(
                    f"a tensor of {type} needs {type.nbytes:,} bytes, but {location!r} has "
                    f"{status.st_size:,}"
                )
            if type.nbytes > limits.LARGEST_TENSOR:
                raise LimitError(f"a tensor may have {limits.mebibytes(limits.LARGEST_TENSOR)}")
            identity = status.st_dev, status.st_ino
            if identity not in self._files:
                self._files[identity] = file.read_bytes()
                self.total_bytes += type.nbytes
        return self._files[identity]


def checked_shape(lengths: Sequence[int], lowest: int = 0) -> tuple[int, ...]:
    """A shape that a tensor can have."""
    shape = tuple(lengths[: limits.MOST_AXES + 1])
    is_vast = abs(math.prod(filter(None, shape))) > limits.LARGEST_TENSOR
    if len(shape) > limits.MOST_AXES or min(shape, default=0) < lowest or is_vast:
        raise ModelError(f"no tensor can have the shape {shape}")
    return shape


def _text(attribute: Any) -> str:
    return str(attribute.s.decode(errors="replace"))


def _type(descriptor: Any) -> TensorType:
    return TensorType(checked_shape(descriptor.shape.dim), descriptor_dtype(descriptor.dtype))


def _array(data: bytes, type: TensorType) -> Array:
    if len(data) != type.nbytes:
        raise ModelError(f"a tensor of {type} needs {type.nbytes:,} bytes, but has {len(data):,}")
    array = np.frombuffer(data, type.dtype).reshape(type.shape)
    # Generated code takes a bool to be 0 or 1.
    if type.dtype == dtypes.BOOL and array.view(np.uint8).max(initial=0) > 1:
        raise ModelError("a bool is neither 0 nor 1")
    return array
