"""Reads a protobuf file, and says what it is if it is not what its name claims."""

import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from lamina.errors import FileError
from lamina.files import reading
from lamina.formats.importing.limits import LARGEST_FILE, LimitError, ModelError

ONNX, MINDIR, AIR = "an ONNX model", "a MindIR model", "an AIR model"

# AES-GCM, AES-CBC and SM4-CBC.
_CIPHER_MARKS = tuple(mark.to_bytes(4, "little") for mark in range(0x7F3A5ED8, 0x7F3A5EDB))
_KINDS: dict[bytes | tuple[bytes, ...], tuple[str, str]] = {
    b"IMOD": ("a compiled .om model", "load the file that ATC made it from"),
    b"PK\x03\x04": ("a zip archive, such as a Lamina bundle", "name it for its own format"),
    b"version https://git-lfs": ("a Git LFS pointer", "fetch the file with git lfs pull"),
    b"graph {": ("a graph dump in protobuf's text format", "save the graph as a binary file"),
    _CIPHER_MARKS: ("an encrypted MindIR model", "export it again without enc_key"),
    # ONNX starts with a number, MindIR with its version, and Lamina's AIR with the graph.
    b"\x08": (ONNX, "rename it to end with .onnx"),
    (b"\x0a\x050.1.", b"\x0a\x031.1\x12"): (MINDIR, "rename it to end with .mindir"),
    b"\x3a": (AIR, "rename it to end with .air"),
}


def decoded(path: Path, kind: str, message: Any, is_whole: Callable[[Any], object]) -> Any:
    """The file as an instance of the class `message`. `kind` is ONNX, MINDIR or AIR."""
    fix = f"check that it is {kind}, and export or download it again"
    with reading(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError(path, "is not a regular file")
        if status.st_size > LARGEST_FILE:
            raise FileError(path, f"is larger than the 2 GiB that {kind} may have", fix)
        data = path.read_bytes()
    if not data:
        raise FileError(path, "is empty", fix)
    try:
        proto = message.FromString(data)
        if is_whole(proto):
            return proto
    except DecodeError:
        pass
    for start, (other, its_fix) in _KINDS.items():
        if other != kind and data.startswith(start):
            raise FileError(path, f"is not {kind}, but by its first bytes {other}", its_fix)
    raise FileError(path, f"is truncated, damaged, nested too deeply, or not {kind}", fix)


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """Give a reader's errors the name of the file."""
    try:
        yield
    except (ModelError, LimitError) as error:
        raise FileError(path, f"cannot be loaded: {error.problem}", error.fix) from None
