"""The table of operators. A converter's signature says all that it supports.

Inputs arrive by position and attributes by name, so one parameter serves an attribute that a
later opset made an input. An input whose parameter is not a Tensor arrives as its numbers. A
`bool` or `Literal` attribute is checked at load, and an attribute with no parameter is refused.
Parameters named `opset` and `outputs` get the opset and the node's number of outputs.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from lamina.formats.importing.converters import Converter

_Function = TypeVar("_Function", bound=Callable[..., Any])

CONVERTERS: dict[str, Converter] = {}


def operator(*names: str, since: int = 1) -> Callable[[_Function], _Function]:
    """Make a function the meaning of these operators of ONNX's main domain."""

    def register(function: _Function) -> _Function:
        CONVERTERS.update(dict.fromkeys(names, Converter(function, since)))
        return function

    return register
