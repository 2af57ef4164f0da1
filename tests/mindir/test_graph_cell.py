"""A loaded model as a Cell."""

import subprocess
import sys

import numpy as np
import pytest
from mindir.making import FIXTURES
from sampling import only_in_full
from stage_checks import assert_close

import lamina as lm
from lamina import context, nn
from lamina.errors import ArgumentError

MLP = FIXTURES / "mindspore/mlp.mindir"
RECORDED = np.load(FIXTURES / "mindspore/mlp_io.npz")
WEIGHTS = np.load(FIXTURES / "mindspore/mlp_params.npz")
X, Y = RECORDED["x0"], RECORDED["y0"]
HIDDEN = np.maximum(X @ WEIGHTS["fc1.weight"].T + WEIGHTS["fc1.bias"], 0)


@pytest.fixture(params=[context.PYNATIVE_MODE, context.GRAPH_MODE], ids=["eager", "graph"])
def mode(request):
    before = context.get_context("mode")
    context.set_context(mode=request.param)
    yield
    context.set_context(mode=before)


@pytest.mark.parametrize("suffix", ["mindir", "onnx", "lamina", "air", "mlir"])
def test_every_format_in_a_network_and_under_grad(suffix, mode, tmp_path):
    path = lm.export(lm.load(MLP), file_name=tmp_path / f"m.{suffix}")
    cell = nn.GraphCell(lm.load(path))
    assert_close(cell(lm.Tensor(X)), Y)
    net = nn.SequentialCell(cell, nn.Tanh())
    gradient = ((1 - np.tanh(Y) ** 2) @ WEIGHTS["fc2.weight"] * (HIDDEN > 0)) @ WEIGHTS[
        "fc1.weight"
    ]
    assert_close(lm.grad(lambda x: net(x).sum())(lm.Tensor(X)), gradient)


def test_a_mindir_files_weights_are_parameters(mode):
    model = lm.load(MLP)
    cell = nn.GraphCell(model, {"fc2.bias": lm.Tensor(WEIGHTS["fc2.bias"] + 1)})
    parameters = cell.parameters_dict()
    assert set(parameters) == set(WEIGHTS)
    assert_close(cell(lm.Tensor(X)), Y + 1)
    gradient = lm.grad(lambda x: cell(x).sum(), None, parameters["fc2.weight"])(lm.Tensor(X))
    assert_close(gradient, np.tile(HIDDEN.sum(0), (3, 1)))
    lm.load_param_into_net(cell, lm.load_checkpoint(FIXTURES / "mindspore/mlp.ckpt"))
    assert_close(cell(lm.Tensor(X)), Y)
    parameters["fc2.bias"].set_data(9.0)
    assert_close(model(X), Y)


def test_mistakes():
    with pytest.raises(ArgumentError, match="needs a loaded model, got str"):
        nn.GraphCell("mlp.mindir")
    with pytest.raises(ArgumentError, match="params_init has 'bias'"):
        nn.GraphCell(lm.load(MLP), {"bias": X})
    with pytest.raises(ArgumentError, match=r"takes the inputs \['x'\]"):
        nn.GraphCell(lm.load(MLP))(X, X)


@only_in_full
def test_a_mindspore_script(tmp_path):
    (tmp_path / "script.py").write_text(
        "import mindspore as ms\n"
        "from mindspore import nn\n"
        "from mindspore.train.serialization import export, load\n"
        "net, x = nn.Dense(2, 1, 'ones', 'ones'), ms.Tensor([[1.0, 2.0]])\n"
        "ms.export(net, x, file_name='net', file_format='MINDIR')\n"
        "print(nn.GraphCell(ms.load('net.mindir'))(x))\n"
    )
    command = [sys.executable, "-m", "lamina", "run", "script.py"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "[[4.]]\n"
