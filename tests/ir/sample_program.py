"""The program whose stages are kept in `tests/fixtures/mlir-v1`, as samples of that format."""

import numpy as np

from lamina import primitives
from lamina.ir import Function, Region, TensorType, dtypes
from lamina.source import Location


def sample_program():
    """Three steps of `x = tanh(x @ w)`; returns each row's order, and adds 1 to `w` in place."""
    types = [TensorType(shape, dtypes.FLOAT32) for shape in [(201, 32), (32, 32)]]
    step, body = Region(), Region()

    def emit(region, line, primitive, *operands, **attrs):
        return region.append(primitive, operands, attrs, Location("model.py", line)).result

    product = emit(step, 3, primitives.matmul, *map(step.add_argument, types))
    step.results = [emit(step, 3, primitives.tanh, product)]
    x, w = map(body.add_argument, types)
    loop = {"regions": (step,), "length": 3, "carried": 1, "scanned": 0, "reverse": False}
    x = emit(body, 2, primitives.scan, x, w, **loop)
    one = emit(body, 4, primitives.constant, value=np.array(1, np.float32))
    order = emit(body, 5, primitives.argsort, x)
    body.results = [order, emit(body, 4, primitives.add, w, one)]
    return Function("sample", body, updates=(1,))
