"""What a kernel gets for each of its outputs."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any, NoReturn, Protocol

import numpy as np

from lamina.core.dispatch import Trace, Tracer
from lamina.core.storage import Storage, root_of
from lamina.core.tensor import Tensor
from lamina.errors import TraceError, VerificationError
from lamina.ir import Array, TensorType
from lamina.source import Location
from lamina.transforms.custom_op.accesses import first_element
from lamina.transforms.staging import enclosing


class Accessor(Protocol):
    """Carries out a kernel's accesses: by tracing them, or at once."""

    def read_output(self, output: Output, key: Any) -> Tensor: ...

    def write_output(self, output: Output, key: Any, value: Any) -> None: ...


def _in_place(name: str) -> Callable[[Output, Any], Output]:
    def update(self: Output, other: Any) -> Output:
        self[...] = getattr(self[...], name)(other)
        return self

    return update


class Output:
    """An output of a kernel: assign to its parts, and index it to read them back."""

    def __init__(self, accessor: Accessor, name: str, contents: Tensor) -> None:
        self._accessor, self.name, self.contents = accessor, name, contents
        self.shape, self.dtype = contents.shape, contents.dtype
        self.ndim, self.size = contents.ndim, contents.size
        self.written: Array = np.zeros(self.shape, bool)
        self.last_write: Location | None = None

    def __len__(self) -> int:
        return len(self.contents)

    def __getitem__(self, key: Any) -> Tensor:
        return self._accessor.read_output(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._accessor.write_output(self, key, value)

    __iadd__, __isub__ = _in_place("__add__"), _in_place("__sub__")
    __imul__, __itruediv__ = _in_place("__mul__"), _in_place("__truediv__")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TraceError(
            f"{self.name} is an output, which can only be indexed and assigned to",
            f"write {self.name}[...] for all that it holds",
        )

    def __repr__(self) -> str:
        return f"Output({self.name}, shape={self.shape}, dtype={self.dtype})"

    def check_complete(self, definition: Location | None) -> None:
        """Refuse an output with elements that nothing has written."""
        missing = self.size - np.count_nonzero(self.written)
        if missing:
            raise VerificationError(
                f"output left unwritten: no tile writes {self.name}{first_element(~self.written)}"
                f" ({missing} of the {self.size} elements of shape {self.shape} are never written)",
                f"let the tiles cover all of it, or start with {self.name}[...] = 0",
                self.last_write or definition,
            )

    def warn_of_gaps(self, location: Location | None) -> None:
        """Say that only a run can tell whether all elements are written."""
        (location or Location("<unknown>", 0)).warn(
            f"values decide which elements of {self.name} are written, and any that are missed "
            f"will be zero: start with {self.name}[...] = 0 to say so, or run the kernel with "
            "debug=True to have them reported"
        )


class Unwritten(Tensor):
    """A part of an output that holds nothing yet. Only its shape and dtype may be used."""

    __slots__ = ("error",)

    def __init__(self, type: TensorType, name: str, tile: str, element: list[int]) -> None:
        self._data, self._origin = np.broadcast_to(np.zeros((), type.dtype), type.shape), None
        self.error = VerificationError(
            f"a read of unwritten memory: {tile} reads {name}{element}, which neither it nor an "
            "earlier loop has written",
            f"assign to {name}[...] first. Tiles run in any order, so one tile cannot read what "
            "another writes in the same loop",
        )


def refuse_unwritten(root: Storage) -> None:
    """A kernel's trace calls this for each tensor from outside that it reads."""
    if isinstance(root, Unwritten):
        raise root.error


def is_local(trace: Trace, tensor: Tensor, inputs: Container[int]) -> bool:
    """Whether a tensor is the kernel's own array, or a view of one. Others are loaded as copies."""
    root = root_of(tensor)
    is_inside = isinstance(root._data, Tracer) and trace in enclosing(root._data.trace)
    return is_inside and id(root) not in inputs


def input_written(name: str) -> TraceError:
    """The error for a write to anything that the kernel does not own."""
    return TraceError(
        f"a kernel writes to {name}, but may only write to its outputs and its own arrays",
        "write to an output, or to a copy(). A random generator is written to as well, so draw "
        "its numbers outside and pass them in",
    )


def lost_write(name: str) -> TraceError:
    """The error for a write to the copy that indexing an output gives."""
    return TraceError(
        f"{name}[...] gives a copy, so a write to that does not reach {name}",
        f"assign with one index, as in {name}[t, 0] = value, or assign the copy back",
    )
