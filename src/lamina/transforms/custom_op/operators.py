"""`custom_op` and `host_callback`."""

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, Self

from lamina.core import context
from lamina.core.dispatch import state
from lamina.errors import ArgumentError, presented
from lamina.transforms import raw_ops
from lamina.transforms.autodiff.custom import call_with_bprop, custom_vjp
from lamina.transforms.boundary import name_of
from lamina.transforms.control_flow import call_traceable
from lamina.transforms.custom_op.callbacks import call_debugged, opaque_function
from lamina.transforms.custom_op.kernel import bind_kernel
from lamina.transforms.custom_op.local_memory import LOCAL_BYTES
from lamina.transforms.custom_op.signatures import (
    Call,
    as_results,
    fitting,
    is_data,
    without_output,
)
from lamina.transforms.jit.function import check_callable, jit
from lamina.transforms.staging import is_staging

_Function = Callable[..., Any]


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
        return as_results(bind_kernel(call), call.is_single)

    @presented
    def debugged(*args: Any, **kwargs: Any) -> Any:
        return call_debugged(Call(kernel, out, args, kwargs, local_bytes))

    def forward(*args: Any, **kwargs: Any) -> Any:
        if debug or context.current.debug_kernels:
            return debugged(*args, **kwargs)
        return (traced if state.trace is not None and is_staging() else compiled)(*args, **kwargs)

    traced.__name__ = forward.__name__ = name_of(kernel)
    compiled = jit(traced)
    return forward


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
        return Operator(kernel, opaque_function(kernel, out), bprop)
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
