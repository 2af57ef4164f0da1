"""Operators that run along time: recurrent layers and the CTC loss. Time is the first axis."""

from itertools import accumulate
from typing import Any

from lamina import numpy as np
from lamina import ops
from lamina.compat.classes.primitive import Kernel
from lamina.core.tensor import Tensor
from lamina.nn._recurrent import lstm_rule, sweep
from lamina.numpy._arguments import check_option
from lamina.ops._checks import check_shape
from lamina.transforms.autodiff.gradient import stop_gradient, vjp
from lamina.transforms.control_flow import scan


def _only(name: str, **given_and_supported: tuple[Any, Any]) -> None:
    """These settings have one value in MindSpore too."""
    for setting, (given, supported) in given_and_supported.items():
        check_option(name, setting, given, (supported,))


def _dynamic_rnn(
    x: Tensor,
    w: Tensor,
    b: Tensor,
    seq_length: None,
    init_h: Tensor,
    init_c: Tensor,
    *,
    cell_type: str = "LSTM",
    direction: str = "UNIDIRECTIONAL",
    cell_depth: int = 1,
    use_peephole: bool = False,
    keep_prob: float = 1.0,
    cell_clip: float = -1.0,
    num_proj: int = 0,
    time_major: bool = True,
    activation: str = "tanh",
    forget_bias: float = 0.0,
    is_training: bool = True,
) -> tuple[Tensor, ...]:
    """An LSTM. For every step: h twice, c, the gates in the order of `w`, and tanh(c)."""
    _only("DynamicRNN", cell_type=(cell_type, "LSTM"), direction=(direction, "UNIDIRECTIONAL"))
    _only("DynamicRNN", cell_depth=(cell_depth, 1), use_peephole=(use_peephole, False))
    _only("DynamicRNN", keep_prob=(keep_prob, 1), cell_clip=(cell_clip, -1), num_proj=(num_proj, 0))
    _only("DynamicRNN", time_major=(time_major, True), activation=(activation, "tanh"))
    _only("DynamicRNN", seq_length=(seq_length, None))
    of_input, of_state = w[: x.shape[2]], w[x.shape[2] :]

    def step(state: tuple[Tensor, Tensor], driven: Tensor) -> tuple[Any, Any]:
        h, c = state
        admit, new, keep, show = np.split(driven + h @ of_state, 4, axis=1)
        admit, keep, show = map(ops.sigmoid, (admit, keep + forget_bias, show))
        new = np.tanh(new)
        c = keep * c + admit * new
        h = show * np.tanh(c)
        return (h, c), (h, h, c, admit, new, keep, show, np.tanh(c))

    driven = x @ of_input + b
    first = tuple(each.reshape(x.shape[1], -1).astype(driven.dtype) for each in (init_h, init_c))
    return tuple(scan(step, first, driven)[1])


def _dynamic_gru(
    x: Tensor,
    weight_input: Tensor,
    weight_hidden: Tensor,
    bias_input: Tensor | None,
    bias_hidden: Tensor | None,
    seq_length: None,
    init_h: Tensor,
    *,
    direction: str = "UNIDIRECTIONAL",
    cell_depth: int = 1,
    keep_prob: float = 1.0,
    cell_clip: float = -1.0,
    num_proj: int = 0,
    time_major: bool = True,
    activation: str = "tanh",
    gate_order: str = "rzh",
    reset_after: bool = True,
    is_training: bool = True,
) -> tuple[Tensor, ...]:
    """A GRU. For every step: h twice, the update and reset gates, the candidate and its h term."""
    name = "DynamicGRUV2"
    _only(name, direction=(direction, "UNIDIRECTIONAL"), cell_depth=(cell_depth, 1))
    _only(name, keep_prob=(keep_prob, 1), cell_clip=(cell_clip, -1), num_proj=(num_proj, 0))
    _only(name, time_major=(time_major, True), activation=(activation, "tanh"))
    _only(name, reset_after=(reset_after, True), seq_length=(seq_length, None))
    check_option(name, "gate_order", gate_order, ("rzh", "zrh"))

    def gates(values: Tensor, bias: Tensor | None) -> dict[str, Tensor]:
        parts = np.split(values if bias is None else values + bias, 3, axis=-1)
        return dict(zip(gate_order, parts, strict=True))

    def step(h: Tensor, driven: dict[str, Tensor]) -> tuple[Any, Any]:
        own = gates(h @ weight_hidden, bias_hidden)
        reset, update = (ops.sigmoid(driven[gate] + own[gate]) for gate in "rz")
        new = np.tanh(driven["h"] + reset * own["h"])
        h = (1 - update) * new + update * h
        return h, (h, h, update, reset, new, own["h"])

    driven = gates(x @ weight_input, bias_input)
    return tuple(scan(step, init_h.astype(driven["h"].dtype), driven)[1])


