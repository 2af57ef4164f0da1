"""grad, value_and_grad, jvp, vjp and GradOperation, as users call them."""

import itertools
import tracemalloc

import numpy as np
import pytest
from autodiff.checks import assert_close, check_derivatives

import lamina as lm
import lamina.numpy as lnp
from lamina import nn, ops
from lamina.errors import LaminaError, TraceError

X = np.array([0.5, -1.0, 2.0])


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w, self.unused = lm.Parameter(np.float64(3)), lm.Parameter(np.ones(2))

    def construct(self, x, y):
        return self.w * x * y


def numbers(tree):
    return lm.transforms.trees.map_leaves(lambda leaf: np.asarray(leaf).tolist(), tree)


@pytest.mark.usefixtures("both_modes")
class TestInBothModes:
    def test_result_structure(self):
        net, x, y = Scale(), np.float64(2), np.float64(5)
        weights = net.trainable_params()
        assert numbers(lm.grad(net)(x, y)) == 15
        assert numbers(lm.grad(net, (1, 0))(x, y)) == (6, 15)
        assert numbers(lm.grad(net, None, weights)(x, y)) == (10, [0, 0])
        assert numbers(lm.value_and_grad(net, 1, net.w)(x, y)) == (30, (6, 10))

    def test_aux(self):
        def f(x):
            return x * x, x + 1, "note"

        gradient, (successor, note) = lm.grad(f, has_aux=True)(3.0)
        assert (gradient, successor, note) == (6, 4, "note")
        assert lm.value_and_grad(f, has_aux=True)(3.0) == ((9, 4, "note"), 6)
        assert lm.jvp(lambda x: f(x)[:2], 3.0, 2.0, has_aux=True) == (9, 12, 4)
        out, pullback, aux = lm.vjp(f, 3.0, has_aux=True)
        assert (out, pullback(2.0), aux) == (9, (12,), (4, "note"))

    def test_vjp_with_weights_and_several_outputs(self):
        net = Scale()
        _, pullback = lm.vjp(lambda x: (net(x, x), x), np.float64(2), weights=[net.w])
        assert numbers(pullback(1.0, 10.0)) == ((22,), (4,))
        assert numbers(pullback((0.0, 1.0))) == ((1,), (0,))

    def test_grad_operation(self):
        net, x, y = Scale(), np.float64(2), np.float64(5)
        weights = lm.ParameterTuple([net.w])
        assert ops.composite.GradOperation is ops.GradOperation
        assert numbers(ops.GradOperation()(net)(x, y)) == 15
        assert numbers(ops.GradOperation(get_by_list=True)(net, weights)(x, y)) == (10,)
        everything = ops.GradOperation(True, True, True)(net, weights)
        assert numbers(everything(x, y, 2.0)) == ((30, 12), (20,))
        assert numbers(everything(x, y, sens=1.0)) == ((15, 6), (10,))

    def test_nests_and_integers(self):
        def f(tree, scale=1):
            return {"a": tree["w"][0] * tree["n"] * scale, "b": [tree["w"][1] ** tree["k"]]}

        tree = {"w": (X, 2.0), "n": np.array([1, 2, 3]), "k": 3, "none": None}
        expected = {"w": ([2, 4, 6], 12), "n": [0, 0, 0], "k": 0, "none": None}
        assert numbers(lm.grad(f)(tree, scale=2)) == expected
        direction = {"none": None, "k": None, "n": None, "w": (np.ones(3), 1.0)}
        assert numbers(lm.jvp(f, (tree,), (direction,))[1]) == {"a": [1, 2, 3], "b": [12]}

    def test_the_side_not_taken(self):
        def f(x):
            return lnp.where(x > 0, lnp.sqrt(x), 0).sum()

        x = np.array([0.0, -1, 4])
        assert_close(lm.grad(f)(x), np.array([0, 0, 0.25]))
        assert_close(lm.grad(lm.grad(f))(x), np.array([0, 0, -1 / 32]))
        assert_close(lm.jvp(lm.grad(f), x, np.ones(3))[1], np.array([0, 0, -1 / 32]))

    def test_norm_at_zero(self):
        assert_close(lm.grad(lnp.norm)(np.zeros(2)), np.zeros(2))
        assert_close(lm.grad(lambda x: lnp.norm(x) ** 2)(np.zeros(2)), np.zeros(2))

    def test_relu_at_zero(self):
        assert_close(lm.grad(ops.relu)(np.array([-1.0, 0, 1])), np.array([0, 0, 1]))

    def test_alias_sees_a_write(self):
        def f(x):
            v = lnp.zeros(3)
            w = v
            v[1] = x
            return (w * x).sum()

        assert lm.value_and_grad(f)(3.0) == (9, 6)

    def test_writes_reach_the_outside(self):
        weight, calls, base = lm.Parameter(X), lm.Parameter(0), lm.Tensor(np.ones((2, 3)))

        def f(row):
            loss = (row * weight * weight).sum()
            row[0] = 7
            weight.set_data(weight * 2)
            calls.set_data(calls + 1)
            return loss + row.sum()

        of_row, of_weight = lm.grad(f, 0, weight)(base[1])
        assert_close([of_row, of_weight], [X * X + [0, 1, 1], 2 * X])
        assert_close([base, weight, calls], [np.array([[1, 1, 1], [7, 1, 1]]), 2 * X, 1])

    def test_a_captured_argument_is_a_constant(self):
        x = lm.Tensor(3.0)
        assert lm.grad(lambda y: x * y)(x) == 3
        assert lm.grad(lambda a, b: a * b * b, (0, 1))(x, x) == (9, 18)
        assert lm.grad(lambda x: x * lm.grad(lambda y: x + y)(x))(1.0) == 1

    def test_a_weight_that_is_an_argument_too(self):
        weight = lm.Parameter(3.0)
        assert lm.grad(lambda x: x * x * weight, 0, weight)(weight) == (18, 27)

    def test_results_share_no_memory(self):
        x, seed = lm.Tensor(X), lm.Tensor(X)
        out, pullback = lm.vjp(lambda a, b: a + b, x, x)
        values = [x, seed, out, *pullback(seed), *lm.jvp(lambda a: a, x, seed)]
        for a, b in itertools.combinations(values, 2):
            assert not np.shares_memory(a.asnumpy(), b.asnumpy())

    def test_pullback_survives_later_writes(self):
        x, weight = lm.Tensor(X), lm.Parameter(X)
        out, pullback = lm.vjp(lambda x: lnp.exp(x * x * weight), x)
        x[...], weight[...], out[...] = 0, 0, 0
        assert_close(pullback(np.ones(3)), [2 * X * X * np.exp(X**3)])

    def test_stop_gradient(self):
        assert ops.stop_gradient is lm.stop_gradient
        f = lambda x: x * lm.stop_gradient({"x": x * x})["x"]  # noqa: E731
        assert (lm.grad(f)(3.0), lm.grad(lm.grad(f))(3.0)) == (9, 0)

    def test_complex_gradient_points_uphill(self):
        assert_close(lm.grad(lambda z: abs(z) ** 2)(np.complex128(3 + 4j)), 6 + 8j)

    @pytest.mark.parametrize(
        ("call", "words"),
        [
            (lambda: lm.grad(lambda v: None)(1.0), "return tensors, got None"),
            (lambda: lm.grad(lambda v: (v, "a"))(1.0), "has_aux=True"),
            (lambda: lm.grad(lambda v: v, has_aux=True)(1.0), "at least one more value"),
            (lambda: lm.grad(lambda v: v, 1)(1.0), "has 1 positional"),
            (lambda: lm.grad(lambda v: v, None), "nothing to differentiate"),
            (lambda: lm.grad(lambda v: v, (0, 0)), "distinct"),
            (lambda: lm.grad(lambda v: v, 0, [1.0])(1.0), "needs Parameters"),
            (lambda: lm.grad(3), "needs a function"),
            (lambda: lm.jvp(lnp.sin, X, X[:2]), r"needs shape \(3,\), got \(2,\)"),
            (lambda: lm.jvp(lnp.add, (X, X), (X,)), "nested as"),
            (lambda: lm.vjp(lnp.sin, X)[1](), "nested as"),
        ],
    )
    def test_mistakes(self, call, words):
        with pytest.raises(LaminaError, match=words):
            call()


