"""Keeps the names of values as passes copy and rearrange them."""

import re
from collections.abc import Iterable

from lamina.ir import Op, Region, Shape, Value

_LAID_OUT = re.compile(r"(.*) \(axes((?: \d{1,2})+)\)", re.DOTALL)


def copy_argument(region: Region, value: Value) -> Value:
    """A new argument of `region` that stands for `value`."""
    argument = region.add_argument(value.type)
    argument.name = value.name
    return argument


def copy_op(region: Region, op: Op, operands: Iterable[Value], **changed: object) -> Op:
    """Append the op again, on other operands and with any attributes changed."""
    attrs = {**op.attrs, **changed} if changed else op.attrs
    new = region.append(op.primitive, operands, attrs, op.location)
    for old, result in zip(op.results, new.results, strict=True):
        result.name = old.name
    return new


def laid_out_name(name: str, order: Shape) -> str:
    """The name of a tensor that holds the axes of `name` in this order."""
    return f"{name} (axes {' '.join(map(str, order))})"


def original_name(name: str) -> tuple[str, Shape | None]:
    """Undoes `laid_out_name`. Any other name has no order."""
    match = _LAID_OUT.fullmatch(name)
    return (match[1], tuple(map(int, match[2].split()))) if match else (name, None)
