"""Recurrent layers. Time is a `scan`, so compile time does not grow with the length."""

from collections.abc import Callable
from typing import Any, ClassVar

from lamina import numpy as np
from lamina.core.parameter import Parameter, ParameterTuple
from lamina.core.tensor import Tensor
from lamina.errors import DTypeError
from lamina.ir import Shape
from lamina.nn._cell import Cell
from lamina.nn._dropout import Dropout
from lamina.nn._initializers import weight_or_bias
from lamina.numpy._arguments import as_type, check_option, widened
from lamina.ops._activations import relu, sigmoid
from lamina.ops._checks import (
    check_channels,
    check_shape,
    in_dtype_of,
    integer_tensor,
    positive,
    with_layout,
)
from lamina.ops._convolution import dense
from lamina.transforms.control_flow import scan

_State = tuple[Tensor, ...]
"""The hidden state, and for an LSTM the memory after it."""
_Rule = Callable[[Tensor, Tensor, _State], _State]
"""The next state, from the projections of the input and of the hidden state."""


def _tanh_rule(from_input: Tensor, from_state: Tensor, state: _State) -> _State:
    return (np.tanh(from_input + from_state),)


def _relu_rule(from_input: Tensor, from_state: Tensor, state: _State) -> _State:
    return (relu(from_input + from_state),)


def _gru_rule(from_input: Tensor, from_state: Tensor, state: _State) -> _State:
    ours, theirs = np.split(from_input, 3, -1), np.split(from_state, 3, -1)
    reset, keep = sigmoid(ours[0] + theirs[0]), sigmoid(ours[1] + theirs[1])
    candidate = np.tanh(ours[2] + reset * theirs[2])
    return (candidate + keep * (state[0] - candidate),)


def lstm_rule(from_input: Tensor, from_state: Tensor, state: _State) -> _State:
    """The next (h, c). The gates are input, forget, cell and output."""
    write, keep, candidate, show = np.split(from_input + from_state, 4, -1)
    memory = sigmoid(keep) * state[1] + sigmoid(write) * np.tanh(candidate)
    return sigmoid(show) * np.tanh(memory), memory


_RULES: dict[str, _Rule] = {
    "tanh": _tanh_rule,
    "relu": _relu_rule,
    "gru": _gru_rule,
    "lstm": lstm_rule,
}
_GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}


class _Recurrent(Cell):
    _default_kind: ClassVar[str] = "tanh"

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool, nonlinearity: str = "tanh"
    ) -> None:
        super().__init__()
        check_option(self.cls_name, "nonlinearity", nonlinearity, ("tanh", "relu"))
        self._kind = nonlinearity if self._default_kind == "tanh" else self._default_kind
        self.input_size = positive(input_size, self.cls_name, "input_size")
        self.hidden_size = positive(hidden_size, self.cls_name, "hidden_size")
        self.has_bias = has_bias

    def _weight(self, name: str, columns: Shape, dtype: Any) -> Parameter:
        shape = _GATES[self._kind] * self.hidden_size, *columns
        weight = weight_or_bias(None, shape, dtype, self.hidden_size)
        weight.name = name
        return weight

    def _state(self, hx: Any, shape: Shape, x: Tensor) -> _State:
        """The given state, or zeros, in the dtype of `x`."""
        name, is_pair = self.cls_name, self._kind == "lstm"
        if hx is None:
            return tuple(np.zeros(shape, x.dtype) for _ in range(1 + is_pair))
        if is_pair and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise DTypeError(f"{name} needs a pair (h, c) as its state, got {type(hx).__name__}")
        state = tuple(as_type(each, x.dtype, name) for each in (hx if is_pair else [hx]))
        for each in state:
            check_shape(each, shape, name, "a state")
        return state

    def _result(self, state: _State, dtype: Any) -> Any:
        rounded = tuple(as_type(each, dtype, self.cls_name) for each in state)
        return rounded if self._kind == "lstm" else rounded[0]

    def extend_repr(self) -> str:
        return self._settings("input_size", "hidden_size", "has_bias")


class _OneStep(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool = True,
        dtype: Any = np.float32,
        *,
        nonlinearity: str = "tanh",
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, nonlinearity)
        self.weight_ih = self._weight("weight_ih", (input_size,), dtype)
        self.weight_hh = self._weight("weight_hh", (hidden_size,), dtype)
        self.bias_ih = self._weight("bias_ih", (), dtype) if has_bias else None
        self.bias_hh = self._weight("bias_hh", (), dtype) if has_bias else None

    def construct(self, x: Tensor, hx: Any = None) -> Any:
        (x,), dtype = widened(self.cls_name, with_layout(x, self.cls_name, ["NC", "C"]))
        check_channels(x, -1, self.input_size, self.cls_name)
        state = self._state(hx, (*x.shape[:-1], self.hidden_size), x)
        from_input = dense(x, *in_dtype_of(x, self.weight_ih, self.bias_ih))
        from_state = dense(state[0], *in_dtype_of(x, self.weight_hh, self.bias_hh))
        return self._result(_RULES[self._kind](from_input, from_state, state), dtype)


