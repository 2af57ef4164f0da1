"""Element types. A dtype is a NumPy dtype; bfloat16 comes from ml_dtypes."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT8: DType = np.dtype(np.uint8)
UINT16: DType = np.dtype(np.uint16)
UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

BOOLS = frozenset({BOOL})
SIGNED = frozenset({INT8, INT16, INT32, INT64})
UNSIGNED = frozenset({UINT8, UINT16, UINT32, UINT64})
INTEGERS = SIGNED | UNSIGNED
HALVES = frozenset({FLOAT16, BFLOAT16})
FLOATS = HALVES | {FLOAT32, FLOAT64}
COMPLEXES = frozenset({COMPLEX64, COMPLEX128})
INEXACT = FLOATS | COMPLEXES
REAL_NUMBERS = INTEGERS | FLOATS
NUMBERS = INTEGERS | INEXACT
ALL = NUMBERS | BOOLS


def accumulator(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is carried out in, before one final rounding."""
    return FLOAT32 if dtype in HALVES else dtype


def real_part(dtype: DType) -> DType:
    """The type of a complex number's parts; any other type is its own real part."""
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)
