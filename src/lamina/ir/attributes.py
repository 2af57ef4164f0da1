"""Checks attributes that come from a file against what a primitive's record says of them."""

import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lamina.ir.graph import Function, Region
from lamina.ir.primitive import Family, Primitive
from lamina.ir.types import TensorType

_WORDS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    type(None): "unit",
    np.dtype: "an element type",
    np.ndarray: "dense elements or a weight's name",
    TensorType: "a tensor type",
    Region: "a region",
    Function: "a function",
}


class _Expected(NamedTuple):
    hints: dict[str, Any]
    required: set[str]
    operand_counts: set[int]


@cache
def _expected(primitive: Primitive) -> _Expected:
    """From the keywords of its type rule and its meaning, and else from its samples."""
    expected = _Expected({}, set(), set())
    for rule in (primitive.infer, primitive.evaluate):
        if not inspect.isfunction(rule):
            continue
        for name, parameter in inspect.signature(rule, eval_str=True).parameters.items():
            if parameter.kind is not parameter.KEYWORD_ONLY:
                continue
            if expected.hints.get(name, Any) is Any:
                is_bare = parameter.annotation is parameter.empty
                expected.hints[name] = Any if is_bare else parameter.annotation
            if parameter.default is parameter.empty:
                expected.required.add(name)
    shown: dict[str, list[Any]] = {}
    for sample in primitive.samples():
        # These share one type rule, which takes any number of operands.
        if primitive.family is Family.ELEMENTWISE:
            expected.operand_counts.add(len(sample.operands))
        for name, value in sample.attrs.items():
            shown.setdefault(name, []).append(value)
    for name, values in shown.items():
        if expected.hints.get(name, Any) is Any:
            expected.hints[name] = _hint_for(values)
    return expected


def _hint_for(values: Sequence[Any]) -> Any:
    for kind in _WORDS:
        if values and all(isinstance(value, kind) for value in values):
            return kind
    if values and all(isinstance(value, tuple) for value in values):
        return types.GenericAlias(tuple, (_hint_for([x for value in values for x in value]), ...))
    return Any


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, argument) for argument in arguments)
    if origin is typing.Literal:
        return isinstance(value, str | int) and value in arguments
    if origin in (tuple, Sequence):
        if type(value) is not tuple:
            return False
        if origin is tuple and arguments and arguments[-1] is not ...:
            return len(value) == len(arguments) and all(map(_fits, value, arguments))
        return all(_fits(item, arguments[0] if arguments else Any) for item in value)
    if origin in (int, float):
        return type(value) in (int, origin)
    return origin not in _WORDS or isinstance(value, origin)


def _describe(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(map(_describe, arguments))
    if origin is typing.Literal:
        return " or ".join(map(repr, arguments))
    if origin in (tuple, Sequence):
        return f"[{', '.join(map(_describe, arguments if origin is tuple else (*arguments, ...)))}]"
    return "..." if hint is ... else _WORDS.get(origin, "any value")


def use_problem(primitive: Primitive, operands: int, attrs: Mapping[str, Any]) -> str:
    """What the type rule cannot be trusted to find, to follow the op's name; or empty."""
    hints, required, counts = _expected(primitive)
    if counts and operands not in counts:
        return f"has {operands} operands, but takes {' or '.join(map(str, sorted(counts)))}"
    if missing := sorted(required - attrs.keys()):
        return f"lacks {' and '.join(f'{name} = {_describe(hints[name])}' for name in missing)}"
    if extra := sorted(attrs.keys() - hints.keys()):
        return f"takes no {' or '.join(extra)}; its attributes are {sorted(hints)}"
    for name, value in attrs.items():
        if not _fits(value, hints[name]):
            return f"needs {name} = {_describe(hints[name])}, but has {value!s:.80}"
    return ""
