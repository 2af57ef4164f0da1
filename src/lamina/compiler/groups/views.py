"""Gives each op its own copy of the operands that cost nothing to make again."""

from collections import Counter

from lamina import primitives
from lamina.compiler.copying import copy_argument, copy_op
from lamina.compiler.simplify.movement import may_copy, turns_rows
from lamina.ir import Family, Op, Region, Value

# A longer chain of views is computed once, so that copying chains stays linear in the program.
_LONGEST_CHAIN = 8
# A transposed weight that more products use, as in an unrolled loop, is transposed once for all.
_MOST_SEPARATE_TRANSPOSES = 3


def is_free(op: Op) -> bool:
    """Whether an op only changes how its users address memory, or is a number known to them."""
    if op.primitive is primitives.constant:
        return op.result.type.size == 1
    if op.primitive.family is Family.VIEW:
        return op.result.type.size > 0 and not may_copy(op)
    return op.primitive is primitives.iota


def with_private_views(source: Region) -> Region:
    """An equal region in which each free op has one user, so that it can join that user's group."""
    region = Region()
    new = {argument: copy_argument(region, argument) for argument in source.arguments}
    chain_length: dict[Value, int] = {}
    products = Counter(op.operands[1] for op in source.ops if op.primitive is primitives.matmul)

    def copy(op: Op) -> Op:
        if op.regions:  # A loop overwrites its operands, so even equal ones are better apart.
            return copy_op(region, op, map(name, op.operands))
        made = {x: name(x) for x in dict.fromkeys(op.operands)}
        return copy_op(region, op, map(made.__getitem__, op.operands))

    def name(value: Value) -> Value:
        return copy(value.op).result if value.op and value in chain_length else new[value]

    for op in source.ops:
        length = 1 + sum(chain_length.get(operand, 0) for operand in op.operands)
        is_shared = turns_rows(op) and products[op.result] > _MOST_SEPARATE_TRANSPOSES
        if length <= _LONGEST_CHAIN and is_free(op) and not is_shared:
            chain_length[op.result] = length
        else:
            new.update(zip(op.results, copy(op).results, strict=True))
    region.results = [name(result) for result in source.results]
    return region
