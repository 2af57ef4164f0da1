"""Batching of calls, branches and loops.

Where elements disagree about a condition, a region runs on the whole batch and a select keeps the
results that count. The other elements meanwhile work on a copy of the operands of one that does
count, so they meet no bad index, NaN or endless loop of their own. A region with effects cannot
run in vain, so then the elements take turns.

A rule returns the results, and which of them are batched.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from lamina import primitives as p
from lamina.core.dispatch import Raw, bind, bind_all, tracing, type_of
from lamina.ir import Family, Function, Primitive, Region, TensorType
from lamina.transforms import raw_ops
from lamina.transforms.batching.rules import as_batched, one_by_one
from lamina.transforms.batching.trace import BatchTrace
from lamina.transforms.raw_ops import Flags, move_axis, split
from lamina.transforms.regions import (
    RawFunction,
    RuledFunction,
    derived_once,
    has_effect,
    record,
    settled_flags,
)
from lamina.transforms.staging import replay

_Results: TypeAlias = tuple[list[Raw], Flags]

# These cannot fail, and their derivatives keep a zero cotangent zero whatever they have computed.
_HARMLESS = frozenset({Family.ELEMENTWISE, Family.CREATION, Family.VIEW, Family.ASSEMBLY})


class _Batched(NamedTuple):
    region: Region
    flags: Flags


def _run_batched(function: RawFunction, size: int, flags: Flags, raws: Sequence[Raw]) -> _Results:
    trace = BatchTrace(size)
    with tracing(trace):
        results = [*map(trace.lift, function([*map(trace.layer, raws, flags)]))]
    return [layer.value for layer in results], raw_ops.present(layer.note for layer in results)


def _types(region: Region, size: int, flags: Flags) -> list[TensorType]:
    return [
        TensorType((size, *type.shape), type.dtype) if flag else type
        for type, flag in zip(region.argument_types, flags, strict=True)
    ]


@derived_once
def _batched(region: Region, size: int, flags: Flags) -> _Batched:
    of_results: list[bool] = []

    def run(raws: Sequence[Raw]) -> list[Raw]:
        results, found = _run_batched(lambda layers: replay(region, layers), size, flags, raws)
        of_results.extend(found)
        return results

    return _Batched(record(run, _types(region, size, flags)), tuple(of_results))


def _widened(raws: Sequence[Raw], size: int, flags: Flags, wanted: Flags) -> list[Raw]:
    """`raws`, with a batch axis for each that is `wanted` to have one."""
    return [
        as_batched(raw, flag or not want, size)
        for raw, flag, want in zip(raws, flags, wanted, strict=True)
    ]


def _apply(region: Region, size: int, flags: Flags, raws: Sequence[Raw], out: Flags) -> list[Raw]:
    batched = _batched(region, size, flags)
    return _widened(replay(batched.region, raws), size, batched.flags, out)


def _region(region: Region, size: int, flags: Flags, out: Flags) -> Region:
    return record(lambda raws: _apply(region, size, flags, raws, out), _types(region, size, flags))


@derived_once
def _batched_function(callee: Function, size: int, flags: Flags) -> tuple[Function, Flags]:
    name, (body, out) = f"{callee.name}_vmap", _batched(callee.body, size, flags)
    if not isinstance(callee, RuledFunction):
        return Function(name, body), out
    # Each element has its own cotangent for a rule's output, even where the values are the same.
    out = tuple(flag or ruled for flag, ruled in zip(out, callee.ruled_results, strict=True))
    unbatched = callee.with_rule

    def with_rule(raws: Sequence[Raw]) -> list[Raw]:
        results, found = _run_batched(unbatched, size, flags, raws)
        return _widened(results, size, found, out)

    body = _region(callee.body, size, flags, out)
    mapped = dataclasses.replace(callee, name=name, body=body, with_rule=with_rule, definition=None)
    return mapped, out


def _call(size: int, flags: Flags, operands: list[Raw], *, callee: Function) -> _Results:
    batched, out = _batched_function(callee, size, flags)
    return bind_all(p.call, *operands, callee=batched), out


def _taking_turns(
    primitive: Primitive, size: int, flags: Flags, operands: list[Raw], regions: Sequence[Region]
) -> _Results:
    results = one_by_one(primitive)(size, flags, *operands, regions=regions)
    return results, (True,) * len(results)


def _is_harmless(region: Region) -> bool:
    return all(
        op.primitive is p.reduce_sum
        or (op.primitive.family in _HARMLESS and op.primitive is not p.wrap_index)
        for op in region.ops
    )


def _any(mask: Raw) -> Raw:
    return bind(p.reduce_max, mask, axes=(0,), keepdims=False)


def _choose(mask: Raw, chosen: Raw, other: Raw) -> Raw:
    spread = raw_ops.reshape(mask, (*mask.shape, *[1] * (len(chosen.shape) - 1)))
    return bind(p.select, spread, chosen, other)


def _only_where(mask: Raw, flags: Flags, raws: Sequence[Raw]) -> list[Raw]:
    """Operands in which each element outside `mask` is a copy of the first one inside."""
    first = bind(p.argmax, mask, axis=0)

    def substituted(raw: Raw) -> Raw:
        return _choose(mask, raw, bind(p.gather, bind(p.stop_gradient, raw), first, axis=0))

    return [substituted(raw) if flag else raw for raw, flag in zip(raws, flags, strict=True)]


def _branch(region: Region, mask: Raw, flags: Flags, operands: list[Raw]) -> list[Raw]:
    """A branch's results for the whole batch. They are meaningful within `mask`."""
    (size,), out = mask.shape, (True,) * len(region.results)
    if _is_harmless(region):
        return _apply(region, size, flags, operands, out)

    def taken(raws: Sequence[Raw]) -> list[Raw]:
        return _apply(region, size, flags, _only_where(raws[0], flags, raws[1:]), out)

    def skipped(raws: Sequence[Raw]) -> list[Raw]:
        return [raw_ops.full((size, *type.shape), 0, type.dtype) for type in region.result_types]

    types = [type_of(raw) for raw in (mask, *operands)]
    regions = (record(taken, types), record(skipped, types))
    return bind_all(p.cond, _any(mask), mask, *operands, regions=regions)


