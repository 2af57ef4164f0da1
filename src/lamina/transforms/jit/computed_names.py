"""Guards attributes that are reached through getattr, vars and their kin, and not with a dot."""

import operator
import re
from types import FrameType
from typing import Any

from lamina.source import Author, author_of_frame
from lamina.transforms.jit.outside import UNKNOWN, Outside, is_library
from lamina.transforms.jit.places import Place
from lamina.transforms.jit.values import CONTAINERS

GETTERS = {id(each) for each in (getattr, hasattr, object.__getattribute__)}
_SETTERS = {id(each) for each in (setattr, delattr, object.__setattr__)}
ACCESSORS = GETTERS | _SETTERS
_LISTERS = {id(vars), id(dir)}
_FACTORIES = (operator.attrgetter, operator.methodcaller)
_DOTTED_FIELD = re.compile(r"\{\w*\.\w")
"""As in `"{0.size}".format(x)`."""


def _reads_attributes(value: Any) -> bool:
    if type(value) is str:
        return bool(_DOTTED_FIELD.search(value))
    return type(value) in _FACTORIES or any(value is each for each in _FACTORIES)


class ComputedNames:
    """Where the object or the name is not known, it guards all that they might be."""

    def __init__(self, outside: Outside) -> None:
        self._outside = outside
        self._open: dict[FrameType, int] = {}
        """By frame, the id of an accessor whose arguments are still being computed."""
        self._has_factory = False

    def all_of(self, holder: Any) -> None:
        """Guard every attribute of `holder`, which may be UNKNOWN."""
        if holder is UNKNOWN:
            self._outside.all_attributes_of_any()
        elif node := self._outside.node(holder):
            self._outside.all_attributes(node)

    def before_escape(self, frame: FrameType, stack: list[Any]) -> None:
        """Look at the known values on a frame's stack, before track of them is lost."""
        for at, value in enumerate(stack):
            if value is globals:
                self._outside.escape(self._outside.constant(frame.f_globals, "globals()").value)
            elif value is id and author_of_frame(frame) is Author.USER:
                self._outside.uses_identities = True
            elif _reads_attributes(value):
                self._has_factory = True
            elif id(value) in ACCESSORS or id(value) in _LISTERS:
                holder = stack[at + 1] if at + 1 < len(stack) else UNKNOWN
                # In `getattr(f(x), name)` and `getattr(items[i + 1], name)`, the object follows.
                is_start = isinstance(holder, CONTAINERS) or type(holder).__name__ == "function"
                if holder is UNKNOWN or is_start or is_library(holder):
                    self._open[frame] = id(value)
                else:
                    self.all_of(holder)

    def after_escape(self) -> None:
        """An attrgetter or a format may be applied to anything, by code that is not watched."""
        if self._has_factory:
            self.all_of(UNKNOWN)

    def at_unknown_call(self, frame: FrameType, stack: list[Any], count: int) -> list[Place]:
        """Guard what the call reads if it is the open accessor's; return what it may store to."""
        accessor = self._open.get(frame)
        if accessor is None or (accessor in ACCESSORS and count < 2):
            return []
        name = stack[1 - count] if accessor in ACCESSORS and len(stack) >= count - 1 else None
        if type(name) is not str:
            self.all_of(UNKNOWN)
            return []
        del self._open[frame]
        places = self._outside.attribute_of_any(name, stores=accessor in _SETTERS)
        return places if accessor in _SETTERS else []
