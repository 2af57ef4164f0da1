"""Traces a kernel: each loop's body once for every run of tiles that behave alike."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lamina import primitives
from lamina.core.dispatch import Raw, bind, state, tracing
from lamina.core.storage import Storage, read
from lamina.core.tensor import Tensor, wrap
from lamina.core.weak import wrap_weak
from lamina.errors import TraceError
from lamina.ir import Attributes, Op, Primitive, Value
from lamina.primitives.memory import TILE_INDEX
from lamina.source import Location
from lamina.transforms.custom_op.attempts import NotIndependent
from lamina.transforms.custom_op.cells import Cells
from lamina.transforms.custom_op.likeness import PythonState, outline
from lamina.transforms.custom_op.outputs import Output, input_written, refuse_unwritten
from lamina.transforms.custom_op.positions import Index, Position
from lamina.transforms.custom_op.scratch import Scratch
from lamina.transforms.custom_op.tiling import Tiles
from lamina.transforms.custom_op.windows import Window, described, over_all_turns, taken
from lamina.transforms.staging import Staged, StagingTrace

MOST_OPS = 100_000
"""Bounds the time that tracing and compiling a kernel can take."""


@dataclass(eq=False)
class Run:
    """One trace of a loop's body, which stands for a box of tiles."""

    site: Location | None
    indices: list[Index]
    """Those of the enclosing loops, then its own."""
    ops: list[Op] = field(default_factory=list)
    outputs: dict[Output, Cells] = field(default_factory=dict)
    inner: list[Run] = field(default_factory=list)
    stored: dict[Tensor, Value] = field(default_factory=dict)
    """The final contents of each cell."""

    def walk(self) -> Iterator[Run]:
        yield self
        for run in self.inner:
            yield from run.walk()


