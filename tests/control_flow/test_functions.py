"""`cond`, `while_loop` and `scan`."""

import numpy as np
import pytest
from control_flow.checks import floats, op_names, refusal, slope

import lamina as lm
from lamina import ops

FORMS = pytest.mark.parametrize("form", [lambda f: f, lm.jit], ids=["eager", "jit"])
ROWS = np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)


def test_they_are_also_ops():
    assert (ops.cond, ops.while_loop, ops.scan) == (lm.cond, lm.while_loop, lm.scan)


@FORMS
def test_cond_over_trees_with_closures(form):
    def function(x, y):
        return lm.cond(x > 0, lambda t: {"a": t[0] * y}, lambda t: {"a": t[1] - y}, (x, x * x))["a"]

    xs, y = lm.Tensor([2.0, -3.0]), lm.Tensor(5.0)
    assert [form(function)(x, y).item() for x in xs] == [10, 4]
    assert [form(lm.grad(function))(x, y).item() for x in xs] == [5, -6]
    assert form(lm.vmap(function, in_axes=(0, None)))(xs, y).tolist() == [10, 4]


@FORMS
def test_while_loop(form):
    def function(x):
        count, power = lm.while_loop(lambda s: s[1] < 20, lambda s: (s[0] + 1, s[1] * x), (0, x))
        return power + count

    xs = lm.Tensor([2.0, 3.0, 30.0])
    assert [form(function)(x).item() for x in xs] == [36, 29, 30]
    assert form(lm.vmap(lm.grad(function)))(xs).tolist() == [80, 27, 1]


def recurrence(rows, reverse):
    h, outputs = rows[0] * 0, [None] * len(rows)
    for at in range(len(rows))[:: -1 if reverse else 1]:
        h = h * rows[at] + rows[0]
        outputs[at] = h.sum() * at
    return h, np.stack(outputs)


@FORMS
@pytest.mark.parametrize("reverse", [False, True])
def test_scan(form, reverse):
    def function(rows):
        def step(h, x):
            h = h * x["row"] + rows[0]
            return h, (h.sum() * x["at"], None)

        xs = {"row": rows, "at": np.arange(5, dtype=np.int32)}
        h, (outputs, nothing) = lm.scan(step, 0, xs, reverse=reverse)
        assert nothing is None
        return h, outputs

    for found, expected in zip(
        form(function)(lm.Tensor(ROWS)), recurrence(ROWS, reverse), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-5)
    gradient = form(lm.grad(lambda rows: function(rows)[1].sum()))(lm.Tensor(ROWS))
    np.testing.assert_allclose(
        gradient, slope(lambda r: recurrence(r, reverse)[1], [ROWS]), 1e-4, 1e-5
    )
    mapped = form(lm.vmap(function))(lm.Tensor(np.stack([ROWS, -ROWS])))[1]
    np.testing.assert_allclose(mapped[1], recurrence(-ROWS, reverse)[1], rtol=1e-5)


@FORMS
@pytest.mark.parametrize("length", [0, 4])
def test_scan_with_only_a_length(form, length):
    last, all_ = form(lambda x: lm.scan(lambda c, _: (c * 2, c), x, None, length))(lm.Tensor(1.0))
    assert (last.item(), all_.tolist()) == (2**length, [2**n for n in range(length)])


def test_scan_does_not_unroll():
    def function(rows):
        return lm.scan(lambda c, x: (c + x, c), rows[0], rows)

    assert op_names(function, ROWS) == op_names(function, np.tile(ROWS, (999, 1)))


@FORMS
def test_writes_to_outside_tensors_are_carried(form):
    total, marks = lm.Parameter(np.float32(0)), lm.Tensor(np.zeros(4, np.float32))

    def mark(i):
        marks[i] = total
        return i + 1

    def add(carry, x):
        lm.cond(x > 0, lambda: total.set_data(total + x), lambda: total)
        return carry, total * 1

    def function(xs):
        sums = lm.scan(add, None, xs)[1]
        lm.while_loop(lambda i: i < xs[0], mark, 0)
        return sums

    assert form(function)(lm.Tensor(floats(2, -1, 4))).tolist() == [2, 2, 6]
    assert (total.item(), marks.tolist()) == (6, [6, 6, 0, 0])


def test_results_that_do_not_match():
    error = refusal(lambda x: lm.cond(x[0] > 0, lambda: [x], lambda: [x[:1]]), ROWS[0])
    assert "the result of cond[0] is a tensor of shape (2,)" in error.problem
    error = refusal(lambda x: lm.while_loop(lambda c: c.sum() > 0, lambda c: c[1:], x), ROWS[0])
    assert "carry is a tensor of shape (2,)" in error.problem


@FORMS
@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: lm.cond(x, lambda: 1, lambda: 2), "exactly one element"),
        (lambda x: lm.cond(True, x, lambda: 2), "needs a function as true_fn"),
        (lambda x: lm.scan(lambda c, row: c, x, x), "must return a pair"),
        (lambda x: lm.scan(lambda c, row: (c, c), x, (x, x[1:])), "one length"),
        (lambda x: lm.scan(lambda c, row: (c, c), x, x, length=3), "one length"),
        (lambda x: lm.scan(lambda c, row: (c, c), x, None), "one length"),
        (lambda x: lm.scan(lambda c, row: (c, c), x, None, -1), "at least 0"),
    ],
)
def test_bad_use(form, call, text):
    with pytest.raises(lm.errors.LaminaError, match=text):
        form(call)(lm.Tensor(ROWS))
