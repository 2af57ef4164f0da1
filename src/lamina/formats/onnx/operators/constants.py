"""Operators that make a tensor out of attributes and shapes."""

import math

import numpy

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.importing.converters import Floats, Ints
from lamina.formats.importing.tracing import Narrow, constant, held, numbers_of
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import converted, counting, require, shaped, widened
from lamina.formats.onnx.tensors import element_dtype
from lamina.ir import Array, dtypes


def stored(array: Array) -> Tensor | Narrow:
    """The value of a weight."""
    if array.dtype in dtypes.ALL:
        return constant(array)
    wide = dtypes.INT8 if "int" in array.dtype.name else dtypes.FLOAT32
    return Narrow(constant(array.astype(wide)), array.dtype)


@operator("Constant")
def _constant(
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> Tensor | Narrow:
    forms = {
        None: (value, sparse_value),
        dtypes.FLOAT32: (value_float, value_floats),
        dtypes.INT64: (value_int, value_ints),
    }
    given = [
        numpy.asarray(each, dtype) for dtype in forms for each in forms[dtype] if each is not None
    ]
    require(len(given) == 1, "it needs exactly one value")
    return stored(given[0])


@operator("ConstantOfShape")
def _constant_of_shape(shape: Ints, *, value: Array | None = None) -> Tensor:
    fill = numpy.zeros((), dtypes.FLOAT32) if value is None else value.reshape(())
    require(fill.dtype in dtypes.ALL, f"the type {fill.dtype} is not supported")
    return np.broadcast_to(constant(fill), tuple(shape))


@operator("Shape")
def _shape(x: Tensor | Narrow, *, start: int = 0, end: int | None = None) -> Tensor:
    return constant(held(x).shape[start:end], dtypes.INT64)


@operator("Size")
def _size(x: Tensor) -> Tensor:
    return constant(x.size, dtypes.INT64)


@operator("Range")
def _range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    require(stash_type in (1, 11), f"stash_type={stash_type} is not supported")
    first, last, step = (numbers_of(widened(x)).item() for x in (start, limit, delta))
    require(step != 0, "its step is 0")
    is_exact = start.dtype in dtypes.INTEGERS
    count = -((first - last) // step) if is_exact else math.ceil((last - first) / step)
    wide = element_dtype(stash_type) if start.dtype in dtypes.HALVES else start.dtype
    values = converted(counting(max(count, 0)), wide)
    if not is_exact or (first, step) != (0, 1):
        values = values * converted(shaped(delta, ()), wide) + converted(shaped(start, ()), wide)
    return converted(values, start.dtype)


@operator("EyeLike")
def _eye_like(x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    require(x.ndim == 2, f"it needs a matrix, got shape {x.shape}")
    is_set = counting(x.shape[1]) - counting(x.shape[0])[:, None] == k
    return converted(is_set, x.dtype if dtype is None else element_dtype(dtype))
