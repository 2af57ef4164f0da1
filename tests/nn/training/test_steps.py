"""Training steps: one native call that updates in place, and loss scaling."""

import re

import numpy as np
import pytest

import lamina as lm
from lamina import nn

RNG = np.random.default_rng(0)
X, Y = (RNG.normal(size=shape).astype(np.float32) for shape in [(8, 6), (8, 3)])
both_modes = pytest.mark.parametrize("mode", [lm.GRAPH_MODE, lm.PYNATIVE_MODE])


def regression():
    """A network, with its loss, and the gradient of its weight from NumPy."""
    net = nn.Dense(6, 3, has_bias=False)
    gradient = 2 * (X @ net.weight.asnumpy().T - Y).T @ X / Y.size
    return net, nn.WithLossCell(net, nn.MSELoss()), gradient


STEPS = {
    "sgd": lambda loss, w: nn.TrainOneStepCell(loss, nn.SGD(w, [0.1, 0.2, 0.1, 0.05], 0.9)),
    "adam": lambda loss, w: nn.TrainOneStepCell(loss, nn.Adam(w, nn.CosineDecayLR(0, 0.1, 9))),
    "scaled": lambda loss, w: nn.TrainOneStepWithLossScaleCell(
        loss, nn.Momentum(w, 0.1, 0.9), nn.DynamicLossScaleUpdateCell(4, 2, 2)
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_is_one_native_call_that_updates_in_place(name):
    runs = []
    for mode in (lm.PYNATIVE_MODE, lm.GRAPH_MODE):
        lm.set_context(mode=mode)
        lm.set_seed(3)
        net = nn.SequentialCell(nn.Dense(6, 40), nn.Tanh(), nn.Dropout(p=0.5), nn.Dense(40, 3))
        step = STEPS[name](nn.WithLossCell(net, nn.MSELoss()), net.trainable_params()).set_train()
        memory = [each.asnumpy() for each in net.get_parameters()]
        for _ in range(4):
            step(lm.Tensor(X), lm.Tensor(Y))
        runs.append(np.concatenate([each.ravel() for each in memory]))
        np.testing.assert_array_equal(memory[0], net[0].weight)
    np.testing.assert_allclose(*runs, atol=1e-4)
    assert lm.recompile_reasons(step) == []
    stages = lm.compile(step, lm.Tensor(X), lm.Tensor(Y)).stages
    calls = [op for op in stages["subnets"].function.body.ops if op.primitive.name != "constant"]
    assert [op.attrs["callee"].device for op in calls] == ["cpu"]
    copied = re.findall(r'"lamina\.copy".*tensor<(.*?)>\)', str(stages["planned"]))
    assert not [each for each in copied if "xf32" in each]


@both_modes
def test_sens_scales_the_gradients_and_not_the_loss(mode):
    lm.set_context(mode=mode)
    net, loss, gradient = regression()
    before = net.weight.asnumpy().copy()
    step = nn.TrainOneStepCell(loss, nn.SGD([net.weight], 0.1, loss_scale=8), 8, return_grad=True)
    value, gradients = step(X, Y)
    np.testing.assert_allclose(value, np.mean((X @ before.T - Y) ** 2), rtol=1e-5)
    np.testing.assert_allclose(gradients["weight"], 8 * gradient, atol=1e-5)
    np.testing.assert_allclose(net.weight, before - 0.1 * gradient, atol=1e-6)


@both_modes
def test_an_overflow_skips_the_step_and_lowers_the_scale(mode):
    lm.set_context(mode=mode)
    net, loss, gradient = regression()
    before, optimizer = net.weight.asnumpy().copy(), nn.SGD([net.weight], 0.1)
    step = nn.TrainOneStepWithLossScaleCell(loss, optimizer, nn.DynamicLossScaleUpdateCell(8, 2, 2))
    results = [step(X * np.inf, Y), step(X, Y)]
    np.testing.assert_allclose(net.weight, before - 0.1 * gradient, atol=1e-6)
    results += [step(X, Y), step(X, Y)]
    flags_and_scales = [(bool(flag), float(scale)) for _, flag, scale in results]
    assert flags_and_scales == [(True, 8), (False, 4), (False, 4), (False, 8)]
    assert optimizer.global_step.tolist() == [3]


class Clipping(nn.TrainOneStepWithLossScaleCell):
    """Written as the model zoo's steps are."""

    def construct(self, x, y):
        loss = self.network(x, y)
        status, scale = self.start_overflow_check(loss, self.scale_sense)
        gradients = self.grad(self.network, self.weights)(x, y, scale)
        gradients = self.grad_reducer(gradients)
        gradients = self.hyper_map(lambda g: lm.numpy.clip(g / scale, -0.1, 0.1), gradients)
        overflow = self.process_loss_scale(self.get_overflow_status(status, gradients))
        if not overflow:
            self.optimizer(gradients)
        return loss


@both_modes
def test_a_subclass_uses_the_parts(mode):
    lm.set_context(mode=mode)
    net, loss, gradient = regression()
    before = net.weight.asnumpy().copy()
    step = Clipping(loss, nn.SGD([net.weight], 1), lm.Tensor(np.float32(16)))
    step(X * np.nan, Y)
    step(X, Y)
    np.testing.assert_allclose(net.weight, before - gradient.clip(-0.1, 0.1), atol=1e-6)


def test_a_loss_that_was_not_instantiated_is_refused():
    with pytest.raises(TypeError, match="loss_fn needs a Cell, got the class MSELoss"):
        nn.WithLossCell(nn.Dense(2, 2), nn.MSELoss)
