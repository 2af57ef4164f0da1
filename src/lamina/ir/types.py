"""The type of a value: a static shape and a dtype."""

import math
from typing import NamedTuple, TypeAlias

from lamina.ir.dtypes import DType

Shape: TypeAlias = tuple[int, ...]


class TensorType(NamedTuple):
    """A shape and a dtype."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"
