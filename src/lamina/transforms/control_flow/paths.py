"""Traces one path, a side of a branch or the body of a loop, and then undoes what it did."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import CellType
from typing import Any, NamedTuple

from lamina.core.dispatch import Trace, state, tracing
from lamina.errors import TraceError
from lamina.source import Location, frames, is_block, is_ours, user_location
from lamina.transforms.control_flow import explanations, heap
from lamina.transforms.control_flow.heap import Snapshot
from lamina.transforms.control_flow.places import Changes, undo
from lamina.transforms.control_flow.raising import is_deliberate, raise_at_run_time
from lamina.transforms.control_flow.session import (
    CannotRollError,
    Facts,
    Unreachable,
    assuming,
    checking,
    pushed,
    session,
)
from lamina.transforms.staging import StagingTrace

MAX_RECURSION = 24
"""How often a traced branch may be entered from within itself. Each level takes about 15 frames."""


@dataclass
class Site:
    """A branch or loop, and what its function knows about the places that it may change."""

    blocks: Iterable[Any]
    """The functions that will run, and anything else that they can reach."""
    hidden: dict[str, CellType] = field(default_factory=dict)
    """Places that the blocks do not name, such as the result."""
    variables: set[int] = field(default_factory=set)
    """The ids of the cells that may hold a Choice or a Conflict."""
    unused: Callable[[], set[int]] = set
    """The ids of the cells that nothing will read, asked at the end of each path."""
    catch: Callable[[Exception], bool] = lambda _: False
    """Takes an exception that one of the function's own handlers is waiting for."""
    lines: dict[tuple[str, int], Location] = field(default_factory=dict)
    """Where a variable got the value with this id."""
    is_loop: bool = False
    location: Location | None = field(default_factory=user_location)
    sole_owners: set[int] = field(default_factory=set)

    def snapshot(self) -> Snapshot:
        cells = [cell for each in self.blocks for cell in getattr(each, "__closure__", None) or ()]
        self.sole_owners = {id(cell) for cell in cells if heap.is_sole_owner(cell)}
        return Snapshot([*self.hidden.items(), *(("operand", block) for block in self.blocks)])


class Path(NamedTuple):
    """How things stood at the end of a path."""

    trace: Trace | None
    changes: Changes
    unused: set[int]
    facts: Facts
    raises: bool = False


def current_path(site: Site) -> Path:
    """The path on which nothing happens."""
    return Path(state.trace, {}, site.unused(), session.facts)


def trace_path(
    site: Site, snapshot: Snapshot, trace: StagingTrace, run: Callable[[], object], facts: Facts
) -> Path:
    """Record `run` in `trace`. Afterwards, Python's state is again that of the snapshot."""
    if session.sites.count(site.location) >= MAX_RECURSION:
        raise explanations.recursion(site.location, *_recursive_call())
    try:
        with tracing(trace), pushed(session.sites, site.location), assuming(facts):
            raises = _raises(site, run)
            unused = site.unused()
    finally:
        changes = snapshot.changes()
        undo(changes)
        spoiled = [each for each in snapshot.opaque if each.has_changed()]
        for each in spoiled:
            if each.restore:
                each.restore()
    if spoiled:
        raise explanations.opaque_change(spoiled[0], site.location)
    return Path(trace, {} if raises else changes, unused, facts, raises)


def _raises(site: Site, run: Callable[[], object]) -> bool:
    try:
        with checking():
            run()
    except Unreachable:
        return True
    except (TraceError, MemoryError):
        raise
    except RecursionError:
        if session.sites.count(site.location) < 2:
            raise
        raise explanations.recursion(site.location, *_recursive_call()) from None
    except (Exception, SystemExit) as error:
        if session.rolling and not is_deliberate(error):
            raise CannotRollError from None
        if isinstance(error, Exception) and site.catch(error):
            return False
        raise_at_run_time(error, keeps_writes=True)
        return True
    return False


def _recursive_call() -> tuple[str, Location | None]:
    """The innermost function that is running twice, and the line that called it again."""
    stack = [frame for frame in frames() if not is_ours(frame)]
    codes = [frame.f_code for frame in stack]
    for code, caller in zip(codes, stack[1:], strict=False):
        is_part = is_block(code) or code.co_name.startswith("<")
        if not is_part and codes.count(code) > 1:
            return code.co_name, Location(caller.f_code.co_filename, caller.f_lineno)
    return "this function", None
