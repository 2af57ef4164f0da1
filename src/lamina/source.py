"""Places in the user's program, and how to tell the user's code from ours and Python's."""

import linecache
import os
import sys
import warnings
from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

_PACKAGE = os.path.dirname(__file__) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep
_INSTALLED = os.path.dirname(os.path.dirname(np.__file__)) + os.sep
_DEPENDENCIES = tuple(
    _INSTALLED + name + os.sep
    for name in ("numpy", "optree", "ml_dtypes", "opt_einsum", "llvmlite")
)
_LAYERS = tuple(os.path.join(_PACKAGE, *path, "") for path in (["nn"], ["compat", "classes"]))
_MOST_CALLS_SHOWN = 8
BLOCK = "<block>"
"""Ends the qualified name of a part of a function, such as a branch, that the rewrite cut out."""


class Author(Enum):
    """Whose code something is."""

    USER = "user"
    LAYERS = "layers"
    """Layers and class-style operators: ours, but they read attributes as the user's code does."""
    LAMINA = "lamina"
    LIBRARY = "library"
    """Python's own, or that of a package that Lamina is built on."""


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    def quote(self) -> str:
        """The place and its text, laid out as in a traceback."""
        place, text = f'  File "{self.file}", line {self.line}', self.text().strip()
        return f"{place}\n    {text}" if text else place

    def text(self) -> str:
        """The line, or nothing if it cannot be read."""
        return linecache.getline(self.file, self.line)

    def warn(self, message: str, category: type[Warning] = UserWarning) -> None:
        """Give a warning that points here."""
        warnings.warn_explicit(message, category, self.file, self.line)


class FileLocation(Location):
    """A place that a model file names. It may name any path, so that is never opened."""

    __slots__ = ()

    def text(self) -> str:
        return ""

    def warn(self, message: str, category: type[Warning] = UserWarning) -> None:
        # Python shows the line of a warning too, unless the name is in angle brackets.
        warnings.warn_explicit(message, category, f"<{self.file}>", self.line)


class Call(NamedTuple):
    """One frame of the user's call stack."""

    location: Location
    code: CodeType
    offset: int

    def span(self) -> tuple[int | None, int | None, int | None, int | None]:
        """First line, last line, first column and end column, in bytes, of what was running."""
        return next(islice(self.code.co_positions(), self.offset // 2, None), (None,) * 4)

    def quote(self) -> str:
        """The place and its text, with carets under what was running."""
        place = f'  File "{self.location.file}", line {self.location.line}, in {self.code.co_name}'
        text = linecache.getline(*self.location).rstrip()
        if not text:
            return place
        first, last, start, end = self.span()
        if first != self.location.line or start is None:
            return f"{place}\n    {text.strip()}"
        before = text.encode()[:start].decode(errors="ignore")
        marked = text.encode()[start : end if last == first else None].decode(errors="ignore")
        return f"{place}\n    {text.strip()}\n    {' ' * len(before.lstrip())}{'^' * len(marked)}"


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


@lru_cache(maxsize=4096)
def author_of_file(file: str) -> Author:
    """Whose code a file holds."""
    if file.startswith(_PACKAGE + "demo" + os.sep):  # A user's program in all but its place.
        return Author.USER
    if file.startswith(_LAYERS):
        return Author.LAYERS
    if file.startswith((_PACKAGE, "<lamina")):
        return Author.LAMINA
    is_standard = file.startswith((_STANDARD, "<frozen ")) and not _is_installed(file)
    return Author.LIBRARY if is_standard or file.startswith(_DEPENDENCIES) else Author.USER


def _author_of_module(name: Any) -> Author:
    if name == "__main__":  # Under `python -m cProfile script.py`, that module is cProfile.
        return Author.USER
    module = sys.modules.get(name)
    file = getattr(module, "__file__", None)
    if isinstance(file, str):
        return author_of_file(file)
    is_built_in = name in sys.builtin_module_names or str(name).startswith("namedtuple_")
    return Author.LIBRARY if is_built_in else Author.USER


def author_of_frame(frame: FrameType) -> Author:
    """Whose code a frame runs. The generated methods of a dataclass belong to its module."""
    file = frame.f_code.co_filename
    if file == "<string>":
        return _author_of_module(frame.f_globals.get("__name__"))
    return author_of_file(file)


def is_ours(frame: FrameType) -> bool:
    """Whether a frame runs Lamina's own code."""
    return author_of_frame(frame) in (Author.LAMINA, Author.LAYERS)


def author_of_object(value: Any) -> Author:
    """Whose module, class or function it is."""
    if isinstance(value, FunctionType):
        return author_of_file(value.__code__.co_filename)
    if isinstance(value, ModuleType):
        return _author_of_module(value.__name__)
    module = getattr(value, "__module__", None) or "builtins"
    # Classes that `exec` makes without a module name claim to be built in.
    is_written_in_python = isinstance(value, type) and type(vars(value).get("__module__")) is str
    return (
        Author.USER if module == "builtins" and is_written_in_python else _author_of_module(module)
    )


def is_block(code: CodeType) -> bool:
    """Whether code is part of the function that calls it."""
    return code.co_qualname.endswith(BLOCK)


def frames() -> Iterator[FrameType]:
    """This thread's frames, from the caller outward."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def user_location() -> Location | None:
    """The innermost line of the user's that is being executed."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if author_of_frame(frame) is Author.USER:
            return Location(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def call_of(frame: FrameType) -> Call:
    """What a frame is running now."""
    return Call(Location(frame.f_code.co_filename, frame.f_lineno), frame.f_code, frame.f_lasti)


def user_stack() -> list[Call]:
    """The user's innermost calls, outermost first, without the tool that started the program."""
    calls: list[Call] = []
    in_block = False
    for frame in frames():
        if author_of_frame(frame) is not Author.USER:
            continue
        is_shown, in_block = not in_block, is_block(frame.f_code)
        if not is_shown:
            continue
        is_tool = _is_installed(frame.f_code.co_filename)
        if calls and is_tool and not _is_installed(calls[-1].location.file):
            break
        calls.append(call_of(frame))
        if len(calls) == _MOST_CALLS_SHOWN:
            break
    return calls[::-1]
