"""Objects from outside a compiled function, and the attributes and entries that it touches."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from types import CellType, MemberDescriptorType
from typing import Any

import numpy as np

from lamina.core.dispatch import Raw
from lamina.core.weak import WEAK_DTYPES, WeakNumber
from lamina.source import Location
from lamina.transforms.jit.values import (
    MISSING,
    class_attribute,
    instance_dict,
    set_attribute,
    set_item,
    stored_attribute,
)


@dataclass(eq=False)
class Node:
    """An object that existed before the call, and the variable that holds it in the script."""

    value: Any
    variable: str
    name: str
    is_argument: bool = False
    items: Any = None
    """A container's contents, or an array's bytes, when it was first reached."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """Its own attributes at that time."""
    places: dict[tuple[bool, Any], Place] = field(default_factory=dict)
    is_pinned: bool = False
    """Whether the script gets this very object on each call, and not one that looks like it."""
    is_passed: bool = False
    """Whether it is an argument, or held by one that may be made afresh for each call."""
    escaped: bool = False
    """Whether it went where its use cannot be followed, so that all of it may matter."""
    appended: bool = False
    location: Location | None = None
    """The last line that may have changed it."""


@dataclass(eq=False)
class Place:
    """An attribute or an entry of a node."""

    node: Node
    key: Any
    is_attribute: bool
    name: str
    before: Any
    """Its value before the call."""
    is_own: bool = True
    """False for an attribute that the object inherits."""
    stand_in: StandIn | None = None
    stored_at: Location | None = None

    def get(self) -> Any:
        """What it holds now, or MISSING."""
        if self.is_attribute:
            return attribute_value(self.node.value, self.key)
        holder = self.node.value
        if isinstance(holder, dict):
            return dict.get(holder, self.key, MISSING)
        return holder[self.key] if self.key < len(holder) else MISSING

    def put(self, value: Any) -> None:
        (set_attribute if self.is_attribute else set_item)(self.node.value, self.key, value)

    def has_changed(self) -> bool:
        now = self.get()
        return now is not self.before and (self.stand_in is None or now is not self.stand_in)

    def restore(self) -> None:
        """Undo what the trace stored here. What another thread stored stays."""
        now = self.get()
        stands_in = self.stand_in is not None and now is self.stand_in
        if now is not self.before and (self.stored_at or stands_in):
            self.put(self.before if self.is_own else MISSING)


def is_slot(holder: Any, name: str) -> bool:
    """Whether an attribute is stored in the object itself, outside any dict."""
    if isinstance(holder, CellType) or name in ("__defaults__", "__kwdefaults__"):
        return True
    found = class_attribute(type(holder), name)
    is_field = isinstance(holder, tuple) and name in getattr(type(holder), "_fields", ())
    return is_field or (isinstance(found, MemberDescriptorType) and not isinstance(holder, type))


def attribute_value(holder: Any, name: str) -> Any:
    """What an attribute stores, or MISSING. None of the user's code runs."""
    if not is_slot(holder, name):
        return stored_attribute(holder, name)
    try:
        return class_attribute(type(holder), name).__get__(holder)
    except (AttributeError, ValueError):
        return MISSING


def owns(holder: Any, name: str) -> bool:
    """Whether the attribute is the object's own, and not its class's."""
    return is_slot(holder, name) or name in instance_dict(holder)


class StandIn(WeakNumber):
    """Takes a number's place in the user's object during a trace. Other threads get the number."""

    __slots__ = ("_thread", "_traced", "number", "variable")

    def __init__(self, number: float, traced: Raw, variable: str) -> None:
        self.number, self.variable = number, variable
        self._traced, self._origin, self._thread = traced, None, threading.get_ident()

    @property
    def _data(self) -> Raw:  # type: ignore[override]
        if self._thread == threading.get_ident():
            return self._traced
        return np.array(self.number, WEAK_DTYPES[type(self.number)])


def plain(value: Any) -> Any:
    """The value itself, or the number that it stands in for."""
    return value.number if type(value) is StandIn else value
