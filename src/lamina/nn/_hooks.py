"""Functions that run before and after a Cell, and when its gradient is taken."""

from collections.abc import Callable
from typing import Any

from lamina.core.dispatch import state
from lamina.core.tensor import Tensor
from lamina.errors import TraceError
from lamina.transforms.autodiff.custom import call_with_bprop
from lamina.transforms.control_flow import traceable
from lamina.transforms.jit.function import check_callable

Hook = Callable[..., Any]


class HookHandle:
    """Adds a hook to the tuple in one of a Cell's attributes, and can take it out again."""

    def __init__(self, cell: Any, attribute: str, hook: Hook) -> None:
        check_callable(hook, "a hook's registration")
        self.hook, self._cell, self._attribute = hook, cell, attribute
        setattr(cell, attribute, (*getattr(cell, attribute), self))
        cell._is_wrapped = True

    def remove(self) -> None:
        """Stop calling the hook."""
        others = [each for each in getattr(self._cell, self._attribute) if each is not self]
        setattr(self._cell, self._attribute, tuple(others))


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Several values as they are, and one in a tuple."""
    return value if isinstance(value, tuple) else (value,)


def call_with_hooks(cell: Any, run: Hook, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`run(args, kwargs)` between the Cell's hooks. A hook's result, unless None, is used."""
    for handle in cell._pre_hooks:
        changed = traceable(handle.hook)(cell, args)
        args = args if changed is None else as_tuple(changed)
    if cell._backward_hooks and state.trace is not None:
        result = _observing_gradients(cell, run, args, kwargs)
    else:
        result = run(args, kwargs)
    for handle in cell._post_hooks:
        changed = traceable(handle.hook)(cell, args, result)
        result = result if changed is None else changed
    return result


def _observing_gradients(cell: Any, run: Hook, args: tuple[Any, ...], kwargs: Any) -> Any:
    if state.trace is not None and state.trace.hides_values:
        raise TraceError(
            f"{type(cell).__name__} has a backward hook, which works only in eager mode",
            "remove the hook, or give the Cell a bprop method",
        )
    of_outputs: list[Any] = []

    def at_inputs(gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        for handle in cell._backward_hooks:
            changed = handle.hook(cell, gradients, tuple(of_outputs))
            gradients = gradients if changed is None else as_tuple(changed)
        return gradients

    def at_outputs(gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        of_outputs[:] = gradients
        return gradients

    result = run(_tapped(args, at_inputs), kwargs)
    outputs = _tapped(as_tuple(result), at_outputs)
    return outputs if isinstance(result, tuple) else outputs[0]


def _tapped(values: tuple[Any, ...], on_gradients: Hook) -> tuple[Any, ...]:
    """The same values. The gradients of the Tensors among them pass through `on_gradients`."""
    tensors = tuple(each for each in values if isinstance(each, Tensor))
    copies = iter(
        call_with_bprop(
            lambda *inputs: tuple(each.copy() for each in inputs),
            lambda *arguments: on_gradients(tuple(arguments[-1])),
            tensors,
            {},
        )
    )
    return tuple(next(copies) if isinstance(each, Tensor) else each for each in values)
