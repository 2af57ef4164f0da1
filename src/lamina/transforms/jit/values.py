"""What kind of thing a Python value is to a guard, and how guards compare and describe it."""

import dataclasses
import operator
from collections import deque
from collections.abc import Collection
from enum import Enum
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from lamina.core.storage import origin_of
from lamina.core.tensor import Tensor
from lamina.ir import Array
from lamina.source import Author, author_of_object

MISSING: Any = object()
"""The value of an attribute or entry that does not exist."""

_MOST_SEPARATE_ATOMS = 64
CONTAINERS = (tuple, list, dict, deque, set)
_PLAIN_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})


def is_atom(value: Any) -> bool:
    """Whether it is immutable, and guarded by its value."""
    if type(value) is slice:
        return all(map(is_atom, (value.start, value.stop, value.step)))
    return type(value) in _PLAIN_ATOMS or isinstance(value, np.generic | np.dtype)


def is_bulk(entries: Collection[Any]) -> bool:
    """Whether these are so many numbers or strings that they are guarded as one constant."""
    return len(entries) > _MOST_SEPARATE_ATOMS and all(map(is_atom, entries))


def is_record(value: Any) -> bool:
    """Whether it is no more than its fields, so that another with equal fields will do."""
    if isinstance(value, type):
        return False
    return type(value) in (SimpleNamespace, MethodType, partial) or dataclasses.is_dataclass(value)


def is_local_function(value: Any) -> bool:
    """Whether it is the user's lambda or inner function, which is made anew each time."""
    if type(value) is not FunctionType or author_of_object(value) is not Author.USER:
        return False
    code = value.__code__
    return "<" in code.co_qualname and "__class__" not in code.co_freevars


def same_atom(value: Any, atom: Any) -> bool:
    """Equality that tells 1 from True and 0.0 from -0.0, and holds for NaN."""
    if value is atom:
        return True
    if type(value) is not type(atom):
        return False
    if isinstance(atom, float | complex | np.generic | slice):
        return repr(value) == repr(atom)
    return bool(value == atom)


def same_items(items: Collection[Any], expected: tuple[Any, ...]) -> bool:
    """Whether `items` are the objects in `expected`, or equal atoms, in that order."""
    if len(items) != len(expected):
        return False
    return all(map(operator.is_, items, expected)) or all(map(_same, items, expected))


def _same(value: Any, expected: Any) -> bool:
    if type(expected) is tuple and type(value) is tuple:
        return same_items(value, expected)
    return value is expected or (is_atom(expected) and same_atom(value, expected))


def same_bytes(array: Array, expected: bytearray) -> bool:
    """Whether an array holds these bytes. A bytearray compares memory without copying it."""
    return expected.__eq__(array if array.flags.c_contiguous else array.tobytes()) is True


def instance_dict(value: Any) -> Any:
    """The mapping that holds an object's own attributes, found without running its code."""
    try:
        return _builtin_method(type(value), "__getattribute__")(value, "__dict__")
    except AttributeError:
        return {}


def class_attribute(kind: type, name: str) -> Any:
    """What a class or its bases define under `name`, with no descriptor run."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def stored_attribute(value: Any, name: str) -> Any:
    """An attribute as it is stored, with no descriptor or `__getattr__` run."""
    if isinstance(value, type):
        return class_attribute(value, name)
    found = instance_dict(value).get(name, MISSING)
    return class_attribute(type(value), name) if found is MISSING else found


def set_attribute(holder: Any, name: str, value: Any) -> None:
    """Store an attribute, or delete it for MISSING, with no `__setattr__` run a second time."""
    if value is MISSING:
        _builtin_method(type(holder), "__delattr__")(holder, name)
    else:
        _builtin_method(type(holder), "__setattr__")(holder, name, value)


def set_item(holder: Any, key: Any, value: Any) -> None:
    """Store an entry, or delete it for MISSING."""
    if value is MISSING:
        _builtin_method(type(holder), "__delitem__")(holder, key)
    else:
        _builtin_method(type(holder), "__setitem__")(holder, key, value)


def _builtin_method(kind: type, name: str) -> Any:
    methods = (vars(base).get(name) for base in kind.__mro__)
    return next(method for method in methods if isinstance(method, type(object.__init__)))


def contents(container: Any) -> Any:
    """A shallow copy, as a plain dict or tuple."""
    if isinstance(container, dict):
        return dict(container.items())
    return tuple(container)


def refill(container: Any, items: Any) -> None:
    """Make a mutable container hold `items`, as `contents` gives them."""
    container.clear()
    if isinstance(container, dict):
        for key, value in items.items():
            set_item(container, key, value)
    elif isinstance(container, set):
        container.update(items)
    else:
        container.extend(items)


def view_steps(tensor: Tensor | Array) -> list[Any]:
    """How a tensor derives from its root."""
    origin = origin_of(tensor) if isinstance(tensor, Tensor) else None
    return origin.steps() if origin else []


def describe(value: Any) -> str:
    """A few words on a value, for the reason of a recompilation."""
    if value is MISSING:
        return "missing"
    kind = type(value).__name__
    if isinstance(value, Tensor | np.ndarray):
        return f"{kind} {value.dtype} {value.shape}"
    if isinstance(value, type | FunctionType):
        return value.__qualname__
    if is_atom(value) or isinstance(value, Enum):
        return repr(value)[:40]
    if isinstance(value, CONTAINERS):
        return f"a {kind} of {len(value)}"
    return f"the {kind} at {id(value):#x}"
