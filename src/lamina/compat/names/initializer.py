"""The private helpers of MindSpore's initializers, on which programs build their own."""

from collections.abc import Sequence
from typing import Any

from lamina.ir import Array
from lamina.nn._initializers import fans as _calculate_fan_in_and_fan_out
from lamina.nn._initializers import gain_of as _calculate_gain
from lamina.numpy._arguments import check_option

__all__ = [
    "_assignment",
    "_calculate_correct_fan",
    "_calculate_fan_in_and_fan_out",
    "_calculate_gain",
]


def _assignment(arr: Array, num: Any) -> Array:
    arr[...] = num
    return arr


def _calculate_correct_fan(shape: Sequence[int], mode: str) -> int:
    check_option("_calculate_correct_fan", "mode", mode.lower(), ("fan_in", "fan_out"))
    return _calculate_fan_in_and_fan_out(shape)[mode.lower() == "fan_out"]
