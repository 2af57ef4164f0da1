"""Single ops on small arrays, written once for NumPy and for Lamina's eager mode."""

import numpy

SHAPE = (8, 8)
OPS = {
    "add": "x + y",
    "scale": "x * 0.5",
    "exp": "np.exp(x)",
    "relu": "np.maximum(x, 0)",
    "product": "x @ y",
    "sum": "x.sum(axis=1)",
    "concatenate": "np.concatenate([x, y])",
    "slice": "x[2:6]",
    "reshape": "x.reshape(4, 16)",
}


def _call(np, name):
    x, y = map(np.asarray, numpy.random.default_rng(0).standard_normal((2, *SHAPE), numpy.float32))
    # The text in the table is the very code that is timed.
    return eval(f"lambda: {OPS[name]}", {"np": np, "x": x, "y": y})


def with_lamina(name):
    import lamina.numpy as np

    return _call(np, name)


def with_numpy(name):
    return _call(numpy, name)
