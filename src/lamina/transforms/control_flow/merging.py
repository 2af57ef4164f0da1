"""Joins the ends of several paths: their variables, their writes to tensors and their aliases."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core import aliasing
from lamina.core.dispatch import Raw, Tracer, bind, state, type_of
from lamina.core.promotion import to_raw
from lamina.core.storage import Storage, detached, write
from lamina.core.tensor import Tensor
from lamina.errors import TraceError
from lamina.source import Location
from lamina.transforms.control_flow import containers, explanations
from lamina.transforms.control_flow.building import (
    Alternatives,
    Builder,
    array_state,
    container_state,
    watch,
)
from lamina.transforms.control_flow.flags import all_of
from lamina.transforms.control_flow.heap import Snapshot
from lamina.transforms.control_flow.layouts import (
    Column,
    Layout,
    Layouts,
    Source,
    node_of,
)
from lamina.transforms.control_flow.overlaps import find_overlaps
from lamina.transforms.control_flow.paths import Path, Site
from lamina.transforms.control_flow.places import Place, assign, undo
from lamina.transforms.control_flow.session import assuming, refuse_if_rolling
from lamina.transforms.control_flow.values import (
    Conflict,
    Exit,
    Mark,
    Raised,
    options_of,
    substance,
)
from lamina.transforms.staging import Staged, enclosing

_CONSTANTS = (str, Enum, Raised, type(None))


class Merge:
    """What differs between some paths, as a list of tensors: the columns, then the written."""

    def __init__(self, site: Site, snapshot: Snapshot, paths: Sequence[Path]) -> None:
        self._site, self._snapshot, self._paths = site, snapshot, paths
        # Not a method: a cycle would keep dead tensors alive, and each is a possible alias.
        is_from_outside = partial(_is_from_outside, snapshot)
        self._layouts = Layouts(is_from_outside)
        ending = [at for at, path in enumerate(paths) if not path.raises]
        self.places = {
            place: self._lay_out(place, sources)
            for place, sources in self._sources(ending).items()
            if sources
        }
        traces = [path.trace for path in paths]
        self._overlaps = find_overlaps(self._layouts, traces, is_from_outside)
        written = {
            id(root): root
            for at in ending
            if (trace := traces[at]) is not None and trace is not state.trace
            for root, _ in trace.overrides.values()
        }
        self._written = list(written.values())
        self.columns = self._layouts.columns
        self.types = [each.type for each in self.columns] + [
            type_of(r._data) for r in self._written
        ]
        if self._layouts.widens or any(each.same is None for each in self._overlaps):
            refuse_if_rolling()

    def signature(self) -> Any:
        """Two merges with equal signatures put the same things in the same columns."""
        overlaps = [each.signature() for each in self._overlaps]
        return list(self.places.items()), self.types, [*map(id, self._written)], overlaps

    def values(self, path: int) -> list[Raw]:
        """What one path gives, computed in the current trace, which must be that path's."""
        trace = state.trace
        contents = [trace.read(root) if trace else root._data for root in self._written]
        return [*(_value(column, path) for column in self.columns), *contents]

    def install(self, raws: Sequence[Raw]) -> None:
        """Give the places and the written tensors the state that `raws` describe."""
        raws, trace = [detached(raw) for raw in raws], state.trace
        for root, raw in zip(self._written, raws[len(self.columns) :], strict=True):
            # Each path has already passed its writes on to the aliases.
            trace.write(root, raw) if trace else write(root, raw)
        builder = Builder(raws)
        assign({place: builder.place(place, each) for place, each in self.places.items()})
        for place, original, copy in builder.copies:
            only_here = (
                original is place.before and id(place.holder.target) in self._site.sole_owners
            )
            if self._snapshot.holds(original) and not only_here:
                state_of = partial(container_state, original, copy)
                watch(place.name, type(copy), state_of, self._site.location)
        self._watch_arrays(builder.slots)
        for overlap in self._overlaps if trace else ():
            assert trace is not None
            other = (
                builder.slots[overlap.other] if isinstance(overlap.other, int) else overlap.other
            )
            same = None if overlap.same is None else to_raw(builder.build(overlap.same))
            name, tensor = self.columns[overlap.column].name, builder.slots[overlap.column]
            aliasing.link(trace, tensor, other, same, name, self._site.location)

    def _watch_arrays(self, slots: dict[int, Any]) -> None:
        """A NumPy array that was chosen has become a tensor, which shares nothing with it."""
        replaced = {id(place.before) for place in self.places}
        for at, column in enumerate(self.columns):
            for array in (source.value for source in column.sources):
                is_shared = self._snapshot.holds(array) and id(array) not in replaced
                if isinstance(array, np.ndarray) and is_shared:
                    state_of = partial(array_state, array, slots[at])
                    watch(column.name, np.ndarray, state_of, self._site.location)

    def _sources(self, ending: list[int]) -> dict[Place, list[Source]]:
        found: dict[Place, list[Source]] = {
            place: [] for at in ending for place in self._paths[at].changes
        }
        for at in ending:
            path = self._paths[at]
            assign(path.changes)
            with assuming(path.facts):
                for place, sources in found.items():
                    if id(place.holder.target) in path.unused:
                        continue
                    for flag, value, line in options_of(path.changes.get(place, place.before)):
                        line = line or self._line_of(place, value)
                        sources.append(Source(at, (flag,), node_of(value), line))
            undo(path.changes)
        return found

    def _line_of(self, place: Place, value: Any) -> Location | None:
        line = self._site.lines.get((place.name, id(value)))
        data = value._data if isinstance(value, Tensor) else None
        if line is None and isinstance(data, Staged) and data.value.op:
            line = data.value.op.location
        return line or self._site.lines.get((place.name, 0)) or self._site.location

    def _lay_out(self, place: Place, sources: list[Source]) -> Layout | Alternatives:
        for source in sources:
            if isinstance(source.value, Conflict):
                return Alternatives([], [], source.value)
        groups: list[list[Source]] = []
        for source in sources:
            fits = (each for each in groups if not self._layouts.difference([*each, source], ""))
            if (group := next(fits, None)) is not None:
                group.append(source)
            else:
                groups.append([source])
        if len(groups) == 1:
            return self._layouts.layout(sources, place.name)
        if not all(isinstance(source.value, Exit | Raised) for source in sources):
            refuse_if_rolling()
        ranked = sorted(groups, key=lambda group: -substance(group[0].value))
        conflict = self._conflict(
            place.name, *[g for g in groups if g is ranked[0] or g is ranked[1]]
        )
        if id(place.holder.target) not in self._site.variables:
            raise self._refusal(place, sources, conflict)
        constants = all(isinstance(source.value, _CONSTANTS) for source in sources)
        if not constants and substance(ranked[0][0].value) == substance(ranked[1][0].value):
            return Alternatives([], [], conflict)
        unset = [(path, (), False) for path in dict.fromkeys(each.path for each in sources)]
        flags = [[(each.path, each.conditions, True) for each in group] for group in groups]
        options = [
            (self._layouts.flag([*unset, *cases]), self._layouts.layout(group, place.name))
            for cases, group in zip(flags, groups, strict=True)
        ]
        return Alternatives(options, [group[0].location for group in groups], conflict)

    def _conflict(self, name: str, first: list[Source], second: list[Source]) -> Conflict:
        pairs = [(a, b) for a in first for b in second]
        for pair in pairs:
            if found := self._layouts.difference(pair, name):
                break
        name, values = found or (name, [each.value for each in pair])
        lines = [each.location for each in pair]
        return explanations.conflict(name, values, lines, self._site.is_loop)

    def _refusal(self, place: Place, sources: list[Source], conflict: Conflict) -> TraceError:
        site = self._site.location
        if any(source.value is Mark.ABSENT for source in sources):
            return explanations.one_sided(place, site)
        hidden = any(cell is place.holder.target for cell in self._site.hidden.values())
        line = None if hidden else explanations.changed_at(place.holder.target, place.name)
        return TraceError(conflict.problem, conflict.fix, line or site)


