"""Makes a program a Function, once it has passed every check that its inputs cannot change."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np

from lamina import primitives
from lamina.compat.tik.faults import CheckLocation, KernelError
from lamina.compat.tik.lowering import lower
from lamina.compat.tik.program import Program, Step
from lamina.compat.tik.simulator import Simulator
from lamina.compiler.simplify import simplify
from lamina.core.kernels import compile_function
from lamina.errors import OutOfRangeError
from lamina.ir import Function, Region, TensorType

_LEAST_STEPS, _STEPS_PER_OP = 2000, 20
"""The simulator may take about as long as compiling the checks would, at 0.3 ms a step."""


class _TooLongError(Exception):
    pass


def function_of(
    program: Program, operator: str, inputs: Sequence[TensorType], outputs: Sequence[TensorType]
) -> Function:
    """Checks stay in the function only if the inputs' numbers can decide them."""
    region = lower(program, inputs, is_checked=True)
    checks = simplify(Function("checks", Region(region.arguments, region.ops, [])))
    used = {operand for op in checks.body.ops for operand in op.operands}
    if used.isdisjoint(checks.body.arguments):
        if checks.body.ops:
            _check_once(program, inputs, Function("checks", Region([], checks.body.ops, [])))
        region = lower(program, inputs, is_checked=False)
    for at, (flat, type) in enumerate(zip(region.results, outputs, strict=True)):
        if flat.shape != type.shape:
            attrs = {"shape": type.shape}
            op = region.append(primitives.reshape, [flat], attrs, program.location)
            region.results[at] = op.result
    return Function(operator, region, operator=operator)


def _check_once(program: Program, types: Sequence[TensorType], checks: Function) -> None:
    zeros = [np.zeros(*type) for type in types]
    steps, most = count(), _LEAST_STEPS + _STEPS_PER_OP * len(list(checks.body.walk()))

    def limit(step: Step) -> None:
        if next(steps) > most:
            raise _TooLongError

    try:
        Simulator(program, is_strict=True, observe=limit).results(zeros)
    except _TooLongError:
        pass
    else:
        return
    with explained(program, zeros):
        compile_function(checks, "cpu").executable.run()


@contextmanager
def explained(program: Program, inputs: Sequence[Any]) -> Iterator[None]:
    """If a check in compiled code fails meanwhile, the simulator says exactly why."""
    try:
        yield
    except OutOfRangeError as error:
        if isinstance(error.location, CheckLocation):
            try:
                Simulator(program, is_strict=True).results(list(inputs))
            except KernelError as exact:
                raise exact from None
        raise
