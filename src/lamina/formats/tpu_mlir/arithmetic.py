"""Rounding, saturation and rescaling, as TPU-MLIR's interpreter does them."""

from collections.abc import Callable
from typing import Any

import numpy

import lamina.numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir.program import Element
from lamina.ir import DType, dtypes

# Whether to step up from the floor, given the number, the remainder, one half and the floor.
_ROUNDS_UP: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "HalfUp": lambda x, rest, half, low: rest >= half,
    "HalfDown": lambda x, rest, half, low: rest > half,
    "HalfAwayFromZero": lambda x, rest, half, low: np.where(x < 0, rest > half, rest >= half),
    "HalfTowardsZero": lambda x, rest, half, low: np.where(x < 0, rest >= half, rest > half),
    "HalfToEven": lambda x, rest, half, low: np.where(low % 2 == 0, rest > half, rest >= half),
    "HalfToOdd": lambda x, rest, half, low: np.where(low % 2 == 0, rest >= half, rest > half),
    "TowardsZero": lambda x, rest, half, low: (x < 0) & (rest > 0),
    "Up": lambda x, rest, half, low: rest > 0,
    "Down": lambda x, rest, half, low: rest < 0,
}
ROUNDINGS = tuple(_ROUNDS_UP)


def is_integer(x: Tensor | Element) -> bool:
    """Whether it holds integers."""
    return x.dtype in dtypes.INTEGERS


def widened(x: Tensor) -> Tensor:
    """In the type that ops compute in: int64 or float32."""
    return x.astype(dtypes.INT64 if is_integer(x) else dtypes.FLOAT32, copy=False)


def _stepped(low: Tensor, goes_up: Tensor) -> Tensor:
    return low + goes_up.astype(low.dtype)


def rounded(x: Tensor, mode: str = "HalfAwayFromZero") -> Tensor:
    """The whole numbers next to these floats."""
    low = np.floor(x)
    return _stepped(low, _ROUNDS_UP[mode](x, x - low, 0.5, low))


def shifted(x: Tensor, shift: Any, mode: str = "HalfUp") -> Tensor:
    """`x / 2**shift` in int64. `shift` is a number or an array, and may be negative."""
    shift = numpy.asarray(shift, numpy.int64)
    if abs(shift).max() > 62:
        raise ValueError(f"a shift by {abs(shift).max()} bits leaves 64-bit integers")
    if shift.min() < 0:
        x, shift = x << numpy.asarray(numpy.maximum(-shift, 0)), numpy.maximum(shift, 0)
    if not shift.any():
        return x
    places = np.asarray(shift, dtypes.INT64)
    if mode == "HalfUp":
        return (x + np.asarray((1 << shift) >> 1, dtypes.INT64)) >> places
    low = x >> places
    half = np.asarray(numpy.maximum((1 << shift) >> 1, 1), dtypes.INT64)
    return _stepped(low, _ROUNDS_UP[mode](x, x - (low << places), half, low))


def rescaled(x: Tensor, multiplier: Any, shift: Any, mode: str = "HalfUp") -> Tensor:
    """`x * multiplier / 2**shift`."""
    return shifted(x * np.asarray(multiplier, dtypes.INT64), shift, mode)


def stored(x: Tensor, dtype: DType) -> Tensor:
    """Rounded to a storage type. Integers saturate."""
    if x.dtype == dtype or dtype not in dtypes.INTEGERS or x.dtype == dtypes.BOOL:
        return x.astype(dtype, copy=False)
    if not is_integer(x):
        x = rounded(x).astype(dtypes.FLOAT64)
    limits = numpy.iinfo(dtype)
    return np.clip(x, limits.min, limits.max).astype(dtype)


def real(x: Tensor, element: Element) -> Tensor:
    """The float32 numbers that stored ones stand for."""
    x = x.astype(dtypes.FLOAT32, copy=False)
    if element.zero_point:
        x = x - element.zero_point
    return x if element.scale is None else x * element.scale


def quantised(x: Tensor, element: Element, mode: str = "HalfAwayFromZero") -> Tensor:
    """The stored numbers that stand for these float32 ones."""
    if element.scale is not None:
        x = rounded(x * (1 / element.scale), mode) + element.zero_point
    return stored(x, element.dtype)
