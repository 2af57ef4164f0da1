"""Derivatives of branches and loops, against Python's own and against finite differences."""

import numpy as np
import pytest
from autodiff import checks
from autodiff.checks import assert_close, check_derivatives, cond, logged, scan, while_loop

import lamina as lm
import lamina.numpy as lnp
from lamina import primitives
from lamina.ir import interpreter
from lamina.transforms.autodiff import reverse_while

RNG = np.random.default_rng(0)
H, XS, W = RNG.normal(size=(2, 3)), RNG.normal(size=(4, 2, 3)), RNG.normal(size=(3, 3)) / 2


def branch(x, w):
    return cond(
        x.sum() > 0,
        lambda x, w: [lnp.tanh(x @ w), x, lnp.ones(2, np.float64)],
        lambda x, w: [lnp.exp(x) * 2, lnp.zeros_like(x), (x * x).sum(1)],
        x,
        w,
    )


def recurrence(h, xs, w, reverse=False):
    def step(h, last, x, w):
        new = lnp.tanh(h @ lnp.sin(w) + x)
        return [new, h, new * last]

    return scan(step, [h, np.ones(h.shape)], [xs], [w], reverse)


def iterate(x, w, steps=5):
    def body(i, x, total, w):
        return [i + 1, lnp.sin(x @ w) + x / 2, total + x * x]

    return while_loop(lambda i, *_: i < steps, body, 0, x, np.zeros(x.shape), w)[1:]


def iterate_in_python(x, w, steps):
    total = 0 * x
    for _ in range(steps):
        x, total = lnp.sin(x @ w) + x / 2, total + x * x
    return x, total


@pytest.mark.parametrize("sign", [1, -1])
def test_cond(sign):
    check_derivatives(branch, [sign * np.abs(H), W], order=3)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse):
    check_derivatives(lambda *xs: recurrence(*xs, reverse), [H, XS, W], order=3 - reverse)


def test_scan_with_some_operands_constant():
    check_derivatives(lambda w: recurrence(H, XS, w)[2], [W])
    check_derivatives(lambda xs: recurrence(H, xs, W)[1], [XS])
    check_derivatives(recurrence, [H, XS[:0], W])


def test_while():
    check_derivatives(lambda x, w: iterate(x, w, 3), [H, W], order=2)


def test_third_derivative_of_while():
    def power(x):
        return while_loop(lambda y, x: y < 10, lambda y, x: [y * x], x, x)[0]

    assert lm.grad(lm.grad(lm.grad(power)))(2.0) == 4 * 3 * 2 * 2


@pytest.mark.parametrize("steps", [0, 1, 2, 33, 34, 90])
def test_while_of_any_length(steps):
    expected = lm.grad(iterate_in_python, (0, 1))(H, W, steps)
    assert_close(lm.grad(iterate, (0, 1))(H, W, steps), expected)


@pytest.mark.parametrize(("slots", "steps", "repeats"), [(32, 500, 2), (3, 56, 5), (1, 40, 39)])
def test_while_repeats_few_steps(monkeypatch, slots, steps, repeats):
    monkeypatch.setattr(reverse_while, "_FEWEST_SLOTS", slots)
    monkeypatch.setattr(reverse_while, "_MOST_SLOTS", slots)
    seen, evaluate = [], interpreter.evaluate
    monkeypatch.setattr(
        interpreter, "evaluate", lambda op, xs: seen.append(op.primitive) or evaluate(op, xs)
    )

    def sines(x):
        return while_loop(lambda i, x: i < steps, lambda i, x: [i + 1, lnp.sin(x)], 0, x)[1]

    x, expected = 1.0, 1.0
    for _ in range(steps):
        x, expected = np.sin(x), expected * np.cos(x)
    assert_close(lm.grad(sines)(np.float64(1)), expected)
    assert steps < seen.count(primitives.sin) <= steps * (1 + repeats)


def test_square_root_by_iteration():
    def root(a):
        return while_loop(lambda r, a: abs(r * r - a) > 1e-4, lambda r, a: [(r + a / r) / 2], a, a)[
            0
        ]

    assert_close(lm.value_and_grad(root)(4.0), [2, 0.25], 1e-4)


def test_nested():
    def outer(h, xs, w):
        def step(h, x, w):
            def looped(h, w):
                return [iterate(h, w, 2)[0]]

            return cond(x.sum() > 0, looped, lambda h, w: [h * h / 3], h + x, w)

        return scan(step, [h], [xs], [w])

    assert {bool(x.sum() > 0) for x in XS} == {True, False}
    check_derivatives(outer, [H, XS, W], order=2)


def test_scan_and_while_within_while():
    def outer(h, w):
        def body(i, h, w):
            return [i + 1, iterate(recurrence(h, XS[:2], w)[0], w, 2)[0]]

        return while_loop(lambda i, *_: i < 2, body, 0, h, w)[1]

    check_derivatives(outer, [H, W])


def test_while_that_reads_and_fills_rows():
    def running_sums(xs):
        def body(i, total, out, xs):
            total, out = total * 0.5 + lnp.sin(xs[i]), out.copy()
            out[i] = total
            return [i + 1, total, out]

        return while_loop(lambda i, *_: i < 4, body, 0, 0 * H, 0 * XS, xs)[2]

    check_derivatives(running_sums, [XS])
    # The buffer has no part in any residual, so there are no checkpoints of it.
    region = checks.traced(lm.grad(running_sums), XS)
    assert (
        max(value.type.size for op in region.walk() for value in op.results if value.dtype == "f8")
        == XS.size
    )


def test_size_of_the_gradient_does_not_depend_on_length():
    def count(length):
        region = checks.traced(lm.grad(recurrence, (0, 1, 2)), H, np.zeros((length, 2, 3)), W)
        return len(list(region.walk()))

    assert count(3) == count(3000)


def test_scan_saves_what_varies_and_no_more():
    region = checks.traced(lm.grad(recurrence, (0, 1, 2)), H, XS, W)
    forward, backward = [op for op in region.ops if op.primitive is primitives.scan]
    assert {value.shape for value in forward.results} == {H.shape, XS.shape}
    names = [op.primitive.name for op in backward.regions[0].ops]
    assert names.count("matmul") == 2
    assert "tanh" not in names
    assert "sin" not in names


def test_effects_run_once():
    log = []

    def noisy(x):
        def inner(x):
            logged(log, x)
            return [x * x]

        def body(i, x):
            return [i + 1, *cond(i < 9, inner, lambda x: [x], x)]

        x = while_loop(lambda i, x: i < 2, body, 0, x)[1]
        return scan(lambda x, row: inner(x), [x], [np.zeros(1)])[0]

    for derivative, expected in [
        (lm.grad(noisy), 8 * 2**7),
        (lm.grad(lm.grad(noisy)), 8 * 7 * 2**6),
        (lambda x: lm.jvp(noisy, x, 1.0)[1], 8 * 2**7),
    ]:
        log.clear()
        assert derivative(2.0) == expected
        assert log == [(2,), (4,), (16,)]


def test_while_cannot_repeat_a_host_call():
    def body(i, x):
        types = tuple(checks.types_of([x]))
        (factor,) = checks.bound(
            primitives.host_call, function=lambda: [np.float32(2)], types=types
        )
        return [i + 1, x * factor]

    with pytest.raises(lm.errors.TraceError, match="only once"):
        lm.grad(lambda x: while_loop(lambda i, x: i < 2, body, 0, x)[1])(1.0)
