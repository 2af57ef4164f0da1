"""A write to an argument reaches the caller's NumPy array, as it does without a transform."""

import numpy as np
import pytest

import lamina as lm
from lamina.errors import ArgumentError, TraceError


def double(x):
    x *= 2
    return x.sum()


@pytest.mark.parametrize(
    "call",
    [
        lm.grad(double),
        lm.grad(lm.jit(double)),
        lm.vmap(double),
        lm.vmap(double, in_axes=1),
        lm.vmap(lm.grad(double)),
        lambda x: lm.jvp(double, x, np.ones((2, 3))),
        lambda x: lm.vjp(double, x),
    ],
)
def test_a_write_reaches_the_array(call):
    array = np.arange(6.0).reshape(2, 3)
    call(array)
    assert array.tolist() == [[0, 2, 4], [6, 8, 10]]


def test_a_read_only_array_is_refused():
    with pytest.raises(ArgumentError, match="read-only"):
        lm.grad(double)(np.broadcast_to(1.0, (3,)))


def test_a_write_between_overlapping_arrays_is_refused():
    array = np.ones(3)
    with pytest.raises(TraceError, match="shares memory"):
        lm.grad(lambda a, b: double(a) + b.sum(), (0, 1))(array, array[1:])
