"""What the two file formats have in common."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from lamina.errors import FileError
from lamina.ir import Array

Entries: TypeAlias = dict[str, Array | str]
Choice: TypeAlias = Callable[[str], bool]

_CONVERT = "save its arrays as safetensors with the program that wrote it; Lamina runs no pickle"
_DOWNLOAD = "download the file itself"
_SIGNATURES = {
    b"PK\x03\x04": ("a zip archive, such as a PyTorch or .npz file", _CONVERT),
    **{bytes([0x80, version]): ("a Python pickle", _CONVERT) for version in range(2, 6)},
    b"\x93NUMPY": ("a NumPy .npy file", "read it with numpy.load"),
    b"\x89HDF": ("an HDF5 file", "read it with h5py"),
    b"\x1f\x8b": ("compressed with gzip", "unpack it first"),
    b"version https://git-lfs": ("a Git LFS pointer", "run git lfs pull"),
    b"<!DOCTYPE": ("a web page", _DOWNLOAD),
    b"<!doctype": ("a web page", _DOWNLOAD),
    b"<html": ("a web page", _DOWNLOAD),
}


class Contents(NamedTuple):
    """The chosen entries of a file."""

    entries: Entries
    has_checksum: bool


def damaged(path: Path, cause: str) -> FileError:
    """The error for a file that breaks its format's rules."""
    return FileError(path, f"is damaged: {cause}", "copy it again, or use an earlier checkpoint")


def check_checksum(path: Path, stored: str, computed: int) -> None:
    """Refuse a file whose contents do not give the CRC that it holds, in decimal."""
    if stored != str(computed):
        raise damaged(path, f"its CRC checksum is {stored[:30]}, but its contents give {computed}")


def bytes_of(array: Array) -> Array:
    """The elements in C order as bytes, without a copy if they already lie so."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def check_booleans(path: Path, name: str, array: Array) -> None:
    """Compiled code relies on a bool being 0 or 1."""
    if array.dtype == np.bool_ and bytes_of(array).max(initial=0) > 1:
        raise damaged(path, f"the bool tensor {name!r} holds values other than 0 and 1")


def check_kind(path: Path, format: str) -> None:
    """Refuse a file whose first bytes show that it is something other than `format`."""
    with path.open("rb") as file:
        head = file.read(32)
    if not head:
        raise FileError(path, "is empty", "copy it again, or use an earlier checkpoint")
    # A safetensors file starts with the 64-bit length of its JSON header, which is under 4 GiB.
    if head[4:9] == b"\0\0\0\0{":
        if format != "safetensors":
            raise FileError(
                path,
                "is a safetensors file, not a .ckpt",
                'rename it, or pass format="safetensors"',
            )
        return
    for signature, (kind, fix) in _SIGNATURES.items():
        if head.startswith(signature):
            raise FileError(path, f"is {kind}, not a {format} checkpoint", fix)
    if format == "safetensors" and head.startswith(b"\n"):
        raise FileError(
            path, "looks like a .ckpt, not a safetensors file", 'rename it, or pass format="ckpt"'
        )
