"""`Tik`: declarations, control flow and `BuildCCE`. Its instructions come from a table."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from functools import cache
from typing import Any

import numpy as np

from lamina.compat.missing import MissingNameError
from lamina.compat.tik import tensors
from lamina.compat.tik.chips import GM, REGISTER, Dprofile, Selection
from lamina.compat.tik.debugger import Debugger
from lamina.compat.tik.expressions import Expr, Term, all_of
from lamina.compat.tik.faults import KernelError
from lamina.compat.tik.instructions import INSTRUCTIONS
from lamina.compat.tik.jumps import BREAKS, CONTINUES, Jumps
from lamina.compat.tik.program import Branch, Loop, Program, Step
from lamina.compat.tik.recorder import Recorder
from lamina.ir import dtypes

BUILT: ContextVar[list[Program] | None] = ContextVar("built", default=None)
"""Collects what `BuildCCE` makes, since an operator's function need not return its Tik."""
_MOST_BLOCKS = 65535
_signature = cache(inspect.signature)


class Tik:
    """Records one kernel."""

    def __init__(
        self, profiling: Dprofile | None = None, disable_debug: bool = False, err_msg_level: int = 0
    ) -> None:
        self.d_profiling = profiling or Dprofile()
        self._kernel = Recorder(profiling.chip if profiling else Selection.chip)
        self._open_branch: tuple[Any, Branch] | None = None
        """The last statement, and the branch within it that an `else_scope` would join."""
        self._loops: list[tuple[Loop, Jumps]] = []
        self._names = 0
        self.tikdb = Debugger(self._kernel)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in INSTRUCTIONS:
            nearest = ", ".join(get_close_matches(name, [*INSTRUCTIONS, *vars(Tik)]))
            fix = "docs/tik.md lists the instructions" + f"; the nearest are {nearest}" * bool(
                nearest
            )
            raise MissingNameError(f"Lamina's TIK has no {name}", fix)
        instruction = INSTRUCTIONS[name]

        def record(*args: Any, **kwargs: Any) -> Any:
            step = self._kernel.begin(name)
            try:
                _signature(instruction).bind(step, *args, **kwargs)
            except TypeError as error:
                _, *parameters = _signature(instruction).parameters
                raise step.refuse(str(error), f"it takes {', '.join(parameters)}") from None
            result = instruction(step, *args, **kwargs)
            self._kernel.body.append(step)
            return result

        return record

    def _declare(self, kind: str, dtype: str, shape: Any, scope: str, name: str | None) -> Any:
        self._names += 1
        step = self._kernel.begin(kind)
        return self._kernel.declare(step, dtype, shape, scope, name or f"{kind}{self._names}")

    def Tensor(
        self,
        dtype: str,
        shape: Any,
        scope: str,
        name: str | None = None,
        enable_buffer_reuse: bool = False,
        no_reuse_list: Any = None,
        reuse_list: Any = None,
        is_workspace: bool = False,
        is_atomic_add: bool = False,
        max_mem_size: int | None = None,
        init_value: Any = None,
    ) -> tensors.Tensor:
        """Declare a tensor. One for atomic additions starts as zeros."""
        tensor: tensors.Tensor = self._declare("Tensor", dtype, shape, scope, name)
        if init_value is not None or is_atomic_add:
            initial = np.asarray(0 if init_value is None else init_value, tensor.type).reshape(-1)
            if initial.size not in (1, tensor.buffer.size):
                raise KernelError(f"init_value has {initial.size} values, not {tensor.buffer.size}")
            tensor.buffer.initial = initial
        return tensor

    def Scalar(
        self, dtype: str = "int64", name: str | None = None, init_value: Any = None
    ) -> tensors.Scalar:
        """Declare a variable."""
        scalar = tensors.Scalar(self._declare("Scalar", dtype, [1], REGISTER, name))
        if init_value is not None:
            scalar.set_as(init_value)
        return scalar

    def ScalarArray(
        self, dtype: str = "int64", length: int = 1, name: str | None = None, init_value: Any = None
    ) -> tensors.ScalarArray:
        """Declare several variables."""
        array = tensors.ScalarArray(self._declare("ScalarArray", dtype, [length], REGISTER, name))
        if init_value is not None:
            array.set_as(init_value)
        return array

    def InputScalar(self, dtype: str = "int64", name: str = "input_scalar") -> tensors.InputScalar:
        """Declare a number that is among `BuildCCE`'s inputs or in its flowtable."""
        return tensors.InputScalar(self._declare("InputScalar", dtype, [1], GM, name))

    @contextmanager
    def for_range(
        self,
        begint: Any,
        endt: Any,
        name: str = "i",
        thread_num: int = 1,
        thread_type: str = "whole",
        block_num: Any = 1,
        dtype: str = "int32",
        for_type: str = "serial",
    ) -> Iterator[Expr]:
        """A loop. `block_num` gives each trip a core, and `thread_num` multiplies its buffers."""
        step = self._kernel.begin("for_range")
        start, stop = (step.term(tensors.whole_number(x, "a loop's bound")) for x in (begint, endt))
        copies = step.fixed("thread_num", thread_num, 1, _MOST_BLOCKS)
        blocks = step.count("block_num", block_num, 1, _MOST_BLOCKS)
        is_on_cores = (blocks == 1) is not True
        if is_on_cores:
            self._check_cores(step, all_of(start == 0, stop == blocks), copies)
        if (stop - start < copies) is True:
            copies = max(stop - start, 1)
        loop = Loop(step, Expr("counter", (), dtypes.INT32), start, stop, is_on_cores)
        loop.counter.leaves = frozenset({loop.counter})
        jumps = Jumps(loop)
        self._loops.append((loop, jumps))
        with self._kernel.scope(loop.body, copies, loop.counter):
            yield loop.counter
        self._loops.pop()
        self._kernel.body.extend(jumps.finish())

    def _jump(self, name: str, state: int) -> None:
        step = self._kernel.begin(name)
        if not self._loops or self._loops[-1][0].is_on_cores:
            raise step.refuse("this must be inside a for_range without block_num")
        self._kernel.body.append(self._loops[-1][1].setting(step, state))

    def tik_break(self) -> None:
        """Leave the innermost loop."""
        self._jump("tik_break", BREAKS)

    def tik_continue(self) -> None:
        """Go on to the innermost loop's next trip."""
        self._jump("tik_continue", CONTINUES)

    def _check_cores(self, step: Step, covers_blocks: Term, copies: int) -> None:
        step.require(covers_blocks, "a loop over cores must run from 0 to block_num")
        if copies > 1:
            raise step.refuse(
                "one loop cannot have both block_num and thread_num", "nest two loops"
            )
        if any(loop.is_on_cores for loop, _ in self._loops):
            raise step.refuse("this loop over cores is inside another", "keep only one block_num")

    def _branch(self, name: str, condition: Any) -> Branch:
        step = self._kernel.begin(name)
        return Branch(step, all_of(step.term(condition)))

    def _continued(self, name: str) -> Branch:
        """The `if_scope` or `elif_scope` that has just ended."""
        body, (last, branch) = self._kernel.body, self._open_branch or (None, None)
        if branch is None or not body or body[-1] is not last:
            raise KernelError(f"{name} does not come straight after an if_scope or an elif_scope")
        return branch

    @contextmanager
    def if_scope(self, cond: Any) -> Iterator[None]:
        """Runs what it holds if the condition does."""
        branch = self._branch("if_scope", cond)
        self._kernel.body.append(branch)
        with self._kernel.scope(branch.body):
            yield
        self._open_branch = branch, branch

    @contextmanager
    def elif_scope(self, cond: Any) -> Iterator[None]:
        """Continues an `if_scope` with another condition."""
        earlier, branch = self._continued("elif_scope"), self._branch("elif_scope", cond)
        earlier.otherwise.append(branch)
        with self._kernel.scope(branch.body):
            yield
        self._open_branch = self._kernel.body[-1], branch

    @contextmanager
    def else_scope(self) -> Iterator[None]:
        """Ends an `if_scope`."""
        with self._kernel.scope(self._continued("else_scope").otherwise):
            yield
        self._open_branch = None

    @contextmanager
    def new_stmt_scope(self, disable_sync: bool = False) -> Iterator[None]:
        """The tensors that are declared in it are freed at its end."""
        with self._kernel.scope(self._kernel.body):
            yield

    def set_atomic_add(self, mode: Any = 1) -> None:
        """From here to `set_atomic_add(0)`, a move to global memory adds to what is there."""
        self._kernel.adds_atomically = bool(mode)

    def pipe_barrier(self, pipe: str) -> None:
        """Instructions already run in order here."""

    def BuildCCE(
        self,
        kernel_name: str,
        inputs: Any,
        outputs: Any,
        output_files_path: str | None = None,
        enable_l2: bool = False,
        config: Any = None,
        flowtable: Any = None,
        evaluates: Any = None,
        extend_params: Any = None,
    ) -> "Tik":
        """End the kernel. No file is written."""
        step = self._kernel.begin("BuildCCE")
        if self._kernel.depth:
            raise step.refuse("this is inside a scope", "call it after the last `with` has ended")
        given = _ports(step, "inputs", inputs) + _ports(step, "flowtable", flowtable)
        results, kernel = _ports(step, "outputs", outputs), self._kernel
        if len({each.buffer for each in given}) < len(given):
            raise step.refuse("a tensor is among the inputs twice")
        program = Program(kernel_name, kernel.body, given, results, kernel.globals, step.location)
        kernel.program = program
        if (built := BUILT.get()) is not None:
            built.append(program)
        return self


def _ports(step: Step, name: str, given: Any) -> list[tensors.Tensor]:
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    places = [each.place if isinstance(each, tensors.InputScalar) else each for each in listed]
    ports = [step.tensor(f"one of the {name}", each, scopes=[GM]) for each in places]
    if any((port.size * port.type.itemsize == port.buffer.nbytes) is not True for port in ports):
        raise step.refuse(f"one of the {name} is a slice", "pass the whole tensor")
    return ports
