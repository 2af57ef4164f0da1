"""Linear algebra. Factorizations run in NumPy's LAPACK; the rest is compiled like any code."""

from lamina.numpy._products import matmul, tensordot, vecdot
from lamina.numpy._shapes import matrix_transpose
from lamina.numpy.linalg._factors import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    lstsq,
    matrix_rank,
    pinv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from lamina.numpy.linalg._matrices import cross, diagonal, matrix_power, multi_dot, outer, trace
from lamina.numpy.linalg._norms import cond, matrix_norm, norm, vector_norm
from lamina.primitives.host import LinAlgError

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
