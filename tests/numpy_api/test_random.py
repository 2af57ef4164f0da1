"""The generator against published vectors, and its distributions against NumPy's."""

import copy
import threading

import numpy
import pytest
from numpy_api.tables import each_line

import lamina as lm
import lamina.numpy as np
from lamina.errors import ArgumentError, ShapeError, TraceError
from lamina.numpy.random._bits import threefry

COUNT = 20_000


# The known answers for threefry2x32 with 20 rounds, from Random123's kat_vectors.
@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((2**32 - 1,) * 2, (2**32 - 1,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_published_vectors(counter, key, expected):
    key, counter = (numpy.array(low | high << 32, numpy.uint64) for low, high in (key, counter))
    assert tuple(map(int, threefry(key, counter))) == expected


def test_a_stream_starts_with_the_published_vector():
    assert np.random.default_rng(0).random().item() == (0x6B200159 >> 8) / 2**24


DISTRIBUTIONS = """
random(size)
random(size, numpy.float64)
uniform(-2, 5, size)
standard_normal(size)
standard_normal(size, numpy.float64)
normal([0, 100], [1, 3], (size, 2))
lognormal(0.5, 0.3, size)
laplace(1, 2, size)
logistic(1, 2, size)
gumbel(1, 2, size)
exponential(3, size)
standard_cauchy(size)
gamma([0.3, 1, 20], 2, (size, 3))
beta([0.5, 4], [0.5, 2], (size, 2))
chisquare(3, size)
standard_t(4, size)
dirichlet([0.5, 2, 3], size)
multivariate_normal([1, 2], [[2, 1], [1, 3]], size) @ numpy.array([[1, 1], [1, -1]])
integers(-3, 4, size)
integers([0, 10], [2, 13], (size, 2), endpoint=True)
integers(0, 3 * 2**62, size, numpy.uint64)
integers(0, 2**64, size, numpy.uint64)
poisson([0, 0.7, 400], (size, 3))
binomial([1, 10, 5000, 7], [0.2, 0.9, 0.4, 1], (size, 4))
binomial(1, 0.3, size)
geometric(0.2, size)
multinomial(9, [0.2, 0.5, 0.3], size)
choice(5, size)
choice([2.5, 7, 9, 4], size, p=[0.1, 0, 0.6, 0.3])
"""


@each_line(DISTRIBUTIONS)
def test_distribution(expression):
    ours, theirs = (
        numpy.asarray(eval(f"rng.{expression}", {"rng": rng, "size": COUNT, "numpy": numpy}))
        for rng in (np.random.default_rng(1), numpy.random.default_rng(1))
    )
    assert ours.shape == theirs.shape
    assert ours.dtype.kind == theirs.dtype.kind
    for a, b in zip(ours.reshape(COUNT, -1).T, theirs.reshape(COUNT, -1).T, strict=True):
        points = numpy.concatenate([a, b])
        below = [numpy.searchsorted(numpy.sort(sample), points, "right") for sample in (a, b)]
        # Kolmogorov and Smirnov: equal distributions differ by more with odds of 1e-4.
        assert numpy.abs(below[0] - below[1]).max() / COUNT < 2.23 * (2 / COUNT) ** 0.5


def draws():
    return (
        np.random.rand(3, 5),
        np.random.randint(0, 1000, 7),
        np.random.permutation(9),
        np.random.choice(6, 4, replace=False),
        np.random.poisson(3.5, 4),
        np.random.randn(40),
        np.random.gamma(2.0, size=3),
    )


def test_both_modes_draw_the_same_and_each_call_afresh():
    runs = []
    for function in (draws, lm.jit(draws), lm.jit(draws)):
        lm.set_seed(5)
        runs.append([function(), np.random.rand(2), function()])
    for first, between, second in runs:
        assert first[0].tolist() != second[0].tolist()
        assert between.tolist() == runs[0][1].tolist()
        for found, expected in zip((*first, *second), (*runs[0][0], *runs[0][2]), strict=True):
            numpy.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
        assert first[0].tolist() == runs[0][0][0].tolist()


def test_seeding_reaches_a_function_that_is_already_compiled():
    rng = np.random.default_rng(3)
    draw = lm.jit(lambda: rng.random(4))
    first = draw().tolist()
    rng.seed(3)
    assert draw().tolist() == first != draw().tolist()


def test_draws_move_on_under_grad_and_in_a_traced_loop():
    def noisy(x, steps):
        for _ in range(steps):
            x = x * np.random.rand()
        return x

    lm.set_seed(2)
    expected = np.random.rand(6).asnumpy().reshape(2, 3).prod(1)
    for function in (lm.grad(noisy), lm.jit(lm.grad(noisy))):
        lm.set_seed(2)
        found = [function(np.ones(()), np.array(3)) for _ in range(2)]
        numpy.testing.assert_allclose(found, expected, rtol=1e-6)


def test_an_unseeded_generator_is_not_frozen_by_compiling():
    draw = lm.jit(lambda: np.random.default_rng().random(4))
    assert draw().tolist() != draw().tolist()
    with pytest.raises(TraceError, match="frozen"):
        lm.jit(lambda: np.random.seed())()


def test_a_large_draw_is_the_same_as_small_ones():
    whole, parts = np.random.default_rng(8), np.random.default_rng(8)
    expected = np.concatenate([parts.random(30_001) for _ in range(5)])
    assert np.array_equal(whole.random(150_005), expected)
    assert whole.random() == parts.random()


def test_threads_never_get_the_same_draw():
    rng, found = np.random.default_rng(0), []
    work = lambda: found.extend(rng.random((), np.float64).item() for _ in range(50))  # noqa: E731
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(set(found)) == 200


def test_a_copied_generator_repeats_the_stream():
    rng = np.random.default_rng(4)
    assert copy.deepcopy(rng).random(3).tolist() == rng.random(3).tolist()


@pytest.mark.parametrize("dtype", [np.float16, np.bfloat16])
def test_half_types_stay_below_one(dtype):
    drawn = np.random.default_rng(0).random(COUNT, dtype)
    assert drawn.dtype == dtype
    assert 0.99 < drawn.max() < 1


def test_orders_keep_every_element():
    rng, rows, items = np.random.default_rng(0), np.arange(40).reshape(20, 2), list(range(20))
    rng.shuffle(rows)
    rng.shuffle(items)
    for order in [(rows[:, 0] // 2).tolist(), items, rng.choice(20, 20, False).tolist()]:
        assert order != sorted(order) == list(range(20))
    assert (rows[:, 1] - rows[:, 0]).tolist() == [1] * 20
    assert sorted(rng.choice(4, 2, False, [0.5, 0, 0, 0.5]).tolist()) == [0, 3]


def test_mindspore_forms():
    assert np.rand((2, 3)).shape == np.randn(2, 3).shape == np.randint(5, shape=(2, 3)).shape


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda rng: rng.normal(0, -1), ArgumentError),
        (lambda rng: rng.normal([0, 1, 2], size=2), ShapeError),
        (lambda rng: rng.integers(3, 3), ArgumentError),
        (lambda rng: rng.integers([0, 5], 4), ArgumentError),
        (lambda rng: rng.integers(2**40), ArgumentError),
        (lambda rng: rng.choice(3, 4, replace=False), ArgumentError),
        (lambda rng: rng.choice(2, p=[0.5, 0.9]), ArgumentError),
        (lambda rng: rng.binomial(3, 1.5), ArgumentError),
        (lambda rng: rng.poisson(1e15), ArgumentError),
        (lambda rng: rng.seed(-1), ArgumentError),
    ],
)
def test_mistakes(draw, error):
    with pytest.raises(error):
        draw(np.random.default_rng(0))
