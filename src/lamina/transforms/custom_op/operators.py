"""`custom_op` and `host_callback`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, Self

import numpy as np

from lamina import primitives
from lamina.core import context
from lamina.core.dispatch import Raw, bind_all, current_location, state
from lamina.core.storage import read
from lamina.core.tensor import Tensor, as_tensor, wrap
from lamina.errors import ArgumentError, ShapeError, presented
from lamina.ir import Array, TensorType
from lamina.transforms import raw_ops
from lamina.transforms.autodiff.custom import call_with_bprop, custom_vjp
from lamina.transforms.autodiff.gradient import vjp
from lamina.transforms.boundary import name_of
from lamina.transforms.control_flow import call_traceable
from lamina.transforms.custom_op.debugging import run_checked
from lamina.transforms.custom_op.kernel import bind_kernel
from lamina.transforms.custom_op.local_memory import LOCAL_BYTES
from lamina.transforms.custom_op.signatures import (
    Call,
    fitting,
    is_data,
    output_types,
    without_output,
)
from lamina.transforms.jit.function import check_callable, jit
from lamina.transforms.staging import is_staging

_Function = Callable[..., Any]


def _results(raws: Sequence[Raw], is_single: bool) -> Any:
    return wrap(raws[0]) if is_single else tuple(map(wrap, raws))


class Operator:
    """A function of tensors, whose gradient may be given with `def_bprop` or `defvjp`."""

    def __init__(self, function: _Function, forward: _Function, bprop: _Function | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__signature__ = inspect.signature(forward)
        self.function, self._forward = function, forward
        self._ruled: _Function = forward
        if bprop is not None:
            self.def_bprop(bprop)

    def defvjp(self, fwd: _Function, bwd: _Function) -> Self:
        """`fwd(*inputs)` returns `(out, residuals)`, and `bwd(residuals, dout)` the gradients."""
        self._ruled = custom_vjp(self._forward).defvjp(fwd, bwd)
        return self

    def def_bprop(self, bprop: _Function) -> _Function:
        """`bprop(*inputs, out, dout)` returns the gradients. This can be used as a decorator."""
        check_callable(bprop, "def_bprop")
        self._ruled = functools.partial(self._with_bprop, bprop)
        return bprop

    def _with_bprop(self, bprop: _Function, /, *args: Any, **kwargs: Any) -> Any:
        def rule(*values: Any) -> Any:
            """The user's may leave out the attributes, and their gradients."""
            *inputs, out, dout = values
            data = [each for each, given in zip(inputs, args, strict=True) if is_data(given)]
            forms = [(*inputs, out, dout), (*data, out, dout)]
            by_name = {**kwargs, "out": out, "dout": dout}
            found = fitting(bprop, forms, kwargs) or fitting(bprop, [inputs, data], by_name)
            gradients = call_traceable(bprop, *(found or (forms[0], {})))
            listed = gradients if isinstance(gradients, tuple | list) else [gradients]
            if len(listed) != len(data):
                return gradients
            return tuple(raw_ops.spread(listed, map(is_data, args)))

        return call_with_bprop(self._forward, rule, args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs and any(map(is_data, kwargs.values())):
            # A rule gives gradients for positional arguments.
            for name in list(inspect.signature(self.function).parameters)[len(args) :]:
                if not is_data(kwargs.get(name)):
                    break
                args = (*args, kwargs.pop(name))
        return self._ruled(*args, **kwargs)


def _kernel_function(kernel: _Function, out: Any, debug: bool, local_bytes: int) -> _Function:
    def traced(*args: Any, **kwargs: Any) -> Any:
        call = Call(kernel, out, args, kwargs, local_bytes)
        return _results(bind_kernel(call), call.is_single)

    def checked(*args: Any, **kwargs: Any) -> Any:
        call = Call(kernel, out, args, kwargs, local_bytes)
        run = _Callback(call.name, lambda *arrays: run_checked(call, arrays), call.types)
        return _results(run.bind(call.tensors), call.is_single)

    @presented
    def debugged(*args: Any, **kwargs: Any) -> Any:
        def derived(*values: Any) -> Any:
            flags = [*map(is_data, args)]

            def of_data(*data: Any) -> Any:
                pairs = zip(raw_ops.spread(data, flags), values, strict=False)
                return compiled(*[old if new is None else new for new, old in pairs], **kwargs)

            gradients = vjp(of_data, *raw_ops.pick(values[:-2], flags))[1](values[-1])
            return tuple(raw_ops.spread(gradients, flags))

        return call_with_bprop(checked, derived, args, kwargs)

    def forward(*args: Any, **kwargs: Any) -> Any:
        if debug or context.current.debug_kernels:
            return debugged(*args, **kwargs)
        return (traced if state.trace is not None and is_staging() else compiled)(*args, **kwargs)

    traced.__name__ = forward.__name__ = name_of(kernel)
    compiled = jit(traced)
    return forward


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


def _opaque_function(function: _Function, out: Any) -> _Function:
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
        return _results(_Callback(name_of(function), run, types).bind(tensors), is_single)

    forward.__name__ = name_of(function)
    return presented(forward)


def custom_op(
    kernel: _Function | None = None,
    *,
    out: Any = None,
    bprop: _Function | None = None,
    debug: bool = False,
    local_bytes: int = LOCAL_BYTES,
    opaque: bool = False,
) -> Any:
    """Make an operator of `kernel(*inputs, *outputs)`, which fills its outputs tile by tile.

    `out(*inputs)` gives each output as a tensor or as `(shape, dtype)`. `bprop(*inputs, out, dout)`
    replaces the derived gradient. With `debug` the kernel runs as plain Python, and is checked.
    A tile may hold `local_bytes` at once. With `opaque`, this is `host_callback`.
    """
    if out is None:
        raise ArgumentError(
            "this operator needs out=, which gives the shape and dtype of each output",
            "for one like the first of two inputs, write out=lambda x, y: x",
        )
    if type(local_bytes) is not int or local_bytes < 1:
        raise ArgumentError(f"local_bytes must be a positive int, got {local_bytes!r}")
    if kernel is None:
        return functools.partial(
            custom_op, out=out, bprop=bprop, debug=debug, local_bytes=local_bytes, opaque=opaque
        )
    check_callable(kernel, "custom_op")
    if opaque:
        return Operator(kernel, _opaque_function(kernel, out), bprop)
    operator = Operator(kernel, _kernel_function(kernel, out, debug, local_bytes), bprop)
    if signature := without_output(kernel):  # It names the inputs of an exported file.
        operator.__signature__ = signature
    return operator


def host_callback(
    function: _Function | None = None, *, out: Any = None, bprop: _Function | None = None
) -> Any:
    """Make an operator of a Python function from NumPy arrays to NumPy arrays.

    It runs on the host, also within compiled code, and cannot be exported. `out` and `bprop` are
    those of `custom_op`.
    """
    return custom_op(function, out=out, bprop=bprop, opaque=True)
