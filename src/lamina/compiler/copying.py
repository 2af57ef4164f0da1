"""Copies ops and arguments into a new region, with the names of their values."""

from collections.abc import Iterable

from lamina.ir import Op, Region, Value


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
