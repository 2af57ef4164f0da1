"""The backward graph is lean. Its values are checked against finite differences too."""

from collections import Counter

import numpy as np
import pytest
from autodiff import checks

import lamina as lm
import lamina.numpy as lnp

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 4))


def backward_ops(function, *inputs, position=0):
    """The ops that the gradient adds to the function's own."""
    gradient = lm.grad(function, position)
    checks.check_derivatives(function, inputs)
    checks.assert_close(checks.interpreted(gradient)(*inputs), gradient(*inputs))
    forward = checks.traced(function, *inputs).ops
    count = sum(op.primitive.name != "constant" for op in forward)
    ops = checks.traced(gradient, *inputs).ops
    return [op for op in ops if op.primitive.name != "constant"][count:]


def names(ops):
    return Counter(op.primitive.name for op in ops)


def test_a_weight_gradient_is_one_plain_product():
    ops = backward_ops(lambda x, w: x @ w, RNG.normal(size=(2, 6, 4)), X.T, position=1)
    (product,) = [op for op in ops if op.primitive.name == "matmul"]
    assert [operand.shape for operand in product.operands] == [(4, 12), (12, 6)]
    assert "reduce_sum" not in names(ops)


def test_a_bias_gradient_is_one_sum():
    ops = backward_ops(lambda b, x: (x + b).sum(), X[0], RNG.normal(size=(2, 6, 4)))
    assert names(ops) == {"broadcast": 1, "reduce_sum": 1}


def test_constant_factors_need_no_guard():
    assert names(backward_ops(lambda x: 3 * x / 7, X)) == {"broadcast": 1, "multiply": 2}


def test_results_are_reused():
    assert not {"exp", "tanh"} & set(names(backward_ops(lambda x: lnp.exp(lnp.tanh(x)), X)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: lnp.sin(x[:, :1]) * x[:, 1:3].sum() + x[:, 3:],
        lambda x: sum(lnp.sin(x[row]) for row in range(6)),
        lambda x: sum(lnp.sin(x.T[row]) for row in (0, 2, 2)),
    ],
)
def test_slices_are_joined_once(function):
    ops = backward_ops(function, X)
    assert (names(ops)["concatenate"], names(ops)["update_slice"]) == (1, 0)
    assert not [op for op in ops if op.primitive.name == "add" and op.result.type.size == X.size]


def test_overlapping_slices_and_gathers_go_into_the_running_sum():
    ops = backward_ops(lambda x: x[1:] * x[:-1] + x[[0, 0, 1, 5, 2]] * x[np.arange(5)], X)
    assert (names(ops)["update_slice"], names(ops)["scatter"]) == (2, 2)
    assert not [op for op in ops if op.primitive.name == "add" and op.result.shape == X.shape]


def test_filling_rows_copies_nothing_whole():
    def fill(x):
        out = lnp.zeros_like(X)
        out[0] = x
        for row in range(1, 6):
            out[row] = lnp.sin(out[row - 1]) * x
        return out * X

    assert not {"update_slice", "concatenate"} & set(names(backward_ops(fill, X[0])))


@pytest.mark.parametrize("seed", range(25))
def test_random_reads_and_writes_of_windows(seed):
    def shuffle(x):
        rng, x = np.random.default_rng(seed), x * x
        for _ in range(8):
            size, step = int(rng.integers(1, 3)), int(rng.integers(1, 3))
            source, target = (
                slice(at, at + size * step, step) for at in rng.integers(0, 3, 2).tolist()
            )
            x[target] = lnp.sin(x[source]) + x[rng.integers(0, 6, size)] * int(rng.integers(2))
        return x[1:] * x[:-1]

    assert backward_ops(shuffle, X)


def test_backward_ops_have_the_line_of_their_forward_op():
    def f(x):
        y = lnp.sin(x)
        return y.sum()

    (cosine,) = [op for op in backward_ops(f, X) if op.primitive.name == "cos"]
    assert cosine.location == (__file__, f.__code__.co_firstlineno + 1)
