"""A user's own gradient, under every order of transforms."""

import itertools

import numpy as np
import pytest
from autodiff.checks import assert_close, cond, logged, scan, while_loop

import lamina as lm
import lamina.numpy as lnp
from lamina import nn
from lamina.errors import LaminaError

X = np.array([0.1, 0.4, 0.9])


# Each is the exponential, by a body whose own derivative is zero.
@lm.custom_vjp
def by_defvjp(x):
    return lnp.exp(lm.stop_gradient(x))


by_defvjp.defvjp(lambda x: (by_defvjp(x),) * 2, lambda y, dout: (y * dout,))
by_bprop = lm.custom_vjp(lambda x: lnp.exp(lm.stop_gradient(x)))
by_bprop.def_bprop(lambda *inputs, out, dout: out * dout)


class ByCell(nn.Cell):
    def construct(self, x):
        return lnp.exp(lm.stop_gradient(x))

    def bprop(self, x, out, dout):
        return (out * dout,)


def forward(f):
    return lambda x: lm.jvp(f, x, lnp.ones_like(x))[1]


def batched(f):
    return lambda x: lm.vmap(f)(lnp.stack([x, 2 * x]))[0]


def in_scan(f):
    return lambda x: scan(lambda x, _: [f(x)], [x], [np.zeros(1)])[0]


def in_cond(f):
    return lambda x: cond(x.sum() > 0, lambda x: [f(x)], lambda x: [x], x)[0]


def in_while(f):
    return lambda x: while_loop(lambda i, x: i < 1, lambda i, x: [i + 1, f(x)], 0, x)[1]


ORDERS = [
    *itertools.permutations([lm.grad, forward, batched, in_scan]),
    *itertools.permutations([lm.grad, batched, lm.jit]),
    (lm.jit, lm.grad, lm.grad),
    (in_while, lm.grad, lm.grad),
    (in_cond, batched, lm.grad, lm.grad, lm.grad),
]


@pytest.mark.parametrize(
    "function", [by_defvjp, by_bprop, ByCell()], ids=["defvjp", "bprop", "Cell"]
)
@pytest.mark.parametrize("order", ORDERS, ids=lambda order: "-".join(f.__name__ for f in order))
def test_the_rule_holds_in_any_order(function, order):
    for transform in order:
        function = transform(function)
    assert_close(function(lm.Tensor(X)), np.exp(X))


@pytest.mark.usefixtures("both_modes")
def test_straight_through_rounding():
    quantise = lm.custom_vjp(lambda x, levels=4: lnp.round(levels * x) / levels)
    quantise.def_bprop(lambda x, levels, out, dout: dout)
    assert_close(lm.value_and_grad(quantise)(X), [np.array([0, 0.5, 1]), np.ones(3)])


@pytest.mark.parametrize("around", [lambda f: f, lm.jit])
def test_nests_and_shared_arguments(around):
    @lm.custom_vjp
    def f(pair, count, scale):
        return {"sum": pair[0] + pair[1], "count": count + 1}

    f.defvjp(
        lambda pair, count, scale: (f(pair, count, scale), (count, scale)),
        lambda saved, dout: ((dout["sum"] * saved[0], dout["sum"] * saved[1]), None, None),
    )

    def total(xs, shared):
        return lm.vmap(lambda x, count: f((x, shared), count, scale=0.5)["sum"])(xs, np.arange(3))

    assert_close(lm.grad(around(total), (0, 1))(X, np.float64(1)), [np.arange(3), 1.5])


@pytest.mark.parametrize("around", [lambda f: f, lm.jit])
def test_captured_tensors(around):
    class Clipped(nn.Cell):
        def __init__(self):
            super().__init__()
            self.w, self.limit, self.calls = lm.Parameter(X), lm.Parameter(0.25), lm.Parameter(0)

        def construct(self, x):
            self.calls += 1
            return x * self.w

        def bprop(self, x, out, dout):
            return (lnp.minimum(dout * self.w, self.limit),)

    cell = Clipped()
    function = around(cell)
    assert_close(lm.grad(function, 0, cell.w)(2 * X), [np.minimum(X, 0.25), 2 * X])
    cell.limit.set_data(0.5)
    assert_close(lm.grad(function, 0, cell.w)(2 * X), [np.minimum(X, 0.5), 2 * X])
    assert_close(lm.grad(function, None, cell.w)(2 * X), 2 * X)
    assert cell.calls == 3


