"""Runs a loaded model on arrays, for the commands."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamina import primitives
from lamina.compiler.stored import compile_cached
from lamina.compiler.target import Target
from lamina.errors import FileError
from lamina.formats.model import (
    TENSOR_STAGES,
    LoadedModel,
    fixed_function,
    path_of,
    stage_of,
    staged,
)
from lamina.ir import Array, Function, Op, interpreter


class Named(NamedTuple):
    """A tensor of a model, and the op that computed it."""

    array: Array
    op: Op | None


def run_model(
    model: LoadedModel, inputs: Sequence[Array], target: Target, all_tensors: bool = False
) -> dict[str, Array]:
    """The outputs by name. With `all_tensors`, the interpreter's named tensors come before them."""
    function, arrays = staged(model, inputs)
    is_native, tensors = stage_of(model) in TENSOR_STAGES, {}
    if all_tensors:
        tensors = {name: each.array for name, each in named_tensors(model, inputs).items()}
        if not is_native:
            return tensors
    if is_native:
        outputs = compile_cached(function, target).executable.run(*arrays)
    else:
        outputs = interpreter.run(function, arrays)
    return tensors | dict(zip(model.output_names, outputs, strict=True))


def named_tensors(model: LoadedModel, inputs: Sequence[Array]) -> dict[str, Named]:
    """Inputs, computed tensors and outputs in program order. A loop leaves its last values.

    The inputs stay as they are, even those that the model updates.
    """
    from lamina.compiler.verification.walk import given_contents_by

    function, arrays = staged(model, inputs)
    tensors = {name: Named(x, None) for name, x in zip(model.input_names, inputs, strict=True)}

    def observe(op: Op, operands: Sequence[Array], results: Sequence[Array]) -> None:
        if op.primitive is primitives.constant:
            return
        held = dict(zip((*op.operands, *op.results), (*operands, *results), strict=True))
        for value in given_contents_by(op):
            if value.name is not None:
                maker = tensors[value.name].op if value.name in tensors else op
                tensors[value.name] = Named(np.array(held[value], order="C"), maker)

    outputs = interpreter.run(function, [np.array(x, order="C") for x in arrays], observe)
    for name, value, output in zip(model.output_names, function.outputs, outputs, strict=True):
        tensors[name] = Named(output, tensors[name].op if name in tensors else value.op)
    return tensors


def graph_of(model: LoadedModel, inputs: Sequence[Array] | None) -> Function:
    """The function to compile. Inputs are needed only if they decide a shape."""
    if stage_of(model) not in TENSOR_STAGES:
        raise FileError(
            path_of(model),
            f"is at the {stage_of(model)} stage, which is too late to compile from",
            "compile an earlier stage, or run this one with `lamina infer`",
        )
    return fixed_function(model) if inputs is None else staged(model, inputs)[0]
