"""Metrics over several batches, against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

import lamina as lm
from lamina import nn, train
from lamina.errors import LaminaError

RNG = np.random.default_rng(0)
SCORES, LABELS = RNG.normal(size=(60, 7)).astype(np.float32), RNG.integers(7, size=60)
BEST = SCORES.argmax(1)
SETS = RNG.integers(2, size=(2, 60, 3))


def gathered(metric, *columns):
    metric.update(*[lm.Tensor(column[:25]) for column in columns])
    metric.update(*[column[25:] for column in columns])
    return metric


@pytest.mark.parametrize("labels", [LABELS, np.eye(7)[LABELS], LABELS[:, None]])
@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (nn.Accuracy(), metrics.accuracy_score(LABELS, BEST)),
        (nn.Top1CategoricalAccuracy(), metrics.accuracy_score(LABELS, BEST)),
        (train.Top5CategoricalAccuracy(), metrics.top_k_accuracy_score(LABELS, SCORES, k=5)),
        (nn.Precision(), metrics.precision_score(LABELS, BEST, average=None)),
        (nn.Recall(), metrics.recall_score(LABELS, BEST, average=None)),
        (nn.get_metric_fn("F1"), metrics.f1_score(LABELS, BEST, average=None)),
        (nn.Fbeta(2), metrics.fbeta_score(LABELS, BEST, beta=2, average=None)),
        (nn.ConfusionMatrix(7), metrics.confusion_matrix(LABELS, BEST)),
        (nn.ConfusionMatrix(7, "target"), metrics.confusion_matrix(LABELS, BEST, normalize="true")),
    ],
)
def test_classification(metric, expected, labels):
    metric.clear()
    np.testing.assert_allclose(gathered(metric, SCORES, labels).eval(), expected)


def test_multilabel():
    assert gathered(nn.Accuracy("multilabel"), *SETS).eval() == metrics.accuracy_score(*SETS)
    expected = metrics.recall_score(SETS[1], SETS[0], average="samples", zero_division=0)
    assert gathered(nn.Recall("multilabel"), *SETS).eval(True) == pytest.approx(expected)


def test_errors():
    a, b = SCORES[:, :1], SCORES[:, 1]
    assert gathered(nn.MAE(), a, b).eval() == pytest.approx(metrics.mean_absolute_error(a, b))
    assert gathered(nn.MSE(), a, b).eval() == pytest.approx(metrics.mean_squared_error(a, b))
    assert nn.Loss().set_indexes([1])(a, b) == pytest.approx(b.mean())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Accuracy().eval(), "no samples"),
        (lambda: nn.Accuracy()(SCORES, LABELS[1:]), "cannot pair"),
        (lambda: nn.Accuracy()(SCORES), "needs scores and labels"),
        (lambda: nn.F1()(SCORES, LABELS + 1), "got class 7"),
        (lambda: nn.Accuracy("multilabel")(SCORES, SCORES), "only 0 and 1"),
        (lambda: nn.get_metric_fn("acuracy"), "'accuracy'"),
    ],
)
def test_refusals(mistake, message):
    with pytest.raises(LaminaError, match=message):
        mistake()
