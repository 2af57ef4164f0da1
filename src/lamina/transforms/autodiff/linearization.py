"""Splits a region into a forward pass that saves residuals and a backward pass that uses them."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from lamina import primitives as p
from lamina.core.dispatch import Raw, tracing
from lamina.ir import Op, Region, Value
from lamina.transforms import raw_ops
from lamina.transforms.autodiff.reverse import ReverseTrace
from lamina.transforms.raw_ops import Flags
from lamina.transforms.regions import derived_once, extract, needed_ops
from lamina.transforms.staging import StagingTrace, replay

Maybes: TypeAlias = Sequence["Raw | None"]
Reversed: TypeAlias = tuple[list[Raw], Flags, Callable[[Maybes], Maybes]]
"""An op's results, which of them are active, and the map from their cotangents to the operands'."""

# The backward pass repeats these for nothing. Saving their results would take memory.
_FREE = frozenset({p.constant, p.iota, p.reshape, p.transpose, p.broadcast})


class BackwardPass(NamedTuple):
    """Takes the residuals, cotangents and running sums, and returns the arguments' cotangents."""

    region: Region
    reached: Flags
    """The arguments of the forward pass for which it returns one."""


class _Recorded(NamedTuple):
    ops: list[Op]
    given: list[Value]
    results: list[Value]
    reached: Flags


class Linearization:
    """One forward pass over a region, and backward passes for any choice of cotangents."""

    def __init__(self, region: Region, active: Flags) -> None:
        with tracing(None):
            self._staging = StagingTrace()
        staged = [self._staging.argument(type) for type in region.argument_types]
        with tracing(self._staging):
            trace = ReverseTrace()
        inputs = [
            trace.watch(raw) if flag else trace.lift(raw)
            for raw, flag in zip(staged, active, strict=True)
        ]
        with tracing(trace):
            outputs = [trace.lift(raw) for raw in replay(region, inputs)]
        self.arguments = [raw.value for raw in staged]
        self.results = [self._staging.value_of(layer.value) for layer in outputs]
        self.ops = list(self._staging.region.ops)
        self._tape = trace.tape
        self._inputs = [layer.note for layer in inputs]
        self._outputs = [layer.note for layer in outputs]
        self.active_results = raw_ops.present(self._outputs)
        self._passes: dict[tuple[Flags, Flags], BackwardPass] = {}
        self._lock = threading.RLock()

    @cached_property
    def residuals(self) -> list[Value]:
        """The arguments and values of the forward pass that some backward pass needs."""
        ops, _, results, _ = self._record(self.active_results, (False,) * len(self.arguments))
        free = [op for op in self.ops if op.primitive in _FREE]
        needed = needed_ops([*free, *ops], (), results, _effects(ops))
        used = {operand for op in needed for operand in op.operands} | set(results)
        computed = [value for op in self.ops if op.primitive not in _FREE for value in op.results]
        return [value for value in (*self.arguments, *computed) if value in used]

    def forward(self, saved: Sequence[Value]) -> Region:
        """The region itself, with further results."""
        return extract(self.ops, self.arguments, [*self.results, *saved], self.ops)

    def backward(self, present: Flags, running: Flags = ()) -> BackwardPass:
        """For cotangents of the `present` results. `running` arguments add to a sum passed in."""
        key = present, running or (False,) * len(self.arguments)
        if key not in self._passes:
            ops, given, results, reached = self._record(*key)
            region = extract([*self.ops, *ops], [*self.residuals, *given], results, _effects(ops))
            self._passes[key] = BackwardPass(region, reached)
        return self._passes[key]

    def _record(self, present: Flags, running: Flags) -> _Recorded:
        """Append a backward pass to the forward one, whose values the tape refers to."""
        staging = self._staging
        nodes = [*raw_ops.pick(self._outputs, present), *raw_ops.pick(self._inputs, running)]
        values = [*raw_ops.pick(self.results, present), *raw_ops.pick(self.arguments, running)]
        with self._lock, tracing(staging):
            seeds = [staging.argument(value.type) for value in values]
            cotangents = self._tape.pull_back(zip(nodes, seeds, strict=True), self._inputs)
            results = [staging.value_of(raw) for raw in raw_ops.compact(cotangents)]
            ops = staging.region.ops[len(self.ops) :]
            del staging.region.ops[len(self.ops) :]
        # A large constant is staged once, perhaps by an earlier pass.
        used = [*(operand for op in ops for operand in op.operands), *results]
        constants = {v.op: None for v in used if v.op and v.op.primitive is p.constant}
        known = {*self.ops, *ops}
        ops = [*(op for op in constants if op not in known), *ops]
        return _Recorded(ops, [seed.value for seed in seeds], results, raw_ops.present(cotangents))


def _effects(ops: Sequence[Op]) -> list[Op]:
    return [op for op in ops if op.has_effect]


@derived_once
def linearize(region: Region, active: Flags) -> Linearization:
    """The linearization with respect to the `active` arguments."""
    return Linearization(region, active)


def apply_backward(backward: BackwardPass, operands: Sequence[Raw]) -> list["Raw | None"]:
    """Replay a backward pass. There is an entry for each argument of the forward pass."""
    return raw_ops.spread(replay(backward.region, operands), backward.reached)
