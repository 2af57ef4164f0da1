"""The process-wide mode, device and debugging switches."""

import os
import warnings
from collections.abc import Callable, Collection
from dataclasses import asdict
from typing import Any

from lamina.core import context as _settings
from lamina.core.context import GRAPH_MODE, PYNATIVE_MODE
from lamina.errors import ArgumentError, ErrorSettings

__all__ = ["GRAPH_MODE", "PYNATIVE_MODE", "get_context", "set_context"]

_warned_devices: set[str] = set()


def _one_of(choices: Collection[Any], names: str) -> Callable[[str, Any], Any]:
    def check(name: str, value: Any) -> Any:
        if not any(type(value) is type(choice) and value == choice for choice in choices):
            raise ArgumentError(f"{name} cannot be {value!r}", f"use {names}")
        return value

    return check


def _path(name: str, value: Any) -> str | None:
    if value is not None and not isinstance(value, str | os.PathLike):
        raise ArgumentError(f"{name} cannot be {value!r}", "use a file's path, or None")
    return None if value is None else os.fspath(value)


_switch = _one_of((False, True), "True or False")
_CHECKS = {
    "mode": _one_of((GRAPH_MODE, PYNATIVE_MODE), "context.GRAPH_MODE or context.PYNATIVE_MODE"),
    "device_target": _one_of(_settings.TARGET_OF_DEVICE, '"CPU", "GPU" or "Ascend"'),
    "debug_nans": _switch,
    "failed_graph_path": _path,
    "full_tracebacks": _switch,
}


def _unknown(name: str) -> ArgumentError:
    return ArgumentError(f"the context has no setting {name!r}", f"use {', '.join(_CHECKS)}")


def set_context(**settings: Any) -> None:
    """Change settings for the whole process. If one is refused, none changes.

    `mode`: in GRAPH_MODE, Cells and gradients compile themselves; the default is PYNATIVE_MODE.
    `device_target`: "CPU", "GPU" or "Ascend".
    `debug_nans`: stop at the first op that makes a NaN or an infinity.
    `failed_graph_path`: a file for the partial graph of a trace that fails.
    `full_tracebacks`: keep Lamina's own frames in tracebacks.
    """
    for name in settings.keys() - _CHECKS.keys():
        raise _unknown(name)
    checked = {name: _CHECKS[name](name, value) for name, value in settings.items()}
    device = checked.get("device_target", "CPU")
    if device != "CPU" and device not in _warned_devices:
        _warned_devices.add(device)
        warnings.warn(
            f"this build of Lamina has no {device} target, so programs for it run on the CPU",
            stacklevel=2,
        )
    ErrorSettings.full_tracebacks = checked.pop("full_tracebacks", ErrorSettings.full_tracebacks)
    vars(_settings.current).update(checked)


def get_context(attr_key: str) -> Any:
    """The value of one of `set_context`'s settings."""
    settings = {**asdict(_settings.current), "full_tracebacks": ErrorSettings.full_tracebacks}
    if attr_key not in settings:
        raise _unknown(attr_key)
    return settings[attr_key]
