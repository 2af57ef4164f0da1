"""How much memory one tile holds at a time."""

import itertools
from collections.abc import Sequence

from lamina.errors import VerificationError
from lamina.ir import Family, Op, Value

LOCAL_BYTES = 8 * 2**20
"""The default limit: a few times a core's L2 cache."""


def check_local_memory(ops: Sequence[Op], limit: int, tile: str) -> None:
    """Refuse a tile whose loaded and computed values, each until its last use, exceed `limit`."""
    needed_until: dict[Value, int] = {}
    change, sizes = [0] * (len(ops) + 1), [0] * len(ops)
    for at, op in reversed(list(enumerate(ops))):
        end = max([at, *(needed_until.get(result, 0) for result in op.results)])
        is_free = op.primitive.family in (Family.VIEW, Family.CREATION)
        sizes[at] = 0 if is_free else sum(result.type.nbytes for result in op.results)
        change[at] += sizes[at]
        change[end + 1] -= sizes[at]
        for operand in op.operands:
            needed_until[operand] = max(needed_until.get(operand, 0), end if is_free else at)
    needed = max(itertools.accumulate(change))
    if needed > limit:
        largest = ops[sizes.index(max(sizes))]
        raise VerificationError(
            f"local memory exceeded: {tile} holds {needed:,} bytes at once, and the limit is "
            f"{limit:,}. Its largest value is {largest.results[0].type}",
            "use smaller tiles, or raise the limit with custom_op(local_bytes=...)",
            largest.location,
        )
