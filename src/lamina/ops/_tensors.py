"""Functions on tensors that MindSpore has and NumPy lacks."""

import math
from dataclasses import dataclass
from typing import Any

from lamina import numpy as np
from lamina.core.printing import dtype_name
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError, DTypeError
from lamina.ir import DType, dtypes
from lamina.numpy._arguments import ArrayLike, as_axis, as_shape, check_option
from lamina.numpy._ufuncs import choose_by


@dataclass(frozen=True, repr=False)
class _TypeOfTensor:
    dtype: DType

    def element_type(self) -> DType:
        return self.dtype

    def __repr__(self) -> str:
        return f"Tensor[{dtype_name(self.dtype)}]"


def typeof(x: ArrayLike) -> _TypeOfTensor:
    """A tensor's type, which prints as Tensor[Float32]."""
    return _TypeOfTensor(as_tensor(x, "typeof").dtype)


def one_hot(
    indices: ArrayLike, depth: int, on_value: Any = 1, off_value: Any = 0, axis: int = -1
) -> Tensor:
    """A new axis of length `depth`, with `on_value` at each index. Any other index gives none."""
    x = as_tensor(indices, "one_hot")
    if x.dtype not in dtypes.INTEGERS:
        raise DTypeError(f"one_hot needs integer indices, got {x.dtype}", "convert with astype")
    axis = as_axis(axis, x.shape, "one_hot", added=1)
    classes = np.reshape(np.arange(depth), as_shape(depth, "one_hot") + (1,) * (x.ndim - axis))
    return choose_by(np.expand_dims(x, axis) == classes, on_value, off_value)


def flatten(input: ArrayLike, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    """Join the axes from `start_dim` to `end_dim`. By default the batch axis stays."""
    check_option("flatten", "order", order, ("C", "F"))
    x = as_tensor(input, "flatten")
    if x.ndim < 2:
        return np.ravel(x)
    x = np.transpose(x) if order == "F" else x
    first, last = (as_axis(axis, x.shape, "flatten") for axis in (start_dim, end_dim))
    if first > last:
        raise ArgumentError(f"flatten got start_dim={start_dim} after end_dim={end_dim}")
    joined = math.prod(x.shape[first : last + 1])
    return np.reshape(x, (*x.shape[:first], joined, *x.shape[last + 1 :]))
