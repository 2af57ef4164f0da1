"""Makes the copy of a graph that is verified: each value has a name, and effects happen once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lamina import primitives
from lamina.compiler.copying import copy_argument, copy_op
from lamina.compiler.verification.similarity import distance
from lamina.compiler.verification.walk import given_contents_by
from lamina.ir import Array, Function, Op, Region, Value

_MADE_UP = "\0"
"""Begins the names that are not the model's own."""


def own_name(name: str | None) -> str | None:
    """The name, if the model gave it."""
    return None if name is None or name.startswith(_MADE_UP) else name


def definitions(function: Function) -> Iterator[tuple[Value, Op | None]]:
    """Each value outside tile loops, and the op that gives it its numbers. Callees come first."""

    def within(region: Region) -> Iterator[tuple[Value, Op | None]]:
        yield from ((argument, None) for argument in region.arguments)
        for op in region.ops:
            if "callee" in op.attrs:
                yield from within(op.attrs["callee"].body)
            for inner in () if op.primitive is primitives.tile_loop else op.regions:
                yield from within(inner)
            yield from ((value, op) for value in given_contents_by(op))

    return within(function.body)


def name_the_rest(function: Function, stage: str) -> None:
    """Give each value that has no name one that reports leave out."""
    for number, (value, _) in enumerate(definitions(function)):
        if value.name is None:
            value.name = f"{_MADE_UP}{stage}{number}"


def name_after_ops(function: Function) -> None:
    """Give each computed value that has no name one such as "matmul_7"."""
    values = list(definitions(function))
    taken = {value.name for value, _ in values}
    taken.update(function.names_of_inputs(), function.names_of_outputs())
    for number, (value, op) in enumerate(values):
        if value.name is None and op is not None and op.operands:
            value.name = f"{op.primitive.name}_{number}"
            while value.name in taken:
                value.name += "_"


class HostCalls:
    """Calls Python in the first run only. Later runs get the answer to the most similar call."""

    def __init__(self) -> None:
        self.is_first_run = True

    def once(self, function: Callable[..., Any]) -> Callable[..., Any]:
        calls: list[tuple[Sequence[Array], Any]] = []

        def call(*operands: Array) -> Any:
            if not self.is_first_run:
                return min(calls, key=lambda each: _apart(each[0], operands), default=((), ()))[1]
            given = [np.array(operand) for operand in operands]
            results = function(*operands)
            if len(results):
                calls.append((given, results))
            return results

        return call


def _apart(first: Sequence[Array], second: Sequence[Array]) -> float:
    return sum(float(distance(a, b).sum()) for a, b in zip(first, second, strict=True))


def private_copy(graph: Function, host_calls: HostCalls | None = None) -> Function:
    """An equal graph in which each call has a callee of its own, and no two values one name."""
    taken: set[str | None] = set()

    def claim(values: Sequence[Value]) -> None:
        for value in values:
            value.name = None if value.name in taken else value.name
            taken.add(value.name)

    def copy(source: Region) -> Region:
        region = Region()
        new = {argument: copy_argument(region, argument) for argument in source.arguments}
        claim(region.arguments)
        for op in source.ops:
            changed: dict[str, object] = {}
            if op.regions:
                changed["regions"] = tuple(map(copy, op.regions))
            if "callee" in op.attrs:
                callee = op.attrs["callee"]
                changed["callee"] = Function(callee.name, copy(callee.body), tiles=callee.tiles)
            if host_calls and op.primitive is primitives.host_call:
                changed["function"] = host_calls.once(op.attrs["function"])
            made = copy_op(region, op, [new[operand] for operand in op.operands], **changed)
            claim(made.results)
            new.update(zip(op.results, made.results, strict=True))
        region.results = [new[result] for result in source.results]
        return region

    copied = Function(graph.name, copy(graph.body), graph.updates)
    copied.input_names, copied.output_names = graph.input_names, graph.output_names
    return copied
