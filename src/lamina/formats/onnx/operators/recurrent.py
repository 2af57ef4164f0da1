"""RNN, GRU and LSTM. The inputs of all steps are projected in one product, before the scan."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeAlias

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.importing.converters import Floats
from lamina.formats.importing.tracing import numbers_if_constant
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import converted, counting, require, widened
from lamina.formats.onnx.operators.control import scanned
from lamina.ops._activations import leaky_relu, relu, sigmoid

_Activation: TypeAlias = Callable[[Tensor], Tensor]
_Step: TypeAlias = Callable[..., list[Tensor]]

# Each with the defaults of the parameters that it takes: alpha, then beta.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "relu": (relu, ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (sigmoid, ()),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1, 0)),
    "leakyrelu": (leaky_relu, (0.01,)),
    "thresholdedrelu": (lambda x, alpha: np.where(x > alpha, x, 0), (1,)),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1, 1)),
    "hardsigmoid": (lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
    "elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), (1,)),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
}


def _activations(names: Sequence[str], alphas: Floats, betas: Floats) -> list[_Activation]:
    supplies = iter(alphas), iter(betas)

    def activation(name: str) -> _Activation:
        require(name.lower() in _ACTIVATIONS, f"the activation {name!r} is unknown")
        function, defaults = _ACTIVATIONS[name.lower()]
        pairs = zip(supplies, defaults, strict=False)
        settings = [next(supply, default) for supply, default in pairs]
        return lambda x: function(x, *settings)

    return [*map(activation, names)]


class _Cell:
    """One direction's weights. A step takes the state, then the step's projected input."""

    def __init__(
        self,
        recurrence: Tensor,
        bias: Tensor | None,
        peepholes: Tensor | None,
        activations: Sequence[_Activation],
        clip: float | None,
    ) -> None:
        self.recurrence, self.size = np.transpose(recurrence), recurrence.shape[1]
        self.bias, self.peepholes = bias, peepholes
        """`bias` is the part that could not be added before the scan."""
        self.activations, self.clip = activations, clip

    def gate(self, which: int, x: Tensor) -> Tensor:
        clipped = x if self.clip is None else np.clip(x, -self.clip, self.clip)
        return self.activations[which](clipped)

    def rnn(self, hidden: Tensor, x: Tensor) -> list[Tensor]:
        return [self.gate(0, x + hidden @ self.recurrence)]

    def gru(self, hidden: Tensor, x: Tensor, linear_before_reset: bool) -> list[Tensor]:
        gates = 2 * self.size
        if linear_before_reset:
            product = hidden @ self.recurrence
            product = product if self.bias is None else product + self.bias
        else:
            product = hidden @ self.recurrence[:, :gates]
        update, reset = np.split(self.gate(0, x[:, :gates] + product[:, :gates]), 2, 1)
        if linear_before_reset:
            recalled = reset * product[:, gates:]
        else:
            recalled = (reset * hidden) @ self.recurrence[:, gates:]
        return [(1 - update) * self.gate(1, x[:, gates:] + recalled) + update * hidden]

    def lstm(self, hidden: Tensor, memory: Tensor, x: Tensor, input_forget: bool) -> list[Tensor]:
        *gates, content = np.split(x + hidden @ self.recurrence, 4, 1)

        def opened(at: int, seen: Tensor) -> Tensor:
            if self.peepholes is None:
                return self.gate(0, gates[at])
            return self.gate(0, gates[at] + np.split(self.peepholes, 3)[at] * seen)

        admitted = opened(0, memory)
        kept = 1 - admitted if input_forget else opened(2, memory)
        memory = kept * memory + admitted * self.gate(1, content)
        return [opened(1, memory) * self.activations[2](memory), memory]


def _over_time(
    step: _Step, state: list[Tensor], x: Tensor, lengths: Tensor | None, reverse: bool
) -> list[Tensor]:
    """The last state, then the outputs. Past its length, a sequence keeps its state."""
    known = None if lengths is None else numbers_if_constant(lengths)
    if lengths is None or (known is not None and (known == len(x)).all()):
        return scanned(
            lambda *inputs: [*(new := step(*inputs)), new[0]], state, [x], len(x), reverse
        )

    def masked(*inputs: Tensor) -> list[Tensor]:
        *given, is_live = inputs
        new = step(*given)
        kept = [np.where(is_live, *pair) for pair in zip(new, given, strict=False)]
        return [*kept, np.where(is_live, new[0], 0)]

    live = counting(len(x))[:, None, None] < lengths[:, None]
    return scanned(masked, state, [x, live], len(x), reverse)


def _recurrent(kind: str, gate_count: int, usual: list[str]) -> Callable[..., tuple[Tensor, ...]]:
    def convert(
        x: Tensor,
        weight: Tensor,
        recurrence: Tensor,
        bias: Tensor | None = None,
        lengths: Tensor | None = None,
        hidden: Tensor | None = None,
        memory: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        direction: Literal["forward", "reverse", "bidirectional"],
        hidden_size: int | None = None,
        activations: Sequence[str] = (),
        activation_alpha: Floats = (),
        activation_beta: Floats = (),
        clip: float | None = None,
        layout: bool = False,
        linear_before_reset: bool = False,
        input_forget: bool = False,
    ) -> tuple[Tensor, ...]:
        def time_first(each: Tensor) -> Tensor:
            return np.swapaxes(each, 0, 1) if layout else each

        count, size = 1 + (direction == "bidirectional"), hidden_size or recurrence.shape[-1]
        require(x.ndim == 3, f"it needs 3 axes, got shape {x.shape}")
        x, rows = time_first(x), gate_count * size
        zeros = np.zeros((count, x.shape[1], size), x.dtype)
        starts = [hidden, memory] if kind == "LSTM" else [hidden]
        state = [zeros if each is None else time_first(each) for each in starts]
        for given, shape in [
            (weight, (count, rows, x.shape[2])),
            (recurrence, (count, rows, size)),
            (bias, (count, 2 * rows)),
            (lengths, x.shape[1:2]),
            (peepholes, (count, 3 * size)),
            *((each, zeros.shape) for each in state),
        ]:
            if given is not None:
                require(given.shape == shape, f"an input of shape {given.shape} must be {shape}")
        functions = _activations(activations or usual * count, activation_alpha, activation_beta)
        sides = []
        for side in range(count):
            projected, late_bias = widened(x) @ np.transpose(widened(weight[side])), None
            if bias is not None:
                early, late = np.split(widened(bias[side]), 2)
                projected = projected + (early if linear_before_reset else early + late)
                late_bias = late if linear_before_reset else None
            peeps = None if peepholes is None else widened(peepholes[side])
            own = functions[side * len(usual) :]
            cell = _Cell(widened(recurrence[side]), late_bias, peeps, own, clip)
            steps: dict[str, _Step] = {
                "RNN": cell.rnn,
                "GRU": partial(cell.gru, linear_before_reset=linear_before_reset),
                "LSTM": partial(cell.lstm, input_forget=input_forget),
            }
            start, reverse = [widened(each[side]) for each in state], direction == "reverse"
            sides.append(_over_time(steps[kind], start, projected, lengths, reverse or side == 1))
        *last, outputs = zip(*sides, strict=True)
        y = np.stack(outputs, 1)
        results = [np.moveaxis(y, 2, 0) if layout else y, *map(time_first, map(np.stack, last))]
        return tuple(converted(each, x.dtype) for each in results)

    return convert


operator("RNN")(_recurrent("RNN", 1, ["Tanh"]))
operator("GRU")(_recurrent("GRU", 3, ["Sigmoid", "Tanh"]))
operator("LSTM")(_recurrent("LSTM", 4, ["Sigmoid", "Tanh", "Tanh"]))
