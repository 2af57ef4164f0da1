"""Calls the function that stands for an operator. Its signature says all that it supports.

Inputs arrive by position and attributes by name. An input whose parameter is not a Tensor arrives
as its numbers.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin

from lamina.core.tensor import Tensor
from lamina.formats.importing import limits
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.importing.tracing import Narrow, numbers_of
from lamina.ir import Array, dtypes

Ints: TypeAlias = Sequence[int]
Floats: TypeAlias = Sequence[float]
Tensors: TypeAlias = list[Tensor]
"""What ONNX calls a sequence."""


class Converter:
    """The function that stands for an operator."""

    def __init__(self, function: Callable[..., Any], since: int) -> None:
        self._function = function
        self.since = since
        """The oldest opset that it serves."""

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self._function).parameters

    @cached_property
    def _kinds(self) -> dict[str, tuple[Any, ...]]:
        return {name: _members(each.annotation) for name, each in self.parameters.items()}

    def choices(self, attribute: str) -> tuple[Any, ...]:
        """The values that an attribute may have; none if it may have any."""
        kind = self._kinds[attribute][0]
        return (0, 1) if kind is bool else get_args(kind) if get_origin(kind) is Literal else ()

    def __call__(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        places = [each for each in self.parameters.values() if each.kind != each.KEYWORD_ONLY]
        if places and places[-1].kind == places[-1].VAR_POSITIONAL:
            places += places[-1:] * (len(inputs) - len(places))
        if len(inputs) > len(places):
            raise ModelError(f"at most {len(places)} inputs are supported")
        return self._function(*map(self._argument, places, inputs), **attributes)

    def _argument(self, parameter: inspect.Parameter, value: Any) -> Any:
        name, kinds = parameter.name, self._kinds[parameter.name]
        if value is None and parameter.default is not parameter.empty:
            return parameter.default
        kind = Tensors if isinstance(value, list) else type(value)
        if kind in kinds or Any in kinds:
            return value
        if kind is not Tensor or kinds[0] is Tensors:
            raise ModelError(f"its input {name!r} cannot be {described(value)}")
        return _numbers(name, value, kinds[0])


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _numbers(name: str, tensor: Tensor, kind: Any) -> Any:
    if kind is Array:
        return numbers_of(tensor)
    if kind in (int, Ints) and tensor.dtype not in dtypes.INTEGERS:
        raise ModelError(f"its input {name!r} must hold integers, but is {described(tensor)}")
    if kind in (Ints, Floats):
        if tensor.size > limits.LONGEST_LIST:
            raise LimitError(f"its input {name!r} lists over {limits.LONGEST_LIST:,} numbers")
        return numbers_of(tensor).ravel().tolist()
    if tensor.size != 1:
        raise ModelError(f"its input {name!r} must be one number, but is {described(tensor)}")
    return kind(numbers_of(tensor).item())


def described(value: Any) -> str:
    """A value of a graph, for a message."""
    if isinstance(value, Tensor):
        return f"{value.dtype} {value.shape}"
    if isinstance(value, Narrow):
        return f"of type {value.dtype}"
    return "absent" if value is None else "a sequence"