class RNNCell(_OneStep):
    """One step of an Elman network: the next h, from x and h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool = True,
        nonlinearity: str = "tanh",
        dtype: Any = np.float32,
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, dtype, nonlinearity=nonlinearity)


class GRUCell(_OneStep):
    """One step of a GRU: the next h, from x and h. The gates are reset, update and new."""

    _default_kind = "gru"


class LSTMCell(_OneStep):
    """One step of an LSTM: the next (h, c). The gates are input, forget, cell and output."""

    _default_kind = "lstm"


def sweep(
    rule: _Rule, x: Tensor, start: _State, weights: list[Any], running: Any, reverse: bool
) -> tuple[_State, Tensor]:
    """One layer in one direction. Where `running` is false, a state rests and its output is 0."""
    weight_ih, weight_hh, bias_ih, bias_hh = in_dtype_of(x, *weights)
    recurrent = np.transpose(weight_hh)

    def step(state: _State, now: tuple[Tensor, ...]) -> tuple[_State, Tensor]:
        from_state = state[0] @ recurrent
        new = rule(now[0], from_state if bias_hh is None else from_state + bias_hh, state)
        if running is None:
            return new, new[0]
        kept = tuple(np.where(now[1], *pair) for pair in zip(new, state, strict=True))
        return kept, np.where(now[1], new[0], 0)

    # The input's share is one large product, outside the loop.
    projected = dense(x, weight_ih, bias_ih)
    rows = (projected,) if running is None else (projected, running)
    return scan(step, start, rows, reverse=reverse)


class _Stacked(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Any = np.float32,
        *,
        nonlinearity: str = "tanh",
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, nonlinearity)
        self.num_layers = positive(num_layers, self.cls_name, "num_layers")
        self.batch_first, self.bidirectional, self.dropout = batch_first, bidirectional, dropout
        self.dropout_op = Dropout(p=dropout)
        directions = ("", "_reverse") if bidirectional else ("",)
        widths = {
            f"l{layer}{direction}": hidden_size * len(directions) if layer else input_size
            for layer in range(num_layers)
            for direction in directions
        }
        biased = widths if has_bias else ()
        self.w_ih_list = ParameterTuple(
            self._weight(f"weight_ih_{key}", (width,), dtype) for key, width in widths.items()
        )
        self.w_hh_list = ParameterTuple(
            self._weight(f"weight_hh_{key}", (hidden_size,), dtype) for key in widths
        )
        self.b_ih_list = ParameterTuple(self._weight(f"bias_ih_{key}", (), dtype) for key in biased)
        self.b_hh_list = ParameterTuple(self._weight(f"bias_hh_{key}", (), dtype) for key in biased)

    def _weights(self, at: int) -> list[Any]:
        biases = [self.b_ih_list[at], self.b_hh_list[at]] if self.has_bias else [None, None]
        return [self.w_ih_list[at], self.w_hh_list[at], *biases]

    def _running(self, seq_length: Any, steps: int, batch: int) -> Tensor | None:
        if seq_length is None:
            return None
        lengths = integer_tensor(seq_length, self.cls_name, "seq_length")
        check_shape(lengths, (batch,), self.cls_name, "seq_length")
        return (np.arange(steps)[:, None] < lengths)[..., None]

    def construct(self, x: Tensor, hx: Any = None, seq_length: Any = None) -> tuple[Tensor, Any]:
        name, directions = self.cls_name, 2 if self.bidirectional else 1
        (x,), dtype = widened(name, with_layout(x, name, ["NTC" if self.batch_first else "TNC"]))
        check_channels(x, -1, self.input_size, name)
        x = np.swapaxes(x, 0, 1) if self.batch_first else x
        steps, batch, _ = x.shape
        starts = self._state(hx, (self.num_layers * directions, batch, self.hidden_size), x)
        rule, running = _RULES[self._kind], self._running(seq_length, steps, batch)
        ends: list[_State] = []
        for layer in range(self.num_layers):
            x = self.dropout_op(x) if layer else x
            outputs = []
            for at in range(layer * directions, (layer + 1) * directions):
                start = tuple(each[at].copy() for each in starts)
                end, output = sweep(rule, x, start, self._weights(at), running, at % directions > 0)
                ends.append(end)
                outputs.append(output)
            x = np.concatenate(outputs, -1)
        x = np.swapaxes(x, 0, 1) if self.batch_first else x
        state = tuple(map(np.stack, zip(*ends, strict=True)))
        return as_type(x, dtype, name), self._result(state, dtype)


class RNN(_Stacked):
    """Elman layers. `rnn(x, h, seq_length)` gives the outputs and the last h of each layer."""


class GRU(_Stacked):
    """GRU layers. `gru(x, h, seq_length)` gives the outputs and the last h of each layer."""

    _default_kind = "gru"


class LSTM(_Stacked):
    """LSTM layers. `lstm(x, (h, c), seq_length)` gives the outputs and the last (h, c)."""

    _default_kind = "lstm"
