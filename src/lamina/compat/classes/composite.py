"""Functions chosen by the types of their arguments, and maps over nested tuples."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina.core.promotion import is_weak
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError, ShapeError
from lamina.transforms.control_flow import traceable

__all__ = ["HyperMap", "Map", "MultitypeFuncGraph"]

_Function = Callable[..., Any]
_KIND_NAMES = {"b": "Bool", "i": "Int", "u": "Int", "f": "Float"}
_CLASS_NAMES = {Tensor: "Tensor", tuple: "Tuple", list: "List", dict: "Dictionary", str: "String"}
_TYPE_NAMES = frozenset(
    {*_KIND_NAMES.values(), *_CLASS_NAMES.values(), "Number", "None", "Function", "mstype"}
    | {"RowTensor", "COOTensor", "CSRTensor", "MapTensor", "SparseTensor", "IndexedSlices"}
)


def _type_names(value: Any) -> tuple[str, ...]:
    """The names under which a value matches, the most exact first."""
    if is_weak(value) or isinstance(value, np.generic):
        dtype = value.dtype if isinstance(value, Tensor) else np.result_type(type(value))
        return _KIND_NAMES.get(dtype.kind, "Number"), "Number"
    for kind, name in _CLASS_NAMES.items():
        if isinstance(value, kind):
            return (name,)
    if isinstance(value, np.dtype):
        return ("mstype",)
    if value is None:
        return ("None",)
    return ("Function" if callable(value) else type(value).__name__,)


class MultitypeFuncGraph:
    """Several functions under one name. A call runs the first whose types fit its arguments."""

    def __init__(self, name: str, read_value: bool = False, doc_url: str = "") -> None:
        self.name = name
        self.entries: list[tuple[tuple[str, ...], _Function]] = []

    def register(self, *type_names: str) -> Callable[[_Function], _Function]:
        """A decorator for the function that takes these types, such as "Number" and "Tensor"."""
        for name in type_names:
            if name not in _TYPE_NAMES:
                raise ArgumentError(
                    f"{self.name} cannot register the type {name!r}",
                    f"use {', '.join(sorted(_TYPE_NAMES))}",
                )

        def add(function: _Function) -> _Function:
            self.entries.append((type_names, function))
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        return traceable(self._choose(args))(*args)

    def _choose(self, args: tuple[Any, ...]) -> _Function:
        if len(self.entries) == 1:  # MindSpore does not check this case, and programs rely on it.
            return self.entries[0][1]
        given = list(map(_type_names, args))
        for names, function in self.entries:
            if len(names) == len(given) and all(map(tuple.__contains__, given, names)):
                return function
        known = "; ".join(f"({', '.join(names)})" for names, _ in self.entries)
        raise DTypeError(
            f"{self.name} has no function for ({', '.join(names[0] for names in given)})",
            f"register one, or pass what is registered: {known or 'nothing so far'}",
        )


class Map:
    """Applies a function to the matching items of tuples or lists, and gives a tuple."""

    _enters_items = False

    def __init__(self, ops: _Function | None = None, reverse: bool = False) -> None:
        """Without `ops`, the function is the call's first argument."""
        self.ops, self.reverse = ops, reverse

    def __call__(self, *args: Any) -> Any:
        function, *sequences = args if self.ops is None else (self.ops, *args)
        apply = traceable(function)
        if self._enters_items:
            return _map_nested(apply, self.reverse, *sequences)
        return _map_items(apply, self.reverse, sequences)


class HyperMap(Map):
    """Like Map, but it enters nested tuples and lists, down to their leaves."""

    _enters_items = True


def _map_nested(function: _Function, reverse: bool, *values: Any) -> Any:
    if not values or not all(isinstance(each, tuple | list) for each in values):
        return function(*values)
    return _map_items(functools.partial(_map_nested, function, reverse), reverse, list(values))


def _map_items(function: _Function, reverse: bool, sequences: list[Any]) -> tuple[Any, ...]:
    lengths = list(map(len, sequences))
    if len(set(lengths)) != 1:
        raise ShapeError(f"a map needs sequences of one length, got the lengths {lengths}")
    order = -1 if reverse else 1
    return tuple(map(function, *[each[::order] for each in sequences]))[::order]
