"""Matches a checkpoint's entries to a Cell's Parameters, and copies all of them or none."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from lamina.core.parameter import Parameter
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError, ShapeError
from lamina.ir import Array, dtypes
from lamina.nn import Cell

# `moments.fc.weight` has the name and shape of `fc.weight` behind a prefix, but is no weight.
_OPTIMIZER_STATE = re.compile(
    r"(accum|accu_grads|(adam|lamb)_[mv]|mean_\w+|moment[12s]?|stat|vhat)\."
)
_MAX_PREFIX_PARTS = 32
_NAMES_SHOWN = 12


class NamedParameter(NamedTuple):
    """A Parameter, with its name in a checkpoint and its dotted path in the Cell."""

    name: str
    path: str
    parameter: Parameter


def named_parameters(net: Cell) -> list[NamedParameter]:
    """Each goes by its `name`. Those that share a name go by their paths, so that none is lost."""
    members = list(net.parameters_and_names())
    uses = Counter(parameter.name for _, parameter in members)
    return [
        NamedParameter(parameter.name if uses[parameter.name] == 1 else path, path, parameter)
        for path, parameter in members
    ]


def array_of(name: str, value: Any) -> Array:
    """The entry `name` as an array in the machine's byte order."""
    if isinstance(value, Tensor | np.ndarray | np.generic | int | float):
        array = np.asarray(value)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if array.dtype in dtypes.ALL:
            return array
    raise DTypeError(
        f"the checkpoint entry {name!r} is {getattr(value, 'dtype', type(value).__name__)}",
        "use a Tensor, a numeric array or a number of at most 64 bits",
    )


def load_param_into_net(
    net: Cell,
    parameter_dict: Mapping[str, Any],
    strict_load: bool = False,
    remove_redundancy: bool = False,
) -> tuple[list[str], list[str]]:
    """Copy entries into the Parameters of their names, in place. An error changes nothing.

    Returns the names of the Parameters that got no value, and of the entries that were not used.
    Unless `strict_load`, an entry may have a prefix, or another width of float or integer.
    """
    return fill(net, parameter_dict, strict_load, remove_redundancy)


def fill(
    net: Cell, entries: Mapping[str, Any], is_strict: bool, remove_redundancy: bool
) -> tuple[list[str], list[str]]:
    """The work of `load_param_into_net`. Warnings point at the caller's caller."""
    if not isinstance(net, Cell) or not isinstance(entries, Mapping):
        raise DTypeError(
            f"loading needs a Cell and a dict, got {type(net).__name__} and "
            + type(entries).__name__,
            "call load_param_into_net(net, load_checkpoint(file_name))",
        )
    if remove_redundancy:
        raise ArgumentError("remove_redundancy is not supported", "load a complete checkpoint")
    members = named_parameters(net)
    keys, notes = _match(members, entries, is_strict)
    updates, converted = [], []
    for name, _, parameter in members:
        if name in keys:
            array = array_of(keys[name], entries[keys[name]])
            updates.append((parameter, keys[name], array))
            if array.dtype != parameter.dtype:
                converted.append(f"{name} ({array.dtype} to {parameter.dtype})")
    _check_shapes(updates)
    for parameter, key, array in updates:
        _check_dtype(parameter, key, array, is_strict)
    missing = [each.name for each in members if each.name not in keys]
    if converted:
        notes.append(f"converted the dtype of {_listed(converted)}")
    if missing:
        notes.append(
            f"{len(missing)} of {len(members)} parameters are not in the checkpoint, and keep "
            f"their values: {_listed(missing)}"
        )
    for note in notes:  # Before any change, since a warning can be made an error.
        warnings.warn(note, stacklevel=3)
    for parameter, _, array in updates:
        parameter.set_data(array.reshape(parameter.shape).astype(parameter.dtype, copy=False))
    used = set(keys.values())
    return missing, [key for key in entries if key not in used]


def _match(
    members: list[NamedParameter], entries: Mapping[str, Any], is_strict: bool
) -> tuple[dict[str, str], list[str]]:
    """The entry's key for each Parameter's name, and what the user should know about the match."""
    keys = {each.name: each.name for each in members if each.name in entries}
    notes: list[str] = []
    if is_strict:
        return keys, notes
    # A Cell's Parameters are renamed when it is put into another, but their paths stay.
    unused = dict.fromkeys(key for key in entries if isinstance(key, str) and key not in keys)
    for name, path, _ in members:
        if name not in keys and path in unused:
            keys[name] = path
            del unused[path]
    names_by_prefix: dict[str, list[str]] = {}
    missing = {each.name for each in members} - keys.keys()
    for prefix, name in _splits(unused):
        if name in missing:
            names_by_prefix.setdefault(prefix, []).append(name)
    for prefix, names in sorted(names_by_prefix.items(), key=lambda item: -len(item[1])):
        found = [name for name in names if name not in keys and prefix + name in unused]
        for name in found:
            keys[name] = prefix + name
            del unused[prefix + name]
        if found:
            notes.append(f"removed the checkpoint's prefix {prefix!r} to load {_listed(found)}")
    return keys, notes


def _splits(keys: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each way to cut a key after a dot, unless the prefix marks an optimizer's state."""
    for key in keys:
        if _OPTIMIZER_STATE.match(key):
            continue
        prefix = ""
        for part in key.split(".", _MAX_PREFIX_PARTS)[:-1]:
            prefix += f"{part}."
            yield prefix, key[len(prefix) :]


def _check_shapes(updates: list[tuple[Parameter, str, Array]]) -> None:
    """Extra axes of length 1 at the end are dropped, as in MindSpore."""
    misfits = [
        f"{key} is {array.shape} in the checkpoint and {parameter.shape} in the network"
        for parameter, key, array in updates
        if array.shape != parameter.shape + (1,) * (array.ndim - parameter.ndim)
    ]
    if misfits:
        raise ShapeError(
            f"nothing was loaded, because shapes differ: {_listed(misfits)}",
            "build the network with the saved sizes, or leave these out with choice_func",
        )


def _check_dtype(parameter: Parameter, key: str, array: Array, is_strict: bool) -> None:
    if array.dtype == parameter.dtype:
        return
    problem = (
        f"nothing was loaded, because {key} is {array.dtype} in the checkpoint and "
        f"{parameter.dtype} in the network"
    )
    both = {array.dtype, parameter.dtype}
    if not (both <= dtypes.FLOATS or both <= dtypes.INTEGERS):
        raise DTypeError(problem, "convert the entry with astype")
    if is_strict:
        raise DTypeError(problem, "pass strict_load=False to convert it")
    with np.errstate(all="ignore"):
        cast = array.astype(parameter.dtype)
        is_lost = cast != array if both <= dtypes.INTEGERS else np.isinf(cast) & ~np.isinf(array)
    if is_lost.any():
        raise DTypeError(f"{problem}, which cannot hold its values", "use the wider dtype")


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _NAMES_SHOWN} more" if len(items) > _NAMES_SHOWN else ""
    return ", ".join(items[:_NAMES_SHOWN]) + more
