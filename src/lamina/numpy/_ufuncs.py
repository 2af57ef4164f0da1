"""What all elementwise functions share: NumPy's `out`, `where` and `dtype` arguments."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from lamina import primitives
from lamina.core.arithmetic import elementwise
from lamina.core.dispatch import Raw, bind
from lamina.core.promotion import as_dtype, as_operand, result_type, to_raw
from lamina.core.storage import read
from lamina.core.tensor import Tensor, binary_operator, unary_operator, wrap
from lamina.ir import DType, Primitive, dtypes
from lamina.numpy._arguments import ArrayLike, DTypeLike, as_type, deliver
from lamina.numpy._mindspore import is_dtype


class Unary(Protocol):
    """An elementwise function of one tensor."""

    def __call__(
        self, x: ArrayLike, out: Any = None, *, where: Any = True, dtype: DTypeLike = None
    ) -> Tensor: ...


class Binary(Protocol):
    """An elementwise function of two tensors that broadcast together."""

    def __call__(
        self,
        x1: ArrayLike,
        x2: ArrayLike,
        out: Any = None,
        *,
        where: Any = True,
        dtype: DTypeLike = None,
    ) -> Tensor: ...


def _plain_dtype(first: Any, second: Any) -> DType | None:
    """The dtype of two tensors that share it, or of a float tensor that meets a Python real."""
    if type(first) is not Tensor:
        first, second = second, first
    if type(first) is not Tensor:
        return None
    dtype = first._data.dtype
    if type(second) is Tensor:
        return dtype if second._data.dtype is dtype else None
    return dtype if type(second) in (int, float) and dtype in dtypes.FLOATS else None


def _contents(value: Any, dtype: DType) -> Raw:
    """One of two operands that have a plain dtype."""
    return read(value) if type(value) is Tensor else to_raw(value, dtype)


def choose_by(condition: ArrayLike, chosen: ArrayLike, other: ArrayLike) -> Tensor:
    """`where` with three arguments."""
    mask, dtype = to_raw(condition, dtypes.BOOL, "where"), _plain_dtype(chosen, other)
    if dtype is not None:
        raws = [_contents(chosen, dtype), _contents(other, dtype)]
    else:
        operands = [as_operand(chosen, "where"), as_operand(other, "where")]
        raws = [to_raw(each, result_type(operands)) for each in operands]
    return wrap(bind(primitives.select, mask, *raws))


def _with_options(
    compute: Callable[..., Tensor], values: list[Any], out: Any, where: Any, dtype: DTypeLike
) -> Tensor:
    if dtype is None and is_dtype(out):  # MindSpore has the dtype where NumPy has `out`.
        out, dtype = None, out
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    result = compute(*values) if dtype is None else in_dtype(compute, values, dtype)
    if where is not True:
        result = choose_by(where, result, False if out is None else out)
    if hasattr(out, "shape") and out.shape != result.shape:
        result = wrap(bind(primitives.broadcast, read(result), shape=out.shape))
    return deliver(result, out)


def in_dtype(compute: Callable[..., Tensor], values: list[Any], dtype: DTypeLike) -> Tensor:
    """Compute in a dtype, as NumPy does. To a lower kind only the result converts."""
    wanted, name = as_dtype(dtype), compute.__name__
    given = result_type([as_operand(value, name) for value in values])
    if np.can_cast(dtypes.accumulator(given), dtypes.accumulator(wanted), "same_kind"):
        values = [as_type(value, wanted, name) for value in values]
    return compute(*values).astype(wanted, copy=False)


def _name_after(function: Any, compute: Callable[..., Tensor]) -> None:
    function.__name__ = function.__qualname__ = compute.__name__
    function.__doc__, function.__module__ = compute.__doc__, "lamina.numpy"


def unary(compute: Callable[[Any], Tensor]) -> Unary:
    """Give a function of one tensor the arguments of a ufunc."""

    def function(
        x: ArrayLike, out: Any = None, *, where: Any = True, dtype: DTypeLike = None
    ) -> Tensor:
        if out is None and dtype is None and where is True:
            return compute(x)
        return _with_options(compute, [x], out, where, dtype)

    _name_after(function, compute)
    return function


def binary(compute: Callable[[Any, Any], Tensor]) -> Binary:
    """Give a function of two tensors the arguments of a ufunc."""

    def function(
        x1: ArrayLike,
        x2: ArrayLike,
        out: Any = None,
        *,
        where: Any = True,
        dtype: DTypeLike = None,
    ) -> Tensor:
        if out is None and dtype is None and where is True:
            return compute(x1, x2)
        return _with_options(compute, [x1, x2], out, where, dtype)

    _name_after(function, compute)
    return function


def unary_of(primitive: Primitive, doc: str) -> Unary:
    """The function that applies a primitive to one tensor."""
    compute = unary_operator(primitive)
    compute.__name__, compute.__doc__ = primitive.name, doc
    return unary(compute)


def binary_of(primitive: Primitive, doc: str) -> Binary:
    """The function that applies a primitive to two tensors."""
    allowed = primitive.dtypes
    method = binary_operator(primitive) if isinstance(primitive.evaluate, np.ufunc) else None

    def compute(x1: ArrayLike, x2: ArrayLike) -> Tensor:
        if method and type(x1) is Tensor and type(x2) in (Tensor, int, float):
            return method(x1, x2)
        dtype = _plain_dtype(x1, x2)
        if dtype is not None and dtype in allowed:
            return wrap(bind(primitive, _contents(x1, dtype), _contents(x2, dtype)))
        return wrap(elementwise(primitive, x1, x2))

    compute.__name__, compute.__doc__ = primitive.name, doc
    return binary(compute)
