"""Python's arithmetic and `math`, on numbers that only a run can tell.

Python raises where hardware gives an infinity, and its integers do not overflow. The user's own
operations are checked at run time, so that they fail where they would otherwise differ.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

from lamina import primitives
from lamina.core.dispatch import bind
from lamina.core.storage import read
from lamina.core.weak import WeakNumber, wrap_weak
from lamina.ir import DType, Primitive, dtypes
from lamina.source import is_ours
from lamina.transforms.control_flow.flags import comes_from_tensors
from lamina.transforms.control_flow.raising import raise_if
from lamina.transforms.control_flow.session import refuse_if_rolling
from lamina.transforms.control_flow.values import truth

_DIVISIONS = (primitives.divide, primitives.floor_divide, primitives.remainder)
_INTEGER_LIMIT = 2.0**63


def check(primitive: Primitive, dtype: DType, operands: tuple[Any, Any]) -> None:
    """Stage the checks for an operator of WeakNumber."""
    grows = dtype == dtypes.INT64 and primitive in _GROWING
    if not (grows or primitive in _DIVISIONS) or is_ours(sys._getframe(2)):
        return
    left, right = operands
    decisive = operands if primitive is primitives.multiply else [right]
    # What follows from float arguments alone is left unchecked, as a check has its price.
    if not all(map(comes_from_tensors, decisive)):
        return
    refuse_if_rolling()
    if primitive in _DIVISIONS:
        raise_if(right == 0, ZeroDivisionError("division by zero"))
        return
    if primitive is not primitives.multiply:
        raise_if(right < 0, ValueError("compiled code needs a float base for a negative exponent"))
    too_large = abs(_GROWING[primitive](left * 1.0, right)) >= _INTEGER_LIMIT
    raise_if(too_large, OverflowError("this Python int has only 64 bits in compiled code"))


_GROWING: dict[Primitive, Callable[[Any, Any], Any]] = {
    primitives.multiply: lambda a, b: a * b,
    primitives.power: lambda a, b: a**b,
    primitives.left_shift: lambda a, b: a * 2.0**b,
}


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


def _is_infinite(number: Any) -> Any:
    return abs(number) == math.inf


REAL_FUNCTIONS: dict[Callable[..., Any], Callable[[Any], Any]] = {
    math.sqrt: _applied(primitives.sqrt, lambda number: number < 0),
    math.log: _applied(primitives.log, lambda number: number <= 0),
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
