"""The tensors that a model learns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, Self

import numpy as np

from lamina.core.dispatch import state
from lamina.core.promotion import as_dtype, to_raw
from lamina.core.storage import write
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError, ShapeError, TraceError
from lamina.ir import Array, DType, Shape

DEFAULT_NAME = "Parameter"
_FILLS = {"zeros": 0, "ones": 1}
NAMED_INITIALIZERS: dict[str, Callable[[], Callable[[Array], Any]]] = {}
"""The initializer classes by lower-case name. `lamina.nn`, a layer above, lists them."""


def filled_array(init: Any, shape: Shape, dtype: DType) -> Array:
    """A new array, filled by an initializer, the name of one, or a number."""
    init = _FILLS.get(init, init) if isinstance(init, str) else init
    if isinstance(init, str):
        import_module("lamina.nn")  # It is loaded on use, and lists the initializers then.
        if init.lower() not in NAMED_INITIALIZERS:
            raise ArgumentError(
                f"there is no initializer named {init!r}",
                f"use a number or one of {', '.join(sorted(NAMED_INITIALIZERS))}",
            )
        init = NAMED_INITIALIZERS[init.lower()]()
    if not callable(init):
        return np.full(shape, init, dtype)
    array = np.zeros(shape, dtype)
    init(array)
    return array


class Parameter(Tensor):
    """A named tensor that Cells register and optimizers update in place."""

    def __init__(
        self,
        default_input: Any,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
    ) -> None:
        """The last two are only recorded: every rank holds the whole Parameter."""
        super().__init__(default_input)
        self.name = DEFAULT_NAME if name is None else name
        self.requires_grad = requires_grad
        self.layerwise_parallel, self.parallel_optimizer = layerwise_parallel, parallel_optimizer

    @property
    def data(self) -> Self:
        return self

    def value(self) -> Tensor:
        """What it holds now. Later updates do not change the result."""
        return self.copy()

    def init_data(self) -> Self:
        """Itself: a Parameter has its values from the start."""
        return self

    def set_data(self, data: Any, slice_shape: bool = False) -> Self:
        """Overwrite the contents, in place and in its own dtype. A number fills it."""
        if isinstance(data, int | float):
            data = np.full(self.shape, data, self.dtype)
        raw = to_raw(data, self.dtype, "set_data")
        if raw.shape != self.shape:
            raise ShapeError(
                f"set_data got shape {raw.shape} for {self.name}, which has shape {self.shape}",
                "parameter[...] = value broadcasts; another shape needs a new Parameter",
            )
        write(self, raw)
        return self

    def set_dtype(self, dtype: Any) -> DType:
        """Convert the contents. Views and arrays that were taken before keep the old memory."""
        if state.trace is not None:
            raise TraceError("set_dtype cannot be compiled or differentiated", "use astype")
        if as_dtype(dtype) != self.dtype:
            self._data, self._origin = Tensor(self, dtype)._data, None
        return self.dtype

    def clone(self, init: Any = "same") -> Parameter:
        """A new Parameter like this one: the "same", or filled by an initializer or a number."""
        is_same = isinstance(init, str) and init == "same"
        contents = self if is_same else filled_array(init, self.shape, self.dtype)
        return Parameter(contents, self.name, self.requires_grad)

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

    def clone(self, prefix: str, init: Any = "same") -> ParameterTuple:
        """Clones of all, named `prefix.name`: an optimizer's state."""
        clones = ParameterTuple(parameter.clone(init) for parameter in self)
        for clone in clones:
            clone.name = f"{prefix}.{clone.name}"
        return clones
