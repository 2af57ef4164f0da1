"""Calls and control flow. A region sees only its arguments, so all it needs is an operand."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lamina.errors import ShapeError
from lamina.ir import Array, Family, Function, Primitive, Region, TensorType, dtypes, shadow
from lamina.ir.interpreter import run_region

_Types = tuple[TensorType, ...]
_FLAG = TensorType((), dtypes.BOOL)


def _expect(what: str, found: Sequence[TensorType], needed: Sequence[TensorType]) -> None:
    if tuple(found) != tuple(needed):
        raise ShapeError(f"{what}: got {[*map(str, found)]}, needed {[*map(str, needed)]}")


def _control(
    name: str, infer: Callable[..., _Types], evaluate: Callable[..., Sequence[Array]]
) -> Primitive:
    return Primitive(name, Family.CONTROL, infer, evaluate, multiple_results=True)


def _infer_call(*operands: TensorType, callee: Function) -> _Types:
    _expect(f"the arguments of {callee.name}", operands, callee.body.argument_types)
    return callee.body.result_types


call = _control("call", _infer_call, lambda *operands, callee: run_region(callee.body, operands))
"""Runs `callee`, which has no updates."""


def _is_set(flag: Array) -> bool:
    shadow.check_read(flag, "a condition reads")
    return bool(flag)


def _infer_cond(flag: TensorType, *operands: TensorType, regions: Sequence[Region]) -> _Types:
    then, otherwise = regions
    _expect("the condition of a branch", [flag], [_FLAG])
    for region in regions:
        _expect("the operands of a branch", operands, region.argument_types)
    _expect("the results of the else branch", otherwise.result_types, then.result_types)
    return then.result_types


cond = _control(
    "cond",
    _infer_cond,
    lambda flag, *operands, regions: run_region(regions[0 if _is_set(flag) else 1], operands),
)
"""Runs the first region on the other operands if the first operand is true, else the second."""


def _infer_while(*operands: TensorType, regions: Sequence[Region]) -> _Types:
    test, body = regions
    for region in regions:
        _expect("the operands of a loop", operands, region.argument_types)
    _expect("the condition of a loop", test.result_types, [_FLAG])
    _expect("the values that a loop carries", body.result_types, operands[: len(body.results)])
    return body.result_types


def _while(*operands: Array, regions: Sequence[Region]) -> list[Array]:
    test, body = regions
    state = list(operands)
    while _is_set(run_region(test, state)[0]):
        state[: len(body.results)] = run_region(body, state)
    return state[: len(body.results)]


while_loop = _control("while", _infer_while, _while)
"""Regions: test and body. The body's results replace the leading operands; the rest stay fixed."""


def _infer_scan(
    *operands: TensorType,
    regions: Sequence[Region],
    length: int,
    scanned: int,
    carried: int,
    **_: bool,
) -> _Types:
    (body,) = regions
    if min(length, carried, scanned) < 0 or carried + scanned > len(body.arguments):
        raise ShapeError(
            f"a scan of {length} steps cannot carry {carried} and scan {scanned} values"
        )
    rows = body.argument_types[carried : carried + scanned]
    stacks = [TensorType((length, *row.shape), row.dtype) for row in rows]
    needed = [*body.argument_types[:carried], *stacks, *body.argument_types[carried + scanned :]]
    _expect("the operands of a scan", operands, needed)
    _expect("the values that a scan carries", body.result_types[:carried], operands[:carried])
    outputs = [TensorType((length, *row.shape), row.dtype) for row in body.result_types[carried:]]
    return (*operands[:carried], *outputs)


def _scan(
    *operands: Array,
    regions: Sequence[Region],
    length: int,
    carried: int,
    scanned: int,
    reverse: bool,
) -> list[Array]:
    (body,) = regions
    state, stacks = list(operands[:carried]), operands[carried : carried + scanned]
    outputs = [np.empty((length, *row.shape), row.dtype) for row in body.results[carried:]]
    for step in reversed(range(length)) if reverse else range(length):
        rows = [stack[step, ...] for stack in stacks]
        results = run_region(body, [*state, *rows, *operands[carried + scanned :]])
        state = results[:carried]
        for output, row in zip(outputs, results[carried:], strict=True):
            output[step] = row
    return [*state, *outputs]


scan = _control("scan", _infer_scan, _scan)
"""A loop of `length` steps. Operands: `carried` values, `scanned` stacks of rows, fixed values.

The body returns the next carried values, then rows that are stacked into further results.
"""


def _infer_host_call(*_: TensorType, function: Callable[..., Any], types: _Types) -> _Types:
    return types


host_call = Primitive(
    "host_call",
    Family.HOST,
    _infer_host_call,
    lambda *operands, function, types: function(*[np.array(operand) for operand in operands]),
    multiple_results=True,
    has_effect=True,
)
"""Calls a Python `function` on copies of the operands. It returns arrays of `types`.

Text can hold the function only if it has an `action()`, which says as plain data what it does.
"""
