"""MindSpore's spelling of a call, where its parameters have other names or another order."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from lamina.errors import ArgumentError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_METHOD_KEYWORDS = {"keep_dims": "keepdims", "keepdim": "keepdims", "dim": "axis"}


def is_dtype(value: Any) -> bool:
    """Whether an argument names a dtype."""
    return isinstance(value, type | str | np.dtype)


# What MindSpore passes in the place of these parameters of NumPy's, and NumPy would refuse.
_IS_FOREIGN: dict[str, Callable[[Any], bool]] = {
    "out": lambda value: isinstance(value, int | str) or is_dtype(value),
    "dtype": lambda value: isinstance(value, int),
    "density": lambda value: isinstance(value, list | tuple) or bool(getattr(value, "shape", ())),
    "weights": lambda value: isinstance(value, bool),
}


def mindspore_form(parameters: str) -> Callable[[_Function], _Function]:
    """Also accept calls written for these parameters. A call that NumPy accepts keeps its meaning.

    A name that the function lacks stands for its parameter in the same position.
    """

    def decorate(function: _Function) -> _Function:
        known = inspect.signature(function).parameters
        ours = [name for name, each in known.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        theirs = parameters.split()
        renamed = {name: ours[at] for at, name in enumerate(theirs) if name not in known}
        order = [renamed.get(name, name) for name in theirs]
        shared = next((at for at, name in enumerate(order) if ours[at : at + 1] != [name]), 64)

        def is_mindspore_order(args: tuple[Any, ...]) -> bool:
            pairs = zip(ours[shared:], args[shared:], strict=False)
            foreign = any(name in _IS_FOREIGN and _IS_FOREIGN[name](arg) for name, arg in pairs)
            return len(args) <= len(order) and (foreign or len(args) > len(ours))

        @functools.wraps(function)
        def either_form(*args: Any, **kwargs: Any) -> Any:
            if len(args) > shared and is_mindspore_order(args):
                moved = zip(order[shared:], args[shared:], strict=False)
                args, kwargs = args[:shared], _keywords(function, [*moved, *kwargs.items()])
            if kwargs and not renamed.keys().isdisjoint(kwargs):
                pairs = [(renamed.get(name, name), value) for name, value in kwargs.items()]
                kwargs = _keywords(function, pairs)
            return function(*args, **kwargs)

        return cast(_Function, either_form)

    return decorate


def with_mindspore_keywords(reduction: _Function) -> _Function:
    """A reduction as a method, which also takes `keep_dims` and `keepdim`, and `dim` for `axis`."""

    @functools.wraps(reduction)
    def method(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not _METHOD_KEYWORDS.keys().isdisjoint(kwargs):
            pairs = [(_METHOD_KEYWORDS.get(name, name), value) for name, value in kwargs.items()]
            kwargs = _keywords(reduction, pairs)
        return reduction(*args, **kwargs)

    return cast(_Function, method)


def _keywords(function: Callable[..., Any], pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for name, value in pairs:
        if name in keywords:
            raise ArgumentError(f"{function.__name__} got two values for {name}", "pass one")
        keywords[name] = value
    return keywords
