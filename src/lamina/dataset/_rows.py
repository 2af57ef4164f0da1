"""A row is a tuple with one value for each column: an array, or a dict of such values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from lamina.errors import ArgumentError, DTypeError, ShapeError

Row: TypeAlias = tuple[Any, ...]


def as_value(value: Any, column: str) -> Any:
    """A copy as an array, so that the user's code may reuse or change what it handed over."""
    if type(value) is not np.ndarray and isinstance(value, Mapping):
        return {key: as_value(item, f"{column}.{key}") for key, item in value.items()}
    try:
        array = np.array(value, order="C")
    except ValueError as error:
        raise ShapeError(
            f"column {column!r} is not one array: {error}", "pad its parts to one shape"
        ) from None
    if array.dtype.kind == "O":
        if array.size and all(isinstance(item, str) for item in array.flat):
            return array.astype(str)
        raise DTypeError(
            f"column {column!r} got {type(value).__name__}, which is no array of numbers or text",
            "return arrays, Tensors, numbers or strings",
        )
    return array


def as_row(result: Any, columns: Sequence[str], maker: str) -> Row:
    """What the user's code returned, as a row. `maker` names that code in messages."""
    values = split_columns(result, columns, maker)
    return tuple(map(as_value, values, columns))


def split_columns(result: Any, columns: Sequence[str], maker: str) -> Sequence[Any]:
    """A tuple holds the columns. So does a list, if there are several."""
    is_split = isinstance(result, tuple) or (isinstance(result, list) and len(columns) > 1)
    values = result if is_split else (result,)
    if len(values) != len(columns):
        raise ArgumentError(
            f"{maker} gave {len(values)} values for the {len(columns)} columns {list(columns)}",
            "return a tuple with one value for each column, or name other columns",
        )
    return values


def each_array(function: Callable[[Any], Any], value: Any) -> Any:
    """`function` of a column's array, or of each array in its dict."""
    if isinstance(value, dict):
        return {key: each_array(function, item) for key, item in value.items()}
    return function(value)


def size_in_bytes(values: Any) -> int:
    """Of all the arrays in a row."""
    return sum(
        size_in_bytes(value.values()) if isinstance(value, dict) else value.nbytes
        for value in values
    )


def positions_of(wanted: Sequence[str], columns: Sequence[str]) -> list[int]:
    """Where each of the wanted columns is."""
    for name in wanted:
        if name not in columns:
            raise ArgumentError(f"there is no column {name!r}", f"use one of {list(columns)}")
    return [columns.index(name) for name in wanted]
