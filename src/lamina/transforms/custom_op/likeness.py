"""Tells whether two traces of a loop's body are alike, and so leave nothing to the next tile."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lamina import primitives
from lamina.ir import Op, Region, Value
from lamina.source import Author, author_of_frame, frames
from lamina.transforms.control_flow.heap import Snapshot

_DEEPEST = 8
"""Containers are compared this deep, since one may hold itself."""


def outline(
    ops: Iterable[Op], results: Iterable[Value], names: Mapping[Value, Hashable]
) -> Hashable:
    """What some ops do, in a form that is equal for two traces that do the same."""
    known: dict[Value, Hashable] = dict(names)

    def name(value: Value) -> Hashable:
        op = value.op
        if value in known or op is None:
            return known.get(value, value)
        if op.primitive is primitives.constant:
            return value.type, op.attrs["value"].tobytes()
        if op.primitive is primitives.broadcast:  # Each trace makes its own, of a constant.
            return value.shape, name(op.operands[0])
        return value

    found: list[Hashable] = []
    for op in ops:
        if op.primitive is not primitives.constant:
            found.append((op.primitive, _settings(op), *map(name, op.operands)))
            known |= {result: (len(found), at) for at, result in enumerate(op.results)}
    return (*found, *map(name, results))


def _settings(op: Op) -> Hashable:
    regions: Sequence[Region] = [op.attrs["callee"].body] if "callee" in op.attrs else op.regions
    if not regions:
        return tuple(x for x in op.attrs.values() if isinstance(x, tuple | int | np.dtype))
    return tuple(
        outline(each.ops, each.results, {value: at for at, value in enumerate(each.arguments)})
        for each in regions
    )


def _variables() -> dict[Hashable, Any]:
    """Those of the user's code around a loop, up to the kernel."""
    inside = itertools.takewhile(lambda frame: frame.f_code.co_name != "run_kernel", frames())
    users = [frame for frame in inside if author_of_frame(frame) is Author.USER]
    return {(at, name): x for at, frame in enumerate(users) for name, x in frame.f_locals.items()}


class PythonState:
    """All that a kernel's Python code can reach, after one trace of a loop's body."""

    def __init__(self, kernel: Any) -> None:
        self._variables = _variables()
        self._heap = Snapshot([("kernel", (kernel, *self._variables.values()))])
        self._tensors = {id(each) for each in self._heap.tensors()}

    def has_changed(self) -> bool:
        """Whether a second trace has left it otherwise."""
        pairs = [(self._variables.get(key), value) for key, value in _variables().items()]
        pairs += [(place.before, value) for place, value in self._heap.changes().items()]
        # A generator that is running is the one that yields this loop's tiles.
        watches = [x for x in self._heap.opaque if not getattr(x.target, "gi_running", False)]
        return any(self._differs(*pair) for pair in pairs) or any(x.has_changed() for x in watches)

    def _differs(self, old: Any, new: Any, depth: int = 0) -> bool:
        """An object that the second trace made may take the place of the first one's."""
        if old is new or depth > _DEEPEST:
            return False
        if type(old) is not type(new) or id(new) in self._tensors:
            return True
        if isinstance(new, int | float | complex | str | bytes | np.generic | range):
            return repr(old) != repr(new)
        if isinstance(new, np.ndarray):
            return bool(old.shape != new.shape or old.tobytes() != new.tobytes())
        if isinstance(new, dict):
            old, new = list(old.items()), list(new.items())
        if isinstance(new, list | tuple):
            pairs = zip(old, new, strict=False)
            return len(old) != len(new) or any(self._differs(*pair, depth + 1) for pair in pairs)
        return self._heap.holds(new)
