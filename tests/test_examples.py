"""The ConvLSTM, digits and ResNet-18 examples, with nothing downloaded."""

import convlstm
import digits
import numpy as np
import pytest
import resnet18
from PIL import Image
from safetensors.numpy import save_file
from scipy.signal import correlate2d
from scipy.special import expit

import lamina as lm


@pytest.fixture(autouse=True)
def eager_afterwards():
    yield
    lm.set_context(mode=lm.PYNATIVE_MODE)


def test_digits_reach_97_percent(capsys):
    assert digits.main() >= 0.97
    assert "450 held-out digits" in capsys.readouterr().out


def test_shapes_move_and_stay_in_the_frame():
    clips = np.concatenate(convlstm.moving_shapes(np.random.default_rng(0), 50), axis=1)
    assert clips.shape == (50, 11, 32, 32)
    assert clips[..., [0, -1], :].max() == clips[..., [0, -1]].max() == 0
    assert (clips.max(axis=(2, 3)) == 1).all()
    assert np.diff(clips, axis=1).any(axis=(2, 3)).all()


def test_a_cell_without_a_state_starts_from_zeros():
    cell = convlstm.ConvLSTMCell(1, 1)
    x = np.random.default_rng(0).normal(size=(1, 1, 5, 6)).astype("float32")
    filters, biases = cell.gates.weight.asnumpy(), cell.gates.bias.asnumpy()
    admit, _, show, news = (
        correlate2d(x[0, 0], each[0], "same") + bias
        for each, bias in zip(filters, biases, strict=True)
    )
    hidden, memory = lm.jit(cell)(x, None)
    np.testing.assert_allclose(memory[0, 0], expit(admit) * np.tanh(news), atol=1e-6)
    np.testing.assert_allclose(hidden[0, 0], expit(show) * np.tanh(memory[0, 0]), atol=1e-6)


def test_the_convlstm_learns_and_draws(tmp_path, monkeypatch):
    monkeypatch.setattr(convlstm, "SEEN", 2)  # Compiling takes as long as the clip.
    monkeypatch.setattr(convlstm, "AHEAD", 2)
    options = ["--steps", "300", "--channels", "8", "--size", "16"]
    error, standing_still = convlstm.main([*options, "--picture", str(tmp_path / "a.png")])
    assert error < 0.6 * standing_still
    with Image.open(tmp_path / "a.png") as picture:
        assert picture.size == (4 * 17 * 3, 6 * 17 * 3)


def test_resnet18_loads_pytorch_names_and_compiles(tmp_path):
    lm.set_seed(0)
    original = resnet18.ResNet18()
    assert sum(each.size for each in original.trainable_params()) == 11_689_512
    saved = {resnet18.torch_name(n): each.asnumpy() for n, each in original.parameters_and_names()}
    assert {"layer2.0.downsample.1.running_var", "bn1.weight", "fc.bias"} <= saved.keys()
    save_file(saved, tmp_path / "model.safetensors")
    loaded = resnet18.load_model(tmp_path / "model.safetensors")
    assert all(
        np.array_equal(each, saved[resnet18.torch_name(name)])
        for name, each in loaded.parameters_and_names()
    )
    image = np.random.default_rng(0).normal(size=(1, 3, 32, 32)).astype("float32")
    assert lm.jit(loaded)(image).shape == (1, 1000)


def test_a_picture_is_cropped_and_normalised(tmp_path):
    Image.new("RGBA", (300, 90), (255, 0, 51, 255)).save(tmp_path / "a.png")
    image = resnet18.read_image(tmp_path / "a.png")
    assert (image.shape, image.dtype) == ((3, 224, 224), np.float32)
    expected = [(1 - 0.485) / 0.229, -0.456 / 0.224, (0.2 - 0.406) / 0.225]
    np.testing.assert_allclose(image[:, 100, 100], expected, atol=1e-5)
