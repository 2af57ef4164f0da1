"""Reductions, running reductions and the matrix product.

float16 and bfloat16 are accumulated in float32 and rounded once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lamina.errors import ShapeError
from lamina.ir import (
    Access,
    Array,
    DType,
    Family,
    IndexMap,
    Primitive,
    Sample,
    Shape,
    TensorType,
    dtypes,
)
from lamina.primitives._rules import broadcast_accesses, broadcast_shapes, check_axes, common_dtype


def _wide(x: Array) -> Array:
    return x.astype(dtypes.FLOAT32) if x.dtype in dtypes.HALVES else x


def _reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    kept = [(axis, size) for axis, size in enumerate(shape) if keepdims or axis not in axes]
    return tuple([1 if axis in axes else size for axis, size in kept])


def _check_not_empty(name: str, x: TensorType, axes: Shape) -> None:
    if any(x.shape[axis] == 0 for axis in axes):
        raise ShapeError(f"{name} of no elements has no value: shape {x.shape}, axes {axes}")


def _reduce_map(x: TensorType, *, axes: Shape, keepdims: bool) -> IndexMap:
    kept = [axis for axis in range(x.ndim) if keepdims or axis not in axes]
    loop_axis = {axis: position for position, axis in enumerate(kept)}
    loop_axis |= {axis: position for position, axis in enumerate(axes, len(kept))}
    accesses = tuple(Access(loop_axis[axis]) for axis in range(x.ndim))
    return IndexMap((accesses,), tuple(x.shape[axis] for axis in axes))


def _reduce_samples() -> list[Sample]:
    cases = [((), ()), ((0, 3), (1,)), ((37,), (0,)), ((5, 19), (0,)), ((3, 2, 9), (0, 2))]
    return [
        Sample((shape,), {"axes": axes, "keepdims": len(shape) == 3}) for shape, axes in cases
    ] + [Sample(((11, 19),), {"axes": (1,), "keepdims": True})]


def _reduction(name: str, ufunc: np.ufunc) -> Primitive:
    def infer(x: TensorType, *, axes: Shape, keepdims: bool) -> TensorType:
        check_axes(name, x, axes)
        if ufunc.identity is None:
            _check_not_empty(name, x, axes)
        return TensorType(_reduced_shape(x.shape, axes, keepdims), x.dtype)

    def evaluate(x: Array, *, axes: Shape, keepdims: bool) -> Array:
        wide = _wide(x)
        return np.asarray(ufunc.reduce(wide, axes, wide.dtype, keepdims=keepdims), x.dtype)

    return Primitive(
        f"reduce_{name}", Family.REDUCTION, infer, evaluate, _reduce_map, _reduce_samples
    )


reduce_sum = _reduction("sum", np.add)
reduce_prod = _reduction("prod", np.multiply)
reduce_max = _reduction("max", np.maximum)
reduce_min = _reduction("min", np.minimum)


def neutral_element(reduction: Primitive, dtype: DType) -> Array:
    """The number that leaves a reduction, or a product's sum, unchanged."""
    if reduction not in (reduce_max, reduce_min):
        return np.array(reduction is reduce_prod, dtype)
    ends: tuple[float, float] = (False, True) if dtype == dtypes.BOOL else (-np.inf, np.inf)
    if dtype in dtypes.INTEGERS:
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array(ends[reduction is reduce_min], dtype)


def _axis_samples() -> list[Sample]:
    cases = [((0, 3), 1), ((37,), 0), ((5, 19), 0), ((11, 9), 1), ((2, 1, 3), 1)]
    return [Sample((shape,), {"axis": axis}) for shape, axis in cases]


def _position(name: str, find: Callable[..., Any]) -> Primitive:
    def infer(x: TensorType, *, axis: int) -> TensorType:
        check_axes(name, x, [axis])
        _check_not_empty(name, x, (axis,))
        return TensorType(_reduced_shape(x.shape, (axis,), False), dtypes.INT64)

    return Primitive(
        name, Family.REDUCTION, infer, lambda x, *, axis: find(_wide(x), axis), None, _axis_samples
    )


argmax = _position("argmax", np.argmax)
argmin = _position("argmin", np.argmin)


def _running_map(x: TensorType, *, axis: int) -> IndexMap:
    return IndexMap((tuple(map(Access, range(x.ndim))),), indivisible=frozenset({axis}))


def _running(name: str, ufunc: np.ufunc) -> Primitive:
    def infer(x: TensorType, *, axis: int) -> TensorType:
        check_axes(name, x, [axis])
        return x

    def evaluate(x: Array, *, axis: int) -> Array:
        wide = _wide(x)
        return np.asarray(ufunc.accumulate(wide, axis, wide.dtype), x.dtype)

    return Primitive(name, Family.REDUCTION, infer, evaluate, _running_map, _axis_samples)


cumsum = _running("cumsum", np.add)
cumprod = _running("cumprod", np.multiply)


def _infer_matmul(a: TensorType, b: TensorType) -> TensorType:
    problem = f"matmul cannot multiply shapes {a.shape} and {b.shape}"
    if a.ndim < 2 or b.ndim < 2:
        raise ShapeError(problem, "give each operand at least two axes")
    if a.shape[-1] != b.shape[-2]:
        raise ShapeError(
            f"{problem}: rows of {a.shape[-1]} meet columns of {b.shape[-2]}",
            "transpose an operand, or check the layer's input width",
        )
    try:
        batch = broadcast_shapes("matmul", [a.shape[:-2], b.shape[:-2]])
    except ShapeError as error:
        raise ShapeError(f"{problem}: their leading axes do not broadcast", error.fix) from None
    dtype = common_dtype("matmul", [a, b], dtypes.ALL)
    return TensorType((*batch, a.shape[-2], b.shape[-1]), dtype)


def _matmul_map(a: TensorType, b: TensorType) -> IndexMap:
    batch = broadcast_shapes("matmul", [a.shape[:-2], b.shape[:-2]])
    row, column, depth = map(Access, range(len(batch), len(batch) + 3))
    operands = (
        (*broadcast_accesses(a.shape[:-2], batch), row, depth),
        (*broadcast_accesses(b.shape[:-2], batch), depth, column),
    )
    return IndexMap(operands, (a.shape[-1],))


def _matmul(a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2 and a.size:
        # One large product is quicker in BLAS than many small ones.
        return _matmul(a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[-1])
    return np.asarray(np.matmul(_wide(a), _wide(b)), a.dtype)


matmul = Primitive(
    "matmul",
    Family.CONTRACTION,
    _infer_matmul,
    _matmul,
    _matmul_map,
    lambda: [
        Sample(pair)
        for pair in [
            ((3, 0), (0, 2)),
            ((0, 3), (3, 2)),
            ((1, 9), (9, 1)),
            ((13, 7), (7, 19)),
            ((2, 1, 3, 5), (3, 5, 4)),
        ]
    ],
)
"""NumPy's matmul on operands of two or more axes."""
