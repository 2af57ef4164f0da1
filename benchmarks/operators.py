"""The custom operators of `examples/custom_ops.py`, and the plain functions that they equal."""

from functools import partial

import numpy
from custom_ops import CASES

import lamina as lm


def _call(function, shapes):
    generator = numpy.random.default_rng(0)
    inputs = [lm.Tensor(generator.standard_normal(shape, numpy.float32)) for shape in shapes]
    return partial(lm.jit(function), *inputs)


def by_hand(name):
    operator, _, shapes = CASES[name]
    return _call(operator, shapes)


def by_compiler(name):
    _, plain, shapes = CASES[name]
    return _call(plain, shapes)
