"""Layers without Parameters that rearrange a tensor."""

from typing import Any

from lamina.core.tensor import Tensor
from lamina.nn._cell import Cell
from lamina.ops._tensors import flatten


class Identity(Cell):
    """Returns its input. It takes and ignores any settings, so it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, input: Any) -> Any:
        return input


class Flatten(Cell):
    """Joins the axes from `start_dim` to `end_dim` into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Tensor) -> Tensor:
        return flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)
