"""A Cell's call and the gradient that follows it count as one pass, as in MindSpore 2.10."""

import numpy as np
import pytest

import lamina as lm
from lamina import nn, ops

X = np.random.default_rng(0).uniform(1, 2, (16, 4)).astype(np.float32)
GRADIENTS = {
    "GradOperation": lambda net: ops.GradOperation(get_by_list=True)(net, [net.weight]),
    "grad": lambda net: lm.grad(net, None, [net.weight]),
}


class Noisy(nn.Cell):
    """Its result is linear in the weight, so at ones it is the sum of the gradient."""

    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.BatchNorm1d(4), nn.Dropout(p=0.5)
        self.weight = lm.Parameter(np.ones((4, 4), np.float32))

    def construct(self, x):
        return (self.drop(x) @ self.weight).sum() + 0 * self.norm(x).sum()


class Step(nn.Cell):
    def __init__(self, net, gradient, prepare=lambda x: x):
        super().__init__()
        self.net, self.gradient, self.prepare = net, gradient(net), prepare

    def construct(self, x):
        return self.net(x), self.gradient(self.prepare(x))[0].sum()


def passes_made(net):
    """The running mean goes a tenth of the remaining way in each."""
    return round(np.log(1 - float(net.norm.moving_mean[0]) / X[:, 0].mean()) / np.log(0.9))


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize(
    ("mode", "set_grad"), [(lm.GRAPH_MODE, True), (lm.GRAPH_MODE, False), (lm.PYNATIVE_MODE, True)]
)
def test_statistics_move_once_and_the_mask_is_shared(mode, set_grad, gradient):
    lm.set_context(mode=mode)
    lm.set_seed(0)
    net = Noisy().set_train().set_grad(set_grad)
    step = Step(net, GRADIENTS[gradient])
    losses, sums = np.array([[*map(float, step(lm.Tensor(X)))] for _ in range(3)]).T
    np.testing.assert_allclose(losses, sums, rtol=1e-5)
    assert len(set(losses)) == passes_made(net) == 3


@pytest.mark.parametrize(
    ("mode", "set_grad", "prepare"),
    [
        (lm.PYNATIVE_MODE, False, lambda x: x),
        (lm.PYNATIVE_MODE, True, lambda x: x * 1),
        (lm.GRAPH_MODE, True, lambda x: x * 1),
    ],
)
def test_otherwise_there_are_two_passes(mode, set_grad, prepare):
    lm.set_context(mode=mode)
    net = Noisy().set_train().set_grad(set_grad)
    Step(net, GRADIENTS["grad"], prepare)(lm.Tensor(X))
    assert passes_made(net) == 2


def test_a_call_serves_one_gradient():
    net, x = Noisy().set_train().set_grad(), lm.Tensor(X)
    net(x)
    for _ in range(3):
        GRADIENTS["grad"](net)(x)
    assert passes_made(net) == 3


def test_the_compiled_step_has_one_forward_product():
    step = Step(Noisy().set_train().set_grad(), GRADIENTS["grad"])
    body = lm.compile(step, lm.Tensor(X)).stages["simplified"].function.body
    assert [op.primitive.name for op in body.ops].count("matmul") == 2
