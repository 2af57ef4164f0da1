"""Graphs of any size, in the shapes that tend to make a pass quadratic."""

import numpy as np

from lamina import primitives as p
from lamina.ir import Function, Region, TensorType, dtypes
from lamina.source import Location

SQUARE = TensorType((4, 4), dtypes.FLOAT32)


def _emit(region, primitive, *operands, **attrs):
    return region.append(primitive, operands, attrs, Location("model.py", len(region.ops))).result


def chain(body, x, size):
    for step in range(size // 2):
        x = _emit(body, p.tanh, _emit(body, p.matmul if step % 8 == 0 else p.add, x, x))
    return [x]


def _branches(body, x, count):
    constants = [_emit(body, p.constant, value=np.array(n + 2, np.float32)) for n in range(count)]
    return [_emit(body, p.multiply, x, constant) for constant in constants]


def fan_out(body, x, size):
    return _branches(body, _emit(body, p.tanh, x), size // 2)


def fan_in(body, x, size):
    return [_emit(body, p.concatenate, *fan_out(body, x, size), axis=0)]


def long_lives(body, x, size):
    """As in a backward pass, the first value is used last."""
    values = [x]
    for _ in range(size // 2):
        values.append(_emit(body, p.tanh, values[-1]))
    for value in reversed(values):
        x = _emit(body, p.multiply, x, value)
    return [x]


def named_chain(body, x, size):
    results = chain(body, x, size)
    for number, op in enumerate(body.ops):
        op.result.name = f"layer{number}"
    return results


def views(body, x, size):
    for _ in range(size // 2):
        turned = _emit(body, p.transpose, x, permutation=(1, 0))
        x = _emit(body, p.slice, turned, starts=(3, 0), sizes=(4, 4), steps=(-1, 1))
    return [x]


def _step():
    region = Region()
    region.results = [_emit(region, p.tanh, region.add_argument(SQUARE))]
    return region


def calls(body, x, size):
    for _ in range(size // 2):
        x = _emit(body, p.call, x, callee=Function("layer", _step()))
    return [x]


def branches(body, x, size):
    total = _emit(body, p.reduce_sum, x, axes=(0, 1), keepdims=False)
    flag = _emit(body, p.less, total, _emit(body, p.tanh, total))
    for _ in range(size // 3):
        x = _emit(body, p.cond, flag, x, regions=(_step(), _step()))
    return [x]


def host_round_trips(body, x, size):
    for _ in range(size // 2):
        x = _emit(body, p.convert, _emit(body, p.argsort, x), dtype=dtypes.FLOAT32)
    return [x]


SHAPES = [chain, fan_out, fan_in, long_lives, named_chain, views, calls, branches, host_round_trips]


def large_program(shape, size):
    """A function of one 4 x 4 matrix, with about `size` ops."""
    body = Region()
    body.results = shape(body, body.add_argument(SQUARE), size)
    return Function(shape.__name__, body)
