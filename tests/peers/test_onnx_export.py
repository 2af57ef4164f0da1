"""Trained models and PyTorch's files, read and written again with their lengths still open."""

from functools import partial

import numpy as np
import onnx
import pytest
import torch
from huggingface_hub import hf_hub_download
from onnx_export.running import operators_in, session_of
from onnx_import import networks
from onnx_import.making import by_onnx_runtime

import lamina as lm


def assert_same_results(source, run, *inputs):
    for ours, theirs in zip(run(*inputs), by_onnx_runtime(source, *inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4, strict=True)


# The first has a shape that its input's numbers decide, and the second a loop that is unrolled.
REFUSED = {"edits": "leaves a shape to the numbers", "scripted": "'batch' cannot stay open"}


@pytest.mark.parametrize("name", networks.NETWORKS)
def test_network_survives_a_round_trip(name, tmp_path):
    torch.manual_seed(0)
    make, inputs_of, open_axes = networks.NETWORKS[name]
    source = networks.export(make(), inputs_of(2), tmp_path / "net.onnx", 17, open_axes)
    examples = [each.numpy() for each in inputs_of(2)]
    export = partial(lm.export, lm.load(source), *examples, file_name=tmp_path / "again.onnx")
    if name in REFUSED:
        with pytest.raises(lm.errors.LaminaError, match=REFUSED[name]):
            export()
        return
    run = session_of(export())
    for size in (2, 3):
        assert_same_results(source, run, *(each.numpy() for each in inputs_of(size)))


def test_minilm_survives_a_round_trip(tmp_path):
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    path = lm.export(lm.load(source), file_name=tmp_path / "again.onnx")
    before, after = onnx.load(source).graph, onnx.load(path).graph
    assert list(after.input) == list(before.input)
    assert list(after.output) == list(before.output)
    assert {each.name for each in after.initializer} >= {each.name for each in before.initializer}
    counts = [operators_in(path).count(each) for each in ("LayerNormalization", "Softmax", "Gelu")]
    assert counts == [13, 6, 6]
    run = session_of(path)
    for shape in [(1, 1), (1, 7), (3, 40), (2, 512)]:
        tokens = np.random.default_rng(0).integers(1000, 30000, shape)
        mask = (np.arange(shape[1]) < shape[1] - 9 * np.arange(shape[0])[:, None]).astype(np.int64)
        assert_same_results(source, run, tokens, mask, np.zeros_like(mask))
