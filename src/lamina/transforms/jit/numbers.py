"""Turns numbers in globals and attributes into inputs, once they have been seen to change.

For the length of the trace, a stand-in takes the number's place in the user's own object.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any

from lamina.core.weak import WEAK_DTYPES
from lamina.transforms.jit.places import Place, StandIn
from lamina.transforms.jit.script import Guard, Script
from lamina.transforms.jit.trace import FunctionTrace
from lamina.transforms.jit.values import describe

# Python's integers do not overflow. A product of two below this does not in 64 bits either.
_INTEGER_LIMIT = 2**31


def _identity(place: Place) -> tuple[int, bool, Any]:
    return id(place.node.value), place.is_attribute, place.key


class DynamicNumbers:
    """The stand-ins of one trace."""

    def __init__(self, script: Script, trace: FunctionTrace, names: Collection[str]) -> None:
        self.script, self.trace, self._names = script, trace, names
        self.late: list[Place] = []
        """Those first met inside a branch or loop, where a stand-in would count as a write."""
        self.early: dict[tuple[int, bool, Any], Place] = {}

    def install_early(self, places: Iterable[Place]) -> None:
        """Put stand-ins in place before the function starts."""
        for earlier in places:
            place = replace(earlier, stored_at=None)
            if place.get() is place.before:
                self._install(place)
                self.early[_identity(place)] = place

    def take(self, place: Place, expression: str) -> bool:
        """Make the place's number an input, if it is one to be. `expression` loads it."""
        number = place.before
        is_number = type(number) is float or (type(number) is int and abs(number) < _INTEGER_LIMIT)
        is_fixed = isinstance(place.node.value, tuple | set | MethodType | partial)
        if _identity(place) in self.early:
            early = self.early[_identity(place)]
            place.stand_in, place.is_own = early.stand_in, early.is_own
        elif not is_number or is_fixed or place.name not in self._names:
            return False
        elif self.trace.is_in_region():
            self.late.append(place)
        elif place.get() is number:
            self._install(place)
        if place.stand_in is None:
            return False
        variable = place.stand_in.variable
        condition = f"type({variable}) is {type(number).__name__}"
        if type(number) is int:
            condition += f" and abs({variable}) < {_INTEGER_LIMIT}"
        load = f"{variable} = {expression}"
        self.script.guards.append(Guard(place.name, load, condition, variable, describe(number)))
        return True

    def _install(self, place: Place) -> None:
        number, variable = place.before, self.script.variable()
        self.script.namespace[variable] = number  # In case no guard comes to load it.
        traced = self.trace.number(number, WEAK_DTYPES[type(number)], variable, place.name)
        place.stand_in = StandIn(number, traced, variable)
        place.put(place.stand_in)
