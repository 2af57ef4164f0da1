"""Control flow on tensor values: Python's own statements, and the functions underneath them.

The modules that do the work are loaded on first use, since eager programs need none of them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lamina.core.dispatch import state

__all__ = [
    "call_compiled",
    "call_traceable",
    "cond",
    "load_control_flow",
    "scan",
    "traceable",
    "while_loop",
]

_Function = Callable[..., Any]


def cond(pred: Any, true_fn: _Function, false_fn: _Function, *operands: Any) -> Any:
    """`true_fn(*operands) if pred else false_fn(*operands)`, also where `pred` is traced.

    The two results must then be trees of the same structure, shapes and dtypes.
    """
    from lamina.transforms.control_flow import functional

    return functional.cond(pred, true_fn, false_fn, *operands)


def while_loop(cond_fn: Callable[[Any], Any], body_fn: Callable[[Any], Any], init: Any) -> Any:
    """Starting from `init`, replace the value by `body_fn(value)` while `cond_fn(value)` holds.

    When compiled, the value must keep its structure, shapes and dtypes.
    """
    from lamina.transforms.control_flow import functional

    return functional.while_loop(cond_fn, body_fn, init)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`; return the carry and the stacked ys.

    All are trees. With `reverse` the last row comes first, and each y stays at its own row.
    Compile time does not grow with the length.
    """
    from lamina.transforms.control_flow import functional

    return functional.scan(f, init, xs, length, reverse)


def traceable(function: _Function) -> _Function:
    """The function in a form whose branches the running transforms can follow."""
    if state.trace is None or not state.trace.hides_values:
        return function
    from lamina.transforms.control_flow.conversion import convert

    converted: _Function = convert(function)
    return converted


def call_traceable(function: _Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call the function that a transform was given, in the transform's trace."""
    if state.trace is None or not state.trace.hides_values:
        return function(*args, **kwargs)
    from lamina.transforms.control_flow import entry

    return entry.call_rewritten(function, args, kwargs)


def load_control_flow() -> None:
    """Import what every compilation needs. While a trace is watched, that takes twice as long."""
    from lamina.transforms.control_flow import entry, frame  # noqa: F401


def call_compiled(
    function: _Function, args: Sequence[Any], kwargs: Mapping[str, Any], ending: Callable[[], Any]
) -> Any:
    """Like `call_traceable`, for a whole program. If all its paths raise, the result is None."""
    from lamina.transforms.control_flow import entry

    return entry.call_program(function, args, kwargs, ending)
