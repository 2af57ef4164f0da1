"""What all elementwise functions share: NumPy's `out`, `where` and `dtype` arguments."""

from collections.abc import Callable
from typing import Any, Protocol

from lamina import primitives
from lamina.core.arithmetic import elementwise
from lamina.core.dispatch import bind
from lamina.core.promotion import as_dtype, as_operand, result_type, to_raw
from lamina.core.storage import read
from lamina.core.tensor import Tensor, wrap
from lamina.ir import Primitive, dtypes
from lamina.numpy._arguments import ArrayLike, DTypeLike, as_type, deliver


class Unary(Protocol):
    """An elementwise function of one tensor."""

    def __call__(
        self, x: ArrayLike, /, out: Any = None, *, where: Any = True, dtype: DTypeLike = None
    ) -> Tensor: ...


class Binary(Protocol):
    """An elementwise function of two tensors that broadcast together."""

    def __call__(
        self,
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: Any = None,
        *,
        where: Any = True,
        dtype: DTypeLike = None,
    ) -> Tensor: ...


def choose_by(condition: ArrayLike, chosen: ArrayLike, other: ArrayLike) -> Tensor:
    """`where` with three arguments."""
    operands = [as_operand(chosen, "where"), as_operand(other, "where")]
    dtype = result_type(operands)
    mask = to_raw(condition, dtypes.BOOL, "where")
    return wrap(bind(primitives.select, mask, *[to_raw(each, dtype) for each in operands]))


def _with_options(
    compute: Callable[..., Tensor], values: list[Any], out: Any, where: Any, dtype: DTypeLike
) -> Tensor:
    if dtype is None:
        result = compute(*values)
    else:
        wanted = as_dtype(dtype)
        if wanted != dtypes.BOOL:
            values = [as_type(value, wanted, compute.__name__) for value in values]
        result = compute(*values).astype(wanted, copy=False)
    if where is not True:
        result = choose_by(where, result, False if out is None else out)
    return deliver(result, out)


def _name_after(function: Any, compute: Callable[..., Tensor]) -> None:
    function.__name__ = function.__qualname__ = compute.__name__
    function.__doc__, function.__module__ = compute.__doc__, "lamina.numpy"


def unary(compute: Callable[[Any], Tensor]) -> Unary:
    """Give a function of one tensor the arguments of a ufunc."""

    def function(
        x: ArrayLike, /, out: Any = None, *, where: Any = True, dtype: DTypeLike = None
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
        /,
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
    allowed = primitive.dtypes

    def compute(x: ArrayLike) -> Tensor:
        if type(x) is Tensor and x._data.dtype in allowed:
            return wrap(bind(primitive, read(x)))
        return wrap(elementwise(primitive, x))

    compute.__name__, compute.__doc__ = primitive.name, doc
    return unary(compute)


def binary_of(primitive: Primitive, doc: str) -> Binary:
    """The function that applies a primitive to two tensors."""
    allowed = primitive.dtypes

    def compute(x1: ArrayLike, x2: ArrayLike) -> Tensor:
        if type(x1) is Tensor and type(x2) is Tensor:
            dtype = x1._data.dtype
            if dtype is x2._data.dtype and dtype in allowed:
                return wrap(bind(primitive, read(x1), read(x2)))
        return wrap(elementwise(primitive, x1, x2))

    compute.__name__, compute.__doc__ = primitive.name, doc
    return binary(compute)
