"""Attributes and stored tensors: inline, or in a file beside the model."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from lamina.files import reading
from lamina.formats.importing import limits
from lamina.formats.importing.external import weight_file
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.mindir.graphs import Token
from lamina.formats.mindir.messages import ELEMENT_TYPES, Kind
from lamina.ir import Array, DType, dtypes


def text(field: str | bytes) -> str:
    """A string field. Protobuf gives bytes for one that is not UTF-8."""
    return field.decode(errors="backslashreplace") if isinstance(field, bytes) else field


def element_type(code: int) -> DType:
    """The dtype for a tensor's `data_type`."""
    if code not in ELEMENT_TYPES:
        raise ModelError(f"the element type {code} is not supported")
    return ELEMENT_TYPES[code]


class ConstantReader:
    """Decodes the constants of one model, in no more memory than its files take."""

    def __init__(self, path: Path) -> None:
        self.decoded_bytes = 0
        self._path = path
        self._unread: dict[Path, int] = {}
        """Tensors that overlap could make any amount of memory out of one file."""

    def value(self, attribute: Any) -> Any:
        """What an attribute holds. Lists become tuples."""
        kind = attribute.type
        if kind in (Kind.TUPLE, Kind.LIST):
            return tuple(map(self.value, attribute.values))
        if kind in (Kind.UMONAD, Kind.IOMONAD):
            return Token.STATE
        if kind == Kind.NONE:
            return None
        if kind == Kind.TENSORS and len(attribute.tensors) == 1:
            tensor = attribute.tensors[0]
            is_type = not tensor.HasField("raw_data") and not tensor.dims
            return element_type(tensor.data_type) if is_type else self.tensor(tensor)
        return _scalar(attribute)

    def tensor(self, tensor: Any) -> Array:
        """The contents, which nothing may write to."""
        name, dtype = text(tensor.name), element_type(tensor.data_type)
        shape = tuple(tensor.dims[: limits.MOST_AXES + 1])
        is_vast = math.prod(filter(None, shape)) > limits.LARGEST_TENSOR
        if len(shape) > limits.MOST_AXES or min(shape, default=0) < 0 or is_vast:
            raise ModelError(f"tensor {name!r} declares the shape {shape}")
        if tensor.compression_type or tensor.quant_params:
            raise ModelError(f"tensor {name!r} is compressed or quantised for MindSpore Lite")
        needed = math.prod(shape) * dtype.itemsize
        is_external = tensor.HasField("external_data")
        data = self._external(name, tensor.external_data) if is_external else tensor.raw_data
        if len(data) != needed:
            raise ModelError(
                f"tensor {name!r} of {dtype} {shape} needs {needed:,} bytes, but has {len(data):,}"
            )
        self.decoded_bytes += needed
        array = np.frombuffer(data, dtype).reshape(shape)
        # Generated code takes a bool to be 0 or 1.
        return np.asarray(array.view(np.uint8) != 0) if dtype == dtypes.BOOL else array

    def _external(self, name: str, place: Any) -> bytes:
        file = weight_file(self._path, name, text(place.location).replace("\0", r"\0"))
        with reading(file), file.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if place.length < 0 or not 0 <= place.offset <= size - place.length:
                raise ModelError(
                    f"tensor {name!r} declares {place.length:,} bytes at offset {place.offset:,} "
                    f"of {file.name!r}, which has {size:,}"
                )
            self._unread[file] = self._unread.get(file, size) - place.length
            if self._unread[file] < 0:
                raise LimitError(f"its tensors declare more bytes than {file.name!r} has")
            stream.seek(place.offset)
            return stream.read(place.length)


def _scalar(attribute: Any) -> Any:
    """A number or a string. In a tuple it is in a repeated field, and alone in a plain one."""
    kind = attribute.type
    found: list[Any]
    if kind == Kind.STRING:
        found = [text(each) for each in attribute.strings or [attribute.s]]
    elif kind == Kind.FLOAT:
        found = list(attribute.floats or [attribute.f])
    elif kind == Kind.DOUBLE:
        found = list(attribute.doubles or [attribute.d])
    elif kind == Kind.BOOL:
        found = [bool(each) for each in attribute.ints or [attribute.i]]
    elif ELEMENT_TYPES.get(kind) in dtypes.INTEGERS:
        found = list(attribute.ints or [attribute.i])
    else:
        raise ModelError(f"a constant of kind {kind}")
    if len(found) > 1 or "[" in text(attribute.ref_attr_name):
        raise ModelError("a tuple in the encoding of early MindSpore 1 releases")
    return found[0]
