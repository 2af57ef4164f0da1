"""What one thread knows about the traced branches and loops that it is inside."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lamina.core.dispatch import state
from lamina.errors import TraceError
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
    """A `try` statement whose body is running."""

    kinds: Callable[[], Any]
    frame: object
    location: Location | None


@dataclass
class _Session(threading.local):
    sites: list[Location | None] = field(default_factory=list)
    """Where the branches and loops that are being traced start, from the outside in."""
    handlers: list[Handler] = field(default_factory=list)
    facts: Facts = field(default_factory=dict)
    rolling: list[bool] = field(default_factory=list)
    """For each loop that could be unrolled instead, whether rolling must change nothing at all."""
    checks: list[list[Callable[[], None]]] = field(default_factory=list)
    lines: dict[object, Location] = field(default_factory=dict)
    """For messages: where a name, or an object by its id, was last assigned to or changed."""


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
def checking() -> Iterator[None]:
    """Run the checks that are registered meanwhile, once the code has finished."""
    checks: list[Callable[[], None]] = []
    with pushed(session.checks, checks):
        yield
    for check in checks:
        check()
