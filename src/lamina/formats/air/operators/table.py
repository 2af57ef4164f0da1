"""The table of operators. A converter's signature says all that it supports.

Inputs arrive by position and attributes by name, so one parameter also serves the operator's `D`
form, which has that input as an attribute. An attribute with no parameter must have its default.
`layouts` gets the layout of each input by name, and `graphs` the node's subgraphs as functions.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from lamina.core.tensor import Tensor
from lamina.formats.importing.converters import Converter
from lamina.formats.importing.limits import ModelError

_Function = TypeVar("_Function", bound=Callable[..., Any])

CONVERTERS: dict[str, Converter] = {}


def operator(*names: str) -> Callable[[_Function], _Function]:
    """Make a function the meaning of these operators."""

    def register(function: _Function) -> _Function:
        CONVERTERS.update(dict.fromkeys(names, Converter(function, since=0)))
        return function

    return register


def alike(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, if they have one dtype. GE does not promote."""
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise ModelError(
            f"its inputs must have one dtype, but are {[str(x.dtype) for x in tensors]}"
        )
    return tensors
