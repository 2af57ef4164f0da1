"""Exports functions, checks the files, and runs them in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from stage_checks import assert_close

import lamina as lm
from lamina.formats.model import model_of
from lamina.formats.onnx.writing import write


def session_of(path, optimises=True):
    """Runs a file that has passed the full check, on inputs in its order."""
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))


def written(function, folder):
    """The file of a function in the IR."""
    path = folder / "model.onnx"
    write(model_of(path, function), function, path)
    return path


def exported(function, inputs, folder, **options):
    return lm.export(function, *inputs, file_name=folder / "model.onnx", **options)


def operators_in(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def assert_runs_as(run, function, *inputs, tolerance=1e-5):
    """The file gives what the function does in eager mode."""
    expected = function(*map(lm.Tensor, inputs))
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for found, wanted in zip(run(*inputs), expected, strict=True):
        assert_close(found, wanted, tolerance=tolerance)
