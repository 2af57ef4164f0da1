"""`save_checkpoint` and `load_checkpoint`."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lamina.core.parameter import Parameter
from lamina.errors import ArgumentError, DTypeError, FileError
from lamina.files import PathLike, reading, replacing
from lamina.formats.checkpoint import ckpt, safetensors_file
from lamina.formats.checkpoint.entries import Choice, Entries, check_kind
from lamina.formats.checkpoint.matching import array_of, fill, named_parameters
from lamina.ir import Array
from lamina.nn import Cell

_WRITERS = {"ckpt": ckpt.write, "safetensors": safetensors_file.write}
_READERS = {"ckpt": ckpt.read, "safetensors": safetensors_file.read}


def save_checkpoint(
    save_obj: Cell | Sequence[Any] | Mapping[str, Any],
    ckpt_file_name: PathLike,
    integrated_save: bool = True,
    async_save: bool | str = False,
    append_dict: Mapping[str, Any] | None = None,
    enc_key: bytes | None = None,
    enc_mode: str = "AES-GCM",
    choice_func: Choice | None = None,
    crc_check: bool = False,
    format: str | None = None,
) -> None:
    """Save a Cell, a dict, or a list of Parameters or of `{"name": ..., "data": ...}`.

    `format` is "ckpt" or "safetensors", by default as the name ends; a missing ending is added.
    The file is complete on return, even with `async_save`, and replaces an older one atomically.
    """
    _refuse_encryption("enc_key", enc_key)
    format = _format_of(ckpt_file_name, format)
    path = os.fspath(ckpt_file_name)
    if os.path.isdir(path):
        raise FileError(path, "is a folder", "give the name of a file in it")
    if not isinstance(append_dict, Mapping | None):
        raise DTypeError(f"append_dict must be a dict, got {type(append_dict).__name__}")
    chosen = [pair for pair in _pairs(save_obj) if choice_func is None or choice_func(pair[0])]
    entries: Entries = {}
    for name, value in [*chosen, *(append_dict or {}).items()]:
        if not isinstance(name, str):
            raise DTypeError(f"a name in a checkpoint must be a string, got {name!r}")
        if name in entries:
            raise ArgumentError(f"two values to save are both named {name!r}", "rename one")
        entries[name] = _stored(name, value)
    if not entries:
        raise ArgumentError(
            "save_checkpoint has nothing to save", "check that choice_func accepts some Parameter"
        )
    with replacing(path if path.lower().endswith(f".{format}") else f"{path}.{format}") as partial:
        _WRITERS[format](partial, entries, crc_check)


def _pairs(save_obj: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(save_obj, Cell):
        yield from ((each.name, each.parameter) for each in named_parameters(save_obj))
    elif isinstance(save_obj, Mapping):
        yield from save_obj.items()
    elif isinstance(save_obj, list | tuple):
        yield from (_pair(position, item) for position, item in enumerate(save_obj))
    else:
        raise DTypeError(
            f"save_checkpoint needs a Cell, a list or a dict, got {type(save_obj).__name__}",
            "call save_checkpoint(net, file_name)",
        )


def _pair(position: int, item: Any) -> tuple[Any, Any]:
    if isinstance(item, Parameter):
        return item.name, item
    if isinstance(item, Mapping) and "name" in item and "data" in item:
        return item["name"], item["data"]
    raise DTypeError(
        f"item {position} of the list to save is a {type(item).__name__} without a name and data",
        'pass Parameters, or dicts like {"name": "weight", "data": tensor}',
    )


def _stored(name: str, value: Any) -> Array | str:
    if isinstance(value, str):
        return value
    if type(value) is float:
        return np.array(value, np.float32)
    return array_of(name, value)


def load_checkpoint(
    ckpt_file_name: PathLike,
    net: Cell | None = None,
    strict_load: bool = False,
    filter_prefix: str | Sequence[str] | None = None,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: str | Sequence[str] | None = None,
    choice_func: Choice | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: str | None = None,
) -> dict[str, Any]:
    """A file's Parameters and strings by name. With `net`, they are also loaded into that.

    An entry is kept if it has a `specify_prefix`, has no `filter_prefix` and passes `choice_func`.
    A checksum in the file is always checked; `crc_check` adds a warning if there is none.
    """
    _refuse_encryption("dec_key", dec_key)
    format = _format_of(ckpt_file_name, format)
    wanted = _prefixes("specify_prefix", specify_prefix) or ("",)
    unwanted = _prefixes("filter_prefix", filter_prefix)

    def is_chosen(name: str) -> bool:
        has_prefix = name.startswith(wanted) and not name.startswith(unwanted)
        return has_prefix and (choice_func is None or bool(choice_func(name)))

    with reading(ckpt_file_name) as path:
        check_kind(path, format)
        entries, has_checksum = _READERS[format](path, is_chosen)
    if not entries:
        raise FileError(
            path, "has no entry to load", "check specify_prefix, filter_prefix and choice_func"
        )
    if crc_check and not has_checksum:
        warnings.warn(f"{path} has no checksum to check: save it with crc_check=True", stacklevel=2)
    loaded: dict[str, Any] = {}
    for name in list(entries):
        value = entries.pop(name)  # Each array is freed as soon as its Parameter has a copy.
        loaded[name] = value if isinstance(value, str) else Parameter(value, name)
    if net is not None:
        fill(net, loaded, strict_load, remove_redundancy)
    return loaded


def _refuse_encryption(argument: str, key: bytes | None) -> None:
    if key is not None:
        raise ArgumentError(
            f"encrypted checkpoints are not supported, but {argument} was given",
            "leave the key out, and encrypt or decrypt the file with another tool",
        )


def _format_of(path: PathLike, format: str | None) -> str:
    if not isinstance(path, str | os.PathLike):
        raise DTypeError(f"ckpt_file_name must be a path, got {type(path).__name__}")
    if format is None:
        return "safetensors" if Path(path).suffix.lower() == ".safetensors" else "ckpt"
    if format not in _READERS:
        raise ArgumentError(f'format must be "ckpt" or "safetensors", got {format!r}')
    return format


def _prefixes(argument: str, given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    prefixes = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not prefixes or not all(isinstance(each, str) and each for each in prefixes):
        raise ArgumentError(f"{argument} must be one or more non-empty strings, got {given!r}")
    return prefixes
