"""Recognises the code that Python runs in the middle of a trace, and that is no part of it."""

import gc
import inspect
import threading
import weakref
from collections.abc import Container, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_FINALIZE = weakref.finalize.__call__.__code__
_collecting: set[int] = set()
"""The thread in which the garbage collector is running finalizers."""


@contextmanager
def noting_collections() -> Iterator[None]:
    """Within this, `is_interruption` knows when the collector is at work."""

    def note(phase: str, _: object) -> None:
        (_collecting.add if phase == "start" else _collecting.discard)(threading.get_ident())

    gc.callbacks.append(note)
    try:
        yield
    finally:
        gc.callbacks.remove(note)
        _collecting.discard(threading.get_ident())


def is_interruption(frame: FrameType, reached: Container[int]) -> bool:
    """Whether a new frame is a finalizer, a callback or a signal handler.

    `reached` has the ids of the objects that the traced code has loaded, and so may have passed.
    """
    code = frame.f_code
    if threading.get_ident() in _collecting or code.co_name == "__del__" or code is _FINALIZE:
        return True
    earlier: Any = None
    for argument in _positional_arguments(frame):
        is_signal = type(earlier) is int and argument is frame.f_back
        is_collection = (
            type(earlier) is str and type(argument) is dict and "uncollectable" in argument
        )
        if is_signal or is_collection:
            return True
        is_weak = issubclass(type(argument), weakref.ref)
        if is_weak and id(argument) not in reached and weakref.ref.__call__(argument) is None:
            return True
        earlier = argument
    return False


def _positional_arguments(frame: FrameType) -> list[Any]:
    code, variables = frame.f_code, frame.f_locals
    arguments = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & inspect.CO_VARARGS:
        rest = variables.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        arguments += rest if type(rest) is tuple else ()
    return arguments
