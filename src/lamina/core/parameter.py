"""The tensors that a model learns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from lamina.core.promotion import to_raw
from lamina.core.storage import write
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError, ShapeError

DEFAULT_NAME = "Parameter"
_FILLS = {"zeros": 0, "ones": 1}


class Parameter(Tensor):
    """A named tensor that Cells register and optimizers update in place."""

    def __init__(
        self, default_input: Any, name: str | None = None, requires_grad: bool = True
    ) -> None:
        super().__init__(default_input)
        self.name = DEFAULT_NAME if name is None else name
        self.requires_grad = requires_grad

    @property
    def data(self) -> Self:
        return self

    def value(self) -> Tensor:
        """What it holds now. Later updates do not change the result."""
        return self.copy()

    def set_data(self, data: Any) -> Self:
        """Overwrite the contents, in place and in its own dtype."""
        raw = to_raw(data, self.dtype, "set_data")
        if raw.shape != self.shape:
            raise ShapeError(
                f"set_data got shape {raw.shape} for {self.name}, which has shape {self.shape}",
                "parameter[...] = value broadcasts; another shape needs a new Parameter",
            )
        write(self, raw)
        return self

    def clone(self, init: str | float = "same") -> Parameter:
        """A new Parameter like this one, filled with "same", "zeros", "ones" or a number."""
        if init == "same":
            return Parameter(self, self.name, self.requires_grad)
        fill = _FILLS.get(init) if isinstance(init, str) else init
        if fill is None:
            raise ArgumentError(
                f"clone cannot fill with {init!r}", 'use "same", "zeros", "ones" or a number'
            )
        return Parameter(np.full(self.shape, fill, self.dtype), self.name, self.requires_grad)

    def __repr__(self) -> str:
        return (
            f"Parameter (name={self.name}, shape={self.shape}, dtype={self.dtype}, "
            f"requires_grad={self.requires_grad})"
        )

    def __copy__(self) -> Self:
        twin = type(self)(self)
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.asnumpy(),), vars(self)


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of Parameters."""

    __slots__ = ()

    def __new__(cls, iterable: Iterable[Parameter]) -> Self:
        items = tuple(iterable)
        for position, item in enumerate(items):
            if not isinstance(item, Parameter):
                raise DTypeError(
                    f"ParameterTuple needs Parameters, but item {position} is "
                    + type(item).__name__,
                    "wrap it: Parameter(value)",
                )
        return super().__new__(cls, items)

    def clone(self, prefix: str, init: str | float = "same") -> ParameterTuple:
        """Clones of all, named `prefix.name`: an optimizer's state."""
        clones = ParameterTuple(parameter.clone(init) for parameter in self)
        for clone in clones:
            clone.name = f"{prefix}.{clone.name}"
        return clones
