"""A copy of all the Python state that some code can reach, to see and undo what it changes."""

from __future__ import annotations

import gc
import itertools
import sys
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache, partial
from types import (
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
)
from typing import Any, cast

import numpy as np

from lamina.core.tensor import Tensor
from lamina.source import Author, author_of_object, frames, is_block, is_ours
from lamina.transforms.control_flow.containers import is_users, split
from lamina.transforms.control_flow.places import (
    Changes,
    Holder,
    Opaque,
    Place,
    cell_holder,
    cell_value,
    mapping_holder,
    opaque,
    sequence_holder,
    slots_holder,
    slots_of,
)
from lamina.transforms.control_flow.session import session
from lamina.transforms.control_flow.values import Mark

_MOST_BYTES = 2**20
_ATOMS = frozenset({int, float, complex, bool, str, bytes, type(None), Mark})
_Entry = tuple[str, Any, Any]
"""A value to visit, between its name and the names that the code which reached it uses."""


class Snapshot:
    """The state that can be reached from some named values."""

    def __init__(self, roots: Iterable[tuple[str, Any]]) -> None:
        self.holders: list[Holder] = []
        self.opaque: list[Opaque] = []
        self._seen: dict[Any, Any] = {}
        self._pending: list[_Entry] = [(*root, ()) for root in roots if _may_hold_state(root[1])]
        for name, value, names in self._pending:  # It grows meanwhile.
            if isinstance(value, ModuleType):
                if is_users(value):
                    self._add_globals(vars(value), names, name, "{}.{}")
            elif id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(name, value, names)
        self._pending.clear()

    def holds(self, value: Any) -> bool:
        """Whether an object was there when the snapshot was taken."""
        return id(value) in self._seen

    def tensors(self) -> list[Tensor]:
        """The tensors that were met, some of them more than once."""
        groups: list[Iterable[Any]] = [holder.before.values() for holder in self.holders]
        groups += [each for each in self._seen.values() if isinstance(each, tuple)]
        return [each for group in groups for each in group if isinstance(each, Tensor)]

    def changes(self) -> Changes:
        return {
            Place(holder, key): value
            for holder in self.holders
            for key, value in holder.changes().items()
        }

    def _follow(self, name: str, value: Any, names: Any = ()) -> None:
        if _may_hold_state(value):
            self._pending.append((name, value, names))

    def _add(self, holder: Holder, names: Any = ()) -> None:
        self.holders.append(holder)
        self._pending += _entries(holder, names)

    def _visit(self, name: str, value: Any, names: Any) -> None:
        kind = type(value)
        if id(value) in session.cells and self._revisit(value):
            return
        if kind is CellType:
            self._add(cell_holder(value, name), names)
        elif kind is FunctionType:
            self._visit_function(value)
        elif kind is MethodType:
            self._follow(name.rpartition(".")[0] or "self", value.__self__)
            self._follow(name, value.__func__)
        elif kind in (partial, staticmethod, classmethod, property):
            for part in gc.get_referents(value):
                self._follow(name, part)
        elif issubclass(kind, type):
            self._visit_class(value)
        else:
            holders, pending, opaque = len(self.holders), len(self._pending), len(self.opaque)
            self._visit_contents(name, value)
            self._visit_attributes(name, value)
            if callable(value) and len(self.opaque) == opaque:
                found = self.holders[holders:], self._pending[pending:]
                session.cells[id(value)] = (value, *found)

    def _revisit(self, cell: Any) -> bool:
        """Each branch of a large model may reach all its Cells, and few of them ever change."""
        _, holders, pending = session.cells[id(cell)]
        if any(map(Holder.changes, holders)):
            return False
        self.holders += holders
        self._pending += pending
        return True

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        own = is_users(function)
        names = _names_in(code) if own else ()
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._follow(name, cell if own else cell_value(cell), names)
        if own:
            self._add_globals(function.__globals__, names, "", "{1}")
            self._follow(f"a default of {code.co_name}", function.__defaults__)
            self._add(mapping_holder(vars(function), code.co_name, "{}.{}"))

    def _add_globals(self, namespace: dict[str, Any], names: Any, name: str, style: str) -> None:
        covered = self._seen.setdefault((id(namespace), "names"), set())
        new = [each for each in names if each not in covered]
        covered.update(new)

        def read() -> dict[str, Any]:
            return {key: namespace[key] for key in new if key in namespace}

        if new:
            self._add(
                Holder(namespace, name, style, read, namespace.__setitem__, namespace.pop), names
            )

    def _visit_class(self, kind: type) -> None:
        if not is_users(kind):
            return

        def read() -> dict[str, Any]:
            # Python itself adds entries such as __slotnames__ and __annotations__ on first use.
            return {k: v for k, v in vars(kind).items() if k[:2] != "__" or callable(v)}

        put, remove = partial(setattr, kind), partial(delattr, kind)
        self._add(Holder(kind, kind.__name__, "{}.{}", read, put, remove))
        for base in kind.__bases__:
            self._follow(base.__name__, base)

    def _visit_contents(self, name: str, value: Any) -> None:
        if isinstance(value, dict):
            self._add(mapping_holder(value, name, "{}[{!r}]"))
        elif isinstance(value, list | deque):
            self._add(sequence_holder(value, name))
        elif isinstance(value, tuple):
            for position, item in enumerate(value):
                self._follow(f"{name}[{position}]", item)
        elif (
            isinstance(value, np.ndarray) and value.nbytes > _MOST_BYTES and not name.isidentifier()
        ):
            return  # Some data set. jit itself refuses changes to arrays from outside.
        elif watch := opaque(value, name):
            self.opaque.append(watch)
            for part in gc.get_referents(value):
                if isinstance(part, Iterator):
                    self._follow(name, part)

    def _visit_attributes(self, name: str, value: Any) -> None:
        kind = type(value)
        author = author_of_object(kind)
        attributes = getattr(value, "__dict__", None) if kind.__dictoffset__ else None
        if attributes is not None:
            if author in (Author.USER, Author.LAYERS) or kind.__name__.endswith("Namespace"):
                self._add(mapping_holder(attributes, name, "{}.{}"))
            else:
                self._follow(name, attributes.get("__wrapped__"))
        if author is Author.USER:
            self._follow(kind.__name__, kind)
            if slots := slots_of(cast(Hashable, kind)):
                self._add(slots_holder(value, name, slots))


