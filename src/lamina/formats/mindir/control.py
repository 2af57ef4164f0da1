"""Makes branches and loops out of calls.

MindIR has neither. A branch calls one of two closures, and a loop is a graph that a chain of tail
calls leads back to. Within a loop, a tail call that returns to its head or leaves it is not
followed, but kept as an exit with its arguments. Where a run decides which exit is taken, the
arguments of each are results of the branch or state of the loop, beside a number that says which.
That covers `break`, `continue` and `return` at any depth.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind, bind_all, concrete, tracing, type_of
from lamina.formats.importing import limits
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.importing.tracing import ImportTrace, VariesError, current
from lamina.formats.mindir.graphs import Graph, Program
from lamina.formats.mindir.values import (
    Choice,
    Closure,
    Writes,
    as_staged,
    is_same,
    is_tensor_or_number,
    layout,
    leaves,
    rebuilt,
)
from lamina.ir import Region, TensorType, Value, dtypes
from lamina.transforms.staging import Staged

_Target = Graph | None
"""Where an exit leads. None returns to the caller."""
_WHICH = TensorType((), dtypes.INT64)


class _Exits(NamedTuple):
    """How a piece of code ends."""

    values: dict[_Target, Any]
    """The arguments of each graph that may come next, or the result."""
    which: Any
    """The number of the target that does: an int, or a tensor if there are several."""


class _Loops(NamedTuple):
    """The loops around a piece of code."""

    heads: tuple[Graph, ...] = ()
    members: set[Graph] | None = None
    """The graphs of the innermost."""

    def is_left_by(self, graph: Graph) -> bool:
        return graph in self.heads or (self.members is not None and graph not in self.members)


class _Traced(NamedTuple):
    trace: ImportTrace
    exits: _Exits

    def has_made(self, leaf: Any) -> bool:
        return isinstance(leaf, Staged) and leaf.trace is self.trace


RunGraph = Callable[[Graph, Sequence[Any]], tuple[Any, Sequence[Any] | None]]
"""Gives a graph's result and None, or else the callee and arguments of its tail call."""


