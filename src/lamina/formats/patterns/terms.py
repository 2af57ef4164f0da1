"""Reads a value as arithmetic, however its factors are ordered and grouped."""

import math
from dataclasses import dataclass, field

import numpy as np

from lamina import primitives
from lamina.compiler.simplify.emitter import made_by, number_of
from lamina.ir import Op, Primitive, Shape, Value

# No layer's formula nests its products deeper.
_DEEPEST_PRODUCT = 4


def operands_of(value: Value, primitive: Primitive) -> tuple[Value, ...]:
    """What the primitive made the value from; nothing, if another made it."""
    op = made_by(value, primitive)
    return op.operands if op else ()


def both_orders(value: Value, primitive: Primitive) -> list[tuple[Value, ...]]:
    """The operands of a commutative primitive, each way round."""
    pair = operands_of(value, primitive)
    return [pair, pair[::-1]] if pair else []


def with_number(value: Value, primitive: Primitive) -> tuple[Value, float] | None:
    """The other operand and the number, if a commutative primitive takes a number."""
    for other, constant in both_orders(value, primitive):
        if (number := number_of(constant)) is not None and other.shape == value.shape:
            return other, number
    return None


def is_close(number: float, wanted: float) -> bool:
    """Equal but for the digits that float32 loses."""
    return math.isclose(number, wanted, rel_tol=3e-7)


@dataclass
class Product:
    """coefficient * above[0] * ... / (below[0] * ...)"""

    coefficient: float = 1.0
    above: list[Value] = field(default_factory=list)
    below: list[Value] = field(default_factory=list)


def product_of(value: Value, whole: Value | None = None, depth: int = _DEEPEST_PRODUCT) -> Product:
    """The value's factors. `whole` is not taken apart."""
    if number := number_of(value):
        return Product(number)
    op = value.op
    if op is None or value is whole or not depth:
        return Product(above=[value])
    if op.primitive is primitives.power and number_of(op.operands[1]) in (2, 3):
        return Product(above=[op.operands[0]] * int(number_of(op.operands[1])))
    if op.primitive not in (primitives.multiply, primitives.divide):
        return Product(above=[value])
    left, right = (product_of(operand, whole, depth - 1) for operand in op.operands)
    if op.primitive is primitives.divide and right.coefficient:
        right = Product(1 / right.coefficient, right.below, right.above)
    return Product(
        left.coefficient * right.coefficient, left.above + right.above, left.below + right.below
    )


def is_product(value: Value, coefficient: float, *factors: Value) -> bool:
    """Whether the value is this number times these factors. Only the first may be a product."""
    found = product_of(value, factors[0])
    same = sorted(map(id, found.above)) == sorted(map(id, factors))
    return same and not found.below and is_close(found.coefficient, coefficient)


def dividend_of(value: Value) -> Value | None:
    """What the value is a fixed fraction of."""
    pair, scaled = operands_of(value, primitives.divide), with_number(value, primitives.multiply)
    if pair and pair[0].shape == value.shape and number_of(pair[1]):
        return pair[0]
    return scaled[0] if scaled else None


def divides_by(value: Value, count: int) -> bool:
    """Whether that fraction is one in `count`, as nearly as the dtype can say."""
    pair, scaled = operands_of(value, primitives.divide), with_number(value, primitives.multiply)
    found, wanted = (scaled[1], 1 / count) if scaled else (number_of(pair[1]), count)
    with np.errstate(over="ignore"):
        return bool(0 < found < math.inf and np.array(wanted, value.dtype).item() == found)


def summed_for_mean(value: Value) -> Op | None:
    """The sum, if the value is that over the number of its terms."""
    dividend = dividend_of(value)
    total = made_by(unreshaped(dividend), primitives.reduce_sum) if dividend else None
    if total is None:
        return None
    count = total.operands[0].type.size // total.result.type.size
    return total if divides_by(value, count) else None


def unreshaped(value: Value) -> Value:
    """The same elements in the same order, before any reshape."""
    return (operands_of(value, primitives.reshape) or (value,))[0]


def _lines_up(value: Value, whole: Value, axes: Shape) -> bool:
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(whole.shape))
    return (1,) * (len(kept) - len(value.shape)) + value.shape == kept


def _lined_up(value: Value, reduction: Op | None) -> tuple[Value, Shape] | None:
    if reduction is None or not _lines_up(value, reduction.operands[0], reduction.attrs["axes"]):
        return None
    return reduction.operands[0], reduction.attrs["axes"]


def reduced(value: Value, reduction: Primitive) -> tuple[Value, Shape] | None:
    """What was reduced and over which axes, if the result broadcasts back along those."""
    return _lined_up(value, made_by(unreshaped(value), reduction))


def averaged(value: Value) -> tuple[Value, Shape] | None:
    """Like `reduced`, for a mean."""
    return _lined_up(value, summed_for_mean(unreshaped(value)))


def channel_vector(value: Value, x: Value) -> Value | None:
    """The vector behind a value that has one number for each place on axis 1 of x."""
    vector, others = unreshaped(value), (0, *range(2, len(x.shape)))
    fits = len(x.shape) > 1 and vector.shape == x.shape[1:2] and _lines_up(value, x, others)
    return vector if fits else None
