"""The demo's text, model, optimizer and report."""

import math
import re
from collections import Counter

import numpy as np
import pytest

import lamina as lm
from lamina.demo import report
from lamina.demo.model import Sizes, Transformer
from lamina.demo.text import Corpus, help_text
from lamina.demo.training import Adam, Trainer


@pytest.fixture
def model():
    sizes = Sizes(vocabulary=7, context=6, width=8, heads=2, layers=1)
    return Transformer(np.random.default_rng(0), sizes)


def test_a_batch_is_text_and_the_same_text_one_on():
    text = help_text()
    corpus = Corpus(text)
    for tokens, targets in zip(*corpus.batch(np.random.default_rng(0), 8, 20), strict=True):
        assert corpus.decode([*tokens, targets[-1]]) in text
        assert list(tokens[1:]) == list(targets[:-1])


def test_a_prediction_does_not_see_later_tokens(model):
    first, second = model(lm.Tensor([[1, 2, 3, 4, 5, 6], [1, 2, 3, 0, 0, 0]])).asnumpy()
    np.testing.assert_allclose(first[:3], second[:3], atol=1e-6)
    assert np.abs(first[3:] - second[3:]).max() > 1e-2


def test_loss_is_cross_entropy(model):
    tokens, targets = lm.Tensor([[1, 2, 3, 4]]), [2, 3, 4, 0]
    weights = np.exp(model(tokens).asnumpy()[0])
    expected = -np.log(weights[range(4), targets] / weights.sum(1)).mean()
    assert float(Trainer(model).loss(tokens, lm.Tensor([targets]))) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("prepare", [lambda cell: cell, lm.jit], ids=["eager", "compiled"])
def test_adam_follows_the_textbook(prepare):
    expected, mean, square = np.ones(5), 0, 0
    weight = lm.Parameter(np.ones(5, np.float32))
    update = prepare(Adam([weight], decays=(0.8, 0.95)))
    for count, gradient in enumerate(np.random.default_rng(0).normal(size=(4, 5)), 1):
        update([lm.Tensor(gradient, lm.float32)], 0.1 / count)
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * gradient**2
        expected -= 0.1 / count * mean / (1 - 0.8**count) / np.sqrt(square / (1 - 0.95**count))
    np.testing.assert_allclose(weight.asnumpy(), expected, rtol=1e-5)


def test_the_demo_learns_more_than_how_common_each_character_is(capsys):
    assert report.run_demo(steps=100, seed=1)
    printed = capsys.readouterr().out
    losses = [float(loss) for loss in re.findall(r"^ +\d+  (\d\.\d+)", printed, re.MULTILINE)]
    text = help_text()
    shares = [count / len(text) for count in Counter(text).values()]
    entropy = -sum(share * math.log(share) for share in shares)
    assert losses[0] == pytest.approx(math.log(len(shares)), abs=0.1)
    assert losses[-1] < entropy - 0.3
    assert re.search(r"eager +[\d.]+ ms\n +compiled +[\d.]+ ms", printed)


def test_the_demo_notices_a_compiled_step_that_departs(monkeypatch, capsys):
    monkeypatch.setattr(lm, "compile", lambda step, *_: lambda *batch: step(*batch) + 0.01)
    monkeypatch.setattr(report, "SAMPLE_LENGTH", 1)
    assert not report.run_demo(steps=1, seed=0)
    assert "DIFFER" in capsys.readouterr().out
