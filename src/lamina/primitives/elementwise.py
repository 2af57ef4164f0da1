"""Elementwise primitives. Operands share a dtype and broadcast as in NumPy."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lamina.errors import DTypeError, OutOfRangeError
from lamina.ir import Array, DType, Family, IndexMap, Primitive, Sample, TensorType, dtypes
from lamina.ir.dtypes import ALL, BOOLS, FLOATS, INEXACT, INTEGERS, NUMBERS, REAL_NUMBERS
from lamina.primitives._rules import broadcast_accesses, broadcast_shapes, common_dtype


def _index_map(*types: TensorType, **_: Any) -> IndexMap:
    shape = broadcast_shapes("", [type.shape for type in types])
    return IndexMap(tuple([broadcast_accesses(type.shape, shape) for type in types]))


def _unary_samples() -> list[Sample]:
    return [Sample((shape,)) for shape in [(), (0, 3), (37,), (3, 19)]]


def _binary_samples() -> list[Sample]:
    pairs = [((), ()), ((0, 3), (3,)), ((37,), (37,)), ((3, 1), (2, 1, 19))]
    return [Sample(pair) for pair in pairs]


def _record(
    name: str,
    infer: Callable[..., TensorType],
    evaluate: Callable[..., Any],
    samples: Callable[[], Iterable[Sample]],
    allowed: frozenset[DType] = ALL,
) -> Primitive:
    return Primitive(name, Family.ELEMENTWISE, infer, evaluate, _index_map, samples, allowed)


def _ufunc(
    name: str,
    allowed: frozenset[DType],
    evaluate: Callable[..., Any] | None = None,
    result: Callable[[DType], DType] = lambda dtype: dtype,
    arity: int = 0,
) -> Primitive:
    """A primitive that means what NumPy's ufunc `name` does, unless `evaluate` is given."""

    def infer(*types: TensorType) -> TensorType:
        dtype = common_dtype(name, types, allowed)
        return TensorType(broadcast_shapes(name, [type.shape for type in types]), result(dtype))

    samples = _unary_samples if (arity or getattr(np, name).nin) == 1 else _binary_samples
    return _record(name, infer, evaluate or getattr(np, name), samples, allowed)


def _predicate(name: str, allowed: frozenset[DType]) -> Primitive:
    return _ufunc(name, allowed, result=lambda _: dtypes.BOOL)


def _erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x.astype(np.float64)), x.dtype)


def _logistic(x: Array) -> Array:
    wide = x.astype(dtypes.accumulator(x.dtype), copy=False)
    small = np.exp(-np.abs(wide))
    return np.asarray(np.where(wide < 0, small, 1) / (1 + small), x.dtype)


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype not in dtypes.SIGNED:
        return np.power(base, exponent)
    # NumPy refuses negative integer powers, which generated code cannot do: they truncate.
    negative = exponent < 0
    result = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (np.abs(base) != 1), base.dtype.type(0), result)


def _scale(factor: Array, x: Array) -> Array:
    product = np.asarray(factor * x)
    if product.dtype.kind == "c":
        return np.where(factor == 0, product.dtype.type(0), product)
    # Clearing the bits has no branch to mispredict, where half of a ReLU's cotangents are zero.
    bits = product.view(f"u{product.itemsize}")
    np.multiply(bits, factor != 0, out=bits)
    return product


exp = _ufunc("exp", INEXACT)
exp2 = _ufunc("exp2", INEXACT)
expm1 = _ufunc("expm1", INEXACT)
log = _ufunc("log", INEXACT)
log2 = _ufunc("log2", INEXACT)
log10 = _ufunc("log10", INEXACT)
log1p = _ufunc("log1p", INEXACT)
sqrt = _ufunc("sqrt", INEXACT)
cbrt = _ufunc("cbrt", FLOATS)
sin = _ufunc("sin", INEXACT)
cos = _ufunc("cos", INEXACT)
tan = _ufunc("tan", INEXACT)
arcsin = _ufunc("arcsin", INEXACT)
arccos = _ufunc("arccos", INEXACT)
arctan = _ufunc("arctan", INEXACT)
sinh = _ufunc("sinh", INEXACT)
cosh = _ufunc("cosh", INEXACT)
tanh = _ufunc("tanh", INEXACT)
arcsinh = _ufunc("arcsinh", INEXACT)
arccosh = _ufunc("arccosh", INEXACT)
arctanh = _ufunc("arctanh", INEXACT)
erf = _ufunc("erf", FLOATS, _erf, arity=1)
logistic = _ufunc("logistic", FLOATS, _logistic, arity=1)

floor = _ufunc("floor", FLOATS)
ceil = _ufunc("ceil", FLOATS)
trunc = _ufunc("trunc", FLOATS)
rint = _ufunc("rint", INEXACT)
negative = _ufunc("negative", NUMBERS)
absolute = _ufunc("absolute", NUMBERS, result=dtypes.real_part)
sign = _ufunc("sign", NUMBERS)
signbit = _predicate("signbit", FLOATS)
conjugate = _ufunc("conjugate", dtypes.COMPLEXES)
imag = _ufunc("imag", dtypes.COMPLEXES, lambda x: x.imag.copy(), dtypes.real_part, arity=1)