def test_python_values_eagerly():
    def f(x):
        return x * float(x.asnumpy()) if x > 0 else -x

    assert (lm.grad(f)(3.0), lm.grad(f)(-3.0), lm.jvp(f, 3.0, 2.0)[1]) == (3, -1, 6)


@pytest.mark.usefixtures("graph_mode")
def test_no_silent_cut_in_graph_mode():
    def f(x):
        return x * float(x.asnumpy())

    with pytest.raises(TraceError, match=r"(?s)the argument x.*x \* float"):
        lm.grad(f)(lm.Tensor(3.0))


@pytest.mark.usefixtures("graph_mode")
def test_transforms_written_anew_compile_once(compiled_names):
    net = Scale()

    def cube(x):
        return x**3

    for step in range(1, 4):
        x = np.float64(step)
        assert lm.grad(lm.grad(cube))(x) == 6 * step
        assert lm.grad(net.construct, None, [net.w])(x, x) == (step * step,)
        assert_close(lm.vmap(cube)(X * step), (X * step) ** 3)
        assert lm.jvp(cube, x, x)[1] == 3 * step**3
        assert lm.vjp(cube, x)[1](x) == (3 * step**3,)
    assert len(compiled_names) == 6


def test_transforms_of_a_compiled_function_run_compiled(compiled_names):
    calls = lm.Parameter(0)

    @lm.jit
    def f(x):
        calls.set_data(calls + 1)
        return lnp.sin(x) * x, lnp.log(x - 9)

    for _ in range(3):
        assert_close(lm.grad(lambda x: f(x)[0])(X), np.cos(X) * X + np.sin(X))
        assert_close(lm.jvp(f, X, X)[1][0], (np.cos(X) * X + np.sin(X)) * X)
        assert_close(lm.vmap(f)(X)[0], np.sin(X) * X)
    assert compiled_names == ["f_forward", "f_backward", "f_jvp", "f_vmap"]
    assert calls == 9


