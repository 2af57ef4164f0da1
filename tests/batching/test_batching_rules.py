"""vmap of each primitive against a Python loop."""

import itertools

import numpy as np
import pytest
from autodiff import checks
from autodiff.checks import arrays, assert_close, bound, cond, logged, scan, while_loop

import lamina as lm
import lamina.numpy as lnp
from lamina import primitives
from lamina.ir import Family, dtypes
from lamina.transforms.batching import control, rules

RNG = np.random.default_rng(0)
H, XS, W = RNG.normal(size=(2, 3)), RNG.normal(size=(4, 2, 3)), RNG.normal(size=(3, 3)) / 2


def test_every_primitive_has_a_rule_or_a_reason():
    for primitive in primitives.all_primitives():
        table = control.RULES if primitive.family is Family.CONTROL else rules.RULES
        assert (primitive in table) != bool(rules.WITHOUT_RULE.get(primitive)), primitive


def check_all_axes(function, batches, choices=(None, 0, -1)):
    """`batches` has each operand's values for all elements."""
    size = len(batches[0])
    for axes in itertools.product(choices, repeat=len(batches)):
        if set(axes) == {None}:
            continue
        pairs = list(zip(batches, axes, strict=True))
        inputs = [x[0] if axis is None else np.moveaxis(x, 0, axis) for x, axis in pairs]
        rows = [
            arrays(function(*[lm.Tensor(x[0 if axis is None else at]) for x, axis in pairs]))
            for at in range(size)
        ]
        found, expected = (
            lm.vmap(function, axes)(*inputs),
            [*map(np.stack, zip(*rows, strict=True))],
        )
        assert_close(found, expected, 1e-6)
        assert [x.dtype for x in arrays(found)] == [x.dtype for x in expected]


@pytest.mark.parametrize("primitive", list(rules.RULES), ids=str)
def test_primitive(primitive):
    rng = np.random.default_rng(0)
    preferred = (dtypes.FLOAT64, dtypes.INT32, *sorted(primitive.dtypes, key=str))
    dtype = next(each for each in preferred if each in primitive.dtypes)
    for sample in primitive.samples():
        elements = [checks.operands_of(primitive, sample, dtype, rng) for _ in range(3)]
        batches = [
            np.stack(
                [
                    x * (at + 1) if x.dtype.kind in "fc" else np.roll(x, at)
                    for at, x in enumerate(each)
                ]
            )
            for each in zip(*elements, strict=True)
        ]
        function = lambda *xs, attrs=sample.attrs: bound(primitive, *xs, **attrs)  # noqa: E731
        check_all_axes(function, batches, (None, 0, -1) if len(batches) < 4 else (None, 0))


@pytest.mark.parametrize(
    "shapes", [((2, 3), (3,)), ((3,), (3, 2)), ((3,), (3,)), ((4, 2, 3), (3,))]
)
def test_matmul_with_vectors(shapes):
    check_all_axes(lambda a, b: a @ b, [RNG.normal(size=(3, *shape)) for shape in shapes])


def batch_of(x, size=3):
    return np.random.default_rng(x.size).normal(size=(size, *x.shape)) / 2


def branch(flag, x, w):
    return cond(flag, lambda x, w: [lnp.tanh(x @ w), w], lambda x, w: [x * 2, w * 0], x, w)


def recurrence(h, xs, w):
    def step(h, last, x, w):
        return [lnp.tanh(h @ w + x), h, x, last]

    return scan(step, [h, 0 * H], [xs], [w], reverse=True)


def iterate(steps, x, w):
    def body(i, x, last, steps, w):
        return [i + 1, lnp.sin(x @ w), x]

    return while_loop(lambda i, x, last, steps, w: i < steps, body, 0, x, 0 * H, steps, w)[1:]


CONTROL = {
    "cond": (branch, [np.array([True, False, True]), batch_of(H), batch_of(W)]),
    "cond, one side": (branch, [np.zeros(3, bool), batch_of(H), batch_of(W)]),
    "scan": (recurrence, [batch_of(H), batch_of(XS), batch_of(W)]),
    "while": (iterate, [np.array([2, 0, 5], np.int32), batch_of(H), batch_of(W)]),
}


