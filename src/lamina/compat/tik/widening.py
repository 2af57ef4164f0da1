"""Runs the independent trips of a loop all at once, so that tiles become whole tensors.

A loop's body takes its counter, the buffers that it changes and fixed values, in that order.
"""

from collections.abc import Sequence
from typing import Any

from lamina import primitives as p
from lamina.compat.tik import addressing
from lamina.compat.tik.graph import Raw, apply, current_scope, made_by, reshaped, size_of
from lamina.core.dispatch import tracing
from lamina.ir import Op, Region, TensorType, Value
from lamina.transforms.batching.rules import as_batched
from lamina.transforms.batching.trace import BatchTrace
from lamina.transforms.regions import extract, needed_ops, record
from lamina.transforms.staging import replay

_WIDEST = 1 << 24
"""Elements. The addresses of all trips are computed while compiling, 8 bytes each."""


def _scatters(body: Region, position: int) -> list[Op]:
    """The writes that are all that the body does to a buffer; else nothing."""
    chain, value = [], body.results[position]
    while op := made_by(value, p.scatter):
        chain.append(op)
        value = op.operands[0]
    is_uniform = len({op.attrs["accumulate"] for op in chain}) == 1
    return chain[::-1] if value is body.arguments[position] and is_uniform else []


def _payloads(scatters: Sequence[Op]) -> list[Value]:
    return [operand for op in scatters for operand in op.operands[1:]]


def _needs(body: Region, results: Sequence[Value]) -> set[Value]:
    ops = needed_ops(body.ops, body.arguments, results)
    return {*results, *(operand for op in ops for operand in op.operands)}


def independent_writes(body: Region, trips: int) -> dict[int, list[Op]]:
    """By position, the buffers that are only written, with nothing that an earlier trip made."""
    carried = range(1, len(body.results))
    changing = {body.arguments[at] for at in carried}
    writes = {}
    for at in carried:
        scatters = _scatters(body, at)
        payloads = _payloads(scatters)
        ops = needed_ops(body.ops, body.arguments, payloads)
        widest = max((result.type.size for op in ops for result in op.results), default=0)
        is_plain = not any(op.regions for op in ops) and widest * trips <= _WIDEST
        if scatters and is_plain and changing.isdisjoint(_needs(body, payloads)):
            writes[at] = scatters
    used = _needs(body, [body.results[at] for at in carried if at not in writes])
    return {at: scatters for at, scatters in writes.items() if body.arguments[at] not in used}


def write_at_once(
    body: Region, scatters: Sequence[Op], buffer: Raw, counters: Raw, fixed: Sequence[Value]
) -> Raw:
    """The buffer after all trips."""
    (trips,) = counters.shape
    given = [body.arguments[0], *body.arguments[len(body.results) :]]
    one_trip = extract(body.ops, given, _payloads(scatters))
    results = _inline(_widened(one_trip, trips), [counters, *fixed])
    rows = [reshaped(each, (trips, size_of(each) // trips)) for each in results]
    values, index = addressing.joined(rows[0::2], 1), addressing.joined(rows[1::2], 1)
    return addressing.put(buffer, index, values, scatters[0].attrs["accumulate"])


def _widened(region: Region, trips: int) -> Region:
    """The region under `vmap` over its first argument."""

    def run(raws: Sequence[Any]) -> list[Any]:
        trace = BatchTrace(trips)
        with tracing(trace):
            layers = [trace.layer(raw, at == 0) for at, raw in enumerate(raws)]
            results = [*map(trace.lift, replay(region, layers))]
        return [as_batched(each.value, bool(each.note), trips) for each in results]

    counter, *fixed = region.argument_types
    return record(run, [TensorType((trips,), counter.dtype), *fixed])


def _inline(region: Region, arguments: Sequence[Raw]) -> list[Raw]:
    """Apply a region's ops again. The addresses are now known, and turn into slices."""
    scope, raws = current_scope(), dict(zip(region.arguments, arguments, strict=True))
    outer = scope.location
    last_use = {operand: op for op in region.ops for operand in op.operands}
    for op in region.ops:
        scope.location = op.location or outer
        operands = [raws[operand] for operand in op.operands]
        if op.primitive is p.gather and len(operands[0].shape) == 1:
            raws[op.result] = addressing.take(*operands)
        elif op.primitive is p.reshape:
            raws[op.result] = reshaped(operands[0], op.result.shape)
        else:
            raws[op.result] = apply(op.primitive, *operands, **op.attrs)
        for operand in set(op.operands) - set(region.results):
            if last_use[operand] is op:
                del raws[operand]
    scope.location = outer
    return [raws[result] for result in region.results]
