"""The ConvLSTM against real MindSpore, and ResNet-18 against PyTorch with the trained weights."""

from importlib.resources import files
from pathlib import Path

import convlstm
import numpy as np
import pytest
import resnet18
import torch
from huggingface_hub import hf_hub_download
from onnx_import import networks
from safetensors.torch import load_file

import lamina as lm

TEN_STEPS = """
import mindspore
import numpy
from example import Forecaster, training_step

mindspore.set_context(mode=mindspore.GRAPH_MODE)
net, given = Forecaster(8), numpy.load("given.npz")
for name, parameter in net.parameters_and_names():
    parameter.set_data(mindspore.Tensor(given[name]))
step = training_step(net, 0.01)
batches = zip(given["seen"], given["ahead"])
numpy.save("losses.npy", [step(*map(mindspore.Tensor, batch)).asnumpy() for batch in batches])
"""


@pytest.fixture
def graph_mode():
    lm.set_context(mode=lm.GRAPH_MODE)
    yield
    lm.set_context(mode=lm.PYNATIVE_MODE)


def test_ten_convlstm_steps_match_mindspore(run_mindspore, graph_mode, tmp_path):
    lm.set_seed(0)
    net, generator = convlstm.Forecaster(8), np.random.default_rng(0)
    batches = [convlstm.moving_shapes(generator, 4, 16) for _ in range(10)]
    seen, ahead = map(np.stack, zip(*batches, strict=True))
    weights = {name: each.asnumpy() for name, each in net.parameters_and_names()}
    np.savez(tmp_path / "given.npz", seen=seen, ahead=ahead, **weights)
    # MindSpore runs the example's own text, with only the package's name changed.
    text = Path(convlstm.__file__).read_text().replace("lamina", "mindspore")
    (tmp_path / "example.py").write_text(text)
    run_mindspore(TEN_STEPS, tmp_path)

    step = convlstm.training_step(net, 0.01)
    losses, expected = [float(step(*batch)) for batch in batches], np.load(tmp_path / "losses.npy")
    print(f"largest relative error {np.abs(losses / expected - 1).max():.1e} in {expected}")
    np.testing.assert_allclose(losses, expected, rtol=1e-4)


def test_resnet18_matches_pytorch():
    path = hf_hub_download(*resnet18.WEIGHTS)
    peer = networks.ResNet18().eval().requires_grad_(False)
    peer.load_state_dict(load_file(path))
    folder = files("sklearn.datasets.images")
    images = np.stack([resnet18.read_image(folder / name) for name in ("china.jpg", "flower.jpg")])
    logits = lm.jit(resnet18.load_model(path))(images)
    np.testing.assert_allclose(logits, peer(torch.tensor(images)).numpy(), atol=1e-3)


@pytest.mark.parametrize("contents", [None, b"", b"not a picture"])
def test_resnet18_refuses_what_is_no_picture(contents, tmp_path, capsys):
    if contents is not None:
        (tmp_path / "a.jpg").write_bytes(contents)
    with pytest.raises(SystemExit, match="2"):
        resnet18.main([str(tmp_path / "a.jpg")])
    assert "cannot read" in capsys.readouterr().err
