"""Update rules against NumPy, parameter groups, and what an optimizer refuses."""

import numpy as np
import pytest

import lamina as lm
from lamina import nn
from lamina.errors import LaminaError

RNG = np.random.default_rng(0)
START = RNG.normal(size=(3, 16)).astype(np.float32)
GRADIENTS = RNG.normal(size=(5, 3, 16)).astype(np.float32)


def sgd(w, g, t, s):
    g = g + 0.1 * w
    s["v"] = g if t == 1 else 0.8 * s["v"] + 0.7 * g
    return w - 0.1 * s["v"]


def nesterov(w, g, t, s):
    s["v"] = 0.9 * s.get("v", 0) + g / 4 + 0.1 * w
    return w - 0.05 * (g / 4 + 0.1 * w + 0.9 * s["v"])


def moments(g, s):
    s["m"], s["v"] = 0.9 * s.get("m", 0) + 0.1 * g, 0.999 * s.get("v", 0) + 0.001 * g * g
    return s["m"], s["v"]


def adam(w, g, t, s):
    m, v = moments(g, s)
    return w - 0.01 * (m / (1 - 0.9**t)) / np.sqrt(v / (1 - 0.999**t))


def adam_weight_decay(w, g, t, s):
    m, v = moments(g, s)
    return w - 0.01 * (m / (np.sqrt(v) + 1e-6) + 0.2 * w)


def adamax(w, g, t, s):
    s["u"] = np.maximum(0.999 * s.get("u", 0), abs(g))
    return w - 0.01 * moments(g, s)[0] / (1 - 0.9**t) / s["u"]


def lamb(w, g, t, s):
    m, v = moments(g, s)
    update = m / (1 - 0.9**t) / np.sqrt(v / (1 - 0.999**t)) + 0.1 * w
    return w - 0.01 * update * np.linalg.norm(w) / np.linalg.norm(update)


def rmsprop(w, g, t, s):
    s["r"] = 0.9 * s.get("r", 1) + 0.1 * g * g
    s["v"] = 0.5 * s.get("v", 0) + 0.1 * g / np.sqrt(s["r"])
    return w - s["v"]


def adagrad(w, g, t, s):
    s["r"] = s.get("r", 0.1) + g * g
    return w - 0.1 * g / np.sqrt(s["r"])


def adadelta(w, g, t, s):
    s["r"] = 0.9 * s.get("r", 0) + 0.1 * g * g
    update = g * np.sqrt(s.get("u", 0) + 1e-6) / np.sqrt(s["r"] + 1e-6)
    s["u"] = 0.9 * s.get("u", 0) + 0.1 * update**2
    return w - update


RULES = {
    "plain": (lambda w, g, t, s: w - 0.1 * g, nn.SGD, ""),
    "sgd": (sgd, lambda p: nn.SGD(p, 0.1, 0.8, 0.3, 0.1), "momentum accum.w stat.w"),
    "momentum": (nesterov, lambda p: nn.Momentum(p, 0.05, 0.9, 0.1, 4, True), "momentum moments.w"),
    "adam": (adam, lambda p: nn.Adam(p, 0.01), "beta1_power beta2_power moment1.w moment2.w"),
    "adamw": (
        adam_weight_decay,
        lambda p: nn.AdamWeightDecay(p, 0.01, weight_decay=0.2),
        "adam_m.w adam_v.w",
    ),
    "adamax": (adamax, lambda p: nn.AdaMax(p, 0.01), "beta1_power moment1.w moment2.w"),
    "lamb": (lamb, lambda p: nn.Lamb(p, 0.01, eps=1e-12, weight_decay=0.1), "lamb_m.w lamb_v.w"),
    "rmsprop": (rmsprop, lambda p: nn.RMSProp(p, momentum=0.5), "mean_square.w moment.w"),
    "adagrad": (adagrad, lambda p: nn.Adagrad(p, learning_rate=0.1), "accum.w"),
    "adadelta": (adadelta, nn.Adadelta, "accum.w accum_update.w"),
}


def ones(*names):
    return [lm.Parameter(np.ones(2, np.float32), name) for name in names]


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", RULES)
def test_update_rule_and_state_names(name, compiled):
    rule, make, state_names = RULES[name]
    weight, expected, state = lm.Parameter(START, "w"), START.astype(np.float64), {}
    optimizer = make([weight])
    update = lm.jit(optimizer) if compiled else optimizer
    for step, gradient in enumerate(GRADIENTS, 1):
        update((lm.Tensor(gradient),))
        expected = rule(expected, gradient, step, state)
    np.testing.assert_allclose(weight, expected, atol=1e-5)
    assert optimizer.global_step.tolist() == [5]
    names = {each.name for each in optimizer.get_parameters()}
    assert names >= {"global_step", "learning_rate", *state_names.split()}


def test_groups_have_their_own_rate_decay_and_order():
    a, b, c = ones("a", "beta", "c")
    groups = [
        {"params": [c], "lr": [0.5, 0.25]},
        {"params": [b, a], "weight_decay": 2.0},
        {"order_params": [a, b, c]},
    ]
    optimizer = nn.SGD(groups, 0.1)
    for _ in range(2):
        optimizer([np.full(2, value, np.float32) for value in (0, 1, 2)])
    np.testing.assert_allclose([a[0], b[0], c[0]], [0.64, 0.46, -0.5], rtol=1e-6)
    rates = optimizer.get_lr_parameter([a, c])
    assert [rate.name for rate in rates] == ["learning_rate", "learning_rate_group_0"]


