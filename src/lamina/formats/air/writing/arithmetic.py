"""Rules for elementwise primitives, reductions and products."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lamina import primitives as p
from lamina.formats.air.prototypes import ONE_TO_ONE
from lamina.formats.air.schema import ATTRIBUTE_NUMBERS
from lamina.formats.air.writing.emitting import GraphEmitter, Rule
from lamina.ir import DType, Op, Primitive, TensorType, Value, dtypes

_OPERATORS = {
    **ONE_TO_ONE,
    p.exp: "Exp",
    p.log: "Log",
    p.stop_gradient: "StopGradient",
    p.select: "SelectV2",
}
_FOR_BOOLS = {
    **dict.fromkeys([p.add, p.maximum, p.bitwise_or], "LogicalOr"),
    **dict.fromkeys([p.multiply, p.minimum, p.bitwise_and], "LogicalAnd"),
    p.bitwise_xor: "NotEqual",
    p.invert: "LogicalNot",
}
_REDUCTIONS = {
    p.reduce_sum: ("ReduceSum", "ReduceAny"),
    p.reduce_prod: ("ReduceProd", "ReduceAll"),
    p.reduce_max: ("ReduceMax", "ReduceAny"),
    p.reduce_min: ("ReduceMin", "ReduceAll"),
}


def _by_way_of(g: GraphEmitter, op: Op, dtype: DType) -> Value:
    """The op, computed in another dtype."""
    result = g.emit(op.primitive, *(g.convert(x, dtype) for x in op.operands), **op.attrs)
    return g.convert(result, op.result.dtype)


def _plain(g: GraphEmitter, op: Op) -> Value:
    primitive, dtype, type = op.primitive, op.operands[0].dtype, op.result.type
    if dtype == dtypes.BOOL and primitive in _FOR_BOOLS:
        return g.node(_FOR_BOOLS[primitive], op.operands, type)
    if dtype == dtypes.BOOL and primitive in (p.less, p.less_equal):
        return _by_way_of(g, op, dtypes.INT32)
    if dtype in dtypes.COMPLEXES and primitive is p.absolute:
        return g.node("ComplexAbs", op.operands, type, Tout=type.dtype)
    return g.node(_OPERATORS[primitive], op.operands, type)


def _convert(g: GraphEmitter, op: Op) -> Value:
    (x,), dtype = op.operands, op.result.dtype
    if x.dtype in dtypes.COMPLEXES and dtype in dtypes.REAL_NUMBERS:
        part = dtypes.real_part(x.dtype)
        x = g.node("Real", [x], TensorType(x.shape, part), Tout=part)
    if x.dtype == dtype:
        return x
    return g.node("Cast", [x], op.result.type, dst_type=ATTRIBUTE_NUMBERS[dtype])


def _composed(formula: Callable[..., Value]) -> Rule:
    """A formula of several steps, which half types round only once."""

    def rule(g: GraphEmitter, op: Op) -> Value:
        wide = dtypes.accumulator(op.result.dtype)
        return g.convert(formula(g, *(g.convert(x, wide) for x in op.operands)), op.result.dtype)

    return rule


def _logarithm(base: int) -> Rule:
    return _composed(
        lambda g, x: g.emit(p.divide, g.emit(p.log, x), g.scalar(math.log(base), x.dtype))
    )


def _cube_root(g: GraphEmitter, x: Value) -> Value:
    root = g.emit(p.power, g.emit(p.absolute, x), g.scalar(1 / 3, x.dtype))
    return g.emit(p.copysign, root, x)


def _hypot(g: GraphEmitter, x: Value, y: Value) -> Value:
    """Scaled by the longer side, so that no square overflows."""
    a, b = g.emit(p.absolute, x), g.emit(p.absolute, y)
    long, short = g.emit(p.maximum, a, b), g.emit(p.minimum, a, b)
    zero, one, infinity = (g.scalar(number, x.dtype) for number in (0, 1, math.inf))
    ratio = g.emit(p.select, g.emit(p.equal, long, zero), zero, g.emit(p.divide, short, long))
    root = g.emit(p.sqrt, g.emit(p.add, one, g.emit(p.multiply, ratio, ratio)))
    is_infinite = g.emit(p.bitwise_or, g.emit(p.equal, a, infinity), g.emit(p.equal, b, infinity))
    return g.emit(p.select, is_infinite, infinity, g.emit(p.multiply, long, root))


def _signbit(g: GraphEmitter, op: Op) -> Value:
    signed = np.dtype(f"i{op.operands[0].dtype.itemsize}")
    return g.emit(p.less, g.emit(p.bitcast, *op.operands, dtype=signed), g.scalar(0, signed))


def _copysign(g: GraphEmitter, op: Op) -> Value:
    x, sign = op.operands
    size = g.emit(p.absolute, x)
    return g.emit(p.select, g.emit(p.signbit, sign), g.emit(p.negative, size), size)


def _reduction(g: GraphEmitter, op: Op) -> Value:
    (x,), axes = op.operands, op.attrs["axes"]
    # GE's frameworks disagree on whether no axes means all of them.
    if not axes:
        return x
    name = _REDUCTIONS[op.primitive][x.dtype == dtypes.BOOL]
    return g.node(name, [x, g.lengths(axes)], op.result.type, keep_dims=op.attrs["keepdims"])


def _along_axis(name: str) -> Rule:
    def rule(g: GraphEmitter, op: Op) -> Value:
        if op.operands[0].dtype == dtypes.BOOL:
            return _by_way_of(g, op, dtypes.INT32)
        return g.node(name, [*op.operands, g.lengths(op.attrs["axis"])], op.result.type)

    return rule


def _matmul(g: GraphEmitter, op: Op) -> Value:
    # To GE, a product of int8 is a quantised one, with a result of int32.
    if op.result.dtype.itemsize == 1:
        return _by_way_of(g, op, dtypes.INT32)
    name = "MatMulV2" if len(op.result.shape) == 2 else "BatchMatMulV2"
    return g.node(name, op.operands, op.result.type)


def _argsort(g: GraphEmitter, op: Op) -> Value:
    (x,) = op.operands
    x = g.convert(x, dtypes.INT32) if x.dtype == dtypes.BOOL else x
    _, order = g.nodes("Sort", [x], [x.type, TensorType(x.shape, dtypes.INT32)], stable=True)
    return g.convert(order, dtypes.INT64)


def _fft(g: GraphEmitter, op: Op) -> Value:
    kind, size = op.attrs["kind"], op.attrs["size"]
    length = [g.lengths([size])] if kind.endswith("rfft") else []
    result = g.node(kind.upper(), [*op.operands, *length], op.result.type)
    exponent = {"backward": 0, "ortho": 0.5, "forward": 1}[op.attrs["norm"]]
    factor = size ** (exponent if kind.startswith("i") else -exponent)
    return g.emit(p.multiply, result, g.scalar(factor, result.dtype)) if exponent else result


def _direct(name: str) -> Rule:
    return lambda g, op: g.nodes(name, op.operands, [result.type for result in op.results])


def _slogdet(g: GraphEmitter, op: Op) -> Sequence[Value]:
    sign, size = g.nodes("LogMatrixDeterminant", op.operands, [op.results[0].type] * 2)
    return sign, g.convert(size, op.results[1].dtype)


def _eigh(g: GraphEmitter, op: Op) -> Sequence[Value]:
    (a,) = op.operands
    types = [TensorType(a.shape[:-1], a.dtype), a.type]
    values, vectors = g.nodes("SelfAdjointEig", [a], types)
    return [g.convert(values, op.results[0].dtype), vectors][: len(op.results)]


def _qr(g: GraphEmitter, op: Op) -> Sequence[Value]:
    types = [result.type for result in op.results]
    return g.nodes("Qr", op.operands, types, full_matrices=op.attrs["full"])


def _svd(g: GraphEmitter, op: Op) -> Sequence[Value]:
    (a,), full = op.operands, op.attrs["full"]
    left, values, right = p.svd.infer(a.type, vectors=True, full=full)
    turned = TensorType((*right.shape[:-2], right.shape[-1], right.shape[-2]), a.dtype)
    types = [TensorType(values.shape, a.dtype), left, turned]
    sigma, u, v = g.nodes("Svd", [a], types, full_matrices=full)
    sigma = g.convert(sigma, values.dtype)
    v = g.emit(p.conjugate, v) if a.dtype in dtypes.COMPLEXES else v
    adjoint = g.transpose(v, (*range(a.type.ndim - 2), -1, -2))
    return [u, sigma, adjoint] if op.attrs["vectors"] else [sigma]


RULES: dict[Primitive, Rule] = {
    **dict.fromkeys(_OPERATORS, _plain),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    p.convert: _convert,
    p.bitcast: lambda g, op: g.node("Bitcast", op.operands, op.result.type, type=op.result.dtype),
    p.imag: lambda g, op: g.node("Imag", op.operands, op.result.type, Tout=op.result.dtype),
    p.scale: lambda g, op: g.node("MulNoNan", op.operands[::-1], op.result.type),
    p.exp2: lambda g, op: g.emit(p.power, g.scalar(2, op.result.dtype), *op.operands),
    p.log2: _logarithm(2),
    p.log10: _logarithm(10),
    p.cbrt: _composed(_cube_root),
    p.hypot: _composed(_hypot),
    p.signbit: _signbit,
    p.copysign: _copysign,
    p.argmax: _along_axis("ArgMaxV2"),
    p.argmin: _along_axis("ArgMin"),
    p.cumsum: _along_axis("Cumsum"),
    p.cumprod: _along_axis("Cumprod"),
    p.matmul: _matmul,
    p.argsort: _argsort,
    p.fft: _fft,
    p.cholesky: _direct("Cholesky"),
    p.det: _direct("MatrixDeterminant"),
    p.solve: _direct("MatrixSolve"),
    p.slogdet: _slogdet,
    p.eigh: _eigh,
    p.qr: _qr,
    p.svd: _svd,
}
