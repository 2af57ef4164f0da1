"""Whole programs: networks, control flow, generated programs and round trips."""

import os
from dataclasses import replace

import numpy
import onnx
import pytest
from compiler.random_programs import random_program
from control_flow.checks import outcome
from control_flow.test_generated import REFUSALS, load
from onnx_export.networks import NETWORKS
from onnx_export.running import assert_runs_as, exported, normal, operators_in, session_of, written
from onnx_import.making import by_onnx_runtime, model_of, saved
from sampling import sampled
from stage_checks import assert_close

import lamina as lm
import lamina.numpy as np
from lamina import nn, ops
from lamina.errors import FileError, TraceError
from lamina.formats.importing import limits
from lamina.ir import interpreter

COUNT = int(os.environ.get("LAMINA_TEST_PROGRAMS", "12"))
LAYERS = {
    "mlp": "Gemm Gelu LeakyRelu Softmax",
    "cnn": "Conv BatchNormalization Relu MaxPool ConvTranspose Clip AveragePool Gemm LogSoftmax",
    "transformer": "MatMul Softmax LayerNormalization Gelu",
    "lstm": "Scan",
}


@pytest.mark.parametrize("name", NETWORKS)
def test_network_keeps_its_layers_and_names(name, tmp_path):
    make, shape_for = NETWORKS[name]
    net, x = make(), normal(*shape_for(3))
    path = exported(net, [x], tmp_path, input_names=["image"], output_names=["scores"])
    assert_runs_as(session_of(path), net, x)
    assert_runs_as(session_of(path), lm.load(path), x)
    model = onnx.load(path)
    assert set(operators_in(path)) >= set(LAYERS[name].split())
    assert (model.graph.input[0].name, model.graph.output[0].name) == ("image", "scores")
    assert (model.ir_version, model.opset_import[0].version) == (9, 20)
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    for parameter in net.get_parameters():
        numpy.testing.assert_array_equal(weights[parameter.name], parameter)
    again = lm.export(lm.load(path), file_name=tmp_path / "again.onnx")
    assert_runs_as(session_of(again), net, x)
    assert set(operators_in(again)) >= set(LAYERS[name].split())
    assert {each.name for each in onnx.load(again).graph.initializer} >= set(net.parameters_dict())


@pytest.mark.parametrize("name", sampled(NETWORKS, 3))
def test_gradient_of_network(name, tmp_path):
    make, shape_for = NETWORKS[name]
    net, x = make(), normal(*shape_for(3))

    def gradients(x):
        by_input, by_weights = lm.grad(lambda x: (net(x)[0] ** 2).sum(), 0, net.trainable_params())(
            x
        )
        return by_input, *by_weights

    assert_runs_as(session_of(exported(gradients, [x], tmp_path)), gradients, x, tolerance=1e-4)


def test_own_gradient_does_not_block_export(tmp_path):
    class Quantise(nn.Cell):
        def construct(self, x):
            return np.round(4 * x) / 4

        def bprop(self, x, out, dout):
            return (dout,)

    x, net = numpy.float32([0.1, 0.4, 0.9]), Quantise()
    path = exported(net, [x], tmp_path)
    assert session_of(path)(x)[0].tolist() == lm.load(path)(x).tolist() == [0, 0.5, 1]
    gradient = exported(lm.grad(lambda x: net(x).sum()), [x], tmp_path)
    assert session_of(gradient)(x)[0].tolist() == [1, 1, 1]


def test_branch_is_not_frozen(tmp_path):
    def function(x):
        return 2 * x if x.sum() > 0 else x - 1

    run = session_of(exported(function, [numpy.float32([1, 2])], tmp_path))
    assert run(numpy.float32([-1, -2]))[0].tolist() == [-2, -3]
    assert run(numpy.float32([1, 2]))[0].tolist() == [2, 4]


def test_loop_and_its_gradient(tmp_path):
    def root(a):
        r = a
        while abs(r * r - a) > 1e-4:
            r = (r + a / r) / 2
        return r

    run = session_of(exported(lm.value_and_grad(root), [numpy.float32(9)], tmp_path))
    numpy.testing.assert_allclose(run(numpy.float32(4)), [2, 0.25], 1e-3)
    numpy.testing.assert_allclose(run(numpy.float32(1))[0], 1)


