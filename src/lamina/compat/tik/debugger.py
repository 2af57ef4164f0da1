"""`tikdb`: runs a kernel in the simulator, at once or under the user's commands."""

import linecache
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lamina.compat.tik.faults import KernelError
from lamina.compat.tik.inspection import inspected
from lamina.compat.tik.machine import Machine
from lamina.compat.tik.program import Program, Step, steps_in
from lamina.compat.tik.recorder import Recorder
from lamina.compat.tik.simulator import Simulator
from lamina.compat.tik.tensors import Tensor
from lamina.ir import Array
from lamina.source import Location

_COMMANDS = "break continue help list next print quit where"
_SHORT_FORMS = {name[0]: name for name in _COMMANDS.split()}
_HELP = """\
b(reak) [[FILE:]LINE]   set a breakpoint, or list them
clear [N], disable N, enable N
c(ontinue)              run to the next breakpoint
n(ext)                  run one statement
p(rint) EXPRESSION      show tensors, scalars and Python variables
l(ist), w(here)         show the source, or the place
q(uit)                  stop the kernel"""
_LINES_AROUND = 5


class Debugger:
    """A Tik's `tikdb`."""

    def __init__(self, kernel: Recorder) -> None:
        self._kernel = kernel

    def debug_print(self, expr: str) -> None:
        """Print an expression whenever the debugger comes by. Compiled code does nothing."""
        step = self._kernel.begin("debug_print")

        @step.does
        def _(machine: Machine) -> None:
            if isinstance(machine, Simulator) and not machine.is_strict:
                print(inspected(expr, machine, step.variables))

        self._kernel.body.append(step)

    def start_debug(self, feed_dict: Mapping[str, Any], interactive: bool = True) -> list[Array]:
        """The outputs, for inputs given by name. After `quit` there are none."""
        program = self._kernel.program
        if program is None:
            raise KernelError("start_debug comes before BuildCCE", "build the kernel first")
        names = [each.name for each in program.inputs]
        if sorted(feed_dict) != sorted(set(names)):
            raise KernelError(f"feed_dict has {list(feed_dict)}, but the inputs are {names}")
        inputs = [_fed(each, feed_dict[each.name]) for each in program.inputs]
        if not interactive:
            return Simulator(program, is_strict=False).results(inputs)
        return _Session(program).run(inputs)


def _fed(tensor: Tensor, value: Any) -> Array:
    is_number = isinstance(value, int | float)
    array = np.asarray(value, tensor.type) if is_number else np.asarray(value)
    if array.dtype != tensor.type or array.size != tensor.size:
        raise KernelError(
            f"{tensor.name} is declared as {tensor.dtype} {tensor.shape}, "
            f"but is fed {array.dtype} {array.shape}"
        )
    return array


class _QuitError(Exception):
    pass


@dataclass
class _Breakpoint:
    location: Location
    is_enabled: bool = True


class _Session:
    def __init__(self, program: Program) -> None:
        self._machine = Simulator(program, is_strict=False, observe=self._arrive)
        self._places = {step.location for step in steps_in(program.body) if step.location}
        self._breakpoints: dict[int, _Breakpoint] = {}
        self._made = 0
        self._is_stepping, self._has_failed = True, False

    def run(self, inputs: list[Array]) -> list[Array]:
        try:
            return self._machine.results(inputs)
        except _QuitError:
            return []
        except KernelError as error:
            print(error.problem)
            self._has_failed = True
            if self._machine.step is not None:
                self._prompt(self._machine.step)
            raise

    def _arrive(self, step: Step) -> None:
        if step.location is None:
            return
        points = self._breakpoints.values()
        if self._is_stepping or any(x.is_enabled and x.location == step.location for x in points):
            self._prompt(step)

    def _prompt(self, step: Step) -> None:
        """Take commands until one lets the kernel go on. The end of the input does."""
        location = step.location or Location("", 0)
        print(location.quote())
        while True:
            try:
                word, _, argument = input("[TIK]> ").strip().partition(" ")
            except EOFError:
                self._is_stepping, self._breakpoints = False, {}
                return
            command = _SHORT_FORMS.get(word, word)
            if command == "quit":
                if self._has_failed:
                    return
                raise _QuitError
            if command in ("next", "continue") and not self._has_failed:
                self._is_stepping = command == "next"
                return
            try:
                print(self._answer(command, argument.strip(), step, location))
            except KernelError as error:
                print(error.problem)

    def _answer(self, command: str, argument: str, step: Step, location: Location) -> Any:
        match command:
            case "print":
                return inspected(argument, self._machine, step.variables)
            case "where":
                return location.quote()
            case "list":
                return _listing(location)
            case "break":
                return self._add(argument, location) if argument else self._table()
            case "clear" | "enable" | "disable":
                return self._change(command, argument)
            case "next" | "continue":
                return "the kernel has failed and cannot go on: look around, then quit"
        return _HELP if command in ("help", "") else f"there is no command {command!r}\n{_HELP}"

    def _add(self, argument: str, here: Location) -> str:
        file, _, line = argument.rpartition(":")
        ending = os.sep + os.path.normpath(file or here.file).lstrip(os.sep)
        for place in self._places:
            if str(place.line) == line and (os.sep + os.path.normpath(place.file)).endswith(ending):
                self._made += 1
                self._breakpoints[self._made] = _Breakpoint(place)
                return f"Breakpoint {self._made} at {place.file}:{place.line}"
        return f"there is no TIK statement at {argument}"

    def _table(self) -> str:
        rows = [
            f"{number} {'enabled' if x.is_enabled else 'disabled'} "
            f"{x.location.file}:{x.location.line}"
            for number, x in self._breakpoints.items()
        ]
        return "\n".join(rows) or "there are no breakpoints"

    def _change(self, command: str, argument: str) -> str:
        numbers = [each for each in self._breakpoints if argument in ("", str(each))]
        if argument and not numbers:
            return f"there is no breakpoint {argument}"
        for number in numbers:
            self._breakpoints[number].is_enabled = command == "enable"
            if command == "clear":
                del self._breakpoints[number]
        return self._table()


def _listing(location: Location) -> str:
    numbers = range(max(location.line - _LINES_AROUND, 1), location.line + _LINES_AROUND + 1)
    lines = ((number, linecache.getline(location.file, number)) for number in numbers)
    return "\n".join(
        f"{number:4} {'->' if number == location.line else '  '} {text.rstrip()}"
        for number, text in lines
        if text
    )
