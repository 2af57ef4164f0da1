"""Loops that are compiled as loops.

What a loop carries is found by tracing its body again with all that changed made an argument,
until a trace changes nothing more. That takes two traces as a rule.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lamina import primitives
from lamina.core.dispatch import Raw, bind_all, state, tracing
from lamina.core.promotion import to_raw
from lamina.errors import TraceError
from lamina.ir import TensorType
from lamina.transforms.control_flow.closing import share_captures
from lamina.transforms.control_flow.flags import Flag
from lamina.transforms.control_flow.heap import Snapshot
from lamina.transforms.control_flow.merging import Merge, is_older
from lamina.transforms.control_flow.paths import Path, Site, current_path, trace_path
from lamina.transforms.control_flow.session import CannotRollError, pushed, session
from lamina.transforms.staging import StagingTrace

# Each trace follows one more link of a chain such as `a, b, c = b, c, f(a)`.
_MAX_TRACES = 64
COUNTER = "the loop's counter"
Step = Callable[[Sequence[Raw]], Sequence[Raw]]


class _Body(NamedTuple):
    trace: StagingTrace
    merge: Merge
    snapshot: Snapshot


def while_loop(site: Site, goes_on: Callable[[], Flag], step: Callable[[], object]) -> None:
    """Run `step` for as long as `goes_on`, which only reads a flag that `step` has left."""

    def without_rows(_: Sequence[Raw]) -> Sequence[Raw]:
        step()
        return ()

    body, merge, snapshot = _trace_body(site, without_rows, [])
    test = StagingTrace()
    arguments = [test.argument(type) for type in merge.types]
    flag: list[Raw] = []

    def read_flag() -> None:
        merge.install(arguments)
        flag.append(to_raw(goes_on()))

    trace_path(site, snapshot, test, read_flag, session.facts)
    test.finish(flag)
    fixed = share_captures([test, body])
    regions = test.region, body.region
    merge.install(bind_all(primitives.while_loop, *merge.values(0), *fixed, regions=regions))


def scan(
    site: Site, step: Step, stacks: Sequence[Raw], length: int, reverse: bool = False
) -> list[Raw]:
    """Run `step` on each row of the stacks, and stack what it returns."""
    body, merge, _ = _trace_body(site, step, [TensorType(s.shape[1:], s.dtype) for s in stacks])
    carried = len(merge.types)
    results = bind_all(
        primitives.scan,
        *merge.values(0),
        *stacks,
        *share_captures([body]),
        regions=(body.region,),
        length=length,
        carried=carried,
        scanned=len(stacks),
        reverse=reverse,
    )
    merge.install(results[:carried])
    return results[carried:]


def _trace_body(site: Site, step: Step, rows: Sequence[TensorType]) -> _Body:
    site.is_loop = True
    snapshot, paths = site.snapshot(), [current_path(site)]
    if session.rolling and any(each.restore is None for each in snapshot.opaque):
        raise CannotRollError  # An iterator could not be wound back.
    merge = Merge(site, snapshot, paths)
    for _ in range(_MAX_TRACES):
        trace, stale = StagingTrace(), _stale_count()
        path, outputs = _trace_turn(site, _Body(trace, merge, snapshot), step, rows)
        paths = [*paths, path]
        earlier, merge = merge, Merge(site, snapshot, paths)
        if any(session.rolling) and _carries_python_numbers(merge):
            raise CannotRollError
        if merge.signature() == earlier.signature() and _stale_count() <= stale:
            with tracing(trace):
                trace.finish([*merge.values(len(paths) - 1), *outputs])
            return _Body(trace, merge, snapshot)
    raise TraceError(
        f"what this loop carries still changes its kind after {_MAX_TRACES} turns",
        "keep its state in tensors whose shapes and dtypes stay the same",
        site.location,
    )


def _trace_turn(
    site: Site, body: _Body, step: Step, rows: Sequence[TensorType]
) -> tuple[Path, list[Raw]]:
    trace, merge, snapshot = body
    line = f" at line {site.location.line}" if site.location else ""
    names = [each.name for each in merge.columns] + [""] * len(merge.types)
    carried = [
        trace.argument(type, f"{name or 'a value'}, which changes in the loop{line}")
        for type, name in zip(merge.types, names, strict=False)
    ]
    arguments = [trace.argument(type, f"an item of the loop{line}") for type in rows]
    outputs: list[Raw] = []

    def turn() -> None:
        merge.install(carried)
        outputs.extend(step(arguments))

    return trace_path(site, snapshot, trace, turn, session.facts), outputs


def _stale_count() -> int:
    """A tensor that a turn leaves unreadable may be read by the start of the next."""
    stale = state.trace.stale.values() if state.trace else ()
    return sum(is_older(root) for root, _ in stale)


def _carries_python_numbers(merge: Merge) -> bool:
    """Python could have used such a number as a shape or a key, after the loop."""
    return any(
        column.name not in ("", COUNTER) and isinstance(source.value, int | float)
        for column in merge.columns
        for source in column.sources
    )


def try_rolling(roll: Callable[[], object], exact: bool) -> TraceError | None:
    """Compile a loop that Python could run instead. If that fails, nothing has happened."""
    stale = state.trace.stale if state.trace else {}
    before = dict(stale)
    try:
        with pushed(session.rolling, exact):
            roll()
    except TraceError as error:
        stale.clear()
        stale.update(before)
        return error
    return None