def forward(f):
    return lambda x: lm.jvp(f, x, lnp.ones_like(x))[1]


def batched(f):
    return lambda x: lm.vmap(f)(lnp.stack([x, 2 * x]))[0]


@pytest.mark.parametrize(
    "order", list(itertools.permutations([lm.grad, forward, batched, lm.jit]))[::2]
)
def test_any_order(order):
    def f(x):
        return lnp.sin(x) * x

    for transform in order:
        f = transform(f)
    assert_close(f(lm.Tensor(X)), 2 * np.cos(X) - X * np.sin(X))


def test_views_and_assignment():
    def f(x, y):
        a = x * 1
        column = a.T[1]
        a[0] = y
        column *= column.sum()
        a[[1, 1], [0, 2]] += y[:2]
        return a[::-1], column

    check_derivatives(f, [np.outer(X, X)[:2], X], order=2)


def test_an_array_that_changes_between_uses():
    def f(x):
        buffer, total = np.zeros(3), 0
        for step in range(3):
            buffer[step] = 1
            total = total + x * buffer
        return total

    assert_close(lm.grad(f)(X), np.array([3, 2, 1]))


def test_stored_tensors_stay_usable():
    weight, kept = lm.Parameter(X), {}

    def f(x):
        kept["copy"], kept["state"] = weight.copy(), x * weight + kept.get("state", 0)
        kept["view"] = kept["state"][1:]
        return kept["state"]

    for _ in range(2):
        assert_close(lm.grad(f)(X), X)
    weight[...] = 0
    kept["view"][0] = 5
    assert_close([kept["copy"] + 0, kept["state"] + 0], [X, np.array([0.5, 5, 8])])


def test_a_write_between_aliased_arguments_is_refused():
    def f(a, b):
        a[0] = 0
        return b

    x = lm.Tensor(X)
    with pytest.raises(TraceError, match="shares memory"):
        lm.grad(f, (0, 1))(x, x)


def test_a_long_chain():
    def f(x):
        for _ in range(10_000):
            x = x * 1.0001
        return x

    assert_close(lm.grad(f)(np.float64(1)), 1.0001**10_000)


def test_only_residuals_are_kept():
    def f(x):
        for _ in range(40):
            x = (x + 1)[::-1] * 0.5
        return x

    x = lm.Tensor(np.ones(100_000))
    tracemalloc.start()
    lm.grad(f)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 800_000


def test_printing_shows_values_eagerly():
    shown = []
    lm.grad(lambda x: shown.append(str(x * 2)) or x)(X)
    assert shown == [str(X * 2)]


def newton_root(a):
    r = a
    while abs(r * r - a) > 1e-4:
        r = (r + a / r) / 2
    return r


def piecewise(x):
    if x > 2:
        return newton_root(x)
    return x * x


@pytest.mark.usefixtures("both_modes")
def test_python_control_flow():
    assert_close(lm.value_and_grad(newton_root)(4.0), [2, 0.25], 1e-4)
    assert_close(lm.grad(lm.grad(piecewise))(4.0), -1 / 32, 1e-3)
    assert_close(lm.jvp(piecewise, 1.0, 1.0), [1, 2])
    xs = np.array([9.0, -1, 4])
    assert_close(lm.vmap(lm.grad(lm.jit(piecewise)))(xs), np.array([1 / 6, -2, 1 / 4]), 1e-4)
    assert_close(lm.grad(lm.vmap(lm.jit(piecewise)))(xs), np.array([1 / 6, -2, 1 / 4]), 1e-4)


def test_numpy_does_not_cut_a_gradient_silently():
    with pytest.raises(TraceError, match=r"(?s)np\.exp\(x\).*lamina\.numpy"):
        lm.grad(lambda x: np.exp(x).sum())(lm.Tensor([1.0]))
