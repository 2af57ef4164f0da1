"""What a variable holds once paths have met on which it held different kinds of thing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, NoReturn

from lamina.core.dispatch import state
from lamina.core.promotion import is_weak
from lamina.core.tensor import Tensor
from lamina.errors import DTypeError, TraceError
from lamina.source import Location
from lamina.transforms.control_flow import flags
from lamina.transforms.control_flow.flags import Flag
from lamina.transforms.control_flow.raising import raise_if, unbound_local
from lamina.transforms.control_flow.session import Handler
from lamina.transforms.control_flow.text import ChosenText

EXPRESSION = "this expression"


class Mark(Enum):
    """Stands where there is no value."""

    ABSENT = "not assigned"
    UNUSED = "not used"
    """Nothing reads it on this path, so any value will do."""


class Exit(Enum):
    """Why a function's statements are being skipped."""

    NONE = "none"
    BREAK = "break"
    CONTINUE = "continue"
    LOOP_ENDED = "loop ended"
    RETURN = "return"


@dataclass(frozen=True)
class Raised:
    """An exit towards a handler. Those that successive traces of a loop make are equal."""

    error: Exception = field(compare=False)
    handler: Handler
    identity: tuple[Any, ...]


class Option(NamedTuple):
    """A value, when it applies, and the line that gave it."""

    flag: Flag
    value: Any
    location: Location | None = None


class _Unsettled(ABC):
    """Rewritten code never lets one of these reach an operation; a class body might."""

    @abstractmethod
    def refuse(self, *_: Any) -> NoReturn:
        """Raise the error that says why the value cannot be used."""

    def __bool__(self) -> NoReturn:
        self.refuse()

    def __eq__(self, other: object) -> NoReturn:
        self.refuse()

    __hash__ = object.__hash__


class Conflict(_Unsettled):
    """Values that compiled code cannot hold in one variable. It is an error only once used."""

    def __init__(self, problem: str, fix: str) -> None:
        self.problem, self.fix = problem, fix

    def refuse(self, *_: Any) -> NoReturn:
        raise TraceError(f"{self.problem}\nIt is needed here:", self.fix)


class Choice(_Unsettled):
    """One of several values. At run time, exactly one option's flag is set."""

    def __init__(self, name: str, options: Sequence[Option], conflict: Conflict | None) -> None:
        self.name, self.options = name, options
        self.conflict = conflict
        """Why it cannot be used as one value."""

    def refuse(self, *_: Any) -> NoReturn:
        if self.conflict is not None:
            self.conflict.refuse()
        raise TraceError(f"{self.name} depends on the path taken, and cannot be used here")


def christen(value: Any, name: str) -> None:
    """In messages, call the value of an expression by the variable that it is assigned to."""
    if isinstance(value, Choice) and value.name == EXPRESSION:
        value.name = name
        value = value.conflict
    if isinstance(value, Conflict) and value.problem.startswith(EXPRESSION):
        value.problem = value.problem.replace(EXPRESSION, name, 1)
        value.fix = value.fix.replace(EXPRESSION, name)


def options_of(value: Any) -> list[Option]:
    """What a value may be on the current path."""
    if not isinstance(value, Choice):
        return [] if value is Mark.UNUSED else [Option(True, value)]
    left = [each for each in value.options if flags.on_this_path(each.flag) is not False]
    certain = [each for each in left if flags.on_this_path(each.flag) is True]
    if certain or len(left) == 1:
        return [(certain or left)[0]._replace(flag=True)]
    return left


def flag_of(value: Any, wanted: Callable[[Any], bool]) -> Flag:
    """Whether the value is one of those wanted."""
    options = options_of(value)
    chosen = [each.flag for each in options if wanted(each.value)]
    return len(chosen) == len(options) or flags.any_of(chosen)


def narrowed(value: Any, wanted: Callable[[Any], bool]) -> Any:
    """The value, given that it is one of those wanted."""
    options = [each for each in options_of(value) if wanted(each.value)]
    return options[0].value if len(options) == 1 else Choice(value.name, options, value.conflict)


def substance(value: Any) -> int:
    """Of the options of a Choice, an operation gets the one that ranks highest."""
    if value is Mark.ABSENT:
        return 0
    return 1 if value is None else 2 if is_weak(value) else 3


def keep(value: Any) -> Any:
    """What reading a variable gives, where a Choice may be passed on."""
    if not isinstance(value, _Unsettled):
        return value
    if not isinstance(value, Choice):
        value.refuse()
    raise_if(flag_of(value, lambda each: each is Mark.ABSENT), unbound_local(value.name))
    return narrowed(value, lambda each: each is not Mark.ABSENT)


def use(value: Any) -> Any:
    """One value for an operation. The paths on which it is another fail at run time."""
    if not isinstance(value, _Unsettled):
        return value
    value = keep(value)
    if not isinstance(value, Choice):
        return value
    if all(type(each.value) is str for each in value.options):
        return ChosenText([(each.flag, each.value) for each in value.options])
    *lesser, main = sorted(value.options, key=lambda each: substance(each.value))
    if substance(lesser[-1].value) == substance(main.value):
        value.refuse()
    for option in lesser:
        raise_if(option.flag, _wrong_kind(value.name, option, main))
    return main.value


def _wrong_kind(name: str, found: Option, needed: Option) -> DTypeError:
    fix = "start it as a tensor of that shape and dtype, for example with full()"
    if found.value is None:
        fix = "give it a value on every path; a function that ends without `return` returns None"
    return DTypeError(
        f"{name} is {describe(found.value)} for these inputs:{quoted(found.location)}"
        f"but compiled code needs it to be {describe(needed.value)}, as on the other path:"
        f"{quoted(needed.location)}It is needed here:",
        fix,
    )


def truth(value: Any, may_assume: bool = True) -> Flag:
    """What `bool(value)` gives. For `may_assume`, see `flags.known`."""
    if isinstance(value, Choice):
        pairs = [(each.flag, truth(each.value)) for each in options_of(value)]
        return flags.any_of(flags.all_of(pair) for pair in pairs)
    if isinstance(value, Tensor) and state.trace is not None:
        return flags.tensor_truth(value, may_assume)
    return bool(value)


def describe(value: Any) -> str:
    """A value in a few words, for messages."""
    if isinstance(value, Tensor):
        if value._weak:
            return f"a Python {type(value.dtype.type(0).item()).__name__}"
        return f"a tensor of shape {value.shape} and dtype {value.dtype}"
    if isinstance(value, Mark):
        return str(value.value)
    if value is None or isinstance(value, int | float | str | Enum):
        return repr(value)
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of length {len(value)}"
    return f"the {type(value).__name__} {getattr(value, '__name__', 'object')}"


def quoted(location: Location | None) -> str:
    """A line of source, set between two parts of a message."""
    return f"\n{location.quote()}\n" if location else " "
