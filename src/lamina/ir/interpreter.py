"""Runs any stage in NumPy. It is the reference for every target."""

from collections.abc import Sequence

import numpy as np

from lamina.errors import LaminaError
from lamina.ir.dtypes import Array
from lamina.ir.graph import Function, Op, Region, Value


def evaluate(op: Op, operands: Sequence[Array]) -> list[Array]:
    """The results of one op. An error points at the line that the op came from."""
    try:
        results = op.primitive.evaluate(*operands, **op.attrs)
    except LaminaError as error:
        if not op.regions and "callee" not in op.attrs and not op.primitive.has_effect:
            error.location = op.location or error.location
        raise
    if op.primitive.multiple_results:
        return [np.asarray(result) for result in results]
    return [np.asarray(results)]


def run_region(region: Region, arguments: Sequence[Array]) -> list[Array]:
    """The region's results, which may share memory with its arguments and constants."""
    last_use = {operand: op for op in region.ops for operand in op.operands}
    for result in region.results:
        last_use.pop(result, None)
    arrays: dict[Value, Array] = dict(zip(region.arguments, arguments, strict=True))
    for op in region.ops:
        results = evaluate(op, [arrays[operand] for operand in op.operands])
        arrays.update(zip(op.results, results, strict=True))
        for operand in op.operands:
            if last_use.get(operand) is op:
                arrays.pop(operand, None)
    return [arrays[result] for result in region.results]


def run(function: Function, arguments: Sequence[Array]) -> list[Array]:
    """Call a function: apply its updates to the arguments, and return fresh outputs."""
    with np.errstate(all="ignore"):
        results = [np.array(result, order="C") for result in run_region(function.body, arguments)]
    count = len(function.outputs)
    for position, value in zip(function.updates, results[count:], strict=True):
        np.copyto(arguments[position], value)
    return results[:count]
