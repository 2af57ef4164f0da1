"""Runs the `lamina` command in this process, in a folder of its own."""

import sys
from typing import NamedTuple

import numpy as onp
import pytest

from lamina import cli


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def lamina(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it.

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lamina", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return Done(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def onnx_model(tmp_path):
    """y = relu(x @ w), with awkward names. Returns x and w; `in.npz` holds x."""
    from onnx import TensorProto, helper, numpy_helper, save

    def write(rows=5):
        random = onp.random.default_rng(0)
        x, w = (random.normal(size=shape).astype("float32") for shape in [(5, 20), (20, 7)])
        graph = helper.make_graph(
            [
                helper.make_node("MatMul", ["a/b:0", "w"], ["<b>hidden</b>"]),
                helper.make_node("Relu", ["<b>hidden</b>"], ["file"]),
            ],
            "model",
            [helper.make_tensor_value_info("a/b:0", TensorProto.FLOAT, [rows, 20])],
            [helper.make_tensor_value_info("file", TensorProto.FLOAT, [rows, 7])],
            [numpy_helper.from_array(w, "w")],
        )
        opsets = [helper.make_opsetid("", 17)]
        save(helper.make_model(graph, opset_imports=opsets), tmp_path / "model.onnx")
        onp.savez(tmp_path / "in.npz", **{"a/b:0": x, "notes": onp.array([{}], object)})
        return x, w

    return write
