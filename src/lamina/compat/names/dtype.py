"""`mindspore.dtype`. Each is what a tensor's `dtype` gives, so `is` and dict keys work."""

from typing import Any

import numpy as np

from lamina.core.promotion import as_dtype
from lamina.core.tensor import Tensor
from lamina.ir import DType, dtypes

_OTHER_NAMES = {
    "bool": "bool_",
    "complex64": "cfloat",
    "complex128": "cdouble",
    "float16": "half",
    "float32": "single float float_",
    "float64": "double",
    "int8": "byte",
    "int16": "short",
    "int32": "intc int",
    "int64": "intp long int_",
    "uint8": "ubyte",
    "uint16": "ushort",
    "uint32": "uintc",
    "uint64": "uintp uint",
}
_BY_NAME = {
    name: dtype
    for dtype in dtypes.ALL
    for name in (dtype.name, *_OTHER_NAMES.get(dtype.name, "").split())
}
_OF_PYTHON = {bool: dtypes.BOOL, int: dtypes.INT64, float: dtypes.FLOAT64}

Type = np.dtype
float_type = (dtypes.FLOAT16, dtypes.FLOAT32, dtypes.FLOAT64, dtypes.BFLOAT16)
int_type = (dtypes.INT8, dtypes.INT16, dtypes.INT32, dtypes.INT64)
uint_type = (dtypes.UINT8, dtypes.UINT16, dtypes.UINT32, dtypes.UINT64)
number_type = (*int_type, *uint_type, *float_type, dtypes.COMPLEX64, dtypes.COMPLEX128)

__all__ = [
    "Type",
    "dtype_to_nptype",
    "dtype_to_pytype",
    "float_type",
    "get_py_obj_dtype",
    "int_type",
    "number_type",
    "pytype_to_dtype",
    "uint_type",
]
__all__ += list(_BY_NAME)


def __getattr__(name: str) -> DType:
    """As globals, `bool`, `int` and `float` would hide Python's here."""
    if name not in _BY_NAME:
        raise AttributeError(name)
    return _BY_NAME[name]


def dtype_to_nptype(type_: Any) -> Any:
    """NumPy's scalar type, such as `numpy.float32`."""
    return as_dtype(type_).type


def dtype_to_pytype(type_: Any) -> Any:
    """Python's type for one element."""
    return type(Tensor(0, type_).item())


def pytype_to_dtype(obj: Any) -> DType:
    """The dtype of a Python or NumPy type. Here, as in MindSpore, Python's numbers have 64 bits."""
    return _OF_PYTHON[obj] if isinstance(obj, type) and obj in _OF_PYTHON else as_dtype(obj)


def get_py_obj_dtype(obj: Any) -> DType:
    """The dtype of a tensor or a number."""
    return pytype_to_dtype(getattr(obj, "dtype", type(obj)))
