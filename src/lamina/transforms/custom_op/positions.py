"""Integers that depend on the tile.

A loop's body is traced once for a run of tiles. When Python asks a question whose answer differs
within the run, the run ends where the answer changes, and the rest is traced later.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lamina.core.indexing import Moving
from lamina.core.tensor import Tensor
from lamina.ir import Array
from lamina.source import Location
from lamina.transforms.custom_op.attempts import NotIndependent


@dataclass(eq=False)
class Index:
    """The number of a tile along one axis of a loop, or of a turn of a rolled loop."""

    run: range
    number: Tensor
    """The same, as a run-time int."""
    on_cut: Callable[[Index, int], None]
    """Ends the run before the given number."""
    site: Location | None = None
    is_rolled: bool = False
    is_over: bool = False


def _comparison(compare: Callable[[Any, Any], Any]) -> Any:
    def method(self: Position, other: Any) -> Any:
        if not is_whole(other):
            return compare(self.plain(), other)
        difference = self - other
        low, high = difference.bounds()
        if low == high or low > 0 or high < 0:
            return compare(low, 0)
        return bool(difference.decide(lambda values: compare(values, 0)))

    return method


def _on_value(function: Callable[[Any, Any], Any], swapped: bool = False) -> Any:
    """An operator whose result is no position. Among ints, it needs the number itself."""

    def method(self: Position, other: Any) -> Any:
        stays_whole = is_whole(other) and function is not operator.truediv
        own = int(self) if stays_whole else self.plain()
        other = other.plain() if isinstance(other, Position) and not stays_whole else other
        return function(other, own) if swapped else function(own, other)

    return method


class Position(Moving):
    """An int of the form `offset + sum(factor * index)`, such as a tile's start."""

    __array_ufunc__ = None

    def __init__(
        self, offset: int, factors: Mapping[Index, int] | None = None, clips: bool = False
    ) -> None:
        self.offset = offset
        self.factors = {index: factor for index, factor in (factors or {}).items() if factor}
        self.clips = clips
        """Whether it indexes as a plain int does: clipped in a slice, from the end if negative."""
        self._refuse_if_over()

    def _refuse_if_over(self) -> None:
        for index in self.factors:
            if index.is_over:
                raise NotIndependent(index.site)

    def bounds(self) -> tuple[int, int]:
        """Its least and its greatest value in the current run."""
        self._refuse_if_over()
        ends = [sorted((f * i.run[0], f * i.run[-1])) for i, f in self.factors.items()]
        return self.offset + sum(e[0] for e in ends), self.offset + sum(e[1] for e in ends)

    def first(self) -> int:
        """Its value in the first tile of the current run."""
        return self.offset + sum(factor * index.run[0] for index, factor in self.factors.items())

    def decide(self, question: Callable[[Array], Array]) -> int:
        """The first tile's answer. The run is cut down to the tiles that agree with it."""
        self._refuse_if_over()
        answer = question(np.array(self.first()))
        values = np.array([self.first()])
        for index, factor in self.factors.items():
            moved = values + factor * np.arange(len(index.run))[:, None]
            differs = (question(moved) != answer).any(axis=1)
            if differs.any():
                index.on_cut(index, index.run[int(differs.argmax())])
            values = moved[: len(index.run)].ravel()
        return int(answer)

    def plain(self) -> Any:
        """A Python int, or else a run-time one."""
        self._refuse_if_over()
        total: Any = self.offset
        for index, factor in self.factors.items():
            total = index.number * factor + total
        return total

    def __index__(self) -> int:
        low, high = self.bounds()
        return low if low == high else self.decide(lambda values: values)

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(int(self), dtype or np.int32)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(int(self))

    def __format__(self, spec: str) -> str:
        return format(int(self), spec)

    def __repr__(self) -> str:
        return format(self)

    def __add__(self, other: Any) -> Any:
        if not is_whole(other):
            return self.plain() + other
        other = position(other)
        factors = dict(self.factors)
        for index, factor in other.factors.items():
            factors[index] = factors.get(index, 0) + factor
        return Position(self.offset + other.offset, factors, self.clips and other.clips)

    def __mul__(self, other: Any) -> Any:
        if not is_whole(other):
            return self.plain() * other
        if isinstance(other, Position) and other.factors and not self.factors:
            return other * self.offset
        times = int(other)
        factors = {index: factor * times for index, factor in self.factors.items()}
        return Position(self.offset * times, factors, self.clips)

    def __floordiv__(self, other: Any) -> Any:
        if not is_whole(other):
            return self.plain() // other
        by = int(other)
        if any(factor % by for factor in self.factors.values()):
            return Position(self.decide(lambda values: values // by), clips=self.clips)
        factors = {index: factor // by for index, factor in self.factors.items()}
        return Position(self.offset // by, factors, self.clips)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other if is_whole(other) else self.plain() % other

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __sub__(self, other: Any) -> Any:
        return self + -position(other) if is_whole(other) else self.plain() - other

    def __rsub__(self, other: Any) -> Any:
        return -self + other if is_whole(other) else other - self.plain()

    __radd__, __rmul__ = __add__, __mul__
    __truediv__ = _on_value(operator.truediv)
    __rtruediv__ = _on_value(operator.truediv, swapped=True)
    __rfloordiv__ = _on_value(operator.floordiv, swapped=True)
    __rmod__ = _on_value(operator.mod, swapped=True)
    __pow__, __rpow__ = _on_value(operator.pow), _on_value(operator.pow, swapped=True)
    __and__ = __rand__ = _on_value(operator.and_)
    __or__ = __ror__ = _on_value(operator.or_)
    __xor__ = __rxor__ = _on_value(operator.xor)
    __lshift__, __rshift__ = _on_value(operator.lshift), _on_value(operator.rshift)
    __rlshift__ = _on_value(operator.lshift, swapped=True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


def is_whole(value: Any) -> bool:
    """Whether a value is an int or a position."""
    return isinstance(value, int | np.integer | Position)


def position(value: Any) -> Position:
    """A position itself, or the one that a plain int stands for."""
    return value if isinstance(value, Position) else Position(operator.index(value), clips=True)