def test_numpy_and_python_branches_eagerly():
    f = lm.custom_vjp(lambda x: np.sinh(x.asnumpy()) if x.sum() > 0 else x)
    f.def_bprop(lambda x, out, dout: np.cosh(x.asnumpy()) * dout.asnumpy())
    assert_close(lm.value_and_grad(f)(X), [np.sinh(X), np.cosh(X)])


@pytest.mark.parametrize(
    "order",
    [(lm.grad,), (lm.grad, lm.jit), (lm.jit, lm.grad), (lm.vmap, lm.grad), (lm.grad, lm.vmap)],
)
def test_branches_in_the_function_and_its_rule(order):
    limit = lm.Tensor(np.float64(0.5))

    @lm.custom_vjp
    def f(x):
        if x.max() > 0:
            return x * x
        return -x

    @f.def_bprop
    def clipped(x, out, dout):
        if x.max() > limit:
            return dout * limit
        return dout * x

    function = f
    for transform in order:
        function = transform(function)
    assert_close([function(X[:2]), function(X[2:])], [X[:2], np.array([0.5])])


def test_a_rule_that_cannot_be_traced_fails_only_when_it_is_needed():
    f = lm.custom_vjp(lambda x: x * 2)
    f.def_bprop(lambda x, out, dout: dout.asnumpy())
    assert_close(lm.jit(f)(X), 2 * X)
    with pytest.raises(LaminaError, match="asnumpy"):
        lm.grad(lm.jit(f))(X)


def test_effects_within_a_loop_run_once():
    log = []
    f = lm.custom_vjp(lambda x: logged(log, x) or x * x)
    f.def_bprop(lambda x, out, dout: 3 * x * dout)
    assert (lm.grad(lm.grad(in_while(f)))(2.0), log) == (3, [(2,)])


def test_complex_rules_see_the_public_convention():
    f = lm.custom_vjp(lambda z: z * z)
    f.def_bprop(lambda z, out, dout: dout * lnp.conj(2 * z))
    z, seed = np.complex128(1 + 2j), np.complex128(3 - 1j)
    assert_close(lm.vjp(f, z)[1](seed), lm.vjp(lambda z: z * z, z)[1](seed))
    assert_close(lm.jvp(f, z, seed)[1], 2 * z * seed)


def overwrite(x, y):
    x[0] = 1
    return y


@pytest.mark.parametrize(
    ("body", "bprop", "words"),
    [
        (lnp.add, None, "has no rule"),
        (lambda x, y: x + y, lambda x, y, out, dout: dout, "1 values for 2 arguments"),
        (lambda x, y: x + y, lambda x, y, out, dout: (dout, dout[:2]), r"needs shape \(3,\)"),
        (overwrite, lambda x, y, out, dout: (None, dout), "writes to an argument"),
    ],
)
def test_mistakes(body, bprop, words):
    f = lm.custom_vjp(body)
    if bprop:
        f.def_bprop(bprop)
    with pytest.raises(LaminaError, match=words):
        lm.grad(f, (0, 1))(X, X)


@pytest.mark.usefixtures("both_modes")
def test_a_rule_within_scan_that_captures_the_row_and_a_weight():
    weight = lm.Parameter(np.float64(2))

    def step(carry, row):
        f = lm.custom_vjp(lambda x: x + weight)
        f.def_bprop(lambda x, out, dout: dout * row)
        return f(carry), None

    found = lm.grad(lambda x: lm.scan(step, x, X)[0], 0, weight)(np.float64(1))
    assert_close(found, [X.prod(), 1 + X[2] + X[1] * X[2]])
