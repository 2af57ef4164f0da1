"""Writes to arguments and captured tensors, and aliasing, against the same code on NumPy arrays."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina as lm
from lamina import Tensor
from lamina.errors import ArgumentError, TraceError


def matrix():
    return np.arange(12, dtype=np.float32).reshape(3, 4)


def write_then_read(a, b):
    a[0] = 100
    a += 1
    return b * 1


def write_both(a, b):
    a *= 2
    b += 1
    return a + 0, b + 0


def write_through_reshape(a, b):
    flat = a.reshape(-1)
    flat[1] = -1
    return flat * 1


def swap(a, b):
    kept = a[0].copy()
    a[0] = b[-1].sum()
    b[-1] = kept.sum()


PAIRS = {
    "apart": lambda m: (m, m + 1),
    "same": lambda m: (m, m),
    "row": lambda m: (m, m[0]),
    "row first": lambda m: (m[0], m),
    "overlapping": lambda m: (m[:2], m[1:]),
    "columns": lambda m: (m[:, 0], m[:, 1]),
    "transposed": lambda m: (m.T, m),
    "strided": lambda m: (m[:, :3], m + 1),
}


@pytest.mark.filterwarnings("ignore::lamina.errors.RecompileWarning")
@pytest.mark.parametrize("function", [write_then_read, write_both, write_through_reshape, swap])
def test_one_compiled_function_meets_every_kind_of_aliasing(function):
    compiled = lm.jit(function)
    for name, make in [*PAIRS.items(), *PAIRS.items()]:
        expected_base, base = matrix(), Tensor(matrix())
        expected, result = function(*make(expected_base)), compiled(*make(base))
        assert_array_equal(base, expected_base, name)
        for got, wanted in zip(
            *[r if type(r) is tuple else [r] for r in (result, expected)], strict=True
        ):
            assert_array_equal(got, wanted, name)


def test_an_argument_that_is_also_captured():
    shared = Tensor([1.0, 2.0])

    @lm.jit
    def f(x):
        x += 1
        return shared * 1

    assert f(Tensor([0.0, 0.0])).tolist() == [1, 2]
    assert f(shared).tolist() == [2, 3]
    assert f(shared[:]).tolist() == [3, 4]
    assert f(Tensor([0.0, 0.0])).tolist() == [3, 4]


def test_a_cache_is_updated_in_its_own_memory():
    cache = Tensor(np.zeros((4, 2), np.float32))
    memory, row = cache.asnumpy(), cache[2]

    @lm.jit
    def store(position, value):
        cache[position] = value

    for position in range(4):
        store(Tensor(position), Tensor([position, 1.0]))
    assert memory.tolist() == [[0, 1], [1, 1], [2, 1], [3, 1]] and row.tolist() == [2, 1]
    assert lm.recompile_reasons(store) == []


def test_a_captured_view_writes_to_its_base():
    base = Tensor(matrix())
    column = base[:, 1]

    @lm.jit
    def f():
        column[...] = 0
        return base.sum()

    assert float(f()) == matrix().sum() - matrix()[:, 1].sum()
    assert base[:, 1].tolist() == [0, 0, 0]


def test_arrays_are_updated_in_place_too():
    array, compiled = matrix(), lm.jit(write_both)
    compiled(array[:, 0], array[:, 1])
    assert array[:, :2].tolist() == [[0, 2], [8, 6], [16, 10]]
    with pytest.raises(TraceError, match="a is changed in place, and shares memory with b"):
        compiled(array[:2], array[1:])
    array.flags.writeable = False
    with pytest.raises(ArgumentError, match="read-only"):
        compiled(array[:, 0], matrix()[:, 1])


def test_results_alias_as_in_eager_mode():
    @lm.jit
    def f(x):
        y = x * 2
        return x, x[1].T, y, y, y[0], x * 2, x.copy()

    for _ in range(2):
        x = Tensor(matrix())
        same, view, y, y_again, row, twin, copy = f(x)
        assert same is x and y is y_again
        view[0], row[1] = -1, -2
        assert (float(x[1, 0]), float(y[0, 1])) == (-1, -2)
        assert_array_equal(twin, matrix() * 2)
        assert_array_equal(copy, matrix())


def test_a_result_keeps_the_value_from_before_an_update():
    weight = lm.Parameter([1.0, 2.0])

    @lm.jit
    def step():
        before = weight.value()
        weight.set_data(weight * 2)
        return before, weight

    first, same = step()
    step()
    assert first.tolist() == [1, 2] and same is weight and weight.tolist() == [4, 8]


def test_adding_to_a_scalar_is_in_place_only_where_it_is_eagerly():
    def bump(x):
        x += 1
        return x

    for function in (bump, lm.jit(bump)):
        array, scalar = Tensor(1.0), Tensor([1.0]).sum()
        assert (float(function(array)), float(function(scalar))) == (2, 2)
        assert (float(array), float(scalar)) == (2, 1)


@pytest.mark.parametrize("mode", [lambda f: f, lm.jit])
def test_a_view_sees_a_write_under_a_condition(mode):
    def f(x):
        a = x * 1
        b = a[0:1]
        a[0] = 0
        if a[0] < 5:
            a[0] = 2
        return b

    assert mode(f)(Tensor([1.0, 7.0])).tolist() == [2]


@pytest.mark.parametrize("mode", [lambda f: f, lm.jit])
def test_an_alias_sees_a_write(mode):
    def f(x):
        v = Tensor(np.zeros(3, np.float32))
        w = v
        v[1] = x
        return (w * x).sum()

    value, gradient = mode(lm.value_and_grad(f))(Tensor(3.0))
    assert (float(value), float(gradient)) == (9, 6)


def test_a_failed_trace_changes_nothing():
    weight, log = lm.Parameter([1.0]), []

    def f(x):
        weight[0] = 5
        log.append(1)
        return x[x > 0]

    with pytest.raises(TraceError, match="boolean mask"):
        lm.jit(f)(lm.Tensor([1.0]))
    assert weight.tolist() == [1] and log == []
