"""Operators as objects: settings go to the constructor, and tensors to the call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

from lamina.compat.missing import UnsupportedError
from lamina.errors import DTypeError

__all__ = ["Primitive", "PrimitiveWithCheck", "PrimitiveWithInfer", "prim_attr_register"]

Kernel = Callable[..., Any]
KERNELS: dict[str, Kernel] = {}
"""What a user's Primitive of each name computes, called as `kernel(primitive, *inputs)`."""


class Primitive:
    """An operator with a name and attributes. A subclass computes what `KERNELS` says."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.attrs: dict[str, Any] = {}

    def __call__(self, *inputs: Any) -> Any:
        if self.name not in KERNELS:
            raise UnsupportedError(
                f"the primitive {self.name} has no kernel",
                "write it as a Cell, with a bprop method if it needs a gradient of its own",
            )
        return KERNELS[self.name](self, *inputs)

    def add_prim_attr(self, name: str, value: Any) -> Self:
        """Set an attribute. One that is a setting of the operator takes effect."""
        self.attrs[name] = value
        setattr(self, name, value)
        return self

    def del_prim_attr(self, name: str) -> Self:
        """Remove an attribute."""
        if name in self.attrs:
            del self.attrs[name], vars(self)[name]
        return self

    def init_prim_io_names(self, inputs: list[str], outputs: list[str]) -> None:
        """Name the inputs and the outputs."""
        self.add_prim_attr("input_names", inputs).add_prim_attr("output_names", outputs)

    def _hint(self, *args: Any, **kwargs: Any) -> Self:
        """Says where or when to compute, which does not change the result. It has no effect."""
        return self

    shard = set_strategy = set_device = set_stage = place = recompute = _hint
    set_prim_instance_name = set_const_prim = set_const_input_indexes = _hint

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value}" for name, value in self.attrs.items())
        return f"Prim[{self.name}]" + (f"<{shown}>" if shown else "")


class PrimitiveWithInfer(Primitive):
    """A subclass gives its result's type by the methods `infer_shape` and `infer_dtype`."""


class PrimitiveWithCheck(Primitive):
    """A subclass checks its inputs in the methods `check_shape` and `check_dtype`."""


def attribute_of(primitive: Primitive, name: str, default: Any = None) -> Any:
    """Read in this package, an attribute is guarded by `jit`."""
    return getattr(primitive, name, default)


def prim_attr_register(init: Callable[..., None]) -> Callable[..., None]:
    """Decorates a Primitive's `__init__`: its arguments become attributes, and its class's name."""
    signature = inspect.signature(init)

    @functools.wraps(init)
    def register(self: Primitive, *args: Any, **kwargs: Any) -> None:
        Primitive.__init__(self, type(self).__name__)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        for name, value in list(bound.arguments.items())[1:]:
            self.add_prim_attr(name, value)
        init(self, *args, **kwargs)

    return register


class BuiltInPrimitive(PrimitiveWithInfer):
    """One of MindSpore's own operators: a function, whose keyword-only parameters are settings."""

    _function: ClassVar[Kernel]
    _settings: ClassVar[tuple[str, ...]]
    __signature__: ClassVar[inspect.Signature]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(type(self).__name__)
        try:
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise DTypeError(
                f"{self.name}{self.__signature__}: {error}",
                f"settings go to the constructor, and tensors to a call: {self.name}(...)(x)",
            ) from None
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            self.add_prim_attr(name, value)

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        for name in self._settings:
            named[name] = getattr(self, name)
        return self._function(*inputs, **named)


def primitive_class(name: str, function: Kernel) -> type[BuiltInPrimitive]:
    """The class for a function. One from outside this package is taken to have no settings."""
    is_ours = function.__module__.startswith("lamina.compat.")
    if function.__name__ == "<lambda>":
        function.__name__ = function.__qualname__ = name  # For Python's own messages.
    parameters = inspect.signature(function).parameters.values() if is_ours else ()
    settings = [
        each.replace(kind=each.POSITIONAL_OR_KEYWORD, annotation=each.empty)
        for each in parameters
        if each.kind is each.KEYWORD_ONLY
    ]
    members = {
        "__module__": __name__,
        "__doc__": function.__doc__,
        "__signature__": inspect.Signature(settings),
        "_function": staticmethod(function),
        "_settings": tuple(each.name for each in settings),
    }
    return type(name, (BuiltInPrimitive,), members)
