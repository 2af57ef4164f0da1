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


@modes
def test_to_float_casts_inputs_and_leaves_parameters(mode):
    context.set_context(mode=mode)
    net = nn.SequentialCell(nn.Dense(2, 2), nn.LayerNorm((2,)))
    assert net(Tensor(X)).dtype == np.float32
    assert net.to_float(lm.float16)(Tensor(X)).dtype == np.float16
    gradients = lm.grad(net, None, net.trainable_params())(Tensor(X))
    assert {each.dtype for each in (*gradients, *net.get_parameters())} == {X.dtype}
    net[1].to_float(lm.float32)
    assert net(Tensor(X)).dtype == np.float32 and net[0].get_flags()["fp16"]


@modes
def test_forward_hooks_change_inputs_and_outputs_until_removed(mode):
    context.set_context(mode=mode)
    net = nn.SequentialCell(Affine())
    assert_allclose(net(Tensor(X)), X * 2 + 1)
    before = net[0].register_forward_pre_hook(lambda cell, inputs: inputs[0] + 1)
    net[0].register_forward_hook(lambda cell, inputs, output: output * inputs[0])
    assert_allclose(net(Tensor(X)), ((X + 1) * 2 + 1) * (X + 1))
    before.remove()
    assert_allclose(net(Tensor(X)), (X * 2 + 1) * X)


def test_a_backward_hook_sees_and_replaces_gradients():
    net, seen = Affine(), []

    def hook(cell, grad_input, grad_output):
        seen.extend([grad_input[0].tolist(), grad_output[0].tolist()])
        return grad_input[0] * 10

    net.register_backward_hook(hook)
    gradient = lm.grad(lambda x: (net(x) * 3).sum(), 0, net.weight)
    of_input, of_weight = gradient(Tensor([[1.0, 2.0]]))
    assert seen == [[[6, 6]], [[3, 3]]] and of_input.tolist() == [[60, 60]]
    assert of_weight.tolist() == [[3, 3], [6, 6]]
    with pytest.raises(lm.errors.TraceError, match="only in eager mode"):
        lm.jit(gradient)(Tensor(X))


@modes
def test_children_can_be_replaced_by_name(mode):
    context.set_context(mode=mode)
    net = Network()
    net(Tensor(X))
    net._cells["first"] = Affine(6.0)
    net.blocks[1].inner = Affine(7.0)
    assert net.blocks[1].inner is net.blocks[1].cell_list[0]
    assert net.blocks[1].inner.weight.name == "blocks.1.inner.weight"
    assert_allclose(net(Tensor(X)), expected(X, (6, 3, 7, 5)))


@modes
def test_a_dict_of_cells(mode):
    class Heads(nn.Cell):
        def __init__(self):
            super().__init__()
            self.heads = nn.CellDict({"a": Affine(2.0)})

        def construct(self, x):
            return sum(head(x) for head in self.heads.values())

    context.set_context(mode=mode)
    net = Heads()
    assert_allclose(net(Tensor(X)), X * 2 + 1)
    net.heads["b"] = Affine(3.0)
    assert [each.name for each in net.trainable_params()] == ["heads.a.weight", "heads.b.weight"]
    assert_allclose(net(Tensor(X)), X * 5 + 2)


def test_apply_visits_children_first_and_flags_reach_all():
    net, visited = nn.SequentialCell(Affine(), nn.SequentialCell(nn.ReLU())), []
    net.apply(lambda cell: visited.append(cell.param_prefix))
    assert visited == ["0", "1.0", "1", ""]
    assert net.add_flags_recursive(is_first=True)[1][0].is_first


def test_members_of_a_parameter_tuple_keep_their_own_names():
    net = nn.SequentialCell({"rnn": nn.GRU(2, 2, has_bias=False)})
    assert list(net.parameters_dict()) == ["rnn.weight_ih_l0", "rnn.weight_hh_l0"]
