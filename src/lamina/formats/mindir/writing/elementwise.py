"""Elementwise primitives. A rule sees only types that MindSpore's CPU kernels compute in."""

import math
from collections.abc import Callable
from functools import reduce

from lamina import primitives as p
from lamina.formats.mindir.writing.draft import LackError, Wire
from lamina.ir import DType, Op, Primitive, dtypes

Rule = Callable[..., Wire]
"""From an op and its operands to its result."""


def computing_type(dtype: DType) -> DType:
    """The CPU kernels cover float32, float64, int32 and int64 well, and the rest in patches."""
    if dtype == dtypes.UINT64:
        raise LackError("arithmetic on uint64, for which MindSpore has few CPU kernels")
    if dtype in dtypes.INTEGERS and dtype.itemsize < 8:
        return dtypes.INT64 if dtype == dtypes.UINT32 else dtypes.INT32
    return dtypes.accumulator(dtype) if dtype in dtypes.FLOATS else dtype


def widened(x: Wire) -> Wire:
    """Its numbers in a type for arithmetic, which bool is not."""
    return x.cast(dtypes.INT32 if x.dtype == dtypes.BOOL else computing_type(x.dtype))


def _signbit(x: Wire) -> Wire:
    return (x < 0) | (x.like(1) / x < 0) if x.dtype in dtypes.FLOATS else x < 0


def _copysign(x: Wire, y: Wire) -> Wire:
    return x.then("Abs") * _signbit(y).choose(x.like(-1), x.like(1))


def _cbrt(x: Wire) -> Wire:
    """In float64, where the rounding of 1 / 3 does little harm."""
    return _copysign(x.then("Abs").cast(dtypes.FLOAT64).paired("Pow", 1 / 3).cast(x.dtype), x)


def _has_other_sign(rest: Wire, divisor: Wire) -> Wire:
    return rest.paired("NotEqual", 0) & (rest < 0).paired("NotEqual", divisor < 0)


def _safe(divisor: Wire) -> Wire:
    """MindSpore stops at an integer division by zero, where NumPy gives 0."""
    return divisor.paired("Equal", 0).choose(divisor.like(1), divisor)


def _fmod(x: Wire, y: Wire) -> Wire:
    if x.dtype in dtypes.FLOATS:
        # Mod subtracts a rounded product, so the wider type keeps it nearer to exact.
        return x.cast(dtypes.FLOAT64).paired("Mod", y.cast(dtypes.FLOAT64)).cast(x.dtype)
    divisor = _safe(y)
    return x - x / divisor * divisor


def _remainder(x: Wire, y: Wire) -> Wire:
    rest = _fmod(x, y)
    return _has_other_sign(rest, y).choose(rest + y, rest)


def _floor_divide(x: Wire, y: Wire) -> Wire:
    rest = _fmod(x, y)
    step = _has_other_sign(rest, y).cast(x.dtype)
    if x.dtype in dtypes.FLOATS:
        return y.paired("Equal", 0).choose(x / y, ((x - rest) / y - step).then("Rint"))
    return y.paired("Equal", 0).choose(x.like(0), x / _safe(y) - step)


def _power(x: Wire, y: Wire) -> Wire:
    """MindSpore raises integers in floating point, which loses the low bits of large results."""
    if x.dtype in dtypes.FLOATS:
        return x.paired("Pow", y)
    if y.kind == "Constant" and not y.shape and 0 < (exponent := int(y.operands[0])) <= 8:
        return reduce(Wire.__mul__, [x] * exponent)
    raise LackError("a power of integers, unless the exponent is a constant from 1 to 8")


def _shift(kind: str) -> Rule:
    def rule(op: Op, x: Wire, amount: Wire) -> Wire:
        """MindSpore takes an amount modulo the width, where NumPy shifts all bits out."""
        x, amount, bits = widened(x), widened(amount), 8 * op.result.dtype.itemsize
        shape = op.result.shape
        shifted = x.broadcast(shape).paired(kind, amount.broadcast(shape))
        rest = (x < 0).choose(x.like(-1), x.like(0)) if kind == "RightShift" else x.like(0)
        is_inside = (x.like(-1) < amount) & (amount < bits)
        return is_inside.choose(shifted, rest).cast(op.result.dtype)

    return rule


def _multiply(x: Wire, y: Wire) -> Wire:
    """Undoes what `prepared` makes of a division by 2, 4 or 8, which may be an open length."""
    if y.kind == "Constant" and not y.shape and y.dtype in dtypes.FLOATS:
        fraction, exponent = math.frexp(y.operands[0])
        if fraction == 0.5 and -16 < exponent < 1:
            return x / 2.0 ** (1 - exponent)
    return x * y


