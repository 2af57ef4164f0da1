"""Exceptions, handlers and printing on paths that only a run can tell."""
# ruff: noqa: RET503

import contextlib
import io
import traceback
import warnings

import numpy as np
import pytest
from control_flow.checks import check, floats, line_of, refusal

import lamina as lm
from lamina import nn

SCALARS = 3.1, -2.3, 0.4, 7.7


class TooLargeError(Exception):
    def __init__(self, value):
        super().__init__(f"{value:.2f} is too large")
        self.value = value


def conditional_raise(x):
    if x < 0:
        raise ValueError(f"negative: {x:.1f}, " + "twice is %.1f" % (x * 2))
    if x > 5:
        raise TooLargeError(x)
    return x * x


def assertion(x):
    assert x > 0, "needs a positive number"
    return x * x


def raise_in_a_loop(x):
    turns = 0
    while x < 5:
        x, turns = x + 2, turns + 1
        if turns > 3:
            raise RuntimeError(f"no end after {turns} turns")
    return x * x


def fault_on_one_path(x):
    return {"a": x * x}["b"] if x < 0 else x * 3


def caught(x):
    try:
        y = x * 2
        if x < 0:
            raise ValueError("negative")
        y = y * x
        assert x < 5
        if x < 1:
            raise KeyError("small")
    except ValueError as error:
        y = y * len(error.args[0])
    except AssertionError:
        return -y
    else:
        y = y + 1
    finally:
        x = x * 3
    return y + x


def caught_from_a_loop(x):
    try:
        while x < 5:
            x = x * 1.5 + 1
            if x < -3:
                raise OverflowError
    except OverflowError:
        return x * x
    return x


def caught_in_a_loop(x):
    while x < 5:
        try:
            if x < 0:
                raise ValueError
            x = x * 1.5
        except ValueError:
            x = -x
            continue
        finally:
            x = x + 0.25
        x = x + 1
    return x


def python_exception_in_a_branch(x):
    if x > 1:
        try:
            x = x * {}["missing"]
        except KeyError:
            x = x * x
    return x


def inside_with(x):
    log = []
    with contextlib.ExitStack() as stack:
        stack.callback(log.append, 2)
        if x > 1:
            return x * x
    return x * log[0]


@pytest.mark.parametrize(
    "function",
    [
        *(conditional_raise, assertion, raise_in_a_loop, fault_on_one_path, caught),
        *(caught_from_a_loop, caught_in_a_loop, python_exception_in_a_branch, inside_with),
    ],
)
def test_program(function):
    check(function, *SCALARS)


def test_every_path_raises():
    def function(x):
        if x > 0:
            raise ValueError("positive")
        if x < -1:
            raise KeyError("negative")
        raise IndexError("near zero")

    check(function, 1.0, -2.0, -0.5, mapped=False)


def test_an_exception_keeps_its_line_and_its_attributes():
    with pytest.raises(TooLargeError) as caught:
        lm.jit(conditional_raise)(lm.Tensor(7.0))
    assert caught.value.value.item() == 7
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.name, last.lineno) == ("conditional_raise", line_of(conditional_raise, "TooLarge"))


def test_one_element_of_a_batch_raises():
    with pytest.raises(ValueError, match=r"negative: -2\.0"):
        lm.vmap(conditional_raise)(lm.Tensor([1.0, -2.0]))


def test_a_handler_in_the_caller_is_refused():
    def function(x):
        try:
            return assertion(x)
        except Exception:
            return x

    error = refusal(function, 1.0)
    assert error.location.line == line_of(assertion, "assert x")
    assert "try:" in str(error)


def test_a_handler_cannot_hide_a_refusal():
    def function(x):
        try:
            return x * x.tolist()
        except Exception:
            return x

    assert "tolist" in str(refusal(function, 1.0))


def test_printing(capsys):
    def function(x):
        print("start", {"x": x, "n": 2})
        turns = 0
        while x.sum() < 9:
            x, turns = x * 2, turns + 1
            if turns % 2:
                print(f"turn {turns:>3}: {x} {x[0]:.3f} {x[1]!r}", end=";\n")
            print("%d" % turns, "{:.1f}".format(x.sum()), str(x), sep="|")  # noqa: UP031, UP032
        print("large" if x[0] > 3 else "small", turns > 1)
        return x

    compiled = lm.jit(function)
    for x in floats(1, 0.5), floats(9, 1), floats(0.25, 2):
        function(lm.Tensor(x))
        expected = capsys.readouterr().out
        compiled(lm.Tensor(x))
        assert capsys.readouterr().out == expected
    assert "turn   1: [0.5 4. ] 0.500" in expected
    assert lm.recompile_reasons(compiled) == []


def test_printing_to_a_file_and_under_grad():
    file = io.StringIO()

    def function(x, rate):
        while x < 4:
            print(x, f"{rate}", file=file)
            x = x * 2
        return x

    compiled = lm.jit(lm.grad(function))
    assert [compiled(lm.Tensor(1.0), rate).item() for rate in (0.5, 0.25)] == [4, 4]
    assert file.getvalue() == "1.0 0.5\n2.0 0.5\n1.0 0.25\n2.0 0.25\n"


def test_a_warning_is_given_only_on_its_path():
    @lm.jit
    def function(x):
        if x < 0:
            warnings.warn(f"{x} is negative", stacklevel=1)
        return x

    with warnings.catch_warnings(action="error"):
        function(lm.Tensor(1.0))
    with pytest.warns(UserWarning, match=r"-2\.0 is negative"):
        function(lm.Tensor(-2.0))


def test_run_time_text_cannot_steer_python():
    assert "text depends" in str(refusal(lambda x: {"1.0": x}[f"{x}"], 1.0))


class Sometimes(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = lm.Parameter(np.full((2, 1), 0.25, np.float32))

    def construct(self, x):
        if x.sum() > 0:
            return x @ self.weight


def test_none_on_one_path():
    net = Sometimes()

    def loss(x):
        return ((net(x) - 1) ** 2).mean()

    step = lm.jit(lm.value_and_grad(loss, None, [net.weight]))
    value, (gradient,) = step(lm.Tensor(np.ones((3, 2), np.float32)))
    assert (value.item(), gradient.tolist()) == (0.25, [[-1], [-1]])
    with pytest.raises(TypeError) as caught:
        step(lm.Tensor(-np.ones((3, 2), np.float32)))
    assert "Sometimes.construct is None" in str(caught.value)
    assert f"line {line_of(Sometimes, 'if x.sum()')}" in str(caught.value)


def test_none_after_a_loop_that_did_not_run():
    @lm.jit
    def function(x):
        last = None
        while x < 5:
            last, x = x, x + 2
        return last * 2

    assert function(lm.Tensor(0.0)).item() == 8
    with pytest.raises(TypeError, match=r"last is None for these inputs:\n.*\n +last = None"):
        function(lm.Tensor(6.0))
