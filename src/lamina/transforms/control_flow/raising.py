"""Turns an exception that was met while tracing into one that is raised when its path is taken."""

import dis
from collections.abc import Iterator
from types import TracebackType
from typing import Any, NoReturn

from lamina import primitives
from lamina.core.dispatch import bind_all, tracing
from lamina.core.storage import read
from lamina.errors import TraceError
from lamina.ir import Array
from lamina.source import Location, is_block, is_ours, user_location
from lamina.transforms.control_flow.closing import share_captures
from lamina.transforms.control_flow.flags import Flag
from lamina.transforms.control_flow.session import Handler, session
from lamina.transforms.control_flow.text import Template, on_host, template
from lamina.transforms.staging import StagingTrace


def raise_at_run_time(error: BaseException) -> None:
    """Stage an op that raises `error`, with the run's values in place of traced ones."""
    handler = handler_of(error)
    if handler is not None:
        raise _cannot_catch(error, handler)
    fill, raws = template((error.args, vars(error)))
    error = as_python_raises(error)
    kind: Any = type(error)
    traceback = error.__traceback__

    def throw(arrays: Iterator[Array]) -> NoReturn:
        if not raws:
            raise error.with_traceback(traceback)
        complete = kind.__new__(kind)
        with tracing(None):
            complete.args, complete.__dict__ = fill(arrays)
        raise complete.with_traceback(traceback) from error.__cause__

    on_host(Template(throw, raws))


def raise_if(flag: Flag, error: BaseException) -> None:
    """Raise `error` now or at run time, if the flag is set."""
    if isinstance(flag, bool):
        if flag:
            raise error
        return
    traces = StagingTrace(), StagingTrace()
    with tracing(traces[0]):
        raise_at_run_time(error)
    regions = tuple(trace.finish([]) for trace in traces)
    bind_all(primitives.cond, read(flag), *share_captures(traces), regions=regions)


def handler_of(error: BaseException) -> Handler | None:
    """The innermost running `try` statement that would catch `error`."""
    return next((each for each in session.handlers[::-1] if isinstance(error, each.kinds())), None)


def _cannot_catch(error: BaseException, handler: Handler) -> TraceError:
    place = f"\n{handler.location.quote()}\n" if handler.location else " "
    return TraceError(
        f"whether {type(error).__name__} is raised depends on a tensor's value, and compiled code "
        f"can catch that only from a statement of the function that holds the try statement:{place}"
        "It is raised here:",
        "test the condition with `if` before the call, or move the try statement next to the raise",
        raised_at(error) or user_location(),
    )


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def raised_at(error: BaseException) -> Location | None:
    """The innermost of the user's lines that an exception has passed."""
    entry = next((each for each in _entries(error)[::-1] if not is_ours(each.tb_frame)), None)
    return Location(entry.tb_frame.f_code.co_filename, entry.tb_lineno) if entry else None


def is_deliberate(error: BaseException) -> bool:
    """Whether it comes from one of the user's own `raise` or `assert` statements."""
    return any(
        dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
        and not is_ours(last.tb_frame)
        for last in _entries(error)[-1:]
    )


def unbound_local(name: str) -> UnboundLocalError:
    return UnboundLocalError(
        f"cannot access local variable '{name}' where it is not associated with a value"
    )


def as_python_raises(error: Any) -> Any:
    """The exception as the function would have raised it, had it not been cut into blocks."""
    kept: list[TracebackType] = []
    for entry in _entries(error):
        if _is_block(entry):
            while kept and is_ours(kept[-1].tb_frame):
                kept.pop()
            kept = kept[:-1]
        kept.append(entry)
    in_block = bool(kept) and _is_block(kept[-1])
    if type(error) is NameError and in_block and "free variable" in str(error):
        error = unbound_local(str(error).split("'")[1])
    traceback = None
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(traceback)


def _is_block(entry: TracebackType) -> bool:
    return is_block(entry.tb_frame.f_code)