@pytest.mark.parametrize("seed", sampled(range(COUNT), 2))
def test_random_program(seed, tmp_path):
    function, arrays = random_program(seed)
    function = replace(function, updates=())
    found = session_of(written(function, tmp_path))(*arrays)
    for ours, expected in zip(found, interpreter.run(function, arrays), strict=True):
        assert_close(ours, expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", sampled(range(COUNT), 2))
def test_generated_control_flow(seed, tmp_path):
    program, random = load(seed, tmp_path), numpy.random.default_rng(seed)
    cases = [[*random.normal(size=(2, 3)), numpy.int32(n)] for n in range(5)]
    try:
        run = session_of(exported(program, cases[0], tmp_path))
    except TraceError as error:
        assert any(text in error.problem for text in REFUSALS), error
        return
    except (KeyError, NameError, ValueError):  # Every path raises, so there is no result to write.
        assert all(isinstance(outcome(program, x, numpy.array)[0], Exception) for x in cases)
        return
    for case in cases:
        expected, _ = outcome(program, case, numpy.array)
        if isinstance(expected, Exception):
            with pytest.raises(Exception, match="out of data bounds"):
                run(*case)
        else:
            assert_close(run(*case)[0], expected, tolerance=1e-9)


def test_assertion_stops_the_run_and_print_is_left_out(tmp_path):
    def function(x):
        print("sum", x.sum())
        if x.sum() < 0:
            raise ValueError("too small")
        return x + 1

    with pytest.warns(UserWarning, match="cannot print") as caught:
        run = session_of(exported(function, [numpy.ones(2)], tmp_path))
    assert caught[0].lineno == function.__code__.co_firstlineno + 1
    assert run(numpy.ones(2))[0].tolist() == [2, 2]
    with pytest.raises(Exception, match=r"ValueError at test_programs.py:\d+: too small"):
        run(-numpy.ones(2))


def test_custom_operator_is_a_function_of_standard_operators(tmp_path):
    @lm.custom_op(out=lambda x: x)
    def settle(x, out):
        for rows in lm.tiles(len(x), 4):
            y = x[rows]
            for _ in range(2):
                y = ops.softmax(y) + y.mean(axis=1, keepdims=True)
            out[rows] = y

    @lm.custom_op(out=lambda x: x)
    def shrink(x, out):
        y = x[...]
        while abs(y).max() > 0.1:
            y = y / 2
        out[...] = y

    def function(x):
        return shrink(settle(settle(x))) + settle(x[:, :2]).sum()

    path = exported(function, [normal(10, 3)], tmp_path, dynamic_axes={"x": 0})
    functions = onnx.load(path).functions
    assert sorted(each.name for each in functions) == ["settle", "shrink"]
    assert {node.domain for each in functions for node in each.node} == {""}
    for batch in (1, 10, 23):
        assert_runs_as(session_of(path), function, normal(batch, 3))


def test_indices_count_from_the_end_and_are_checked(tmp_path):
    def function(x, i):
        y = x * 1
        y[i] = 7
        return x[i], x[i, i], y

    x = normal(3, 3)
    run = session_of(exported(function, [x, numpy.int32([0, 0])], tmp_path))
    assert_runs_as(run, function, x, numpy.int32([-1, 1]))
    for outside in (3, -4):
        with pytest.raises(Exception, match="out of data bounds"):
            run(x, numpy.int32([0, outside]))


def test_layers_keep_nan_and_infinity(tmp_path):
    def function(x):
        layers = [ops.relu, ops.relu6, ops.leaky_relu, ops.softmax, ops.log_softmax, ops.gelu]
        return *(layer(x) for layer in layers), ops.max_pool2d(x[None, None], (1, 2))

    x = numpy.float32([[1, numpy.nan], [numpy.nan, 1], [-numpy.inf, 2], [-numpy.inf] * 2] * 5)
    with numpy.errstate(all="ignore"):
        assert_runs_as(session_of(exported(function, [x], tmp_path)), function, x)


def test_all_that_is_lacking_is_listed(tmp_path):
    def function(a):
        lower = np.linalg.cholesky(a)
        return np.linalg.solve(lower, a)

    with pytest.raises(FileError, match=r"(?s)cholesky\n.*lower = .*solve\n.*return np") as caught:
        exported(function, [normal(2, 2)], tmp_path)
    assert __file__ in caught.value.problem
    assert not list(tmp_path.iterdir())


def test_outputs_that_are_inputs_weights_or_each_other(tmp_path):
    weight = lm.Parameter(normal(3), "constant")

    def function(x, unused):
        return x, weight, x + weight, x + weight, np.zeros((0, 2)), np.asarray(3)

    inputs = normal(3), normal(2)
    assert_runs_as(session_of(exported(function, inputs, tmp_path)), function, *inputs)


def test_large_weights_go_to_a_file_beside_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_FILE", 4000)
    net, x = nn.SequentialCell(nn.Dense(30, 50), nn.Dense(50, 20)), normal(2, 30)
    path = exported(net, [x], tmp_path)
    assert path.stat().st_size < 4000
    assert sorted(each.suffix for each in tmp_path.iterdir()) == [".data", ".onnx"]
    assert_runs_as(session_of(path), net, x)
    assert_runs_as(session_of(path), lm.load(path), x)


def test_round_trip_keeps_open_lengths(tmp_path):
    text = """shift (float[n, m, 4] x) => (float[n, k] y, float[n, m, 4] x) {
        shape = Shape(x)
        zero = Constant<value_int=0>()
        one = Constant<value_int=1>()
        m = Gather(shape, one)
        steps = Range(zero, m, one)
        rows = Gather(table, steps)
        total = Add(x, rows)
        y = Flatten(total)
    }"""
    source = saved(tmp_path, model_of(text, table=normal(100, 4)), "source.onnx")
    path = lm.export(lm.load(source), file_name=tmp_path / "again.onnx")
    for shape in [(1, 1, 4), (3, 7, 4), (2, 100, 4)]:
        x = normal(*shape)
        for ours, theirs in zip(session_of(path)(x), by_onnx_runtime(source, x), strict=True):
            assert_close(ours, theirs)
