"""Runs any stage in NumPy. It is the reference for every target."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from lamina.errors import LaminaError
from lamina.ir import shadow
from lamina.ir.dtypes import Array
from lamina.ir.graph import Function, Op, Region, Value
from lamina.ir.primitive import Family

Observer = Callable[[Op, Sequence[Array], Sequence[Array]], None]
"""Takes an op that has just run, its operands and its results. It must copy what it keeps."""

_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


class _OutOfMemoryError(LaminaError, MemoryError):
    pass


@contextmanager
def observed_by(observe: Observer | None) -> Iterator[None]:
    """Show `observe`, and no other, the ops that run in this block."""
    token = _observer.set(observe)
    try:
        yield
    finally:
        _observer.reset(token)


def evaluate(op: Op, operands: Sequence[Array]) -> list[Array]:
    """The results of one op. An error points at the line that the op came from."""
    primitive = op.primitive
    try:
        if shadow.followed:
            shadow.before(op, operands)
        found = primitive.evaluate(*operands, **op.attrs)
        results = [*map(np.asarray, found)] if primitive.multiple_results else [np.asarray(found)]
        if shadow.followed or primitive.family is Family.MEMORY:
            shadow.after(op, operands, results)
    except LaminaError as error:
        is_own = not op.regions and "callee" not in op.attrs and not primitive.has_effect
        if is_own or error.location is None:
            error.location = op.location or error.location
        raise
    except MemoryError:
        raise _OutOfMemoryError(
            f"there is no memory for {primitive.name} to make {[str(x.type) for x in op.results]}",
            location=op.location,
        ) from None
    return results


def run_region(region: Region, arguments: Sequence[Array]) -> list[Array]:
    """The region's results, which may share memory with its arguments and constants."""
    last_use = {operand: op for op in region.ops for operand in op.operands}
    for result in region.results:
        last_use.pop(result, None)
    arrays: dict[Value, Array] = dict(zip(region.arguments, arguments, strict=True))
    observe = _observer.get()
    for op in region.ops:
        operands = [arrays[operand] for operand in op.operands]
        results = evaluate(op, operands)
        if observe:
            observe(op, operands, results)
        arrays.update(zip(op.results, results, strict=True))
        for operand in op.operands:
            if last_use.get(operand) is op:
                arrays.pop(operand, None)
    return [arrays[result] for result in region.results]


def run(
    function: Function, arguments: Sequence[Array], observe: Observer | None = None
) -> list[Array]:
    """Call a function: apply its updates to the arguments, and return fresh outputs.

    `observe` sees each op outside tile loops, also those of callees, branches and loop bodies.
    """
    with np.errstate(all="ignore"), observed_by(observe):
        results = run_region(function.body, arguments)
    if shadow.followed:
        _check_written(function, results)
    results = [np.array(result, order="C") for result in results]
    count = len(function.outputs)
    for position, value in zip(function.updates, results[count:], strict=True):
        np.copyto(arguments[position], value)
    return results[:count]


def _check_written(function: Function, results: Sequence[Array]) -> None:
    subjects = [f"output {name!r}" for name in function.names_of_outputs()]
    subjects += [f"the update of argument {position}" for position in function.updates]
    for subject, value, result in zip(subjects, function.body.results, results, strict=True):
        try:
            shadow.check_read(result, f"{subject} is not complete: it has")
        except LaminaError as error:
            allocated_at = value.op.location if value.op else None
            error.location = shadow.last_written_at(result) or allocated_at
            raise
