"""A disk cache of byte strings, shared by all of one user's processes.

An entry is a checksum of its key and content, then the content. Whatever goes wrong with an entry
or the folder is a miss: the cache never raises and never returns other bytes than were stored.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lamina import settings
from lamina._version import __version__

SIZE_LIMIT = 512 * 2**20
"""Bytes on disk. Between two sweeps the folder grows by a sixteenth of this, on average."""

_CHECKSUM_BYTES = 32
_DISK_BLOCK_BYTES = 4096
_SUFFIX = ".entry"


def key_for(*parts: str) -> str:
    """The key of whatever is determined by `parts` and Lamina's version."""
    digest = hashlib.sha256()
    for part in (__version__, *parts):
        encoded = part.encode()
        digest.update(len(encoded).to_bytes(8, "little"))
        digest.update(encoded)
    return digest.hexdigest()


def fetch(key: str, build: Callable[[], bytes]) -> bytes:
    """The bytes stored under `key`, or else the result of `build`, which is then stored."""
    folder = _private_folder()
    if folder is None:
        return build()
    content = _read(folder, key)
    if content is None:
        content = build()
        with suppress(OSError):
            _write(folder, key, content)
    return content


def _private_folder() -> Path | None:
    if not settings.cache_enabled():
        return None
    folder = settings.cache_dir() / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    # Entries are run as machine code, so nobody else may have been able to write them.
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        return None
    return folder


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _read(folder: Path, key: str) -> bytes | None:
    path = folder / (key + _SUFFIX)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    content = entry[_CHECKSUM_BYTES:]
    if entry[:_CHECKSUM_BYTES] != _checksum(key, content):
        return None
    with suppress(OSError):
        os.utime(path)  # Eviction goes by the time of last use.
    return content


def _write(folder: Path, key: str, content: bytes) -> None:
    checksum = _checksum(key, content)
    # The suffix lets a sweep evict what a killed writer left behind.
    descriptor, partial = tempfile.mkstemp(suffix=_SUFFIX, prefix="partial-", dir=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(checksum + content)
        os.replace(partial, folder / (key + _SUFFIX))
    finally:
        Path(partial).unlink(missing_ok=True)
    # The checksum serves as a die, so that processes need no shared count of bytes written.
    if int.from_bytes(checksum) % (SIZE_LIMIT // 16) < len(content) + _DISK_BLOCK_BYTES:
        _sweep(folder)


def _sweep(folder: Path) -> None:
    """Keep the most recently used entries that fit in the limit."""
    entries = []
    for path in folder.glob("*" + _SUFFIX):
        with suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime_ns, max(status.st_size, _DISK_BLOCK_BYTES), path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > SIZE_LIMIT:
            path.unlink(missing_ok=True)
