"""Calls whose result or effect a compiled function would freeze at its first run."""

import datetime
import io
import os
import random
import sys
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from lamina.errors import TraceError

_RANDOM_FIX = "use lamina.numpy.random, which draws afresh on each call, or pass the numbers in"
_CLOCKS = [
    getattr(time, name + unit)
    for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time")
    for unit in ("", "_ns")
]
_FROZEN = {id(function) for function in (*_CLOCKS, time.sleep, input, open)}
_CALENDAR = ("now", "utcnow", "today")
_RANDOM_MODULES = ("random", "secrets", "uuid", "numpy.random")
_GENERATOR_NAMES = ("Random", "RandomState", "default_rng", "SeedSequence")
_QUEUE_MODULES = ("queue", "_queue", "multiprocessing.queues")
_PURE_IN_UUID = ("UUID", "uuid3", "uuid5")


def _frozen_draw(what: str) -> TraceError:
    return TraceError(
        f"{what} would run only while the function is compiled, and give the same numbers for ever",
        _RANDOM_FIX,
    )


def frozen_call(what: str) -> TraceError:
    """The error for an effect, or a look at the world, that only the first call would have."""
    return TraceError(
        f"{what} would run only while the function is compiled, not on each call",
        "do it outside, and pass values in or return them",
    )


def is_generator(value: Any) -> bool:
    """Whether it keeps the state of random numbers."""
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random and isinstance(value, numpy_random.Generator | numpy_random.RandomState):
        return True
    return isinstance(value, random.Random)


def check_attribute(holder: Any, name: str, label: str) -> None:
    """Refuse the attributes of an object from outside that are there to be called for an effect."""
    if is_generator(holder):
        raise _frozen_draw(f"{label}.{name}")
    if isinstance(holder, ModuleType) and holder.__name__ in _RANDOM_MODULES:
        makes_generator = name[0].isupper() and name != "SystemRandom"
        if not (makes_generator or name in (*_GENERATOR_NAMES, *_PURE_IN_UUID)):
            raise _frozen_draw(f"{holder.__name__}.{name}")
    is_calendar = isinstance(holder, type) and issubclass(holder, datetime.date)
    if is_calendar and name in _CALENDAR:
        raise frozen_call(f"{label}.{name}")
    if isinstance(holder, io.IOBase) and name.startswith(("read", "write")):
        raise frozen_call(f"{label}.{name}")
    if type(holder).__module__ in _QUEUE_MODULES and name.startswith(("get", "put")):
        raise frozen_call(f"{label}.{name}")


def check_use(value: Any, label: str | None) -> None:
    """Refuse to call or consume `value`. It has a `label` if it comes from outside."""
    if id(value) in _FROZEN:
        raise frozen_call(f"{value.__module__}.{value.__name__}()")
    if value is os.urandom:
        raise _frozen_draw("os.urandom()")
    if label is None:
        return
    if type(value).__name__.endswith("method") and is_generator(getattr(value, "__self__", None)):
        raise _frozen_draw(f"{label}()")
    if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
        raise frozen_call(f"taking items from the iterator {label}")


def check_call(known: list[Any]) -> None:
    """Refuse a generator without a seed. `known` ends with the callee and its arguments."""
    callee = known[-2] if len(known) > 1 and known[-1] is None else known[-1]
    is_code = isinstance(callee, type) or type(callee).__name__.endswith("method")
    if is_code and getattr(callee, "__name__", "") in _GENERATOR_NAMES:
        module = getattr(callee, "__module__", None) or ""
        if module.startswith(_RANDOM_MODULES):
            raise _frozen_draw(f"{callee.__name__}() without a seed")
