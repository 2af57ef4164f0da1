"""Applies primitives: at once to arrays, and by adding an op where an operand is an IR value."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from lamina import primitives
from lamina.ir import Array, Op, Primitive, Region, TensorType, Value, dtypes
from lamina.source import Location
from lamina.transforms.regions import extract

Raw: TypeAlias = Array | Value
Axes: TypeAlias = list[tuple[int, int]]
"""The length and the stride of each axis."""
_SMALL_CONSTANT = 64


def axes_of(index: Array) -> Axes | None:
    """The strided walk that visits these positions in their order, if there is one."""
    flat, axes = index.reshape(-1), []
    while flat.size > 1:
        gaps = np.diff(flat)
        length = int(np.argmax(gaps != gaps[0])) + 1 if (gaps != gaps[0]).any() else flat.size
        if flat.size % length:
            return None
        rows = flat.reshape(-1, length)
        if len(rows) > 1 and (np.diff(rows) != gaps[0]).any():
            return None
        axes.append((length, int(gaps[0])))
        flat = rows[:, 0]
    return axes[::-1]


class Scope:
    """A region under construction. Values from around it become its last arguments."""

    def __init__(self, parent: Scope | None) -> None:
        self.parent, self.region = parent, Region()
        self.location: Location | None = parent.location if parent else None
        self.captured: dict[Value, Value] = {}
        self._own: set[Value] = set()
        self._known: dict[Hashable, Value] = {}

    def argument(self, type: TensorType) -> Value:
        self._own.add(self.region.add_argument(type))
        return self.region.arguments[-1]

    def local(self, raw: Raw) -> Value:
        """This region's name for an array or a value."""
        if not isinstance(raw, Value):
            return self._constant(raw)
        if raw not in self._own and raw not in self.captured:
            self.captured[raw] = self.argument(raw.type)
        return self.captured.get(raw, raw)

    def append(self, primitive: Primitive, operands: Sequence[Raw], attrs: dict[str, Any]) -> Op:
        op = self.region.append(primitive, [*map(self.local, operands)], attrs, self.location)
        self._own.update(op.results)
        return op

    def emit(self, primitive: Primitive, *operands: Raw, **attrs: Any) -> Value:
        """The result of an op, which is added unless an equal one is there."""
        values = [*map(self.local, operands)]
        key = (primitive, *values, *attrs.items())
        if key not in self._known:
            self._known[key] = self.append(primitive, values, attrs).result
        return self._known[key]

    def _constant(self, array: Array) -> Value:
        """Fills and regular addresses are computed, so that programs stay small."""
        if array.size > 1 and _is_uniform(array):
            return self.emit(primitives.broadcast, np.array(array.flat[0]), shape=array.shape)
        is_large = array.size > _SMALL_CONSTANT
        if is_large and array.dtype == dtypes.INT64 and (axes := axes_of(array)):
            total = self.local(np.array(array.flat[0]))
            for length, stride in axes:
                count = self.emit(primitives.iota, size=length, dtype=dtypes.INT64)
                steps = self.emit(primitives.multiply, count, np.array(stride, dtypes.INT64))
                column = self.emit(primitives.reshape, total, shape=(*total.shape, 1))
                total = self.emit(primitives.add, column, steps)
            return self.emit(primitives.reshape, total, shape=array.shape)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._known:
            attrs = {"value": np.array(array, order="C")}
            self._known[key] = self.append(primitives.constant, (), attrs).result
        return self._known[key]

    def finish(self, results: Sequence[Raw]) -> Region:
        """The region, with only the ops that its results and its checks need."""
        values = [*map(self.local, results)]
        checks = [op for op in self.region.ops if _can_fail(op)]
        return extract(self.region.ops, self.region.arguments, values, checks)


def _is_uniform(array: Array) -> bool:
    if not any(array.strides):
        return True
    bits = array.view(f"u{array.itemsize}")
    return bool((bits == bits.flat[0]).all())


def _can_fail(op: Op) -> bool:
    inner = (each for region in op.regions for each in region.walk())
    return any(each.primitive is primitives.wrap_index for each in (op, *inner))


_current: ContextVar[Scope] = ContextVar("scope")
current_scope = _current.get


@contextmanager
def new_scope(is_nested: bool = True) -> Iterator[Scope]:
    """Meanwhile ops go to a new region."""
    scope = Scope(_current.get() if is_nested else None)
    token = _current.set(scope)
    try:
        yield scope
    finally:
        _current.reset(token)


def made_by(raw: Raw, primitive: Primitive) -> Op | None:
    """The op behind a value, if it is that primitive."""
    return raw.op if isinstance(raw, Value) and raw.op and raw.op.primitive is primitive else None


def apply(primitive: Primitive, *operands: Raw, **attrs: Any) -> Raw:
    """The result of a primitive that has one."""
    for operand in operands:
        if type(operand) is Value:
            return _current.get().emit(primitive, *operands, **attrs)
    return np.asarray(primitive.evaluate(*operands, **attrs))


def reshaped(x: Raw, shape: tuple[int, ...]) -> Raw:
    """A reshape, which replaces any just before it."""
    if earlier := made_by(x, primitives.reshape):
        x = earlier.operands[0]
    return x if x.shape == shape else apply(primitives.reshape, x, shape=shape)


def size_of(x: Raw) -> int:
    """The number of elements."""
    return x.type.size if isinstance(x, Value) else x.size
