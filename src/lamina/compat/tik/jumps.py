"""`tik_break` and `tik_continue`, as a flag that the rest of the loop tests."""

import numpy as np

from lamina.compat.tik.chips import REGISTER
from lamina.compat.tik.data import as_data
from lamina.compat.tik.program import Branch, Loop, Statement, Step, written_in
from lamina.compat.tik.tensors import Buffer, Tensor
from lamina.ir import dtypes

RUNS, CONTINUES, BREAKS = range(3)


class Jumps:
    """Those of one loop."""

    def __init__(self, loop: Loop) -> None:
        self._loop, head = loop, loop.head
        initial = np.array([RUNS], dtypes.INT64)
        buffer = Buffer(head.kernel, "jump", dtypes.INT64, REGISTER, 1, head.location, initial)
        self._flag, self._is_used = Tensor(buffer, [1]), False

    def setting(self, step: Step, state: int) -> Step:
        """Let a step set the flag."""
        self._is_used = True
        step.written.add(self._flag.buffer)
        step.does(lambda machine: machine.write(self._flag, 0, as_data(state)))
        return step

    def finish(self) -> list[Statement]:
        """Guard the recorded body. Returns what stands for the loop."""
        loop = self._loop
        if not self._is_used:
            return [loop]
        body = [self.setting(self._hidden(), RUNS), *self._guarded(loop.body)]
        loop.body = [Branch(self._hidden(), self._flag != BREAKS, body)]
        declaration = self._hidden()
        declaration.does(lambda machine: machine.allocate(self._flag.buffer))
        return [declaration, loop]

    def _hidden(self) -> Step:
        """The debugger does not stop at a step without a location."""
        return Step("for_range", self._loop.head.kernel, None, {})

    def _guarded(self, statements: list[Statement]) -> list[Statement]:
        whole: list[Statement] = []
        rest = whole
        for statement in statements:
            rest.append(statement)
            if self._flag.buffer not in written_in([statement]):
                continue
            if isinstance(statement, Branch):
                statement.body = self._guarded(statement.body)
                statement.otherwise = self._guarded(statement.otherwise)
            guard = Branch(self._hidden(), self._flag == RUNS)
            rest.append(guard)
            rest = guard.body
        return whole
