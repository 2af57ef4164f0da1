"""Transforms of one array."""

import enum
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina.core.promotion import as_dtype
from lamina.dataset import _checks
from lamina.dataset._batching import padded_to
from lamina.errors import DTypeError, OutOfRangeError, ShapeError
from lamina.ir import Array


class TypeCast:
    """Converts to a dtype."""

    def __init__(self, data_type: Any) -> None:
        self.data_type = as_dtype(data_type)

    def __call__(self, data: Any) -> Array:
        return np.asarray(data).astype(self.data_type)


class OneHot:
    """Turns labels into rows with a single 1. Smoothing spreads that share over all classes."""

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes = _checks.whole("num_classes", num_classes, 1)
        self.smoothing_rate = _checks.within("smoothing_rate", smoothing_rate, 0, 1)

    def __call__(self, data: Any) -> Array:
        labels = np.asarray(data).squeeze()
        if labels.dtype.kind not in "iu":
            raise DTypeError(f"OneHot needs integer labels, got {labels.dtype}", "use TypeCast")
        outside = labels[(labels < -self.num_classes) | (labels >= self.num_classes)]
        if outside.size:
            raise OutOfRangeError(
                f"OneHot got the label {outside[0]}, but has {self.num_classes} classes"
            )
        is_hot = labels.astype(np.int64)[..., None] % self.num_classes == np.arange(
            self.num_classes
        )
        if not self.smoothing_rate:
            return np.asarray(is_hot, labels.dtype)
        rate = self.smoothing_rate
        return np.asarray(is_hot * (1 - rate) + rate / self.num_classes, np.float64)


class Fill:
    """Sets every element to one value."""

    def __init__(self, fill_value: Any) -> None:
        self.fill_value = fill_value

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        return np.full(
            array.shape, self.fill_value, None if array.dtype.kind in "SU" else array.dtype
        )


class Duplicate:
    """Makes two columns of one."""

    def __call__(self, data: Any) -> tuple[Array, Array]:
        return np.array(data), np.array(data)


class PadEnd:
    """Pads or cuts the end of each axis to a shape. A size of None stays as it is."""

    def __init__(self, pad_shape: Sequence[int | None], pad_value: Any = None) -> None:
        self.pad_shape, self.pad_value = list(pad_shape), pad_value

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        if array.ndim != len(self.pad_shape):
            raise ShapeError(f"PadEnd cannot pad the shape {array.shape} to {self.pad_shape}")
        pairs = zip(array.shape, self.pad_shape, strict=True)
        return padded_to(array, [old if new is None else new for old, new in pairs], self.pad_value)


class Concatenate:
    """Joins the input columns, between `prepend` and `append`."""

    def __init__(self, axis: int = 0, prepend: Any = None, append: Any = None) -> None:
        self.axis, self.prepend, self.append = axis, prepend, append

    def __call__(self, *data: Any) -> Array:
        parts = [each for each in (self.prepend, *data, self.append) if each is not None]
        return np.concatenate([np.asarray(each) for each in parts], self.axis)


class Slice:
    """Takes an index, a list of them, a slice or all (None) of each axis. No axis is dropped."""

    def __init__(self, *slices: Any) -> None:
        self.slices = slices

    def __call__(self, data: Any) -> Array:
        array = np.asarray(data)
        for axis, part in enumerate(self.slices):
            if part is not None and part is not Ellipsis:
                key = part if isinstance(part, slice) else np.atleast_1d(part)
                array = array[(*[slice(None)] * axis, key)]
        return array


class Relational(enum.IntEnum):
    """The comparisons of `Mask`."""

    EQ = 0
    NE = 1
    GT = 2
    GE = 3
    LT = 4
    LE = 5


class Mask:
    """Compares each element with a constant."""

    def __init__(self, operator: Relational, constant: Any, dtype: Any = np.bool_) -> None:
        self.operator, self.constant, self.dtype = Relational(operator), constant, as_dtype(dtype)

    def __call__(self, data: Any) -> Array:
        compare = getattr(operator, self.operator.name.lower())
        return np.asarray(compare(np.asarray(data), self.constant), self.dtype)
