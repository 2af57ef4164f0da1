"""Tensors and Scalars: typed views of a kernel's buffers."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from lamina.compat.tik.chips import BLOCK_BYTES, GM, REGISTER
from lamina.compat.tik.expressions import (
    Arithmetic,
    Expr,
    Term,
    all_of,
    ceiling,
    difference,
    dtype_named,
    is_float,
    term_of,
)
from lamina.compat.tik.faults import KernelError
from lamina.ir import Array, DType
from lamina.source import Location


class Owner(Protocol):
    """The kernel that a buffer belongs to."""

    def assign(self, target: Tensor, value: Any) -> None: ...


@dataclass(eq=False)
class Buffer:
    """The memory of one declaration."""

    owner: Owner
    name: str
    dtype: DType
    scope: str
    size: int
    """In elements. If the shape is computed when the kernel runs, the most that it can be."""
    location: Location | None
    initial: Array | None = None
    """What it holds at first. One element stands for all."""
    views: set[DType] = field(default_factory=set)
    """The other dtypes that it is seen as."""

    @property
    def nbytes(self) -> int:
        """A local buffer takes whole blocks."""
        exact = self.size * self.dtype.itemsize
        return exact if self.scope in (GM, REGISTER) else ceiling(exact, BLOCK_BYTES) * BLOCK_BYTES


def whole_number(value: Any, what: str) -> Term:
    """A term that counts something. Python's `/` leaves floats, which may stand for integers."""
    term = term_of(value)
    if isinstance(term, float) and term.is_integer():
        return int(term)
    if is_float(term):
        shown = term.dtype if isinstance(term, Expr) else term
        raise KernelError(f"{what} must be an integer, not {shown}", "divide with //")
    return term


