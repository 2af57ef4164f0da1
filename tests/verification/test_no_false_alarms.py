"""`verify` passes correct programs, also those in which rounding is magnified."""

import numpy as onp
import pytest
from compiler.random_programs import random_program
from compiler.test_random_programs import arbitrary_tilings
from stage_checks import cramped_target, host_target

import lamina as lm
import lamina.numpy as np
from lamina import nn
from lamina.compiler.verification import native, verify_graph, walk
from lamina.errors import ArgumentError, DTypeError, OutOfRangeError, TraceError
from lamina.ops._windows import convolve, window_max


def normal(*shape, dtype="float32", seed=0):
    return onp.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(q, k, v):
    mask = np.tril(np.ones((q.shape[-2],) * 2, dtype=bool))
    return softmax(np.where(mask, q @ k.swapaxes(-1, -2), -np.inf)) @ v


def deep(x, w):
    for _ in range(6):
        x = np.tanh(x @ w)  # Unscaled, so each layer magnifies the last one's rounding.
    return x


def logistic_map(x):
    return lm.scan(lambda y, _: (3.9 * np.sin(y) * (1 - y), y.sum()), x, np.zeros(60))


def until_small(x, w):
    while np.abs(x).max() > 1e-3:
        x = np.tanh(x @ w) * 0.04 if x.sum() > 0 else x * 0.5
    return x


def conv_net(x, first, second):
    same = {"strides": (1, 1), "padding": ((1, 1), (1, 1)), "dilations": (1, 1)}
    x = np.maximum(convolve(x, first, groups=1, **same), 0)
    x = window_max(x, window=(3, 3), **same | {"strides": (2, 2)})
    return (convolve(x, second, groups=1, **same) ** 2).mean()


def ties(x):
    """Every row has the same terms in another order, so rounding alone picks the winner."""
    sums = x.sum(axis=1)
    return sums.argmax(), sums > sums[0], sums == sums[1], np.floor(sums - sums[2])


SHUFFLED = onp.random.default_rng(0).permuted(onp.tile(normal(500), (200, 1)), axis=1)
SPECIAL = onp.array([onp.nan, onp.inf, -onp.inf, 0, -0.0, 1e-42, 88.7, -104, 3e38], "float32")
CONV_ARGUMENTS = normal(2, 3, 20, 20), normal(16, 3, 3, 3), normal(8, 16, 3, 3)
PROGRAMS = {
    "attention": (attention, *(normal(2, 96, 32, seed=seed) for seed in range(3))),
    "attention in float16": (attention, *(normal(96, 32, dtype="f2", seed=n) for n in range(3))),
    "softmax in bfloat16": (softmax, normal(64, 300).astype(lm.bfloat16)),
    "deep": (deep, normal(32, 128), normal(128, 128)),
    "gradient": (lm.grad(lambda x, w: deep(x, w).sum(), 1), normal(32, 64), normal(64, 64)),
    "like terms": (lambda x: (x.sum(axis=0), x.sum()), onp.full((300_000, 2), 0.1, "float32")),
    "like terms in float64": (lambda x: x.sum(axis=0), onp.full((100_000, 2), 0.1)),
    "like products": (lambda a: a @ a.T, onp.full((8, 50_000), 0.1, "float32")),
    "cancellation": (lambda x: (x * x).mean(axis=1) - x.mean(axis=1) ** 2, normal(64, 999) + 1e4),
    "centred": (lambda x: 1 / (x - x.mean(axis=1, keepdims=True)).sum(axis=1), normal(64, 999)),
    "ties": (ties, SHUFFLED),
    "sums to one": (lambda x: softmax(x).sum(axis=1) == 1, normal(500, 40)),
    "special values": (lambda x: (np.exp(x), np.log(x), x.sum(), np.tanh(x) / x), SPECIAL),
    "chaos": (logistic_map, onp.linspace(0.1, 0.9, 50, dtype="float32")),
    "while and if": (until_small, normal(8, 64), normal(64, 64)),
    "host ops": (lambda x: np.fft.fft(np.sort(np.exp(x))).real @ x.T, normal(16, 32)),
    "empty": (lambda x: (x.sum(axis=0), x + 1), normal(0, 3)),
    "no result": (lambda x: None, normal(3)),
    "conv": (conv_net, *CONV_ARGUMENTS),
    "conv gradient": (lm.grad(conv_net, (0, 1, 2)), *CONV_ARGUMENTS),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_correct_program_passes(name):
    report = lm.verify(*PROGRAMS[name])
    assert report, str(report)
    assert list(report.agreed) == ["graph", "simplified", "subnets", "groups", "planned", "target"]
    assert (report.stage, report.op, report.location) == (None, None, None)


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_pass(seed):
    with arbitrary_tilings(seed):
        assert verify_graph(*random_program(seed), host_target())
    assert verify_graph(*random_program(seed + 100), cramped_target())


def test_a_loop_too_long_to_record_passes(monkeypatch):
    monkeypatch.setattr(walk, "_MOST_VALUES_IN_LOOPS", 25)
    assert lm.verify(*PROGRAMS["chaos"])
    assert lm.verify(*PROGRAMS["gradient"])


class Noisy(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = lm.Parameter(normal(8, 4), name="weight")

    def construct(self, x, rate):
        loss = lambda w: ((x + np.random.normal(size=x.shape)) @ w).sum()  # noqa: E731
        self.weight[...] -= rate * lm.grad(loss)(self.weight)
        x += 1
        print("a step")
        return self.weight.sum()


def test_a_training_step_leaves_no_mark(capsys):
    net, x = Noisy(), lm.Tensor(normal(5, 8))
    lm.set_seed(3)
    expected = np.random.normal(size=4).asnumpy()
    lm.set_seed(3)
    assert lm.verify(net, x, rate=0.5)
    onp.testing.assert_array_equal(net.weight.asnumpy(), normal(8, 4))
    onp.testing.assert_array_equal(x.asnumpy(), normal(5, 8))
    onp.testing.assert_array_equal(np.random.normal(size=4).asnumpy(), expected)
    assert capsys.readouterr().out.count("a step") == 1


def test_a_group_that_runs_too_often_to_be_compared_each_time(monkeypatch):
    def sometimes(x):
        for step in range(np.array(6) + x.astype(lm.int32)[0]):
            x = np.tanh(x) + step
            if step == 5:
                x = x * x.sum()
        return x

    monkeypatch.setattr(native, "_MOST_CHECKED_LAUNCHES", 2)
    assert lm.verify(sometimes, np.zeros(100))


def test_the_programs_own_error_is_raised():
    with pytest.raises(OutOfRangeError, match="index 7"):
        lm.verify(lambda x, at: x[at], np.ones(3), np.array(7))


def test_misuse_is_refused():
    with pytest.raises(DTypeError, match="needs a function"):
        lm.verify(np.ones(3))
    with pytest.raises(ArgumentError, match="no target 'z80'"):
        lm.verify(np.exp, np.ones(3), target="z80")
    with pytest.raises(TraceError, match="under jit"):
        lm.jit(lambda x: lm.verify(np.exp, x))(np.ones(3))
