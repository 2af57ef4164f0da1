"""MindIR and AIR keep lengths open as ONNX does: right at any length, or not written."""

import numpy
import pytest
from onnx_import.making import normal
from onnx_import.node_cases import interpreted

import lamina as lm
import lamina.numpy as np
from lamina.errors import FileError

pytestmark = pytest.mark.parametrize("suffix", ["mindir", "air"])


def opened(function, path):
    return lm.export(function, normal(4, 4), file_name=path, dynamic_axes={"x": [0]})


def test_numbers_follow_the_length(suffix, tmp_path):
    def function(x):
        rows = len(x)
        numbers = x / rows**0.5, x * float(rows), np.asarray(x.shape), np.asarray([[rows, 1]])
        return *numbers, x[: rows // 2 + 1], x[:10], (x @ x.T).reshape(-1)

    model = lm.load(opened(function, tmp_path / f"m.{suffix}"))
    for x in (normal(length, 4) for length in (1, 2, 7, 130)):
        for found, expected in zip(interpreted(model, x), function(x), strict=True):
            assert found.shape == expected.shape
            numpy.testing.assert_allclose(found, expected, 1e-5, 1e-5)


def test_half_numbers_that_overflow_at_a_great_length(suffix, tmp_path):
    def function(x):
        return x.astype(lm.float16) / len(x), x.astype(lm.float16) * (1 / len(x))

    x = normal(9, 4)
    for found in interpreted(lm.load(opened(function, tmp_path / f"m.{suffix}")), x):
        numpy.testing.assert_allclose(found, x / 9, 3e-3, 1e-6)


UNFITTED = {
    "length one": lambda x: x * 2 if len(x) == 1 else x * 3,
    "squeeze": lambda x: x.squeeze() + 1,
    "branch": lambda x: x * 2 if len(x) < 100 else -x,
    "power": lambda x: x * len(x) ** 0.3,
    "unrolled": lambda x: np.stack([x[at] * at for at in range(len(x))]),
    "fixed": lambda x: x.reshape(16),
}


@pytest.mark.parametrize("name", UNFITTED)
def test_what_cannot_be_fitted_is_refused_at_its_line(suffix, name, tmp_path):
    with pytest.raises(FileError, match="'batch' cannot stay open") as caught:
        opened(UNFITTED[name], tmp_path / f"m.{suffix}")
    assert f'{__file__}", line {UNFITTED[name].__code__.co_firstlineno}' in caught.value.problem
    assert not list(tmp_path.iterdir())
