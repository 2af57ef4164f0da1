"""Writes small ONNX files, and compares what Lamina and ONNX Runtime make of them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx_import.node_cases import compiled

import lamina as lm


def model_of(text, opset=21, **weights):
    """From ONNX's text form: a graph, and any functions of the domain `local` after it."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def saved(folder, model, name="model.onnx"):
    path = folder / name
    path.write_bytes((model_of(model) if isinstance(model, str) else model).SerializeToString())
    return path


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def by_onnx_runtime(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def assert_matches(path, *inputs, run=compiled, tolerance=1e-5, model=None):
    found = run(model or lm.load(path), *inputs)
    for ours, theirs in zip(found, by_onnx_runtime(path, *inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)