def _is_from_outside(snapshot: Snapshot, value: Any) -> bool:
    if isinstance(value, Storage):
        return is_older(value)
    return snapshot.holds(value) or containers.split(value) is None


def is_older(tensor: Storage) -> bool:
    """Whether a tensor belongs to a running trace, and not to a path that has ended."""
    return not isinstance(tensor._data, Tracer) or tensor._data.trace in enclosing(state.trace)


def _value(column: Column, path: int) -> Raw:
    """A path that never reads the column gives zeros."""
    sources = [source for source in column.sources if source.path == path]
    if not sources:
        return np.broadcast_to(np.zeros((), column.type.dtype), column.type.shape)
    result = sources[0].value
    for source in sources[1:]:
        flag = all_of(source.conditions)
        if result is False and source.value is True and column.type.dtype == np.bool_:
            result = flag
        elif result is not source.value:
            sides = [_fitted(each, column) for each in (source.value, result)]
            result = bind(primitives.select, to_raw(flag), *sides)
    return _fitted(result, column)


def _fitted(value: Any, column: Column) -> Raw:
    shape, dtype = column.type
    raw = value if isinstance(value, Tracer) else to_raw(value, dtype)
    return raw if raw.shape == shape else bind(primitives.broadcast, raw, shape=shape)
