"""`lamina infer`, and the .npz files that it reads and writes."""

import pickle
from pathlib import Path

import numpy as onp
import pytest

import lamina as lm
import lamina.numpy as np
from lamina.formats import running

INFER = "infer", "model.onnx", "--input", "in.npz", "--output", "out.npz"


def test_outputs_and_all_tensors_have_the_models_names(lamina, onnx_model):
    x, w = onnx_model()
    assert lamina(*INFER) == (0, "file: float32 (5, 7)\n", "")
    assert list(onp.load("out.npz")) == ["file"]
    assert lamina(*INFER, "--all-tensors").status == 0
    tensors = dict(onp.load("out.npz"))
    assert list(tensors) == ["a/b:0", "<b>hidden</b>", "file"]
    onp.testing.assert_allclose(tensors["<b>hidden</b>"], x @ w, atol=1e-5)
    onp.testing.assert_allclose(tensors["file"], onp.maximum(x @ w, 0), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "int64", ">f4", "float16", "uint8"])
def test_another_dtype_is_converted_if_that_is_exact(lamina, onnx_model, dtype):
    _, w = onnx_model()
    x = onp.arange(100).reshape(20, 5).T
    onp.savez("in.npz", **{"a/b:0": x.astype(dtype)})
    assert lamina(*INFER).status == 0
    onp.testing.assert_allclose(onp.load("out.npz")["file"], onp.maximum(x @ w, 0), atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "given", "status"),
    [
        ("uint8", onp.array([-1], "int8"), 2),
        ("int32", onp.array([2**31]), 2),
        ("int32", onp.array([onp.nan]), 2),
        ("float32", onp.array([2**24 + 1]), 2),
        ("float32", onp.array([1j]), 2),
        ("float32", onp.array([onp.nan]), 0),
        ("bool", onp.array([2]), 2),
        (lm.bfloat16, onp.array([1.5], lm.bfloat16), 0),
        (lm.bfloat16, onp.array([1.5], "float32"), 0),
    ],
)
def test_no_number_is_changed_on_the_way(lamina, dtype, given, status):
    lm.compile(lambda x: np.maximum(x, x), onp.zeros(1, dtype)).dump(".")
    onp.savez("in.npz", x=given)
    assert lamina("infer", "00-graph.mlir", *INFER[2:]).status == status
    if status == 0:
        found = onp.load("out.npz")["output0"].view(dtype)
        onp.testing.assert_array_equal(found.astype(float), given.astype(float))


def saving(array, name="a/b:0"):
    return lambda: onp.savez("in.npz", **{name: array})


def editing(change):
    return lambda: Path("in.npz").write_bytes(change(Path("in.npz").read_bytes()))


BAD_INPUTS = {
    "cannot be read": lambda: Path("in.npz").unlink(),
    "is not an .npz file": editing(lambda data: pickle.dumps({"a/b:0": 1})),
    "cut short": editing(lambda data: data[:300]),
    "is damaged in 'a/b:0'": editing(lambda data: data[:300] + b"\0\0" + data[302:]),
    "pickled Python objects": saving(onp.array([{}], object)),
    "no tensor's dtype": saving(onp.array(["text"])),
    "lacks the model's input 'a/b:0': it holds 'x'": saving(onp.ones((5, 20)), "x"),
    "must have shape (5, 20)": saving(onp.ones((20, 5))),
    "cannot hold 0.1 exactly": saving(onp.full((5, 20), 0.1)),
    "out.npz cannot be written": lambda: Path("out.npz").mkdir(),
    "model.onnx": lambda: Path("model.onnx").unlink(),
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_bad_input(lamina, onnx_model, message):
    onnx_model()
    BAD_INPUTS[message]()
    done = lamina(*INFER)
    assert done.status == 2
    assert message in done.err
    assert 'File "' not in done.err
    assert not Path("out.npz").is_file()


def test_an_unknown_target(lamina, onnx_model):
    onnx_model()
    done = lamina(*INFER, "--target", "z80")
    assert (done.status, done.err.splitlines()[0]) == (2, "Error: there is no target 'z80'")


@pytest.mark.parametrize(("error", "status"), [(MemoryError, 2), (KeyboardInterrupt, 130)])
def test_a_run_that_cannot_go_on(lamina, onnx_model, monkeypatch, error, status):
    def stop(*arguments):
        raise error

    onnx_model()
    monkeypatch.setattr(running, "run_model", stop)
    assert lamina(*INFER).status == status
