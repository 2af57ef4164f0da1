"""Turns a program into a call without arguments, for each engine."""

from functools import partial

import numpy


def _lamina(program, arrays):
    import lamina as lm
    import lamina.numpy as np

    function = partial(program.function, np)
    if program.differentiated:
        function = lm.grad(function, tuple(range(program.differentiated)))
    return partial(lm.jit(function), *map(lm.Tensor, arrays))


def _jax(program, arrays):
    import jax

    function = partial(program.function, jax.numpy)
    if program.differentiated:
        function = jax.grad(function, tuple(range(program.differentiated)))
    compiled, inputs = jax.jit(function), [jax.numpy.asarray(array) for array in arrays]
    if program.differentiated:
        return lambda: jax.block_until_ready(compiled(*inputs))
    return lambda: compiled(*inputs).block_until_ready()


def _torch(program, arrays, compiles=False):
    import torch
    from torch_programs import FUSED

    function = FUSED.get(program.function.__name__) or partial(program.function, torch)
    if compiles:
        function = torch.compile(function, dynamic=False)
    inputs = [torch.tensor(array) for array in arrays]
    if not program.differentiated:
        return partial(function, *inputs)
    weights = [tensor.requires_grad_() for tensor in inputs[: program.differentiated]]
    return lambda: torch.autograd.grad(function(*inputs), weights)


def _numpy(program, arrays):
    return None if program.differentiated else partial(program.function, numpy, *arrays)


ENGINES = {
    "lamina": _lamina,
    "jax": _jax,
    "torch": _torch,
    "torch.compile": partial(_torch, compiles=True),
    "numpy": _numpy,
}
