"""Initializers have the distributions that they state."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import nn
from lamina.nn import initializer as init

SHAPE = (60, 40, 3, 3)
FAN_IN, FAN_OUT = 360, 540
# The standard deviation, and how many of them the largest value may reach.
UNIFORM, NORMAL = math.sqrt(3), 6
SPREADS = [
    ("normal", 0.01, NORMAL),
    ("Uniform", 0.07 / UNIFORM, UNIFORM),
    ("xavier_uniform", math.sqrt(2 / (FAN_IN + FAN_OUT)), UNIFORM),
    (init.XavierNormal(2), 2 * math.sqrt(2 / (FAN_IN + FAN_OUT)), NORMAL),
    ("HeUniform", math.sqrt(2 / FAN_IN), UNIFORM),
    (init.HeNormal(mode="fan_out", nonlinearity="tanh"), 5 / 3 / math.sqrt(FAN_OUT), NORMAL),
    (init.TruncatedNormal(0.02), 0.02, NORMAL),
    (init.TruncatedNormal(1), 0.8796, 2 / 0.8796),
    (init.VarianceScaling(2, "fan_avg"), math.sqrt(4 / (FAN_IN + FAN_OUT)), 2 / 0.8796),
]


@pytest.mark.parametrize(("kind", "deviation", "reach"), SPREADS, ids=str)
def test_spread(kind, deviation, reach):
    lm.set_seed(0)
    values = init.initializer(kind, SHAPE).asnumpy()
    assert values.dtype == np.float32 and abs(values.mean()) < 0.03 * deviation
    assert_allclose(values.std(), deviation, 0.02)
    assert abs(values).max() <= 1.001 * reach * deviation


def test_structured_initializers():
    for shape in [(3, 5), (5, 3)]:
        singular = np.linalg.svd(init.initializer(init.Orthogonal(2), shape).asnumpy())[1]
        assert_allclose(singular, 2, 1e-5)
    assert_array_equal(init.initializer("identity", (2, 3)), np.eye(2, 3))
    assert_array_equal((init.initializer(init.Sparse(0.25), (8, 5)) == 0).sum(0), [2] * 5)
    assert_array_equal(init.initializer(3, 2, lm.int8).asnumpy(), np.int8([3, 3]), strict=True)
    x = lm.ops.randn(1, 4, 3, 3)
    assert_array_equal(nn.Conv2d(4, 4, 3, group=2, weight_init=init.Dirac(2))(x), x)


def test_a_seed_repeats_a_model_whose_layers_differ():
    def weights(seed):
        lm.set_seed(seed)
        return [nn.Dense(16, 3).weight.tolist() for _ in range(2)]

    first, second = weights(5)
    assert [first, second] == weights(5) != weights(6) and first != second
    assert 0.2 < np.abs(first).max() <= 0.25


def test_a_users_initializer_fills_layers_and_clones():
    class Counting(init.Initializer):
        def _initialize(self, arr):
            arr[:] = np.arange(arr.size).reshape(arr.shape)

    weight = nn.Dense(2, 2, Counting()).weight
    assert weight.tolist() == weight.clone(Counting()).tolist() == [[0, 1], [2, 3]]
    assert 0 < abs(weight.clone("normal")).max() < 0.1
