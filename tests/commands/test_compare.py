"""`lamina compare`."""

import numpy as onp
import pytest

import lamina as lm
from lamina.compiler.verification import similarity

X = onp.random.default_rng(0).normal(size=1000)
NOISE = onp.random.default_rng(1).normal(size=1000)
NAN, INF = onp.nan, onp.inf


@pytest.mark.parametrize(
    ("first", "second", "options", "status", "message"),
    [
        (X, X, [], 0, "equal"),
        (X.astype("float32"), X, [], 0, "close"),
        (X.astype(lm.bfloat16), X, [], 0, "similar"),
        (X + NOISE / 20, X, [], 1, "not above 0.99, 0.99"),
        (X + NOISE / 20, X, ["--tolerance", "0.99,0.9"], 0, "similar"),
        (X * 2, X, ["--tolerance", "0.99,0.9"], 1, "cosine 1.000000, euclidean 0.333333"),
        (X * 2e300, X * 1e300, [], 1, "cosine 1.000000, euclidean 0.333333"),
        (X.reshape(10, 100), X, [], 1, "shapes differ"),
        ([NAN, 1], [NAN, 1], [], 1, "NaN"),
        ([0, 1], [NAN, 1], [], 1, "NaN"),
        ([INF, 1], [INF, 1], [], 0, "equal"),
        ([INF, 1], [1e4, 1], [], 1, "at [0]: expected 10000, got inf"),
        ([0.0, 0.0], [0.0, 0.0], [], 0, "equal"),
        ([0.0, 0.0], [0.0, 1.0], [], 1, "cosine 0.000000"),
        ([], [], [], 0, "empty"),
        (1.0, 2.0, [], 1, "expected 2, got 1"),
        ([2**62, 5], [2**62 + 1, 5], [], 1, "integers differ"),
        (onp.uint8([200] * 9), onp.uint8([201] * 9), ["--tolerance", "0.99,0.99"], 0, "similar"),
        ([True], [False], [], 1, "integers differ"),
        ([3, 4], [3.0, 4.0], [], 0, "equal"),
        ([1j], [-1j], [], 1, "cosine -1.000000"),
        (X, X, ["--tolerance", "0.99"], 2, "two numbers"),
        (X, X, ["--tolerance", "nan,1"], 2, "two numbers"),
        (["text"], ["text"], [], 2, "no tensor's dtype"),
    ],
)
def test_verdicts(lamina, first, second, options, status, message):
    onp.savez("a.npz", y=first, extra=1)
    onp.savez("b.npz", y=second)
    done = lamina("compare", "a.npz", "b.npz", *options)
    assert done.status == status
    assert message in done.out + done.err


def test_no_name_in_common_fails(lamina):
    onp.savez("a.npz", y=X)
    onp.savez("b.npz", y_Softmax=X)
    done = lamina("compare", "a.npz", "b.npz")
    assert done.status == 1
    assert "'y_Softmax'" in done.out


def test_the_formulas_hold_across_chunks(monkeypatch):
    monkeypatch.setattr(similarity, "_CHUNK", 64)
    other, norm = X + NOISE, onp.linalg.norm
    found = similarity.difference(X, other)
    assert found.place == (onp.abs(NOISE).argmax(),)
    assert found.cosine == pytest.approx(X @ other / norm(X) / norm(other))
    assert found.euclidean == pytest.approx(1 - norm(NOISE) / (norm((X + other) / 2) + 1e-7))
