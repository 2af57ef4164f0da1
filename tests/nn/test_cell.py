"""Cells, their containers and Parameters."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from lamina import Parameter, ParameterTuple, Tensor, context, nn
from lamina.errors import DTypeError, OutOfRangeError, ShapeError

X = np.arange(4, dtype=np.float32).reshape(2, 2)
modes = pytest.mark.parametrize("mode", [context.PYNATIVE_MODE, context.GRAPH_MODE])


class Affine(nn.Cell):
    def __init__(self, scale=2.0):
        super().__init__()
        self.weight = Parameter(np.eye(2, dtype=np.float32) * scale)
        self.bias = Parameter(np.ones(2, np.float32), requires_grad=False)

    def construct(self, x):
        y = x @ self.weight + self.bias
        return y * 0.5 if self.training else y


class Network(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = Affine()
        self.blocks = nn.CellList([Affine(3.0)])
        self.blocks.append(nn.SequentialCell({"inner": Affine(4.0)}))
        self.plain = [Affine(5.0)]
        self.tied = self.first.weight

    def construct(self, x):
        for cell in [self.first, *self.blocks, *self.plain]:
            x = cell(x)
        return x


def expected(x, scales=(2, 3, 4, 5), factor=1):
    for scale in scales:
        x = (x * scale + 1) * factor
    return x


def test_parameters_are_found_once_under_dotted_names():
    net = Network()
    assert [name for name, _ in net.parameters_and_names()] == [
        *("tied", "first.bias", "blocks.0.weight", "blocks.0.bias"),
        *("blocks.1.inner.weight", "blocks.1.inner.bias", "plain.0.weight", "plain.0.bias"),
    ]
    assert [each.name for each in net.trainable_params()] == [
        *("first.weight", "blocks.0.weight", "blocks.1.inner.weight", "plain.0.weight")
    ]
    assert len(net.untrainable_params()) == 4 and len(net.trainable_params(recurse=False)) == 1
    assert net.cells() == [net.first, net.blocks, net.plain[0]]
    assert "(inner): Affine()" in repr(net)


@modes
def test_a_cell_follows_its_flags_parameters_and_children(mode):
    context.set_context(mode=mode)
    net = Network()
    assert_allclose(net(Tensor(X)), expected(X))
    assert net.set_train() is net and net.blocks[1][0].training
    assert_allclose(net(Tensor(X)), expected(X, factor=0.5))
    net.set_train(False).first.weight.set_data(np.eye(2) * 7)
    net.plain[0].weight = Parameter(np.eye(2, dtype=np.float32))
    assert_allclose(net(Tensor(X)), expected(X, (7, 3, 4, 1)))
    assert len(lm.recompile_reasons(net)) == (mode == context.GRAPH_MODE)
    del net.blocks[0]
    assert_allclose(net(Tensor(X)), expected(X, (7, 4, 1)))


@modes
def test_training_by_gradient_descent(mode):
    context.set_context(mode=mode)

    class Step(nn.Cell):
        def __init__(self, net):
            super().__init__()
            self.net, self.weights = net, ParameterTuple(net.trainable_params())
            self.gradient = lm.grad(lambda x: (net(x) ** 2).sum(), None, self.weights)

        def construct(self, x, rate):
            for weight, gradient in zip(self.weights, self.gradient(x), strict=True):
                weight -= rate * gradient

    step, weight = Step(Affine()), np.eye(2) * 2
    for rate in (0.01, 0.02, 0.03):
        step(Tensor(X), rate)
        weight -= rate * 2 * X.T @ (X @ weight + 1)
    assert_allclose(step.net.weight, weight, rtol=1e-5)
    assert lm.recompile_reasons(step) == []


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_of_a_compiled_cell_is_independent(duplicate):
    context.set_context(mode=context.GRAPH_MODE)
    net = Network()
    net(X)
    twin = duplicate(net)
    twin.first.weight *= 0
    assert twin.tied is twin.first.weight and twin.tied.name == "first.weight"
    assert not twin.first.bias.requires_grad
    assert_allclose(twin(X), expected(X, (0, 3, 4, 5)))
    assert_allclose(net(X), expected(X))


def test_a_compiled_cell_can_be_collected():
    context.set_context(mode=context.GRAPH_MODE)
    net = Affine()
    net(X)
    reference = weakref.ref(net.weight)
    del net
    gc.collect()
    assert reference() is None


def test_containers_act_as_lists():
    a, b, c = Affine(2.0), Affine(3.0), Affine(4.0)
    cells = nn.CellList([a])
    cells += [c]
    cells.insert(1, b)
    assert list(cells) == [a, b, c] and cells[-1] is c and c.weight.name == "2.weight"
    sequence = nn.SequentialCell([a, b, c])
    assert_allclose(sequence[1:](Tensor(X)), expected(X, (3, 4)))
    assert c.weight.name == "2.weight"
    with pytest.raises(OutOfRangeError):
        cells[3]
    with pytest.raises(DTypeError, match="the class Affine"):
        cells.append(Affine)
    with pytest.raises(DTypeError, match="construct"):
        cells(X)


def test_parameter_methods():
    parameter = Parameter(X, "w")
    before, memory = parameter.value(), parameter.asnumpy()
    assert parameter.set_data(X.astype(np.float64) + 1) is parameter
    assert parameter.dtype == np.float32 and type(parameter + 1) is Tensor
    assert_allclose(memory, X + 1)
    assert_allclose(before, X)
    with pytest.raises(ShapeError, match=r"\(2,\) for w.*\(2, 2\)"):
        parameter.set_data(X[0])
    (moment,) = ParameterTuple([parameter]).clone("moments", "zeros")
    assert (moment.name, moment.tolist()) == ("moments.w", [[0, 0], [0, 0]])
    with pytest.raises(DTypeError, match="item 0 is Tensor"):
        ParameterTuple([Tensor(X)])
