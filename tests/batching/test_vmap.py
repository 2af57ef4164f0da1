"""vmap, as users call it."""

import numpy as np
import pytest
from autodiff.checks import assert_close
from autodiff.conftest import both_modes  # noqa: F401

import lamina as lm
import lamina.numpy as lnp
from lamina.errors import LaminaError

pytestmark = pytest.mark.usefixtures("both_modes")
X = np.arange(6.0).reshape(2, 3)


def test_axes_follow_the_nests():
    def f(tree, scale, offset=0):
        return {"y": tree["a"] * scale + tree["b"][0] + offset, "same": scale * 2}, 1.0

    mapped = lm.vmap(f, [{"b": None, "a": -1}, None], ({"y": 1, "same": None}, 0))
    tree, ones = mapped({"a": X, "b": [10]}, np.array([1.0, 2]), offset=1)
    assert_close(
        [tree["y"], tree["same"], ones], [X * [[1], [2]] + 11, np.array([2, 4]), np.ones(3)]
    )


def test_outer_product_by_nesting():
    outer = lm.vmap(lm.vmap(lambda a, b: a * b, (None, 0)), (0, None))
    assert_close(outer(X[0], X[1, :2]), np.outer(X[0], X[1, :2]))


def test_jacobian_from_a_pullback():
    def jacobian(x):
        return lm.vmap(lm.vjp(lambda x: x[1:] * x[:-1], x)[1])(np.eye(2))[0]

    assert_close(jacobian(X[1]), np.array([[4, 3, 0], [0, 5, 4]]))


def test_gradients_of_weights_for_each_example():
    weight = lm.Parameter(X[1])
    gradient = lm.grad(lambda x: (x @ weight) ** 2, None, [weight])
    assert_close(lm.vmap(gradient)(X), [2 * (X @ X[1])[:, None] * X])


def test_writes():
    def f(column, place):
        local = lnp.zeros(2)
        local[place] = column.sum()
        column[0] = -1
        return local

    x = lm.Tensor(X)
    result = lm.vmap(f, (1, 0))(x, np.array([0, 1, 0]))
    assert_close([result, x], [np.array([[3, 0], [0, 5], [7, 0]]), np.array([[-1] * 3, X[1]])])


def test_results_have_their_own_memory():
    x = lm.Tensor(X)
    same, repeated = lm.vmap(lambda row: (row, x))(x)
    same[...], repeated[0] = 0, 0
    assert_close([x, repeated[1]], [X, X])


def write_outside(row, shared):
    shared[...] = row


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lm.vmap(lnp.add)(X, X.T), r"2 in args\[0\], 3 in args\[1\]"),
        (lambda: lm.vmap(lnp.add)(X, 1.0), r"axis 0 of args\[1\], which has 0 axes"),
        (lambda: lm.vmap(lnp.add, (0,))(X, X), "one entry for each"),
        (lambda: lm.vmap(lnp.add, None)(X, X), "no argument to map"),
        (lambda: lm.vmap(lnp.add, "0")(X, X), "integers or None"),
        (lambda: lm.vmap(lnp.sin, 0, None)(X), "differs between elements"),
        (lambda: lm.vmap(lnp.sin, 0, 2)(X), "axis 2"),
        (lambda: lm.vmap(lambda x: x + x[:2])(X), r"shapes \(3,\) and \(2,\)"),
        (lambda: lm.vmap(float)(X[0]), "one for each of 3"),
        (lambda: lm.vmap(write_outside, (0, None))(X, lm.Tensor(X[0])), "its own value"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises(LaminaError, match=words):
        call()
