"""Sequential loops in a kernel: unrolled while that is cheap, else kept as loops."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from lamina.core.dispatch import state
from lamina.errors import TraceError
from lamina.transforms.control_flow.steps import Steps
from lamina.transforms.custom_op.positions import Index, Position, position
from lamina.transforms.custom_op.tiling import Span, Tiles
from lamina.transforms.custom_op.tracing import KernelTrace
from lamina.transforms.custom_op.windows import Window
from lamina.transforms.staging import StagingTrace

_Body: TypeAlias = Callable[[Any], None]
Roll: TypeAlias = Callable[[Steps], TraceError | None]
"""Traces all but the first of some steps as a loop, or says why it cannot."""

# Only an unrolled loop can be part of a tile. Each op costs a few milliseconds to compile.
_MOST_UNROLLED_OPS = 1200
_FEWEST_ROLLED_TURNS = 4


def first_turn(trace: KernelTrace, items: Span | Tiles, turn: _Body) -> tuple[int, bool]:
    """Run it, and tell how many ops it took and whether it holds tile loops."""
    current = state.trace
    assert isinstance(current, StagingTrace)
    ops, loops = len(current.region.ops), len(trace.numbers)
    turn(items.at([0]))
    return len(current.region.ops) - ops, len(trace.numbers) > loops


def other_turns(items: Span | Tiles, turn: _Body, roll: Roll, ops_per_turn: int) -> None:
    """Run the rest. The last is never rolled, since it may be clipped."""
    count = position(items.counts()[0])
    low, high = count.bounds()
    turns = (low + high) * (high - low + 1) // 2  # Each length would be traced by itself.
    is_long = turns * ops_per_turn > _MOST_UNROLLED_OPS
    if is_long and count >= _FEWEST_ROLLED_TURNS and _roll(items, count, roll):
        turn(items.at([count - 1]))
        return
    for number in range(1, int(count)):
        turn(items.at([number]))


class _Turn(Index):
    """The number of a turn in a rolled loop."""

    is_ragged = False
    """Whether tiles differ in how many turns they take."""


def _roll(items: Span | Tiles, count: Position, roll: Roll) -> bool:
    low, high = count.bounds()

    def item(number: Any, _: Any) -> Any:
        index = _Turn(range(1, high - 1), number, _cannot_roll, is_rolled=True)
        index.is_ragged = low != high
        found = Position(0, {index: 1}, clips=True)
        return items.inner_tile(found) if isinstance(items, Tiles) else items.at([found])

    return roll(Steps(high - 1 if low == high else (count - 1).plain(), item)) is None


def _cannot_roll(*_: Any) -> NoReturn:
    raise TraceError("the turns of this loop differ from each other")


def unrolled(window: Window) -> Window:
    """The window itself. If it moves with a rolled loop, that loop is unrolled after all."""
    if any(index.is_rolled for start in window.starts for index in start.factors):
        _cannot_roll()
    return window


def refuse_ragged(window: Window) -> None:
    """The same, only for a loop whose length depends on the tile."""
    if any(isinstance(i, _Turn) and i.is_ragged for start in window.starts for i in start.factors):
        _cannot_roll()
