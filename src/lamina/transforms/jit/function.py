"""`jit`: a function that compiles itself."""

import functools
from collections.abc import Callable
from typing import Any, overload

from lamina.core.none_source import present_with_none
from lamina.errors import ArgumentError, DTypeError
from lamina.transforms.jit.dispatcher import Dispatcher
from lamina.transforms.jit.script import MISS

_Function = Callable[..., Any]


def check_callable(function: Any, name: str) -> None:
    """Refuse what cannot be compiled because it cannot be called."""
    if not callable(function):
        raise DTypeError(
            f"{name} needs a function or a Cell, got {type(function).__name__}",
            "pass the function itself, not the result of calling it",
        )


def check_target(target: str | None) -> None:
    """Refuse an unknown target now, and not at the first call."""
    if target is not None:
        from lamina.targets import find_target

        find_target(target)


@overload
def jit(function: _Function, *, target: str | None = None) -> _Function: ...
@overload
def jit(*, target: str | None = None) -> Callable[[_Function], _Function]: ...
def jit(function: _Function | None = None, *, target: str | None = None) -> _Function:
    """Compile a function, method or Cell at its first call, and again when that program is unfit.

    Tensors, arrays and floats are run-time values. Ints, bools, strings and None select a program.
    """
    if function is None:
        return functools.partial(jit, target=target)
    check_callable(function, "jit")
    check_target(target)
    dispatcher = Dispatcher(function, target)

    @functools.wraps(function, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        try:
            result = dispatcher.last(args, kwargs)
            return dispatcher.call(args, kwargs) if result is MISS else result
        except Exception as error:
            present_with_none(error)
            raise

    compiled._dispatcher = dispatcher  # type: ignore[attr-defined]
    return compiled


ms_function = jit


def recompile_reasons(function: Any) -> list[str]:
    """Why a compiled function or Cell was compiled again: one entry each time, the last 100."""
    if not hasattr(function, "_dispatcher"):
        raise ArgumentError(
            f"recompile_reasons needs a compiled function or a Cell, got {function!r}",
            "pass what lamina.jit returned",
        )
    return list(function._dispatcher.reasons) if function._dispatcher else []
