"""Sorting, LAPACK and the FFT, which NumPy runs in a host subnet.

Each works on the last one or two axes. Leading axes are a batch, the same for all operands.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from lamina.errors import LaminaError, ShapeError
from lamina.ir import Array, DType, Family, Primitive, Sample, Shape, TensorType, dtypes
from lamina.primitives._rules import check_axes, common_dtype

_LAPACK = dtypes.INEXACT - dtypes.HALVES
_Types = tuple[TensorType, ...]


class LinAlgError(LaminaError, np.linalg.LinAlgError):
    """A matrix has the wrong shape, or lacks a property that the computation needs."""


def complex_dtype(dtype: DType) -> DType:
    """The complex type that holds a float type."""
    return np.result_type(dtype, dtypes.COMPLEX64)


def _infer_argsort(x: TensorType) -> TensorType:
    check_axes("sort", x, [x.ndim - 1])
    return TensorType(x.shape, dtypes.INT64)


argsort = Primitive(
    "argsort",
    Family.HOST,
    _infer_argsort,
    lambda x: np.argsort(x.astype(dtypes.accumulator(x.dtype), copy=False), kind="stable"),
    samples=lambda: [Sample((shape,)) for shape in [(0,), (37,), (3, 19)]],
)
"""The positions that put the last axis in rising order. Ties keep their order; NaN goes last."""


def _infer_fft(
    x: TensorType,
    *,
    kind: Literal["fft", "ifft", "rfft", "irfft"],
    size: int,
    norm: Literal["backward", "ortho", "forward"],
) -> TensorType:
    allowed = _LAPACK - dtypes.COMPLEXES if kind == "rfft" else dtypes.COMPLEXES
    dtype = common_dtype(kind, [x], allowed)
    if size < 1 or x.shape[-1:] != (size // 2 + 1 if kind == "irfft" else size,):
        raise ShapeError(f"{kind} of {size} points cannot take shape {x.shape}")
    shape = (*x.shape[:-1], size // 2 + 1 if kind == "rfft" else size)
    return TensorType(shape, dtypes.real_part(dtype) if kind == "irfft" else complex_dtype(dtype))


def _data(*shape: int) -> Array:
    """Irregular numbers. As a matrix they have full rank and distinct singular values."""
    return np.sin(np.arange(1.0, np.prod(shape) + 1) ** 2).reshape(shape)


fft = Primitive(
    "fft",
    Family.HOST,
    _infer_fft,
    lambda x, *, kind, size, norm: getattr(np.fft, kind)(x, size, norm=norm),
    samples=lambda: [
        Sample((data,), {"kind": kind, "size": size, "norm": norm})
        for data, kind, size, norm in [
            (_data(2, 5) * (1 + 2j), "fft", 5, "backward"),
            (_data(4) * (1 + 2j), "ifft", 4, "ortho"),
            (_data(2, 6), "rfft", 6, "forward"),
            (_data(2, 3) * (1 + 2j), "irfft", 5, "backward"),
        ]
    ],
    dtypes=frozenset({dtypes.COMPLEX128}),
)
"""NumPy's fft, ifft, rfft or irfft of `size` points, on an operand that needs no padding."""


def _matrices(name: str, a: TensorType, square: bool = True) -> tuple[Shape, int, int]:
    common_dtype(name, [a], _LAPACK)
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise LinAlgError(
            f"{name} needs {'square ' if square else ''}matrices, got shape {a.shape}",
            "the matrices are the last two axes",
        )
    return a.shape[:-2], a.shape[-2], a.shape[-1]


def _lapack(
    name: str,
    infer: Callable[..., Any],
    compute: Callable[..., Any],
    samples: Callable[[], Iterable[Sample]],
    fix: str = "check the matrix for NaN and infinities",
    multiple_results: bool = False,
) -> Primitive:
    def evaluate(*operands: Array, **attrs: Any) -> Any:
        types = infer(*[TensorType(each.shape, each.dtype) for each in operands], **attrs)
        try:
            results = compute(*operands, **attrs)
        except np.linalg.LinAlgError as error:
            raise LinAlgError(f"{name} of shape {operands[0].shape}: {error}", fix) from None
        if not multiple_results:
            return results
        return [np.asarray(each, type.dtype) for each, type in zip(results, types, strict=True)]

    return Primitive(name, Family.HOST, infer, evaluate, None, samples, _LAPACK, multiple_results)


