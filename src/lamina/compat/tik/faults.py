"""What is wrong with a kernel."""

from lamina.errors import LaminaError
from lamina.source import Location


class KernelError(LaminaError, RuntimeError):
    """A kernel breaks a rule of the chip, or of its own memory."""


class KernelWarning(UserWarning):
    """Something that a kernel may have meant to do."""


class CheckLocation(Location):
    """The line of a check in compiled code. That code knows only that an index was refused."""

    problem = ""

    def quote(self) -> str:
        return f"{super().quote()}\nThat index stands for a check of the kernel: {self.problem}"
