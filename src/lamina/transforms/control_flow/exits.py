"""The state of one call of a rewritten function: its variables, and whether it is being left."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import CellType
from typing import Any, TypeAlias

from lamina.errors import TraceError
from lamina.source import Location
from lamina.transforms.control_flow import flags
from lamina.transforms.control_flow.branching import branch
from lamina.transforms.control_flow.flags import Flag
from lamina.transforms.control_flow.paths import Site
from lamina.transforms.control_flow.places import cell_value
from lamina.transforms.control_flow.raising import (
    as_python_raises,
    handler_of,
    raise_at_run_time,
    raised_at,
)
from lamina.transforms.control_flow.session import Unreachable, session
from lamina.transforms.control_flow.values import (
    Choice,
    Exit,
    Mark,
    Option,
    Raised,
    christen,
    flag_of,
    narrowed,
    options_of,
)

Block: TypeAlias = Callable[[], object]
Dead: TypeAlias = tuple[frozenset[str], ...]
"""What a statement assigns and nothing reads, if it ends, breaks, continues or returns."""

_POSITION_IN_DEAD = {
    Exit.NONE: 0,
    Exit.BREAK: 1,
    Exit.CONTINUE: 2,
    Exit.LOOP_ENDED: 2,
    Exit.RETURN: 3,
}
_EXIT = "how the function goes on"


def nothing() -> None:
    """The block that stands in for one that has been traced or is skipped."""


class Exits:
    """A `return`, `break` or `continue` sets `exit`, which is merged like any other variable."""

    def __init__(self, variables: Any) -> None:
        """`variables` is a function that closes over the locals that are assigned."""
        code = sys._getframe(1).f_code
        self._cells = dict(
            zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True)
        )
        self._result_name = f"the result of {code.co_qualname.rpartition('<locals>.')[2]}"
        self._exit, self._result = CellType(Exit.NONE), CellType(Mark.UNUSED)
        start = Location(code.co_filename, sys._getframe(1).f_lineno)
        self._lines = {(name, 0): start for name in self._cells}

    @property
    def exit(self) -> Any:
        """An Exit, a Raised, or a Choice among them."""
        return self._exit.cell_contents

    @exit.setter
    def exit(self, value: Any) -> None:
        self._exit.cell_contents = value

    def leave(self, kind: str, value: Any = None) -> None:
        """A `return`, `break` or `continue` statement."""
        self.exit = Exit(kind)
        if self.exit is Exit.RETURN:
            self._result.cell_contents = value
            self._lines[self._result_name, id(value)] = _caller()

    def note(self, names: Sequence[str]) -> None:
        """Remember the line of an assignment, for messages."""
        line = _caller()
        for name in names:
            session.lines[name] = line
            if name in self._cells:
                value = cell_value(self._cells[name])
                self._lines[name, id(value)] = line
                christen(value, name)

    def resume(self, dead: Dead, rest: Block) -> Block:
        """What to call for the statements that run only if nothing has left."""
        return rest if self.exit is Exit.NONE else self.when(Exit.NONE, dead, rest)

    def when(self, wanted: object, dead: Dead, block: Block) -> Block:
        """What to call so that `block` runs, with no exit pending, where the exit is `wanted`."""
        flag = self.has_exit(wanted)

        def taken() -> None:
            self.start()
            block()

        if isinstance(flag, bool):
            return taken if flag else nothing
        branch(self.site(dead, [block]), flag, taken, partial(self._skip, wanted))
        return nothing

    def _skip(self, wanted: object) -> None:
        if isinstance(self.exit, Choice):
            self.exit = narrowed(self.exit, lambda each: each != wanted)

    def start(self) -> None:
        """Go on, on a path that is known not to have returned."""
        self.exit, self._result.cell_contents = Exit.NONE, Mark.UNUSED

    def has_exit(self, wanted: object) -> Flag:
        return flag_of(self.exit, lambda each: each == wanted)

    def replace_exit(self, old: Exit, new: Exit) -> None:
        if not isinstance(self.exit, Choice):
            self.exit = new if self.exit is old else self.exit
            return
        cases: dict[Any, list[Flag]] = {}
        for flag, value, _ in options_of(self.exit):
            cases.setdefault(new if value is old else value, []).append(flag)
        if len(cases) == 1:
            (self.exit,) = cases
            return
        options = [Option(flags.any_of(each), value) for value, each in cases.items()]
        self.exit = Choice(_EXIT, options, None)

    def rule_out(self, exit: object) -> None:
        """Go on, on a path that is known not to have this exit."""
        if self.has_exit(exit) is True:
            raise_at_run_time(TraceError("this loop never ends", "give it a test or a break"))
            raise Unreachable
        self._skip(exit)

    def go_on_if(self, flag: Flag) -> None:
        """The outcome of a loop's test."""
        if isinstance(flag, bool):
            self.exit = Exit.NONE if flag else Exit.LOOP_ENDED
            return
        options = [Option(flag, Exit.NONE), Option(flags.opposite(flag), Exit.LOOP_ENDED)]
        self.exit = Choice(_EXIT, options, None)

    def site(self, dead: Dead, blocks: Sequence[Any]) -> Site:
        """The site of a statement."""
        site = self.expression_site(blocks)
        site.hidden |= {_EXIT: self._exit, self._result_name: self._result}
        site.variables |= {id(self._exit), id(self._result)}
        site.unused, site.catch = partial(self._unused, dead), self._catch
        return site

    def expression_site(self, blocks: Sequence[Any]) -> Site:
        return Site(blocks, variables={*map(id, self._cells.values())}, lines=self._lines)

    def _unused(self, dead: Dead) -> set[int]:
        exits = [option.value for option in options_of(self.exit)]
        if any(isinstance(each, Raised) for each in exits):
            return set()
        names = frozenset.intersection(*[dead[_POSITION_IN_DEAD[each]] for each in exits])
        return {id(self._cells[name]) for name in names}

    def _catch(self, error: Exception) -> bool:
        error = as_python_raises(error)
        handler = handler_of(error, self)
        if handler is None or handler.frame is not self:
            return False
        texts = tuple(each for each in error.args if isinstance(each, str | int))
        self.start()
        self.exit = Raised(error, handler, (type(error), raised_at(error), texts))
        return True


def _caller() -> Location:
    frame = sys._getframe(2)
    return Location(frame.f_code.co_filename, frame.f_lineno)
