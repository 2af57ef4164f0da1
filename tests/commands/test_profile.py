"""`lamina profile`."""

import json
from pathlib import Path

import numpy as onp
import onnx
import pytest

import lamina as lm
from lamina.compiler import profiling
from lamina.compiler.profiling.roofline import Roofline


@pytest.fixture(autouse=True)
def known_machine(monkeypatch):
    monkeypatch.setattr(profiling, "measure_roofline", lambda target: Roofline(1e9, {1: 1e9}))


def test_node_names_stay_text(lamina, onnx_model):
    onnx_model()
    model, name = onnx.load("model.onnx"), '/a/[red]"b", \x1b[2J\né'
    model.graph.node[0].name = name
    onnx.save(model, "model.onnx")
    done = lamina("profile", "model.onnx", "--input", "in.npz", "--output", "trace.json")
    assert (done.status, done.err) == (0, "")
    assert repr(name) in done.out.splitlines()[1]
    assert "\x1b" not in done.out
    (event,) = [e for e in json.loads(Path("trace.json").read_text())["traceEvents"] if "dur" in e]
    assert repr(name) in event["args"]["source"]
    assert event["args"]["ops"].startswith("matmul")


def test_a_stage_names_its_lines_and_a_late_one_is_refused(lamina):
    x = onp.ones(5, "float32")
    lm.compile(lambda x: x * x, x).dump("stages")
    onp.savez("in.npz", x=x)
    graph = Path("stages/00-graph.mlir")
    graph.write_text(graph.read_text().replace("test_profile.py", r"net\1B[2J\0A.py"))
    done = lamina("profile", graph, "--input", "in.npz")
    assert done.status == 0
    assert r"net\x1b[2J\n.py:" in done.out
    done = lamina("profile", "stages/04-planned.mlir", "--input", "in.npz")
    assert done.status == 2
    assert "too late to compile from" in done.err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--input", "absent.npz"], "absent.npz"),
        (["--input", "in.npz", "--target", "abacus"], "no target 'abacus'"),
        (["--input", "in.npz", "--output", "in.npz/trace.json"], "cannot be written"),
    ],
)
def test_bad_input(lamina, onnx_model, more, message):
    onnx_model()
    done = lamina("profile", "model.onnx", *more)
    assert done.status == 2
    assert message in done.err
