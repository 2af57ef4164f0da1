"""The errors that Lamina raises. Each is also the built-in error that NumPy would raise."""

import functools
import sys
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any, TypeVar, cast

from lamina.source import Author, Location, author_of_frame, is_ours, user_stack

__all__ = [
    "ArgumentError",
    "DTypeError",
    "FileError",
    "LaminaError",
    "NonFiniteError",
    "OutOfRangeError",
    "RecompileWarning",
    "ShapeError",
    "TraceError",
    "VerificationError",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TRACEBACK: Any = vars(BaseException)["__traceback__"]


class ErrorSettings:
    """Set by `lamina.context.set_context`."""

    full_tracebacks = False


class LaminaError(Exception):
    """Says what arrived, what was needed, how to mend it, and at which of the user's lines."""

    def __init__(self, problem: str, fix: str = "", location: Location | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix
        self.cause = ""
        """Where the faulty value came from."""
        self.stack = user_stack()
        self.location = location or (self.stack[-1].location if self.stack else None)
        if sys.excepthook is sys.__excepthook__:
            sys.excepthook = _print_uncaught

    def __str__(self) -> str:
        places = [call.quote() for call in self.stack]
        if self.location and not (self.stack and self.stack[-1].location == self.location):
            places.append(self.location.quote())
        fix = f"Fix: {self.fix}" if self.fix else ""
        return "\n".join(part for part in (self.problem, *places, self.cause, fix) if part)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem,), {**vars(self), "stack": []}

    # Functions that run eagerly have no common exit at which to call `present`.
    @property
    def __traceback__(self) -> TracebackType | None:
        return _users_part(_TRACEBACK.__get__(self))

    @__traceback__.setter
    def __traceback__(self, traceback: TracebackType | None) -> None:
        _TRACEBACK.__set__(self, traceback)


def _entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def _users_part(traceback: TracebackType | None) -> TracebackType | None:
    if ErrorSettings.full_tracebacks:
        return traceback
    kept, is_called_by_us = [], False
    for entry in _entries(traceback):
        if author_of_frame(entry.tb_frame) is not Author.LIBRARY:
            is_called_by_us = is_ours(entry.tb_frame)
        if not is_called_by_us:
            kept.append(entry)
    result = None
    for entry in reversed(kept):
        result = TracebackType(result, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return result


def present(error: BaseException) -> None:
    """Take our frames out of an error's traceback, unless it is a fault of ours.

    Follow it with a bare `raise`, which adds no frame.
    """
    entries = list(_entries(_TRACEBACK.__get__(error)))
    authored = [each for each in entries if author_of_frame(each.tb_frame) is not Author.LIBRARY]
    if isinstance(error, LaminaError) or (authored and not is_ours(authored[-1].tb_frame)):
        error.__traceback__ = _users_part(entries[0])


def presented(function: _Function) -> _Function:
    """Decorates a public function, so that its errors show none of our frames."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            present(error)
            raise

    return cast(_Function, call)


def _print_uncaught(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    if isinstance(error, LaminaError):
        traceback = error.__traceback__ = _users_part(traceback)
    sys.__excepthook__(kind, error, traceback)


class ShapeError(LaminaError, ValueError):
    """Shapes or axes do not fit the operation."""


class DTypeError(LaminaError, TypeError):
    """A value has a type or dtype that the operation does not take."""


class ArgumentError(LaminaError, ValueError):
    """An option has a value that the function does not take."""


class OutOfRangeError(LaminaError, IndexError):
    """An index or an axis does not exist."""


class TraceError(LaminaError, TypeError):
    """The program does something that cannot be compiled or transformed faithfully."""


class VerificationError(LaminaError, RuntimeError):
    """The IR breaks one of its own rules."""


class NonFiniteError(LaminaError, FloatingPointError):
    """An op made a NaN or an infinity while `debug_nans` was set."""


class FileError(LaminaError, ValueError):
    """A file is missing, damaged or not what was expected. `problem` continues its name."""

    def __init__(
        self, path: object, problem: str = "", fix: str = "", location: Location | None = None
    ) -> None:
        super().__init__(f"{path} {problem}".rstrip(), fix, location)


class RecompileWarning(UserWarning):
    """A function keeps being compiled again."""