def _next_after(op: Op, x: Wire, y: Wire) -> Wire:
    if x.dtype in dtypes.HALVES:
        raise LackError(f"nextafter of {x.dtype}, for which MindSpore has no CPU kernel")
    return x.broadcast(op.result.shape).paired("NextAfter", y.broadcast(op.result.shape))


def _convert(op: Op, x: Wire) -> Wire:
    dtype = op.result.dtype
    if dtypes.BFLOAT16 in (dtype, x.dtype):
        x = x.cast(dtypes.FLOAT32)
    return x.cast(dtype)


def _in_wide_type(function: Callable[..., Wire]) -> Rule:
    return lambda op, *operands: function(*map(widened, operands)).cast(op.result.dtype)


def _unary(kind: str) -> Rule:
    return _in_wide_type(lambda x: x.then(kind))


def _rounding(kind: str) -> Rule:
    return lambda op, x: _unary(kind)(op, x) if x.dtype in dtypes.FLOATS else x


def _binary(kind: str) -> Rule:
    return _in_wide_type(lambda x, y: x.paired(kind, y))


def _logical(on_bools: str, on_integers: str) -> Rule:
    def rule(op: Op, x: Wire, y: Wire) -> Wire:
        return x.paired(on_bools, y) if x.dtype == dtypes.BOOL else _binary(on_integers)(op, x, y)

    return rule


def _select(op: Op, condition: Wire, x: Wire, y: Wire) -> Wire:
    wide = dtypes.INT64 if x.dtype == dtypes.UINT64 else computing_type(x.dtype)
    return condition.choose(x.cast(wide), y.cast(wide)).cast(x.dtype)


_UNARY = {
    p.absolute: "Abs", p.arccos: "ACos", p.arccosh: "Acosh", p.arcsin: "Asin", p.arcsinh: "Asinh",
    p.arctan: "Atan", p.arctanh: "Atanh", p.cos: "Cos", p.cosh: "Cosh", p.erf: "Erf", p.exp: "Exp",
    p.expm1: "Expm1", p.log: "Log", p.log1p: "Log1p", p.logistic: "Sigmoid", p.negative: "Neg",
    p.sign: "Sign", p.sin: "Sin", p.sinh: "Sinh", p.sqrt: "Sqrt", p.tan: "Tan", p.tanh: "Tanh",
}  # fmt: skip
_BINARY = {
    p.add: "Add", p.arctan2: "Atan2", p.divide: "RealDiv", p.equal: "Equal", p.hypot: "Hypot",
    p.less: "Less", p.less_equal: "LessEqual", p.maximum: "Maximum", p.minimum: "Minimum",
    p.not_equal: "NotEqual", p.subtract: "Sub",
}  # fmt: skip
_ROUNDING = {p.ceil: "Ceil", p.floor: "Floor", p.rint: "Rint", p.trunc: "Trunc"}
_COMPOSED: dict[Primitive, Callable[..., Wire]] = {
    p.cbrt: _cbrt,
    p.copysign: _copysign,
    p.exp2: lambda x: x.like(2).paired("Pow", x),
    p.floor_divide: _floor_divide,
    p.fmod: _fmod,
    p.log2: lambda x: x.then("Log") / math.log(2),
    p.log10: lambda x: x.then("Log") / math.log(10),
    p.multiply: _multiply,
    p.power: _power,
    p.remainder: _remainder,
    p.scale: lambda factor, x: factor.paired("Equal", 0).choose(x.like(0), factor * x),
    p.signbit: _signbit,
}

RULES: dict[Primitive, Rule] = {
    **{primitive: _unary(kind) for primitive, kind in _UNARY.items()},
    **{primitive: _binary(kind) for primitive, kind in _BINARY.items()},
    **{primitive: _rounding(kind) for primitive, kind in _ROUNDING.items()},
    **{primitive: _in_wide_type(function) for primitive, function in _COMPOSED.items()},
    p.bitwise_and: _logical("LogicalAnd", "BitwiseAnd"),
    p.bitwise_or: _logical("LogicalOr", "BitwiseOr"),
    p.bitwise_xor: _logical("NotEqual", "BitwiseXor"),
    p.conjugate: lambda op, x: x,
    p.convert: _convert,
    p.invert: lambda op, x: (
        x.then("LogicalNot") if x.dtype == dtypes.BOOL else _unary("Invert")(op, x)
    ),
    p.left_shift: _shift("LeftShift"),
    p.nextafter: _next_after,
    p.right_shift: _shift("RightShift"),
    p.select: _select,
    p.stop_gradient: lambda op, x: x.then("StopGradient"),
    p.wrap_index: lambda op, x: (x < 0).choose(x + op.attrs["size"], x),
}
