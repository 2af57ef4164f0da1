"""Writes the elementwise primitives."""

from collections.abc import Callable
from typing import TypeAlias

from lamina import primitives as p
from lamina.formats.onnx.writing import integers, maths
from lamina.formats.onnx.writing.draft import Wire
from lamina.ir import Op, Primitive, dtypes

Rule: TypeAlias = Callable[..., Wire]
"""Takes an op and its operands' wires, and returns its result's."""
_Formula: TypeAlias = Callable[..., Wire]


def _operator(op_type: str, on_bools: str = "") -> Rule:
    def write(op: Op, x: Wire, *others: Wire) -> Wire:
        if x.dtype == dtypes.FLOAT64 and op_type in maths.IN_FLOAT64:
            return maths.IN_FLOAT64[op_type](x)
        return x.then(on_bools if on_bools and x.dtype == dtypes.BOOL else op_type, *others)

    return write


def _formula(on_floats: _Formula, on_integers: _Formula | None = None) -> Rule:
    """Half types compute in float32 and round once."""

    def write(op: Op, *operands: Wire) -> Wire:
        dtype = operands[0].dtype
        formula = on_integers if on_integers and dtype in dtypes.INTEGERS else on_floats
        wide = (each.cast(dtypes.accumulator(dtype)) for each in operands)
        return formula(*wide).cast(op.result.dtype)

    return write


def _power(op: Op, base: Wire, exponent: Wire) -> Wire:
    if base.dtype in dtypes.FLOATS:
        return base.then("Pow", exponent)
    return integers.power(base, exponent, op.result.shape)


def _convert(op: Op, x: Wire) -> Wire:
    dtype = op.result.dtype
    if x.dtype in dtypes.FLOATS and dtype in dtypes.INTEGERS:
        return integers.saturated(x, dtype)
    return ~x.equals(0) if x.dtype in dtypes.FLOATS and dtype == dtypes.BOOL else x.cast(dtype)


def zero_unless(is_wrong: Wire) -> Wire:
    """int64 zeros. A run fails here where the flag is set, on an index out of range."""
    return is_wrong.draft.integers([0]).then("Gather", is_wrong.cast(dtypes.INT64))


def _wrap_index(op: Op, index: Wire) -> Wire:
    wrapped = (index < 0).choose(index + op.attrs["size"], index)
    return wrapped + zero_unless((wrapped < 0) | (wrapped >= op.attrs["size"]))


_SAME_MEANING = {
    p.exp: "Exp",
    p.log: "Log",
    p.sqrt: "Sqrt",
    p.sin: "Sin",
    p.cos: "Cos",
    p.tan: "Tan",
    p.arcsin: "Asin",
    p.arccos: "Acos",
    p.arctan: "Atan",
    p.sinh: "Sinh",
    p.cosh: "Cosh",
    p.tanh: "Tanh",
    p.arcsinh: "Asinh",
    p.arccosh: "Acosh",
    p.arctanh: "Atanh",
    p.erf: "Erf",
    p.logistic: "Sigmoid",
    p.floor: "Floor",
    p.ceil: "Ceil",
    p.rint: "Round",
    p.negative: "Neg",
    p.subtract: "Sub",
    p.divide: "Div",
    p.equal: "Equal",
    p.less: "Less",
    p.less_equal: "LessOrEqual",
    p.stop_gradient: "Identity",
}

RULES: dict[Primitive, Rule] = {
    **{primitive: _operator(op_type) for primitive, op_type in _SAME_MEANING.items()},
    p.add: _operator("Add", "Or"),
    p.multiply: _operator("Mul", "And"),
    p.maximum: _operator("Max", "Or"),
    p.minimum: _operator("Min", "And"),
    p.invert: _operator("BitwiseNot", "Not"),
    p.bitwise_and: _operator("BitwiseAnd", "And"),
    p.bitwise_or: _operator("BitwiseOr", "Or"),
    p.bitwise_xor: _operator("BitwiseXor", "Xor"),
    p.exp2: _formula(lambda x: x.draft.op("Pow", 2, x)),
    p.expm1: _formula(maths.expm1),
    p.log2: _formula(maths.logarithm(2)),
    p.log10: _formula(maths.logarithm(10)),
    p.log1p: _formula(maths.log1p),
    p.cbrt: _formula(maths.cbrt),
    p.trunc: _formula(maths.trunc),
    p.sign: _formula(lambda x: maths.is_nan(x).choose(x, x.then("Sign")), lambda x: x.then("Sign")),
    p.signbit: _formula(maths.signbit),
    p.floor_divide: _formula(maths.floor_divide, integers.floor_divide),
    p.remainder: _formula(maths.remainder, integers.remainder),
    p.fmod: _formula(lambda a, b: a.then("Mod", b, fmod=1), integers.fmod),
    p.arctan2: _formula(maths.arctan2),
    p.hypot: _formula(maths.hypot),
    p.copysign: _formula(maths.copysign),
    p.scale: _formula(lambda factor, x: factor.equals(0).choose(0, factor * x)),
    p.absolute: lambda op, x: abs(x),
    p.not_equal: lambda op, a, b: ~a.equals(b),
    p.select: lambda op, flag, chosen, other: flag.choose(chosen, other),
    p.nextafter: lambda op, x, y: integers.nextafter(x, y),
    p.left_shift: lambda op, x, amount: integers.shift(x, amount, "LEFT"),
    p.right_shift: lambda op, x, amount: integers.shift(x, amount, "RIGHT"),
    p.bitcast: lambda op, x: integers.bitcast(x, op.result.dtype),
    p.power: _power,
    p.convert: _convert,
    p.wrap_index: _wrap_index,
}
