"""Describes as plain data what a `print`, a warning or a `raise` does, so that a file can hold it.

An action is a literal, or a tuple of a verb and further actions. `performing` has the verbs.
Its holes take the host call's operands from left to right.
"""

import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from lamina import errors
from lamina.core.parameter import Parameter
from lamina.core.tensor import Tensor
from lamina.ir import Array
from lamina.source import Location
from lamina.transforms.control_flow.containers import Form

Action: TypeAlias = Any

ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (
        *(ArithmeticError, AssertionError, AttributeError, FloatingPointError, IndexError),
        *(KeyError, LookupError, NameError, NotImplementedError, OSError, OverflowError),
        *(RuntimeError, TypeError, UnboundLocalError, ValueError, ZeroDivisionError),
        *(errors.ArgumentError, errors.DTypeError, errors.LaminaError, errors.NonFiniteError),
        *(errors.OutOfRangeError, errors.ShapeError, errors.TraceError),
    )
}
WARNINGS: dict[str, type[Warning]] = {
    kind.__name__: kind
    for kind in (Warning, UserWarning, RuntimeWarning, DeprecationWarning, FutureWarning)
}


class NotDataError(Exception):
    """The user's own code or objects are needed."""


@dataclass(frozen=True, eq=False)
class HostFunction:
    """The function of a `host_call` that returns nothing."""

    perform: Callable[[Iterator[Array]], Any]
    describe: Callable[[], Action]

    def __call__(self, *arrays: Array) -> tuple[()]:
        self.perform(iter(arrays))
        return ()

    def action(self) -> Action | None:
        """What it does, or None if data cannot say that."""
        try:
            return self.describe()
        except NotDataError:
            return None


def formatted(value: Any, conversion: int, spec: str) -> str:
    """One replacement field of an f-string."""
    convert = {ord("s"): str, ord("r"): repr, ord("a"): ascii}.get(conversion)
    return format(convert(value) if convert else value, spec)


def pick(pairs: Sequence[tuple[bool, str]]) -> str:
    """The first text whose flag is set."""
    return next((text for flag, text in pairs if flag), "")


def hole_for(tensor: Tensor) -> tuple[Any, ...]:
    """Stands for the host call's next operand."""
    if isinstance(tensor, Parameter):
        return "parameter", tensor.name, tensor.requires_grad
    return ("number",) if tensor._weak else ("tensor",)


def literal(value: Any) -> Action:
    """A value that holds no tensors. Of an object, only its two texts are kept."""
    if type(value) is int:
        return value if abs(value) < 2**63 else ("integer", hex(value))
    if value is None or type(value) in (bool, float, str):
        return value
    if hasattr(value, "__float__") and getattr(value, "ndim", 0) == 0:
        return "object", str(value), repr(value), literal(_as_number(value))
    return "object", str(value), repr(value)


def _as_number(value: Any) -> Any:
    try:
        return operator.index(value) + 0 if hasattr(value, "denominator") else float(value)
    except (TypeError, ValueError):
        return None


def container(form: Form, items: Sequence[Action]) -> Action:
    """A tuple, list or dict of `items`."""
    if form.kind in (tuple, list):
        return form.kind.__name__, *items
    if form.kind is not dict:
        raise NotDataError
    return "dict", ("tuple", *map(literal, form.keys)), ("tuple", *items)


_VERBS: dict[Any, str] = {
    str: "str",
    repr: "repr",
    ascii: "ascii",
    format: "format",
    formatted: "field",
    pick: "pick",
    str.__add__: "add",
    operator.mod: "interpolate",
}


def call(function: Any, arguments: Action) -> Action:
    """A call of one of Python's text functions. `arguments` describes `(args, kwargs)`."""
    _, listed, named = arguments
    positional = listed[1:]
    if isinstance(function, partial) and function.func is print:
        file = function.keywords["file"]
        if all(file is not known for known in (None, sys.stdout, sys.stderr)):
            raise NotDataError
        return "print", "stderr" if file is sys.stderr else "stdout", listed, named
    if type(getattr(function, "__self__", None)) is str:
        if function.__name__ == "join":
            return "join", function.__self__, *positional
        return "fill", function.__self__, listed, named
    if function is warnings.warn_explicit:
        message, category, *place = positional
        name = category[2].split("'")[1] if isinstance(category, tuple) else ""
        return "warn", name if name in WARNINGS else "UserWarning", *place, message
    if function not in _VERBS or len(named[1]) > 1:
        raise NotDataError
    return _VERBS[function], *positional


def raising(error: BaseException, arguments: Action | None, place: Location | None) -> Action:
    """Raises the nearest known kind. `arguments` describes `error.args` if those are traced."""
    own = type(error)
    kind = next((each for each in own.__mro__ if each in ERRORS.values()), RuntimeError)
    label, fix = "" if kind is own else own.__name__, ""
    if isinstance(error, errors.LaminaError):
        message, fix, place = error.problem, error.fix, error.location or place
    elif arguments is None:
        message = str(error)
    else:
        message = arguments[1] if len(arguments) == 2 else arguments if arguments[1:] else ""
    return "raise", kind.__name__, label, message, fix, *(place or ("", 0))
