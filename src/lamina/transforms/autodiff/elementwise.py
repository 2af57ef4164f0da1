"""Derivatives of elementwise primitives.

A row has one entry for each operand. An entry takes a change `t`, the operands and the result `y`,
and multiplies `t` by that operand's partial derivative. That serves both modes: `t` is the
operand's tangent, or the result's cotangent.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from lamina import primitives as p
from lamina.core.dispatch import Raw, type_of
from lamina.core.promotion import convert
from lamina.ir import DType, Primitive, TensorType, dtypes
from lamina.transforms import raw_ops
from lamina.transforms.autodiff.terms import Term, call, scale, where

Row: TypeAlias = tuple[Callable[..., Term] | None, ...]


def _same(t: Term, *_: Term) -> Term:
    return t


def _negated(t: Term, *_: Term) -> Term:
    return -t


def _sqrt(x: Term) -> Term:
    return call(p.sqrt, x)


def _conjugate(x: Term) -> Term:
    return call(p.conjugate, x) if x.dtype in dtypes.COMPLEXES else x


def _nonzero(x: Term) -> Term:
    return where(x.equals(0), 1, x)


def _unless_beaten(t: Term, beaten: Term, a: Term, b: Term) -> Term:
    """An operand's share of a maximum or minimum: nothing, half in a tie, or all."""
    return where(beaten, 0, where(a.equals(b), t * 0.5, t))


def _scale_both_ways(t: Term, factor: Term) -> Term:
    """`t * factor`, but zero wherever either is. Only NaN is replaced, so derivatives stay."""
    product = scale(t, factor)
    lost = call(p.bitwise_and, factor.equals(0), call(p.not_equal, product, product))
    return where(lost, 0, product)


def _angle(t: Term, side: Term, a: Term, b: Term) -> Term:
    radius = _nonzero(call(p.hypot, a, b))
    return scale(t, side / radius / radius)


def _arcsinh(t: Term, x: Term, y: Term) -> Term:
    root = _sqrt(x * x + 1) if x.dtype in dtypes.COMPLEXES else call(p.hypot, x, 1)
    return scale(t, 1 / root)


def _direction(t: Term, x: Term, y: Term) -> Term:
    """The change of x / |x| for complex x."""
    size = Term(call(p.absolute, x).raw, x.dtype)
    return where(x.equals(0), 0, scale(t - scale(_conjugate(t), y * y), 0.5 / _nonzero(size)))


def _copysign(t: Term, a: Term, b: Term, y: Term) -> Term:
    return scale(t, call(p.sign, a) * call(p.sign, y))


def _power_base(t: Term, a: Term, b: Term, y: Term) -> Term:
    lowered = call(p.power, a, b - 1)
    return scale(t, call(p.scale, b, lowered))


ROWS: dict[Primitive, Row] = {
    p.exp: (lambda t, x, y: scale(t, y),),
    p.exp2: (lambda t, x, y: scale(t, y * math.log(2)),),
    p.expm1: (lambda t, x, y: scale(t, call(p.exp, x)),),
    p.log: (lambda t, x, y: scale(t, 1 / x),),
    p.log2: (lambda t, x, y: scale(t, (1 / math.log(2)) / x),),
    p.log10: (lambda t, x, y: scale(t, (1 / math.log(10)) / x),),
    p.log1p: (lambda t, x, y: scale(t, 1 / (x + 1)),),
    p.sqrt: (lambda t, x, y: scale(t, 0.5 / y),),
    p.cbrt: (lambda t, x, y: scale(t, (1 / 3) / (y * y)),),
    p.sin: (lambda t, x, y: scale(t, call(p.cos, x)),),
    p.cos: (lambda t, x, y: scale(t, -call(p.sin, x)),),
    p.tan: (lambda t, x, y: scale(t, y * y + 1),),
    p.arcsin: (lambda t, x, y: scale(t, 1 / _sqrt((1 - x) * (1 + x))),),
    p.arccos: (lambda t, x, y: scale(t, -1 / _sqrt((1 - x) * (1 + x))),),
    p.arctan: (lambda t, x, y: scale(t, 1 / (x * x + 1)),),
    p.sinh: (lambda t, x, y: scale(t, call(p.cosh, x)),),
    p.cosh: (lambda t, x, y: scale(t, call(p.sinh, x)),),
    p.tanh: (lambda t, x, y: scale(t, 1 - y * y),),
    p.arcsinh: (_arcsinh,),
    p.arccosh: (lambda t, x, y: scale(t, 1 / (_sqrt(x - 1) * _sqrt(x + 1))),),
    p.arctanh: (lambda t, x, y: scale(t, 1 / ((1 - x) * (1 + x))),),
    p.erf: (lambda t, x, y: scale(t, call(p.exp, -(x * x)) * (2 / math.sqrt(math.pi))),),
    p.logistic: (lambda t, x, y: scale(t, y * (1 - y)),),
    p.negative: (_negated,),
    p.absolute: (lambda t, x, y: scale(t, _conjugate(call(p.sign, x))),),
    p.sign: (_direction,),
    p.conjugate: (lambda t, *_: _conjugate(t),),
    p.imag: (lambda t, x, y: t * -1j,),
    p.convert: (_same,),
    p.add: (_same, _same),
    p.subtract: (_same, _negated),
    p.multiply: (lambda t, a, b, y: scale(t, b), lambda t, a, b, y: scale(t, a)),
    p.scale: (lambda t, a, b, y: scale(t, b), lambda t, a, b, y: _scale_both_ways(t, a)),
    # The reciprocal has the divisor's shape, which is often much the smaller.
    p.divide: (lambda t, a, b, y: scale(t, 1 / b), lambda t, a, b, y: scale(t, y * -(1 / b))),
    p.remainder: (_same, lambda t, a, b, y: scale(t, -call(p.floor_divide, a, b))),
    p.fmod: (_same, lambda t, a, b, y: scale(t, call(p.rint, (y - a) / b))),
    p.power: (_power_base, lambda t, a, b, y: scale(t, y * call(p.log, _nonzero(a)))),
    p.maximum: (
        lambda t, a, b, y: _unless_beaten(t, a < b, a, b),
        lambda t, a, b, y: _unless_beaten(t, b < a, a, b),
    ),
    p.minimum: (
        lambda t, a, b, y: _unless_beaten(t, b < a, a, b),
        lambda t, a, b, y: _unless_beaten(t, a < b, a, b),
    ),
    p.arctan2: (lambda t, a, b, y: _angle(t, b, a, b), lambda t, a, b, y: _angle(t, -a, a, b)),
    p.hypot: (
        lambda t, a, b, y: scale(t, a / _nonzero(y)),
        lambda t, a, b, y: scale(t, b / _nonzero(y)),
    ),
    p.copysign: (_copysign, None),
    p.nextafter: (_same, None),
    p.select: (None, lambda t, c, *_: where(c, t, 0), lambda t, c, *_: where(c, 0, t)),
}

