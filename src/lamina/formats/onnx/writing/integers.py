"""Integer arithmetic with NumPy's meaning, and the bits of floats."""

import math

import ml_dtypes
import numpy as np

from lamina.formats.onnx.writing import maths
from lamina.formats.onnx.writing.draft import Wire
from lamina.ir import DType, Shape, TensorType, dtypes
from lamina.ir.dtypes import BOOL, FLOAT64, INT64, UINT64


def _safe_divisor(b: Wire) -> Wire:
    """1 in place of 0 and -1, at which a processor may trap."""
    unsafe = b.equals(0) | b.equals(-1) if b.dtype in dtypes.SIGNED else b.equals(0)
    return unsafe.choose(1, b)


def fmod(a: Wire, b: Wire) -> Wire:
    """With the sign of the dividend. ONNX Runtime's Mod would go through float64."""
    divisor = _safe_divisor(b)
    return a - a / divisor * divisor


def remainder(a: Wire, b: Wire) -> Wire:
    """With the sign of the divisor. It is 0 for a divisor of 0."""
    return a.draft.node("Mod", [a, _safe_divisor(b)], [a.dtype], {})[0]


def floor_divide(a: Wire, b: Wire) -> Wire:
    """It is 0 for a divisor of 0."""
    divisor = _safe_divisor(b)
    quotient = a / divisor
    if a.dtype in dtypes.SIGNED:
        quotient -= maths.has_other_sign(a - quotient * divisor, divisor).cast(a.dtype)
    return divisor.equals(b).choose(quotient, a * b)


def power(base: Wire, exponent: Wire, shape: Shape) -> Wire:
    """By squaring, since Pow goes through float64. A negative power truncates."""
    draft, dtype = base.draft, base.dtype
    is_negative = exponent < 0
    wanted = is_negative.choose(exponent.then("BitwiseAnd", 1), exponent)

    def step(_: Wire, __: Wire, product: Wire, square: Wire, left: Wire) -> list[Wire]:
        product = left.then("BitwiseAnd", 1).equals(1).choose(product * square, product)
        return [draft.constant(True), product, square * square, left / 2]

    state = [each.expand(shape) for each in (draft.constant(1, dtype), base, wanted)]
    carried = [TensorType((), BOOL), *[TensorType(shape, dtype)] * 3]
    body = draft.graph([TensorType((), INT64), *carried], carried, step)
    trips = draft.integers(8 * dtype.itemsize)
    product = draft.node("Loop", [trips, draft.constant(True), *state], [dtype] * 3, {"body": body})
    return (is_negative & ~abs(base).equals(1)).choose(0, product[0])


def shift(x: Wire, amount: Wire, direction: str) -> Wire:
    """A shift by the width or more, or by a negative amount, moves every bit out."""
    if direction == "RIGHT" and x.dtype in dtypes.SIGNED:
        signs = -(x < 0).cast(x.dtype)
        return _shift(x.then("BitwiseXor", signs), amount, direction).then("BitwiseXor", signs)
    return _shift(x, amount, direction)


def _shift(x: Wire, amount: Wire, direction: str) -> Wire:
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    places = amount.cast(unsigned)
    is_inside = (places < 8 * x.dtype.itemsize).cast(unsigned)
    moved = x.cast(unsigned).then("BitShift", places * is_inside, direction=direction)
    return (moved * is_inside).cast(x.dtype)


def saturated(x: Wire, dtype: DType) -> Wire:
    """A float as an integer: out of range it is the nearest end, and NaN is 0."""
    limits, wide = np.iinfo(dtype), x.cast(dtypes.accumulator(x.dtype))
    above, below = float(limits.max + 1), float(limits.min)
    inside = ((wide > below) & (wide < above)).choose(wide, 0).cast(dtype)
    return (wide >= above).choose(limits.max, (wide <= below).choose(limits.min, inside))


def as_ordered(x: Wire) -> Wire:
    """uint64 as int64 in the same order, for operators that have no kernel for it."""
    return x.then("BitwiseXor", 2**63).cast(INT64) if x.dtype == UINT64 else x


def from_ordered(x: Wire, dtype: DType) -> Wire:
    """Undoes `as_ordered`."""
    return x.cast(UINT64).then("BitwiseXor", 2**63) if dtype == UINT64 else x


def _format(x: Wire, dtype: DType) -> tuple[int, int, Wire]:
    """A float type's implicit bit, its highest exponent field, and each field's last place."""
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    top = 2**info.nexp - 1
    fields = np.clip(np.arange(top + 1), 1, top - 1)
    units = np.ldexp(1.0, fields - top // 2 - info.nmant)
    return 2**info.nmant, top, x.draft.constant(units)


def _magnitude_bits(x: Wire) -> Wire:
    """The bits after the sign, as int64. Every NaN has those of the usual one."""
    one, top, units = _format(x, x.dtype)
    size = abs(x.cast(FLOAT64))
    is_finite = size < math.inf
    finite = is_finite.choose(size, 0)
    # The logarithm may be off by one next to a power of two.
    estimate = (finite.then("Log") / math.log(2)).then("Round") + top // 2
    field = estimate.then("Clip", 1, top - 1).cast(INT64)
    field = (field - (finite < units.then("Gather", field) * one).cast(INT64)).then("Max", 1)
    bits = (field - 1) * one + (finite / units.then("Gather", field)).cast(INT64)
    return is_finite.choose(bits, maths.is_nan(size).cast(INT64) * (one // 2) + top * one)


def _magnitude_of(bits: Wire, dtype: DType) -> Wire:
    """Undoes `_magnitude_bits`, in float64."""
    one, top, units = _format(bits, dtype)
    field, fraction = bits / one, bits.then("BitwiseAnd", one - 1)
    size = (fraction + field.then("Min", 1) * one).cast(FLOAT64) * units.then("Gather", field)
    special = fraction.equals(0).choose(bits.draft.constant(math.inf), math.nan)
    return field.equals(top).choose(special, size)


def bitcast(x: Wire, dtype: DType) -> Wire:
    """By arithmetic: BitCast is too new an operator."""
    width = 8 * dtype.itemsize
    signed, lowest = np.dtype(f"i{dtype.itemsize}"), -(2 ** (width - 1))
    if x.dtype in dtypes.FLOATS:
        x = _magnitude_bits(x) + maths.signbit(x.cast(FLOAT64)).cast(INT64) * lowest
    if dtype not in dtypes.FLOATS:
        return x.cast(dtype)
    bits = x.cast(signed).cast(INT64)
    size = _magnitude_of(bits.then("BitwiseAnd", -lowest - 1), dtype)
    return (size * (1 - 2 * (bits < 0).cast(FLOAT64))).cast(dtype)


def nextafter(x: Wire, y: Wire) -> Wire:
    """One more or one less in the bits of the magnitude."""
    start, goal = x.cast(FLOAT64), y.cast(FLOAT64)
    is_zero = start.equals(0)
    grows = is_zero | ((start < goal) ^ (start < 0))
    size = _magnitude_of(_magnitude_bits(x) + grows.cast(INT64) * 2 - 1, x.dtype)
    moved = start.equals(goal).choose(goal, maths.copysign(size, is_zero.choose(goal, start)))
    return (maths.is_nan(start) | maths.is_nan(goal)).choose(math.nan, moved).cast(x.dtype)
