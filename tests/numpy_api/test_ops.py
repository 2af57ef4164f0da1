"""The functional ops against their formulas in float64."""

import math

import numpy
import pytest

import lamina as lm
from lamina import ops

X = numpy.array([[-90, -2.5, 0], [0.3, 25, 90]], numpy.float32)
erf = numpy.vectorize(math.erf)


def softmax(x, axis):
    return numpy.exp(x) / numpy.exp(x).sum(axis, keepdims=True)


def tanh_gelu(x):
    return x / 2 * (1 + numpy.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3)))


CASES = {
    "erf": (ops.erf, erf),
    "sigmoid": (ops.sigmoid, lambda x: 1 / (1 + numpy.exp(-x))),
    "tanh": (ops.tanh, numpy.tanh),
    "relu": (ops.relu, lambda x: numpy.maximum(x, 0)),
    "leaky_relu": (ops.leaky_relu, lambda x: numpy.maximum(x, x / 5)),
    "silu": (ops.silu, lambda x: x / (1 + numpy.exp(-x))),
    "softplus": (ops.softplus, lambda x: numpy.log1p(numpy.exp(x))),
    "gelu": (ops.gelu, lambda x: x / 2 * (1 + erf(x / 2**0.5))),
    "gelu, tanh": (lambda x: ops.gelu(x, "tanh"), tanh_gelu),
    "softmax": (ops.softmax, lambda x: softmax(x, -1)),
    "log_softmax": (lambda x: ops.log_softmax(x, 0), lambda x: numpy.log(softmax(x, 0))),
    "logsumexp": (lambda x: ops.logsumexp(x, 1), lambda x: numpy.log(numpy.exp(x).sum(1))),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(numpy.float32, 1e-5), (numpy.float16, 1e-3)])
def test_activations(dtype, tolerance):
    def every(x):
        return [function(x) for function, _ in CASES.values()]

    x = X.astype(dtype)
    for results in (every(x), lm.jit(every)(x)):
        for (name, (_, formula)), found in zip(CASES.items(), results, strict=True):
            assert found.dtype == dtype, name
            expected = formula(x.astype(float))
            numpy.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=name)


def test_special_values():
    assert math.isnan(ops.relu(math.nan))
    assert ops.logsumexp([-math.inf, -math.inf]) == -math.inf
    assert ops.softmax([-math.inf, 3.0]).tolist() == [0, 1]


def test_one_hot():
    assert ops.one_hot([2, -1], 3).tolist() == [[0, 0, 1], [0, 0, 0]]
    assert ops.one_hot([2, 0], 3, 5.0, -1.0, axis=0).tolist() == [[-1, 5], [-1, -1], [5, -1]]
