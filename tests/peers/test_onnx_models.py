"""Trained models, what PyTorch's exporter writes, and all of ONNX's node cases in native code."""

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from onnx_import import networks, node_cases
from onnx_import.making import assert_matches, normal

import lamina as lm


@pytest.mark.parametrize("opset", [16, 20])
@pytest.mark.parametrize("name", networks.NETWORKS)
def test_exported_network_matches_onnx_runtime_at_a_new_size(name, opset, tmp_path):
    torch.manual_seed(0)
    make, inputs_of, open_axes = networks.NETWORKS[name]
    path = networks.export(make(), inputs_of(2), tmp_path / "net.onnx", opset, open_axes)
    assert_matches(path, *(each.numpy() for each in inputs_of(3)), tolerance=1e-4)


@pytest.mark.parametrize("name", ["lstm", "gru", "attention", "u_net", "mobile"])
def test_gradient_of_exported_network_matches_torch(name, tmp_path):
    torch.manual_seed(0)
    make, inputs_of, open_axes = networks.NETWORKS[name]
    net, (x,) = make(), inputs_of(2)
    model = lm.load(networks.export(net, [x], tmp_path / "net.onnx", 17, open_axes))

    def loss(function, x):
        y = function(x)
        return ((y[0] if isinstance(y, tuple) else y) ** 2).sum()

    (expected,) = torch.autograd.grad(loss(net, x.requires_grad_()), x)
    found = lm.grad(lambda x: loss(model, x))(lm.Tensor(x.detach().numpy()))
    np.testing.assert_allclose(found, expected.numpy(), 1e-3, 1e-4)


def test_minilm_matches_onnx_runtime():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model = lm.load(path)
    for shape in [(1, 7), (3, 40)]:
        tokens = np.random.default_rng(0).integers(1000, 30000, shape)
        mask = (np.arange(shape[1]) < shape[1] - 9 * np.arange(shape[0])[:, None]).astype(np.int64)
        assert_matches(path, tokens, mask, np.zeros_like(mask), tolerance=1e-4, model=model)


def test_resnet18_matches_onnx_runtime(tmp_path):
    path = networks.export_resnet18(tmp_path / "resnet18.onnx")
    assert_matches(path, normal(2, 3, 224, 224), tolerance=1e-4)


def test_node_cases_in_native_code(tmp_path):
    found = node_cases.sweep(node_cases.all_cases(), tmp_path, node_cases.compiled)
    assert found["wrong"] == {}
    assert len(found["right"]) >= node_cases.FEWEST_RIGHT