class Caller:
    """Follows calls, and records the branches and loops that they stand for."""

    def __init__(self, program: Program, run: RunGraph, writes: Writes) -> None:
        self._program, self._run, self._writes = program, run, writes
        self._numbers = {target: at for at, target in enumerate([None, *program.graphs.values()])}
        self._members: dict[tuple[Graph, ...], set[Graph]] = {}
        self._depth = 0

    def call(self, callee: Any, arguments: Sequence[Any]) -> Any:
        """The result of a closure, or of a choice between closures."""
        return self._jump(callee, arguments, _Loops()).values[None]

    def _exit(self, target: _Target, value: Any) -> _Exits:
        return _Exits({target: value}, self._numbers[target])

    def _jump(self, callee: Any, arguments: Sequence[Any] | None, loops: _Loops) -> _Exits:
        """Follow tail calls until they return or leave the innermost loop."""
        self._depth += 1
        try:
            if self._depth > limits.DEEPEST_NESTING:
                raise LimitError(f"its calls are nested over {limits.DEEPEST_NESTING} deep")
            return self._follow(callee, arguments, loops)
        finally:
            self._depth -= 1

    def _follow(self, callee: Any, arguments: Sequence[Any] | None, loops: _Loops) -> _Exits:
        while arguments is not None:
            if isinstance(callee, Choice):
                sides = callee.then, callee.otherwise
                jumps = [partial(self._jump, side, arguments, loops) for side in sides]
                return self._branch(callee.flag, jumps)
            if not isinstance(callee, Closure):
                raise ModelError("it calls what is not a function")
            graph, arguments = callee.graph, (*callee.arguments, *arguments)
            if loops.is_left_by(graph):
                return self._exit(graph, arguments)
            if graph not in (members := self._loop_members(graph, loops)):
                callee, arguments = self._run(graph, arguments)
                continue
            exits = self._loop(graph, arguments, _Loops((*loops.heads, graph), members))
            target, value = next(iter(exits.values.items()))
            if len(exits.values) > 1:
                return self._after_loop(list(exits.values.items()), exits.which, loops)
            callee, arguments = (Closure(target, ()), value) if target else (value, None)
        return self._exit(None, callee)

    def _loop_members(self, head: Graph, loops: _Loops) -> set[Graph]:
        key = (*loops.heads, head)
        if key not in self._members:
            self._members[key] = self._program.leading_to(head, loops.heads)
            for _ in range(len(self._members[key]) // 100):
                current().budget.count_node()
        return self._members[key]

    def _after_loop(self, exits: list[tuple[_Target, Any]], which: Any, loops: _Loops) -> _Exits:
        """Go on by whichever exit was taken."""
        if len(exits) == 1:
            target, value = exits[0]
            return (
                self._jump(Closure(target, value), (), loops) if target else self._exit(None, value)
            )
        flag = bind(primitives.equal, which, as_staged(self._numbers[exits[0][0]]))
        sides = [partial(self._after_loop, part, which, loops) for part in (exits[:1], exits[1:])]
        return self._branch(flag, sides)

    def _branch(self, flag: Raw, sides: Sequence[Callable[[], _Exits]]) -> _Exits:
        """Both sides if they fit together, else the one that these inputs take."""
        before = self._writes.newer
        written = dict(before)
        try:
            traced = []
            for side in sides:
                self._writes.newer, trace = dict(before), ImportTrace(current().budget)
                with tracing(trace):
                    traced.append(_Traced(trace, side()))
                written |= self._writes.newer
            exits = _joined(flag, traced)
        except (ModelError, VariesError):
            self._writes.newer = before
            return sides[0 if concrete(flag, "a branch") else 1]()
        self._writes.newer = written
        return exits

    def _trip(self, head: Graph, arguments: Sequence[Any], loops: _Loops) -> _Exits:
        return self._jump(*self._run(head, arguments), loops)

    def _loop(self, head: Graph, arguments: tuple[Any, ...], loops: _Loops) -> _Exits:
        """A `while` if the shapes stay the same and depend on no trip, else its trips."""
        before = self._writes.newer
        try:
            return self._while(head, arguments, loops)
        except (ModelError, VariesError):
            self._writes.newer = before
        for _ in range(limits.MOST_UNROLLED_TRIPS):
            exits = self._trip(head, arguments, loops)
            which = int(concrete(as_staged(exits.which), "a loop"))
            target = next(each for each in exits.values if self._numbers[each] == which)
            if target is not head:
                return self._exit(target, exits.values[target])
            arguments = exits.values[head]
        raise LimitError(
            f"the shapes of a loop depend on its trips, of which there are over "
            f"{limits.MOST_UNROLLED_TRIPS:,}"
        )

    def _settled(
        self, head: Graph, arguments: tuple[Any, ...], loops: _Loops
    ) -> tuple[_Traced, list[int]]:
        """The body, and which leaves of the arguments it changes. Weights are not among them."""
        start, before = leaves(arguments), self._writes.newer
        changing: list[int] = []
        while True:
            self._writes.newer, trace = dict(before), ImportTrace(current().budget)
            trace.argument(_WHICH)
            given = list(start)
            for at in changing:
                given[at] = trace.argument(type_of(as_staged(start[at])))
            with tracing(trace):
                exits = self._trip(head, rebuilt(arguments, iter(given)), loops)
            if head not in exits.values or layout(exits.values[head]) != layout(arguments):
                raise VariesError
            pairs = enumerate(zip(given, leaves(exits.values[head]), strict=True))
            changed = {at for at, pair in pairs if not is_same(*pair)}
            if changed.issubset(changing):
                return _Traced(trace, exits), changing
            changing = sorted(changed.union(changing))

    def _while(self, head: Graph, arguments: tuple[Any, ...], loops: _Loops) -> _Exits:
        body, changing = self._settled(head, arguments, loops)
        values = dict(body.exits.values)
        again, start = leaves(values.pop(head)), leaves(arguments)
        if not values:
            raise LimitError(f"the loop {head.name!r} has no way to end")
        leaving = [leaf for leaf in leaves(tuple(values.values())) if body.has_made(leaf)]
        state = [as_staged(each) for each in (self._numbers[head], *(start[at] for at in changing))]
        state += [_zeros(type_of(leaf)) for leaf in leaving]
        for leaf in leaving:
            body.trace.argument(type_of(leaf))
        with tracing(body.trace):
            results = [body.exits.which, *(again[at] for at in changing), *leaving]
            region = body.trace.finish([as_staged(each) for each in results])
        if list(region.result_types) != [type_of(each) for each in state]:
            raise VariesError
        test = Region([Value(type) for type in region.argument_types])
        number = test.append(primitives.constant, [], {"value": np.array(self._numbers[head])})
        test.results = [
            test.append(primitives.equal, [test.arguments[0], number.result], {}).result
        ]
        operands = [*state, *(capture.outer for capture in body.trace.captures)]
        which, *last = bind_all(primitives.while_loop, *operands, regions=(test, region))
        found = iter(last[len(changing) :])
        for target, value in values.items():
            own = (next(found) if body.has_made(leaf) else leaf for leaf in leaves(value))
            values[target] = rebuilt(value, own)
        return _Exits(values, which)


def _zeros(type: TensorType) -> Any:
    return bind(primitives.broadcast, np.zeros((), type.dtype), shape=type.shape)


@dataclass
class _Result:
    """Stands for a result of a branch until that is recorded."""

    position: int


def _joined(flag: Raw, sides: Sequence[_Traced]) -> _Exits:
    """Record a branch. What an exit that a side does not take would have had is zeros."""
    rows: list[list[Any]] = []

    def merged(found: dict[int, Any]) -> Any:
        first, *others = found.values()
        is_inner = any(sides[at].has_made(leaf) for at, leaf in found.items())
        if not is_inner and all(is_same(first, other) for other in others):
            return first
        if not all(map(is_tensor_or_number, found.values())):
            raise VariesError
        rows.append([found.get(0), found.get(1)])
        return _Result(len(rows) - 1)

    plans = {}
    for target in {**sides[0].exits.values, **sides[1].exits.values}:
        own = {
            at: each.values[target] for at, (_, each) in enumerate(sides) if target in each.values
        }
        first = next(iter(own.values()))
        if any(layout(value) != layout(first) for value in own.values()):
            raise VariesError
        columns = zip(*map(leaves, own.values()), strict=True)
        plans[target] = first, [merged(dict(zip(own, each, strict=True))) for each in columns]
    which = merged({at: side.exits.which for at, side in enumerate(sides)})
    results = _cond(flag, [side.trace for side in sides], rows)

    def placed(leaf: Any) -> Any:
        return results[leaf.position] if isinstance(leaf, _Result) else leaf

    values = {target: rebuilt(first, map(placed, plan)) for target, (first, plan) in plans.items()}
    return _Exits(values, placed(which))


def _cond(flag: Raw, traces: Sequence[ImportTrace], rows: Sequence[Sequence[Any]]) -> Sequence[Raw]:
    regions = []
    for at, trace in enumerate(traces):
        with tracing(trace):
            own = [_zeros(type_of(row[1 - at])) if row[at] is None else row[at] for row in rows]
            regions.append(trace.finish([as_staged(each) for each in own]))
    then, otherwise = regions
    if then.result_types != otherwise.result_types:
        raise VariesError
    then_uses, else_uses = ([capture.outer for capture in trace.captures] for trace in traces)
    then.arguments += [Value(type_of(raw)) for raw in else_uses]
    otherwise.arguments[:0] = [Value(type_of(raw)) for raw in then_uses]
    return bind_all(primitives.cond, flag, *then_uses, *else_uses, regions=(then, otherwise))
