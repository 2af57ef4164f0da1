"""Sequences and optionals, which are lists and None while the model is built."""

from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.importing import limits
from lamina.formats.importing.converters import Tensors
from lamina.formats.importing.limits import LimitError
from lamina.formats.importing.tracing import constant, numbers_of
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import axis_of, require
from lamina.formats.onnx.operators.control import Body
from lamina.formats.onnx.operators.shapes import pieces
from lamina.ir import dtypes


def _check_length(length: int) -> None:
    if length > limits.LONGEST_LIST:
        raise LimitError(f"a sequence may have at most {limits.LONGEST_LIST:,} tensors")


def _position(position: int, sequence: Tensors, spare: int = 0) -> int:
    count = len(sequence)
    require(-count <= position < count + spare, f"{count} tensors have no position {position}")
    return position + count if position < 0 else position


@operator("SequenceEmpty")
def _empty(*, dtype: int = 1) -> Tensors:
    return []


@operator("SequenceConstruct")
def _construct(*inputs: Tensor) -> Tensors:
    return list(inputs)


@operator("SequenceLength")
def _length(sequence: Tensors) -> Tensor:
    return constant(len(sequence), dtypes.INT64)


@operator("SequenceAt")
def _at(sequence: Tensors, position: int) -> Tensor:
    return sequence[_position(position, sequence)]


@operator("SequenceInsert")
def _insert(sequence: Tensors, x: Tensor, position: int | None = None) -> Tensors:
    _check_length(len(sequence) + 1)
    at = len(sequence) if position is None else _position(position, sequence, spare=1)
    return [*sequence[:at], x, *sequence[at:]]


@operator("SequenceErase")
def _erase(sequence: Tensors, position: int = -1) -> Tensors:
    at = _position(position, sequence)
    return [*sequence[:at], *sequence[at + 1 :]]


@operator("SequenceMap")
def _map(sequence: Tensors, *others: Any, body: Body, outputs: int) -> tuple[Tensors, ...]:
    lengths = {len(other) for other in others if isinstance(other, list)}
    require(lengths <= {len(sequence)}, "its sequences differ in length")
    rows = [
        body(x, *(other[at] if isinstance(other, list) else other for other in others))
        for at, x in enumerate(sequence)
    ]
    return tuple([row[at] for row in rows] for at in range(outputs))


@operator("ConcatFromSequence")
def _concatenate(sequence: Tensors, *, axis: int, new_axis: bool) -> Tensor:
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


@operator("SplitToSequence")
def _split(x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: bool) -> Tensors:
    axis = axis_of(axis, x.ndim)
    if split is not None and split.ndim:
        _check_length(split.size)
        return pieces(x, axis, numbers_of(split).tolist())
    length, size = x.shape[axis], 1 if split is None else int(split)
    require(size > 0, f"cannot split into parts of {size}")
    _check_length(length // size)
    parts = pieces(x, axis, [min(size, length - start) for start in range(0, length, size)])
    return parts if keepdims or split is not None else [np.squeeze(each, axis) for each in parts]


@operator("Optional")
def _optional(x: Any = None, *, type: None = None) -> Any:
    return x


@operator("OptionalHasElement")
def _has_element(x: Any = None) -> Tensor:
    return constant(x is not None)


@operator("OptionalGetElement")
def _get_element(x: Any) -> Any:
    require(x is not None, "its input is empty")
    return x