class KernelTrace(StagingTrace):
    """Records a kernel. Its region holds the ops outside the tile loops."""

    def __init__(self, kernel: Any, sequential: set[Location | None]) -> None:
        super().__init__()
        self._kernel = kernel
        self.sequential = sequential
        """The loops that have turned out to need their turns in order."""
        self.runs: list[Run] = []
        self.inputs: dict[int, str] = {}
        self.varying: set[Value] = set()
        """The values that differ from tile to tile."""
        self.windows: dict[Op, Window] = {}
        self.hulls: set[Op] = set()
        """The loads that cover all turns of a rolled loop. A tile holds one turn at a time."""
        self.numbers: dict[Value, Index] = {}
        self.scratch = Scratch()
        self._ended: dict[Value, Location | None] = {}

    @property
    def indices(self) -> list[Index]:
        return self.runs[-1].indices if self.runs else []

    def tile(self) -> str:
        """The first tile of the current run, for messages."""
        return described(self.indices, [0] * len(self.indices))

    def process(self, primitive: Primitive, operands: Sequence[Raw], attrs: Attributes) -> Any:
        result = super().process(primitive, operands, attrs)
        op = self.region.ops[-1]
        self.refuse_ended(op.operands)
        self.scratch.follow(op, self.tile())
        if self.runs:
            self.runs[-1].ops.append(op)
            if op.has_effect or not self.varying.isdisjoint(op.operands):
                self.varying.update(op.results)
        if len(self.region.ops) > MOST_OPS:
            raise TraceError(
                f"this kernel needs more than {MOST_OPS:,} ops, since its tiles differ from each "
                "other or its inner loops cannot be kept as loops",
                "use larger tiles, and where() in place of an `if` on the tile's position",
            )
        return result

    def read_outside(self, root: Storage) -> Raw:
        refuse_unwritten(root)
        return super().read_outside(root)

    def write(self, root: Storage, raw: Raw) -> None:
        if id(root) in self.inputs or not self.owns(root._data):
            raise input_written(self.inputs.get(id(root), "a tensor from outside"))
        super().write(root, raw)

    def refuse_ended(self, values: Sequence[Value]) -> None:
        """A value that outlives its tile is state, which makes its loop a sequential one."""
        for value in values:
            if value in self._ended:
                raise NotIndependent(self._ended[value])

    def revive(self, values: Sequence[Value]) -> None:
        """Let a loop take values that its tiles computed, and that are the same for all of them."""
        for value in values:
            self._ended.pop(value, None)

    def load(self, tensor: Tensor, window: Window) -> Raw:
        """A copy of a window of any tensor."""
        raw = read(tensor)
        is_shared = state.trace is self and self.value_of(raw) not in self.varying
        if not (self.runs and all(window.sizes) and (is_shared or id(tensor) in self.inputs)):
            return taken(raw, window)
        hull, turnings = over_all_turns(window)
        with tracing(self):
            raw = self.load_whole(read(tensor), hull)
        load = self.region.ops[-1]
        for turning in turnings:
            self.hulls.add(load)
            raw = bind(primitives.gather, raw, turning.places, axis=turning.axis)
        return raw

    def load_whole(self, raw: Raw, window: Window) -> Raw:
        """A load from a value that all tiles share. Its place is filled in when the loop ends."""
        corner = (0,) * len(window.sizes)
        result = bind(primitives.load, raw, sizes=window.sizes, starts=corner, steps=())
        self.windows[self.region.ops[-1]] = window
        self.varying.add(self.value_of(result))
        return result

    def is_independent(self, tiles: Tiles) -> bool:
        """Whether a loop's tiles can run in any order, as far as is known."""
        lengths = [each for each in tiles.lengths if isinstance(each, Position)]
        is_ragged = any(len(set(each.bounds())) > 1 for each in lengths)
        return state.trace is self and tiles.site not in self.sequential and not is_ragged

    def trace_runs(self, tiles: Tiles, done: list[Run]) -> Iterator[Any]:
        """Yields one tile for each run, and adds the traced runs to `done`."""
        boxes = [[range(count) for count in tiles.counts()]]
        first_run, after_first, has_state = len(done), None, False
        while boxes:
            boxes.sort(key=lambda each: [along.start for along in each], reverse=True)
            box = boxes.pop()  # Tiles that are traced one by one come in Python's order.
            if not all(box):
                continue
            run = yield from self._trace_run(tiles, box, boxes)
            box = [index.run for index in run.indices[len(self.indices) :]]
            if math.prod(map(len, box)) > 1:
                # A second tile must do just what the first did, or Python has kept some state.
                first, python = self._outline(run), PythonState(self._kernel)
                run = yield from self._trace_run(tiles, box, boxes)
                if first != self._outline(run) or python.has_changed():
                    raise NotIndependent(tiles.site)
            done.append(run)
            if len(box) > 1 and (boxes or after_first):
                has_state = has_state or (after_first is not None and after_first.has_changed())
                after_first = after_first or PythonState(self._kernel)
        if has_state:
            yield from self._trace_again(tiles, done[first_run:])

    def _trace_again(self, tiles: Tiles, runs: list[Run]) -> Iterator[Any]:
        """Runs along several axes are not in Python's order, so none may depend on the order."""
        for run in [*reversed(runs[:-1]), runs[-1]]:
            cut_off: list[list[range]] = []
            box = [index.run for index in run.indices[len(self.indices) :]]
            again = yield from self._trace_run(tiles, box, cut_off)
            if cut_off or self._outline(again) != self._outline(run):
                raise NotIndependent(tiles.site)

    def _outline(self, run: Run) -> list[Hashable]:
        """What a run does, in a form that is equal for two traces that do the same."""
        runs = list(run.walk())
        places = {index: at for each in runs for at, index in enumerate(each.indices)}
        names = {value: places[index] for value, index in self.numbers.items() if index in places}
        stored = [value for each in runs for value in each.stored.values()]
        found = [outline((op for each in runs for op in each.ops), stored, names)]
        for each in runs:
            windows = [self.windows[op] for op in each.ops if op in self.windows]
            windows += [cell.window for cells in each.outputs.values() for cell in cells.cells]
            found += [tuple(start.first() for start in window.starts) for window in windows]
        return found

    def _trace_run(self, tiles: Tiles, box: list[range], boxes: list[list[range]]) -> Any:
        own: list[Index] = []
        own += [self._index(along, partial(_cut, own, boxes), tiles.site) for along in box]
        run = Run(tiles.site, [*self.indices, *own])
        self.runs.append(run)
        yield tiles.at([Position(0, {index: 1}) for index in own])
        if self.runs[-1] is not run:  # An inner loop was left early.
            raise NotIndependent(self.runs[-1].site)
        for cells in run.outputs.values():
            run.stored |= {c.contents: self.value_of(read(c.contents)) for c in cells.cells}
        self.refuse_ended(list(run.stored.values()))
        self.runs.pop()
        self._ended |= {result: tiles.site for op in run.ops for result in op.results}
        for index in own:
            index.is_over = True
        return run

    def _index(self, run: range, on_cut: Any, site: Location | None) -> Index:
        value = Value(TILE_INDEX)
        self._names[value], self._causes[value] = "the tile's position", value
        self.varying.add(value)
        self.numbers[value] = Index(run, wrap_weak(Staged(self, value)), on_cut, site)
        return self.numbers[value]

    def tensor(self, raw: Raw) -> Tensor:
        """A tensor that belongs to no branch."""
        return wrap(self.lift(raw))


def _cut(own: list[Index], boxes: list[list[range]], index: Index, at: int) -> None:
    boxes.append([range(at, each.run.stop) if each is index else each.run for each in own])
    index.run = range(index.run.start, at)
