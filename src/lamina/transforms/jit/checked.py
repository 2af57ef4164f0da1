"""Interprets a traced function, and stops at the first op that makes a NaN or an infinity."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lamina.core.nans import check_finite
from lamina.ir import Array, Function, Op, Primitive, Region, Value


def checked(function: Function) -> Function:
    """The same function for the interpreter, with a check after each op."""
    return Function(function.name, _checked_region(function.body), function.updates)


def _checked_region(region: Region) -> Region:
    result = Region(region.arguments)
    values: dict[Value, Value] = {value: value for value in region.arguments}
    for op in region.ops:
        attrs = dict(op.attrs)
        if op.regions:
            attrs["regions"] = tuple(map(_checked_region, op.regions))
        if "callee" in attrs:
            attrs["callee"] = checked(attrs["callee"])
        operands = [values[operand] for operand in op.operands]
        made = result.append(_checked_primitive(op), operands, attrs, op.location)
        values.update(zip(op.results, made.results, strict=True))
    result.results = [values[value] for value in region.results]
    return result


def _checked_primitive(op: Op) -> Primitive:
    primitive = op.primitive

    def evaluate(*operands: Array, **attrs: Any) -> Any:
        result = primitive.evaluate(*operands, **attrs)
        results: Sequence[Any] = result if primitive.multiple_results else [result]
        check_finite(primitive, operands, [np.asarray(each) for each in results], op.location)
        return result

    return replace(primitive, evaluate=evaluate)
