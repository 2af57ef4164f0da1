"""The numbers that instructions compute with. Each knows whether it comes from unwritten memory.

Kernels often compute on the unused end of a buffer, so such a read is not a fault in itself. It
taints what follows from it, and is reported where that reaches an address, a test or an output.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from lamina import primitives as p
from lamina.compat.tik.graph import Raw, apply, reshaped
from lamina.ir import Array, DType, Family, Primitive, Shape, Value, dtypes

TAINT = dtypes.UINT16
_CLEAN = np.zeros((), TAINT)


def _operator(primitive: Primitive, swapped: bool = False) -> Callable[[Data, Any], Data]:
    if swapped:
        return lambda self, other: compute(primitive, other, self)
    return lambda self, other: compute(primitive, self, other)


class Data:
    """An array or an IR value. `taint` numbers the read that spoiled each element, or has 0."""

    __slots__ = ("raw", "taint")
    __array_ufunc__ = None

    def __init__(self, raw: Raw, taint: Raw | None = None) -> None:
        self.raw = raw
        self.taint = None if isinstance(taint, np.ndarray) and not taint.any() else taint

    @property
    def shape(self) -> Shape:
        return self.raw.shape

    @property
    def dtype(self) -> DType:
        return self.raw.dtype

    @property
    def known(self) -> Array | None:
        """Its numbers, unless they depend on a run."""
        return None if isinstance(self.raw, Value) else self.raw

    __add__ = __radd__ = _operator(p.add)
    __sub__, __rsub__ = _operator(p.subtract), _operator(p.subtract, True)
    __mul__ = __rmul__ = _operator(p.multiply)
    __truediv__, __rtruediv__ = _operator(p.divide), _operator(p.divide, True)
    __floordiv__, __rfloordiv__ = _operator(p.floor_divide), _operator(p.floor_divide, True)
    __mod__, __rmod__ = _operator(p.remainder), _operator(p.remainder, True)
    __lshift__, __rshift__ = _operator(p.left_shift), _operator(p.right_shift)
    __and__ = __rand__ = _operator(p.bitwise_and)
    __or__ = __ror__ = _operator(p.bitwise_or)
    __lt__, __gt__ = _operator(p.less), _operator(p.less, True)
    __le__, __ge__ = _operator(p.less_equal), _operator(p.less_equal, True)
    equals, differs = _operator(p.equal), _operator(p.not_equal)

    def __invert__(self) -> Data:
        return compute(p.invert, self)

    def to(self, dtype: DType) -> Data:
        return self if dtype == self.dtype else compute(p.convert, self, dtype=dtype)

    def bits_as(self, dtype: DType) -> Data:
        """The same bits, in a type as wide."""
        if dtype == self.dtype or {dtype, self.dtype} <= dtypes.INTEGERS | dtypes.BOOLS:
            return self.to(dtype)
        return compute(p.bitcast, self, dtype=dtype)

    def moved(self, move: Callable[[Raw], Raw]) -> Data:
        """With its elements rearranged by a function."""
        return Data(move(self.raw), None if self.taint is None else move(self.taint))

    def reshape(self, *shape: int) -> Data:
        return self.moved(lambda raw: reshaped(raw, shape))

    def transpose(self, *order: int) -> Data:
        return self.moved(lambda raw: apply(p.transpose, raw, permutation=order))

    def spread(self, shape: Shape) -> Data:
        return self.moved(lambda raw: _spread(raw, shape))

    def reduced(self, reduction: Primitive, *axes: int) -> Data:
        """Reduced over axes, which may count from the end."""
        attrs = {"axes": tuple(sorted(axis % len(self.shape) for axis in axes)), "keepdims": False}
        taint = None if self.taint is None else apply(p.reduce_max, self.taint, **attrs)
        return Data(apply(reduction, self.raw, **attrs), taint)


def _spread(raw: Raw, shape: Shape) -> Raw:
    return raw if raw.shape == shape else apply(p.broadcast, raw, shape=shape)


def as_data(value: Any, dtype: DType = dtypes.INT64) -> Data:
    """A Python number takes `dtype`, and wraps around in it as in C."""
    if isinstance(value, Data):
        return value
    if isinstance(value, np.ndarray):
        return Data(value)
    if type(value) is int and 0 <= value < 128:
        return Data(np.array(value, dtype))
    if isinstance(value, int) and dtype in dtypes.INTEGERS:
        return Data(np.array(value % 2**64, dtypes.UINT64).astype(dtype))
    return Data(np.array(value, np.float64)).to(dtype)


def _together(values: Sequence[Any]) -> list[Data]:
    dtype = next((each.dtype for each in values if hasattr(each, "dtype")), dtypes.INT64)
    return [as_data(each, dtype) for each in values]


def _worst(taints: Sequence[Raw | None], shape: Shape) -> Raw | None:
    present = [each for each in taints if each is not None]
    return _spread(reduce(lambda a, b: apply(p.maximum, a, b), present), shape) if present else None


def compute(primitive: Primitive, *values: Any, **attrs: Any) -> Data:
    """An elementwise or running primitive, of one or two Data, arrays or Python numbers."""
    operands = _together(values)
    raw = apply(primitive, *[each.raw for each in operands], **attrs)
    taints = [each.taint for each in operands]
    if taints[0] is None is taints[-1]:
        return Data(raw)
    if primitive.family is Family.REDUCTION and taints[0] is not None:
        taints = [apply(p.reduce_max, taints[0], axes=(attrs["axis"],), keepdims=False)]
    return Data(raw, _worst(taints, raw.shape))


def _taint_of(data: Data) -> Raw:
    return _spread(_CLEAN, data.shape) if data.taint is None else data.taint


def where(condition: Data | None, chosen: Any, other: Any) -> Data:
    """A choice for each element. No condition at all holds everywhere."""
    first, second = _together([chosen, other])
    if condition is None:
        return first
    raw = apply(p.select, condition.raw, first.raw, second.raw)
    taint = None
    if first.taint is not None or second.taint is not None:
        taint = apply(p.select, condition.raw, _taint_of(first), _taint_of(second))
    return Data(raw, _worst([taint, condition.taint], raw.shape))


def concatenate(pieces: Sequence[Data], axis: int) -> Data:
    """The pieces, joined along an axis."""
    raw = apply(p.concatenate, *[each.raw for each in pieces], axis=axis)
    if all(each.taint is None for each in pieces):
        return Data(raw)
    return Data(raw, apply(p.concatenate, *map(_taint_of, pieces), axis=axis))


def product(a: Data, b: Data) -> Data:
    """The product of two matrices."""
    raw = apply(p.matmul, a.raw, b.raw)
    taints = [
        None if x.taint is None else apply(p.reduce_max, x.taint, axes=(axis,), keepdims=True)
        for x, axis in ((a, 1), (b, 0))
    ]
    return Data(raw, _worst(taints, raw.shape))


def unsigned(itemsize: int) -> DType:
    """The unsigned integer of so many bytes."""
    return np.dtype(f"u{itemsize}")


def split(values: Data, word: DType) -> Data:
    """The bits of each element as narrower words along a new last axis, the lowest first."""
    bits = values.bits_as(unsigned(values.dtype.itemsize)).reshape(*values.shape, 1)
    shifts = np.arange(0, 8 * bits.dtype.itemsize, 8 * word.itemsize).astype(bits.dtype)
    return ((bits >> shifts) & int(np.iinfo(word).max)).to(word)


def fused(words: Data, dtype: DType) -> Data:
    """Undoes `split`."""
    wide = unsigned(dtype.itemsize)
    shifts = np.arange(0, 8 * wide.itemsize, 8 * words.dtype.itemsize).astype(wide)
    return (words.to(wide) << shifts).reduced(p.reduce_sum, -1).bits_as(dtype)
