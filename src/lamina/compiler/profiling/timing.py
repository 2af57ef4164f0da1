"""Runs a program with a clock around each of its steps."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lamina.compiler.target import Target, Timing
from lamina.ir import Array, Function, Op

_FEWEST_CALLS, _MOST_CALLS = 4, 100


class TimedCall(NamedTuple):
    """One call of a program."""

    seconds: float
    timings: list[Timing]
    unrecorded: int
    """The runs of steps that came after the target's log was full."""


def time_calls(
    stages: Mapping[str, Function], arguments: Sequence[Array], target: Target, seconds: float
) -> tuple[TimedCall, dict[Op, float]]:
    """The fastest of the calls that fit in `seconds`, and the least that each of its steps took.

    On a shared machine every long call is interrupted somewhere, but not always in one step.
    """
    fastest = TimedCall(math.inf, [], 0)
    least: dict[tuple[Op, int], int] = {}
    for call in _calls(stages, arguments, target, seconds):
        fastest = min(fastest, call, key=lambda each: each.seconds)
        for key, nanoseconds in _totals(call).items():
            least[key] = min(least.get(key, nanoseconds), nanoseconds)
    return fastest, {op: least[op, runs] / 1e9 for op, runs in _totals(fastest)}


def _totals(call: TimedCall) -> dict[tuple[Op, int], int]:
    """Nanoseconds, by the step and its number of runs, which a call to Python could change."""
    spans: dict[Op, list[int]] = defaultdict(list)
    for op, start, end in call.timings:
        spans[op].append(end - start)
    return {(op, len(each)): sum(each) for op, each in spans.items()}


def _calls(
    stages: Mapping[str, Function], arguments: Sequence[Array], target: Target, seconds: float
) -> Iterator[TimedCall]:
    """Each starts from the arguments as they came."""
    executable, take_timings = target.build_timed(stages["planned"])
    updates = stages["graph"].updates  # By the planned stage, these are plain stores.
    given = [
        np.array(each, order="C", copy=True if at in updates else None)
        for at, each in enumerate(arguments)
    ]
    deadline = time.perf_counter() + seconds
    for number in range(_MOST_CALLS):
        if number >= _FEWEST_CALLS and time.perf_counter() > deadline:
            return
        for at in updates:
            np.copyto(given[at], arguments[at])
        start = time.perf_counter()
        executable.run(*given)
        yield TimedCall(time.perf_counter() - start, *take_timings())