def _cond(size: int, flags: Flags, operands: list[Raw], *, regions: Sequence[Region]) -> _Results:
    if not flags[0]:
        out = raw_ops.either(*(_batched(region, size, flags[1:]).flags for region in regions))
        branches = tuple(_region(region, size, flags[1:], out) for region in regions)
        return bind_all(p.cond, *operands, regions=branches), out
    if size == 0 or any(map(has_effect, regions)):
        return _taking_turns(p.cond, size, flags, operands, regions)
    mask, *arguments = operands
    then = _branch(regions[0], mask, flags[1:], arguments)
    otherwise = _branch(regions[1], bind(p.invert, mask), flags[1:], arguments)
    return [_choose(mask, a, b) for a, b in zip(then, otherwise, strict=True)], (True,) * len(then)


def _loop_flags(body: Region, size: int, flags: Flags, carried: int) -> Flags:
    return settled_flags(flags, carried, lambda each: _batched(body, size, each).flags)


def _while(size: int, given: Flags, operands: list[Raw], *, regions: Sequence[Region]) -> _Results:
    test, body = regions
    carried = len(body.results)
    flags = _loop_flags(body, size, given, carried)
    if not _batched(test, size, flags).flags[0]:
        new = (_region(test, size, flags, (False,)), _region(body, size, flags, flags[:carried]))
        operands = _widened(operands, size, given, flags)
        return bind_all(p.while_loop, *operands, regions=new), flags[:carried]
    if size == 0 or any(map(has_effect, regions)):
        return _taking_turns(p.while_loop, size, given, operands, regions)
    out = (True,) * carried
    flags = (*out, *given[carried:])

    def still_running(raws: Sequence[Raw]) -> Raw:
        # An element that has stopped keeps its state, and so its answer.
        return _apply(test, size, flags, raws, (True,))[0]

    def step(raws: Sequence[Raw]) -> list[Raw]:
        (mask,), state, fixed = split(raws, 1, carried)
        inputs = raws[1:] if _is_harmless(body) else _only_where(mask, flags, raws[1:])
        following = _apply(body, size, flags, inputs, out)
        state = [_choose(mask, new, old) for new, old in zip(following, state, strict=True)]
        return [still_running([*state, *fixed]), *state]

    operands = _widened(operands, size, given, flags)
    operands = [still_running(operands), *operands]
    types = [*map(type_of, operands)]
    new = (record(lambda raws: [_any(raws[0])], types), record(step, types))
    return bind_all(p.while_loop, *operands, regions=new)[1:], out


def _scan(
    size: int, given: Flags, operands: list[Raw], *, regions: Sequence[Region], **attrs: int
) -> _Results:
    (body,), carried = regions, attrs["carried"]
    flags = _loop_flags(body, size, given, carried)
    out = (*flags[:carried], *_batched(body, size, flags).flags[carried:])

    def steps_first(raws: Sequence[Raw], flags: Flags, stacks: range) -> list[Raw]:
        return [
            move_axis(raw, 0, 1) if flags[at] and at in stacks else raw
            for at, raw in enumerate(raws)
        ]

    operands = _widened(operands, size, given, flags)
    operands = steps_first(operands, flags, range(carried, carried + attrs["scanned"]))
    results = bind_all(p.scan, *operands, regions=(_region(body, size, flags, out),), **attrs)
    return steps_first(results, out, range(carried, len(results))), out


RULES: dict[Primitive, Callable[..., _Results]] = {
    p.call: _call,
    p.cond: _cond,
    p.scan: _scan,
    p.while_loop: _while,
}
