"""What the names of a graph stand for while its IR is made.

A tensor is a `Staged`. Numbers, strings, types and tuples are Python's own, and so cost no ops. A
number that only a run can tell is a tensor with no axes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lamina.formats.importing import limits
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.importing.tracing import current
from lamina.formats.mindir.graphs import Graph
from lamina.ir import dtypes
from lamina.transforms.staging import Staged, enclosing

_NUMBER_TYPES = {bool: dtypes.BOOL, int: dtypes.INT64, float: dtypes.FLOAT32}


@dataclass(eq=False)
class Closure:
    """A graph with its first arguments."""

    graph: Graph
    arguments: tuple[Any, ...]


@dataclass(eq=False)
class Choice:
    """One of two things to call, by a flag that only a run can tell."""

    flag: Staged
    then: Any
    otherwise: Any


def leaves(value: Any) -> list[Any]:
    """All that is in a tuple of tuples."""
    found, pending, steps = [], [(value, 0)], 0
    while pending:
        item, depth = pending.pop()
        steps += 1
        if steps > 2 * limits.LONGEST_LIST or depth > limits.DEEPEST_NESTING:
            raise LimitError(
                f"a tuple has over {limits.LONGEST_LIST:,} items or {limits.DEEPEST_NESTING} levels"
            )
        if isinstance(item, tuple):
            pending += [(each, depth + 1) for each in reversed(item)]
        else:
            found.append(item)
    return found


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same tuples around other leaves."""
    if isinstance(value, tuple | list):
        return tuple(mapped(function, each) for each in value)
    return function(value)


def rebuilt(value: Any, new_leaves: Iterator[Any]) -> Any:
    """The same tuples around the next of these leaves."""
    return mapped(lambda _: next(new_leaves), value)


def layout(value: Any) -> Any:
    """The tuples alone, to compare."""
    return mapped(lambda _: None, value)


def is_same(a: Any, b: Any) -> bool:
    """Whether two leaves are one tensor or equal constants."""
    if isinstance(a, Staged) and isinstance(b, Staged):
        return a.value is b.value
    return a is b or (type(a) is type(b) and bool(a == b))


def is_tensor_or_number(leaf: Any) -> bool:
    return isinstance(leaf, Staged | int | float)


def as_staged(leaf: Any) -> Staged:
    """A tensor, or a number as one."""
    if not is_tensor_or_number(leaf):
        raise ModelError(f"a tensor or a number is needed in place of a {type(leaf).__name__}")
    if isinstance(leaf, Staged):
        return leaf
    return current().lift(np.array(leaf, _NUMBER_TYPES[type(leaf)]))


class Writes:
    """What operators in place have done to tensors that other names still stand for."""

    def __init__(self) -> None:
        self.newer: dict[int, tuple[Staged, Staged | None]] = {}
        """By a tensor's id, itself and what it now holds; None if that is not followed."""
        self._sharing: dict[int, list[Staged]] = {}

    def note_view(self, base: Staged, view: Staged) -> None:
        group = self._sharing.setdefault(id(base), [base])
        group.append(view)
        self._sharing[id(view)] = group

    def note_write(self, old: Staged, new: Staged) -> None:
        for other in self._sharing.get(id(old), ()):
            self.newer[id(other)] = other, None
        self.newer[id(old)] = old, new

    def latest(self, leaf: Any) -> Any:
        """What a tensor holds now."""
        while id(leaf) in self.newer:
            leaf = self.newer[id(leaf)][1]
            if leaf is None or leaf.trace not in enclosing(current()):
                raise ModelError(
                    "it reads a tensor that was changed in place through a view, in a branch or "
                    "in a loop",
                    "write x = x + y for x += y, and export again",
                )
        return leaf
