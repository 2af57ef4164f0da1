"""Finds the merged tensors that share memory, on some path, with each other or with older ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from lamina.core import aliasing
from lamina.core.dispatch import Raw, Trace
from lamina.core.storage import Storage, origin_of, reshape_is_view, root_of
from lamina.core.tensor import Tensor
from lamina.transforms.control_flow.layouts import Layout, Layouts, Source
from lamina.transforms.control_flow.scalars import changes_in_place


class Overlap(NamedTuple):
    """A column, and another column or a root from outside."""

    column: int
    other: int | Storage
    same: Layout | None
    """Whether they are one tensor, or None if one may be a view."""

    def signature(self) -> Any:
        return (
            self.column,
            self.other if isinstance(self.other, int) else [id(self.other)],
            self.same,
        )


def find_overlaps(
    layouts: Layouts, traces: Sequence[Trace | None], is_from_outside: Callable[[Any], bool]
) -> list[Overlap]:
    """Adds a column for each flag that it needs."""
    sources = [
        (at, source)
        for at, column in enumerate(layouts.columns)
        for source in column.sources
        if isinstance(source.value, Tensor) and changes_in_place(source.value) is not False
    ]
    by_root = defaultdict(list)
    for at, source in sources:
        by_root[source.path, id(root_of(source.value))].append((at, source))
    others: dict[Any, int | Storage] = {}
    cases: dict[Any, list[Any]] = defaultdict(list)
    for at, source in sources:
        is_whole = origin_of(source.value) is None
        if not reshape_is_view(source.value, (source.value.size,)):
            # Whether its reshapes are views would depend on the path, so it takes no writes.
            others[at, at] = at
            cases[at, at].append((source.path, source.conditions, None))
        for root, same in _sharing(source, traces[source.path]):
            if is_from_outside(root):
                key: Any = at, "root", id(root)
                others[key] = root
                cases[key].append((source.path, source.conditions, same if is_whole else None))
            for other, second in by_root.get((source.path, id(root)), ()):
                if other < at or (other == at and same is None):
                    exact = second.value is source.value or (
                        is_whole and not origin_of(second.value)
                    )
                    key, conditions = (at, other), (*source.conditions, *second.conditions)
                    others[key] = other
                    cases[key].append((source.path, conditions, same if exact else None))
    unset = [(path, (), False) for path in range(len(traces))]
    overlaps = []
    for key, found in cases.items():
        exact = all(case[2] is not None for case in found)
        flag = layouts.flag([*unset, *found]) if exact else None
        overlaps.append(Overlap(key[0], others[key], flag))
    return overlaps


def _sharing(source: Source, trace: Trace | None) -> Iterator[tuple[Storage, Raw | bool | None]]:
    """Each root that a source may share memory with, and when it is the source's own root."""
    root = root_of(source.value)
    yield root, True
    for other, link in aliasing.partners(trace, root):
        yield other, link.same
