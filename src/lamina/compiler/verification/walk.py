"""Interprets a function, and lets a subclass see or replace each named value on the way."""

import itertools
from collections.abc import Sequence

import numpy as np

from lamina import primitives
from lamina.compiler.planning.reuse import written_by
from lamina.ir import Array, Function, Op, Region, Value
from lamina.ir.interpreter import evaluate

Steps = tuple[int, ...]
"""The step that each enclosing loop is at."""
Key = tuple[str, Steps]

# Loop bodies are recorded until they have filled either of these.
_MOST_BYTES_IN_LOOPS = 2**28
_MOST_VALUES_IN_LOOPS = 100_000


def key_of(name: str, steps: Steps) -> Key:
    """Trailing first steps are dropped, so that a value keeps its key when it leaves a loop."""
    while steps and not steps[-1]:
        steps = steps[:-1]
    return name, steps


def given_contents_by(op: Op) -> list[Value]:
    """The values whose numbers are known once the op has run."""
    if op.primitive in (primitives.allocate, primitives.buffer):
        return []
    # An argument's name stands for what it held at first, even if it is updated in place.
    return [value for value in written_by(op) if value.op is not None]


class Walk:
    """One run. With `most_steps`, a loop that goes on for longer is cut short."""

    def __init__(self, most_steps: int | None = None) -> None:
        self.steps: Steps = ()
        self.longest_loop = 0
        self.current: Op | None = None
        """The op that was begun last."""
        self._most_steps = most_steps

    def see(self, value: Value, array: Array) -> Array:
        """The numbers with which to go on, for a named value that has just been computed."""
        return array

    def compute(self, op: Op, operands: Sequence[Array]) -> list[Array]:
        """The results of an op that is no call, branch or loop."""
        return evaluate(op, operands)

    def function(
        self, function: Function, arguments: Sequence[Array], updates: Sequence[int] = ()
    ) -> list[Array]:
        """The outputs, then the new contents of the arguments at `updates`."""
        copies = [np.array(argument, order="C") for argument in arguments]
        with np.errstate(all="ignore"):
            results = self.region(function.body, copies)
        return results if function.updates else [*results, *(copies[at] for at in updates)]

    def region(self, region: Region, arguments: Sequence[Array]) -> list[Array]:
        last_use = {operand: op for op in region.ops for operand in op.operands}
        for result in region.results:
            last_use.pop(result, None)
        arrays = dict(zip(region.arguments, arguments, strict=True))
        self._show(region.arguments, arrays)
        for op in region.ops:
            results = self._run(op, [arrays[operand] for operand in op.operands])
            arrays.update(zip(op.results, results, strict=True))
            self._show(given_contents_by(op), arrays)
            for operand in op.operands:
                if last_use.get(operand) is op:
                    arrays.pop(operand, None)
        return [arrays[result] for result in region.results]

    def tiles(self, loop: Op, buffers: Sequence[Array]) -> None:
        """Run a tile loop through `compute`, op by op."""
        for region, grid in zip(loop.regions, loop.attrs["grids"], strict=True):
            for indices in itertools.product(*map(range, grid)):
                self.region(region, [*(np.array(index, np.int64) for index in indices), *buffers])

    def _show(self, values: Sequence[Value], arrays: dict[Value, Array]) -> None:
        for value in values:
            if value.name is not None:
                arrays[value] = self.see(value, arrays[value])

    def _run(self, op: Op, operands: list[Array]) -> list[Array]:
        self.current = op
        if op.primitive is primitives.call:
            return self.region(op.attrs["callee"].body, operands)
        if op.primitive is primitives.cond:
            return self.region(op.regions[0 if operands[0] else 1], operands[1:])
        if op.primitive not in (primitives.while_loop, primitives.scan):
            return self.compute(op, operands)
        outer = self.steps
        loop = self._scan if op.primitive is primitives.scan else self._while
        results = loop(op, operands, outer)
        self.steps = outer
        return results

    def _begin_step(self, outer: Steps, step: int) -> None:
        self.steps = (*outer, step)
        self.longest_loop = max(self.longest_loop, step)

    def _while(self, op: Op, state: list[Array], outer: Steps) -> list[Array]:
        test, body = op.regions
        for step in itertools.count():
            self._begin_step(outer, step)
            if not self.region(test, state)[0] or step == self._most_steps:
                break
            state[: len(body.results)] = self.region(body, state)
        return state[: len(body.results)]

    def _scan(self, op: Op, operands: list[Array], outer: Steps) -> list[Array]:
        length, carried = op.attrs["length"], op.attrs["carried"]
        fixed = carried + op.attrs["scanned"]
        state = operands[:carried]
        outputs = [np.empty(*result.type) for result in op.results[carried:]]
        for step in range(length):
            self._begin_step(outer, step)
            at = length - 1 - step if op.attrs["reverse"] else step
            rows = [stack[at, ...] for stack in operands[carried:fixed]]
            results = self.region(op.regions[0], [*state, *rows, *operands[fixed:]])
            state = results[:carried]
            for output, row in zip(outputs, results[carried:], strict=True):
                output[at] = row
        return [*state, *outputs]


class Recording(Walk):
    """Keeps every named value, in the order of computing."""

    def __init__(self, most_steps: int | None = None) -> None:
        super().__init__(most_steps)
        self.arrays: dict[Key, Array] = {}
        self._bytes_in_loops = self._values_in_loops = 0
        self._memory_is_reused = False

    def function(
        self, function: Function, arguments: Sequence[Array], updates: Sequence[int] = ()
    ) -> list[Array]:
        self._memory_is_reused = any(
            op.primitive is primitives.allocate for op in function.body.ops
        )
        return super().function(function, arguments, updates)

    def see(self, value: Value, array: Array) -> Array:
        key = key_of(value.name or "", self.steps)
        if key in self.arrays:
            return array
        if key[1]:
            self._bytes_in_loops += array.nbytes
            self._values_in_loops += 1
            is_full = self._values_in_loops > _MOST_VALUES_IN_LOOPS
            if is_full or self._bytes_in_loops > _MOST_BYTES_IN_LOOPS:
                return array
        self.arrays[key] = np.array(array) if self._memory_is_reused else array
        return array
