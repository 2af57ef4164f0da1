"""Operators that run as Python on the host: opaque functions, and kernels in debug mode."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, Tracer, bind_all, current_location, state, tracing
from lamina.core.storage import Storage, read, root_of
from lamina.core.tensor import Tensor, as_tensor, wrap
from lamina.errors import ShapeError, presented
from lamina.ir import Array, TensorType
from lamina.transforms import raw_ops
from lamina.transforms.autodiff.custom import call_with_bprop
from lamina.transforms.autodiff.custom_live import is_ruled, like
from lamina.transforms.autodiff.gradient import vjp
from lamina.transforms.boundary import name_of
from lamina.transforms.control_flow.heap import reachable_tensors
from lamina.transforms.custom_op.debugging import run_checked
from lamina.transforms.custom_op.kernel import bind_kernel
from lamina.transforms.custom_op.signatures import Call, as_results, is_data, output_types
from lamina.transforms.layered import Layer, LayeredTrace
from lamina.transforms.staging import enclosing

_Function = Callable[..., Any]


class _Callback:
    """The function of a `host_call`, which checks what the user's returns."""

    def __init__(self, name: str, function: _Function, types: Sequence[TensorType]) -> None:
        self.__qualname__, self._function, self._types = name, function, tuple(types)
        self._location = current_location()

    def bind(self, tensors: Sequence[Tensor]) -> list[Raw]:
        raws = [*map(read, tensors)]
        return bind_all(primitives.host_call, *raws, function=self, types=self._types)

    def __call__(self, *arrays: Array) -> list[Array]:
        results = [*map(np.asarray, self._function(*arrays))]
        fits = len(results) == len(self._types) and all(
            result.shape == type.shape and np.can_cast(result.dtype, type.dtype, "same_kind")
            for result, type in zip(results, self._types, strict=True)
        )
        if not fits:
            raise ShapeError(
                f"{self.__qualname__} returned {[f'{x.dtype} {x.shape}' for x in results]}, but "
                f"its out function promises {[*map(str, self._types)]}",
                "return one array of that shape and kind for each output",
                self._location,
            )
        return [np.array(x, type.dtype) for x, type in zip(results, self._types, strict=True)]


def opaque_function(function: _Function, out: Any) -> _Function:
    """A function of tensors that calls one of NumPy arrays."""

    def forward(*args: Any, **kwargs: Any) -> Any:
        types, is_single = output_types(out, function, args, kwargs)
        values = [*args, *kwargs.values()]
        flags = [isinstance(each, Tensor | np.ndarray) for each in values]
        are_numbers = [not is_data(each) for each in raw_ops.pick(values, flags)]
        rest = [None if flag else each for each, flag in zip(values, flags, strict=True)]
        count, names = len(args), list(kwargs)

        def run(*arrays: Array) -> Any:
            given = iter(
                x.item() if flag else x for x, flag in zip(arrays, are_numbers, strict=True)
            )
            filled = [next(given) if flag else each for each, flag in zip(rest, flags, strict=True)]
            result = function(*filled[:count], **dict(zip(names, filled[count:], strict=True)))
            return result if not is_single and isinstance(result, tuple | list) else [result]

        tensors = [
            x if isinstance(x, Tensor) else as_tensor(x) for x in raw_ops.pick(values, flags)
        ]
        return as_results(_Callback(name_of(function), run, types).bind(tensors), is_single)

    forward.__name__ = name_of(function)
    return presented(forward)


def call_debugged(call: Call) -> Any:
    """Run a kernel as plain Python. Its gradient comes from its traced form."""
    # Under a transform, what the kernel captures must be an operand as well. Tracing it to find
    # that out would run its `print` and `pdb` once more, on tiles without numbers.
    reached = reachable_tensors(call.kernel, *call.attributes) if state.trace else []
    roots = list({id(root): root for root in map(root_of, reached) if _is_alive(root)}.values())
    count = len(call.tensors)

    def checked(*tensors: Tensor) -> Any:
        def run(*arrays: Array) -> list[Array]:
            return run_checked(call, arrays[:count], zip(roots, arrays[count:], strict=True))

        return as_results(_Callback(call.name, run, call.types).bind(tensors), call.is_single)

    def traced(*tensors: Tensor) -> Any:
        scope, again = LayeredTrace(), copy.copy(call)
        layers = [Layer(scope, read(each)) for each in tensors]
        for root, layer in zip(roots, layers[count:], strict=True):
            scope.assume(root, layer)
        with tracing(scope):
            again.tensors = [*map(like, call.tensors, layers)]
            raws = [scope.lift(raw).value for raw in bind_kernel(again)]
        return as_results(raws, call.is_single)

    def derived(*values: Any) -> Any:
        *tensors, _, dout = values
        flags = [*map(is_ruled, tensors)]

        def of_floats(*floats: Tensor) -> Any:
            pairs = zip(raw_ops.spread(floats, flags), tensors, strict=True)
            return traced(*[old if new is None else new for new, old in pairs])

        gradients = vjp(of_floats, *raw_ops.pick(tensors, flags))[1](dout)
        return tuple(raw_ops.spread(gradients, flags))

    checked.__name__ = call.name
    return call_with_bprop(checked, derived, (*call.tensors, *map(wrap, map(read, roots))), {})


def _is_alive(root: Storage) -> bool:
    """A transform that has ended may have left a tensor without numbers in some variable."""
    return not isinstance(root._data, Tracer) or root._data.trace in enclosing(state.trace)
