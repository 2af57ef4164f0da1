"""`custom_vjp`: a function with the user's own gradient."""

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, Self

from lamina.core.dispatch import state
from lamina.errors import TraceError
from lamina.transforms.autodiff.custom_live import Rule
from lamina.transforms.autodiff.custom_staged import apply_rule
from lamina.transforms.boundary import name_of
from lamina.transforms.control_flow import call_traceable
from lamina.transforms.jit.function import check_callable

_Function = Callable[..., Any]


class custom_vjp:
    """Decorates a function whose gradient is then given with `defvjp` or `def_bprop`.

    The rule gives one gradient for each argument, or None for zero. Parameters and other tensors
    that the function captures are differentiated through its body.
    """

    def __init__(self, function: _Function) -> None:
        check_callable(function, "custom_vjp")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._forward: _Function | None = None
        self._backward: _Function | None = None

    def defvjp(self, fwd: _Function, bwd: _Function) -> Self:
        """`fwd(*inputs)` returns `(out, residuals)`, and `bwd(residuals, dout)` the gradients."""
        check_callable(fwd, "defvjp")
        check_callable(bwd, "defvjp")
        self._forward, self._backward = fwd, bwd
        return self

    def def_bprop(self, bprop: _Function) -> _Function:
        """`bprop(*inputs, out, dout)` returns the gradients. This can be used as a decorator."""
        check_callable(bprop, "def_bprop")
        self._forward, self._backward = None, bprop
        return bprop

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.trace is None:
            return self._function(*args, **kwargs)
        if self._forward is None or self._backward is None:
            return call_with_bprop(self._function, self._backward or self._no_rule, args, kwargs)
        rule = Rule(self._function, self._forward, self._backward)
        return apply_rule(rule, *_by_position(self._function, args, kwargs))

    def _no_rule(self, *_: Any) -> Any:
        raise TraceError(
            f"{name_of(self._function)} is marked custom_vjp, but has no rule",
            "give it one with defvjp(fwd, bwd) or def_bprop(bprop)",
        )


def call_with_bprop(
    function: _Function, bprop: _Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call a function whose gradient is `bprop(*inputs, out, dout)`, such as a Cell's construct."""
    if state.trace is None:
        return function(*args, **kwargs)

    def forward(*inputs: Any, **named: Any) -> Any:
        # Calling it with its rule again makes that hold for second derivatives too.
        out = apply_rule(rule, inputs, named)
        return out, (inputs, out)

    def backward(residuals: Any, dout: Any) -> Any:
        inputs, out = residuals
        parameter = inspect.signature(bprop).parameters.get("dout")
        if parameter and parameter.kind is parameter.KEYWORD_ONLY:
            return call_traceable(bprop, inputs, {"out": out, "dout": dout})
        return call_traceable(bprop, (*inputs, out, dout), {})

    rule = Rule(function, forward, backward)
    return apply_rule(rule, *_by_position(function, args, kwargs))


def _by_position(
    function: _Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A rule sees all positional parameters, however they were passed."""
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):  # The call itself will say what is wrong, if anything is.
        return args, kwargs
    bound.apply_defaults()
    return bound.args, bound.kwargs
