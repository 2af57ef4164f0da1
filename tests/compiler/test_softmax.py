"""What the compiler makes of exp(x - max(x)), and of things that only look like it."""

import numpy as np
import pytest
from stage_checks import assert_close, check_stages, host_target, traced

import lamina.numpy as lnp

X = np.random.default_rng(0).normal(scale=30, size=(19, 19)).astype(np.float32)
X[0], X[1, 3], X[2, 4], X[3, 5] = -np.inf, np.inf, np.nan, -np.inf


def softmax(np, x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1)[:, None]


def peak_of_another_row(np, x):
    weights = np.exp(x - x.max(axis=1))
    return weights / weights.sum(axis=1)


def sum_along_another_axis(np, x):
    weights = np.exp(3 * x - (3 * x).max(axis=1, keepdims=True))
    return weights / weights.sum(axis=0, keepdims=True)


@pytest.mark.parametrize("x", [X, X[4:, 4:]], ids=["special", "finite"])
@pytest.mark.parametrize("function", [softmax, peak_of_another_row, sum_along_another_axis])
def test_only_a_softmax_divides_once_for_each_row(function, x):
    compiled = check_stages(traced(lambda x: function(lnp, x), x), [x], host_target())
    with np.errstate(all="ignore"):
        assert_close(compiled.executable.run(x)[0], function(np, x))
    (division,) = [
        op for op in compiled.stages["simplified"].body.ops if op.primitive.name == "divide"
    ]
    assert division.result.shape == ((len(x), 1) if function is softmax else x.shape)
