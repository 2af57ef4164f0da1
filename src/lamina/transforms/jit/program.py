"""`compile`: a program for one set of arguments, with every stage open to view."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lamina.errors import ArgumentError, presented
from lamina.ir import Function, interpreter
from lamina.transforms.jit.dispatcher import Dispatcher, Invoke
from lamina.transforms.jit.function import check_callable, check_target
from lamina.transforms.jit.script import MISS
from lamina.transforms.jit.specialisation import Specialisation
from lamina.transforms.staging import is_staging


class Program:
    """A compiled function that takes arguments like those it was compiled for.

    If a global or attribute that it read changes, it is compiled again, stages and all.
    """

    def __init__(self, dispatcher: Dispatcher, args: tuple[Any, ...], kwargs: dict[str, Any]):
        self._dispatcher = dispatcher
        self.__wrapped__ = dispatcher.function
        self._current: Specialisation = dispatcher.find(args, kwargs, lambda made: made)
        self._current.runner.compiled()

    @property
    def stages(self) -> dict[str, "Stage"]:
        """By name, from the traced graph to the last stage before target code."""
        return {name: Stage(self, name) for name in self._current.runner.compiled().stages}

    @property
    def code(self) -> str:
        """The target code, as text."""
        return self._current.runner.compiled().executable.code

    @presented
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._current.call(args, kwargs)
        if result is not MISS:
            return result
        if is_staging():
            return self._dispatcher.call(args, kwargs)
        return self._find(args, kwargs, lambda made: made.call(args, kwargs))

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any], invoke: Invoke) -> Any:
        for difference in self._current.differences(args, kwargs):
            if difference.is_argument:
                raise ArgumentError(
                    f"this program was compiled for other arguments: {difference.text}",
                    "compile it for these, or use lamina.jit, which does so when needed",
                )

        def remember(specialisation: Specialisation) -> Any:
            result = invoke(specialisation)
            if result is not MISS:
                self._current = specialisation
            return result

        return self._dispatcher.find(args, kwargs, remember)


@dataclass(frozen=True)
class Stage:
    """A program at one stage of the compiler. `str` gives it as MLIR."""

    program: Program
    name: str

    @property
    def function(self) -> Function:
        """The stage's IR."""
        return self.program._current.runner.compiled().stages[self.name]

    def __str__(self) -> str:
        from lamina.ir.printer import to_mlir

        return to_mlir(self.function)[0]

    @presented
    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Call the program by interpreting this stage in NumPy."""

        def interpret(specialisation: Specialisation) -> Any:
            runner = specialisation.runner
            evaluate = partial(interpreter.run, runner.compiled().stages[self.name])
            return specialisation.call(args, kwargs, partial(runner, evaluate=evaluate))

        return self.program._find(args, kwargs, interpret)


@presented
def compile(
    function: Callable[..., Any], /, *args: Any, target: str | None = None, **kwargs: Any
) -> Program:
    """Compile a function or Cell for these arguments, without running it."""
    check_callable(function, "compile")
    check_target(target)
    return Program(Dispatcher(function, target), args, kwargs)
