"""Facts that a trace took from run-time numbers, such as `int(size * ratio)`, and their guard."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina import primitives as p
from lamina.core.weak import WEAK_DTYPES
from lamina.ir import Array, Op, Region, Value
from lamina.ir.interpreter import run_region
from lamina.transforms.jit.script import Script

_PYTHON_TYPES = {dtype: kind.__name__ for kind, dtype in WEAK_DTYPES.items()}
_IN_PYTHON = {
    p.add: "{} + {}",
    p.subtract: "{} - {}",
    p.multiply: "{} * {}",
    p.divide: "{} / {}",
    p.floor_divide: "{} // {}",
    p.remainder: "{} % {}",
    p.power: "{} ** {}",
    p.negative: "-{}",
    p.absolute: "abs({})",
    p.sqrt: "math.sqrt({})",
    p.floor: "math.floor({})",
    p.ceil: "math.ceil({})",
    p.trunc: "math.trunc({})",
    p.rint: "round({})",
    p.equal: "{} == {}",
    p.not_equal: "{} != {}",
    p.less: "{} < {}",
    p.less_equal: "{} <= {}",
    p.bitwise_and: "{} & {}",
    p.bitwise_or: "{} | {}",
    p.bitwise_xor: "{} ^ {}",
    p.stop_gradient: "{}",
}


def guard_for(region: Region, expected: list[Array]) -> Callable[..., bool]:
    """The function that tells whether the region gives these results for other numbers.

    Python's own arithmetic answers in a fraction of the interpreter's time. Only its yes counts.
    """
    script = Script(math=math, interpreted=_interpreted(region, expected))
    names = {value: script.variable() for value in region.arguments}
    numbers, lines = ", ".join(names.values()), []
    for op in region.ops:
        expression = _expression(op, [names[operand] for operand in op.operands], script)
        if expression is None:
            return _interpreted(region, expected)
        names[op.result] = script.variable()
        lines.append(f"    {names[op.result]} = {expression}")
    tests = [
        _test(names[value], fact, script)
        for value, fact in zip(region.results, expected, strict=True)
    ]
    lines += [f"    if {' and '.join(tests)}: return True", "except Exception: pass"]
    return script.define(numbers, ["try:", *lines, f"return interpreted({numbers})"])


def _is_python_number(value: Value) -> bool:
    return not value.shape and value.dtype in _PYTHON_TYPES


def _expression(op: Op, operands: list[str], script: Script) -> str | None:
    if len(op.results) != 1 or not all(map(_is_python_number, (*op.operands, op.result))):
        return None
    if op.primitive is p.constant:
        return script.constant(op.attrs["value"].item())
    if op.primitive is p.convert:
        return f"{_PYTHON_TYPES[op.result.dtype]}({operands[0]})"
    return _IN_PYTHON[op.primitive].format(*operands) if op.primitive in _IN_PYTHON else None


def _test(name: str, fact: Array, script: Script) -> str:
    number = fact.item()
    test = f"{name} == {script.constant(number)}"
    if type(number) is float and number == 0:
        test += f" and math.copysign(1, {name}) == {math.copysign(1, number)}"
    return test


def _interpreted(region: Region, expected: list[Array]) -> Callable[..., bool]:
    wanted, passed = [fact.tobytes() for fact in expected], ""

    def hold(*numbers: Any) -> bool:
        nonlocal passed
        key = repr(numbers)
        if key == passed:
            return True
        pairs = zip(numbers, region.arguments, strict=True)
        with np.errstate(all="ignore"):
            facts = run_region(region, [np.array(each, value.dtype) for each, value in pairs])
        if [fact.tobytes() for fact in facts] != wanted:
            return False
        passed = key
        return True

    return hold
