"""What a trace changed in Python objects from outside.

The changes are undone when the trace ends, and the script makes them on each call. That is right
because the guards fix everything that the changes were computed from.
"""

import operator
from typing import Any

import numpy as np

from lamina.core.promotion import is_weak
from lamina.errors import TraceError
from lamina.transforms.jit import values
from lamina.transforms.jit.identities import keep_apart
from lamina.transforms.jit.outside import Outside
from lamina.transforms.jit.places import Node, Place, StandIn
from lamina.transforms.jit.results import ResultWriter


def _places(outside: Outside) -> list[Place]:
    return [place for node in outside.nodes.values() for place in node.places.values()]


def _containers(outside: Outside) -> list[Node]:
    """Those that may have been changed as a whole."""
    return [
        node
        for node in outside.nodes.values()
        if (node.escaped or node.appended)
        and isinstance(node.value, values.CONTAINERS)
        and not isinstance(node.value, tuple)
    ]


def _listed(items: Any) -> list[Any]:
    """A container's keys and values in one list, with each stand-in as its number."""
    listed = [*items, *items.values()] if isinstance(items, dict) else items
    return [each.number if type(each) is StandIn else each for each in listed]


def _differ(now: Any, before: Any) -> bool:
    return len(now) != len(before) or not all(map(operator.is_, _listed(now), _listed(before)))


def _changed_places(outside: Outside) -> list[Place]:
    return [place for place in _places(outside) if place.stored_at and place.has_changed()]


def _changed_containers(outside: Outside) -> list[Node]:
    return [node for node in _containers(outside) if _differ(node.value, node.items)]


def _changed_arrays(outside: Outside) -> list[Node]:
    return [
        node
        for node in outside.nodes.values()
        if isinstance(node.items, bytearray) and not values.same_bytes(node.value, node.items)
    ]


def counters(outside: Outside) -> set[str]:
    """The names of the integers that the function itself changes."""
    entries = [
        place
        for node in _changed_containers(outside)
        if isinstance(node.value, dict) or len(node.value) == len(node.items)
        for place in node.places.values()
        if place.has_changed()
    ]
    return {
        place.name
        for place in [*_changed_places(outside), *entries]
        if type(place.before) is int and is_weak(place.get())
    }


def write_effects(outside: Outside, writer: ResultWriter) -> list[str]:
    """Lines that repeat the changes."""
    for node in _changed_arrays(outside):
        raise TraceError(
            f"the NumPy array {node.name} is changed in place, which would happen only while the "
            "function is compiled",
            "make it a Tensor or a Parameter, or pass it as an argument",
            node.location,
        )
    script, lines = outside.script, []
    refilled = _changed_containers(outside)
    for place in _changed_places(outside):
        if place.is_attribute or not (place.node.escaped and place.node in refilled):
            setter = "set_attribute" if place.is_attribute else "set_item"
            key, value = script.constant(place.key), writer.expression(place.get())
            lines.append(f"{setter}({place.node.variable}, {key}, {value})")
            keep_apart(outside, place.node)
    for node in refilled:
        keep_apart(outside, node)
        if node.is_argument:
            writer.keep_as_passed(node.items)
        if node.escaped:
            lines.append(
                f"refill({node.variable}, {writer.expression(values.contents(node.value))})"
            )
        else:
            added = writer.expression(node.value[len(node.items) :])
            lines.append(f"{node.variable}.extend({added})")
    return lines


def undo(outside: Outside) -> None:
    """Put everything back as it was before the trace."""
    refilled = _changed_containers(outside)
    for node in refilled:
        is_dict = isinstance(node.items, dict)
        values.refill(node.value, node.items if is_dict else _listed(node.items))
    for place in reversed([*outside.numbers.early.values(), *_places(outside)]):
        place.restore()
    for node in _changed_arrays(outside):
        node.value[...] = np.frombuffer(node.items, node.value.dtype).reshape(node.value.shape)
