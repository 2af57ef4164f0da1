"""Turns one call of a kernel into a function of ordinary primitives."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind, bind_all, current_location, state, tracing, type_of
from lamina.core.indexing import running_kernel
from lamina.core.storage import read
from lamina.core.tensor import Tensor, wrap
from lamina.core.weak import wrap_weak
from lamina.errors import TraceError
from lamina.ir import Array, Function, Region, TensorType
from lamina.source import Location, user_location
from lamina.transforms import raw_ops
from lamina.transforms.control_flow import call_traceable
from lamina.transforms.custom_op import rolling
from lamina.transforms.custom_op.accesses import Access, place_of
from lamina.transforms.custom_op.attempts import Lessons, MayBeTiled, NotIndependent, Retrace
from lamina.transforms.custom_op.cells import Cell, Cells, assigned, is_everything, picked
from lamina.transforms.custom_op.doubts import Doubts
from lamina.transforms.custom_op.loops import finish_loop
from lamina.transforms.custom_op.outputs import (
    Output,
    Unwritten,
    input_written,
    is_local,
    lost_write,
)
from lamina.transforms.custom_op.positions import Position
from lamina.transforms.custom_op.signatures import Call
from lamina.transforms.custom_op.tiling import Span, Tiles
from lamina.transforms.custom_op.tracing import KernelTrace, Run
from lamina.transforms.custom_op.windows import Window, over_all_turns, split_key
from lamina.transforms.regions import extract
from lamina.transforms.staging import Staged


def bind_kernel(call: Call) -> list[Raw]:
    """Trace the kernel, and bind it as one call in the current trace."""
    lessons = Lessons()
    while True:
        kernel = _Kernel(call, lessons)
        try:
            body = kernel.run_kernel()
            break
        except Retrace as ending:
            if not lessons.learn(ending):
                problem = "this loop's variable is used after the loop, which cannot be compiled"
                raise TraceError(problem, "compute that number outside", ending.site) from None
        except Exception as error:
            if not lessons.learn(error):
                raise
    operands = [*map(read, call.tensors), *(each.outer for each in kernel.trace.captures)]
    callee = Function(call.name, body, operator=call.name, definition=call.kernel)
    return bind_all(primitives.call, *operands, callee=callee)


class _Kernel:
    """One attempt to trace a kernel. Tensors and loops find it as the running kernel."""

    range = Span

    def __init__(self, call: Call, lessons: Lessons) -> None:
        self._call, self._lessons = call, lessons
        self.trace = KernelTrace(call.kernel, lessons.sequential)
        self._copies: dict[Tensor, tuple[Raw, BaseException]] = {}
        """The copies that stand for views, their contents, and what a write to one raises."""
        self._doubts = Doubts()
        self._runs: list[Run] = []
        self._unsure: dict[Output, Location | None] = {}
        """The outputs that a branch, a rolled loop or an index tensor writes, and where first."""

    def run_kernel(self) -> Region:
        call, trace = self._call, self.trace
        inputs = []
        for tensor, name in zip(call.tensors, call.input_names, strict=True):
            argument = trace.argument(type_of(tensor._data), f"the kernel's input {name}")
            inputs.append(wrap_weak(argument) if tensor._weak else wrap(argument))
            trace.inputs[id(inputs[-1])] = name
        token = running_kernel.set(self)
        try:
            with tracing(trace):
                pairs = zip(call.output_names, call.types, strict=True)
                outputs = [
                    Output(self, name, trace.tensor(raw_ops.zeros(type))) for name, type in pairs
                ]
                call.run(call_traceable, inputs, outputs)
                region = trace.finish([read(output.contents) for output in outputs])
        finally:
            running_kernel.reset(token)
        if trace.runs:
            raise NotIndependent(trace.runs[-1].site)
        trace.refuse_ended(region.results)
        for copy, (raw, error) in self._copies.items():
            if copy._data is not raw:
                raise error
        for output in outputs:
            output.check_complete(call.definition)
        self._warn_of_doubts()
        effects = [op for op in region.ops if op.has_effect]
        return extract(region.ops, region.arguments, region.results, effects)

    def _warn_of_doubts(self) -> None:
        with tracing(self.trace):
            for output, location in self._unsure.items():
                cells = [
                    x
                    for run in self._runs
                    if output in run.outputs
                    for x in run.outputs[output].cells
                ]
                stores = [(read(output.contents), output.written)]
                stores += [(read(cell.contents), cell.written) for cell in cells]
                if any(self._doubts.remain(self.trace.value_of(x), marks) for x, marks in stores):
                    output.warn_of_gaps(location)

    def turns(self, tiles: Tiles) -> Iterator[Any]:
        """What a `for` over `tiles` takes."""
        trace = self.trace
        if not trace.is_independent(tiles):
            yield from tiles.in_order()
        elif trace.runs:
            yield from trace.trace_runs(tiles, trace.runs[-1].inner)
        else:
            runs: list[Run] = []
            first_op = len(trace.region.ops)
            yield from trace.trace_runs(tiles, runs)
            finish_loop(trace, runs, first_op, self._call)
            self._runs += [each for run in runs for each in run.walk()]

    def drive(self, items: Any, turn: Callable[[Any], None], roll: rolling.Roll) -> bool:
        """Run a `for` statement, if it is a sequential one that might be kept as a loop."""
        trace, lessons, site = self.trace, self._lessons, user_location()
        may_be_tiled = type(items) is range and len(items) > 1 and state.trace is trace
        if type(items) is range:
            items = Span(items.start, items.stop, items.step)
        is_in_order = isinstance(items, Tiles) and not trace.is_independent(items)
        if not (isinstance(items, Span) or (is_in_order and len(items.sizes) == 1)):
            return False
        if may_be_tiled and site in lessons.tiled_ranges:
            for tile in self.turns(Tiles([len(items)], [1], is_single=True)):
                turn(items.at([tile.index]))
        elif items.counts()[0] > 0:
            ops, loops = rolling.first_turn(trace, items, turn)
            if loops and may_be_tiled and site not in lessons.plain_ranges:
                raise MayBeTiled(site)
            rolling.other_turns(items, turn, roll, 0 if loops else ops)
        return True

    def empty(self, tensor: Tensor) -> None:
        """Note a tensor whose contents may not be read yet."""
        if state.trace is self.trace:
            self.trace.scratch.add(self.trace.value_of(read(tensor)))

    def _split(self, name: str, shape: Sequence[int], key: Any) -> tuple[Window, tuple[Any, ...]]:
        return split_key(tuple(shape), key, name, self.trace.indices)

    def select(self, tensor: Tensor, key: Any) -> Tensor:
        """`tensor[key]`, for a key with tiles or positions."""
        window, rest = self._split(self.trace.inputs.get(id(tensor), "a tensor"), tensor.shape, key)
        if not is_local(self.trace, tensor, self.trace.inputs):
            return _picked_from(self.trace.load(tensor, window), rest)
        site = user_location()
        if site in self._lessons.sequential or not any(start.factors for start in window.starts):
            return tensor[window.fixed()][rest]
        copy = _picked_from(self.trace.load(tensor, window), rest)
        self._copies[copy] = copy._data, NotIndependent(site)
        return copy

    def assign(self, tensor: Tensor, key: Any, value: Any) -> None:
        """`tensor[key] = value`, likewise."""
        if id(tensor) in self.trace.inputs:
            raise input_written(self.trace.inputs[id(tensor)])
        if isinstance(value, Tensor):
            self._copies.pop(value, None)
        window, rest = self._split("a tensor", tensor.shape, key)
        tensor[window.fixed()][rest] = value

    def _cells(self, output: Output) -> Cells:
        runs = self.trace.runs
        if not runs:
            whole = Window((Position(0),) * output.ndim, output.shape)
            return Cells(
                lambda window: output.contents[window.fixed()],
                [Cell(whole, output.contents, output.written)],
            )
        # What an enclosing loop has touched, an inner one may only touch in order.
        for run, inner in pairwise(runs):
            if output in run.outputs:
                raise NotIndependent(inner.site)
        for inner in runs[-1].inner:
            if any(output in each.outputs for each in inner.walk()):
                raise NotIndependent(inner.site)
        return runs[-1].outputs.setdefault(output, Cells(partial(self._earlier, output)))

    def _earlier(self, output: Output, window: Window) -> Tensor:
        with tracing(self.trace):
            if not all(window.sizes) or not output.written.any():
                zeros = self.trace.tensor(raw_ops.full(window.sizes, 0, output.dtype))
                return self._with_blanks(zeros, np.broadcast_to(True, window.sizes))
            loaded = wrap(self.trace.load_whole(read(output.contents), window))
            grid_axes = tuple(range(len(self.trace.indices)))
            tiles = place_of(window, self.trace.indices).view(output.written)
            return self._with_blanks(loaded, ~np.asarray(tiles.all(grid_axes)))

    def _with_blanks(self, tensor: Tensor, blanks: Array) -> Tensor:
        with tracing(self.trace):
            self._doubts.blanks[self.trace.value_of(read(tensor))] = blanks
        return tensor

    def read_output(self, output: Output, key: Any) -> Tensor:
        window, rest = self._split(output.name, output.shape, key)
        window = rolling.unrolled(window)
        cells, indices = self._cells(output), self.trace.indices
        raw, own = cells.held(window)
        result, wanted = _picked_from(raw, rest), picked(window.sizes, rest)
        needed = ~own if wanted is None else wanted & ~own
        if needed.any():
            if len(self.trace.runs) > 1 and not _moves_with(window, self.trace.runs[-2:]):
                raise NotIndependent(self.trace.runs[-1].site)
            access = Access(place_of(window, indices), indices, None)
            found = access.first_of(needed & ~access.place.view(output.written))
            if found and wanted is not None:
                return Unwritten(TensorType(result.shape, result.dtype), output.name, *found)
            cells.reads.append((window, current_location()))
        self._copies[result] = result._data, lost_write(output.name)
        return result

    def write_output(self, output: Output, key: Any, value: Any) -> None:
        window, rest = self._split(output.name, output.shape, key)
        if isinstance(value, Tensor):
            self._copies.pop(value, None)
        output.last_write, cells = current_location(), self._cells(output)
        hull, turnings = over_all_turns(window)
        if turnings and (len(turnings) > 1 or not turnings[0].is_dense or not is_everything(rest)):
            hull, turnings = rolling.unrolled(window), []
        raw = assigned(lambda: cells.held(window)[0], output, window.sizes, rest, value)
        if not all(window.sizes):
            return
        if state.trace is self.trace:
            self.trace.scratch.check(self.trace.value_of(raw), self.trace.tile())
        marks = picked(hull.sizes, () if turnings else rest)
        cells.is_irregular |= marks is None or not marks.all()
        if (marks is None or state.trace is not self.trace) and output not in self._unsure:
            self._unsure[output] = output.last_write
            if not self.trace.runs:
                self._with_blanks(output.contents, ~output.written)
        for axis, places, _ in turnings:
            rolling.refuse_ragged(window)
            old = cells.held(hull)[0]
            raw = bind(primitives.scatter, old, raw, places, axis=axis, accumulate=False)
            assert isinstance(raw, Staged)
            self._doubts.fills.add(raw.value)
        cells.put(hull, raw, np.ones(hull.sizes, bool) if marks is None else marks)


def _picked_from(raw: Raw, key: tuple[Any, ...]) -> Tensor:
    """A tensor of its own, so that a write to it changes nothing else."""
    if is_everything(key):
        return wrap(raw_ops.reshape(raw, np.broadcast_to(False, raw.shape)[key].shape))
    return wrap(read(wrap(raw)[key]))


def _moves_with(window: Window, runs: Sequence[Run]) -> bool:
    """Whether a window moves along every axis of the inner of two loops."""
    outer, inner = runs
    moving = {index for start in window.starts for index in start.factors}
    return moving.issuperset(inner.indices[len(outer.indices) :])
