"""The errors that Lamina raises. Each is also the built-in error that NumPy would raise."""

from lamina.source import Location, user_location

__all__ = [
    "ArgumentError",
    "DTypeError",
    "LaminaError",
    "OutOfRangeError",
    "ShapeError",
    "TraceError",
    "VerificationError",
]


class LaminaError(Exception):
    """Says what arrived, what was needed, how to mend it, and at which of the user's lines."""

    def __init__(self, problem: str, fix: str = "", location: Location | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix
        self.location = location or user_location()

    def __str__(self) -> str:
        place = self.location.quote() if self.location else ""
        fix = f"Fix: {self.fix}" if self.fix else ""
        return "\n".join(part for part in (self.problem, place, fix) if part)


class ShapeError(LaminaError, ValueError):
    """Shapes or axes do not fit the operation."""


class DTypeError(LaminaError, TypeError):
    """A value has a type or dtype that the operation does not take."""


class ArgumentError(LaminaError, ValueError):
    """An option has a value that the function does not take."""


class OutOfRangeError(LaminaError, IndexError):
    """An index or an axis does not exist."""


class TraceError(LaminaError, TypeError):
    """The program does something that cannot be compiled or transformed faithfully."""


class VerificationError(LaminaError, RuntimeError):
    """The IR breaks one of its own rules."""
