"""Gives each op its own copy of the operands that cost nothing to make again."""

from collections import Counter
from collections.abc import Mapping, Sequence

from lamina import primitives
from lamina.compiler.copying import copy_argument, copy_op
from lamina.compiler.groups.panels import shows_panels
from lamina.compiler.simplify.emitter import made_by
from lamina.compiler.simplify.movement import may_copy, turns_rows
from lamina.ir import Family, Op, Region, Value
from lamina.ir.graph import users_of

# A longer chain of views is computed once, so that copying chains stays linear in the program.
_LONGEST_CHAIN = 16
# A transposed weight that more products use, as in an unrolled loop, is transposed once for all.
_MOST_SEPARATE_TRANSPOSES = 3


def free_ops(region: Region) -> set[Op]:
    """The ops that belong with their users, whatever the cost model would say."""
    users = users_of(region.ops)
    return {op for op in region.ops if _is_free(op) or _pads_windows(op, users)}


def _pads_windows(op: Op, users: Mapping[Value, Sequence[Op]]) -> bool:
    """Padding a tile costs little beside reading each element once for every tap."""
    if op.primitive is not primitives.update_slice or not made_by(
        op.operands[0], primitives.broadcast
    ):
        return False
    return {user.primitive for user in users[op.result]} == {primitives.windows}


def _is_free(op: Op) -> bool:
    """Whether an op only changes how its users address memory, or is a number known to them."""
    if op.primitive is primitives.constant:
        return op.result.type.size == 1
    if op.primitive.family is Family.VIEW:
        return op.result.type.size > 0 and (shows_panels(op.result) or not may_copy(op))
    return op.primitive is primitives.iota


def with_private_views(source: Region) -> Region:
    """An equal region in which each free op has one user, so that it can join that user's group."""
    region, free = Region(), free_ops(source)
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
        if length <= _LONGEST_CHAIN and op in free and not is_shared:
            chain_length[op.result] = length
        else:
            new.update(zip(op.results, copy(op).results, strict=True))
    region.results = [name(result) for result in source.results]
    return region
