"""Remembers, for each byte that a late stage allocates, which buffer wrote it last.

So a read of unwritten memory, or of memory that an overlapping buffer has written since, is
reported exactly and whatever the numbers are. Arguments and constants are not followed.
"""

import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lamina.errors import VerificationError
from lamina.ir import dtypes
from lamina.ir.dtypes import Array
from lamina.ir.graph import Op
from lamina.ir.primitive import Family
from lamina.ir.types import Shape, TensorType
from lamina.source import Location

_UNWRITTEN = 0


@dataclass(eq=False, slots=True)
class _Owner:
    """An allocation, or a block of an arena, through any number of views."""

    tag: int
    type: TensorType
    offset: int | None
    name: str | None
    may_alias: bool
    """Until something is written through it, it shows what others wrote."""
    holds: str | None = None
    """The name of the value that it was last given."""
    written_at: Location | None = None
    last_write: int = 0


@dataclass(eq=False, slots=True)
class _Allocation:
    address: int
    unit: int
    """The bytes that a tag stands for."""
    tags: Array
    owners: list[_Owner] = field(default_factory=list)
    by_key: dict[Hashable, _Owner] = field(default_factory=dict)
    writes: int = 0

    def owner(self, key: Hashable, op: Op) -> _Owner:
        if key not in self.by_key:
            tag, offset = len(self.owners) + 1, op.attrs.get("offset")
            may_alias = op.attrs.get("block") is None
            self.by_key[key] = _Owner(tag, op.result.type, offset, op.result.name, may_alias)
            self.owners.append(self.by_key[key])
        return self.by_key[key]


@dataclass(eq=False, slots=True)
class _Shadow:
    allocation: _Allocation
    owner: _Owner
    tags: Array
    """Laid out as the array is, with a last axis for the units of an element."""
    reference: "weakref.ref[Array]"


followed: dict[int, _Shadow] = {}
"""By the id of each live array that lies in an allocation."""


def address_of(array: Array) -> int:
    """Where its first element is."""
    address: int = array.__array_interface__["data"][0]
    return address


def laid_out_as(array: Array, marks: Array, start: int, unit: int) -> Array:
    """The part of `marks`, one for each `unit` bytes from address `start`, that `array` covers."""
    shape = (*array.shape, array.itemsize // unit)
    if not array.size:
        return np.zeros(shape, marks.dtype)
    strides = [stride // unit * marks.itemsize for stride in (*array.strides, unit)]
    offset = (address_of(array) - start) // unit * marks.itemsize
    return np.ndarray(shape, marks.dtype, marks, offset, strides)


def fault(problem: str, fix: str = "") -> VerificationError:
    """An error that the interpreter places at the op that is running."""
    error = VerificationError(problem, fix)
    error.location = None
    return error


def _follow(array: Array, allocation: _Allocation, owner: _Owner) -> None:
    key = id(array)
    tags = laid_out_as(array, allocation.tags, allocation.address, allocation.unit)
    forget = followed.pop
    reference = weakref.ref(array, lambda _: forget(key, None))
    followed[key] = _Shadow(allocation, owner, tags, reference)


def before(op: Op, operands: Sequence[Array]) -> None:
    """Check the operands of an op that reads them whole."""
    if op.primitive.family not in (Family.MEMORY, Family.CONTROL, Family.VIEW):
        for operand in operands:
            check_read(operand, f"{op.primitive.name} reads")


def after(op: Op, operands: Sequence[Array], results: Sequence[Array]) -> None:
    """Follow the buffer or view that an op has made."""
    name = op.primitive.name
    if name == "allocate":
        (array,) = results
        tags = np.zeros(array.size, np.uint32 if array.dtype == dtypes.UINT8 else np.uint8)
        allocation = _Allocation(address_of(array), array.itemsize, tags)
        _follow(array, allocation, allocation.owner(None, op))
        return
    if name in ("copy", "store"):
        if written := followed.get(id(operands[1])):
            written.owner.written_at = op.location
        return
    source = followed.get(id(operands[0])) if operands else None
    if source is None:
        return
    if name == "buffer":
        key = op.attrs.get("block")
        if key is None:
            key = op.result.name, address_of(results[0]), op.result.type.nbytes
        _follow(results[0], source.allocation, source.allocation.owner(key, op))
    elif op.primitive.family is Family.VIEW:
        if results[0].size and not np.may_share_memory(results[0], operands[0]):
            check_read(operands[0], f"{name} reads")
            return
        _follow(results[0], source.allocation, source.owner)
        if op.result.name and op.result.type.size == source.owner.type.size:
            source.owner.holds = op.result.name


def note_write(array: Array, window: Any = ...) -> None:
    """Record that `array[window]` has been written."""
    if shadow := followed.get(id(array)):
        shadow.tags[window] = shadow.owner.tag
        shadow.allocation.writes += 1
        shadow.owner.last_write = shadow.allocation.writes
        shadow.owner.may_alias, shadow.owner.holds = False, None


def last_written_at(array: Array) -> Location | None:
    """The line of the op that last wrote to a followed array's buffer."""
    return followed[id(array)].owner.written_at


def check_read(array: Array, action: str, window: Any = ..., corner: Shape = ()) -> None:
    """Raise unless `array[window]`, which begins at `corner`, holds what its buffer was given."""
    shadow = followed.get(id(array))
    if shadow is None:
        return
    owner, tags = shadow.owner, shadow.tags[window]
    wrong = tags == _UNWRITTEN if owner.may_alias else tags != owner.tag
    if not wrong.any():
        return
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    subject = f"{action} {describe_element(array, first[:-1], corner)}"
    other = shadow.allocation.owners[tags[first] - 1] if tags[first] != _UNWRITTEN else None
    count = f"{int(wrong.any(axis=-1).sum())} of the {wrong[..., 0].size} elements"
    if other is None or not 0 < owner.last_write < other.last_write:
        left = f" It holds what {_describe(other)} left there." if other else ""
        raise fault(f"{subject}, which is unwritten memory ({count}).{left}")
    error = fault(
        f"{subject}, but {_describe(other)} has overwritten it ({count}): live buffers overlap"
    )
    if other.written_at:
        error.cause = f"It was overwritten here:\n{other.written_at.quote()}"
    raise error


def _describe(owner: _Owner) -> str:
    name = owner.holds or owner.name
    subject = f"buffer {name!r}" if name else "an unnamed buffer"
    if owner.offset is None:
        return f"{subject} ({owner.type})"
    return f"{subject} ({owner.type}, bytes {owner.offset} to {owner.offset + owner.type.nbytes})"


def describe(array: Array) -> str:
    """The buffer that an array shows, with its name and addresses if it has them."""
    shadow = followed.get(id(array))
    return _describe(shadow.owner) if shadow else f"a tensor ({array.dtype} {array.shape})"


def describe_element(array: Array, index: Sequence[Any], corner: Shape = ()) -> str:
    """The element that lies `index` beyond `corner`, with its address in an arena."""
    element = [int(at) + (corner[axis] if corner else 0) for axis, at in enumerate(index)]
    shadow, place = followed.get(id(array)), ""
    if shadow and shadow.owner.offset is not None:
        start = address_of(array) - shadow.allocation.address
        place = f" (byte {start + int(np.dot(element, array.strides))})"
    return f"element {element}{place} of {describe(array)}"
