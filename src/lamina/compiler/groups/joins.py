"""Splits a very wide concatenation into a tree of narrower ones.

Each tile of a concatenation is worked out against all its operands, and a longer one has more
tiles. Grouping it whole would take quadratic time; the tree costs one more copy for each level.
"""

from collections.abc import Sequence

from lamina import primitives
from lamina.compiler.copying import copy_argument, copy_op
from lamina.ir import Op, Region, Value

_WIDEST = 1024
# Too wide to join a group, so that no merge has to be judged for each operand.
_BRANCH_WIDTH = 256


def with_narrow_concatenations(source: Region) -> Region:
    """An equal region in which no concatenation has more than `_WIDEST` operands."""
    if not any(map(_is_wide, source.ops)):
        return source
    region = Region()
    new = {argument: copy_argument(region, argument) for argument in source.arguments}
    for op in source.ops:
        operands = [new[operand] for operand in op.operands]
        while _is_wide(op) and len(operands) > _WIDEST:
            operands = _branches(region, op, operands)
        new.update(zip(op.results, copy_op(region, op, operands).results, strict=True))
    region.results = [new[result] for result in source.results]
    return region


def _is_wide(op: Op) -> bool:
    return op.primitive is primitives.concatenate and len(op.operands) > _WIDEST


def _branches(region: Region, op: Op, pieces: Sequence[Value]) -> list[Value]:
    starts = range(0, len(pieces), _BRANCH_WIDTH)
    parts = (pieces[start : start + _BRANCH_WIDTH] for start in starts)
    return [region.append(op.primitive, part, op.attrs, op.location).result for part in parts]
