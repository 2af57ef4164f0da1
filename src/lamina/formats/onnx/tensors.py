"""Element types and stored tensors: inline, sparse, or in a file beside the model."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import SparseTensorProto, TensorProto

from lamina.files import reading
from lamina.formats.importing import limits
from lamina.formats.importing.external import weight_file
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.ir import Array, DType, Shape, dtypes

_PACKED_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4": 4, "float6": 6}
_LISTED = {dtypes.FLOAT32: "float_data", dtypes.FLOAT64: "double_data", dtypes.INT64: "int64_data"}


def text(field: str | bytes) -> str:
    """A string field. Protobuf gives bytes for one that is not UTF-8."""
    try:
        return field.decode() if isinstance(field, bytes) else field
    except UnicodeDecodeError:
        raise ModelError(f"the name {field[:40]!r} is not UTF-8 text") from None


def stored_dtype(code: int) -> DType:
    """The NumPy type for ONNX's number of a type, which may be narrower than any of Lamina's."""
    if code == TensorProto.STRING:
        raise ModelError("strings are not supported")
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise ModelError(f"{code} is not an element type of ONNX") from None


def element_dtype(code: int) -> DType:
    """The dtype for ONNX's number of a type."""
    dtype = stored_dtype(code)
    if dtype not in dtypes.ALL:
        raise ModelError(f"the type {dtype} is not supported")
    return dtype


def _shape(dims: Any, name: str) -> Shape:
    if len(dims) > limits.MOST_AXES or min(dims, default=0) < 0:
        raise ModelError(f"tensor {name!r} declares the shape {list(dims[: limits.MOST_AXES])}")
    return tuple(dims)


def _stored_bytes(shape: Shape, dtype: DType) -> int:
    bits = _PACKED_BITS.get(dtype.name.split("_")[0], 8 * dtype.itemsize)
    return -(-math.prod(shape) * bits // 8)


def _inline(tensor: TensorProto, shape: Shape, dtype: DType) -> Array:
    if dtype not in _LISTED or tensor.HasField("raw_data") or tensor.HasField("segment"):
        return onnx.numpy_helper.to_array(tensor)
    # `to_array` would copy a list of numbers twice.
    return np.asarray(getattr(tensor, _LISTED[dtype]), dtype).reshape(shape)


class TensorReader:
    """Decodes the tensors of one model, in memory that is in proportion to its files."""

    def __init__(self, path: Path, file_size: int) -> None:
        self.decoded_bytes = 0
        self._path = path
        self._sizes = {path: file_size}

    def dense(self, tensor: TensorProto) -> Array:
        """The contents, which nothing may write to."""
        name = text(tensor.name)
        shape, dtype = _shape(tensor.dims, name), stored_dtype(tensor.data_type)
        try:
            if tensor.data_location == TensorProto.EXTERNAL:
                array = self._external(tensor, name, shape, dtype)
            else:
                self._spend(name, shape, dtype)
                array = _inline(tensor, shape, dtype)
        except ModelError:
            raise
        except (ValueError, TypeError) as error:
            raise ModelError(f"tensor {name!r} of shape {shape} is damaged: {error}") from None
        if array.shape != shape:
            raise ModelError(f"tensor {name!r} does not hold its declared shape {shape}")
        # Generated code takes a bool to be 0 or 1.
        return np.asarray(array.view(np.uint8) != 0) if dtype == dtypes.BOOL else array

    def sparse(self, tensor: SparseTensorProto) -> Array:
        """The contents, with the zeros filled in."""
        name = text(tensor.values.name)
        shape, values = _shape(tensor.dims, name), self.dense(tensor.values)
        indices = self.dense(tensor.indices)
        self._spend(name, shape, values.dtype)
        try:
            array = np.zeros(shape, values.dtype)
            place = tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, shape)
            array[place] = values
        except (ValueError, TypeError, IndexError) as error:
            raise ModelError(f"sparse tensor {name!r} is damaged: {error}") from None
        return array

    def _spend(self, name: str, shape: Shape, dtype: DType) -> None:
        self.decoded_bytes += math.prod(shape) * dtype.itemsize
        available = sum(self._sizes.values())
        if self.decoded_bytes > limits.SPARE_BYTES + limits.DECODED_PER_FILE_BYTE * available:
            raise LimitError(
                f"tensor {name!r} declares the shape {shape}, which takes the weights to "
                f"{limits.mebibytes(self.decoded_bytes)} from {available:,} bytes of files"
            )

    def _external(self, tensor: TensorProto, name: str, shape: Shape, dtype: DType) -> Array:
        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        file = weight_file(self._path, name, entries.get("location", ""))
        needed = _stored_bytes(shape, dtype)
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", needed))
        with reading(file), file.open("rb") as stream:
            size = self._sizes[file] = os.fstat(stream.fileno()).st_size
            if length != needed or not 0 <= offset <= size - needed:
                raise ModelError(
                    f"tensor {name!r} needs {needed:,} bytes, and declares {length:,} at offset "
                    f"{offset:,} of {file.name!r}, which has {size:,}"
                )
            self._spend(name, shape, dtype)
            stream.seek(offset)
            data = stream.read(needed)
        if dtype in dtypes.ALL:
            return np.frombuffer(data, dtype).reshape(shape)
        packed = TensorProto(data_type=tensor.data_type, dims=shape, raw_data=data)
        return onnx.numpy_helper.to_array(packed)
