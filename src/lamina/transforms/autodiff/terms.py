"""Arithmetic notation on raw values, so that a derivative reads as its formula."""

from __future__ import annotations

import cmath
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind, state, tracing
from lamina.ir import DType, Primitive


class Term:
    """A raw value with operators. A Python number takes the dtype of the term that it meets."""

    __slots__ = ("_dtype", "_raw")

    def __init__(self, raw: Raw, dtype: DType | None = None) -> None:
        self._raw, self._dtype = raw, dtype or raw.dtype

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def raw(self) -> Raw:
        """The value in the term's dtype. It is converted only if a formula uses it."""
        if self._raw.dtype != self._dtype:
            self._raw = _folded(primitives.convert, [self._raw], dtype=self._dtype)
        return self._raw

    def is_finite_constant(self) -> bool:
        return _is_number(self._raw) and cmath.isfinite(np.asarray(self._raw).item())

    def __add__(self, other: Operand) -> Term:
        return call(primitives.add, self, other)

    def __sub__(self, other: Operand) -> Term:
        return call(primitives.subtract, self, other)

    def __rsub__(self, other: Operand) -> Term:
        return call(primitives.subtract, other, self)

    def __mul__(self, other: Operand) -> Term:
        return call(primitives.multiply, self, other)

    def __truediv__(self, other: Operand) -> Term:
        return call(primitives.divide, self, other)

    def __rtruediv__(self, other: Operand) -> Term:
        return call(primitives.divide, other, self)

    def __neg__(self) -> Term:
        return call(primitives.negative, self)

    def __lt__(self, other: Operand) -> Term:
        return call(primitives.less, self, other)

    def equals(self, other: Operand) -> Term:
        return call(primitives.equal, self, other)

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Term | complex


def _is_number(raw: Raw) -> bool:
    return isinstance(raw, np.ndarray) and raw.size == 1


def _folded(primitive: Primitive, raws: list[Raw], **attrs: Any) -> Raw:
    """Known numbers give a known number, also under a trace."""
    if state.trace is None or not all(map(_is_number, raws)):
        return bind(primitive, *raws, **attrs)
    with tracing(None):
        return bind(primitive, *raws, **attrs)


def call(primitive: Primitive, *operands: Operand) -> Term:
    """Apply an elementwise primitive."""
    dtype = next(each.dtype for each in reversed(operands) if isinstance(each, Term))
    raws = [each.raw if isinstance(each, Term) else np.array(each, dtype) for each in operands]
    return Term(_folded(primitive, raws))


def where(condition: Term, chosen: Operand, other: Operand) -> Term:
    """One of `chosen` and `other` must be a term."""
    return call(primitives.select, condition, chosen, other)


def scale(change: Term, partial: Term) -> Term:
    """`change * partial`, but zero wherever `change` is, even if `partial` is not finite."""
    safe = partial.is_finite_constant()
    return call(primitives.multiply if safe else primitives.scale, change, partial)
