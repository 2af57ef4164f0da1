"""Takes containers and plain objects apart, and builds their like from other contents."""

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from lamina.core.tensor import Tensor
from lamina.source import Author, author_of_object


def is_users(value: Any) -> bool:
    """Whether a module, class or function is the user's, and not Lamina's or a library's."""
    return author_of_object(value) is Author.USER


class Form(NamedTuple):
    """A container without its contents."""

    kind: type
    keys: tuple[Any, ...]
    factory: Any = None
    """A defaultdict's."""

    def path(self, name: str, position: int) -> str:
        """How Python reaches an entry of the container called `name`."""
        key = self.keys[position]
        return f"{name}[{key!r}]" if issubclass(self.kind, tuple | list | dict) else f"{name}.{key}"


def split(value: Any) -> tuple[Form, list[Any]] | None:
    """A container's form and contents; None for anything else."""
    kind = type(value)
    if kind in (tuple, list) or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return Form(kind, tuple(range(len(value)))), list(value)
    if kind in (dict, OrderedDict, defaultdict):
        factory = getattr(value, "default_factory", None)
        return Form(kind, tuple(value), factory), list(value.values())
    if isinstance(value, Tensor) or callable(value):
        return None
    is_plain = kind is SimpleNamespace or all(map(is_users, kind.__mro__[:-1]))
    if is_plain and hasattr(value, "__dict__") and not hasattr(kind, "__slots__"):
        return Form(kind, tuple(vars(value))), list(vars(value).values())
    if is_plain and dataclasses.is_dataclass(value):
        names = tuple(field.name for field in dataclasses.fields(value))
        return Form(kind, names), [getattr(value, name) for name in names]
    return None


def rebuild(form: Form, contents: Sequence[Any]) -> Any:
    """A new container of this form. No `__init__` of the user's runs."""
    kind: Any = form.kind
    if issubclass(kind, tuple | list):
        return getattr(kind, "_make", kind)(contents)
    entries = dict(zip(form.keys, contents, strict=True))
    if issubclass(kind, dict):
        return defaultdict(form.factory, entries) if kind is defaultdict else kind(entries)
    if kind is SimpleNamespace:
        return SimpleNamespace(**entries)
    instance = object.__new__(kind)
    for name, value in entries.items():
        object.__setattr__(instance, name, value)
    return instance