def _dense_strides(shape: Sequence[Term]) -> tuple[Term, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Tensor(Arithmetic):
    """Part of a buffer. To most instructions it means only the place where it starts."""

    def __init__(self, buffer: Buffer, shape: Sequence[Term]) -> None:
        self.buffer, self.type = buffer, buffer.dtype
        self.offset: Term = 0
        self.shape: tuple[Term, ...] = tuple(shape)
        self.strides = _dense_strides(self.shape)
        self.is_inside: Term = True
        """Whether each slice that led here stays within its axis."""

    @property
    def name(self) -> str:
        return self.buffer.name

    @property
    def dtype(self) -> str:
        return self.type.name

    @property
    def scope(self) -> str:
        return self.buffer.scope

    @property
    def size(self) -> Term:
        return math.prod(self.shape)

    @property
    def per_block(self) -> int:
        return BLOCK_BYTES // self.type.itemsize

    @property
    def capacity(self) -> int:
        """How many of its elements the whole buffer holds."""
        return self.buffer.nbytes // self.type.itemsize

    def __repr__(self) -> str:
        return f"Tensor({self.name}, {self.dtype})"

    def _with(self, **changes: Any) -> Self:
        view = copy.copy(self)
        vars(view).update(changes)
        return view

    def advanced(self, elements: Term) -> Self:
        """The same view, further along the buffer."""
        return self._with(offset=self.offset + elements)

    def _is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, _dense_strides(self.shape), strict=True)
        return all((n == 1) is True or (difference(a, b) == 0) is True for n, a, b in axes)

    def reshape(self, new_shape: Sequence[Any]) -> Self:
        """The same elements in another shape."""
        shape = [whole_number(each, "a length") for each in new_shape]
        rest = math.prod(each for each in shape if (each == -1) is not True)
        shape = [self.size // rest if (each == -1) is True else each for each in shape]
        if (math.prod(shape) == self.size) is False or not self._is_dense():
            raise KernelError(
                f"{self.name} of shape {self.shape} cannot be reshaped to {tuple(shape)}",
                "keep the number of elements, and reshape before slicing",
            )
        return self._with(shape=tuple(shape), strides=_dense_strides(shape))

    def flatten(self) -> Self:
        """The same elements along one axis."""
        return self.reshape([self.size])

    def reinterpret_cast_to(self, dtype: str) -> Self:
        """The same bytes as another dtype. The last axis grows or shrinks."""
        new, old = dtype_named(dtype), self.type.itemsize
        if (self.offset * old % new.itemsize != 0) is True:
            raise KernelError(f"this part of {self.name} does not start where a {new} does")
        if new != self.buffer.dtype:
            self.buffer.views.add(new)
        if new.itemsize == old:
            return self._with(type=new)
        *leading, last = self.shape
        strides = [each * old // new.itemsize for each in self.strides[:-1]]
        shape = (*leading, last * old // new.itemsize)
        offset = self.offset * old // new.itemsize
        return self._with(type=new, offset=offset, shape=shape, strides=(*strides, 1))

    def __getitem__(self, index: Any) -> Self:
        parts = tuple(index) if isinstance(index, tuple | list) else (index,)
        if len(parts) == 1 and len(self.shape) > 1:
            if self._is_dense():
                return self.flatten()[parts]
            if (parts[0] == 0) is True:
                return self._with(shape=(1,), strides=(1,))
        if len(parts) != len(self.shape):
            raise KernelError(
                f"{self.name} has {len(self.shape)} axes, but got {len(parts)} indices",
                "give one index for each axis, or one that counts through the whole tensor",
            )
        offset, shape, strides, is_inside = self.offset, [], [], self.is_inside
        for part, length, stride in zip(parts, self.shape, self.strides, strict=True):
            start, stop, step = _bounds(part, length)
            offset = offset + start * stride
            shape.append(ceiling(difference(stop, start), step))
            strides.append(stride * step)
            is_inside = all_of(is_inside, start >= 0, stop <= length)
        changes = {"shape": tuple(shape), "strides": tuple(strides), "is_inside": is_inside}
        return self._with(offset=offset, **changes)

    def __iter__(self) -> Iterator[Self]:
        return (self[at] for at in range(self.size))

    def __setitem__(self, index: Any, value: Any) -> None:
        self[index].set_as(value)

    def set_as(self, value: Any, dst_offset: Any = 0, src_offset: Any = None) -> None:
        """Assign to the first element."""
        source = value if src_offset is None else value[src_offset]
        self.buffer.owner.assign(self.advanced(dst_offset), source)

    def expression(self) -> Expr:
        """The first element."""
        if all_of(self.offset >= 0, self.offset < self.capacity) is False:
            raise KernelError(f"{self.name} has no element {self.offset}, only {self.capacity}")
        load = Expr("load", (self,), self.type)
        load.leaves = frozenset({self.buffer, *getattr(self.offset, "leaves", ())})
        return load


def _bounds(part: Any, length: Term) -> tuple[Term, Term, int]:
    def position(value: Any) -> Term:
        term = whole_number(value, "an index")
        return term + length if (term < 0) is True else term

    if not isinstance(part, slice):
        return position(part), position(part) + 1, 1
    step = 1 if part.step is None else part.step
    if not isinstance(step, int) or step < 1:
        raise KernelError("the step of a slice must be a positive Python integer")
    start = 0 if part.start is None else position(part.start)
    return start, length if part.stop is None else position(part.stop), step


class Scalar(Expr):
    """A variable."""

    def __init__(self, place: Tensor) -> None:
        super().__init__("load", (place,), place.type)
        self.place, self.name, self.leaves = place, place.name, place.expression().leaves

    def __repr__(self) -> str:
        return f"Scalar({self.name}, {self.dtype})"

    def set_as(self, value: Any, src_offset: Any = None) -> None:
        """Assign a number, an expression or a tensor's element."""
        self.place.set_as(value, src_offset=src_offset)


class InputScalar(Scalar):
    """A number that the kernel is given when it is launched."""


class ScalarArray:
    """Variables that can be chosen by a computed index."""

    def __init__(self, place: Tensor) -> None:
        self.place, self.name, self.dtype, self.length = place, place.name, place.dtype, place.size

    def __len__(self) -> int:
        return int(self.length)

    def __iter__(self) -> Iterator[Scalar]:
        return map(Scalar, self.place)

    def __getitem__(self, index: Any) -> Scalar:
        return Scalar(self.place[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self[index].set_as(value)

    def set_as(self, value: Any) -> None:
        """Assign one value to all, or a list of one for each."""
        values = value if isinstance(value, list | tuple | ScalarArray) else [value] * len(self)
        if len(values) != len(self):
            raise KernelError(f"{self.name} holds {len(self)} values, but got {len(values)}")
        for scalar, each in zip(self, values, strict=True):
            scalar.set_as(each)
