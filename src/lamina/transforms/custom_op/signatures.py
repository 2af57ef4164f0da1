"""Matches the arguments of a call with a kernel's parameters, and with its `out` function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lamina.core.dispatch import Raw
from lamina.core.promotion import as_dtype
from lamina.core.tensor import Tensor, as_tensor, wrap
from lamina.errors import ArgumentError, DTypeError
from lamina.ir import TensorType
from lamina.source import Location
from lamina.transforms.boundary import name_of

_Function = Callable[..., Any]
_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_OUT_FIX = "return a tensor, a pair (shape, dtype), or a tuple of those for several outputs"


def is_data(value: Any) -> bool:
    """Whether an argument is a tensor or an array, as opposed to an attribute."""
    return isinstance(value, np.ndarray) or (isinstance(value, Tensor) and not value._weak)


def as_results(raws: Sequence[Raw], is_single: bool) -> Any:
    """What an operator returns: a tensor, or a tuple of them."""
    return wrap(raws[0]) if is_single else tuple(map(wrap, raws))


def _defaults(function: _Function) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def without_output(kernel: _Function) -> inspect.Signature | None:
    """The signature of a call, if the kernel has the usual form that ends with `out`."""
    signature = inspect.signature(kernel)
    parameters = signature.parameters.values()
    if [each.name for each in parameters if each.default is each.empty][-1:] != ["out"]:
        return None
    return signature.replace(parameters=[each for each in parameters if each.name != "out"])


def fitting(
    function: _Function, forms: Sequence[Sequence[Any]], named: Mapping[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]] | None:
    """The first of `forms` that a function takes, with those of `named` that it asks for."""
    signature = inspect.signature(function)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    for args in forms:
        try:
            taken = signature.bind_partial(*args).arguments
            wanted = [
                n for n in named if n not in taken and (takes_all or n in signature.parameters)
            ]
            kwargs = {name: named[name] for name in wanted}
            signature.bind(*args, **kwargs)
        except TypeError:
            continue
        return args, kwargs
    return None


def output_types(
    out: Any, function: _Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[TensorType], bool]:
    """The types that `out` gives for a call of `function`, and whether there is a single one."""
    if callable(out):
        data = [each for each in (*args, *kwargs.values()) if is_data(each)]
        # A float attribute is a tensor too, while a gradient is taken for it.
        forms = [args, data, [each for each in data if each.shape]]
        found = fitting(out, forms, {**_defaults(function), **kwargs})
        if found is None:
            raise ArgumentError(
                f"{name_of(function)} got {len(data)} tensors among {len(args) + len(kwargs)} "
                f"arguments, but its out function takes {inspect.signature(out)}",
                "pass the inputs only, and let out take one parameter for each",
            )
        out = out(*found[0], **found[1])
    single = _type_of(out)
    types = [*map(_type_of, out)] if single is None and isinstance(out, tuple | list) else [single]
    if not types or None in types:
        raise DTypeError(f"the out function of {name_of(function)} gave {out!r}", _OUT_FIX)
    return [each for each in types if each is not None], single is not None


def _type_of(spec: Any) -> TensorType | None:
    if hasattr(spec, "shape") and hasattr(spec, "dtype"):
        return TensorType(tuple(spec.shape), as_dtype(spec.dtype))
    if not isinstance(spec, tuple | list) or len(spec) != 2:
        return None
    shape = spec[0] if isinstance(spec[0], tuple | list) else [spec[0]]
    is_shape = all(isinstance(length, int | np.integer) and length >= 0 for length in shape)
    if not is_shape or not isinstance(spec[1], np.dtype | type | str):
        return None
    return TensorType(tuple(map(int, shape)), as_dtype(spec[1]))


class Call:
    """One call of a kernel."""

    def __init__(
        self,
        kernel: _Function,
        out: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        local_bytes: int,
    ) -> None:
        self.kernel, self.name, self.local_bytes = kernel, name_of(kernel), local_bytes
        code = getattr(kernel, "__code__", None)
        self.definition = Location(code.co_filename, code.co_firstlineno) if code else None
        self._args = [_prepared(each) for each in args]
        self._kwargs = {name: _prepared(each) for name, each in kwargs.items()}
        self.types, self.is_single = output_types(out, kernel, self._args, self._kwargs)
        parameters = inspect.signature(kernel).parameters.values()
        free = [each for each in parameters if each.name not in kwargs]
        self._slots = [each.name for each in free if each.kind in _BY_POSITION]
        self._slots += [f"argument{at}" for at in range(len(args) + len(self.types))] * any(
            each.kind is each.VAR_POSITIONAL for each in free
        )
        self.output_names = self._find_outputs(free)
        names = [name for name in self._slots if name not in self.output_names]
        if len(args) > len(names) or len(self.output_names) != len(self.types):
            raise self._mismatch()
        self._given = {**dict(zip(names, self._args, strict=False)), **self._kwargs}
        self.input_names = [name for name, each in self._given.items() if isinstance(each, Tensor)]
        self.tensors: list[Tensor] = [self._given[name] for name in self.input_names]
        self.attributes = [each for each in self._given.values() if not isinstance(each, Tensor)]

    def _find_outputs(self, free: Sequence[inspect.Parameter]) -> list[str]:
        """Those after the inputs that are named like outputs, or else the last without defaults."""
        count = len(self.types)
        after_inputs = max((at + 1 for at, x in enumerate(self._args) if is_data(x)), default=0)
        named = [each.name for each in free[after_inputs:] if each.name.startswith("out")]
        if len(named) == count:
            return named
        if any(each.kind is each.VAR_POSITIONAL for each in free):
            return self._slots[len(self._args) :][:count]
        return [each.name for each in free if each.default is each.empty][-count:]

    def _mismatch(self) -> ArgumentError:
        return ArgumentError(
            f"{self.name}{inspect.signature(self.kernel)} cannot take {len(self._args)} "
            f"arguments, the keywords {list(self._kwargs)} and {len(self.types)} outputs",
            "give the kernel a parameter for each input, then one for each output",
        )

    def run(self, call: _Function, inputs: Sequence[Tensor], outputs: Sequence[Any]) -> None:
        """Do `call(kernel, args, kwargs)`, with `inputs` in place of `tensors`."""
        values = {**self._given, **dict(zip(self.input_names, inputs, strict=True))}
        values |= zip(self.output_names, outputs, strict=True)
        signature = inspect.signature(self.kernel)
        order = [name for name, each in signature.parameters.items() if each.kind in _BY_POSITION]
        args = []
        for name in dict.fromkeys(order + self._slots):
            if name not in values:
                break
            args.append(values.pop(name))
        try:
            signature.bind(*args, **values)
        except TypeError:
            raise self._mismatch() from None
        if call(self.kernel, args, values) is not None:
            raise DTypeError(
                f"the kernel {self.name} returns a value",
                f"assign its result to {self.output_names[0]}[...], and return nothing",
                self.definition,
            )


def _prepared(value: Any) -> Any:
    return as_tensor(value) if isinstance(value, np.ndarray) else value
