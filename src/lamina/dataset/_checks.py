"""Checks of the arguments that datasets and transforms take."""

import numbers
from typing import Any

from lamina.errors import ArgumentError, DTypeError


def whole(name: str, value: Any, least: int = 0) -> int:
    """`value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise DTypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < least:
        raise ArgumentError(f"{name} must be at least {least}, got {value}")
    return int(value)


def within(name: str, value: Any, low: float, high: float = float("inf")) -> float:
    """`value` as a float from `low` to `high`."""
    if not isinstance(value, numbers.Real):
        raise DTypeError(f"{name} must be a number, got {value!r}")
    if not low <= float(value) <= high:
        raise ArgumentError(f"{name} must be from {low} to {high}, got {value}")
    return float(value)


def interval(name: str, value: Any, low: float, high: float = float("inf")) -> tuple[float, float]:
    """`value` as an ordered pair of floats from `low` to `high`."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise DTypeError(f"{name} must be a pair (least, most), got {value!r}")
    least = within(name, value[0], low, high)
    return least, within(f"the end of {name}", value[1], least, high)


def names(argument: str, given: Any) -> tuple[str, ...]:
    """One column name, or a list of different ones, as a tuple."""
    listed = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not listed or not all(isinstance(each, str) and each for each in listed):
        raise DTypeError(f"{argument} must be a column name or a list of them, got {given!r}")
    if len(set(listed)) != len(listed):
        raise ArgumentError(
            f"{argument} would have two columns of one name: {list(listed)}", "rename one of them"
        )
    return listed


def callables(argument: str, given: Any) -> list[Any]:
    """One function or transform, or a list of them, as a list."""
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed:
        raise ArgumentError(f"{argument} is empty", "pass at least one function or transform")
    for each in listed:
        if not callable(each):
            raise DTypeError(f"{argument} must hold functions or transforms, got {each!r}")
        if isinstance(each, type) and each.__module__.startswith(__package__):
            raise DTypeError(
                f"{argument} holds the class {each.__name__}", f"pass {each.__name__}(...)"
            )
    return listed