@pytest.mark.parametrize(("function", "batches"), CONTROL.values(), ids=CONTROL)
def test_control_flow(function, batches):
    check_all_axes(function, batches)


@pytest.mark.parametrize(("function", "batches"), CONTROL.values(), ids=CONTROL)
def test_control_flow_with_gradients(function, batches):
    check_all_axes(lm.grad(function, (1, 2)), batches, (None, 0))
    per_element = arrays(lm.vmap(lm.grad(function, (1, 2)))(*batches))
    assert_close(lm.grad(lm.vmap(function), (1, 2))(*batches), per_element)
    shared = lambda x, w: lm.vmap(function, (0, 0, None))(batches[0], x, w)  # noqa: E731
    checks.check_derivatives(shared, [batches[1], W])


@pytest.mark.parametrize(("function", "batches"), CONTROL.values(), ids=CONTROL)
def test_control_flow_in_nested_and_empty_batches(function, batches):
    check_all_axes(lm.vmap(function), [np.stack([x, x[::-1]]) for x in batches], (None, 0))
    empty = lm.vmap(function)(*[x[:0] for x in batches])
    assert_close(empty, [x[:0] for x in arrays(lm.vmap(function)(*batches))])


def test_a_branch_not_taken_has_no_bad_index():
    def lookup(i, table):
        return cond(i < 3, lambda i, t: [t[i]], lambda i, t: [t[0] * 0], i, table)[0]

    table = np.array([5.0, 6, 7])
    assert_close(lm.vmap(lookup, (0, None))(np.array([9, 1, 2]), table), np.array([0, 6, 7]))
    assert_close(lm.vmap(lookup, (0, None))(np.array([9, 8]), table), np.zeros(2))
    with pytest.raises(IndexError):
        lm.vmap(lookup, (0, None))(np.array([1, -7]), table)


def test_a_finished_loop_has_no_bad_index():
    def total_from(i, table):
        body = lambda i, total, table: [i + 1, total + table[i]]  # noqa: E731
        return while_loop(lambda i, *_: i < 3, body, i, np.float64(0), table)[1]

    batched = lm.vmap(total_from, (0, None))
    assert_close(batched(np.array([3, 0, 2]), np.array([5.0, 6, 7])), np.array([0, 18, 7]))
    assert_close(lm.grad(batched, 1)(np.array([3, 0, 2]), np.ones(3)), np.array([1, 1, 2]))


@pytest.mark.parametrize("combine", [lambda a, w: a @ w, lambda a, w: a * w.sum(1)])
def test_nan_of_a_branch_not_taken_reaches_nothing(combine):
    def guarded(x, w):
        then = lambda x, w: [combine(lnp.sqrt(x), w).sum()]  # noqa: E731
        return cond(x.min() > 0, then, lambda x, w: [x.sum()], x, w)[0]

    xs = np.array([[-1.0, 0, 2], [1, 4, 9]])
    values, (of_xs, of_w) = lm.value_and_grad(lm.vmap(guarded, (0, None)), (0, 1))(xs, W)
    assert_close(values, np.array([1, np.sqrt(xs[1]) @ W.sum(1)]))
    assert_close(of_xs, np.stack([np.ones(3), W.sum(1) / (2 * np.sqrt(xs[1]))]))
    assert_close(of_w, np.sqrt(xs[1])[:, None] + 0 * W)


def test_effects_run_for_the_elements_that_reach_them():
    log = []

    def noisy(x):
        def then(x):
            logged(log, x)
            return [x]

        def body(x):
            logged(log, -x)
            return [x - 1]

        logged(log, 7)
        cond(x > 1, then, lambda x: [x], x)
        return while_loop(lambda x: x > 0, body, x)[0]

    assert_close(lm.vmap(noisy)(np.array([0, 2, 1])), np.zeros(3))
    assert log == [(7,), (7,), (7,), (2,), (-2,), (-1,), (-1,)]