def _square_samples(**attrs: Any) -> list[Sample]:
    """Symmetric and positive definite, with distinct eigenvalues."""
    roots = [_data(3, 3), _data(2, 4, 4)]
    return [Sample((root @ root.mT + np.eye(root.shape[-1]),), attrs) for root in roots]


def _infer_solve(a: TensorType, b: TensorType) -> TensorType:
    _matrices("solve", a)
    if b.shape[:-1] != a.shape[:-1]:
        raise ShapeError(f"solve cannot pair shapes {a.shape} and {b.shape}")
    return TensorType(b.shape, common_dtype("solve", [a, b], _LAPACK))


solve = _lapack(
    "solve",
    _infer_solve,
    np.linalg.solve,
    lambda: [Sample((a, _data(*a.shape[:-1], 2))) for a in (_data(3, 3), _data(2, 4, 4))],
    "lstsq and pinv take singular matrices",
)
"""The matrices x for which a @ x is b."""


def _infer_cholesky(a: TensorType) -> TensorType:
    _matrices("cholesky", a)
    return a


cholesky = _lapack(
    "cholesky",
    _infer_cholesky,
    np.linalg.cholesky,
    _square_samples,
    "a small multiple of eye added to the matrix makes up for rounding",
)
"""The lower factor. It reads only the lower triangle."""

det = _lapack(
    "det", lambda a: TensorType(_matrices("det", a)[0], a.dtype), np.linalg.det, _square_samples
)


def _infer_slogdet(a: TensorType) -> _Types:
    batch = _matrices("slogdet", a)[0]
    return TensorType(batch, a.dtype), TensorType(batch, dtypes.real_part(a.dtype))


slogdet = _lapack(
    "slogdet", _infer_slogdet, np.linalg.slogdet, _square_samples, multiple_results=True
)


def _infer_eigh(a: TensorType, *, vectors: bool) -> _Types:
    _matrices("eigh", a)
    values = TensorType(a.shape[:-1], dtypes.real_part(a.dtype))
    return (values, a) if vectors else (values,)


eigh = _lapack(
    "eigh",
    _infer_eigh,
    lambda a, *, vectors: np.linalg.eigh(a) if vectors else [np.linalg.eigvalsh(a)],
    lambda: _square_samples(vectors=True) + _square_samples(vectors=False),
    multiple_results=True,
)
"""Rising eigenvalues, and eigenvectors if asked for. It reads only the lower triangle."""


def _infer_eig(a: TensorType) -> _Types:
    _matrices("eig", a)
    dtype = complex_dtype(a.dtype)
    return TensorType(a.shape[:-1], dtype), TensorType(a.shape, dtype)


eig = _lapack("eig", _infer_eig, np.linalg.eig, _square_samples, multiple_results=True)
"""Eigenvalues and eigenvectors. They are always complex, since a type cannot depend on values."""


def _infer_qr(a: TensorType, *, full: bool) -> _Types:
    batch, rows, columns = _matrices("qr", a, square=False)
    inner = rows if full else min(rows, columns)
    return TensorType((*batch, rows, inner), a.dtype), TensorType((*batch, inner, columns), a.dtype)


qr = _lapack(
    "qr",
    _infer_qr,
    lambda a, *, full: np.linalg.qr(a, "complete" if full else "reduced"),
    lambda: [Sample((_data(*shape),), {"full": False}) for shape in [(4, 3), (2, 3, 3), (2, 4)]],
    multiple_results=True,
)


def _infer_svd(a: TensorType, *, vectors: bool, full: bool) -> _Types:
    batch, rows, columns = _matrices("svd", a, square=False)
    rank = min(rows, columns)
    values = TensorType((*batch, rank), dtypes.real_part(a.dtype))
    left = TensorType((*batch, rows, rows if full else rank), a.dtype)
    right = TensorType((*batch, columns if full else rank, columns), a.dtype)
    return (left, values, right) if vectors else (values,)


svd = _lapack(
    "svd",
    _infer_svd,
    lambda a, *, vectors, full: np.linalg.svd(a, full) if vectors else [np.linalg.svdvals(a)],
    lambda: [
        Sample((_data(*shape),), {"vectors": vectors, "full": False})
        for shape in [(4, 3), (2, 3, 3), (2, 4)]
        for vectors in (False, True)
    ],
    multiple_results=True,
)
"""U, the falling singular values and the adjoint of V; or the values alone."""
