"""Recognises activation functions."""

import math

from lamina import primitives
from lamina.compiler.simplify.emitter import number_of
from lamina.formats.patterns.records import Clip, Gelu, LeakyRelu, LogSoftmax, Relu, Softmax
from lamina.formats.patterns.terms import (
    both_orders,
    is_product,
    operands_of,
    product_of,
    reduced,
    with_number,
)
from lamina.ir import Op, Shape, Value

_GELU_CUBIC = 0.044715


def _shifted(value: Value, summed: tuple[Value, Shape] | None) -> tuple[Value, int] | None:
    """x and the axis, if the value is x - max(x), and what is summed is its exponential."""
    pair = operands_of(value, primitives.subtract)
    if not pair or summed is None or operands_of(summed[0], primitives.exp) != (value,):
        return None
    axes = summed[1]
    is_peak = reduced(pair[1], primitives.reduce_max) == (pair[0], axes)
    return (pair[0], axes[0]) if is_peak and len(axes) == 1 else None


def softmax(op: Op) -> Softmax | None:
    """Only the form that takes the maximum off first: the other overflows where this does not."""
    power = operands_of(op.operands[0], primitives.exp)
    found = _shifted(power[0], reduced(op.operands[1], primitives.reduce_sum)) if power else None
    return Softmax(op, *found) if found else None


def _is_one_less(value: Value, other: Value) -> bool:
    pair = operands_of(value, primitives.subtract)
    return bool(pair) and pair[0] is other and number_of(pair[1]) == 1


def _careful_sum(value: Value) -> tuple[Value, Shape] | None:
    """The terms and axes, if the value is the logarithm of their sum as the ONNX reader takes it.

    That counts the terms that are 1 apart from the rest, and so can use log1p.
    """
    if not (choice := _choice(value)) or number_of(choice[0]) != 0:
        return None
    _, count, near_one, plain = choice
    rest, excess = operands_of(plain, primitives.log), operands_of(near_one, primitives.log1p)
    parts = operands_of(excess[0], primitives.add) if excess else ()
    if not rest or parts[:1] != rest or not _is_one_less(parts[1], count):
        return None
    ones, others = (reduced(each, primitives.reduce_sum) for each in (count, *rest))
    picked = operands_of(others[0], primitives.select) if others else ()
    if not (ones and others and picked) or ones[1] != others[1]:
        return None
    is_one, lessened, terms = picked
    counts_ones = operands_of(ones[0], primitives.convert) == (is_one,)
    fits = with_number(is_one, primitives.equal) == (terms, 1) and _is_one_less(lessened, terms)
    return (terms, ones[1]) if counts_ones and fits else None


def log_softmax(op: Op) -> LogSoftmax | None:
    """shifted - log(sum(exp(shifted)))"""
    total = operands_of(op.operands[1], primitives.log)
    summed = reduced(total[0], primitives.reduce_sum) if total else _careful_sum(op.operands[1])
    found = _shifted(op.operands[0], summed)
    return LogSoftmax(op, *found) if found else None


def _choice(value: Value) -> tuple[Value, ...]:
    """(a, b, chosen, other), if the value is `chosen if a < b else other`, or that with <=."""
    choice = operands_of(value, primitives.select)
    if not choice:
        return ()
    pair = operands_of(choice[0], primitives.less) or operands_of(choice[0], primitives.less_equal)
    return (*pair, *choice[1:]) if pair else ()


def _bounded(value: Value, is_below: bool) -> tuple[Value, float] | None:
    """x and the bound, if the value is x held above or below a number, and NaN gets through."""
    extreme = with_number(value, primitives.maximum if is_below else primitives.minimum)
    if extreme or not (choice := _choice(value)):
        return extreme
    x, bound = choice[:2] if is_below else choice[1::-1]
    number = number_of(bound)
    is_bound = number is not None and number_of(choice[2]) == number
    return (x, number) if is_bound and choice[3] is x else None


def relu(op: Op) -> Relu | None:
    """Not `where(x > 0, x, 0)`, which turns NaN into 0."""
    found = _bounded(op.result, is_below=True)
    return Relu(op, found[0]) if found and found[1] == 0 else None


def clip(op: Op) -> Clip | None:
    """Two bounds in either order, or as `hardtanh` tests them: both on x itself."""
    for is_below in (True, False):
        outer = _bounded(op.result, is_below)
        inner = _bounded(outer[0], not is_below) if outer else None
        if outer and inner:
            low, high = (outer[1], inner[1]) if is_below else (inner[1], outer[1])
            return Clip(op, inner[0], low, high) if low <= high else None
    choice = _choice(op.result)
    inner = _bounded(choice[3], is_below=False) if choice else None
    if inner is None or choice[0] is not inner[0]:
        return None
    bound = number_of(choice[1])
    fits = bound is not None and bound == number_of(choice[2]) and bound <= inner[1]
    return Clip(op, inner[0], bound, inner[1]) if fits else None


def leaky_relu(op: Op) -> LeakyRelu | None:
    """A choice by the sign of x, between x and a multiple of it."""
    if not (choice := _choice(op.result)):
        return None
    left, right, chosen, other = choice
    for zero, x, above, below in ((left, right, chosen, other), (right, left, other, chosen)):
        scaled = with_number(below, primitives.multiply)
        if number_of(zero) == 0 and above is x and scaled and scaled[0] is x:
            return LeakyRelu(op, x, scaled[1])
    return None


def gelu(op: Op) -> Gelu | None:
    """x * (1 + curve) / 2, with the factors in any order. (1 + tanh(u)) / 2 is sigmoid(2 u)."""
    for factor in product_of(op.result).above:
        x = _argument_of_cubic(operands_of(factor, primitives.logistic), 2)
        if x and is_product(op.result, 1, x, factor):
            return Gelu(op, x, is_tanh=True)
        step = with_number(factor, primitives.add)
        if step is None or step[1] != 1:
            continue
        tanh = operands_of(step[0], primitives.tanh)
        erf = operands_of(step[0], primitives.erf)
        x = _unscaled(erf, math.sqrt(0.5)) or _argument_of_cubic(tanh, 1)
        if x and is_product(op.result, 0.5, x, factor):
            return Gelu(op, x, bool(tanh))
    return None


def _unscaled(values: tuple[Value, ...], coefficient: float) -> Value | None:
    candidates = [x for value in values if value.op for x in value.op.operands]
    return next((x for x in candidates if is_product(values[0], coefficient, x)), None)


def _argument_of_cubic(values: tuple[Value, ...], multiple: int) -> Value | None:
    cubic = _unscaled(values, multiple * math.sqrt(2 / math.pi))
    pairs = both_orders(cubic, primitives.add) if cubic else []
    return next((x for x, cube in pairs if is_product(cube, _GELU_CUBIC, x, x, x)), None)