add = _ufunc("add", ALL)
subtract = _ufunc("subtract", NUMBERS)
multiply = _ufunc("multiply", ALL)
divide = _ufunc("divide", INEXACT)
floor_divide = _ufunc("floor_divide", REAL_NUMBERS)
remainder = _ufunc("remainder", REAL_NUMBERS)
fmod = _ufunc("fmod", REAL_NUMBERS)
power = _ufunc("power", NUMBERS, _power)
maximum = _ufunc("maximum", ALL)
minimum = _ufunc("minimum", ALL)
arctan2 = _ufunc("arctan2", FLOATS)
hypot = _ufunc("hypot", FLOATS)
copysign = _ufunc("copysign", FLOATS)
nextafter = _ufunc("nextafter", FLOATS)
scale = _ufunc("scale", INEXACT, _scale, arity=2)
"""A product that is zero wherever its first operand is, so that a zero cotangent stays zero."""

equal = _predicate("equal", ALL)
not_equal = _predicate("not_equal", ALL)
less = _predicate("less", ALL)
less_equal = _predicate("less_equal", ALL)

invert = _ufunc("invert", INTEGERS | BOOLS)
bitwise_and = _ufunc("bitwise_and", INTEGERS | BOOLS)
bitwise_or = _ufunc("bitwise_or", INTEGERS | BOOLS)
bitwise_xor = _ufunc("bitwise_xor", INTEGERS | BOOLS)
left_shift = _ufunc("left_shift", INTEGERS)
right_shift = _ufunc("right_shift", INTEGERS)

stop_gradient = _ufunc("stop_gradient", ALL, np.array, arity=1)


def _infer_select(condition: TensorType, chosen: TensorType, other: TensorType) -> TensorType:
    common_dtype("where's condition", [condition], BOOLS)
    shape = broadcast_shapes("where", [condition.shape, chosen.shape, other.shape])
    return TensorType(shape, common_dtype("where", [chosen, other], ALL))


select = _record(
    "select",
    _infer_select,
    np.where,
    lambda: [
        Sample((np.array(True), (), ())),
        Sample((np.zeros((0, 1), bool), (3,), ())),
        Sample((np.arange(19) % 3 == 0, (3, 19), (3, 1))),
    ],
)


def _convert(x: Array, *, dtype: DType) -> Array:
    if x.dtype in dtypes.COMPLEXES and dtype in REAL_NUMBERS:
        x = x.real
    if dtype == dtypes.BFLOAT16:
        # Versions of ml_dtypes differ in whether they go by way of float32.
        x = x.astype(dtypes.FLOAT32, copy=False)
    if x.dtype not in FLOATS or dtype not in INTEGERS:
        return x.astype(dtype)
    # NumPy leaves out-of-range conversions to the processor. Here they saturate, and NaN gives 0.
    limits = np.iinfo(dtype)
    wide = x.astype(np.float64)
    result = np.asarray(wide.astype(dtype))
    result[wide >= float(limits.max)] = limits.max
    result[wide <= float(limits.min)] = limits.min
    result[np.isnan(wide)] = 0
    return result


convert = _record(
    "convert",
    lambda x, *, dtype: TensorType(x.shape, dtype),
    _convert,
    lambda: [Sample(((37,),), {"dtype": dtype}) for dtype in sorted(ALL, key=str)],
)


def _infer_bitcast(x: TensorType, *, dtype: DType) -> TensorType:
    if x.dtype.itemsize != dtype.itemsize or dtypes.BOOL in (x.dtype, dtype):
        raise DTypeError(f"the bits of {x} cannot be read as {dtype}", "use a number type as wide")
    return TensorType(x.shape, dtype)


bitcast = _record(
    "bitcast",
    _infer_bitcast,
    lambda x, *, dtype: x.view(dtype).copy(),
    lambda: [Sample(((37,),), {"dtype": dtype}) for dtype in (dtypes.UINT32, dtypes.FLOAT32)],
    frozenset({dtypes.INT32, dtypes.UINT32, dtypes.FLOAT32}),
)


NOT_FROM_THE_END = -(2**62)
"""Added to a negative label or id, it makes `wrap_index` refuse that, and still report it."""


def out_of_range(index: int, size: int) -> OutOfRangeError:
    """The error that every mode raises for a bad index."""
    if -(2**32) <= index - NOT_FROM_THE_END < 0:
        return OutOfRangeError(
            f"a label or id must be from 0 to {size - 1}, got {index - NOT_FROM_THE_END}",
            "number them from 0; unlike an index, they do not count from the end",
        )
    return OutOfRangeError(
        f"index {index} is out of bounds for an axis of length {size}",
        f"keep it from {-size} to {size - 1}, with clip or % if need be" if size else "",
    )


def _wrap_index(index: Array, *, size: int) -> Array:
    outside = (index < -size) | (index >= size)
    if outside.any():
        raise out_of_range(int(index[outside][0]), size)
    return np.where(index < 0, index + size, index)


_INDEX = frozenset({dtypes.INT64})
wrap_index = _record(
    "wrap_index",
    lambda index, *, size: TensorType(index.shape, common_dtype("an index", [index], _INDEX)),
    _wrap_index,
    lambda: [Sample((np.arange(-9, 9, dtype=np.int64),), {"size": 9})],
    _INDEX,
)
"""Counts negative indices from the end, and fails on any that is out of range."""
