"""Dtypes, constants, and questions about both."""

import builtins
import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from lamina.core import promotion
from lamina.core.promotion import as_dtype, as_operand
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError, DTypeError
from lamina.ir import DType, dtypes
from lamina.numpy._arguments import ArrayLike, DTypeLike, check_device, check_option

bool = bool_ = np.bool_
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float16, bfloat16, float32, float64 = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
complex64, complex128 = np.complex64, np.complex128
int_, uint, float_ = int32, uint32, float32
intp, half, single, double = int64, float16, float32, float64
generic, number, inexact = np.generic, np.number, np.inexact
integer, signedinteger, unsignedinteger = np.integer, np.signedinteger, np.unsignedinteger
floating, complexfloating = np.floating, np.complexfloating
dtype = np.dtype
ndarray = Tensor

e, pi, inf, nan, euler_gamma = math.e, math.pi, math.inf, math.nan, np.euler_gamma
PINF, NINF = math.inf, -math.inf
newaxis = None

_KINDS = {
    "bool": dtypes.BOOLS,
    "signed integer": dtypes.SIGNED,
    "unsigned integer": dtypes.UNSIGNED,
    "integral": dtypes.INTEGERS,
    "real floating": dtypes.FLOATS,
    "complex floating": dtypes.COMPLEXES,
    "numeric": dtypes.NUMBERS,
}


class _FloatLimits(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    resolution: float
    precision: int
    nmant: int
    dtype: DType


def _dtype_of(value: Any) -> DType:
    return value.dtype if isinstance(value, Tensor | np.ndarray) else as_dtype(value)


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: Any = True, device: Any = None) -> Tensor:
    """The contents in another dtype."""
    check_device(device)
    return as_tensor(x, "astype").astype(dtype, copy)


def promote_types(type1: DTypeLike, type2: DTypeLike) -> DType:
    """The dtype in which tensors of two dtypes meet."""
    return promotion.promote_types(as_dtype(type1), as_dtype(type2))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype in which tensors, dtypes and Python numbers meet."""
    if not arrays_and_dtypes:
        raise ArgumentError("result_type needs at least one tensor or dtype")
    values = [
        np.empty(0, as_dtype(each)) if isinstance(each, type | str | np.dtype) else each
        for each in arrays_and_dtypes
    ]
    return promotion.result_type([as_operand(value, "result_type") for value in values])


def can_cast(from_: Any, to: DTypeLike, /, casting: Any = "safe") -> builtins.bool:
    """Whether NumPy's rule `casting` allows the conversion."""
    return np.can_cast(_dtype_of(from_), as_dtype(to), casting)


def finfo(type: Any, /) -> _FloatLimits:
    """The limits of a float type, as Python numbers, which do not widen what they meet."""
    kind = dtypes.real_part(_dtype_of(type))
    if kind not in dtypes.FLOATS:
        raise DTypeError(f"finfo needs a float type, got {kind}", "use iinfo for integers")
    limits = ml_dtypes.finfo(kind)  # type: ignore[no-untyped-call]
    fields = _FloatLimits.__annotations__
    values = [fields[name](getattr(limits, name)) for name in _FloatLimits._fields[:-1]]
    return _FloatLimits._make([*values, kind])


def iinfo(type: Any, /) -> Any:
    """The limits of an integer type."""
    kind = _dtype_of(type)
    if kind not in dtypes.INTEGERS:
        raise DTypeError(f"iinfo needs an integer type, got {kind}", "use finfo for floats")
    return np.iinfo(kind)


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether a dtype is of a kind, such as "real floating", or of any in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) == as_dtype(kind)
    check_option("isdtype", "kind", kind, _KINDS)
    return as_dtype(dtype) in _KINDS[kind]


def issubdtype(arg1: Any, arg2: Any) -> builtins.bool:
    """NumPy's hierarchy of types, in which bfloat16 is floating."""
    if arg1 == dtypes.BFLOAT16 and arg2 in (floating, inexact, number):
        return True
    return np.issubdtype(arg1, arg2)


def isscalar(element: Any) -> builtins.bool:
    """Whether a value is a Python or NumPy scalar. A 0-d Tensor is not."""
    return element._weak if isinstance(element, Tensor) else np.isscalar(element)


def iscomplexobj(x: ArrayLike) -> builtins.bool:
    """Whether the dtype is complex."""
    return as_tensor(x, "iscomplexobj").dtype in dtypes.COMPLEXES


def isrealobj(x: ArrayLike) -> builtins.bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)
