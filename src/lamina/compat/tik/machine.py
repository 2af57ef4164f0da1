"""Runs a program's statements. The simulator does so in NumPy, and the lowering into the IR.

Beside its data a buffer has a shadow, with 0 for an element that was never written and else its
taint plus 1. While cores run, global memory also has the number of the core that wrote, plus 1.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np

from lamina import primitives as p
from lamina.compat.tik.chips import GM
from lamina.compat.tik.data import TAINT, Data, as_data, compute, fused, split, unsigned, where
from lamina.compat.tik.expressions import Expr, Term, working_type
from lamina.compat.tik.graph import Raw
from lamina.compat.tik.program import Branch, Check, Loop, Program, Statement, Step, written_in
from lamina.compat.tik.tensors import Buffer, Tensor
from lamina.ir import Array, DType, dtypes

Cell: TypeAlias = tuple[Buffer, str]
DATA, SHADOW, WRITER = "data", "shadow", "writer"
Body: TypeAlias = Callable[[Data], None]
_MOST_READS = int(np.iinfo(TAINT).max) - 1


def word_of(buffer: Buffer) -> DType:
    """What a buffer is stored as: if it is seen as several types, as the narrowest bits."""
    if not buffer.views:
        return buffer.dtype
    return unsigned(min(each.itemsize for each in (buffer.dtype, *buffer.views)))


def as_words(values: Data, word: DType) -> Data:
    """Values as they are stored."""
    return values.bits_as(word) if values.dtype.itemsize == word.itemsize else split(values, word)


class Machine(ABC):
    """Memory and expressions, as instructions see them."""

    def __init__(self, program: Program, is_checked: bool) -> None:
        self.program, self.is_checked = program, is_checked
        self.state: dict[Cell, Any] = {}
        self.counters: dict[Expr, Data] = {}
        self.core: Data | None = None
        self.step: Step | None = None
        self.reads: dict[tuple[Step | None, Buffer], int] = {}
        """The taint that each read leaves, if it meets unwritten memory."""

    @abstractmethod
    def filled(self, size: int, value: Array) -> Raw:
        """New memory."""

    @abstractmethod
    def load(self, cell: Cell, index: Raw) -> Raw:
        """Any number may stand for an element that is outside."""

    @abstractmethod
    def store(self, cell: Cell, index: Raw, values: Raw, accumulate: bool = False) -> None:
        """An element that is outside is dropped."""

    @abstractmethod
    def require(self, holds: Data, problem: str, detail: Callable[[], Data], fix: str = "") -> None:
        """Stop unless `holds` does everywhere. `{}` in `problem` stands for `detail` there."""

    @abstractmethod
    def require_written(self, value: Data, use: str) -> None:
        """Stop if the value comes from unwritten memory."""

    @abstractmethod
    def collide(self, buffer: Buffer, index: Data, values: Data, clashes: Data) -> None:
        """This core is about to write elements, of which another core wrote those in `clashes`."""

    @abstractmethod
    def loop(
        self, start: Data, stop: Data, written: Collection[Buffer], body: Body, weight: float
    ) -> None:
        """Run a body of about `weight` instructions for each number of a range."""

    @abstractmethod
    def branch(self, flag: Data, statement: Branch) -> None:
        """Run one side."""

    def enter(self, step: Step) -> None:
        """A step is about to run."""
        self.step = step
        for check in step.checks if self.is_checked else ():
            self._test(check)

    def _test(self, check: Check) -> None:
        holds = self.number(check.holds, dtypes.BOOL)
        self.require_written(holds, "an address or a count")
        self.require(holds, check.problem, lambda: self.number(check.detail), check.fix)

    def run(self, statements: list[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Step):
                self.enter(statement)
                statement.meaning(self)
                continue
            self.enter(statement.head)
            if isinstance(statement, Loop):
                self._run_loop(statement)
            else:
                flag = self.number(statement.condition, dtypes.BOOL)
                self.require_written(flag, "the condition")
                self.branch(flag, statement)

    def _run_loop(self, loop: Loop) -> None:
        start, stop = self.number(loop.start), self.number(loop.stop)
        self.require_written(stop - start, "the range")
        written = {self.home(buffer) for buffer in written_in(loop.body)}
        private: dict[Cell, Any] = {}
        shared = [buffer for buffer in written if buffer.scope == GM and loop.is_on_cores]
        if loop.is_on_cores:
            cells = [cell for cell in self.state if cell[0] in written and cell[0].scope != GM]
            private = {cell: self.state[cell] for cell in cells}
        for buffer in shared if self.is_checked else ():
            size = self.state[buffer, DATA].shape[0]
            self.state[buffer, WRITER] = self.filled(size, np.zeros((), TAINT))

        def body(counter: Data) -> None:
            self.counters[loop.counter] = counter
            if loop.is_on_cores:
                # Each core has its own copy of what was declared before the loop.
                self.state.update({cell: self.copied(raw) for cell, raw in private.items()})
                self.core = (counter + 1).to(TAINT)
            self.run(loop.body)

        self.loop(start, stop, written, body, _weight(loop.body))
        if loop.is_on_cores:
            self.core = None
        for buffer in shared:
            self.state.pop((buffer, WRITER), None)

    def copied(self, raw: Raw) -> Raw:
        """Memory that later writes leave apart from `raw`."""
        return raw

    def home(self, buffer: Buffer) -> Buffer:
        """The buffer whose memory this one is."""
        return self.program.aliases.get(buffer, buffer)

    def allocate(self, buffer: Buffer) -> None:
        """Give a buffer memory, in which nothing but its initial value is written."""
        word = word_of(buffer)
        size = buffer.nbytes // word.itemsize
        if buffer.initial is None or not buffer.initial.any():
            self.state[buffer, DATA] = self.filled(size, np.zeros((), word))
        else:
            self.fill(
                buffer, Data(np.resize(buffer.initial, buffer.nbytes // buffer.dtype.itemsize))
            )
        if self.is_checked:
            self.state[buffer, SHADOW] = self.filled(
                size, np.array(buffer.initial is not None, TAINT)
            )

    def fill(self, buffer: Buffer, values: Data) -> None:
        """Make flat values a buffer's contents."""
        words = as_words(values, word_of(buffer))
        self.state[buffer, DATA] = words.reshape(int(np.prod(words.shape))).raw

    def start(self, inputs: list[Raw]) -> None:
        """Set up global memory, given the flat inputs."""
        changed = {self.home(buffer) for buffer in written_in(self.program.body)}
        for tensor, raw in zip(self.program.inputs, inputs, strict=True):
            buffer = tensor.buffer
            self.fill(buffer, Data(self.copied(raw) if buffer in changed else raw))
            if self.is_checked and buffer in changed:
                size = self.state[buffer, DATA].shape[0]
                self.state[buffer, SHADOW] = self.filled(size, np.ones((), TAINT))
        for buffer in map(self.home, self.program.globals):
            if (buffer, DATA) not in self.state:
                self.allocate(buffer)

    def contents(self, tensor: Tensor) -> Data:
        """All of a tensor's buffer, flat."""
        words = Data(self.state[self.home(tensor.buffer), DATA])
        parts = tensor.type.itemsize // words.dtype.itemsize
        if parts == 1:
            return words.bits_as(tensor.type)
        return fused(words.reshape(words.shape[0] // parts, parts), tensor.type)

    def _words(self, tensor: Tensor, offsets: Any) -> tuple[Buffer, Data, int]:
        """The buffer, the addresses in it, and how many words make an element."""
        buffer = self.home(tensor.buffer)
        index = as_data(offsets)
        if isinstance(tensor.offset, Expr) or tensor.offset:
            index = index + self.number(tensor.offset)
        parts = tensor.type.itemsize // word_of(buffer).itemsize
        if parts > 1:
            index = index.reshape(*index.shape, 1) * parts + np.arange(parts)
        return buffer, index, parts

    def read(self, tensor: Tensor, offsets: Any) -> Data:
        """The elements at these distances from the tensor's start."""
        buffer, index, parts = self._words(tensor, offsets)
        values = Data(self.load((buffer, DATA), index.raw), self._taint(buffer, index))
        return fused(values, tensor.type) if parts > 1 else values.bits_as(tensor.type)

    def _taint(self, buffer: Buffer, index: Data) -> Raw | None:
        if not self.is_checked:
            return None
        shadow = Data(np.ones((), TAINT))
        if (buffer, SHADOW) in self.state:
            shadow = Data(self.load((buffer, SHADOW), index.raw))
        if (buffer, WRITER) in self.state and self.core is not None:
            # Nothing orders the cores, so what another one wrote may not be there yet.
            writers = Data(self.load((buffer, WRITER), index.raw))
            shadow = where(writers.equals(0) | writers.equals(self.core), shadow, 0)
        if buffer.scope == GM:
            shadow = where(Data(index.raw) < self.state[buffer, DATA].shape[0], shadow, 0)
        if index.taint is None and shadow.known is not None and (shadow.known == 1).all():
            return None
        number = self.reads.setdefault((self.step, buffer), min(len(self.reads) + 1, _MOST_READS))
        taint = where(shadow.equals(0), number, shadow - 1).spread(index.shape)
        return (
            taint.raw if index.taint is None else compute(p.maximum, taint, Data(index.taint)).raw
        )

    def write(
        self,
        tensor: Tensor,
        offsets: Any,
        values: Data,
        valid: Data | None = None,
        adds: bool = False,
    ) -> None:
        """Write, or add atomically, those elements that are `valid`."""
        offsets = as_data(offsets)
        if valid is not None:
            offsets = offsets.spread(np.broadcast_shapes(offsets.shape, valid.shape))
        values = values.spread(offsets.shape)
        if adds and (self.is_checked or tensor.buffer.views):
            total = self.read(tensor, offsets) + values
            adds = not tensor.buffer.views
            values, is_atomic = Data(values.raw if adds else total.raw, total.taint), True
        else:
            is_atomic = adds
        buffer, index, parts = self._words(tensor, offsets)
        words = as_words(values, word_of(buffer))
        if valid is not None:
            valid = valid.reshape(*valid.shape, 1) if parts > 1 else valid
            index = where(valid, index, self.state[buffer, DATA].shape[0])
        if self.is_checked:
            self.require_written(index, "an address or a mask")
            if (buffer, WRITER) in self.state and not is_atomic:
                self._claim(buffer, index, words)
            taint = Data(np.zeros((), TAINT) if words.taint is None else words.taint)
            self.store((buffer, SHADOW), index.raw, (taint + 1).spread(index.shape).raw)
        self.store((buffer, DATA), index.raw, words.raw, adds)

    def _claim(self, buffer: Buffer, index: Data, words: Data) -> None:
        if self.core is None:
            return
        writers = Data(self.load((buffer, WRITER), index.raw))
        is_inside = Data(index.raw) < self.state[buffer, DATA].shape[0]
        self.collide(buffer, index, words, is_inside & (writers > 0) & writers.differs(self.core))
        self.store((buffer, WRITER), index.raw, self.core.spread(index.shape).raw)

    def number(self, term: Term, dtype: DType = dtypes.INT64) -> Data:
        """The value of a term, converted as in C."""
        if not isinstance(term, Expr):
            return as_data(term, dtype)
        if term.operation == "counter":
            return self.counters[term].to(dtype)
        if term.operation == "load":
            return self._element(term.operands[0]).to(dtype)
        if term.operation == "convert":
            return self.number(term.operands[0], term.type).to(dtype)
        return self._computed(term).to(dtype)

    def _element(self, tensor: Tensor) -> Data:
        if self.is_checked and isinstance(tensor.offset, Expr):
            at = self.number(tensor.offset)
            problem = f"this reads element {{}} of {tensor.name}, but it has {tensor.capacity}"
            self.require_written(at, "an address")
            self.require((at >= 0) & (at < tensor.capacity), problem, lambda: at)
        return self.read(tensor, 0)

    def _computed(self, term: Expr) -> Data:
        name, working = term.operation, working_type(term.operands)
        if working == dtypes.BOOL and not name.startswith("bitwise"):
            working = dtypes.INT64
        if name == "right_shift" and getattr(term.operands[0], "dtype", "") == "uint64":
            working = dtypes.UINT64
        a, *others = (self.number(each, working) for each in term.operands)
        if name == "bit_length":
            shifted = a.to(dtypes.UINT64) >> np.arange(64, dtype=dtypes.UINT64)
            return shifted.differs(0).to(dtypes.INT64).reduced(p.reduce_sum, 0)
        (b,) = others
        if working == dtypes.INT64 and name in ("divide", "floor_divide", "remainder"):
            if self.is_checked and isinstance(term.operands[1], Expr):
                self.require(b.differs(0), "this divides by zero", lambda: b)
            if name == "divide":
                return (a - compute(p.fmod, a, b)) // b
        return compute(getattr(p, name), a, b)


def _weight(statements: list[Statement]) -> float:
    """At most how many steps they take."""
    total = 0.0
    for each in statements:
        if isinstance(each, Loop):
            trips = each.stop - each.start
            total += (np.inf if isinstance(trips, Expr) else max(trips, 1)) * (
                _weight(each.body) + 1
            )
        elif isinstance(each, Branch):
            total += _weight(each.body) + _weight(each.otherwise)
        else:
            total += bool(each.written)
    return total
