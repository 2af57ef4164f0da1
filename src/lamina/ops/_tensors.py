"""Functions on tensors that MindSpore has and NumPy lacks."""

from dataclasses import dataclass
from typing import Any

from lamina import numpy as np
from lamina.core.printing import dtype_name
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import DTypeError
from lamina.ir import DType, dtypes
from lamina.numpy._arguments import ArrayLike, as_axis, as_shape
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
