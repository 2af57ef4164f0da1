"""Python's own objects whose contents can change, yet are neither attributes nor entries."""

import gc
import weakref
from array import array
from collections.abc import Callable
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

import numpy as np

from lamina.transforms.jit.values import MISSING


def _mapping_behind(view: Any) -> Any:
    return gc.get_referents(view)[0]


_READERS: dict[type, Callable[[Any], Any]] = {
    MappingProxyType: _mapping_behind,
    type({}.keys()): _mapping_behind,
    type({}.values()): _mapping_behind,
    type({}.items()): _mapping_behind,
    bytearray: bytes,
    array: bytes,
    weakref.ref: lambda reference: reference(),
    weakref.WeakKeyDictionary: dict,
    weakref.WeakValueDictionary: dict,
    ContextVar: lambda variable: variable.get(MISSING),
}


def reader_of(value: Any) -> Callable[[Any], Any] | None:
    """The function that gives what such an object holds, in a form that can be guarded."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.ndarray.tolist
    return _READERS.get(type(value))
