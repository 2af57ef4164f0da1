"""Elementwise ops and matmul on anything that users pass: promotion, then one primitive."""

from collections.abc import Sequence
from typing import Any

from lamina import primitives
from lamina.core.dispatch import Raw, bind, type_of
from lamina.core.promotion import Held, as_operand, convert, result_type, to_raw
from lamina.core.storage import Storage, read
from lamina.errors import ShapeError
from lamina.ir import DType, Primitive, dtypes
from lamina.primitives._rules import unsupported_dtype

_COMPARISONS = {primitives.equal, primitives.not_equal, primitives.less, primitives.less_equal}
_INTEGER_OPS = {
    primitives.floor_divide,
    primitives.remainder,
    primitives.fmod,
    primitives.power,
    primitives.left_shift,
    primitives.right_shift,
}


def elementwise(primitive: Primitive, *values: Any) -> Raw:
    """Apply an elementwise primitive in the dtype where the values meet."""
    raws = _ready(values, primitive)
    if raws:
        return bind(primitive, *raws)
    operands = [as_operand(value, primitive.name) for value in values]
    dtype = result_type(operands)
    if dtype not in primitive.dtypes:
        dtype = _nearest_dtype(primitive, dtype, operands)
    elif primitive in _COMPARISONS and dtype in dtypes.INTEGERS:
        dtype = _dtype_that_holds(dtype, operands)
    return bind(primitive, *[to_raw(operand, dtype) for operand in operands])


def _ready(values: Sequence[Any], primitive: Primitive) -> list[Raw] | None:
    """The contents of tensors that need no promotion, which is the common case."""
    dtype = None
    for value in values:
        if not isinstance(value, Storage) or value._weak or type(value) is Held:
            return None
        if dtype is not None and value._data.dtype is not dtype:
            return None
        dtype = value._data.dtype
    return [*map(read, values)] if dtype in primitive.dtypes else None


def _nearest_dtype(primitive: Primitive, dtype: DType, operands: list[Any]) -> DType:
    if dtype == dtypes.BOOL and primitive in _INTEGER_OPS:
        return dtypes.INT8
    exact = dtype not in dtypes.INEXACT
    if exact and dtypes.FLOAT32 in primitive.dtypes and dtypes.INT32 not in primitive.dtypes:
        return dtypes.FLOAT32
    types = [type_of(to_raw(operand)) for operand in operands]
    raise unsupported_dtype(primitive.name, types, primitive.dtypes)


def _dtype_that_holds(dtype: DType, operands: list[Any]) -> DType:
    """NumPy compares with any Python integer, also one that the tensor's dtype cannot hold."""
    numbers = [operand for operand in operands if type(operand) is int]
    for candidate in (dtype, dtypes.INT64) if dtype != dtypes.UINT64 else (dtype,):
        bits = 8 * candidate.itemsize
        low = -(2 ** (bits - 1)) if candidate in dtypes.SIGNED else 0
        if all(low <= number < low + 2**bits for number in numbers):
            return candidate
    return dtypes.FLOAT64


def power(base: Any, exponent: Any) -> Raw:
    """`base ** exponent`. Small whole exponents become products, the same in every mode."""
    base = as_operand(base, "power")
    if type(exponent) in (int, float) and exponent in (2, 3, 4, 0.5):
        dtype = result_type([base, exponent])
        x = to_raw(base, dtype)
        if exponent == 0.5:
            return bind(primitives.sqrt, x)
        x = convert(x, dtypes.accumulator(dtype))
        product = bind(primitives.multiply, x, x)
        if exponent != 2:
            product = bind(primitives.multiply, product, x if exponent == 3 else product)
        return convert(product, dtype)
    return elementwise(primitives.power, base, exponent)


def matmul(left: Any, right: Any) -> Raw:
    """NumPy's matmul, vectors included."""
    raws = _ready((left, right), primitives.matmul)
    if not raws:
        operands = [as_operand(left, "matmul"), as_operand(right, "matmul")]
        raws = [to_raw(operand, result_type(operands)) for operand in operands]
    a, b = raws
    if len(a.shape) > 1 and len(b.shape) > 1:
        return bind(primitives.matmul, a, b)
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
        raise ShapeError(
            f"matmul cannot multiply shapes {a.shape} and {b.shape}",
            "the first's last axis must match the second's first; use * for a scalar",
        )
    rows = a if len(a.shape) > 1 else bind(primitives.reshape, a, shape=(1, *a.shape))
    columns = b if len(b.shape) > 1 else bind(primitives.reshape, b, shape=(*b.shape, 1))
    result = bind(primitives.matmul, rows, columns)
    shape = (*result.shape[:-2], *a.shape[-2:-1], *b.shape[1:][-1:])
    return bind(primitives.reshape, result, shape=shape)
