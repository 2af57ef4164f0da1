"""Turns a program of `programs.py` into a call without arguments, for each engine."""

from functools import partial

import numpy


def inputs_of(program):
    generator = numpy.random.default_rng(0)
    return [generator.standard_normal(shape, numpy.float32) for shape in program.shapes]


def with_lamina(program):
    import lamina as lm
    import lamina.numpy as np

    function = partial(program.function, np)
    if program.differentiated:
        function = lm.grad(function, tuple(range(program.differentiated)))
    return partial(lm.jit(function), *map(lm.Tensor, inputs_of(program)))


def with_jax(program):
    import jax

    function = partial(program.function, jax.numpy)
    if program.differentiated:
        function = jax.grad(function, tuple(range(program.differentiated)))
    compiled, inputs = jax.jit(function), jax.device_put(inputs_of(program))
    if program.differentiated:
        return lambda: jax.block_until_ready(compiled(*inputs))
    return lambda: compiled(*inputs).block_until_ready()


def with_torch(program, compiles=False):
    import torch
    from torch_programs import FUSED

    function = FUSED.get(program.function.__name__) or partial(program.function, torch)
    if compiles:
        function = torch.compile(function, dynamic=False)
    inputs = [torch.tensor(array) for array in inputs_of(program)]
    if not program.differentiated:
        return partial(function, *inputs)
    weights = [tensor.requires_grad_() for tensor in inputs[: program.differentiated]]
    return lambda: torch.autograd.grad(function(*inputs), weights)


def with_numpy(program):
    return partial(program.function, numpy, *inputs_of(program))
