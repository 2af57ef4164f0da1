"""Compares the target code with the interpreter: each group alone, then the whole executable."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lamina import primitives
from lamina.compiler.pipeline import compile_for
from lamina.compiler.planning import plan_addresses
from lamina.compiler.planning.reuse import written_by
from lamina.compiler.target import Executable, Target
from lamina.compiler.verification.naming import own_name
from lamina.compiler.verification.report import DepartureError
from lamina.compiler.verification.rounding import unexplained
from lamina.compiler.verification.runs import StageRun
from lamina.compiler.verification.similarity import difference
from lamina.compiler.verification.walk import Walk
from lamina.ir import Array, Family, Function, Op, Region, Value, shadow

_MOST_CHECKED_LAUNCHES = 256
"""Of one group, in a loop. Later ones run natively without being compared."""
_PROBLEM = "the target code differs from the interpreter"


def _alone(op: Op, results: Sequence[Value]) -> tuple[Function, list[int]]:
    """A function of one op, and the positions of the operands that it takes as arguments."""
    region, operands, taken = Region(), [], []
    for at, operand in enumerate(op.operands):
        source = operand.op
        is_number = source and source.primitive is primitives.constant and operand.type.size == 1
        if source and (is_number or operand in results):
            operands.append(region.append(source.primitive, [], source.attrs).result)
        else:
            operands.append(region.add_argument(operand.type))
            taken.append(at)
    made = region.append(op.primitive, operands, op.attrs, op.location)
    region.results = [*made.results] or [operands[op.operands.index(each)] for each in results]
    return Function(op.primitive.name, region), taken


def _result(function: Function, arguments: Sequence[Array], at: int, walk: Walk) -> Array:
    return walk.function(function, arguments)[at]


class _OpByOp(Walk):
    """Looks within a group for an op that is wrong even when it is compiled alone."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self._kernels: dict[Op, tuple[Function, list[int], Executable]] = {}

    def compute(self, op: Op, operands: Sequence[Array]) -> list[Array]:
        results = super().compute(op, operands)
        if op.primitive.family in (Family.MEMORY, Family.CREATION):
            return results
        if op not in self._kernels:
            function, taken = _alone(op, ())
            self._kernels[op] = function, taken, compile_for(function, self._target).executable
        function, taken, kernel = self._kernels[op]
        arguments = [np.array(operands[at], order="C") for at in taken]
        (actual,) = kernel.run(*arguments)
        if unexplained(results[0], actual, partial(_result, function, arguments, 0), 0).any():
            raise DepartureError(_PROBLEM, op)
        return results


class GroupByGroup(Walk):
    """Runs the groups stage with native groups, and interprets each on the same inputs."""

    def __init__(self, groups: StageRun, target: Target) -> None:
        super().__init__(groups.most_steps)
        self.launches: dict[Op, int] = {}
        self._origins, self._target = groups.origins, target
        self._kernels: dict[Op, tuple[Function, list[int], Executable]] = {}

    def compute(self, op: Op, operands: Sequence[Array]) -> list[Array]:
        if op.primitive is not primitives.tile_loop:
            return super().compute(op, operands)
        outputs = written_by(op)
        if op not in self._kernels:
            function, taken = _alone(op, outputs)
            self._kernels[op] = function, taken, self._target.build(plan_addresses(function))
        function, taken, kernel = self._kernels[op]
        arguments = [np.array(operands[at], order="C") for at in taken]
        results = kernel.run(*arguments)
        self.launches[op] = self.launches.get(op, 0) + 1
        if self.launches[op] <= _MOST_CHECKED_LAUNCHES:
            super().compute(op, operands)
            for at, (output, actual) in enumerate(zip(outputs, results, strict=True)):
                expected = operands[op.operands.index(output)]
                wrong = unexplained(expected, actual, partial(_result, function, arguments, at), 0)
                if wrong.any():
                    found = self._departure(op, output, operands)
                    found.difference = difference(expected, actual, wrong)
                    raise found
        for output, actual in zip(outputs, results, strict=True):
            np.copyto(operands[op.operands.index(output)], actual)
            shadow.note_write(operands[op.operands.index(output)])
        return []

    def _departure(self, loop: Op, output: Value, buffers: Sequence[Array]) -> DepartureError:
        name = own_name(output.name)
        try:
            _OpByOp(self._target).tiles(loop, buffers)
        except DepartureError as found:
            return DepartureError(f"{_PROBLEM}, in the result of this op's group", found.op, name)
        fused = [op for region in loop.regions for op in region.ops]
        origin = self._origins.get(output.name, loop)
        return DepartureError(_PROBLEM, origin, name, suspects=fused)


def check_executable(
    executable: Executable, groups: StageRun, expected: Sequence[Array], arguments: Sequence[Array]
) -> None:
    """`expected` came from the same kernels, launched one at a time."""
    copies = [np.array(argument, order="C") for argument in arguments]
    results = [*executable.run(*copies), *(copies[at] for at in groups.updates)]
    for at, (wanted, actual) in enumerate(zip(expected, results, strict=True)):
        rerun = partial(_result, groups.function, arguments, at)
        wrong = unexplained(wanted, actual, rerun, groups.most_steps)
        if wrong.any():
            name = groups.function.body.results[at].name
            raise DepartureError(
                f"each group is right alone, but result {at} of the whole executable is not",
                groups.origins.get(name),
                own_name(name),
                difference(wanted, actual, wrong),
            )
    for at, (given, left) in enumerate(zip(arguments, copies, strict=True)):
        if at not in groups.updates and given.tobytes() != left.tobytes():
            raise DepartureError(f"the executable overwrites argument {at}, which it should read")
