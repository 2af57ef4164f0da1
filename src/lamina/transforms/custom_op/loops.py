"""Closes a traced tile loop: checks it, and binds it as a call that keeps its tiles."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import primitives
from lamina.core import storage
from lamina.core.dispatch import bind_all, state
from lamina.core.storage import read
from lamina.errors import VerificationError
from lamina.ir import Array, Family, Function, Op, Region, Shape, TensorType, Value
from lamina.primitives.memory import TILE_INDEX
from lamina.transforms.custom_op.accesses import Access, Place, checked_cover, place_of
from lamina.transforms.custom_op.attempts import NotIndependent
from lamina.transforms.custom_op.local_memory import check_local_memory
from lamina.transforms.custom_op.outputs import Output
from lamina.transforms.custom_op.products import with_products_joined
from lamina.transforms.custom_op.signatures import Call
from lamina.transforms.custom_op.tracing import KernelTrace, Run
from lamina.transforms.custom_op.whole import whole_tensor_form
from lamina.transforms.custom_op.windows import Box, as_key, described, whole_box, without
from lamina.transforms.staging import Staged


class _Store(NamedTuple):
    value: Value
    output: Output
    access: Access


def finish_loop(trace: KernelTrace, runs: Sequence[Run], first_op: int, call: Call) -> None:
    """Replace the ops that the tiles have traced by one call, and update the outputs."""
    runs = [each for run in runs for each in run.walk()]
    outputs = list({o: None for run in runs for o, cells in run.outputs.items() if cells.cells})
    covers = [_checked(output, runs) for output in outputs]
    traced, site = trace.region.ops[first_op:], runs[0].site if runs else None
    # What all tiles share stays, since they may load from it. The rest of it is dead.
    trace.region.ops[first_op:] = [
        op for op in traced if not op.has_effect and trace.varying.isdisjoint(op.results)
    ]
    loop = _Loop(trace, traced, outputs)
    for run in runs:
        loop.add(run, call.local_bytes)
    if not loop.bodies:
        return
    earlier = [trace.value_of(read(output.contents)) for output in outputs]
    gaps = [*map(_uncovered, covers)]
    partial = {at: earlier[at] for at, boxes in enumerate(gaps) if boxes != []}
    for at, boxes in enumerate(gaps):
        for box in boxes or ():
            loop.add_copy(earlier[at], outputs[at], box)
    tiles = loop.function(f"{call.name}_tiles", list(partial.values()), site)
    bases = {at: loop.inputs.index(value) for at, value in partial.items()}
    callee = Function(f"{call.name}_loop", whole_tensor_form(tiles, bases))
    callee.tiles = None if None in gaps else tiles
    outer, state.location = state.location, site
    try:
        operands = [Staged(trace, value) for value in loop.inputs]
        trace.revive(loop.inputs)
        results = bind_all(primitives.call, *operands, callee=callee)
    finally:
        state.location = outer
    for output, result in zip(outputs, results, strict=True):
        storage.write(output.contents, result)


def _stores(run: Run) -> Iterator[_Store]:
    for output, cells in run.outputs.items():
        for cell in cells.cells:
            access = Access(place_of(cell.window, run.indices), run.indices, cell.location)
            yield _Store(run.stored[cell.contents], output, access)


def _checked(output: Output, runs: Sequence[Run]) -> Array:
    """Which elements the loop stores. Those that it writes are noted on the output."""
    touching = [(run, run.outputs[output]) for run in runs if output in run.outputs]
    writes = [each.access for run in runs for each in _stores(run) if each.output is output]
    reads = []
    for run, cells in touching:
        for index in run.indices:
            index.is_over = False
        reads += [
            Access(place_of(window.part(gap), run.indices), run.indices, location)
            for window, location in cells.reads
            for gap in cells.divide(window)[1]
        ]
        for index in run.indices:
            index.is_over = True
    try:
        covered = checked_cover(output.name, output.shape, writes, reads)
    except VerificationError:
        # Windows with gaps may interleave, which one tile after another can do.
        for run, cells in touching:
            if cells.is_irregular:
                raise NotIndependent(run.site) from None
        raise
    marks = (cell.written for _, cells in touching for cell in cells.cells)
    for write, written in zip(writes, marks, strict=True):
        write.place.view(output.written)[...] |= written
    return covered


def _uncovered(covered: Array) -> list[Box] | None:
    """The boxes around what a loop stores; None if that is not a box itself."""
    if covered.all():
        return []
    axes = range(covered.ndim)
    lines = [np.flatnonzero(covered.any(axis=tuple(set(axes) - {axis}))) for axis in axes]
    hull = tuple(range(int(line[0]), int(line[-1]) + 1) for line in lines)
    return list(without(whole_box(covered.shape), hull)) if covered[as_key(hull)].all() else None


def _is_remade(op: Op) -> bool:
    """Whether a tile had better compute a value from before the loop than load it."""
    family = op.primitive.family
    if op.primitive is primitives.constant or family is Family.ELEMENTWISE:
        return op.result.type.size == 1
    return op.primitive in (primitives.iota, primitives.broadcast)


class _Body:
    """The region of one run. Buffers become its arguments when the loop is complete."""

    def __init__(self, grid: Shape) -> None:
        self.grid, self.region = grid, Region()
        self.indices = [self.region.add_argument(TILE_INDEX) for _ in grid]
        self.buffers: dict[Value | Output, Value] = {}

    def buffer(self, outer: Value | Output) -> Value:
        return self.buffers.setdefault(outer, Value(TensorType(outer.shape, outer.dtype)))

    def load(self, outer: Value, place: Place, location: Any) -> Op:
        attrs = {"sizes": place.sizes, "starts": place.starts, "steps": place.steps}
        operands = [self.buffer(outer), *self.indices]
        return self.region.append(primitives.load, operands, attrs, location)

    def store(self, value: Value, output: Output, place: Place, location: Any) -> None:
        operands = [value, self.buffer(output), *self.indices]
        attrs = {"starts": place.starts, "steps": place.steps}
        self.region.append(primitives.store, operands, attrs, location)

    def still(self, box: Box) -> Place:
        """The same box in every tile."""
        steps = ((0,) * len(box),) * len(self.grid)
        return Place(self.grid, tuple(each.start for each in box), steps, tuple(map(len, box)))


class _Loop:
    """Gathers the regions of one tile loop."""

    def __init__(self, trace: KernelTrace, traced: Sequence[Op], outputs: list[Output]) -> None:
        self._trace, self._outputs = trace, outputs
        self._inside = {op for op in traced if op.primitive is not primitives.constant}
        before = [op for op in trace.region.ops if op not in self._inside]
        self._order = {op: at for at, op in enumerate(dict.fromkeys([*before, *traced]))}
        self.bodies: list[_Body] = []
        self.inputs: list[Value] = []

    def _needed(self, wanted: list[Value], effects: list[Op]) -> list[Op]:
        found = set(effects)
        wanted = [*wanted, *(operand for op in effects for operand in op.operands)]
        while wanted:
            op = wanted.pop().op
            if op is not None and op not in found and (op in self._inside or _is_remade(op)):
                found.add(op)
                wanted += () if op.primitive is primitives.load else op.operands
        return sorted(found, key=self._order.__getitem__)

    def add(self, run: Run, local_bytes: int) -> None:
        """Add the region of a run, unless it has nothing to do."""
        stores = list(_stores(run))
        ops = self._needed([each.value for each in stores], [op for op in run.ops if op.has_effect])
        if not stores and not ops:
            return
        held = [op for op in ops if op not in self._trace.hulls]
        check_local_memory(held, local_bytes, described(run.indices, [0] * len(run.indices)))
        body = _Body(tuple(len(index.run) for index in run.indices))
        new: dict[Value, Value] = {}

        def name(value: Value) -> Value:
            if value not in new:
                new[value] = self._from_outside(body, run, value)
            return new[value]

        for op in ops:
            if op.primitive is primitives.load:
                place = place_of(self._trace.windows[op], run.indices)
                made = body.load(op.operands[0], place, op.location)
            else:
                operands = [*map(name, op.operands)]
                made = body.region.append(op.primitive, operands, op.attrs, op.location)
            new.update(zip(op.results, made.results, strict=True))
        for value, output, access in stores:
            body.store(name(value), output, access.place, access.location)
        self.bodies.append(body)

    def _from_outside(self, body: _Body, run: Run, value: Value) -> Value:
        index = self._trace.numbers.get(value)
        if index is None:
            return body.load(value, body.still(whole_box(value.shape)), run.site).result
        first = {"value": np.array(index.run[0], TILE_INDEX.dtype)}
        start = body.region.append(primitives.constant, (), first, run.site).result
        if len(index.run) == 1:
            return start
        operands = [body.indices[run.indices.index(index)], start]
        return body.region.append(primitives.add, operands, {}, run.site).result

    def add_copy(self, earlier: Value, output: Output, box: Box) -> None:
        """Add a tile that keeps what the loop does not write."""
        body = _Body(())
        kept = body.load(earlier, body.still(box), output.last_write).result
        body.store(kept, output, body.still(box), output.last_write)
        self.bodies.append(body)

    def function(self, name: str, extra: list[Value], location: Any) -> Function:
        """From `inputs` to the outputs, by one `tile_loop`."""
        loaded = [each for body in self.bodies for each in body.buffers if isinstance(each, Value)]
        self.inputs = list(dict.fromkeys([*loaded, *extra]))
        for body in self.bodies:
            body.region.arguments += [
                *map(body.buffer, self.inputs),
                *map(body.buffer, self._outputs),
            ]
        region = Region()
        for value in self.inputs:
            region.add_argument(value.type)
        for output in self._outputs:
            type = {"type": TensorType(output.shape, output.dtype)}
            region.results += region.append(primitives.allocate, (), type, location).results
        attrs = {
            "regions": tuple(with_products_joined(body.region) for body in self.bodies),
            "grids": tuple(body.grid for body in self.bodies),
            "parallel": True,
        }
        region.append(primitives.tile_loop, region.arguments + region.results, attrs, location)
        return Function(name, region)