def _lstm(
    x: Tensor,
    h: Tensor,
    c: Tensor,
    w: Tensor,
    *,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    has_bias: bool,
    bidirectional: bool,
    dropout: float,
    proj_size: int = 0,
) -> tuple[Tensor, ...]:
    """The outputs, the last h and c, and two workspaces that hold nothing.

    `w` is flat, as on MindSpore's CPU: all input weights, all recurrent ones, then one bias each.
    """
    _only("LSTM", proj_size=(proj_size, 0), dropout=(dropout if num_layers > 1 else 0, 0))
    directions, gates = 1 + bidirectional, 4 * hidden_size
    count = num_layers * directions
    widths = [input_size if at < directions else hidden_size * directions for at in range(count)]
    widths += [hidden_size] * count + [1] * count * has_bias
    ends = [gates * total for total in accumulate(widths)]
    if w.size != ends[-1] + gates * count * has_bias:  # Room for second biases is left unread.
        check_shape(w.ravel(), (ends[-1],), "LSTM", "flattened weights")
    parts = [part.reshape(gates, -1) for part in np.split(w.ravel(), ends)[:-1]]
    states = []
    for layer in range(num_layers):
        outputs = []
        for at in range(layer * directions, (layer + 1) * directions):
            bias = parts[2 * count + at].ravel() if has_bias else None
            weights, start = (
                [parts[at], parts[count + at], bias, None],
                (h[at].copy(), c[at].copy()),
            )
            state, output = sweep(lstm_rule, x, start, weights, None, at % directions > 0)
            states.append(state)
            outputs.append(output)
        x = np.concatenate(outputs, -1)
    return x, *map(np.stack, zip(*states, strict=True)), np.zeros((1, 1)), np.zeros((1, 1))


def _ctc_loss(
    x: Tensor,
    labels_indices: Tensor,
    labels_values: Tensor,
    sequence_length: Tensor,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Tensor, Tensor]:
    """Each sequence's loss, and its gradient. The last class is the blank, and also pads labels."""
    _only("CTCLoss", preprocess_collapse_repeated=(preprocess_collapse_repeated, False))
    _only("CTCLoss", ctc_merge_repeated=(ctc_merge_repeated, True))
    steps, batch, classes = x.shape
    # More labels than steps cannot be aligned, so one more column stands for all the rest.
    labels = np.full((batch, steps + 1), classes - 1, labels_values.dtype)
    labels[labels_indices[:, 0], np.minimum(labels_indices[:, 1], steps)] = labels_values
    counts = np.sum(labels != classes - 1, axis=1)

    def losses(scores: Tensor) -> Tensor:
        settings = classes - 1, "none", ignore_longer_outputs_than_inputs
        return ops.ctc_loss(ops.log_softmax(scores), labels, sequence_length, counts, *settings)[0]

    loss, pull_back = vjp(losses, x)
    return loss, stop_gradient(pull_back(np.ones_like(loss))[0])


OPERATIONS: dict[str, Kernel] = {
    "CTCLoss": _ctc_loss,
    "DynamicGRUV2": _dynamic_gru,
    "DynamicRNN": _dynamic_rnn,
    "LSTM": _lstm,
}
