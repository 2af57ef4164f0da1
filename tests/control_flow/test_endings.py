"""What a compiled call leaves behind when an exception ends it."""

import contextlib
import types

import numpy as np
import pytest

import lamina as lm
import lamina.numpy as lnp

INPUTS = (1.0, -1.0, 2.0, -3.0)


def checked(x):
    if x < 0:
        raise ValueError(f"{x} is negative")
    return x


def before_and_after(state, x):
    state.weights[...] = state.weights[::-1] * 2 + x
    state.calls += 1
    state.history.append(x * 2)
    y = checked(x)
    state.weights += 1
    state.done += 1
    return y


def in_a_loop(state, x):
    while x < 5:
        state.calls += 1
        if x == 0:
            raise KeyError("zero")
        state.weights[...] = state.weights[::-1] * 2
        x = x + 1
    return x


def always(state, x):
    state.weights += x
    state.calls += 1
    raise NotImplementedError


def under_grad(state, x):
    def loss(x):
        state.weights[...] = state.weights[::-1] + lnp.random.rand()
        return checked(x) ** 2

    return lm.grad(loss)(x)


def with_finally(state, x):
    try:
        try:
            state.calls += 1
            if x < 0:
                raise ValueError("negative")
            state.weights += x
            return x * 2
        except KeyError:
            return x
        finally:
            print("inner")
            state.done += 1
    finally:
        print("outer")
        state.weights *= 2


def history(function, capsys):
    lm.set_seed(0)
    state = types.SimpleNamespace(weights=lnp.arange(3.0), calls=0, done=0, history=[])
    seen = []
    for x in INPUTS:
        try:
            seen.append(float(function(state, lm.Tensor(x))))
        except (ValueError, KeyError, NotImplementedError) as error:
            seen.append((repr(error), vars(error)))
        seen += [state.calls, state.done, [*map(float, state.history)], capsys.readouterr().out]
        seen.append(np.round(state.weights.asnumpy(), 3).tolist())
    return seen


@pytest.mark.parametrize(
    "function", [before_and_after, in_a_loop, always, under_grad, with_finally]
)
def test_earlier_writes_stay_and_later_ones_do_not_happen(function, capsys):
    assert history(lm.jit(function), capsys) == history(function, capsys)


def test_an_array_argument_keeps_its_writes():
    @lm.jit
    def function(array, x):
        array[...] = array[::-1] + 1
        return checked(x)

    array = np.array([1, 5], np.float32)
    with pytest.raises(ValueError, match="negative"):
        function(array, lm.Tensor(-1.0))
    assert array.tolist() == [6, 2]


@contextlib.contextmanager
def paused(state):
    state.is_on = False
    try:
        yield
    finally:
        state.is_on = True


def in_a_manager(state, x):
    with paused(state):
        return checked(x)


def in_a_callee(state, x):
    state.is_on = False
    try:
        return checked(x)
    finally:
        state.is_on = True


@pytest.mark.parametrize("function", [in_a_manager, in_a_callee])
def test_a_clean_up_that_cannot_run_is_reported(function):
    state, compiled = types.SimpleNamespace(is_on=True), lm.jit(function)
    assert compiled(state, lm.Tensor(2.0)) == 2
    warns = pytest.warns(RuntimeWarning, match="does not clean up")
    with warns as caught, pytest.raises(ValueError, match="negative"):
        compiled(state, lm.Tensor(-1.0))
    assert caught[0].filename == __file__
    assert state.is_on
