"""A 0-d tensor that `+=` changes in place on some paths, and replaces on the others.

NumPy has both kinds: `Tensor(1.0)` is an array, while the result of an op acts as a scalar.
"""

from collections.abc import Callable
from typing import Any

from lamina import primitives
from lamina.core import aliasing
from lamina.core.dispatch import Raw, Tracer, bind, state
from lamina.core.storage import read, write
from lamina.core.tensor import Tensor, is_mutable
from lamina.core.weak import WeakNumber
from lamina.errors import TraceError
from lamina.source import user_location
from lamina.transforms.control_flow.flags import Flag

_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift"


class ArrayOrScalar(Tensor):
    """Has the meaning of whichever kind its flag names."""

    __slots__ = ("_changes_in_place",)
    _changes_in_place: WeakNumber


def changes_in_place(tensor: Tensor) -> Flag:
    """Whether `+=` would write to this tensor's memory."""
    if isinstance(tensor, ArrayOrScalar):
        return tensor._changes_in_place
    if not tensor.shape and state.asked is not None:
        state.asked.add(id(tensor))
    return is_mutable(tensor)


def tensor_of_kind(raw: Raw, in_place: Flag) -> Tensor:
    """A Tensor around `raw`, for which `changes_in_place` gives that flag."""
    tensor = object.__new__(Tensor if isinstance(in_place, bool) else ArrayOrScalar)
    tensor._data, tensor._origin, tensor._is_array = raw, None, in_place is not False
    if isinstance(tensor, ArrayOrScalar) and isinstance(in_place, WeakNumber):
        tensor._changes_in_place = in_place
    if isinstance(raw, Tracer):
        raw.trace.hold(tensor)
    return tensor


def _augmented(name: str) -> Callable[[ArrayOrScalar, Any], Any]:
    def update(self: ArrayOrScalar, other: Any) -> Any:
        result, trace = getattr(self, f"__{name}__")(other), state.trace
        if result is NotImplemented or trace is None or not self._accepts_in_place(result):
            return result
        if result.dtype != self.dtype:
            raise TraceError(
                f"this gives {self.dtype} on the paths where it works in place, "
                f"and {result.dtype} on the others",
                "write x = x + y, or convert y with astype()",
            )
        in_place = read(self._changes_in_place)
        write(self, bind(primitives.select, in_place, read(result), read(self)))
        result, location = tensor_of_kind(read(result), self._changes_in_place), user_location()
        for partner, link in list(aliasing.partners(trace, self)):
            same = None if link.same is None else bind(primitives.bitwise_and, link.same, in_place)
            aliasing.link(trace, result, partner, same, link.name, link.location)
        aliasing.link(trace, result, self, in_place, "this tensor", location)
        return result

    return update


for _name in _OPERATORS.split():
    setattr(ArrayOrScalar, f"__i{_name}__", _augmented(_name))
