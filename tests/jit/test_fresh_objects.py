"""Functions and objects that are made anew for each call, or by each call."""

import dataclasses
import functools
import queue

import numpy as np
import pytest

import lamina as lm
from lamina import Parameter, Tensor, context, nn
from lamina.errors import TraceError

X = Tensor([1.0, 2.0])


@pytest.mark.filterwarnings("error::lamina.errors.RecompileWarning")
@pytest.mark.parametrize("transform", [lm.grad, lambda f: lm.vmap(lm.grad(f))])
def test_a_new_lambda_each_turn_reuses_the_program(transform):
    def gradient(batch, scale):
        return transform(lambda w: (w * batch * scale).sum())(X)

    context.set_context(mode=context.GRAPH_MODE)
    for turn in range(12):  # The eighth compilation would warn.
        assert gradient(Tensor(float(turn)), turn / 2).tolist() == [turn * turn / 2] * 2


def counter(scale):
    calls = 0

    def f(x):
        nonlocal calls
        calls += 1
        return x * scale * calls

    return f


def test_closures_of_one_function_keep_their_own_variables():
    def history(both):
        fs = [counter(1), counter(1)]
        pairs = [(0, 1), (0, 1), (0, 0), (1, 0), (1, 1), (0, 0), (0, 1)]
        return [both(fs[a], fs[b], X).tolist() for a, b in pairs]

    def both(f, g, x):
        return f(x) + 10 * g(x)

    assert history(lm.jit(both)) == history(both)


@pytest.mark.parametrize("make", [lambda: lambda: 0, lambda: Parameter(X)])
def test_a_key_is_told_from_its_look_alike(make):
    listed, other = make(), make()
    table = {listed: 5}
    f = lm.jit(lambda key, x: x * table.get(key, 1))
    assert [f(key, X)[0].item() for key in (other, listed, other)] == [1, 5, 1]


class Holder:
    def __init__(self, value):
        self.value = value

    def times(self, z):
        return self.value * z


@pytest.mark.parametrize(
    "make",
    [
        lambda x: lambda z: x * z,
        lambda x: lambda z, half=x / 2: 2 * half * z,
        lambda x: functools.partial(lm.numpy.multiply, x + 0),
        lambda x: Holder(x + 0).times,
    ],
)
def test_a_returned_function_holds_the_tensors_of_its_own_call(make):
    compiled = lm.jit(make)
    first, second = compiled(X), compiled(X * 10)
    assert (first(2).tolist(), second(2).tolist()) == ([2, 4], [20, 40])


@dataclasses.dataclass
class Batch:
    data: object
    total: object = None


def test_arrays_in_a_dataclass_are_run_time_values():
    @lm.jit
    def f(batch):
        batch.data[0] += 1
        batch.total = batch.data.sum()

    for turn in range(3):
        array = np.full(2, float(turn))
        batch = Batch(array)
        f(batch)
        assert batch.data is array
        assert (array.tolist(), batch.total.item()) == ([turn + 1, turn], 2 * turn + 1)
    assert lm.recompile_reasons(f) == []


def test_a_changed_list_keeps_its_arrays():
    array = np.ones(2)
    items = [array]
    lm.jit(lambda items: items.append(items[0] * 2))(items)
    assert items[0] is array
    assert items[1].tolist() == [2, 2]


class Scale(nn.Cell):
    def __init__(self, size):
        super().__init__()
        self.weight = Parameter(np.full(size, 2, np.float32))

    def construct(self, x):
        return x * self.weight


class Lazy(nn.Cell):
    layer = None

    def construct(self, x):
        if self.layer is None:
            self.layer = Scale(len(x))
        return self.layer(x)


def test_a_cell_may_build_its_layers_at_the_first_call():
    context.set_context(mode=context.GRAPH_MODE)
    net = Lazy()
    assert net(X).tolist() == [2, 4]
    (weight,) = net.trainable_params()
    weight += 1
    assert (weight.name, net(X).tolist()) == ("layer.weight", [3, 6])


def store(x):
    array = np.zeros(2)
    array[0] = x.sum()


@pytest.mark.parametrize("f", [store, lambda x: np.exp(x)])
def test_numpy_on_a_traced_tensor_points_to_the_library(f):
    with pytest.raises(TraceError, match=r"Fix: .*lamina\.numpy"):
        lm.jit(f)(X)


def test_a_queue_is_refused():
    results = queue.Queue()
    with pytest.raises(TraceError, match=r"results\.put would run only"):
        lm.jit(lambda x: results.put(x))(X)
    assert results.empty()
