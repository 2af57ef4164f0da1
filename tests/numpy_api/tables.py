"""Runs tables of expressions in NumPy and in Lamina, and compares the results.

A table has one expression a line, in `np` and the arrays of `DATA`.
"""

import warnings

import numpy
import pytest

import lamina as lm
import lamina.numpy

_rng = numpy.random.default_rng(7)


def _normal(*shape):
    return _rng.normal(size=shape).astype(numpy.float32)


_root = _normal(2, 4, 4)
DATA = {
    "s": numpy.array(0.75, numpy.float32),
    "v": _normal(7),
    "w": _normal(7),
    "long": _normal(90),
    "m": _normal(3, 4),
    "n": _normal(4, 5),
    "t": _normal(2, 3, 4),
    "square": _normal(4, 4),
    "definite": _root @ _root.mT + numpy.eye(4, dtype=numpy.float32),
    "unit": _rng.uniform(0.1, 0.9, (3, 4)).astype(numpy.float32),
    "rising": numpy.array([-1.5, -0.5, 0, 0.25, 1, 2, 2.5], numpy.float32),
    "odd": numpy.array([numpy.nan, -numpy.inf, -2.5, -0.0, 0.0, 1.5, numpy.inf], numpy.float32),
    "holes": numpy.array([[1, numpy.nan, 3], [numpy.nan] * 3, [-2, 5, 4]], numpy.float32),
    "z": _normal(3, 4) + 1j * _normal(3, 4),
    "i": numpy.array([3, 0, 5, 3, 1, 0, 3], numpy.int32),
    "j": numpy.array([4, -6, 15, -3, 1, 0, 9], numpy.int32),
    "k": _rng.integers(0, 3, (3, 4)).astype(numpy.int32),
    "mask": _rng.random((3, 4)) < 0.5,
    "none": numpy.zeros((0, 3), numpy.float32),
}


def lines(table):
    return [line.strip() for line in table.strip().splitlines()]


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [numpy.asarray(value)]


def function_of(expression, np):
    """The expression as a function of all the data."""
    return eval(f"lambda {', '.join(DATA)}: ({expression})", {"np": np})


def tensors():
    return [lm.Tensor(array) for array in DATA.values()]


def in_numpy(expression, arrays=None):
    with warnings.catch_warnings(action="ignore"):
        return function_of(expression, numpy)(*(arrays or [x.copy() for x in DATA.values()]))


def assert_same(expression, found, expected):
    """Where NumPy falls back on 64 bits, Lamina has 32-bit floats, and integers of either size."""
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        assert ours.shape == theirs.shape, expression
        narrowed = {"float64": "float32", "complex128": "complex64", "int64": "int32"}
        allowed = {theirs.dtype.name, narrowed.get(theirs.dtype.name)}
        if theirs.dtype.kind in "fc" and "64" not in expression:
            allowed -= {"float64", "complex128"}
        assert ours.dtype.name in allowed, expression
        if theirs.dtype.kind in "fc":
            tolerance = 2e-3 if theirs.dtype == numpy.float16 else 3e-5
            numpy.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=expression)
        else:
            numpy.testing.assert_array_equal(ours, theirs, err_msg=expression)


def check_eager(expression):
    function, expected = function_of(expression, lamina.numpy), in_numpy(expression)
    arguments = tensors()
    assert_same(expression, function(*arguments), expected)
    for argument, array in zip(arguments, DATA.values(), strict=True):
        numpy.testing.assert_array_equal(argument, array)
    assert_same(expression, function(*[array.copy() for array in DATA.values()]), expected)


def check_compiled(table):
    """One program computes the whole table."""
    expressions = lines(table)
    function = function_of("".join(f"({each}), " for each in expressions), lamina.numpy)
    compiled, eager = lm.jit(function)(*tensors()), function(*tensors())
    for expression, found, direct in zip(expressions, compiled, eager, strict=True):
        assert_same(expression, found, in_numpy(expression))
        assert [x.dtype for x in leaves(found)] == [x.dtype for x in leaves(direct)], expression


def each_line(*tables):
    return pytest.mark.parametrize(
        "expression", [each for table in tables for each in lines(table)]
    )


def check_batched(table):
    """vmap over a batch of two: the data, and the data with its floats a quarter smaller."""
    first = list(DATA.values())
    second = [x * 0.75 if x.dtype.kind in "fc" else x for x in first]
    batch = [numpy.stack(pair) for pair in zip(first, second, strict=True)]
    for expression in lines(table):
        function = function_of(expression, lamina.numpy)
        results = leaves(lm.vmap(function)(*batch))
        for position, arrays in enumerate([first, second]):
            found = [result[position] for result in results]
            assert_same(expression, found, in_numpy(expression, arrays))
