"""Reads a value as arithmetic, however its factors are ordered and grouped."""

import math
from dataclasses import dataclass, field

import numpy as np

from lamina import primitives
from lamina.compiler.simplify.emitter import made_by, number_of
from lamina.ir import Primitive, Shape, Value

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


def divided(value: Value) -> tuple[Value, int] | None:
    """The dividend and the count, if the value is divided by a count or scaled by its inverse."""
    pair = operands_of(value, primitives.divide)
    if pair and pair[0].shape == value.shape:
        count = number_of(pair[1])
        return (pair[0], int(count)) if count and float(count).is_integer() else None
    scaled = with_number(value, primitives.multiply)
    if scaled is None or not 2**-62 < scaled[1] <= 1:
        return None
    count = round(1 / scaled[1])
    return (scaled[0], count) if np.array(1 / count, value.dtype).item() == scaled[1] else None


def unreshaped(value: Value) -> Value:
    """The same elements in the same order, before any reshape."""
    return (operands_of(value, primitives.reshape) or (value,))[0]


def _lines_up(value: Value, whole: Value, axes: Shape) -> bool:
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(whole.shape))
    return (1,) * (len(kept) - len(value.shape)) + value.shape == kept


def reduced(value: Value, reduction: Primitive) -> tuple[Value, Shape] | None:
    """What was reduced and over which axes, if the result broadcasts back along those."""
    op = made_by(unreshaped(value), reduction)
    if op is None or not _lines_up(value, op.operands[0], op.attrs["axes"]):
        return None
    return op.operands[0], op.attrs["axes"]


def averaged(value: Value) -> tuple[Value, Shape] | None:
    """Like `reduced`, for a mean."""
    quotient = divided(unreshaped(value))
    op = made_by(unreshaped(quotient[0]), primitives.reduce_sum) if quotient else None
    if quotient is None or op is None:
        return None
    (x,), axes = op.operands, op.attrs["axes"]
    is_mean = quotient[1] == math.prod(x.shape[axis] for axis in axes)
    return (x, axes) if is_mean and _lines_up(value, x, axes) else None


def channel_vector(value: Value, x: Value) -> Value | None:
    """The vector behind a value that has one number for each place on axis 1 of x."""
    vector, others = unreshaped(value), (0, *range(2, len(x.shape)))
    fits = len(x.shape) > 1 and vector.shape == x.shape[1:2] and _lines_up(value, x, others)
    return vector if fits else None
