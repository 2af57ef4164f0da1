"""What compiling gives. This module imports no pass, so that a cached program needs none."""

from collections.abc import Callable
from functools import cached_property

from lamina.compiler.target import Executable
from lamina.ir import Function


class Compiled:
    """A program at each stage, and its target code."""

    def __init__(
        self, make_stages: Callable[[], dict[str, Function]], executable: Executable
    ) -> None:
        self._make_stages, self.executable = make_stages, executable

    @cached_property
    def stages(self) -> dict[str, Function]:
        """By name, in order. The passes may run now."""
        return self._make_stages()
