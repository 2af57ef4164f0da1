"""Layers that MindSpore 2.x removed or keeps only for old programs."""

from typing import Any

from lamina import nn
from lamina import numpy as np
from lamina.compat.names.common import unchanged
from lamina.compat.operations.windows import resize_bilinear
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError

__all__ = ["MatMul", "Norm", "Range", "ResizeBilinear", "_Loss", "opt_init_args_register"]

_Loss = nn.LossBase
opt_init_args_register = unchanged


class ResizeBilinear(nn.Cell):
    """Resizes images to a size, or by a whole factor, that the call gives."""

    def __init__(self, half_pixel_centers: bool = False) -> None:
        super().__init__()
        self.half_pixel_centers = half_pixel_centers

    def construct(
        self, x: Tensor, size: Any = None, scale_factor: Any = None, align_corners: bool = False
    ) -> Tensor:
        if (size is None) == (scale_factor is None):
            raise ArgumentError("ResizeBilinear needs exactly one of size and scale_factor")
        size = size or [length * scale_factor for length in x.shape[2:]]
        return resize_bilinear(
            x, size=size, align_corners=align_corners, half_pixel_centers=self.half_pixel_centers
        )


class MatMul(nn.Cell):
    """`x1 @ x2`, with the last two axes of either swapped first."""

    def __init__(self, transpose_x1: bool = False, transpose_x2: bool = False) -> None:
        super().__init__()
        self.transpose_x1, self.transpose_x2 = transpose_x1, transpose_x2

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        left = x1.mT if self.transpose_x1 and x1.ndim > 1 else x1
        return np.matmul(left, x2.mT if self.transpose_x2 and x2.ndim > 1 else x2)


class Norm(nn.Cell):
    """The Euclidean norm over some axes: all of them, unless told."""

    def __init__(self, axis: Any = (), keep_dims: bool = False) -> None:
        super().__init__()
        self.axis, self.keep_dims = axis, keep_dims

    def construct(self, x: Tensor) -> Tensor:
        axis = None if self.axis == () else self.axis
        return np.sqrt(np.sum(np.square(x), axis, keepdims=self.keep_dims))


class Range(nn.Cell):
    """Gives `arange(start, limit, delta)`."""

    def __init__(self, start: Any, limit: Any = None, delta: Any = 1) -> None:
        super().__init__()
        self.bounds = start, limit, delta

    def construct(self) -> Tensor:
        return np.arange(*self.bounds)
