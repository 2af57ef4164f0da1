"""Tensors that share memory on some paths only, as `y` and `x` do after `y = x if c else -x`.

Where two may be the same tensor, a run-time flag tells, and a write to one reaches the other
through a select. Where they may overlap as views, a write to one makes the other an error to read.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from lamina import primitives
from lamina.core.dispatch import Raw, Trace, Tracer, bind
from lamina.errors import TraceError
from lamina.source import Location, user_location

if TYPE_CHECKING:
    from lamina.core.storage import Storage


class Link(NamedTuple):
    """Says that two root tensors may share memory."""

    own: weakref.ref[Storage]
    other: weakref.ref[Storage]
    same: Raw | None
    """Whether they are one tensor, or None if they may overlap in part."""
    name: str
    location: Location | None
    """The variable, and the branch or loop, that joined them."""


def link(
    trace: Trace, a: Storage, b: Storage, same: Raw | None, name: str, location: Location | None
) -> None:
    """Record that two roots may share memory, for as long as `trace` runs."""
    for own, other in (a, b), (b, a):
        record = Link(weakref.ref(own), weakref.ref(other), same, name, location)
        trace.links.setdefault(id(own), []).append(record)


def partners(trace: Trace | None, root: Storage) -> Iterator[tuple[Storage, Link]]:
    """The living tensors that may share memory with `root`."""
    while trace is not None:
        for record in trace.links.get(id(root), ()):
            other = record.other()
            if other is not None and record.own() is root:
                yield other, record
        trace = trace.parent


def write_root(trace: Trace, root: Storage, raw: Raw) -> None:
    """Give a root new contents, and pass them on to the tensors that it may be."""
    trace.write(root, raw)
    for other, record in list(partners(trace, root)):
        if record.same is not None:
            trace.write(other, bind(primitives.select, record.same, raw, trace.read(other)))
            continue
        error = _lost_write(record)
        if not isinstance(other._data, Tracer):
            raise error
        trace.stale.setdefault(id(other), (other, error))


def _lost_write(record: Link) -> TraceError:
    where = f"\n{record.location.quote()}\n" if record.location else " "
    return TraceError(
        f"{record.name} shares memory with a view on only some paths through{where}"
        "so compiled code cannot tell which tensors this write changes",
        f"give {record.name} memory of its own with .copy(), or write to the base by index",
        user_location(),
    )
