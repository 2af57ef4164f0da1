"""Reading and writing the user's files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from lamina.errors import FileError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """Report a failure to open, read or decode `path` as a FileError."""
    try:
        yield Path(path)
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror or error}") from None
    except UnicodeDecodeError as error:
        raise FileError(path, f"is not UTF-8 text (byte {error.start})") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A path to write to. When the block ends well, that file takes the place of `path` whole."""
    final = Path(path)
    partial = final.parent / f".lamina-{os.urandom(6).hex()}{final.suffix}"
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(path, f"cannot be written: {error.strerror or error}") from None
