"""How a tensor is shown: as MindSpore does, so that ported programs print what they did."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lamina.ir import Array, DType, dtypes

_EDGE = 3
"""How many items show at each end of a long axis."""
_LONGEST_WHOLE_VECTOR = 1000


def dtype_name(dtype: DType) -> str:
    """MindSpore's spelling, such as Float32 or UInt8."""
    return dtype.name.capitalize().replace("Uint", "UInt").replace("Bfloat", "BFloat")


def represent(array: Array) -> str:
    """The shape, the dtype and the values."""
    head = f"Tensor(shape={list(array.shape)}, dtype={dtype_name(array.dtype)}, value="
    if not array.size:
        return f"{head} [])"
    if not array.ndim:
        return f"{head} {array.item():{'g' if array.dtype in dtypes.INEXACT else ''}})"
    longest = _LONGEST_WHOLE_VECTOR if array.ndim == 1 else 2 * _EDGE
    cut = [length > longest for length in array.shape]
    for axis in np.flatnonzero(cut):
        array = array[(*[slice(None)] * axis, np.r_[:_EDGE, -_EDGE:0])]
    show = _formatter(array)
    if array.ndim > 1:
        return f"{head}\n{_nested(array.tolist(), cut, show, indent=1)})"
    per_line = 24 if array.dtype in dtypes.INTEGERS else 12
    return f"{head} {_row(array.tolist(), cut[0], show, per_line)})"


def _formatter(array: Array) -> Callable[[Any], str]:
    if array.dtype in dtypes.INEXACT:
        return ("{:11.4e}" if array.dtype in dtypes.HALVES else "{:15.8e}").format
    width = 5 if array.dtype == dtypes.BOOL else max(len(str(array.min())), len(str(array.max())))
    return lambda value: str(value).rjust(width)


def _row(values: list[Any], is_cut: bool, show: Callable[[Any], str], per_line: int) -> str:
    step = _EDGE if is_cut else per_line
    runs = [", ".join(map(show, values[at : at + step])) for at in range(0, len(values), step)]
    return "[" + (" ... " if is_cut else ",\n ").join(runs) + "]"


def _nested(values: list[Any], cut: list[bool], show: Callable[[Any], str], indent: int) -> str:
    if len(cut) == 1:
        return _row(values, cut[0], show, len(values))
    rows = [_nested(each, cut[1:], show, indent + 1) for each in values]
    newline = "\n" + " " * indent
    text = f",{newline}".join(rows[:_EDGE]) + (f",{newline}..." if cut[0] else "")
    # MindSpore writes no comma before the fourth row.
    rest = f",{newline}".join(rows[_EDGE:])
    return f"[{text}{newline}{rest}]" if rest else f"[{text}]"
