"""Compares a function that runs on real NumPy arrays with its eager, compiled and mapped forms."""

import inspect

import numpy as np
import optree
import pytest

import lamina as lm


def floats(*values):
    return np.array(values, np.float32)


def library(x):
    """The array library of `x`, so that one function can serve as its own reference."""
    import lamina.numpy

    return np if isinstance(x, np.ndarray | np.generic) else lamina.numpy


def outcome(function, arrays, convert=lm.Tensor):
    """The result or the exception, and what the arguments hold afterwards."""
    arguments = [convert(np.array(array)) for array in arrays]
    try:
        return function(*arguments), arguments
    except Exception as error:
        if isinstance(error, lm.errors.TraceError):
            raise
        return error, None


def assert_close(found, expected, rtol=1e-5):
    if isinstance(expected, Exception):
        assert isinstance(found, type(expected)), found
        assert str(found).splitlines()[:1] == str(expected).splitlines()[:1]
        return
    if isinstance(found, Exception):
        raise found
    leaves, structure = optree.tree_flatten(found)
    assert structure == optree.tree_structure(expected)
    for a, b in zip(leaves, optree.tree_leaves(expected), strict=True):
        if isinstance(b, str):
            assert a == b
            continue
        np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), rtol, atol=rtol)
        if hasattr(b, "dtype"):
            assert (a.shape, a.dtype.kind) == (b.shape, b.dtype.kind)


def slope(function, arrays, step=1e-6):
    """The gradient in the first argument by central differences, in NumPy's float64."""
    wide = [np.array(a, np.float64 if np.asarray(a).dtype.kind == "f" else None) for a in arrays]
    result = np.zeros(wide[0].shape)
    for at in np.ndindex(result.shape):
        for sign in (1, -1):
            moved = [array.copy() for array in wide]
            moved[0][at] += sign * step
            result[at] += sign * np.sum(function(*moved)) / (2 * step)
    return result


def summed(function):
    return lambda *arguments: lm.Tensor(function(*arguments)).sum() * 1.0


def check(function, *cases, gradient=True, mapped=True):
    """Each case is an argument or a tuple of them. One compiled program must serve them all."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases]
    cases = [[np.float32(a) if type(a) is float else a for a in case] for case in cases]
    compiled, derivative = lm.jit(function), lm.jit(lm.grad(summed(function)))
    results = []
    for case in cases:
        expected, arguments = outcome(function, case, np.array)
        for form in (function, compiled):
            found, after = outcome(form, case)
            assert_close(found, expected)
            assert_close(after, arguments)
        if isinstance(expected, Exception):
            continue
        results.append((case, expected))
        if gradient:
            found = np.asarray(outcome(derivative, case)[0])
            np.testing.assert_allclose(found, slope(function, case), 2e-3, atol=1e-4)
    assert lm.recompile_reasons(compiled) == []
    if mapped:
        batch = [np.stack(column) for column in zip(*[case for case, _ in results], strict=True)]
        for form in (lm.vmap(function), lm.jit(lm.vmap(function))):
            rows = outcome(form, batch)[0]
            for at, (_, expected) in enumerate(results):
                assert_close(optree.tree_map(lambda leaf, at=at: leaf[at], rows), expected)


def refusal(function, *arguments):
    """The error that compiling the function gives."""
    with pytest.raises(lm.errors.TraceError) as caught:
        lm.jit(function)(*[lm.Tensor(each) for each in arguments])
    return caught.value


def line_of(function, text):
    """The number of the function's first line that holds `text`."""
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


def op_names(function, *arguments):
    """The name of every op that tracing the function records."""
    graph = lm.compile(function, *[lm.Tensor(each) for each in arguments]).stages["graph"].function
    return [op.primitive.name for op in graph.body.walk()]
