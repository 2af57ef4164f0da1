"""Places in the user's program."""

import linecache
import os
import sys
from types import FrameType
from typing import NamedTuple

_OUR_FILES = (os.path.dirname(__file__) + os.sep, "<lamina")


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    def quote(self) -> str:
        """The place and its text, laid out as in a traceback."""
        text = linecache.getline(self.file, self.line).strip()
        place = f'  File "{self.file}", line {self.line}'
        return f"{place}\n    {text}" if text else place


def is_ours(frame: FrameType) -> bool:
    """Whether a frame runs Lamina's own code."""
    return frame.f_code.co_filename.startswith(_OUR_FILES)


def user_location() -> Location | None:
    """The innermost line being executed outside Lamina."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_ours(frame):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno) if frame else None
