"""Programs that overwrite their arguments and loop state, compiled against NumPy.

The planner writes results over dying operands, and fusion reorders loads and stores. These look for
a read that comes too late. Integers make every result exact.
"""

import math
import random

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lamina as lm
import lamina.numpy as np

SHAPES = [(7,), (33,), (9, 9), (3, 4, 5), (6, 1), (130, 130), (70, 1100), (2100, 37), (2, 3) * 3]


def check(function, *arrays):
    """`function(xp, *arrays)` gives NumPy's results, and leaves NumPy's values in its arguments."""
    tensors, copies = [lm.Tensor(x) for x in arrays], [x.copy() for x in arrays]
    found = lm.jit(lambda *arguments: function(np, *arguments))(*tensors)
    expected = function(numpy, *copies)
    for actual, wanted in zip([*found, *tensors], [*expected, *copies], strict=True):
        numpy.testing.assert_array_equal(actual.asnumpy(), wanted)


def second_store_reads_the_first(xp, a, b):
    doubled = a * 2
    total = b + doubled * a
    a[...], b[...] = doubled, total
    return []


def sum_before_the_write(xp, a, b):
    total = a.sum()
    a[...] = tripled = a * 3
    return [tripled + total]


def chained_gathers(xp, a, b):
    x, y = a % len(a), b % len(b)
    for _ in range(40):
        x, y = y, y[x]
    b[...] = y
    return []


@pytest.mark.parametrize("size", [2, 50, 100_003])
@pytest.mark.parametrize(
    "function", [second_store_reads_the_first, sum_before_the_write, chained_gathers]
)
def test_known_hazards(function, size):
    check(function, *numpy.random.default_rng(0).integers(1, 99, (2, size)))


def expression(choose, shape, depth):
    """A random function of the namespace, four arrays of `shape` and a run-time integer."""
    if depth == 0:
        which = choose.randrange(4)
        return lambda xp, arrays, i: arrays[which]
    axis, shift = choose.randrange(len(shape)), choose.randint(-3, 3)
    order, before = choose.sample(range(len(shape)), len(shape)), (slice(None),) * axis
    square = len(shape) > 1 and shape[-1] == shape[-2]
    combine = choose.choice(
        [
            *[lambda xp, x, y, i: x + y, lambda xp, x, y, i: x * y - 1] * 2,
            lambda xp, x, y, i: xp.roll(x, shift, axis) + y,
            lambda xp, x, y, i: xp.flip(x, axis),
            lambda xp, x, y, i: x + y.sum(axis, keepdims=True),
            lambda xp, x, y, i: x - y.max(),
            lambda xp, x, y, i: xp.cumsum(x, axis),
            lambda xp, x, y, i: xp.transpose(x, order).reshape(shape),
            lambda xp, x, y, i: x[(*before, (xp.arange(shape[axis]) * 3 + i) % shape[axis])],
            lambda xp, x, y, i: x @ y if square else xp.where(x > y, x, 3),
            lambda xp, x, y, i: xp.sort(x, axis),
        ]
    )
    left, right = (expression(choose, shape, choose.randrange(depth)) for _ in range(2))
    return lambda xp, arrays, i: combine(xp, left(xp, arrays, i), right(xp, arrays, i), i)


def statement(choose, shape, depth):
    """A random write to the arrays, or a loop or branch of such."""
    first, second = (expression(choose, shape, choose.randint(0, 2)) for _ in range(2))
    (one, other), axis = choose.sample(range(4), 2), choose.randrange(len(shape))
    before = (slice(None),) * axis
    head, tail = choose.sample([(*before, slice(1, None)), (*before, slice(-1))], 2)
    inner = [statement(choose, shape, depth - 1) for _ in range(2 if depth else 0)]

    def both(xp, arrays, i):
        value = first(xp, arrays, i).copy()
        arrays[other][...], arrays[one][...] = second(xp, arrays, i) + value, value

    def swap(xp, arrays, i):
        arrays[one][...], arrays[other][...] = arrays[other].copy(), arrays[one].copy()

    def shifted(xp, arrays, i):
        arrays[one][head] += first(xp, arrays, i)[tail]

    def row(xp, arrays, i):
        arrays[one][(*before, i % shape[axis])] = first(xp, arrays, i)[(*before, 0)]

    def loop(xp, arrays, i):
        while i < 3:
            for each in inner:
                each(xp, arrays, i)
            i = i + 1

    def branch(xp, arrays, i):
        if i % 2 == 0:
            inner[0](xp, arrays, i)
        inner[1](xp, arrays, i)

    return choose.choice([both, both, swap, shifted, row, *[loop, branch] * depth])


@settings(max_examples=60)
@given(st.integers(0, 2**32 - 1))
def test_random_writes(seed):
    choose = random.Random(seed)
    shape = choose.choice(SHAPES)
    statements = [statement(choose, shape, 2) for _ in range(choose.randint(1, 3))]
    copied, result = [choose.random() < 0.3 for _ in range(4)], expression(choose, shape, 2)

    def function(xp, i, *given):
        arrays = [x.copy() if copy else x for x, copy in zip(given, copied, strict=True)]
        for each in statements:
            each(xp, arrays, i)
        return [result(xp, arrays, i) + 0, *arrays]

    data = numpy.random.default_rng(seed).integers(0, 9, 4 * math.prod(shape))
    check(function, numpy.array(seed % 4), *data.reshape(4, *shape))


def test_an_argument_that_both_branches_update_is_not_copied():
    def update(x, flag):
        x[...] = lm.cond(flag, lambda: x * 2, lambda: x + 1)

    x = np.ones(1000)
    program = lm.compile(update, x, np.array(True))
    for flag in (True, False, True):
        program(x, np.array(flag))
    assert x.tolist() == [6] * 1000
    assert "lamina.copy" not in str(program.stages["planned"])
