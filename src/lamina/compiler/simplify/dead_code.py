"""Removes ops, branch results and carried values that nothing needs."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from lamina import primitives
from lamina.ir import Op, Region, Value

_Item = TypeVar("_Item")


def without_dead_code(region: Region) -> Region:
    """The region with only the ops that its results and effects need. Arguments all stay."""
    return _pruned(region, region.results)[0]


def _pruned(region: Region, results: Sequence[Value]) -> tuple[Region, set[int]]:
    """The part of a region that gives `results`, and the positions of the arguments it uses."""
    live, kept = set(results), []
    for op in reversed(region.ops):
        if live.isdisjoint(op.results) and not _must_run(op):
            continue
        needed = {at for at, result in enumerate(op.results) if result in live}
        if op.primitive is primitives.cond:
            op = _pruned_branch(op, needed)
        elif op.primitive is primitives.while_loop:
            op = _pruned_loop(op, needed)
        kept.append(op)
        live.update(op.operands)
    used = {at for at, argument in enumerate(region.arguments) if argument in live}
    return Region(region.arguments, kept[::-1], list(results)), used


def _must_run(op: Op) -> bool:
    """An index is checked even if nothing uses what it picks, as it is in eager mode."""
    inner = (each for region in op.regions for each in region.walk())
    return op.has_effect or any(each.primitive is primitives.wrap_index for each in (op, *inner))


def _pick(items: Sequence[_Item], positions: Iterable[int]) -> list[_Item]:
    return [items[at] for at in sorted(positions)]


def _rebuilt(
    op: Op, operands: list[Value], regions: list[Region], used: set[int], needed: set[int]
) -> Op:
    narrowed = tuple(
        Region(_pick(each.arguments, used), each.ops, each.results) for each in regions
    )
    new = Op(op.primitive, operands, {"regions": narrowed}, op.location)
    # Later ops already refer to the old results.
    new.results = tuple(_pick(op.results, needed))
    for result in new.results:
        result.op = new
    return new


def _pruned_branch(op: Op, needed: set[int]) -> Op:
    (then, used), (otherwise, more) = (_pruned(r, _pick(r.results, needed)) for r in op.regions)
    operands = [op.operands[0], *_pick(op.operands[1:], used | more)]
    return _rebuilt(op, operands, [then, otherwise], used | more, needed)


def _pruned_loop(op: Op, needed: set[int]) -> Op:
    test, used = _pruned(op.regions[0], op.regions[0].results)
    carried = set(range(len(op.results)))
    used |= needed
    while True:
        body, more = _pruned(op.regions[1], _pick(op.regions[1].results, used & carried))
        settled = more & carried <= used
        used |= more
        if settled:
            return _rebuilt(op, _pick(op.operands, used), [test, body], used, used & carried)
