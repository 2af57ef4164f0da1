"""Products and linear algebra."""

from typing import Any

from lamina import numpy as np
from lamina import ops
from lamina.core.tensor import Tensor
from lamina.formats.mindir.table import DERIVED, number, operator, operators

_FIRST_AXIS_OF_THREE = -65530


@operator("MatMul BatchMatMul")
def _product(a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    return np.matmul(a.mT if transpose_a else a, b.mT if transpose_b else b)


operator("Dense", has_bias=DERIVED)(lambda x, weight, bias=None: ops.dense(x, weight, bias))


@operator("Cross")
def _cross(a: Tensor, b: Tensor, dim: int = _FIRST_AXIS_OF_THREE) -> Tensor:
    return np.cross(a, b, axis=a.shape.index(3) if dim == _FIRST_AXIS_OF_THREE else dim)


@operator("MatrixBandPart")
def _band(x: Tensor, lower: Any, upper: Any) -> Tensor:
    """A negative width keeps that whole side."""
    x = x if number(lower) < 0 else np.triu(x, -number(lower))
    return x if number(upper) < 0 else np.tril(x, number(upper))


@operator("Cholesky")
def _cholesky(x: Tensor, upper: bool = False) -> Tensor:
    return np.linalg.cholesky(x).mT if upper else np.linalg.cholesky(x)


operators(
    {
        "Addmm Baddbmm Addmv": lambda x, a, b, beta=1, alpha=1: beta * x + alpha * (a @ b),
        "Cdist": lambda x, y, p=2.0: ops.cdist(x, y, p),
        "Einsum": lambda operands, equation: np.einsum(equation, *operands),
        "MatMulExt BatchMatMulExt Mm Mv Dot": lambda a, b: np.matmul(a, b),
        "MatrixDeterminant": lambda x: np.linalg.det(x),
        "MatrixInverse MatrixInverseExt": lambda x, adjoint=False: np.linalg.inv(
            np.conj(x.mT) if adjoint else x
        ),
        "Outer Ger": lambda a, b: np.outer(a, b),
        "Trace TraceExt": lambda x: np.trace(x),
        "LogMatrixDeterminant": lambda x: tuple(np.linalg.slogdet(x)),
        "MatrixSolve": lambda a, b, adjoint=False: np.linalg.solve(
            np.conj(a.mT) if adjoint else a, b
        ),
    }
)
