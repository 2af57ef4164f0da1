"""Which dtype operands meet in, and how Python and NumPy values become operands.

The rules are NumPy's, except that Python numbers default to 32 bits, and an integer tensor with a
float tensor takes the float's type.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind, quiet
from lamina.core.storage import Storage, read
from lamina.errors import DTypeError, LaminaError, ShapeError
from lamina.ir import Array, DType, dtypes

_DEFAULTS = {
    bool: dtypes.BOOL,
    int: dtypes.INT32,
    float: dtypes.FLOAT32,
    complex: dtypes.COMPLEX64,
}
_RANKS = {
    dtype: rank
    for rank, kind in enumerate([dtypes.BOOLS, dtypes.INTEGERS, dtypes.FLOATS, dtypes.COMPLEXES])
    for dtype in kind
}
_DEFAULT_OF_RANK = list(_DEFAULTS.values())
_CANONICAL = {dtype: dtype for dtype in dtypes.ALL}


class _DoesNotFitError(LaminaError, OverflowError):
    """A Python integer is too large for the dtype that it has to take."""


def as_dtype(spec: Any) -> DType:
    """The dtype that a user means by `spec`. Python's int and float mean 32 bits."""
    try:
        dtype = _DEFAULTS[spec] if isinstance(spec, type) and spec in _DEFAULTS else np.dtype(spec)
        return _CANONICAL[dtype.newbyteorder("=") if not dtype.isnative else dtype]
    except (TypeError, KeyError):
        raise DTypeError(
            f"{spec!r} is not a dtype that tensors can have",
            f"use one of {', '.join(sorted(map(str, dtypes.ALL)))}",
        ) from None


@cache
def promote_types(a: DType, b: DType) -> DType:
    """The dtype in which two tensors meet."""
    low, high = sorted((a, b), key=_RANKS.__getitem__)
    if a == b or (high in dtypes.INEXACT and low not in dtypes.INEXACT):
        return high
    return np.promote_types(dtypes.accumulator(a), dtypes.accumulator(b))


def is_weak(value: Any) -> bool:
    """Whether a value is a Python number, or stands for one."""
    return type(value) in _DEFAULTS or (isinstance(value, Storage) and value._weak)


def as_operand(value: Any, name: str) -> Any:
    """A Python number, or something with a shape and a dtype. `name` is the op, for messages."""
    if isinstance(value, Storage) or type(value) in _DEFAULTS:
        return value
    if isinstance(value, int | float) and not isinstance(value, np.generic):
        return value + 0
    return Held(to_raw(value, name=name))


class Held(Storage):
    """An array on its way into an op."""

    __slots__ = ()

    def __init__(self, raw: Raw) -> None:
        self._data, self._origin = raw, None


def dtype_of(operand: Any) -> DType:
    """An operand's dtype on its own: a weak one has the default of its kind."""
    if not isinstance(operand, Storage):
        return _DEFAULTS[type(operand)]
    dtype = operand._data.dtype
    return _DEFAULT_OF_RANK[_RANKS[dtype]] if operand._weak else dtype


def result_type(operands: Sequence[Any]) -> DType:
    """The dtype in which the results of `as_operand` meet."""
    strong: DType | None = None
    weak = dtypes.BOOL
    for operand in operands:
        dtype = dtype_of(operand)
        if is_weak(operand):
            weak = max(weak, dtype, key=_RANKS.__getitem__)
        else:
            strong = dtype if strong is None else promote_types(strong, dtype)
    if strong is None:
        return weak
    return strong if _RANKS[weak] <= _RANKS[strong] else promote_types(strong, weak)


def convert(raw: Raw, dtype: DType) -> Raw:
    """`raw` in another dtype; itself if it has that dtype."""
    return raw if raw.dtype == dtype else bind(primitives.convert, raw, dtype=dtype)


def to_raw(value: Any, dtype: DType | None = None, name: str = "this operation") -> Raw:
    """The contents of a tensor, array, number or nested list. They may share its memory."""
    if type(value) in _DEFAULTS:
        return _from_python(value, dtype or _DEFAULTS[type(value)])
    if isinstance(value, Storage):
        raw = value._data if type(value) is Held else read(value)
        return convert(raw, dtype or dtype_of(value))
    if isinstance(value, list | tuple | range):
        return _from_sequence(value, dtype, name)
    if isinstance(value, int | float | complex) and not isinstance(value, np.generic):
        return _from_python(value, dtype or dtype_of(as_operand(value, name)))
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        raise _not_a_tensor(value, name)
    return convert(array.astype(as_dtype(array.dtype), copy=False), dtype or as_dtype(array.dtype))


def _not_a_tensor(value: Any, name: str) -> DTypeError:
    problem = f"{name} needs a tensor, an array or a number, got "
    if value is not None:
        return DTypeError(problem + type(value).__name__)
    from lamina.core.none_source import explain_none

    error = DTypeError(problem + "None", "return or pass a tensor on every path")
    error.cause = explain_none()
    return error


def _from_python(value: Any, dtype: DType) -> Array:
    try:
        return quiet().run(np.array, value, dtype)
    except OverflowError as error:
        raise _DoesNotFitError(str(error), "ask for a wider dtype, such as int64") from None
    except (TypeError, ValueError) as error:
        raise DTypeError(f"cannot make a {dtype} tensor of this: {error}") from None


def _from_sequence(items: Sequence[Any], dtype: DType | None, name: str) -> Raw:
    if _holds_only_numbers(items, depth=0):
        try:
            kind = np.array(items).dtype
        except ValueError as error:
            raise ShapeError(f"{name} needs rows of equal length: {error}") from None
        if kind == dtypes.FLOAT64 and not _holds_floats(items):
            kind = dtypes.INT64  # NumPy falls back to floats for integers that no one type holds.
        default = _DEFAULT_OF_RANK[_RANKS.get(kind, _RANKS[dtypes.INT32])]
        return _from_python(items, dtype or default)
    operands = [as_operand(_row(item, dtype, name), name) for item in items]
    common = dtype or result_type(operands)
    rows = [to_raw(operand, common) for operand in operands]
    if len({row.shape for row in rows}) > 1:
        shapes = sorted({row.shape for row in rows})
        raise ShapeError(f"{name} needs rows of equal shape, got {shapes}")
    rows = [bind(primitives.reshape, row, shape=(1, *row.shape)) for row in rows]
    return bind(primitives.concatenate, *rows, axis=0)


def _row(item: Any, dtype: DType | None, name: str) -> Any:
    """An item of a nested list, with inner lists already in the dtype that was asked for."""
    return Held(to_raw(item, dtype, name)) if isinstance(item, list | tuple) else item


def _holds_floats(items: Sequence[Any]) -> bool:
    """An empty list counts, as it does in NumPy."""
    return not items or any(
        _holds_floats(item) if isinstance(item, list | tuple | range) else type(item) is float
        for item in items
    )


def _holds_only_numbers(items: Sequence[Any], depth: int) -> bool:
    if depth == 64:
        raise ShapeError("a tensor has at most 64 axes, and this list is nested deeper")
    if set(map(type, items)) <= _DEFAULTS.keys():
        return True
    return all(
        isinstance(item, list | tuple | range) and _holds_only_numbers(item, depth + 1)
        for item in items
    )
