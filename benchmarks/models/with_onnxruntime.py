"""ONNX Runtime, with all its graph optimisations and as many threads as the others."""

import os
from functools import partial

import onnxruntime


def onnx_model(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return partial(session.run, None, dict(zip(names, inputs, strict=True)))
