"""`GradOperation`, MindSpore's first way to ask for gradients."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.transforms.autodiff.calling import Recording
from lamina.transforms.autodiff.gradient import as_weights, check_positions
from lamina.transforms.compiling import transformed
from lamina.transforms.jit.function import check_callable


class GradOperation:
    """Makes gradient functions: of the first input, of all inputs, of a list of weights, or both.

    With `sens_param`, the gradient function takes the output's cotangent after the inputs, or as
    the keyword `sens`.
    """

    def __init__(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Callable[..., Any], weights: Any = None) -> Callable[..., Any]:
        check_callable(fn, "GradOperation")
        chosen = as_weights(() if weights is None else weights) if self.get_by_list else None
        return transformed(_gradients, fn, (bool(self.get_all), chosen, bool(self.sens_param)))


def _gradients(
    fn: Callable[..., Any],
    options: tuple[bool, Any, bool],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    get_all, weights, sens_param = options
    sens, kwargs = None, dict(kwargs)
    if sens_param and "sens" in kwargs:
        sens = kwargs.pop("sens")
    elif sens_param and args:
        *args, sens = args
    if sens_param and sens is None:
        raise ArgumentError(
            "sens_param=True needs the output's cotangent", "pass it after the function's inputs"
        )
    positions = range(len(args)) if get_all else range(weights is None)
    check_positions(fn, positions, args)
    recording = Recording(fn, args, kwargs, positions, weights, has_aux=False, may_repeat=True)
    outputs = recording.outcome.layers
    if isinstance(sens, Tensor) and sens.size == 1 and len(outputs) == 1:
        # Programs pass a loss scale of shape () for a loss of shape (1,), and the reverse.
        sens = np.broadcast_to(sens.reshape(()), outputs[0].shape)
    of_inputs, of_weights = recording.gradients(sens)
    recording.trace.commit()
    if weights is None:
        return of_inputs if get_all else of_inputs[0]
    return (of_inputs, of_weights) if get_all else of_weights