def reachable_tensors(*values: Any) -> list[Tensor]:
    """The tensors that code may reach from some values, found without running it."""
    outer, session.cells = session.cells, {}  # No compiled call may be running to clear it.
    try:
        return Snapshot([("values", values)]).tensors()
    finally:
        session.cells = outer


def _may_hold_state(value: Any) -> bool:
    """A trace follows the writes to tensors itself."""
    return type(value) not in _ATOMS and not issubclass(type(value), Tensor)


def _entries(holder: Holder, names: Any) -> list[_Entry]:
    name_of = partial(holder.style.format, holder.name)
    held = holder.before.items()
    return [(name_of(key), value, names) for key, value in held if _may_hold_state(value)]


@lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that code names, its nested functions included."""
    nested = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return tuple(dict.fromkeys(itertools.chain(code.co_names, *nested)))


def is_sole_owner(cell: CellType) -> bool:
    """Whether nothing but this variable refers to its value."""
    if isinstance(cell_value(cell), tuple) or split(cell_value(cell)) is None:
        return False
    # Before Python 3.13, a frame that jit watches keeps a dict of its variables.
    copies = 0
    for frame in itertools.filterfalse(is_ours, frames()):
        if frame.f_trace is not None and type(frame.f_locals) is dict:
            copies += id(cell_value(cell)) in map(id, frame.f_locals.values())
        if not is_block(frame.f_code):
            break
    return _references(cell) - copies == _references(CellType([]))


def _references(cell: CellType) -> int:
    return sys.getrefcount(cell_value(cell))
