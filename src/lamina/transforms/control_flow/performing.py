"""Carries out an action that was read from a file: it makes text, and prints or raises it."""

import re
import string
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NoReturn

from lamina.core.dispatch import tracing
from lamina.core.parameter import Parameter
from lamina.core.tensor import wrap
from lamina.errors import LaminaError
from lamina.ir import Array
from lamina.ir.shadow import fault
from lamina.source import FileLocation
from lamina.transforms.control_flow import actions
from lamina.transforms.control_flow.actions import Action, HostFunction

_WIDE_FIELD = re.compile(r"\d{5}")
_WIDE_PERCENT_FIELD = re.compile(r"%(\([^()]*\))?[-+ #0]?\d{0,4}\.?(\d{5}|\*)")


class _Object:
    """What a file keeps of an object: how it is shown, and the number that it stands for."""

    def __init__(self, text: str, representation: str, number: float | None = None) -> None:
        self._text, self._representation = text, representation
        self._number: Any = number

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return self._representation

    def __float__(self) -> float:
        return float(self._number)

    def __int__(self) -> int:
        return int(self._number)

    def __format__(self, spec: str) -> str:
        return format(self._number if spec and self._number is not None else self._text, spec)


def _narrow(spec: str, too_wide: re.Pattern[str] = _WIDE_FIELD) -> str:
    if too_wide.search(spec):
        raise ValueError("a field may be at most 9,999 characters wide")
    return spec


class _Formatter(string.Formatter):
    """`str.format`, except that it reaches no attribute of Python's or Lamina's own."""

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        if not {"shape", "dtype", "ndim", "size"}.issuperset(re.findall(r"\.([^.[]*)", field_name)):
            raise ValueError(f"the field {field_name!r} reads an attribute")
        return super().get_field(field_name, args, kwargs)

    def format_field(self, value: Any, format_spec: str) -> str:
        return format(value, _narrow(format_spec))


def _print(stream: str, items: tuple[Any, ...], options: dict[str, Any]) -> None:
    print(*items, file={"stdout": sys.stdout, "stderr": sys.stderr}[stream], **options)


def _warn(category: str, file: str, line: int, message: Any) -> None:
    FileLocation(str(file), line).warn(str(message), actions.WARNINGS[category])


@cache
def _reported(name: str) -> type[LaminaError]:
    """Also a LaminaError, since there is no traceback to show the line."""
    kind = actions.ERRORS[name]
    if issubclass(kind, LaminaError):
        return kind
    return type(name, (LaminaError, kind), {})


def _raise(kind: str, label: str, message: Any, fix: str, file: str, line: int) -> NoReturn:
    problem = ": ".join(filter(None, [label, str(message)])) or kind
    raise _reported(kind)(problem, str(fix), FileLocation(str(file), int(line)) if file else None)


_HOLES: dict[str, Callable[..., Any]] = {
    "tensor": wrap,
    "number": lambda array: array.item(),
    "parameter": Parameter,
}
_VERBS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "integer": lambda digits: int(digits, 16),
    "object": _Object,
    "str": lambda value: str(value),
    "repr": repr,
    "ascii": ascii,
    "format": lambda value, spec="": format(value, _narrow(spec)),
    "field": lambda value, conversion, spec: actions.formatted(value, conversion, _narrow(spec)),
    "interpolate": lambda text, values: str.__mod__(_narrow(text, _WIDE_PERCENT_FIELD), values),
    "fill": _Formatter().vformat,
    "add": str.__add__,
    "join": str.join,
    "pick": actions.pick,
    "print": _print,
    "warn": _warn,
    "raise": _raise,
}


def function_for_action(action: Action, operands: int) -> HostFunction:
    """The function of a host call with this many operands. A malformed action is a ValueError."""
    holes = _count_holes(action)
    if not isinstance(action, tuple) or action[0] not in ("print", "warn", "raise"):
        raise ValueError('an action begins with "print", "warn" or "raise"')
    if holes > operands:
        raise ValueError(f"the action shows {holes} values, but the op has {operands} operands")
    return HostFunction(partial(_perform, action), lambda: action)


def _count_holes(action: Action) -> int:
    if action is None or isinstance(action, str | int | float):
        return 0
    verb = action[0] if type(action) is tuple and action else None
    if not isinstance(verb, str) or verb not in _VERBS | _HOLES:
        raise ValueError(f"{action!s:.60} is no action; the verbs are {', '.join(_VERBS | _HOLES)}")
    return (verb in _HOLES) + sum(map(_count_holes, action[1:]))


def _perform(action: Action, arrays: Iterator[Array]) -> None:
    try:
        with tracing(None):
            _value(action, arrays)
    except LaminaError:
        raise
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
        raise fault(f"a host call's action fails with {error!r}") from None


def _value(action: Action, arrays: Iterator[Array]) -> Any:
    if not isinstance(action, tuple):
        return action
    verb, *parts = action
    values = [_value(part, arrays) for part in parts]
    return _HOLES[verb](next(arrays), *values) if verb in _HOLES else _VERBS[verb](*values)