# The one partial derivative that is not its own transpose.
_REVERSE_ROWS: dict[Primitive, Row] = {
    p.sign: (lambda t, x, y: _direction(t, x, _conjugate(y)),),
}
# These round nothing, so half types need not be widened.
_EXACT = frozenset({p.add, p.subtract, p.negative, p.convert, p.conjugate, p.select})
# For the common rows, which of the operands and the result each entry reads. Reverse mode keeps
# only those until the backward pass.
_READS: dict[Primitive, tuple[tuple[int, ...], ...]] = {
    **dict.fromkeys((p.negative, p.convert, p.conjugate), ((),)),
    **dict.fromkeys((p.exp, p.sqrt, p.tanh, p.logistic), ((1,),)),
    **dict.fromkeys((p.add, p.subtract), ((), ())),
    **dict.fromkeys((p.multiply, p.scale), ((1,), (0,))),
    p.divide: ((1,), (1, 2)),
    p.select: ((), (0,), (0,)),
}


def row_of(primitive: Primitive, dtype: DType) -> Row:
    """The partial derivatives for operands of `dtype`; None for one that is zero."""
    if primitive is p.sign and dtype not in dtypes.COMPLEXES:
        return (None,)
    return ROWS[primitive]


def _term(primitive: Primitive, raw: Raw) -> Term:
    return Term(raw, None if primitive in _EXACT else dtypes.accumulator(raw.dtype))


def tangent(
    primitive: Primitive, tangents: Sequence["Raw | None"], operands: Sequence[Raw], result: Raw
) -> "Raw | None":
    """The result's tangent."""
    terms = [_term(primitive, raw) for raw in (*operands, result)]
    total = None
    for entry, change in zip(row_of(primitive, operands[0].dtype), tangents, strict=True):
        if entry is not None and change is not None:
            total = raw_ops.add(total, entry(_term(primitive, change), *terms).raw)
    return None if total is None else raw_ops.broadcast(convert(total, result.dtype), result.shape)


def _fitted(cotangent: Raw, operand: TensorType) -> Raw:
    return convert(raw_ops.unbroadcast(cotangent, operand.shape), operand.dtype)


def pullback(
    primitive: Primitive, wanted: Sequence[bool], operands: Sequence[Raw], result: Raw
) -> Callable[..., list["Raw | None"]]:
    """The function from the result's cotangent to those of the `wanted` operands."""
    row = _REVERSE_ROWS.get(primitive) or ROWS[primitive]
    types = [type_of(operand) for operand in operands]
    kept: list[Raw | None] = [*operands, result]
    if primitive in _READS:
        read = {at for places in raw_ops.pick(_READS[primitive], wanted) for at in places}
        kept = [raw if at in read else None for at, raw in enumerate(kept)]

    def pull(cotangent: Raw) -> list["Raw | None"]:
        if types[-1].dtype in dtypes.COMPLEXES:
            cotangent = convert(cotangent, types[-1].dtype)
        change = _term(primitive, cotangent)
        terms = [None if raw is None else _term(primitive, raw) for raw in kept]
        return [
            _fitted(entry(change, *terms).raw, type) if want and entry else None
            for entry, want, type in zip(row, wanted, types, strict=True)
        ]

    return pull
