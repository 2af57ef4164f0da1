"""Makes a program a Function, once it has passed every check that its inputs cannot change."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from lamina import primitives
from lamina.compat.tik.faults import CheckLocation
from lamina.compat.tik.lowering import lower
from lamina.compat.tik.program import Program, Step
from lamina.compat.tik.simulator import Simulator
from lamina.compiler.simplify import simplify
from lamina.core.kernels import compile_function
from lamina.errors import OutOfRangeError
from lamina.ir import Array, Function, Region, TensorType

_MOST_SIMULATED_STEPS = 2000
"""About as long as compiling the checks takes."""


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
    steps = count()

    def limit(step: Step) -> None:
        if next(steps) > _MOST_SIMULATED_STEPS:
            raise _TooLongError

    try:
        Simulator(program, is_strict=True, observe=limit).results(zeros)
    except _TooLongError:
        pass
    else:
        return
    explaining(program, lambda: compile_function(checks, "cpu").executable.run(), lambda: zeros)


def explaining(
    program: Program, run: Callable[[], object], inputs: Callable[[], list[Array]]
) -> None:
    """Run compiled code. If a check in it fails, the simulator says exactly why."""
    try:
        run()
    except OutOfRangeError as error:
        if not isinstance(error.location, CheckLocation):
            raise
        failure = error
    else:
        return
    Simulator(program, is_strict=True).results(inputs())
    raise failure
