"""`while` and `for` statements. Python runs their turns for as long as it can tell the test."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import CellType
from typing import Any

from lamina.core.dispatch import Raw, state
from lamina.core.indexing import running_kernel
from lamina.core.storage import read
from lamina.core.tensor import Tensor
from lamina.errors import TraceError
from lamina.transforms.control_flow import looping
from lamina.transforms.control_flow.bounds import note_counter
from lamina.transforms.control_flow.exits import Block, Dead, Exits
from lamina.transforms.control_flow.paths import Site
from lamina.transforms.control_flow.steps import Rows, Steps, steps_of
from lamina.transforms.control_flow.values import Exit, truth
from lamina.transforms.staging import StagingTrace, enclosing

# Unrolled turns fuse with each other, but each adds to the compile time. From these numbers of
# turns, a loop that Python could run is compiled as a loop if that means the same.
_LONG_FOR_TENSORS = 16
_LONG_FOR_RANGES = 128
_LONG_FOR_TENSOR_TESTS = 64
_LONG_FOR_PYTHON_TESTS = 1024
MAX_GUARDED_TURNS = 1024
"""How many turns are unrolled, each under a branch, once a tensor may have ended the loop."""
_GUARDED_WHILE_TURNS = 64


class Loops(Exits):
    """The loop statements of a frame."""

    def repeat(self, dead: Dead, test: Callable[[], Any], body: Block) -> None:
        """A `while` statement."""
        on_tensor = False

        def check() -> None:
            nonlocal on_tensor
            value = test()
            on_tensor = isinstance(value, Tensor)
            self.go_on_if(truth(value, may_assume=False))

        def turn() -> None:
            body()
            self.replace_exit(Exit.CONTINUE, Exit.NONE)
            self.resume(dead, check)()

        roll = partial(self._while_loop, lambda: self.site(dead, [test, body]), turn)
        check()
        for count in itertools.count(1):
            if self.exit is not Exit.NONE:
                break
            size = _ops_staged()
            turn()
            long = _LONG_FOR_TENSOR_TESTS if on_tensor else _LONG_FOR_PYTHON_TESTS
            if count == long and self.exit is Exit.NONE and _ops_staged() > size:
                looping.try_rolling(roll, exact=False)
        if self.has_exit(Exit.NONE) is False:
            return
        if on_tensor or not test.__code__.co_names + test.__code__.co_freevars:
            roll()
        elif error := looping.try_rolling(roll, exact=False):
            self._unroll_guarded(dead, turn, error)

    def for_each(
        self, dead: Dead, items: Any, body: Callable[[Any], object], leaves: bool, is_named: bool
    ) -> None:
        """A `for` statement. With `leaves`, its body has a `break` or a `return`."""
        steps, kernel = steps_of(items), None if leaves else running_kernel.get()
        turn, roll = partial(self._turn, dead, body), partial(self._roll, dead, body)
        if kernel and kernel.drive(items, turn, roll):
            pass
        elif steps is None:
            self._over_iterable(dead, items, body, is_named and isinstance(items, Iterator))
        elif isinstance(steps.length, Tensor):
            self._counted_loop(dead, steps, body, 0)
        else:
            self._over_steps(dead, steps, body, leaves)
        self.replace_exit(Exit.NONE, Exit.LOOP_ENDED)

    def end_loop(self, dead: Dead = (), otherwise: Block | None = None) -> None:
        """Run the loop's `else`, and go on after the loop."""
        self.replace_exit(Exit.BREAK, Exit.NONE)
        if otherwise is None:
            self.replace_exit(Exit.LOOP_ENDED, Exit.NONE)
        else:
            self.when(Exit.LOOP_ENDED, dead, otherwise)()

    def _while_loop(self, site: Callable[[], Site], turn: Block) -> None:
        def step() -> None:
            self.start()
            turn()

        looping.while_loop(site(), partial(self.has_exit, Exit.NONE), step)
        self.rule_out(Exit.NONE)

    def _unroll_guarded(self, dead: Dead, turn: Block, error: TraceError) -> None:
        """A test such as `i < len(layers)` may end the loop by itself."""
        for _ in range(_GUARDED_WHILE_TURNS):
            self.resume(dead, turn)()
            if self.has_exit(Exit.NONE) is False:
                return
        raise error

    def _turn(self, dead: Dead, body: Callable[[Any], object], item: Any) -> None:
        if self.exit is Exit.NONE:
            body(item)
        else:
            self.resume(dead, partial(body, item))()
        self.replace_exit(Exit.CONTINUE, Exit.NONE)

    def _over_iterable(
        self, dead: Dead, items: Iterable[Any], body: Callable[[Any], object], is_shared: bool
    ) -> None:
        guarded = 0
        for item in items:
            self._turn(dead, body, item)
            if self.has_exit(Exit.NONE) is False:
                return
            guarded += self.exit is not Exit.NONE
            if guarded > (0 if is_shared else MAX_GUARDED_TURNS):
                raise TraceError(
                    "a tensor's value decides how many items this loop takes from an iterator that "
                    + ("is used elsewhere" if is_shared else f"has over {MAX_GUARDED_TURNS}"),
                    "loop over a list of the items, a range or a tensor",
                )

    def _over_steps(
        self, dead: Dead, steps: Steps, body: Callable[[Any], object], leaves: bool
    ) -> None:
        error, guarded = None, 0
        long = _LONG_FOR_TENSORS if steps.tensors else _LONG_FOR_RANGES
        for index in itertools.count() if steps.length is None else range(steps.length):
            size = _ops_staged()
            self._turn(dead, body, steps.item(index, {}))
            if self.has_exit(Exit.NONE) is False:
                return
            guarded += self.exit is not Exit.NONE
            is_long = steps.length is None or steps.length - index > _LONG_FOR_TENSORS
            if guarded == 1 and is_long:
                roll = partial(self._counted_loop, dead, steps, body, index + 1)
                if (error := looping.try_rolling(roll, exact=False)) is None:
                    return
            may_scan = index == 0 and not leaves and (steps.length or 0) > long
            scan = partial(self._scan, dead, steps, body)
            if may_scan and _ops_staged() > size and not looping.try_rolling(scan, exact=True):
                return
            if error and guarded > MAX_GUARDED_TURNS:
                raise error

    def _roll(self, dead: Dead, body: Callable[[Any], object], steps: Steps) -> TraceError | None:
        """All turns but the first, as a loop; or why that cannot be."""
        if isinstance(steps.length, Tensor):
            roll = partial(self._counted_loop, dead, steps, body, 1)
        else:
            roll = partial(self._scan, dead, steps, body)
        error = looping.try_rolling(roll, exact=False)
        self.start()
        return error

    def _counted_loop(
        self, dead: Dead, steps: Steps, body: Callable[[Any], object], start: int
    ) -> None:
        counter = CellType(start)

        def check() -> None:
            self.go_on_if(steps.length is None or truth(counter.cell_contents < steps.length))

        def turn() -> None:
            note_counter(counter.cell_contents, start, steps.length)
            self._counted_turn(dead, steps, body, counter, {})
            self.resume(dead, check)()

        if isinstance(steps.length, Tensor):
            check()
        self._while_loop(partial(self._counted_site, dead, steps, body, counter), turn)

    def _scan(self, dead: Dead, steps: Steps, body: Callable[[Any], object]) -> None:
        """All turns but the first."""
        counter = CellType(1)

        def turn(rows: Sequence[Raw]) -> Sequence[Raw]:
            note_counter(counter.cell_contents, 1, steps.length)
            by_id = dict(zip(map(id, steps.tensors), rows, strict=True))
            self._counted_turn(dead, steps, body, counter, by_id)
            return ()

        stacks = [read(tensor[1 : steps.length]) for tensor in steps.tensors]
        looping.scan(self._counted_site(dead, steps, body, counter), turn, stacks, steps.length - 1)

    def _counted_turn(
        self, dead: Dead, steps: Steps, body: Callable[[Any], object], counter: CellType, rows: Rows
    ) -> None:
        self._turn(dead, body, steps.item(counter.cell_contents, rows))
        counter.cell_contents += 1

    def _counted_site(self, dead: Dead, steps: Steps, body: Any, counter: CellType) -> Site:
        site = self.site(dead, [body])
        site.hidden[looping.COUNTER] = counter
        return site


def _ops_staged() -> int:
    traces = enclosing(state.trace)
    return sum(len(trace.region.ops) for trace in traces if isinstance(trace, StagingTrace))
