"""One program, run under MindSpore and under Lamina: losses, state, schedules and metrics."""

import pickle
import runpy

import numpy as np
import pytest

import lamina as lm

OPTIMIZERS = {
    "sgd": "nn.SGD(weights, 0.05, weight_decay=0.01)",
    "sgd_dampened": "nn.SGD(weights, 0.05, momentum=0.8, dampening=0.3)",
    "sgd_nesterov": "nn.SGD(weights, 0.02, momentum=0.8, nesterov=True)",
    "momentum": "nn.Momentum(weights, nn.cosine_decay_lr(0.001, 0.05, 10, 2, 4), 0.9, 0.01)",
    # On a CPU, MindSpore's Momentum ignores use_nesterov, and has no grad_centralization.
    "momentum_groups": "nn.Momentum(groups, nn.WarmUpLR(0.05, 4), 0.9)",
    "adam": "nn.Adam(weights, 0.01, weight_decay=0.01)",
    "adam_nesterov": "nn.Adam(groups, 0.01, use_nesterov=True)",
    "adam_amsgrad": "nn.Adam(weights, 0.01, beta2=0.9, use_amsgrad=True)",
    "adam_weight_decay": "nn.AdamWeightDecay(weights, nn.ExponentialDecayLR(0.003, 0.5, 4), "
    "weight_decay=0.1)",
    "rmsprop": "nn.RMSProp(weights, 0.02, momentum=0.5)",
    "rmsprop_centered": "nn.RMSProp(weights, 0.02, centered=True, loss_scale=4.0)",
    "adagrad": "nn.Adagrad(weights, learning_rate=0.05)",
    "adadelta": "nn.Adadelta(weights)",
    "adamax": "nn.AdaMax(weights, 0.01)",
}
ON_CONVOLUTIONS = ["sgd", "momentum", "adam", "adam_weight_decay", "rmsprop"]
ON_CONVOLUTIONS += ["adagrad", "adadelta", "adamax"]
CASES = [("mlp", name) for name in OPTIMIZERS] + [("conv", name) for name in ON_CONVOLUTIONS]
RATES = [
    "nn.piecewise_constant_lr([2, 5, 9], [0.1, 0.05, 0.01])",
    *(
        f"nn.{name}_decay_lr(0.1, 0.7, 12, 2, 3, {stair})"
        for name in ("exponential", "natural_exp", "inverse")
        for stair in (False, True)
    ),
    *(f"nn.polynomial_decay_lr(0.1, 0.01, 16, 2, 3, 0.5, {cycle})" for cycle in (False, True)),
    "nn.cosine_decay_lr(0.01, 0.1, 12, 2, 4)",
    "nn.warmup_lr(0.1, 12, 2, 4)",
    *(
        f"steps(nn.{name}DecayLR(0.1, 0.7, 3, {stair}))"
        for name in ("Exponential", "NaturalExp", "Inverse")
        for stair in (False, True)
    ),
    *(f"steps(nn.PolynomialDecayLR(0.1, 0.01, 3, 2.0, {cycle}))" for cycle in (False, True)),
    "steps(nn.CosineDecayLR(0.01, 0.1, 5))",
    "steps(nn.WarmUpLR(0.1, 5))",
]
METRICS = [
    *(f"train.{name}()(scores, labels)" for name in ("Accuracy", "Precision", "Recall", "F1")),
    *(f"train.{name}('multilabel')(*sets)" for name in ("Accuracy", "Precision", "Recall")),
    *(f"train.{name}()(scores, scores[::-1] * 2)" for name in ("MAE", "MSE")),
    "train.TopKCategoricalAccuracy(2)(scores, labels)",
    "train.Fbeta(2.0)(scores, labels)",
    "train.ConfusionMatrix(4, 'target')(scores, labels)",
]
PROGRAM = """
import pickle
import numpy as np
import {package} as ms
from {package} import nn, train

def build(kind):
    if kind == "mlp":
        net = nn.SequentialCell([nn.Dense(16, 32), nn.Tanh(), nn.Dense(32, 4)])
    else:
        layers = [nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, 2)]
        net = nn.SequentialCell([*layers, nn.Flatten(), nn.Dense(36, 4)])
    rng = np.random.default_rng(0)
    for each in sorted(net.trainable_params(), key=lambda each: each.name):
        each.set_data(ms.Tensor(rng.normal(0, 0.3, each.shape).astype("float32")))
    return net, rng.normal(size=(10, 8, 16) if kind == "mlp" else (10, 8, 2, 6, 6))

def run(kind, make, mode):
    ms.set_context(mode=mode)
    net, data = build(kind)
    weights = net.trainable_params()
    groups = [
        dict(params=weights[::2], weight_decay=0.05),
        dict(params=weights[1::2], lr=0.02),
        dict(order_params=weights),
    ]
    optimizer = eval(make, dict(nn=nn, weights=weights, groups=groups))
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer).set_train()
    labels = ms.Tensor(np.arange(8, dtype="int32") % 4)
    losses = [float(step(ms.Tensor(x.astype("float32")), labels).asnumpy()) for x in data]
    return losses, dict((x.name, x.asnumpy().copy()) for x in step.get_parameters())

def steps(schedule):
    return [float(schedule(ms.Tensor(np.int32(step))).asnumpy()) for step in range(8)]

rng = np.random.default_rng(1)
scores, labels = rng.normal(size=(20, 4)), rng.integers(4, size=20)
sets = rng.integers(2, size=(2, 20, 3))
if __name__ == "__main__":
    results = dict((text, np.asarray(eval(text)).tolist()) for text in {expressions})
    for kind, make in {cases}:
        for mode in (0, 1):
            losses, state = run(kind, make, mode)
            results[kind, make, mode] = losses, dict((k, v.tolist()) for k, v in state.items())
    with open("results.pickle", "wb") as file:
        pickle.dump(results, file)
"""


def program(package):
    cases = [(kind, OPTIMIZERS[name]) for kind, name in CASES]
    return PROGRAM.format(package=package, cases=cases, expressions=RATES + METRICS)


@pytest.fixture(scope="module")
def theirs(run_mindspore, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mindspore")
    run_mindspore(program("mindspore"), folder)
    return pickle.loads((folder / "results.pickle").read_bytes())


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    path = tmp_path_factory.mktemp("lamina") / "program.py"
    path.write_text(program("lamina"))
    yield runpy.run_path(str(path))
    lm.set_context(mode=lm.PYNATIVE_MODE)


@pytest.mark.parametrize("mode", [lm.GRAPH_MODE, lm.PYNATIVE_MODE], ids=["graph", "eager"])
@pytest.mark.parametrize(("kind", "name"), CASES)
def test_ten_steps(ours, theirs, kind, name, mode):
    losses, state = ours["run"](kind, OPTIMIZERS[name], mode)
    their_losses, their_state = theirs[kind, OPTIMIZERS[name], mode]
    np.testing.assert_allclose(losses, their_losses, rtol=0, atol=1e-4)
    assert state.keys() == their_state.keys()
    for key, value in state.items():
        assert value.shape == np.shape(their_state[key]), key
        np.testing.assert_allclose(value, their_state[key], rtol=1e-3, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("expression", RATES + METRICS)
def test_schedules_and_metrics(ours, theirs, expression):
    np.testing.assert_allclose(eval(expression, ours), theirs[expression], rtol=1e-5, atol=1e-8)