def test_without_groups_norms_do_not_decay():
    weights = ones("fc.weight", "bn.gamma", "bn.beta")
    nn.SGD(weights, 0.5, weight_decay=1.0)(np.zeros((3, 2), np.float32).tolist())
    assert [float(each[0]) for each in weights] == [0.5, 1, 1]


def test_centralization_takes_each_row_its_mean():
    weight = lm.Parameter(START, "w")
    nn.SGD([{"params": [weight], "grad_centralization": True}], 1)([GRADIENTS[0]])
    centred = GRADIENTS[0] - GRADIENTS[0].mean(1, keepdims=True)
    np.testing.assert_allclose(weight, START - centred, atol=1e-6)


def test_half_weights_are_updated_in_float32():
    weight = lm.Parameter(np.ones(2, np.float16), "w")
    nn.Adam([weight], 0.25)([np.array([0, 1e-4], np.float16)])  # In float16, 0 / 0 and 1 / 0.
    np.testing.assert_allclose(weight, [1, 0.75], atol=2e-3)


class SignDescent(nn.Optimizer):
    def __init__(self, params, rates, counts):
        super().__init__(rates, params, weight_decay=1.0)
        self.counts = counts

    def construct(self, gradients):
        gradients, rate = self.scale_grad(self.decay_weight(gradients)), self.get_lr()
        if self.counts:
            self.assignadd(self.global_step, self.global_step_increase_tensor)
        for weight, gradient in zip(self.parameters, gradients, strict=True):
            weight.set_data(weight - rate * lm.numpy.sign(gradient))


@pytest.mark.parametrize("mode", [lm.GRAPH_MODE, lm.PYNATIVE_MODE])
@pytest.mark.parametrize("counts", [False, True])
def test_a_subclass_follows_its_rates_to_their_end(mode, counts):
    lm.set_context(mode=mode)
    (weight,) = ones("w")
    optimizer, gradients = SignDescent([weight], [0.5, 0.25, 0.125], counts), (lm.numpy.zeros(2),)
    for _ in range(3):
        optimizer(gradients)
    with pytest.raises(IndexError, match="learning rates has ended, after 3 steps"):
        optimizer(gradients)
    assert weight.tolist() == [0.125, 0.125]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda w: nn.Adam([]), "no Parameters"),
        (lambda w: nn.Adam(nn.Dense(1, 1)), "trainable_params"),
        (lambda w: nn.Adam([lm.Tensor(1.0)]), "trains Parameters, got Tensor"),
        (lambda w: nn.Adam(w + w), "given a twice"),
        (lambda w: nn.Adam(w, -1), "learning_rate cannot be -1"),
        (lambda w: nn.Adam(w, "1e-3"), "needs a number"),
        (lambda w: nn.Adam(w, [[0.1]]), "one finite rate for each step"),
        (lambda w: nn.Adam(w, beta1=1), "beta1 cannot be 1"),
        (lambda w: nn.Adam([{"params": w, "learning_rate": 1}]), "cannot have the keys"),
        (lambda w: nn.Adam([{"params": w}, {"order_params": w[:1]}]), "order_params"),
        (lambda w: nn.SGD(w, nesterov=True), "momentum above 0"),
        (lambda w: nn.SGD(w)([np.ones(2)]), "tuple of 2 gradients, got a list of 1"),
        (lambda w: nn.SGD(w)([np.ones(2), np.ones(1)]), r"b has shape \(2,\)"),
        (lambda w: nn.CosineDecayLR(0.1, 0.01, 5), "min_lr comes first"),
        (lambda w: nn.piecewise_constant_lr([5, 2], [1, 2]), "rising order"),
    ],
)
def test_refusals(mistake, message):
    with pytest.raises(LaminaError, match=message):
        mistake(ones("a", "b"))


@pytest.mark.parametrize(
    ("schedule", "rates", "expected"),
    [
        (
            nn.ExponentialDecayLR(8, 0.5, 2, True),
            nn.exponential_decay_lr(8, 0.5, 5, 1, 2, True),
            [8, 8, 4, 4, 2],
        ),
        (
            nn.NaturalExpDecayLR(1, 0.5, 2),
            nn.natural_exp_decay_lr(1, 0.5, 5, 1, 2),
            np.exp(-np.arange(5) / 2),
        ),
        (nn.InverseDecayLR(6, 2, 2), nn.inverse_decay_lr(6, 2, 5, 1, 2), [6, 3, 2, 1.5, 1.2]),
        (nn.CosineDecayLR(1, 5, 3), nn.cosine_decay_lr(1, 5, 5, 1, 3), [5, 4, 2, 1, 1]),
        (
            nn.PolynomialDecayLR(17, 1, 2, 2, True),
            nn.polynomial_decay_lr(17, 1, 5, 1, 2, 2, True),
            [17, 5, 1, 2, 1],
        ),
        (nn.WarmUpLR(3, 3), nn.warmup_lr(3, 5, 1, 3), [0, 1, 2, 3, 3]),
    ],
)
def test_schedules(schedule, rates, expected):
    np.testing.assert_allclose(schedule(lm.numpy.arange(5)), expected, rtol=1e-6)
    np.testing.assert_allclose(rates, expected)
