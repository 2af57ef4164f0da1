"""Layers are recognised in plain NumPy code, and only where they mean the same."""

import math

import numpy
import pytest
from onnx_export.running import assert_runs_as, exported, normal, operators_in, session_of

import lamina as lm
import lamina.numpy as np
from lamina import ops

GAIN, SHIFT = lm.Parameter(normal(4), "gain"), lm.Parameter(normal(4) + 1, "shift")
MEAN, SPREAD = lm.Parameter(normal(4) / 2, "mean"), lm.Parameter(normal(4) ** 2, "spread")
MATRIX = lm.Parameter(normal(4, 4), "matrix")


def softmax(x, keepdims=True):
    weights = np.exp(x - x.max(axis=1, keepdims=keepdims))
    return weights / weights.sum(axis=1, keepdims=keepdims)


def standardised(x, axis=-1, ddof=0):
    spread = x.var(axis, ddof=ddof, keepdims=True)
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(spread + 1e-3)


def gelu(x, cubic=0.044715):
    return x * 0.5 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + cubic * x * x * x)))


def pooled(x, **options):
    return ops.avg_pool2d(x.reshape(1, 1, 4, 4), 3, 1, 1, **options)


WHOLE = [
    ("Softmax", softmax),
    ("LogSoftmax", lambda x: ops.log_softmax(x, 0)),
    ("LayerNormalization", lambda x: GAIN * standardised(x) + SHIFT),
    ("BatchNormalization", lambda x: (x - MEAN) / np.sqrt(SPREAD + 1e-3) * GAIN + SHIFT),
    ("Relu", lambda x: np.maximum(0, x)),
    ("LeakyRelu", lambda x: np.where(x < 0, 0.1 * x, x)),
    ("Clip", lambda x: np.clip(x, -0.5, 0.25)),
    ("Gelu", gelu),
    ("Gelu", lambda x: (x * 3) * (1 + ops.erf(x * 3 / math.sqrt(2))) / 2),
    ("ReduceMean", lambda x: x.sum(0) / 4),
    ("AveragePool", pooled),
    ("AveragePool", lambda x: pooled(x, count_include_pad=False)),
    ("Gemm", lambda x: SHIFT + x.T @ MATRIX.T),
    ("Pad", lambda x: np.pad(x, ((0, 1), (2, 0)), constant_values=3)),
]
NEAR_MISSES = [
    ("Softmax", lambda x: softmax(x, keepdims=False)),
    ("Softmax", lambda x: (softmax(x), x.max(axis=1, keepdims=True))),
    ("LayerNormalization", lambda x: standardised(x, axis=0)),
    ("LayerNormalization", lambda x: standardised(x, ddof=1)),
    ("BatchNormalization", lambda x: (x - MEAN[:, None]) / np.sqrt(SPREAD + 1e-3)),
    ("Relu", lambda x: np.where(x > 0, x, 0)),
    ("Clip", lambda x: np.maximum(np.minimum(x, 0.5), 1)),
    ("Gelu", lambda x: gelu(x, 0.04)),
    ("ReduceMean", lambda x: x.sum(0) / 5),
    ("AveragePool", lambda x: pooled(x, divisor_override=2)),
]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("layer", "function"), WHOLE, ids=[name for name, _ in WHOLE])
def test_layer_is_one_operator(layer, function, dtype, tmp_path):
    x = normal(4, 4).astype(dtype)
    path = exported(function, [x], tmp_path)
    if dtype == "float32":
        assert [x for x in operators_in(path) if x not in ("Reshape", "Mul")] == [layer]
    assert_runs_as(session_of(path), function, x, tolerance=20 * numpy.finfo(dtype).eps)


@pytest.mark.parametrize(("layer", "function"), NEAR_MISSES, ids=[x for x, _ in NEAR_MISSES])
def test_near_miss_is_left_as_it_is(layer, function, tmp_path):
    path = exported(function, [normal(4, 4)], tmp_path)
    assert layer not in operators_in(path)
    assert_runs_as(session_of(path), function, normal(4, 4))
