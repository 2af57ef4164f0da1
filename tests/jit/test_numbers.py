"""Floats that are run-time values keep Python's meaning."""

import numpy as np
import pytest

import lamina as lm
from lamina import Tensor, nn

X = Tensor([1.0, 2.0, 3.0])


def in_a_branch(x, r):
    if x.sum() > 0:
        x = x * (1 / (r - 1))
    return x


def caught(x, r):
    try:
        return x * (1 / r)
    except ZeroDivisionError:
        return -x


def outcome(function, *args):
    try:
        return np.asarray(function(*args))
    except ZeroDivisionError:
        return np.asarray(-12345)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, r: x * (1 / r),
        lambda x, r: x * (7 // r + 7 % r),
        lambda x, r: x * r**-1,
        lambda x, r: x * r**0.5,
        lambda x, r: x * (-2) ** (r / 2),
        lambda x, r: x * (1 / r if r else 2.0),
        in_a_branch,
        lm.grad(in_a_branch),
        caught,
    ],
)
def test_division_and_powers_are_pythons(f):
    compiled = lm.jit(f)
    for r in (2.0, 3.0, 0.0, 1.0, -4.0, 5.0):
        for x in (X, -X):
            got, expected = outcome(compiled, x, r), outcome(f, x, r)
            assert got.dtype == expected.dtype
            np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, r: x * (1 / r + r**0.5),
        in_a_branch,
        lambda x, r: x[: int(3 * r)] * r,
        lambda x, r: x[: round(3 * r)] * r,
        lambda x, r: x - r * x if r else x,
        lambda x, r: x * divmod(r, 0.25)[1] * r.real,
    ],
)
def test_floats_that_give_the_same_facts_share_a_program(f):
    compiled = lm.jit(f)
    for r in (0.4, 0.41, 0.45):
        np.testing.assert_allclose(compiled(X, r), f(X, r), rtol=1e-6)
    assert lm.recompile_reasons(compiled) == []


def test_a_counter_in_a_dict_becomes_a_run_time_value():
    counts = {"steps": 0}

    @lm.jit
    def f(x):
        counts["steps"] += 1
        return x * 2 ** (3 - counts["steps"])

    assert [f(X)[0].item() for _ in range(7)] == [4, 2, 1, 0.5, 0.25, 0.125, 0.0625]
    assert counts == {"steps": 7}
    assert len(lm.recompile_reasons(f)) == 2


class Counting(nn.Cell):
    calls = 0

    def construct(self, x):
        self.calls += 1
        return (x * self.calls).sum()


@pytest.mark.parametrize("compose", [lambda f: lm.jit(lm.grad(f)), lambda f: lm.grad(lm.jit(f))])
def test_a_counter_under_a_derivative_stays_a_python_int(compose):
    cell = Counting()
    gradient = compose(cell)
    assert [gradient(X)[0].item() for _ in range(4)] == [1, 2, 3, 4]
    assert type(cell.calls) is int
