"""What one thread knows about the traced branches and loops that it is inside."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from lamina.core.dispatch import Raw, state
from lamina.errors import TraceError
from lamina.ir import Array, Value
from lamina.source import Location

_Item = TypeVar("_Item")
Facts = dict[int, tuple[Any, bool]]
"""By id, the run-time flags whose value on the current path is known."""


class Unreachable(BaseException):
    """Every path to here raises at run time, so there is nothing more to trace."""


class CannotRollError(TraceError):
    """A loop that Python could run would not mean quite the same as a compiled loop."""

    def __init__(self) -> None:
        super().__init__("this loop has to be unrolled")


@dataclass(eq=False)
class Handler:
    """A `try` or `with` statement whose body is running."""

    kinds: Callable[[], Any]
    frame: object
    location: Location | None
    only_cleans_up: bool = False


class Writes(NamedTuple):
    """What a compiled call has changed outside itself, up to some point."""

    attach: Callable[[BaseException, Sequence[Array]], None]
    """Given what `raws` hold, has the changes made as the exception leaves the call."""
    raws: list[Raw]


Ending = Callable[[], Writes | None]


@dataclass
class _Session(threading.local):
    sites: list[Location | None] = field(default_factory=list)
    """Where the branches and loops that are being traced start, from the outside in."""
    handlers: list[Handler] = field(default_factory=list)
    endings: list[Ending] = field(default_factory=list)
    facts: Facts = field(default_factory=dict)
    rolling: list[bool] = field(default_factory=list)
    """For each loop that could be unrolled instead, whether rolling must change nothing at all."""
    checks: list[list[Callable[[], None]]] = field(default_factory=list)
    lines: dict[object, Location] = field(default_factory=dict)
    """For messages: where a name, or an object by its id, was last assigned to or changed."""
    counters: dict[Value, tuple[float, float]] = field(default_factory=dict)
    """The range of each `for` loop's counter."""
    cells: dict[int, Any] = field(default_factory=dict)
    """By id, what the last snapshot that met a Cell found in it."""

    def forget(self) -> None:
        """Drop what was kept for a call that has ended."""
        self.lines, self.counters, self.cells = {}, {}, {}


session = _Session()


def hides_values() -> bool:
    """Whether a running transform keeps Python from seeing what tensors hold."""
    return state.trace is not None and state.trace.hides_values


def refuse_if_rolling() -> None:
    """Give up on a loop that is being rolled only to save compile time."""
    if any(session.rolling):
        raise CannotRollError


@contextmanager
def pushed(stack: list[_Item], item: _Item) -> Iterator[None]:
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


@contextmanager
def assuming(facts: Facts) -> Iterator[None]:
    outer, session.facts = session.facts, facts
    try:
        yield
    finally:
        session.facts = outer


@contextmanager
def without_handlers() -> Iterator[None]:
    outer, session.handlers = session.handlers, []
    try:
        yield
    finally:
        session.handlers = outer


@contextmanager
def checking() -> Iterator[None]:
    """Run the checks that are registered meanwhile, once the code has finished."""
    checks: list[Callable[[], None]] = []
    with pushed(session.checks, checks):
        yield
    for check in checks:
        check()
