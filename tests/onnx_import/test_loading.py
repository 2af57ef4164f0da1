"""Open lengths, names, weights and external data."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_import.making import assert_matches, model_of, normal, saved
from onnx_import.node_cases import function_of, interpreted

import lamina as lm
from lamina.errors import ShapeError, TraceError
from lamina.formats.model import ports_of

SAMPLES = Path(__file__).parents[1] / "fixtures/onnx"
DENSE = """g (float[batch, 2, 3] image) => (float[batch, 4] scores) {
    shape = Shape(image)
    count = Gather(shape, first)
    flat_shape = Concat<axis=0>(count, rest)
    flat = Reshape(image, flat_shape)
    [dense] hidden = Gemm<transB=1>(flat, weight, bias)
    scores = Tanh(hidden)
}"""


def dense():
    return model_of(DENSE, first=[0], rest=[-1], weight=normal(4, 6), bias=normal(4))


def test_shape_arithmetic_folds_away_for_each_batch(tmp_path):
    path = saved(tmp_path, dense())
    model = lm.load(path)
    for batch in (1, 5):
        assert_matches(path, normal(batch, 2, 3), model=model, run=interpreted)
    ops = function_of(model, normal(5, 2, 3)).body.ops
    computing = [op.primitive.name for op in ops if op.operands]
    assert computing == ["reshape", "transpose", "matmul", "add", "tanh"]
    with pytest.raises(ShapeError, match=r"input 'image' of .*model.onnx must have shape"):
        model(normal(5, 3, 2))


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.onnx")), ids=lambda path: path.stem)
def test_sample_models_match_onnx_runtime(path):
    model = lm.load(path)
    (port,) = ports_of(model)
    assert_matches(path, normal(*port.shape), model=model, run=interpreted, tolerance=1e-4)


def test_names_and_places_survive(tmp_path):
    path = saved(tmp_path, dense())
    function = function_of(lm.load(path), normal(1, 2, 3))
    assert (function.input_names, function.output_names) == (("image",), ("scores",))
    named = {op.result.name: op for op in function.body.ops if op.result.name}
    assert set(named) == {"weight", "bias", "flat", "hidden", "scores"}
    assert named["hidden"].location == (f"{path}, node 'dense' (Gemm)", 5)


def test_a_model_works_under_every_transform(tmp_path):
    model, x = lm.load(saved(tmp_path, dense())), normal(2, 2, 3)
    weight, expected = normal(4, 6), np.tanh(x.reshape(2, 6) @ normal(4, 6).T + normal(4))
    slopes = ((1 - expected**2) @ weight).reshape(x.shape)
    gradient = lm.jit(lm.grad(lambda x: model(image=x).sum()))
    np.testing.assert_allclose(gradient(lm.Tensor(x)), slopes, atol=1e-5)
    np.testing.assert_allclose(lm.vmap(model)(lm.Tensor(x[:, None]))[:, 0], expected, atol=1e-5)


def test_an_input_that_decides_a_shape_specialises_the_model(tmp_path):
    text = "g (float[6] x, int64[2] shape) => (float[A, B] y) { y = Reshape(x, shape) }"
    model, x = lm.load(saved(tmp_path, text)), normal(6)
    for shape in [(2, 3), (3, 2)]:
        np.testing.assert_array_equal(model(x, np.array(shape)), x.reshape(shape))
    assert function_of(model, x, np.array([2, 3])) is function_of(model, -x, np.array([2, 3]))
    with pytest.raises(TraceError, match=r"the shapes of .*model.onnx"):
        lm.jit(lambda x, shape: model(x, shape))(lm.Tensor(x), lm.Tensor(np.array([2, 3])))


def test_nodes_may_come_in_any_order(tmp_path):
    text = "g (float[3] x) => (float[3] y) { y = Neg(a) a = Exp(x) }"
    assert_matches(saved(tmp_path, text), normal(3), run=interpreted)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_weights(tmp_path, indices):
    model = model_of("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([7, 9]), "w")
    places = onnx.numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 3]))
    (found,) = interpreted(lm.load(saved(tmp_path, model)), np.zeros((2, 3), np.float32))
    np.testing.assert_array_equal(found, [[0, 7, 0], [0, 0, 9]])


def test_external_data_loads_also_from_a_download_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    path = blobs / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="weights", size_threshold=45)
    assert (blobs / "weights").stat().st_size
    for name in ("model.onnx", "weights"):
        (snapshot / name).symlink_to(blobs / name)
    for each in (path, snapshot / "model.onnx"):
        assert_matches(path, normal(1, 2, 3), model=lm.load(each), run=interpreted)


_PEAK = """
import sys, numpy, lamina as lm, lamina.formats.onnx.reader
from lamina.formats.model import function_for
def status(key):
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if key in line)
before = status("VmRSS")
function_for(lm.load(sys.argv[1]), [numpy.zeros((1, 4096), numpy.float32)])
print(status("VmHWM") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("field", ["raw_data", "float_data"])
def test_loading_takes_at_most_two_and_a_half_times_the_weights(tmp_path, field):
    weight = np.ones((2048, 4096), np.float32)
    model = model_of("g (float[1, 4096] x) => (float[1, 2048] y) { y = Gemm<transB=1>(x, w) }")
    tensor = onnx.numpy_helper.from_array(weight, "w")
    if field == "float_data":
        row = onnx.TensorProto(float_data=weight[0].tolist()).float_data
        tensor.ClearField("raw_data")
        tensor.MergeFromString(onnx.TensorProto(float_data=row).SerializeToString() * len(weight))
    model.graph.initializer.append(tensor)
    command = [sys.executable, "-c", _PEAK, saved(tmp_path, model)]
    assert int(subprocess.check_output(command)) <= 2.5 * weight.nbytes
