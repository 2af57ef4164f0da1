"""Whole models, written and read back, against NumPy."""

from pathlib import Path

import numpy as np
import pytest
from air.making import (
    NETWORKS,
    Block,
    Convolutional,
    Perceptron,
    decoded,
    exported,
    interpreted,
    nodes,
    normal,
)
from numpy.testing import assert_allclose, assert_array_equal
from sampling import only_in_full, sampled

import lamina as lm
import lamina.numpy as lnp
from lamina import ops
from lamina.errors import FileError
from lamina.formats.air import writer

FIXTURES = Path(__file__).parents[1] / "fixtures/air-v1"
LAYERS = {
    Perceptron: {"MatMulV2", "Relu", "SoftmaxV2"},
    Convolutional: {"Conv2D", "BNInfer", "Relu", "MaxPoolV3", "AvgPoolV2", "MatMulV2"},
    Block: {"LayerNorm", "BatchMatMulV2", "SoftmaxV2", "Erf"},
}
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}


@pytest.mark.parametrize("kind", NETWORKS)
def test_network_keeps_its_layers_names_and_numbers(tmp_path, kind):
    net, x = kind().randomised(), normal(2, *kind.shape)
    path = exported(tmp_path, net, x, input_names=["image"], output_names=["scores"])
    assert {op.type for op in nodes(path)} >= LAYERS[kind]
    constants = {op.name: op.attr["value"].t.data for op in nodes(path, "Const")}
    for parameter in net.get_parameters():
        assert constants[parameter.name] == parameter.asnumpy().tobytes()
    model = lm.load(path)
    assert (model.input_names, model.output_names) == (("image",), ("scores",))
    assert_allclose(model(image=x), net.expected(x), **TOLERANCE)
    assert [each.name for each in tmp_path.iterdir()] == ["model.air"]


@pytest.mark.parametrize("example", sampled([1, 2, 8], 3))
@pytest.mark.parametrize("kind", NETWORKS)
def test_open_batch(tmp_path, kind, example):
    net = kind().randomised()
    path = exported(tmp_path, net, normal(example, *kind.shape), dynamic_axes={"x": [0]})
    assert nodes(path, "Data")[0].output_desc[0].shape.dim == [-1, *kind.shape]
    assert nodes(path, "NetOutput")[0].input_desc[0].shape.dim[0] == -1
    for x in (normal(1, *kind.shape), normal(11, *kind.shape)):
        assert_allclose(interpreted(path, x)[0], net.expected(x), **TOLERANCE)


@only_in_full
def test_two_open_lengths_are_computed_from_the_input(tmp_path):
    net = Block().randomised()
    path = exported(tmp_path, net, normal(2, 5, 8), dynamic_axes={"x": [0, 1]})
    assert nodes(path, "Shape")
    x = normal(3, 9, 8)
    assert_allclose(interpreted(path, x)[0], net.expected(x), **TOLERANCE)


def test_an_open_batch_within_a_loop(tmp_path):
    def function(x):
        return ops.scan(lambda total, row: (total + row, total + row), x[:, 0] * 0, x.T)[1].T

    path, x = exported(tmp_path, function, normal(2, 3), dynamic_axes={"x": [0]}), normal(7, 3)
    assert_allclose(interpreted(path, x)[0], x.cumsum(1), rtol=1e-6)


def test_an_open_length_within_a_table_of_positions(tmp_path):
    table, x = lm.Parameter(normal(16, 3), "table"), normal(15, 3)
    path = exported(tmp_path, lambda x: x + table[: len(x)], x[:8], dynamic_axes={"x": [0]})
    assert_array_equal(interpreted(path, x)[0], x + table.asnumpy()[:15])


def test_slices_of_an_open_axis(tmp_path):
    def function(x):
        return x[1:] - x[:-1], x[-1], x * lnp.arange(x.shape[0])[:, None]

    path, x = exported(tmp_path, function, normal(8, 3), dynamic_axes={"x": [0]}), normal(20, 3)
    expected = np.diff(x, axis=0), x[-1], x * np.arange(20)[:, None]
    for found, wanted in zip(interpreted(path, x), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-6)


def test_all_that_is_lacking_is_reported_before_anything_is_written(tmp_path):
    def function(x):
        print(x)
        return lnp.linalg.eig(x)[0]

    (tmp_path / "model.air").write_bytes(b"older")
    with pytest.raises(FileError) as caught:
        exported(tmp_path, function, normal(3, 3))
    assert "    print(x)" in str(caught.value)
    assert "return lnp.linalg.eig(x)[0]" in str(caught.value)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"older"]


def test_branches_loops_and_scans(tmp_path):
    def function(x, limit):
        while x.sum() < limit:
            x = x * 2 if x[0] > 3 else x + 1
        return x, ops.scan(lambda total, row: (total + row, total * row), x[0] * 0, x)[1]

    path = exported(tmp_path, function, np.ones(3, np.float32), np.array(9, np.float32))
    for limit in (0, 40):
        x = np.float32([1, 2, 0])
        found = interpreted(path, x, np.array(limit, np.float32))
        while x.sum() < limit:
            x = x * 2 if x[0] > 3 else x + 1
        assert_array_equal(found, [x, (x.cumsum() - x) * x])


def test_outputs_that_are_inputs_constants_or_repeated(tmp_path):
    def function(x, unused):
        y = x + 1
        return x, y, y, lnp.asarray([1.0, 2.0])

    x = normal(2)
    path = exported(tmp_path, function, x, x, output_names=["a", "b:0", "Const", "Node_Output"])
    assert lm.load(path).input_names == ("x", "unused")
    assert lm.load(path).output_names == ("a", "b:0", "Const", "Node_Output")
    assert_array_equal(interpreted(path, x, x), [x, x + 1, x + 1, [1, 2]])


def test_weights_past_the_limit_go_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MOST_INLINE_BYTES", 1000)
    weight, x = normal(40, 40), normal(2, 40)
    path = exported(tmp_path, lambda x: x @ weight, x)
    (constant,) = nodes(path, "Const")
    assert (constant.attr["value"].t.data, constant.attr["length"].i) == (b"", weight.nbytes)
    assert (tmp_path / constant.attr["location"].s.decode()).read_bytes() == weight.tobytes()
    assert_allclose(interpreted(path, x)[0], x @ weight, **TOLERANCE)


def test_a_loaded_model_has_a_gradient_and_can_be_written_again(tmp_path):
    net, x = Perceptron().randomised(), normal(2, 6)
    model = lm.load(exported(tmp_path, net, x))
    gradient = lm.grad(lambda x: model(x)[0, 0])(lm.Tensor(x))
    steps = 1e-6 * np.eye(12).reshape(12, 2, 6)
    slopes = [(net.expected(x + step) - net.expected(x - step))[0, 0] / 2e-6 for step in steps]
    assert_allclose(gradient.reshape(-1), slopes, **TOLERANCE)
    again = lm.export(model, file_name=tmp_path / "again.air")
    assert decoded(again) == decoded(tmp_path / "model.air")


@pytest.mark.parametrize("kind", NETWORKS)
def test_files_of_the_first_release_still_load(kind):
    x = normal(3, *kind.shape)
    (found,) = interpreted(FIXTURES / f"{kind.__name__.lower()}.air", x)
    assert_allclose(found, kind().randomised().expected(x), **TOLERANCE)
