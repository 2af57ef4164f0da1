"""Everyday programs, and the limits of Python's numbers at run time."""

import gc
import math

import numpy as np
import pytest
from control_flow.checks import line_of, op_names, refusal

import lamina as lm
import lamina.numpy as lnp
from lamina import nn
from lamina.transforms.control_flow.heap import Snapshot


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


def doubling(n):
    a = 1
    try:
        for _ in range(n):
            a *= 2
    except Exception:
        return -1
    return a


def seventh_power(n):
    return int(n * 10) ** 7


@pytest.mark.parametrize(
    ("function", "line"), [(fibonacci, "a + b"), (doubling, "*= 2"), (seventh_power, "** 7")]
)
def test_an_int_does_not_wrap(function, line):
    compiled = lm.jit(function)
    assert compiled(lm.Tensor(50)) == function(50)
    with pytest.raises(OverflowError, match="64 bits") as caught:
        compiled(lm.Tensor(100))
    assert f"line {line_of(function, line)}" in caught.value.__notes__[0]


def test_arithmetic_that_cannot_fail_is_not_checked():
    def function(x):
        for i in range(1000):
            x = x + (2 * i + 1) * (i - 3) / (i + 1) + i**0.5
        return x

    names = op_names(function, 0.0)
    assert "host_call" not in names
    assert len(names) < 100
    assert float(lm.jit(function)(lm.Tensor(0.0))) == pytest.approx(function(0.0), 1e-5)


def test_a_complex_power_is_an_error():
    root = lm.jit(lambda x: float(x) ** 0.5)
    assert root(lm.Tensor(4.0)) == 2
    with pytest.raises(ValueError, match="complex"):
        root(lm.Tensor(-4.0))


def test_logarithms_and_powers():
    def function(n):
        n = int(n)
        return int(math.log10(n)), math.ceil(math.log2(n)), math.pow(0.5, n % 7)

    compiled = lm.jit(function)
    for n in (1, 8, 9, 999, 1000, 2**29):
        assert compiled(lm.Tensor(n)) == function(n)


@pytest.mark.parametrize("form", [lambda function: function, lm.jit])
def test_a_carried_dict_may_list_its_keys_in_any_order(form):
    def step(carry, x):
        return {"count": carry["count"] + 1, "sum": carry["sum"] + x}, None

    def function(xs):
        carry, _ = lm.scan(step, {"sum": 0.0, "count": 0}, xs)
        carry = lm.while_loop(lambda c: c["sum"] < 9, lambda c: step(c, 2)[0], carry)
        return list(carry.values())

    assert form(function)(lnp.arange(4.0)) == [10, 6]


def test_early_stopping_keeps_its_best_loss_between_calls():
    class Stopper(nn.Cell):
        def __init__(self):
            super().__init__()
            self.best, self.wait = math.inf, 0

        def construct(self, loss):
            if loss < self.best:
                self.best, self.wait = loss, 0
            else:
                self.wait += 1
            return self.wait >= 2

    stopper = Stopper()
    compiled = lm.jit(stopper)
    assert [compiled(lm.Tensor(loss)) for loss in (3.0, 2.0, 2.5, 2.6)] == [False] * 3 + [True]
    assert (type(stopper.best), stopper.best) == (lm.Tensor, 2)


def test_an_argument_is_shown_at_the_def_line():
    @lm.jit
    def grows(x):
        while x.sum() < 9:
            x = lnp.concatenate([x, x])
        return x

    assert "def grows(x):" in refusal(grows, np.ones(2, np.float32)).problem


class Layer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def construct(self, x):
        self.calls += 1
        return x - 1


def test_many_branches_walk_a_large_model_once(monkeypatch):
    layers, walked = [Layer() for _ in range(20)], []
    visit = Snapshot._visit_attributes

    def counted(snapshot, name, value):
        walked.append(type(value))
        visit(snapshot, name, value)

    def function(x):
        for at in range(len(layers)):
            if x.sum() > 0:
                x = layers[at](x)
        return x

    monkeypatch.setattr(Snapshot, "_visit_attributes", counted)
    assert lm.jit(function)(lnp.full(2, 7.0)).tolist() == [0, 0]
    assert [layer.calls for layer in layers] == [1] * 7 + [0] * 13
    assert walked.count(Layer) <= 6 * len(layers)


def test_the_graph_grows_in_step_with_the_branches():
    def size(count):
        def function(x):
            for _ in range(count):
                if x.sum() > 0:
                    x = x - 1
            return x

        return len(op_names(function, np.ones(2, np.float32)))

    gc.disable()
    try:
        assert size(40) < 2.2 * size(20)
    finally:
        gc.enable()


@pytest.mark.parametrize("form", [lambda function: function, lm.jit])
def test_both_modes_keep_nans_and_mix_dtypes(form):
    assert np.isnan(form(lnp.minimum)(lm.Tensor([math.nan]), lm.Tensor([0.0])).asnumpy()).all()
    product = form(lambda a, b: a @ b)(lnp.ones((1, 2, 2), "float16"), lnp.ones((1, 2, 2)))
    assert (product.dtype, product.tolist()) == (np.float32, [[[2, 2], [2, 2]]])
