"""Reverse mode through calls, branches and scans.

A rule takes the operands and which of them are active. It binds the forward pass, and returns the
results, which of those are active, and the function from their cotangents to the operands'.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from lamina import primitives as p
from lamina.core.dispatch import Raw, bind_all, type_of
from lamina.ir import Function, Primitive, Region, Value
from lamina.transforms import raw_ops
from lamina.transforms.autodiff.linearization import (
    Linearization,
    Maybes,
    Reversed,
    apply_backward,
    linearize,
)
from lamina.transforms.autodiff.reverse_while import reverse_while
from lamina.transforms.raw_ops import Flags, compact, or_zeros, pick, present, split, spread
from lamina.transforms.regions import derived_once, extract, record, settled_flags
from lamina.transforms.staging import replay

_Known: TypeAlias = dict[Value, Raw]


def _saved(passes: Linearization) -> list[Value]:
    """The residuals that the caller does not have anyway."""
    at_hand = {*passes.arguments, *passes.results}
    return [value for value in passes.residuals if value not in at_hand]


def _residuals(passes: Linearization, operands: Sequence[Raw], results: Sequence[Raw]) -> list[Raw]:
    values = [*passes.results, *_saved(passes), *passes.arguments]
    known: _Known = dict(zip(values, [*results, *operands], strict=True))
    return [known[value] for value in passes.residuals]


@derived_once
def _forward_function(callee: Function, active: Flags) -> Function:
    passes = linearize(callee.body, active)
    return Function(f"{callee.name}_forward", passes.forward(_saved(passes)))


@derived_once
def _backward_function(region: Region, name: str) -> Function:
    return Function(f"{name}_backward", region)


def _call(operands: list[Raw], active: Flags, *, callee: Function) -> Reversed:
    passes = linearize(callee.body, active)
    results = bind_all(p.call, *operands, callee=_forward_function(callee, active))
    residuals = _residuals(passes, operands, results)

    def pull(cotangents: Maybes) -> Maybes:
        region, reached = passes.backward(present(cotangents))
        backward = _backward_function(region, callee.name)
        return spread(bind_all(p.call, *residuals, *compact(cotangents), callee=backward), reached)

    return results[: len(passes.results)], passes.active_results, pull


def _cond(operands: list[Raw], active: Flags, *, regions: Sequence[Region]) -> Reversed:
    flag, *arguments = operands
    branches = [linearize(region, active[1:]) for region in regions]
    count, saved = len(regions[0].results), [_saved(branch) for branch in branches]

    def forward(taken: int) -> Region:
        def run(raws: Sequence[Raw]) -> list[Raw]:
            results, own = split(replay(branches[taken].forward(saved[taken]), raws), count)
            unused = [raw_ops.zeros(value.type) for value in saved[1 - taken]]
            return [*results, *unused, *own] if taken else [*results, *own, *unused]

        return record(run, regions[0].argument_types)

    outputs = bind_all(p.cond, *operands, regions=(forward(0), forward(1)))
    results, *extras = split(outputs, count, len(saved[0]))
    residuals = [
        _residuals(branch, arguments, [*results, *extra])
        for branch, extra in zip(branches, extras, strict=True)
    ]
    types = regions[0].argument_types

    def pull(cotangents: Maybes) -> Maybes:
        passes = [branch.backward(present(cotangents)) for branch in branches]
        reached = raw_ops.either(passes[0].reached, passes[1].reached)
        inputs = [*residuals[0], *residuals[1], *compact(cotangents)]

        def backward(taken: int) -> Region:
            def run(raws: Sequence[Raw]) -> list[Raw]:
                *own, given = split(raws, *map(len, residuals))
                found = apply_backward(passes[taken], [*own[taken], *given])
                return [*map(or_zeros, pick(found, reached), pick(types, reached))]

            return record(run, map(type_of, inputs))

        found = bind_all(p.cond, flag, *inputs, regions=(backward(0), backward(1)))
        return [None, *spread(found, reached)]

    return results, raw_ops.either(*(branch.active_results for branch in branches)), pull


def _invariant_values(passes: Linearization, fixed: Sequence[Value]) -> set[Value]:
    invariant = set(fixed)
    for op in passes.ops:
        if invariant.issuperset(op.operands) and not op.has_effect:
            invariant.update(op.results)
    return invariant


def _scan(
    operands: list[Raw],
    active: Flags,
    *,
    regions: Sequence[Region],
    length: int,
    carried: int,
    scanned: int,
    reverse: bool,
) -> Reversed:
    (body,) = regions
    loop = {"length": length, "carried": carried, "scanned": scanned, "reverse": reverse}
    if length == 0:
        results = bind_all(p.scan, *operands, regions=regions, **loop)
        flags = (*active[:carried], *[False] * (len(results) - carried))
        return results, flags, lambda found: [*found[:carried], *[None] * len(active[carried:])]
    active = settled_flags(active, carried, lambda flags: linearize(body, flags).active_results)
    passes = linearize(body, active)
    _, rows, fixed = split(passes.arguments, carried, scanned)
    invariant = _invariant_values(passes, fixed)
    varying = [value for value in passes.residuals if value not in invariant]
    steady = [value for value in passes.residuals if value in invariant]
    stacked_anyway = {*rows, *passes.results[carried:]}
    saved = [value for value in varying if value not in stacked_anyway]

    outputs = bind_all(p.scan, *operands, regions=(passes.forward(saved),), **loop)
    _, stacks, fixed_operands = split(operands, carried, scanned)
    values = [*passes.results[carried:], *saved, *rows]
    known: _Known = dict(zip(values, [*outputs[carried:], *stacks], strict=True))
    backward = _ReversedScan(passes, active, carried, scanned, varying, steady)
    residuals = [known[value] for value in varying]

    def pull(cotangents: Maybes) -> Maybes:
        once = replay(extract(passes.ops, fixed, steady), fixed_operands)
        return backward.run(cotangents, residuals, once, length, not reverse)

    flags = (*active[:carried], *passes.active_results[carried:])
    return outputs[: len(flags)], flags, pull


class _ReversedScan(NamedTuple):
    """A scan's backward pass: it carries cotangents, and the running sums of the fixed operands."""

    passes: Linearization
    active: Flags
    carried: int
    scanned: int
    varying: list[Value]
    steady: list[Value]

    def run(
        self, cotangents: Maybes, stacks: list[Raw], once: list[Raw], length: int, reverse: bool
    ) -> Maybes:
        passes, carried, scanned = self.passes, self.carried, self.scanned
        of_carry, of_outputs = split(cotangents, carried)
        carry_active, _, fixed_active = split(self.active, carried, scanned)
        carry, _, fixed = split([value.type for value in passes.arguments], carried, scanned)
        running = (*[False] * (carried + scanned), *fixed_active)
        backward = passes.backward((*carry_active, *present(of_outputs)), running)
        start = pick(map(or_zeros, of_carry, carry), carry_active)
        sums = [raw_ops.zeros(type) for type in pick(fixed, fixed_active)]
        rows = [*stacks, *compact(of_outputs)]

        def step(raws: Sequence[Raw]) -> list[Raw]:
            state, totals, saved, given, steady = split(
                raws, len(start), len(sums), len(stacks), len(rows) - len(stacks)
            )
            known = dict(zip([*self.varying, *self.steady], [*saved, *steady], strict=True))
            residuals = [known[value] for value in passes.residuals]
            found = apply_backward(backward, [*residuals, *state, *given, *totals])
            to_carry, to_rows, to_fixed = split(found, carried, scanned)
            state = pick(map(or_zeros, to_carry, carry), carry_active)
            return [*state, *compact(to_fixed), *compact(to_rows)]

        row_types = map(raw_ops.row_type, rows)
        body = record(step, [*map(type_of, [*start, *sums]), *row_types, *map(type_of, once)])
        counts = {"length": length, "carried": len(start) + len(sums), "scanned": len(rows)}
        found = bind_all(
            p.scan, *start, *sums, *rows, *once, regions=(body,), reverse=reverse, **counts
        )
        to_carry, to_fixed, to_rows = split(found, len(start), len(sums))
        return [
            *spread(to_carry, carry_active),
            *spread(to_rows, backward.reached[carried : carried + scanned]),
            *spread(to_fixed, fixed_active),
        ]


RULES: dict[Primitive, Callable[..., Reversed]] = {
    p.call: _call,
    p.cond: _cond,
    p.scan: _scan,
    p.while_loop: reverse_while,
}
