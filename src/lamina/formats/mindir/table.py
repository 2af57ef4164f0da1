"""The table of operators. A function's signature says all that it supports.

Inputs arrive by position and attributes by name, so one parameter serves a setting that newer
files pass as an input. An attribute that has no parameter is refused.
"""

import inspect
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from lamina.core.tensor import Tensor
from lamina.formats.importing import limits
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.importing.tracing import numbers_of
from lamina.formats.mindir.messages import TYPE_IDS
from lamina.ir import DType

Meaning = Callable[..., Any]
_Function = TypeVar("_Function", bound=Meaning)

UNKNOWN = object()
"""An input that is not a constant."""
DERIVED = None
"""For a setting that repeats what the inputs or other settings say, or that changes no result."""
MOST_PIECES = 2048
"""Of a resize's factor and an adaptive pool's length, which may cost some ops each."""
CHANNELS_FIRST = (0, 14, "nchw", "ncdhw")

# Notes for MindSpore's compiler, which say nothing of what an operator computes.
_NOTES = frozenset(
    """input_names output_names primitive_target cust_aicpu variable_length_inputs io_format
    in_strategy out_strategy gen_strategy in_layout out_layout strategy recompute slice_activation
    recompute_comm_op offload non_task visited is_load max_length keep_alive
    IsFeatureMapOutput IsFeatureMapInputList pri_format skip_redistribution""".split()  # noqa: SIM905
)
_SPELLINGS = {"format": "data_format", "transpose_x1": "transpose_a", "transpose_x2": "transpose_b"}


class Operator:
    """The function that stands for an operator, and the values that some settings may have.

    Those of `choices` that the function does not take follow its parameters as inputs.
    """

    def __init__(self, function: Meaning, choices: Mapping[str, Container[Any] | None]) -> None:
        self._function, self._choices = function, choices

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self._function).parameters

    @cached_property
    def _places(self) -> list[str] | None:
        """The inputs' names, or None if there may be any number of them."""
        own = [each for each in self._parameters.values() if each.kind <= each.VAR_POSITIONAL]
        if own and own[-1].kind == own[-1].VAR_POSITIONAL:
            return None
        further = [name for name in self._choices if name not in self._parameters]
        return [*(each.name for each in own), *further]

    def lacks(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Iterator[str]:
        """What it does not support of these."""
        if self._places is not None and len(inputs) > len(self._places):
            yield f"with {len(inputs)} inputs"
        for name, value in [*attributes.items(), *zip(self._places or (), inputs, strict=False)]:
            allowed = self._choices.get(name)
            if name not in self._parameters and name not in self._choices:
                yield f"with the attribute {name}"
            elif allowed is not None and value is not UNKNOWN and not _is_among(value, allowed):
                yield f"with {name}={value!r:.40}"

    def __call__(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        if lack := next(self.lacks(inputs, attributes), None):
            raise ModelError(f"it is not supported {lack}")
        if self._places is None:
            own = {name: value for name, value in attributes.items() if name in self._parameters}
            return self._function(*inputs, **own)
        given = {**attributes, **dict(zip(self._places, inputs, strict=False))}
        return self._function(**{name: given[name] for name in self._parameters if name in given})


def _is_among(value: Any, allowed: Container[Any]) -> bool:
    return isinstance(value, int | float | str | None) and value in allowed


def settings_of(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes under one spelling each, with their words in lower case."""
    return {
        _SPELLINGS.get(name, name): value.lower() if _is_word(name, value) else value
        for name, value in attributes.items()
    }


def _is_word(name: str, value: Any) -> bool:
    return isinstance(value, str) and name != "equation"


def is_note(attribute: str) -> bool:
    """Whether an attribute is one that no result depends on."""
    return attribute in _NOTES or attribute.startswith(("_", "side_effect_"))


OPERATORS: dict[str, Operator] = {}


def operator(names: str, **choices: Container[Any] | None) -> Callable[[_Function], _Function]:
    """Make a function the meaning of the operators that `names` lists."""

    def register(function: _Function) -> _Function:
        OPERATORS.update(dict.fromkeys(names.split(), Operator(function, choices)))
        return function

    return register


def operators(table: Mapping[str, Meaning]) -> None:
    """The same for many functions."""
    for names, function in table.items():
        operator(names)(function)


def number(value: Any) -> Any:
    """A setting that may have come as a tensor."""
    return numbers_of(value).item() if isinstance(value, Tensor) else value


def count(value: Any, most: int = limits.LONGEST_LIST) -> int:
    """A number of things that are made one by one."""
    if abs(found := int(number(value))) > most:
        raise LimitError(f"a count of {found:,} passes the limit of {most:,}")
    return found


def ints(value: Any) -> tuple[int, ...]:
    """A shape or a list of axes, from a tuple, a tensor or one number."""
    if isinstance(value, Tensor):
        count(value.size)
        value = numbers_of(value).ravel().tolist()
    items = value if isinstance(value, tuple | list) else [value]
    return tuple(int(number(item)) for item in items)


def dtype_of(value: Any, default: Any = None) -> DType:
    """A type, from its number or as it is. None stands for `default`."""
    value = default if value is None else value
    dtype = TYPE_IDS.get(value) if isinstance(value, int) else value
    if not isinstance(dtype, np.dtype):
        raise ModelError(f"{value!r:.40} is not a supported type")
    return dtype
