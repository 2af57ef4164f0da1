"""The values of the checkpoints in fixtures/checkpoint-v1, and a small network."""

from pathlib import Path

import numpy as np

import lamina as lm

FIXTURES = Path(__file__).parents[1] / "fixtures"
DTYPES = [
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("bool", "bfloat16", "float16", "float32", "float64"),
]
GRID = np.array([[0, 1, 2], [3, 4, 96]])
ARRAYS = {name: GRID.astype(name) for name in DTYPES} | {
    "scalar": np.array(2.5, np.float32),
    "step": np.array(70, np.int32),
    "no_rows": np.zeros((0, 3), np.float32),
    "层.weight": np.arange(3.0),
}
APPENDED = {"epoch": 3, "rate": 0.125, "flag": True, "note": "héllo"}


class Holder(lm.nn.Cell):
    """A Cell whose attributes are the given Cells, and Parameters of the given arrays."""

    def __init__(self, **members):
        super().__init__()
        for name, value in members.items():
            setattr(self, name, value if isinstance(value, lm.nn.Cell) else lm.Parameter(value))


def network(fill=0.0, outputs=3, dtype=np.float32):
    """With the names and shapes of mlp.ckpt."""

    def layer(*shape):
        return Holder(weight=np.full(shape, fill, dtype), bias=np.full(shape[0], fill, dtype))

    return Holder(fc1=layer(8, 4), fc2=layer(outputs, 8))


def assert_same(loaded, expected):
    assert sorted(loaded) == sorted(expected)
    for name, array in expected.items():
        assert (loaded[name].dtype, loaded[name].shape) == (array.dtype, array.shape), name
        assert loaded[name].asnumpy().tobytes() == np.asarray(array).tobytes(), name
