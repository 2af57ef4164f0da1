"""Assignment, ordering and other effects. All happen in program order, in both modes."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from lamina.core.dispatch import state
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import DTypeError, ShapeError
from lamina.numpy._arguments import ArrayLike

_Value = TypeVar("_Value")

partial = functools.partial


def check_variable(variable: Any, name: str) -> None:
    """Refuse what cannot be changed in place."""
    if not isinstance(variable, Tensor):
        raise DTypeError(
            f"{name} needs a Parameter or Tensor to change, got {type(variable).__name__}",
            "keep state in a Parameter",
        )


def _fitted(name: str, variable: Tensor, value: ArrayLike) -> Any:
    check_variable(variable, name)
    if isinstance(value, int | float):
        return value
    new = as_tensor(value, name)
    if new.size == 1:
        return new.reshape(())
    if new.shape != variable.shape:
        raise ShapeError(
            f"{name} got a value of shape {new.shape} for a variable of shape {variable.shape}",
            "variable[...] = value broadcasts",
        )
    return new


def assign(variable: Tensor, value: ArrayLike) -> Tensor:
    """Overwrite a Parameter or Tensor, in its own dtype, and return it."""
    variable[...] = _fitted("assign", variable, value)
    return variable


def assign_add(variable: Tensor, value: ArrayLike) -> Tensor:
    """Add to a Parameter or Tensor in place, and return it."""
    variable[...] = _fitted("assign_add", variable, value) + variable
    return variable


def assign_sub(variable: Tensor, value: ArrayLike) -> Tensor:
    """Subtract from a Parameter or Tensor in place, and return it."""
    amount = _fitted("assign_sub", variable, value)
    variable[...] = variable - amount
    return variable


def depend(value: _Value, expr: Any) -> _Value:
    """`value`. By the time of this call `expr` has had its effects, so nothing need be ordered."""
    return value


def print_(*input_x: Any) -> None:
    """Print each argument on a line; in compiled code, at every call."""
    if state.trace is None:
        print(*input_x, sep="\n")
        return
    from lamina.transforms.control_flow.substitutes import substitute

    substitute(print)(*input_x, sep="\n")


def add_flags(fn: Callable[..., Any] | None = None, **flags: Any) -> Any:
    """A decorator that changes nothing: effects, which its flags would declare, are always kept."""
    return fn or (lambda function: function)
