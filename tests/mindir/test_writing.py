"""What is written reads back with the same results. The peer tests give it to MindSpore too."""

import numpy
import pytest
from mindir.making import FIXTURES, check_recorded, interpreted
from mindir.written_cases import NETWORKS, SAMPLED, is_held, mlp, primitive_case, write_network
from sampling import only_in_full
from stage_checks import assert_close

import lamina as lm
import lamina.numpy as np
from lamina import nn
from lamina.errors import FileError
from lamina.formats.mindir.messages import messages
from lamina.formats.mindir.writing import encoding
from lamina.ir import dtypes

X = numpy.ones((4, 4), numpy.float32)


def _check(path, inputs, expected):
    for pair in zip(interpreted(lm.load(path), inputs), expected, strict=True):
        assert_close(*pair)


def _operators(path):
    return {each.op_type for each in messages()["Model"].FromString(path.read_bytes()).primitives}


@pytest.mark.parametrize("primitive", SAMPLED, ids=str)
def test_every_primitive_has_a_rule_or_a_stated_gap(primitive, tmp_path):
    tried = (dtypes.FLOAT32, dtypes.INT32, dtypes.INT64, dtypes.BOOL, dtypes.FLOAT64)
    held = [dtype for dtype in tried if is_held(primitive, dtype)]
    assert held
    for dtype in held[:2]:
        function, inputs, expected = primitive_case(primitive, dtype)
        _check(lm.export(function, *inputs, file_name=tmp_path / "m.mindir"), inputs, expected)


COSTLY = ("open_cnn", "open_transformer")


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[only_in_full] * (x in COSTLY)) for x in NETWORKS]
)
def test_networks(name, tmp_path):
    _check(tmp_path / "m.mindir", *write_network(name, tmp_path / "m.mindir"))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("cnn", "Conv2D Conv2DTranspose BiasAdd BatchNorm ReLU MaxPool AvgPool MatMul LogSoftmax"),
        ("transformer", "Gather LayerNorm Softmax BatchMatMul GeLU"),
    ],
)
def test_layers_go_out_as_their_operators(name, wanted, tmp_path):
    write_network(name, tmp_path / "m.mindir")
    assert set(wanted.split()) <= _operators(tmp_path / "m.mindir")


def test_names_survive(tmp_path):
    net, names = mlp(), {"input_names": ["a:0 é"], "output_names": ["node_1"]}
    model = lm.load(lm.export(net, X, file_name=tmp_path / "m", file_format="MINDIR", **names))
    assert (model.input_names, model.output_names) == (("a:0 é",), ("node_1",))
    assert set(nn.GraphCell(model).parameters_dict()) == set(net.parameters_dict())


@pytest.mark.parametrize("name", ["nested_loops", "loop_with_continue", "lstm", "open_embedding"])
def test_mindspores_files_can_be_written_again(name, tmp_path):
    def run(model, inputs):
        return interpreted(
            lm.load(lm.export(model, *inputs, file_name=tmp_path / "m.mindir")), inputs
        )

    check_recorded(FIXTURES / f"mindir/{name}.mindir", run)


def test_large_weights_go_in_a_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "LARGEST_INLINE", 100)
    _check(tmp_path / "m.mindir", *write_network("mlp", tmp_path / "m.mindir"))
    assert (tmp_path / "m_variables/data_0").stat().st_size > 100


def test_all_that_cannot_be_held_is_listed_before_writing(tmp_path):
    def function(x):
        spectrum = np.abs(np.fft.fft(x))
        factor = np.linalg.qr(x)[0]
        return spectrum, factor, x.astype(np.uint64) + 1

    with pytest.raises(FileError) as caught:
        lm.export(function, X, file_name=tmp_path / "m.mindir")
    line = function.__code__.co_firstlineno + 2
    for part in ["fft", "qr", f"line {line}", "arithmetic on uint64"]:
        assert part in str(caught.value)
    assert not list(tmp_path.iterdir())
