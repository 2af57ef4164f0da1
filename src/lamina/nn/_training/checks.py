"""Checks on the numbers that configure training."""

import math
from numbers import Integral, Real
from typing import Any

import numpy

from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError


def number(value: Any, name: str, least: float = 0, most: float = math.inf) -> float:
    """A finite number from `least` to `most`."""
    if isinstance(value, Tensor | numpy.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise DTypeError(f"{name} needs a number, got {value!r}")
    if not (least <= float(value) <= most and math.isfinite(value)):
        end = "on" if most == math.inf else f"to {most}"
        raise ArgumentError(f"{name} cannot be {value}", f"use a finite number from {least} {end}")
    return float(value)


def positive(value: Any, name: str) -> float:
    """A finite number above 0."""
    if number(value, name, -math.inf) <= 0:
        raise ArgumentError(f"{name} cannot be {value}", "use a number above 0")
    return float(value)


def fraction(value: Any, name: str) -> float:
    """A number from 0 up to and not including 1."""
    if not 0 <= number(value, name, -math.inf) < 1:
        raise ArgumentError(f"{name} cannot be {value}", "use a number from 0 on and below 1")
    return float(value)


def count(value: Any, name: str, least: int = 1) -> int:
    """An integer from `least` on."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise DTypeError(f"{name} needs an integer, got {value!r}")
    if int(value) < least:
        raise ArgumentError(f"{name} cannot be {value}", f"use an integer from {least} on")
    return int(value)


def choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """One of some strings."""
    if value not in choices:
        raise ArgumentError(f"{name} cannot be {value!r}", f"use {', '.join(map(repr, choices))}")
    return str(value)
