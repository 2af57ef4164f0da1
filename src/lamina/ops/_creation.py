"""New tensors, with MindSpore's default dtypes."""

import builtins
from collections.abc import Sequence, Sized
from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.ir import dtypes
from lamina.numpy._arguments import ArrayLike, DTypeLike, ShapeLike, integer, static
from lamina.ops._checks import integer_tensor


def zeros(size: ShapeLike, dtype: DTypeLike = None) -> Tensor:
    """Zeros; float32 unless told."""
    return np.zeros(size, dtypes.FLOAT32 if dtype is None else dtype)


def ones(shape: ShapeLike, dtype: DTypeLike = None) -> Tensor:
    """Ones; float32 unless told."""
    return np.ones(shape, dtypes.FLOAT32 if dtype is None else dtype)


def full(size: ShapeLike, fill_value: Any, *, dtype: DTypeLike = None) -> Tensor:
    """One value everywhere. A Python integer gives int64, and a float float32."""
    is_integer = dtype is None and type(fill_value) is int
    return np.full(size, fill_value, dtypes.INT64 if is_integer else dtype)


def fill(type: DTypeLike, shape: ShapeLike, value: Any) -> Tensor:
    """`full`, with the dtype first."""
    return np.full(shape, value, type)


def zeros_like(input: ArrayLike, *, dtype: DTypeLike = None) -> Tensor:
    """Zeros with the shape and dtype of a tensor."""
    return np.zeros_like(input, dtype)


def ones_like(input: ArrayLike, *, dtype: DTypeLike = None) -> Tensor:
    """Ones with the shape and dtype of a tensor."""
    return np.ones_like(input, dtype)


def full_like(input: ArrayLike, fill_value: Any, *, dtype: DTypeLike = None) -> Tensor:
    """One value everywhere, with the shape and dtype of a tensor."""
    return np.full_like(input, fill_value, dtype)


def eye(n: int, m: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """A matrix with ones on its diagonal."""
    return np.eye(n, m, dtype=dtypes.FLOAT32 if dtype is None else dtype)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: DTypeLike = None) -> Tensor:
    """Evenly spaced values below `end`. Python integers give int64."""
    start, end = (0, start) if end is None else (start, end)
    if dtype is None and all(type(each) is int for each in (start, end, step)):
        dtype = dtypes.INT64
    return np.arange(start, end, step, dtype=dtype)


def range(start: Any, end: Any, step: Any, maxlen: int = 1000000) -> Tensor:
    """`arange`. The length is known when compiling, so `maxlen` has no use."""
    return arange(start, end, step)


def linspace(start: ArrayLike, end: ArrayLike, steps: int) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    return np.linspace(start, end, integer(steps, "steps of linspace"))  # type: ignore[no-any-return]


def scalar_to_tensor(input_x: Any, dtype: DTypeLike = dtypes.FLOAT32) -> Tensor:
    """A number as a 0-d tensor."""
    return Tensor(input_x, dtype)


def tuple_to_array(input_x: Sequence[Any]) -> Tensor:
    """Numbers as an int32 or float32 vector."""
    return np.array(input_x)


def tuple_len(x: Sized) -> int:
    """len(x)."""
    return len(x)


def make_range(*bounds: int) -> tuple[int, ...]:
    """Python's range, as a tuple."""
    return tuple(builtins.range(*bounds))


def sequence_mask(lengths: ArrayLike, maxlen: int | None = None) -> Tensor:
    """A new last axis that is true below each length. Compiled code needs `maxlen`."""
    ends = integer_tensor(lengths, "sequence_mask", "lengths")
    if maxlen is None:
        maxlen = int(static(ends, "the width of sequence_mask, which has no maxlen").max(initial=0))
    return np.arange(maxlen) < ends[..., None]
