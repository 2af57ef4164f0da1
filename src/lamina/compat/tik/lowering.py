"""Turns a program into a region of ordinary primitives. Each buffer is a flat tensor."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from lamina import primitives as p
from lamina.compat.tik import addressing
from lamina.compat.tik.chips import GM
from lamina.compat.tik.data import Data, as_data
from lamina.compat.tik.faults import CheckLocation
from lamina.compat.tik.graph import Raw, Scope, current_scope, new_scope, reshaped
from lamina.compat.tik.machine import SHADOW, Body, Cell, Machine
from lamina.compat.tik.program import Branch, Program, Step, written_in
from lamina.compat.tik.tensors import Buffer
from lamina.compat.tik.widening import independent_writes, write_at_once
from lamina.ir import Array, Region, TensorType, Value, dtypes
from lamina.source import Location
from lamina.transforms.regions import extract

_COUNTER = TensorType((), dtypes.INT64)
_MOST_UNROLLED = 96
"""Instructions. A longer loop stays a loop, so compile time does not follow the trip count."""


def lower(program: Program, types: Sequence[TensorType], is_checked: bool) -> Region:
    """The region, for arguments of these types. Its outputs are flat."""
    machine = _Lowering(program, is_checked)
    with new_scope(is_nested=False) as scope, np.errstate(all="ignore"):
        scope.location = program.location
        arguments = [scope.argument(type) for type in types]
        machine.start([reshaped(each, (each.type.size,)) for each in arguments])
        machine.run(program.body)
        scope.location = program.location
        for tensor in program.outputs:
            machine.check_output(tensor.buffer)
        return scope.finish([machine.contents(tensor).raw for tensor in program.outputs])


def _type_of(raw: Raw) -> TensorType:
    return TensorType(raw.shape, raw.dtype)


class _Lowering(Machine):
    def enter(self, step: Step) -> None:
        current_scope().location = step.location or current_scope().location
        super().enter(step)

    def filled(self, size: int, value: Array) -> Raw:
        return np.broadcast_to(value, (size,))

    def load(self, cell: Cell, index: Raw) -> Raw:
        return addressing.take(self.state[cell], index)

    def store(self, cell: Cell, index: Raw, values: Raw, accumulate: bool = False) -> None:
        self.state[cell] = addressing.put(self.state[cell], index, values, accumulate)

    def require(self, holds: Data, problem: str, detail: Callable[[], Data], fix: str = "") -> None:
        self._check(holds, problem.replace("{}", "N"), current_scope().location)

    def _check(self, holds: Data, problem: str, location: Location | None) -> None:
        if not self.is_checked or (holds.known is not None and holds.known.all()):
            return
        fails = Data((~holds).raw).to(dtypes.UINT8)
        worst = fails.reduced(p.reduce_max, *range(len(fails.shape))) if fails.shape else fails
        check = current_scope().append(p.wrap_index, [worst.to(dtypes.INT64).raw], {"size": 1})
        check.location = marked = CheckLocation(*(location or ("", 0)))
        marked.problem = problem

    def require_written(self, value: Data, use: str) -> None:
        if value.taint is not None:
            problem = f"{use} comes from unwritten memory"
            self._check(Data(value.taint).equals(0), problem, current_scope().location)

    def collide(self, buffer: Buffer, index: Data, values: Data, clashes: Data) -> None:
        problem = f"two cores write one element of {buffer.name}"
        self._check(~clashes, problem, current_scope().location)

    def check_output(self, buffer: Buffer) -> None:
        shadow = self.state.get((self.home(buffer), SHADOW))
        if shadow is not None:
            problem = f"part of {buffer.name} is never written, or comes from unwritten memory"
            self._check(Data(shadow).equals(1), problem, buffer.location)

    def _cells(self, written: Collection[Buffer]) -> list[Cell]:
        homes = set(map(self.home, written))
        return [cell for cell in self.state if cell[0] in homes]

    def branch(self, flag: Data, statement: Branch) -> None:
        if flag.known is not None:
            self.run(statement.body if flag.known else statement.otherwise)
            return
        cells, before = self._cells(written_in([statement])), self.state
        sides: list[tuple[Scope, Region]] = []
        for body in (statement.body, statement.otherwise):
            with new_scope() as scope:
                self.state = dict(before)
                self.run(body)
                sides.append((scope, scope.finish([self.state[cell] for cell in cells])))
        captured = list({value: None for scope, _ in sides for value in scope.captured})
        for scope, region in sides:
            inner = dict(zip(scope.captured, region.arguments, strict=True))
            region.arguments = [inner.get(value) or Value(value.type) for value in captured]
        regions = tuple(region for _, region in sides)
        op = current_scope().append(p.cond, [flag.raw, *captured], {"regions": regions})
        self.state = before | dict(zip(cells, op.results, strict=True))

    def loop(
        self, start: Data, stop: Data, written: Collection[Buffer], body: Body, weight: float
    ) -> None:
        trips = (stop - start).known
        if trips is not None and trips <= 1:
            self._unroll(start, int(trips), body)
            return
        cells, before = self._cells(written), self.state
        with new_scope() as scope:
            counter = scope.argument(_COUNTER)
            self.state = before | {cell: scope.argument(_type_of(before[cell])) for cell in cells}
            body(Data(counter))
            following = (Data(counter) + 1).raw
            region = scope.finish([following, *(self.state[cell] for cell in cells)])
        self.state, fixed = before, list(scope.captured)
        if trips is None:
            self._while(region, start, stop, cells, fixed)
            return
        writes = {} if self.is_checked else independent_writes(region, int(trips))
        rest = [at for at in range(1, len(cells) + 1) if at not in writes]
        is_widened = writes and not any(cells[at - 1][0].scope == GM for at in rest)
        if not is_widened and not self.is_checked and trips * weight <= _MOST_UNROLLED:
            self._unroll(start, int(trips), body)
            return
        counters = (start + np.arange(int(trips))).raw if writes else start.raw
        for at, scatters in writes.items():
            cell = cells[at - 1]
            self.state[cell] = write_at_once(region, scatters, before[cell], counters, fixed)
        if writes:
            given = [region.arguments[at] for at in (0, *rest)] + region.arguments[len(cells) + 1 :]
            region = extract(region.ops, given, [region.results[at] for at in (0, *rest)])
        self._scan(region, start, int(trips), [cells[at - 1] for at in rest], fixed)

    def _unroll(self, start: Data, trips: int, body: Body) -> None:
        for trip in range(trips):
            body(start + as_data(trip))

    def _scan(
        self, body: Region, start: Data, trips: int, cells: list[Cell], fixed: list[Value]
    ) -> None:
        carried = [start.raw, *(self.state[cell] for cell in cells)]
        shape = {"length": trips, "carried": len(carried), "scanned": 0, "reverse": False}
        op = current_scope().append(p.scan, [*carried, *fixed], {"regions": (body,), **shape})
        self.state.update(zip(cells, op.results[1:], strict=True))

    def _while(
        self, body: Region, start: Data, stop: Data, cells: list[Cell], fixed: list[Value]
    ) -> None:
        body.add_argument(_COUNTER)
        test = Region([Value(type) for type in body.argument_types])
        ends = [test.arguments[0], test.arguments[-1]]
        test.results = [test.append(p.less, ends, {}, current_scope().location).result]
        operands = [start.raw, *(self.state[cell] for cell in cells), *fixed, stop.raw]
        op = current_scope().append(p.while_loop, operands, {"regions": (test, body)})
        self.state.update(zip(cells, op.results[1:], strict=True))
