"""Products of matrices, and distances."""

from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.numpy._arguments import ArrayLike, with_rank


def matmul(input: ArrayLike, other: ArrayLike) -> Tensor:
    """The matrix product, with the leading axes broadcast."""
    return np.matmul(input, other)


def mm(input: ArrayLike, mat2: ArrayLike) -> Tensor:
    """The product of two matrices."""
    return with_rank(input, "mm", 2, 2) @ with_rank(mat2, "mm", 2, 2)


def bmm(input_x: ArrayLike, mat2: ArrayLike) -> Tensor:
    """The products of two batches of matrices."""
    return with_rank(input_x, "bmm", 3) @ with_rank(mat2, "bmm", 2)


def addmm(
    input: ArrayLike, mat1: ArrayLike, mat2: ArrayLike, *, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    """beta * input + alpha * mat1 @ mat2."""
    return mm(mat1, mat2) * alpha + input * beta  # type: ignore[no-any-return]


def baddbmm(
    input: ArrayLike, batch1: ArrayLike, batch2: ArrayLike, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    """beta * input + alpha * batch1 @ batch2."""
    return bmm(batch1, batch2) * alpha + input * beta  # type: ignore[no-any-return]


def dot(input: ArrayLike, other: ArrayLike) -> Tensor:
    """The sum over the last axis of one and the second last of the other, as in NumPy."""
    return np.dot(input, other)


def tensor_dot(x1: ArrayLike, x2: ArrayLike, axes: Any) -> Tensor:
    """The sum over pairs of axes, as in `numpy.tensordot`."""
    return np.tensordot(x1, x2, axes)


def outer(input: ArrayLike, vec2: ArrayLike) -> Tensor:
    """The product of each element of one vector with each of another."""
    return np.outer(input, vec2)


ger = outer


def einsum(equation: str, *operands: ArrayLike) -> Tensor:
    """Products and sums in Einstein's notation."""
    return np.einsum(equation, *operands)


def inverse(input: ArrayLike) -> Tensor:
    """The inverse of each matrix."""
    return np.linalg.inv(input)


def cdist(x1: ArrayLike, x2: ArrayLike, p: float = 2.0) -> Tensor:
    """The p-norm distance from each row of one to each row of the other."""
    a, b = with_rank(x1, "cdist", 2), with_rank(x2, "cdist", 2)
    return np.norm(a[..., :, None, :] - b[..., None, :, :], p, -1)
