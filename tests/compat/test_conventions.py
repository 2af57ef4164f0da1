"""Composite functions, old layers, and where a script follows MindSpore and not NumPy."""

import io

import numpy as np
import pytest
from PIL import Image

import lamina as lm
from lamina.errors import ArgumentError, DTypeError, ShapeError


@pytest.fixture(params=[lm.PYNATIVE_MODE, lm.GRAPH_MODE], ids=["eager", "graph"])
def mode(request, ms):
    ms.set_context(mode=request.param)


def test_a_training_step_written_with_composites(ms, mode):
    ops, clip = ms.ops, ms.ops.composite.MultitypeFuncGraph("clip")

    @clip.register("Tensor", "Tensor")
    def _never(limit, gradient):
        raise AssertionError

    @clip.register("Number", "Tensor")
    def _by_number(limit, gradient):
        if gradient.sum() > limit:
            return ops.fill(ops.dtype(gradient), ops.shape(gradient), limit)
        return gradient

    class Step(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.weights = ms.ParameterTuple(ms.Parameter(ms.Tensor([1.0]), n) for n in "ab")
            self.optimizer, self.hyper_map = ms.nn.SGD(self.weights, 1.0), ops.HyperMap()
            self.grad = ops.GradOperation(get_by_list=True)

        def loss(self, x):
            return self.weights[0] * x + self.weights[1] * 10

        def construct(self, x, limit):
            gradients = ops.identity(self.grad(self.loss, self.weights)(x))
            gradients = self.hyper_map(ops.Partial()(clip, limit), gradients)
            return ops.Depend()(x, self.optimizer(gradients))

    step = Step()
    step(ms.Tensor(2.0), 3.0)
    step(ms.Tensor(5.0), 4.0)
    assert [weight.item() for weight in step.weights] == [1 - 2 - 4, 1 - 3 - 4]
    with pytest.raises(DTypeError, match=r"clip has no function for \(String, Int\)"):
        clip("a", 1)
    with pytest.raises(ArgumentError, match="'tensor'"):
        clip.register("tensor")


def test_maps(ms):
    nest, seen = [1, (2, 3)], []
    assert ms.ops.HyperMap()(lambda a, b: a + b, nest, nest) == (2, (4, 6))
    assert ms.ops.Map(lambda a, b: a + b)(nest, nest) == (2, (2, 3, 2, 3))
    assert ms.ops.HyperMap(lambda a: seen.append(a) or a, reverse=True)(nest) == (1, (2, 3))
    assert seen == [3, 2, 1]
    with pytest.raises(ShapeError, match=r"lengths \[2, 1\]"):
        ms.ops.HyperMap()(max, nest, [1])


def test_augmented_assignment_leaves_other_names_alone(ms, mode):
    class Residual(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.calls = ms.Parameter(ms.Tensor([0]))

        def construct(self, x):
            shortcut = x
            x *= 3
            x[0] += 1
            self.calls += 1
            return x + shortcut

    net, x = Residual(), ms.Tensor([1.0, 1.0])
    assert (net(x).tolist(), x.tolist(), net.calls.tolist()) == ([5, 4], [1, 1], [1])


def test_decorators_for_mindspores_compiler(ms):
    @ms.ops.constexpr
    def half(n):
        return n // 2

    @ms.jit(jit_config=ms.JitConfig("O2"))
    def front(x):
        return x[: half(len(x))]

    assert front(ms.mutable(ms.Tensor([1, 2, 3, 4]))).tolist() == [1, 2]


def test_dtypes_are_those_that_tensors_give(ms):
    x = ms.Tensor(shape=(2, 3), dtype=ms.half, init=ms.common.initializer.One())
    assert x.dtype is ms.dtype.float16
    assert {ms.float16: "found"}[x.dtype] == "found"
    assert x.sum(keep_dims=True).tolist() == [[6]]
    double = lm.jit(lambda: x * 2)
    assert double().dtype == ms.float16
    x.set_dtype(ms.int8)
    assert (double().dtype, double().max().item()) == (ms.int8, 2)
    x.requires_grad, parameter = True, ms.Parameter(x, requires_grad=False)
    assert (x.requires_grad, parameter.requires_grad) == (False, False)
    assert ms.Parameter(x).requires_grad
    assert ms.dtype_to_nptype(ms.int8) is np.int8
    assert (ms.pytype_to_dtype(float), ms.dtype_to_pytype(ms.bool_)) == (np.float64, bool)
    with pytest.raises(ShapeError, match="holds no numbers"):
        ms.Tensor(shape=(None, 3)) + 1


def test_a_list_filled_late_has_mindspores_names(ms):
    net = ms.nn.Cell()
    net.empty, net.started = ms.nn.CellList(), ms.nn.SequentialCell(ms.nn.PReLU())
    for _ in range(2):
        net.empty.append(ms.nn.PReLU())
    net.started.append(ms.nn.PReLU())
    names = [parameter.name for parameter in net.get_parameters()]
    assert names == ["0.w", "1.w", "started.0.w", "started.1.w"]


def test_a_layers_subclass_finds_its_operators(ms, mode):
    class Doubled(ms.nn.Conv1d):
        def construct(self, x):
            y = self.conv2d(self.expand_dims(x, 2), self.weight * 2)
            return self.squeeze(self.bias_add(y, self.bias))

    layer = Doubled(1, 1, 2, pad_mode="valid", has_bias=True, weight_init="ones", bias_init="ones")
    assert layer(ms.Tensor([[[1.0, 2.0, 3.0]]])).tolist() == [[[7, 11]]]


def test_removed_layers(ms, mode):
    x = ms.Tensor([[3.0, 4.0]])
    assert ms.nn.ResizeBilinear()(x[None, None], (1, 4)).ravel().tolist() == [3, 3.5, 4, 4]
    assert ms.nn.MatMul(transpose_x2=True)(x, x).tolist() == [[25]]
    assert ms.nn.CentralCrop(0.5)(ms.numpy.arange(4).reshape(1, 1, 4)).tolist() == [[[1, 2]]]
    assert ms.ops.dot(x1=x, x2=x.T).tolist() == [[25]]
    assert ms.nn.Norm(1)(x).tolist() == [5]
    assert ms.nn.Range(1, 6, 2)().tolist() == [1, 3, 5]
    rows = ms.nn.EmbeddingLookup(1, 2, x, max_norm=2.5)(ms.Tensor([0]))
    np.testing.assert_allclose(rows, [[1.5, 2]], rtol=1e-6)
    wide = ms.ops.interpolate(x[None, None], sizes=(1, 3), mode="bilinear")
    assert wide.ravel().tolist() == [3, 3.5, 4]
    assert [part.item() for part in ms.ops.split(x, axis=1, output_num=2)] == [3, 4]


def test_ftrl_follows_its_equations(ms, mode):
    weight = ms.Parameter(ms.Tensor([1.0, 0.0]), "weight")
    optimizer = ms.nn.FTRL([weight], initial_accum=9.0, learning_rate=0.5, l1=0.5, l2=1.0)
    optimizer((ms.Tensor([-4.0, 0.25]),))
    # The squares grow from 3² to 5², so the linear term is -4 - (5 - 3) / 0.5.
    np.testing.assert_allclose(weight, [(8 - 0.5) / (5 / 0.5 + 2), 0], rtol=1e-6)


def test_settings_and_services_without_effect(ms):
    ms.set_seed(3)
    assert (ms.get_seed(), np.random.rand()) == (3, np.random.RandomState(3).rand())
    assert ms.parallel.auto_parallel_context().get_parallel_mode() == "stand_alone"
    with pytest.warns(UserWarning, match="writes nothing"), ms.SummaryRecord("log") as record:
        record.add_value("scalar", "loss", ms.Tensor(1.0))
    with pytest.raises(NotImplementedError, match="no parameter server"):
        ms.set_ps_context(enable_ps=True)
    rows = ms.dataset.NumpySlicesDataset([1, 2], shuffle=False)
    assert [row[0].item() for row in ms.DatasetHelper(rows, False)] == [1, 2]


@pytest.mark.parametrize("order", [("listed", "chain"), ("chain", "listed")])
def test_a_plain_list_does_not_rename_a_cell(ms, order):
    net, layers = ms.nn.Cell(), [ms.nn.PReLU()]
    for name in order:
        setattr(net, name, layers if name == "listed" else ms.nn.SequentialCell(layers))
    assert list(net.parameters_dict()) == ["chain.0.w"]
    assert list(ms.nn.SequentialCell(net).parameters_dict()) == ["0.chain.0.w"]


def test_a_loss_scale_need_not_have_the_losss_shape(ms, mode):
    gradient = ms.ops.GradOperation(sens_param=True)(ms.ops.identity())
    assert gradient(ms.Tensor([1.0]), ms.Tensor(8).astype("Float32")).tolist() == [8]


def test_py_transforms_work_on_pil_images_and_channels_first(ms):
    from mindspore.dataset.vision import py_transforms as vision

    file = io.BytesIO()
    Image.new("RGB", (4, 2), (255, 0, 51)).save(file, "PNG")
    image = vision.Decode()(np.frombuffer(file.getvalue(), np.uint8))
    assert isinstance(image, Image.Image)
    normalized = vision.Normalize([0, 1, 0.2], [0.5, 1, 1])(vision.ToTensor()(image))
    np.testing.assert_allclose(normalized[:, 0, 0], [2, -1, 0], atol=1e-6)


def test_collectives_and_printing_on_one_rank(ms, mode, capsys):
    class Shared(ms.nn.Cell):
        def construct(self, x):
            ms.ops.Print()("x is", x)
            total = ms.ops.AllGather()(ms.ops.AllReduce(ms.ops.ReduceOp.SUM)(x))
            return ms.ops.Broadcast(0)((total,))[0].max(dim=0)

    net = Shared()
    for _ in range(2):
        assert [each.item() for each in net(ms.Tensor([1, 5]))] == [5, 1]
    assert capsys.readouterr().out == "x is\n[1 5]\n" * 2


def test_state_dict_round_trip(ms):
    source, target = ms.nn.Dense(2, 2), ms.nn.Dense(2, 2)
    target.load_state_dict(source.state_dict())
    assert target.weight.tolist() == source.weight.tolist()
    with pytest.raises(ArgumentError, match="bias"):
        target.load_state_dict({"weight": source.weight})


@pytest.mark.parametrize("use_clip", [False, True])
def test_lars_follows_its_equations(ms, mode, use_clip):
    weight, bias = (lm.Parameter(np.float32([3, 4]), name) for name in ("weight", "bias"))
    inner = ms.nn.Momentum([weight, bias], 0.5, 0.9, weight_decay=0.1, loss_scale=4.0)
    ms.nn.LARS(inner, 0.0, 0.2, use_clip)((lm.Tensor([0.0, 8.0]),) * 2)
    trust = 0.2 * 5 / (2 + 0.1 * 5) / (0.5 if use_clip else 1)
    np.testing.assert_allclose(weight, [3, 4] - 0.5 * trust * np.array([0.3, 2.4]), rtol=1e-6)
    assert bias.tolist() == [3, 3]


def test_cells_that_give_gradients(ms, mode):
    net, x = ms.nn.Dense(2, 1, "ones", "zeros"), lm.Tensor([[1.0, 2.0]])
    gradients = ms.nn.WithGradCell(net, ms.nn.MSELoss())(x, lm.Tensor([[1.0]]))
    assert [each.tolist() for each in gradients] == [[[4, 8]], [4]]
    value, gradient = ms.nn.ForwardValueAndGrad(lambda x: x * x, sens_param=True)(x, x)
    assert (value.tolist(), gradient.tolist()) == ([[1, 4]], [[2, 8]])


def test_a_frozen_weight_has_a_gradient_only_in_graph_mode(ms, mode):
    net = ms.nn.Dense(1, 1)
    net.weight.requires_grad = False
    gradients = ms.grad(net, None, [net.weight, net.bias])(lm.Tensor([[3.0]]))
    is_graph_mode = ms.get_context("mode") == ms.GRAPH_MODE
    assert [*map(float, gradients)] == [3 * is_graph_mode, 1]


def test_focal_loss_follows_its_equation(ms, mode):
    logits, labels = lm.Tensor(np.log(np.float32([[1, 3], [1, 1]]))), lm.Tensor([[1], [0]])
    losses = ms.nn.FocalLoss(lm.Tensor([1.0, 2.0]), reduction="none")(logits, labels)
    np.testing.assert_allclose(losses, [-2 * np.log(0.75) / 16, np.log(2) / 4], rtol=1e-5)


def test_set_seed_reaches_numpy(ms):
    ms.set_seed(3)
    assert np.random.rand() == np.random.RandomState(3).rand()


def test_a_buffer_is_saved_and_not_trained(ms):
    cell = ms.nn.Cell()
    cell.register_buffer("table", lm.Tensor([1.0]))
    assert (list(cell.state_dict()), cell.trainable_params()) == (["table"], [])
