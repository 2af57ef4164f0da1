"""Runs a kernel in NumPy, one instruction at a time, with every check."""

import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np

from lamina.compat.tik.data import Data, as_data
from lamina.compat.tik.expressions import ON_NUMBERS, Term
from lamina.compat.tik.faults import KernelError, KernelWarning
from lamina.compat.tik.machine import DATA, SHADOW, WRITER, Body, Cell, Machine
from lamina.compat.tik.program import Branch, Program, Step
from lamina.compat.tik.tensors import Buffer, Tensor
from lamina.ir import Array, DType, dtypes
from lamina.source import Location

_WRITE_IT = "write it first, with data_move or vec_dup, or keep it out with a mask"


class _UnusualError(Exception):
    """A term needs more than Python's integers: it wraps around, or a check may fail."""


class Simulator(Machine):
    """Unless it is strict, it only warns of what leaves the written results right."""

    def __init__(
        self, program: Program, is_strict: bool, observe: Callable[[Step], None] | None = None
    ) -> None:
        super().__init__(program, is_checked=True)
        self.is_strict, self._observe = is_strict, observe
        self._warned: set[Step | None] = set()

    def results(self, inputs: list[Array]) -> list[Array]:
        """Run the program."""
        with np.errstate(all="ignore", over="call", call=self._note_overflow):
            self.start([each.reshape(-1) for each in inputs])
            self.run(self.program.body)
        outputs = []
        for tensor in self.program.outputs:
            self._check_output(tensor)
            flat: Any = self.contents(tensor).raw
            outputs.append(flat.reshape(tensor.shape) if flat.size == tensor.size else flat)
        return outputs

    def _note_overflow(self, *_: Any) -> None:
        # A strict run only checks a kernel, and may do so on zeros in place of the inputs.
        if self.step and not self.is_strict and self.step not in self._warned:
            self._warned.add(self.step)
            self.step.warn("a result is too large for its dtype")

    def enter(self, step: Step) -> None:
        self.step = step
        if self._observe:
            self._observe(step)
        super().enter(step)

    def number(self, term: Term, dtype: DType = dtypes.INT64) -> Data:
        """Addresses are most of the work, and Python's integers are 20 times quicker than Data."""
        if type(term) is not float and (dtype is dtypes.INT64 or dtype is dtypes.BOOL):
            with suppress(_UnusualError, ArithmeticError, ValueError):
                return Data(np.array(self._integer(term), dtype))
        return super().number(term, dtype)

    def _integer(self, term: Term) -> int:
        if type(term) is int or type(term) is bool:
            return term
        if type(term) is float or term.type.kind not in "biu":
            raise _UnusualError
        if term.operation == "counter":
            return int(self.counters[term].raw)  # type: ignore[arg-type]
        if term.operation == "load":
            (tensor,) = term.operands
            buffer, at = self.home(tensor.buffer), self._integer(tensor.offset)
            memory, shadow = self.state[buffer, DATA], self.state.get((buffer, SHADOW))
            is_inside = not buffer.views and 0 <= at < len(memory)
            if not is_inside or (shadow is not None and shadow[at] != 1):
                raise _UnusualError
            return int(memory[at])
        if term.operation in ("convert", "left_shift", "bit_length"):
            raise _UnusualError
        result: int = ON_NUMBERS[term.operation](*map(self._integer, term.operands))
        if abs(result) >> 63:
            raise _UnusualError
        return result

    def filled(self, size: int, value: Array) -> Array:
        # Zeros take no memory until they are written, which tensors of a largest size need.
        return np.full(size, value) if value else np.zeros(size, value.dtype)

    def copied(self, raw: Any) -> Array:
        return np.array(raw)

    def load(self, cell: Cell, index: Any) -> Array:
        return np.asarray(self.state[cell].take(index, mode="clip"))

    def store(self, cell: Cell, index: Any, values: Any, accumulate: bool = False) -> None:
        memory = self.state[cell]
        if index.size and (index.max() >= memory.size or index.min() < 0):
            inside = (index >= 0) & (index < memory.size)
            index, values = index[inside], values[inside]
        if accumulate:
            np.add.at(memory, index, values)
        else:
            memory[index] = values

    def _error(self, problem: str, fix: str = "") -> KernelError:
        if self.step is None:
            return KernelError(problem, fix)
        core = "" if self.core is None else f" (core {int(self.core.raw) - 1})"  # type: ignore[arg-type]
        return KernelError(f"{self.step.name}{core}: {problem}", fix, self.step.location)

    def require(self, holds: Data, problem: str, detail: Callable[[], Data], fix: str = "") -> None:
        array: Any = holds.raw
        if not array.all():
            shown = np.broadcast_to(detail().raw, array.shape)[~array][0]  # type: ignore[arg-type]
            raise self._error(problem.replace("{}", str(shown)), fix)

    def _read_of(self, taint: int) -> tuple[Buffer, Location | None]:
        step, buffer = next(read for read, number in self.reads.items() if number == taint)
        return buffer, step.location if step else None

    def require_written(self, value: Data, use: str) -> None:
        if value.taint is None:
            return
        buffer, location = self._read_of(int(np.asarray(value.taint).max()))
        error = self._error(f"{use} comes from unwritten memory of {buffer.name}", _WRITE_IT)
        if location and location != error.location:
            error.cause = f"That was read at\n{location.quote()}"
        raise error

    def collide(self, buffer: Buffer, index: Data, values: Data, clashes: Data) -> None:
        places: Any = clashes.raw
        if not places.any():
            return
        differs = places & (self.load((buffer, DATA), index.raw) != values.raw)
        element = np.asarray(index.raw)[differs if differs.any() else places][0]
        other = self.state[buffer, WRITER][element] - 1
        element = element * values.dtype.itemsize // buffer.dtype.itemsize
        error = self._error(
            f"core {other} also writes element {element} of {buffer.name}",
            "data_move writes whole 32-byte blocks: give each core whole blocks, move a tail back "
            "so that it ends with the core's part, or add with set_atomic_add",
        )
        ends = self.program.inputs, self.program.outputs
        is_input, is_output = (any(self.home(x.buffer) is buffer for x in each) for each in ends)
        if self.is_strict or (differs.any() and (is_output or not is_input)):
            raise error
        if self.step not in self._warned:
            self._warned.add(self.step)
            _warn(error, "" if differs.any() else ", with the same value")

    def loop(
        self, start: Data, stop: Data, written: Collection[Buffer], body: Body, weight: float
    ) -> None:
        for counter in range(int(start.raw), int(stop.raw)):  # type: ignore[arg-type]
            body(as_data(counter))

    def branch(self, flag: Data, statement: Branch) -> None:
        self.run(statement.body if flag.raw else statement.otherwise)

    def _check_output(self, tensor: Tensor) -> None:
        shadow = self.state.get((self.home(tensor.buffer), SHADOW))
        if shadow is None or shadow.min() == shadow.max() == 1:
            return
        parts = tensor.type.itemsize // self.state[self.home(tensor.buffer), DATA].itemsize
        is_tainted = shadow.max() > 1
        faulty = shadow > 1 if is_tainted else shadow == 0
        first = int(faulty.argmax())
        which = (
            f"{np.count_nonzero(faulty) // parts} of the {shadow.size // parts} elements of the "
            f"output {tensor.name}, from element {first // parts},"
        )
        if is_tainted:
            buffer, location = self._read_of(int(shadow[first]) - 1)
            problem = f"{which} come from unwritten memory of {buffer.name}, which is read here"
            error = KernelError(problem, _WRITE_IT, location)
        else:
            fix = "check the loops' ranges and the last tile, or declare it with init_value=0"
            error = KernelError(f"{which} are never written", fix, tensor.buffer.location)
        if self.is_strict or not (shadow == 1).any():
            raise error
        _warn(error)


def _warn(error: KernelError, more: str = "") -> None:
    file, line = error.location or ("", 0)
    warnings.warn_explicit(error.problem + more, KernelWarning, file, line)
