"""Evaluates the text of `primitive_cases` under Lamina."""

import numpy as np
from compat.primitive_cases import INPUTS

import lamina as lm


def function_of(expression):
    """The expression as a function of the inputs that it names, and those as Tensors."""
    import mindspore

    names = [name for name in INPUTS if name in compile(expression, "", "eval").co_names]
    scope = {"ms": mindspore, "ops": mindspore.ops}
    function = eval(f"lambda {', '.join(names)}: ({expression})", scope)
    return function, [lm.Tensor(INPUTS[name]) for name in names]


def arrays_of(result):
    return [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]


def assert_same(got, expected):
    for mine, theirs in zip(arrays_of(got), arrays_of(expected), strict=True):
        tolerance = 2e-3 if theirs.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance / 10, strict=True)
