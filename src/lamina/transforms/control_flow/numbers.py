"""Python's arithmetic and `math`, on numbers that only a run can tell.

Python raises where hardware gives an infinity, and its integers do not overflow. The user's own
operations are checked at run time, so that they fail where they would otherwise differ.
"""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

from lamina import primitives
from lamina.core.dispatch import bind
from lamina.core.storage import read
from lamina.core.weak import WeakNumber, wrap_weak
from lamina.ir import DType, Primitive, dtypes
from lamina.source import is_ours
from lamina.transforms.control_flow.bounds import bounds_of
from lamina.transforms.control_flow.flags import Flag, all_of, comes_from_tensors
from lamina.transforms.control_flow.raising import raise_if
from lamina.transforms.control_flow.session import refuse_if_rolling, without_handlers
from lamina.transforms.control_flow.values import truth

_DIVISIONS = (primitives.divide, primitives.floor_divide, primitives.remainder)
_GROWING: dict[Primitive, Callable[[Any, Any], Any]] = {
    primitives.add: operator.add,
    primitives.subtract: operator.sub,
    primitives.multiply: operator.mul,
    primitives.power: operator.pow,
    primitives.left_shift: lambda a, b: a * 2.0**b,
}
_INTEGER_LIMIT = 2.0**63 - 2.0**12
"""Results are estimated in float64, so this leaves room for four roundings."""
_SMALL_STEP = 2.0**32
"""A count that goes up by less is not checked: it takes billions of turns to overflow."""


def check(primitive: Primitive, dtype: DType, operands: tuple[Any, Any]) -> None:
    """Stage the checks for an operator of WeakNumber."""
    if (primitive not in _GROWING and primitive not in _DIVISIONS) or is_ours(sys._getframe(2)):
        return
    # What follows from float arguments alone is checked by a guard.
    if not any(map(comes_from_tensors, operands)):
        return
    left, right = operands
    if primitive in _DIVISIONS:
        low, high = bounds_of(right)
        if low <= 0 <= high and comes_from_tensors(right):
            refuse_if_rolling()
            raise_if(right == 0, ZeroDivisionError("division by zero"))
    elif dtype == dtypes.INT64:
        _check_size(primitive, left, right)
    elif primitive is primitives.power and _is_float(right) and bounds_of(left).low < 0:
        is_complex = all_of([left < 0, right % 1 > 0])
        _refuse_if(is_complex, ValueError, "this power of a negative Python number is complex")


def _is_float(number: Any) -> bool:
    return type(number) is float or getattr(number, "dtype", None) is dtypes.FLOAT64


def _check_size(primitive: Primitive, left: Any, right: Any) -> None:
    if primitive in (primitives.power, primitives.left_shift) and bounds_of(right).low < 0:
        _refuse_if(right < 0, ValueError, "an int with a negative exponent becomes a float")
    if _fits(primitive, bounds_of(left).magnitude, bounds_of(right).magnitude):
        return
    too_large = abs(_GROWING[primitive](left * 1.0, right)) >= _INTEGER_LIMIT
    _refuse_if(too_large, OverflowError, "this Python int outgrows 64 bits")


def _fits(primitive: Primitive, left: float, right: float) -> bool:
    """Whether the result needs no check, given bounds on the operands."""
    if primitive in (primitives.add, primitives.subtract):
        is_count = max(left, right) == math.inf and min(left, right) <= _SMALL_STEP
        return is_count or left + right < _INTEGER_LIMIT
    try:
        return bool(_GROWING[primitive](float(left), right) < _INTEGER_LIMIT)
    except OverflowError:
        return False


def _refuse_if(flag: Flag, kind: type[Exception], problem: str) -> None:
    """Where Python would go on. The user's handlers are not meant for such an error."""
    if flag is not False:
        refuse_if_rolling()
        with without_handlers():
            raise_if(flag, kind(f"{problem}, which compiled code cannot hold"))


WeakNumber._check = staticmethod(check)  # type: ignore[method-assign]


def _applied(primitive: Primitive, refused: Callable[[Any], Any] | None = None) -> Any:
    def function(number: Any) -> Any:
        if refused is not None:
            raise_if(truth(refused(number)), ValueError("math domain error"))
        return wrap_weak(bind(primitive, read(number)))

    return function


def _exp(number: Any) -> Any:
    result = _applied(primitives.exp)(number)
    overflows = (result == math.inf) & (number != math.inf)
    raise_if(truth(overflows), OverflowError("math range error"))
    return result


def _logarithm(base: float) -> Callable[[Any], Any]:
    """Exact at the powers of the base, as Python's is, since the result is often rounded."""

    def function(number: Any) -> Any:
        result = REAL_FUNCTIONS[math.log](number) / math.log(base)
        whole = _applied(primitives.rint)(result)
        is_exact = read(base**whole == number)
        return wrap_weak(bind(primitives.select, is_exact, read(whole), read(result)))

    return function


def _is_infinite(number: Any) -> Any:
    return abs(number) == math.inf


REAL_FUNCTIONS: dict[Callable[..., Any], Callable[[Any], Any]] = {
    math.sqrt: _applied(primitives.sqrt, lambda number: number < 0),
    math.log: _applied(primitives.log, lambda number: number <= 0),
    math.log2: _logarithm(2.0),
    math.log10: _logarithm(10.0),
    math.sin: _applied(primitives.sin, _is_infinite),
    math.cos: _applied(primitives.cos, _is_infinite),
    math.tanh: _applied(primitives.tanh),
    math.exp: _exp,
    math.fabs: abs,
    math.isnan: lambda number: number != number,
    math.isinf: _is_infinite,
    math.isfinite: lambda number: abs(number) < math.inf,
}
"""Each of these, for a run-time float."""
