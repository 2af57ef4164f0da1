"""Indexing, assignment and views with seeded random keys, against NumPy."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina as lm
from lamina import Tensor
from lamina.errors import ArgumentError, OutOfRangeError, ShapeError


def interpreted(function):
    """Traces the function and interprets the graph: far quicker than compiling each case."""

    def call(*args):
        from lamina.ir.interpreter import run
        from lamina.transforms.jit.dispatcher import Dispatcher

        def interpret(made):
            evaluate = lambda arrays: run(made.runner.function, arrays)  # noqa: E731
            return made.call(args, {}, lambda *inputs: made.runner(*inputs, evaluate=evaluate))

        return Dispatcher(function).find(args, {}, interpret)

    return call


def in_modes(eager, traced, compiled):
    """Runs a test of `mode` and `seeds`, with this many seeds in each mode."""
    cases = [(lambda f: f, range(eager)), (interpreted, range(traced)), (lm.jit, range(compiled))]
    return pytest.mark.parametrize(("mode", "seeds"), cases, ids=["eager", "traced", "compiled"])


def random_slice(rng, length):
    bound = lambda: rng.choice([None, rng.randint(-length - 1, length + 1)])  # noqa: E731
    return slice(bound(), bound(), rng.choice([None, None, 1, 2, -1, -2]))


def random_key(rng, shape, advanced=True):
    parts, axis, count = [], 0, rng.choice([1, 2, 3])
    while axis < len(shape) and rng.random() < 0.85:
        length = shape[axis]
        kind = rng.choice(
            ["int", "slice", "slice", "new", "..."] + ["array", "list", "mask"] * advanced
        )
        axis += kind not in ("new", "...")
        if kind == "new":
            parts.append(None)
        elif kind == "..." and not any(part is ... for part in parts):
            parts.append(...)
            left = rng.randint(0, len(shape) - axis)
            rest = [random_slice(rng, each) for each in shape[len(shape) - left :]]
            return (*parts, *rest)
        elif kind == "slice" or not length:
            parts.append(random_slice(rng, length))
        elif kind == "int":
            parts.append(rng.randrange(-length, length))
        elif kind == "mask":
            parts.append(np.array([rng.random() < 0.5 for _ in range(length)]))
        else:
            picks = [rng.randrange(-length, length) for _ in range(count)]
            parts.append(
                picks if kind == "list" else np.array(picks).reshape(rng.choice([-1, (-1, 1)]))
            )
    return parts[0] if len(parts) == 1 and rng.random() < 0.5 else tuple(parts)


def random_array(rng):
    shape = [rng.choice([0, 1, 2, 3, 4, 4, 5]) for _ in range(rng.randint(0, 4))]
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@in_modes(1500, 300, 15)
def test_reading(mode, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        array = random_array(rng)
        key = random_key(rng, array.shape)
        pick = mode(lambda x, key=key: x[key])
        try:
            expected = array[key]
        except IndexError:
            with pytest.raises(OutOfRangeError):
                pick(Tensor(array))
            continue
        tensor = Tensor(array)
        result = pick(tensor)
        assert_array_equal(result, expected, f"{seed}: {array.shape} {key}", strict=True)
        shares = np.shares_memory(result.asnumpy(), tensor.asnumpy())
        assert shares == np.shares_memory(expected, array), (seed, key)


@in_modes(1500, 300, 15)
def test_assignment(mode, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        array = random_array(rng)
        key, tensor = random_key(rng, array.shape), Tensor(array)
        try:
            shape = array[key].shape
        except IndexError:
            continue
        shape = [rng.choice([1, each, each]) for each in shape[rng.randint(0, len(shape)) :]]
        value = -1 - np.arange(np.prod(shape), dtype=np.float32).reshape(shape)

        def assign(x, value, key=key, adds=seed % 3 == 0):
            if adds:
                x[key] += value
            else:
                x[key] = value

        assign(array, value)
        mode(assign)(tensor, Tensor(value))
        assert_array_equal(tensor, array, f"{seed}: {key}")


def view_program(seed):
    """Takes views of views and writes through them. The same code runs on arrays and Tensors."""

    def program(x):
        rng, views = random.Random(seed), [x, x * 2]
        for turn in range(8):
            view, action = rng.choice(views), rng.randrange(6)
            if action == 0:
                views.append(view.T)
            elif action == 1:
                views.append(view.reshape(-1))
            elif action == 2:
                view += turn
            elif action == 3:
                view[...] = view[::-1]
            else:
                part = view[random_key(rng, view.shape, advanced=False)]
                views += [part] if part.shape else []
        return views

    return program


@in_modes(600, 80, 8)
def test_views_and_writes(mode, seeds):
    for seed in seeds:
        base = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
        tensor = Tensor(base)
        pick = (lambda x: x, lambda x: x[:, 1:], lambda x: x[1])[seed % 3]
        expected, results = view_program(seed)(pick(base)), mode(view_program(seed))(pick(tensor))
        for result, wanted in zip([tensor, *results], [base, *expected], strict=True):
            assert_array_equal(result, wanted, f"seed {seed}", strict=True)


@pytest.mark.parametrize("mode", [lambda f: f, lm.jit])
def test_tensors_as_indices_and_masks(mode):
    def f(x, rows, at):
        picked = x[rows, 1:], x[at], x[:, at]
        x[x > 7] = -1
        x[rows, at] = 50
        x[x[:, 0] == 0] = x[1]
        return [each + 0 for each in picked]

    array, rows, at = np.arange(12.0).reshape(3, 4), np.array([2, -2]), np.array(-1)
    tensor = Tensor(array)
    for result, wanted in zip(
        mode(f)(tensor, Tensor(rows), Tensor(at)), f(array, rows, at), strict=True
    ):
        assert_array_equal(result, wanted)
    assert_array_equal(tensor, array)
    with pytest.raises(OutOfRangeError, match="index 3 is out of bounds"):
        mode(lambda x, i: x[i])(tensor, Tensor(3))


@pytest.mark.parametrize("mode", [lambda f: f, lm.jit])
@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda x: x[0, 0, 0], OutOfRangeError),
        (lambda x: x[..., ...], OutOfRangeError),
        (lambda x: x[1.5], OutOfRangeError),
        (lambda x: x[10**30], OutOfRangeError),
        (lambda x: x[::0], ArgumentError),
        (lambda x: x[[True]], OutOfRangeError),
        (lambda x: x.__setitem__(0, [1, 2]), ShapeError),
        (lambda x: x.__setitem__((0, 0), x[0]), ShapeError),
        (lambda x: lm.numpy.broadcast_to(x, (2, 2, 3))[0].__setitem__(0, 1), ArgumentError),
    ],
)
def test_mistakes(mode, mistake, error):
    with pytest.raises(error):
        mode(mistake)(Tensor(np.zeros((2, 3))))


def test_a_long_chain_of_views():
    view = base = Tensor(np.zeros(5001))
    for _ in range(5000):
        view = view[1:]
    lm.jit(lambda: view.__iadd__(1))()
    assert base.asnumpy().nonzero()[0].tolist() == [5000]
