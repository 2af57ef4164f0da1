"""MindSpore's `.ckpt`: one protobuf message, which is a list of named tensors.

The list is read and written one item at a time. So a file may pass protobuf's limit of 2 GiB a
message, and memory holds the weights and one item, not the weights and the whole file.
"""

import functools
import math
import os
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lamina.errors import FileError
from lamina.formats.checkpoint.entries import (
    Choice,
    Contents,
    Entries,
    bytes_of,
    check_booleans,
    check_checksum,
    damaged,
)
from lamina.formats.schema import build_messages
from lamina.ir import Array, Shape, dtypes

PIECE_BYTES = 64 * 2**20
"""A larger tensor is written as several items of one name."""

_SCHEMA = {
    "Checkpoint": "1 value* Value",
    "Value": "1 tag bytes; 2 tensor Tensor; 3 maptensor bytes",
    "Tensor": "1 dims* int64; 2 tensor_type bytes; 3 tensor_content bytes",
}
_ITEM_START = b"\n"  # The key of Checkpoint.value.
_MAX_ITEM_BYTES = 2**31 - 1
_MAX_RANK = 64
_CRC_MARK, _CRC_BYTES = b"crc_num", 10
_TEXT_TYPE, _TEXT_ENCODING = "str", "utf-32-le"
_TYPE_NAMES = {
    dtype: dtype.name.title().replace("Uint", "UInt").replace("Bfloat", "BFloat")
    for dtype in dtypes.ALL
}
_DTYPES = {name: dtype for dtype, name in _TYPE_NAMES.items()}


class _Piece(NamedTuple):
    name: str
    type_name: str
    dims: Shape
    content: bytes


@functools.cache
def _messages() -> dict[str, Any]:
    return build_messages("checkpoint", _SCHEMA)


def write(path: Path, entries: Entries, with_checksum: bool) -> None:
    """Write the entries in order."""
    crc = 0
    with path.open("wb") as file:
        for name, value in entries.items():
            for piece in _pieces_of(name, value):
                message = _messages()["Checkpoint"]()
                tensor = message.value.add(tag=name.encode()).tensor
                tensor.dims.extend(piece.dims)
                tensor.tensor_type, tensor.tensor_content = piece.type_name.encode(), piece.content
                encoded = message.SerializeToString()
                file.write(encoded)
                if with_checksum:
                    crc = zlib.crc32(encoded, crc)
        if with_checksum:
            file.write(_CRC_MARK + crc.to_bytes(_CRC_BYTES, "big"))


def _pieces_of(name: str, value: Array | str) -> Iterator[_Piece]:
    if isinstance(value, str):
        # MindSpore cannot read a text of no bytes. It pads an empty one with a NUL.
        yield _Piece(name, _TEXT_TYPE, (0,), (value or "\0").encode(_TEXT_ENCODING))
        return
    data = bytes_of(value)
    for start in range(0, max(data.size, 1), PIECE_BYTES):
        content = data[start : start + PIECE_BYTES].tobytes()
        yield _Piece(name, _TYPE_NAMES[value.dtype], value.shape, content)


def read(path: Path, is_chosen: Choice) -> Contents:
    """Read the chosen entries. A checksum, if there is one, is checked over all of them."""
    entries: Entries = {}
    with path.open("rb") as file:
        reader = _Reader(path, file)
        for name, pieces in groupby(iter(reader.next_piece, None), lambda piece: piece.name):
            if name in entries:
                raise damaged(path, f"it holds {name!r} twice")
            if is_chosen(name):
                entries[name] = _joined(path, list(pieces))
    return Contents(entries, reader.has_checksum)


class _Reader:
    """Takes items from a file, and never asks it for more bytes than it has."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.file = path, file
        self.size = os.fstat(file.fileno()).st_size
        self.item_start = 0
        self.has_checksum = False

    def read(self, count: int) -> bytes:
        missing = self.file.tell() + count - self.size
        if missing > 0:
            raise damaged(
                self.path,
                f"it is truncated; the entry at byte {self.item_start} needs {missing} more bytes",
            )
        if count > _MAX_ITEM_BYTES:
            raise damaged(self.path, f"the entry at byte {self.item_start} is over 2 GiB")
        return self.file.read(count)

    def next_piece(self) -> _Piece | None:
        from google.protobuf import message, proto

        self.item_start = self.file.tell()
        key = self.file.read(1)
        if key != _ITEM_START:
            self._finish(key + self.file.read(len(_CRC_MARK) + _CRC_BYTES))
            return None
        try:
            value = proto.parse_length_prefixed(_messages()["Value"], self)
            name, type_name = value.tag.decode(), value.tensor.tensor_type.decode()
        except (message.DecodeError, UnicodeDecodeError):
            raise self._unreadable() from None
        if value.HasField("tag") and value.HasField("maptensor"):
            return _Piece(name, "MapParameter", (), b"")
        if not (value.HasField("tag") and type_name and value.tensor.HasField("tensor_content")):
            raise self._unreadable()
        return _Piece(name, type_name, tuple(value.tensor.dims), value.tensor.tensor_content)

    def _unreadable(self) -> FileError:
        if self.item_start:
            return damaged(self.path, f"there is no valid entry at byte {self.item_start}")
        return FileError(
            self.path,
            "does not start as a .ckpt does: it is damaged, encrypted or another kind of file",
            "lamina.load reads model files; an encrypted checkpoint must be decrypted first",
        )

    def _finish(self, rest: bytes) -> None:
        """After the last item comes nothing, or the checksum."""
        if not rest:
            return
        if not self.item_start or not _CRC_MARK.startswith(rest[: len(_CRC_MARK)]):
            raise self._unreadable()
        if len(rest) != len(_CRC_MARK) + _CRC_BYTES:
            raise damaged(self.path, "its checksum is truncated, or is not its last part")
        self.file.seek(0)
        crc = 0
        for start in range(0, self.item_start, 2**20):
            crc = zlib.crc32(self.file.read(min(2**20, self.item_start - start)), crc)
        check_checksum(self.path, str(int.from_bytes(rest[len(_CRC_MARK) :], "big")), crc)
        self.has_checksum = True


def _joined(path: Path, pieces: list[_Piece]) -> Array | str:
    name, type_name, dims, _ = pieces[0]
    if any((piece.type_name, piece.dims) != (type_name, dims) for piece in pieces):
        raise damaged(path, f"the pieces of {name!r} differ in type or shape")
    content = b"".join(piece.content for piece in pieces)
    if type_name == _TEXT_TYPE:
        try:
            return content.decode(_TEXT_ENCODING).rstrip("\0")
        except UnicodeDecodeError:
            raise damaged(path, f"the text {name!r} is not UTF-32") from None
    if type_name not in _DTYPES:
        raise FileError(
            path,
            f"holds {name!r} with the type {type_name[:40]!r}, which is damaged or not supported",
            "leave that entry out with choice_func",
        )
    dtype = _DTYPES[type_name]
    shape = () if dims == (0,) and content else dims  # Older files mark a scalar so.
    is_possible = len(shape) <= _MAX_RANK and min(shape, default=0) >= 0
    if not is_possible or math.prod(filter(None, shape)) * dtype.itemsize >= 2**63:
        raise damaged(path, f"{name!r} has the impossible shape {shape[:_MAX_RANK]}")
    needed = math.prod(shape) * dtype.itemsize
    if len(content) != needed:
        raise damaged(
            path, f"{name!r} has {len(content)} bytes, but {dtype} {shape} takes {needed}"
        )
    array = np.frombuffer(content, dtype).reshape(shape)
    check_booleans(path, name, array)
    return array
