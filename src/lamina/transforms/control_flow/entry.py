"""How transforms call the user's code."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lamina.core.dispatch import state
from lamina.core.storage import Storage, read
from lamina.errors import LaminaError
from lamina.transforms import trees
from lamina.transforms.control_flow.conversion import convert
from lamina.transforms.control_flow.raising import (
    as_python_raises,
    has_written,
    is_deliberate,
    raise_at_run_time,
    shows_traced_values,
)
from lamina.transforms.control_flow.session import Ending, Unreachable, checking, pushed, session
from lamina.transforms.staging import StagingTrace, is_staging

_MAY_COME_FROM_TRACING = (LaminaError, TypeError, AttributeError, RecursionError)


def call_rewritten(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Call a function in its rewritten form, and make the checks that wait for its end."""
    try:
        with checking():
            result = convert(function)(*args, **kwargs)
    except Exception as error:
        if shows_traced_values(error) and not is_staging() and not session.checks:
            raise_at_run_time(error)
        python_error = as_python_raises(error)
        if python_error is error:
            raise
        raise python_error from None
    finally:
        if not session.checks:
            session.forget()
    if state.trace is not None and state.trace.stale:
        # The caller can still read its arguments.
        for leaf in trees.flatten((args, kwargs))[0]:
            if isinstance(leaf, Storage):
                read(leaf)
    return result


def call_program(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], ending: Ending
) -> Any:
    """The same for a whole program, whose exceptions may have to wait until it runs."""
    with pushed(session.endings, ending):
        return _call_deferring(function, args, kwargs)


def _call_deferring(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    trace = state.trace
    assert isinstance(trace, StagingTrace)
    try:
        return call_rewritten(function, args, kwargs)
    except Unreachable:
        return None
    except Exception as error:
        # What the function prints, raises or writes earlier has to come first.
        is_certain = is_deliberate(error) or not isinstance(error, _MAY_COME_FROM_TRACING)
        comes_later = is_certain and any(op.has_effect for op in trace.region.ops)
        comes_later |= is_deliberate(error) and has_written()
        if not (comes_later or shows_traced_values(error)):
            raise
        raise_at_run_time(error, keeps_writes=True)
        return None
