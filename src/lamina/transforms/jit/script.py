"""The straight-line Python that checks a call's guards and builds its result.

Users' values and names reach it only through its namespace and its table of names, never its text.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

MISS: Any = object()
"""What a specialisation returns, having done nothing, for a call that it does not fit."""


@dataclass
class Guard:
    """One thing that the trace relied on."""

    subject: str
    """How the user's code names it."""
    load: str
    """A statement that may raise; it sets `variable`."""
    condition: str
    variable: str
    was: str
    """What it was during the trace, in words."""
    is_argument: bool = False
    is_number: bool = False
    """Whether it fixes a number that could be a run-time value."""


class Script:
    """The guards of one specialisation, and the objects that its text refers to."""

    def __init__(self, **helpers: Any) -> None:
        self.namespace: dict[str, Any] = {"MISS": MISS, **helpers}
        self.guards: list[Guard] = []
        self._constants: dict[int, str] = {}
        self._attributes: dict[str, str] = {}
        self._variables = 0

    def constant(self, value: Any) -> str:
        """The name under which the text finds `value`."""
        name = self._constants.setdefault(id(value), f"c{len(self._constants)}")
        self.namespace[name] = value
        return name

    def attribute(self, name: str) -> str:
        """What the text writes after a dot to get the attribute `name`."""
        return self._attributes.setdefault(name, f"a{len(self._attributes)}")

    def variable(self) -> str:
        self._variables += 1
        return f"v{self._variables}"

    def define(self, parameters: str, lines: Iterable[str]) -> Callable[..., Any]:
        """A function with this body, whose globals are the namespace."""
        text = f"def call({parameters}):\n" + "".join(f"    {line}\n" for line in lines)
        scope: dict[str, Any] = {}
        exec(compile(text, "<lamina call>", "exec"), self.namespace, scope)
        function = scope["call"]
        real = {placeholder: str(name) for name, placeholder in self._attributes.items()}
        names = tuple(real.get(name, name) for name in function.__code__.co_names)
        function.__code__ = function.__code__.replace(co_names=names)
        return function  # type: ignore[no-any-return]

    def checks(self) -> list[str]:
        """Lines that return MISS unless every guard holds."""
        lines = ["try:"]
        for guard in self.guards:
            if guard.load:
                lines += [f"    {line}" for line in guard.load.splitlines()]
            if guard.condition:
                lines.append(f"    if not ({guard.condition}): return MISS")
        return [*lines, "except Exception:", "    return MISS"]

    def failures(self) -> list[str]:
        """Lines that yield the position of each failing guard, with what it found. Only a changed
        number lets the checks go on."""
        lines = []
        for position, guard in enumerate(self.guards):
            lines += ["try:", *(f"    {line}" for line in guard.load.splitlines())]
            lines += [f"    holds = {guard.condition or True}", "except Exception:"]
            lines += [f"    yield {position}, locals().get('{guard.variable}', MISSING)"]
            lines += ["    return", "if not holds:", f"    yield {position}, {guard.variable}"]
            lines += [] if guard.is_number else ["    return"]
        return lines
