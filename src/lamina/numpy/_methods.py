"""The methods and properties of Tensor that stand on this package's functions."""

from typing import Any

from lamina.core.tensor import Tensor
from lamina.numpy import (
    _arithmetic,
    _joining,
    _products,
    _reductions,
    _selection,
    _shapes,
)
from lamina.numpy._arguments import DEVICE, ArrayLike, check_device

_FUNCTIONS_THAT_ARE_METHODS = {
    _arithmetic: "abs clip conj conjugate round",
    _joining: "repeat",
    _products: "dot",
    _reductions: "all any argmax argmin cumprod cumsum max mean min prod ptp std sum var",
    _selection: "choose nonzero take",
    _shapes: "broadcast_to expand_dims ravel squeeze swapaxes",
}


def _one_or_many(arguments: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` and `x.reshape((2, 3))` mean the same."""
    return arguments[0] if len(arguments) == 1 else arguments


class _Methods:
    """Each attribute here is copied to Tensor."""

    T = property(_shapes.transpose)
    mT = property(_shapes.matrix_transpose)
    real = property(_arithmetic.real)
    imag = property(_arithmetic.imag)
    itemsize = property(lambda self: self.dtype.itemsize, doc="The bytes in one element.")
    nbytes = property(lambda self: self.size * self.itemsize, doc="The bytes in all elements.")
    device = property(lambda self: DEVICE, doc="Where the elements are kept.")

    def reshape(self: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
        """The same elements in another shape. One length may be -1."""
        return _shapes.reshape(self, _one_or_many(shape), order, copy=copy)

    def transpose(self: Any, *axes: Any) -> Tensor:
        """The axes in another order: reversed, unless told."""
        return _shapes.transpose(self, _one_or_many(axes) if axes else None)

    def flatten(self: Any, order: str = "C") -> Tensor:
        """A copy of the elements, along one axis."""
        return _shapes.reshape(self, self.size, order, copy=True)

    def fill(self: Any, value: ArrayLike) -> None:
        """Set every element."""
        self[...] = value

    def compress(self: Any, condition: ArrayLike, axis: int | None = None) -> Tensor:
        """The slices along an axis for which a vector of conditions holds."""
        return _selection.compress(condition, self, axis)

    def to_device(self: Any, device: Any, /, *, stream: Any = None) -> Any:
        """The tensor itself: there is one place for tensors to be."""
        check_device(device)
        return self

    def __divmod__(self, other: ArrayLike) -> tuple[Tensor, Tensor]:
        return _arithmetic.divmod(self, other)

    def __rdivmod__(self, other: ArrayLike) -> tuple[Tensor, Tensor]:
        return _arithmetic.divmod(other, self)


def attach() -> None:
    """Give Tensor its methods. A layer below cannot import the functions that they call."""
    for module, names in _FUNCTIONS_THAT_ARE_METHODS.items():
        for name in names.split():
            setattr(Tensor, name, getattr(module, name))
    for name, member in vars(_Methods).items():
        if callable(member) or isinstance(member, property):
            setattr(Tensor, name, member)
