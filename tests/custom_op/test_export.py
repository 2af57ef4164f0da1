"""Operators leave the process in every format, and need no source or plugin there."""

import subprocess
import sys
from itertools import product

import numpy
import onnxruntime
import pytest
from custom_ops import CASES

import lamina as lm
import lamina.numpy as np
from lamina.errors import LaminaError

SHAPES = {
    "add": [(40_001,)] * 2,
    "layer_norm": [(19, 13), (13,), (13,)],
    "matmul": [(197, 131), (131, 5)],
    "attention": [(2, 7, 5), (2, 259, 5), (2, 259, 3)],
    "stencil": [(23, 9)],
}
FORMATS = ["LAMINA", "ONNX", "MINDIR", "AIR"]


@lm.custom_op(out=lambda x: x)
def stencil(x, out):
    out[...] = x
    for i, j in lm.tiles((x.shape[0] - 2, x.shape[1]), 4):
        out[i + 1, j] = x[i, j] - x[i + 2, j] + np.arange(j.start, j.stop)


def plain_stencil(x):
    return np.concatenate([x[:1], x[:-2] - x[2:] + np.arange(x.shape[1]), x[-1:]])


OPERATORS = {**CASES, "stencil": (stencil, plain_stencil)}


def draw(shapes):
    random = numpy.random.default_rng(5)
    return [random.standard_normal(shape, numpy.float32) for shape in shapes]


def in_onnx_runtime(path, arrays):
    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))[0]


@pytest.mark.parametrize(
    ("name", "file_format"), [*zip(CASES, FORMATS, strict=True), *product(["stencil"], FORMATS)]
)
def test_export_and_reload(name, file_format, tmp_path):
    (kernel, plain, *_), arrays = OPERATORS[name], draw(SHAPES[name])
    path = lm.export(kernel, *arrays, file_name=tmp_path / name, file_format=file_format)
    found = in_onnx_runtime(path, arrays) if file_format == "ONNX" else lm.load(path)(*arrays)
    expected = plain(*map(lm.Tensor, arrays)).asnumpy()
    numpy.testing.assert_allclose(numpy.asarray(found), expected, rtol=1e-4, atol=1e-4)


def test_a_rolled_loop_runs_in_onnx_runtime(tmp_path):
    @lm.custom_op(out=lambda x: x[:, 0])
    def peak(x, out):
        for i in lm.tiles(len(x), 2):
            best = x[i, 0]
            for k in lm.tiles(x.shape[1], 2):
                best = np.maximum(best, x[i, k].max(1))
            out[i] = best

    (x,) = draw([(5, 2001)])
    path = lm.export(peak, x, file_name=tmp_path / "peak", file_format="ONNX")
    assert path.stat().st_size < 20_000
    numpy.testing.assert_array_equal(in_onnx_runtime(path, [x]), x.max(1))


WRITER = """
import lamina as lm

@lm.custom_op(out=lambda x: x)
def triple(x, out):
    for t in lm.tiles(len(x), 37):
        out[t] = x[t] * 3

lm.export(triple, lm.numpy.ones(100), file_name="triple", file_format="LAMINA")
"""


def test_a_bundle_keeps_the_tiles_after_the_source_is_deleted(tmp_path):
    source = tmp_path / "kernel.py"
    source.write_text(WRITER)
    subprocess.run([sys.executable, source], cwd=tmp_path, check=True)
    source.unlink()
    model, x = lm.load(tmp_path / "triple.lamina"), numpy.arange(100, dtype=numpy.float32)
    numpy.testing.assert_array_equal(model(x), x * 3)
    stages = lm.compile(model, x).stages
    assert 'lamina.operator = "triple"' in str(stages["graph"])
    assert "steps = [[37]]" in str(stages["groups"])


@pytest.mark.parametrize("stage", ["graph", "subnets", "planned"])
def test_a_stage_reads_back(stage, tmp_path):
    arrays = draw(SHAPES["stencil"])
    path = tmp_path / "stage.mlir"
    path.write_text(str(lm.compile(stencil, *arrays).stages[stage]))
    expected = plain_stencil(*arrays).asnumpy()
    numpy.testing.assert_allclose(lm.load(path)(*arrays), expected, atol=1e-6)


def test_tiles_that_leave_their_buffer_are_not_compiled(tmp_path):
    x, y = draw(SHAPES["add"])
    text = str(lm.compile(CASES["add"][0], x, y).stages["graph"])
    assert "steps = [[16384]]" in text
    path = tmp_path / "damaged.mlir"
    path.write_text(text.replace("steps = [[16384]]", "steps = [[99999999]]"))
    numpy.testing.assert_array_equal(lm.load(path)(x, y), x + y)


@pytest.mark.parametrize("file_format", FORMATS)
def test_export_refuses_a_callback_at_its_line(file_format, tmp_path):
    ordered = lm.host_callback(numpy.sort, out=lambda x: x)

    def model(x):
        return ordered(x) + 1

    with pytest.raises(LaminaError, match=r"return ordered\(x\) \+ 1"):
        lm.export(model, np.ones(3), file_name=tmp_path / "model", file_format=file_format)
    assert not list(tmp_path.iterdir())
