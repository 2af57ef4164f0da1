"""Checkpoints as safetensors, with MindSpore's checksum in the metadata."""

import zlib
from pathlib import Path

import numpy as np

from lamina.errors import DTypeError, FileError
from lamina.formats.checkpoint.entries import (
    Choice,
    Contents,
    Entries,
    bytes_of,
    check_booleans,
    check_checksum,
    damaged,
)
from lamina.ir import Array, dtypes

_CRC_KEY = "crc_num"
_TEXT_PREFIX = "text:"
"""The format has no string tensors, so a text is kept in the metadata under this prefix."""
_TYPES = {"BOOL", "BF16", "F16", "F32", "F64", "C64"} | {
    f"{kind}{bits}" for kind in "IU" for bits in (8, 16, 32, 64)
}
_ZERO_BLOCK_BYTES = 2**20
_MAX_ZEROS = 2**30


def write(path: Path, entries: Entries, with_checksum: bool) -> None:
    """Write the entries."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays, metadata, crc = {}, {"format": "ms"}, 0
    for name, value in sorted(entries.items()):
        if isinstance(value, str):
            metadata[_TEXT_PREFIX + name] = value
            continue
        if value.dtype == dtypes.COMPLEX128 or name == "__metadata__":
            raise DTypeError(f"safetensors cannot hold {name!r} ({value.dtype})", "save a .ckpt")
        arrays[name] = np.asarray(value, order="C")
        if with_checksum:
            crc = _extend_crc(crc, name, value)
    if with_checksum:
        metadata[_CRC_KEY] = str(crc)
    path.touch()
    usual_mode = path.stat().st_mode  # The library would leave the file to its owner alone.
    try:
        save_file(arrays, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from None
    path.chmod(usual_mode)


def read(path: Path, is_chosen: Choice) -> Contents:
    """Read the chosen entries. A checksum, if there is one, is checked over all tensors."""
    from safetensors import SafetensorError

    try:
        return _read(path, is_chosen)
    except SafetensorError as error:
        raise damaged(path, f"it is truncated or not safetensors ({error})") from None


def _read(path: Path, is_chosen: Choice) -> Contents:
    from safetensors import safe_open

    entries: Entries = {}
    with safe_open(path, framework="numpy") as file:
        metadata, crc = file.metadata() or {}, 0
        has_checksum = _CRC_KEY in metadata
        for name in sorted(file.keys()):
            is_kept = is_chosen(name)
            if not (is_kept or has_checksum):
                continue
            # MindSpore stores 4-bit integers as bytes, and says so in the metadata.
            is_packed = is_kept and metadata.get(name) == "Int4"
            type_name = "Int4" if is_packed else file.get_slice(name).get_dtype()
            if type_name not in _TYPES:
                raise FileError(
                    path,
                    f"holds {name!r} with the type {type_name}, which is not supported",
                    "leave that entry out with choice_func",
                )
            try:
                array = file.get_tensor(name)
            except ValueError as error:
                raise damaged(path, f"{name!r} has an impossible shape ({error})") from None
            check_booleans(path, name, array)
            if has_checksum:
                crc = _extend_crc(crc, name, array)
            if is_kept:
                entries[name] = array
    if has_checksum:
        check_checksum(path, metadata[_CRC_KEY], crc)
    for key, text in sorted(metadata.items()):
        if key.startswith(_TEXT_PREFIX) and is_chosen(name := key.removeprefix(_TEXT_PREFIX)):
            entries.setdefault(name, text)
    return Contents(entries, has_checksum)


def _extend_crc(crc: int, name: str, array: Array) -> int:
    crc = zlib.crc32(name.encode(), crc)
    if array.shape or array.dtype not in dtypes.INTEGERS or not 0 <= int(array) <= _MAX_ZEROS:
        return zlib.crc32(bytes_of(array).data, crc)
    # MindSpore sums up `bytes(array)`, which for an integer scalar is that many zero bytes.
    for start in range(0, int(array), _ZERO_BLOCK_BYTES):
        crc = zlib.crc32(bytes(min(_ZERO_BLOCK_BYTES, int(array) - start)), crc)
    return crc
