"""Programs that between them use every kind of op, for the tests of the text format."""

import numpy as np
from stage_checks import traced

import lamina as lm
import lamina.numpy as lnp
from lamina import primitives
from lamina.ir import Function, Region, TensorType, dtypes
from lamina.ops import _windows as windows

RANDOM = np.random.default_rng(0)


def _normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


IMAGE, FILTERS, MATRIX = _normal(1, 3, 12, 12), _normal(4, 3, 3, 3), _normal(12, 12)
_PLACES = {"strides": (1, 1), "padding": ((1, 1), (1, 0)), "dilations": (1, 1)}


def convolution(x):
    y = lnp.maximum(windows.convolve(x, lm.Tensor(FILTERS), groups=1, **_PLACES), 0)
    y = windows.window_max(y, window=(2, 2), **{**_PLACES, "strides": (2, 2)})
    return windows.window_sum(y, window=(3, 3), **_PLACES)


def convolution_gradient(x):
    return lm.grad(lambda x: (convolution(x) ** 2).sum())(x)


def attention(x):
    scores = lnp.exp(x @ lm.Tensor(MATRIX) / 8).astype(dtypes.BFLOAT16)
    return (scores / scores.sum(axis=1, keepdims=True)).astype(np.float32) @ x


def host_work(x):
    spectrum = lnp.fft.fft(lnp.sort(x)) * lm.Tensor(MATRIX.astype(np.complex128) * 1j)
    return lnp.abs(spectrum), x[x.argmax(axis=0)]


def control_flow(x):
    assert x[0, 0] < 1000, f"too large: {x[0, 0]}"
    while lnp.abs(x).max() < 50:
        x = x * 3 if x.sum() > 0 else 1 - x
    return x


def varied_programs():
    """Pairs of a graph and its arguments."""
    for function in (convolution, convolution_gradient):
        yield traced(function, IMAGE), [IMAGE]
    for function in (attention, host_work):
        yield traced(function, MATRIX), [MATRIX]
    yield lm.compile(control_flow, lm.Tensor(MATRIX)).stages["graph"].function, [MATRIX]


def every_sample():
    """One function that applies each primitive to each of its samples."""
    body = Region()
    for primitive in primitives.all_primitives():
        dtype = min(primitive.dtypes, key=lambda each: (each != dtypes.FLOAT32, each.name))
        for sample in primitive.samples():
            types = [
                TensorType(x, dtype) if isinstance(x, tuple) else TensorType(x.shape, x.dtype)
                for x in sample.operands
            ]
            body.append(primitive, [*map(body.add_argument, types)], sample.attrs)
    return Function("samples", body)


def awkward_constants():
    """Every dtype, inline and as a weight, with the values that text finds hardest."""
    body = Region()
    hard = [-3, 0.1, np.nan, -np.inf, -0.0, 1e-40, 2.0**63, 255]
    with np.errstate(all="ignore"):
        for dtype in sorted(dtypes.ALL, key=str):
            for numbers in ([], [[], []], 1, [hard, hard], hard * 9):
                attrs = {"value": np.array(numbers).astype(dtype)}
                body.results += body.append(primitives.constant, [], attrs).results
    return Function("constants", body)
