"""Makes regions out of functions on raw values and out of parts of other regions."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec, TypeAlias, TypeVar

from lamina.core.dispatch import Raw, tracing
from lamina.ir import Attributes, Function, Op, Primitive, Region, TensorType, Value
from lamina.transforms.staging import StagingTrace

RawFunction: TypeAlias = Callable[[Sequence[Raw]], Sequence[Raw]]
Owner = TypeVar("Owner")
Derived = TypeVar("Derived")
Options = ParamSpec("Options")


@dataclass(eq=False)
class RuledFunction(Function):
    """A function with the user's own gradient. To the compiler it is a function like any other."""

    with_rule: RawFunction = field(kw_only=True)
    """Computes the same results in the current trace, and attaches the rule to them."""
    covered: int = field(kw_only=True)
    """How many of the leading arguments the rule gives gradients for."""
    ruled_results: tuple[bool, ...] = field(kw_only=True)
    """Which results the rule takes cotangents of."""


def record(function: RawFunction, types: Iterable[TensorType]) -> Region:
    """The region of a function that uses nothing traced but its arguments."""
    with tracing(None):
        trace = StagingTrace()
    arguments = [trace.argument(type) for type in types]
    with tracing(trace):
        return trace.finish(function(arguments))


def derived_once(
    derive: Callable[Concatenate[Owner, Options], Derived],
) -> Callable[Concatenate[Owner, Options], Derived]:
    """Keep what is derived from a region or function for as long as that lives.

    It is stored on the owner. A user's rule can refer back to that, which a weak table would leak.
    """

    @functools.wraps(derive)
    def cached(owner: Owner, /, *options: Options.args, **named: Options.kwargs) -> Derived:
        cache: dict[Hashable, Derived] = vars(owner).setdefault("_derived", {})
        key = (derive, *options, *named.items())
        if key not in cache:
            cache[key] = derive(owner, *options, **named)
        return cache[key]

    return cached


@derived_once
def has_effect(region: Region) -> bool:
    """Whether running the region does more than compute its results."""
    return any(op.has_effect for op in region.ops)


def causes_effect(primitive: Primitive, attrs: Attributes) -> bool:
    """The same for an op that is about to be bound."""
    bodies = [attrs["callee"].body] if "callee" in attrs else attrs.get("regions", ())
    return primitive.has_effect or any(map(has_effect, bodies))


def needed_ops(
    ops: Sequence[Op], given: Iterable[Value], results: Iterable[Value], kept: Iterable[Op] = ()
) -> list[Op]:
    """Those of `ops` that lead from `given` to `results` and to the `kept` ops, in order."""
    known, chosen = set(given), set(kept)
    wanted = set(results) - known
    for op in reversed(ops):
        if op in chosen or not wanted.isdisjoint(op.results):
            chosen.add(op)
            wanted.update(operand for operand in op.operands if operand not in known)
    return [op for op in ops if op in chosen]


def extract(
    ops: Sequence[Op], given: Sequence[Value], results: Sequence[Value], kept: Iterable[Op] = ()
) -> Region:
    """A new region that takes `given`, returns `results`, and runs the `kept` ops in any case."""
    region = Region()
    copies = {value: region.add_argument(value.type) for value in given}
    for op in needed_ops(ops, given, results, kept):
        operands = [copies[operand] for operand in op.operands]
        copy = region.append(op.primitive, operands, op.attrs, op.location)
        for value, new in zip(op.results, copy.results, strict=True):
            copies.setdefault(value, new)
    region.results = [copies[value] for value in results]
    return region


def settled_flags(
    start: tuple[bool, ...], carried: int, step: Callable[[tuple[bool, ...]], Sequence[bool]]
) -> tuple[bool, ...]:
    """A loop's flags, once each carried value has those that `step` gives its next value."""
    while True:
        pairs = zip(start[:carried], step(start), strict=False)
        flags = (*[before or after for before, after in pairs], *start[carried:])
        if flags == start:
            return flags
        start = flags
