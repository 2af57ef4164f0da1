"""LSTM and GRU, with the gates in ONNX's order."""

from typing import Any

import numpy

import lamina.numpy as np
from lamina import ops
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir.ops.definition import Call, Definition
from lamina.ir import Array, dtypes


def _parameters(op: Call, directions: int, width: int) -> tuple[Array, Array, Array]:
    """The input and state weights, as (direction, rows, gates * hidden), and the biases."""
    hidden = op.integer("hidden_size")
    order = [0, 2, 1, 3] if op.kind == "LSTM" else [1, 0, 2]
    shape = (directions, 2, len(order), hidden)
    bias = op.constant(3).reshape(shape) if op.has(3) else numpy.zeros(shape, numpy.float32)
    if op.chip is None:
        inputs, state = (
            op.constant(at).reshape(directions, len(order) * hidden, -1).swapaxes(1, 2)
            for at in (1, 2)
        )
        return inputs, state, bias.reshape(directions, 2, -1)
    if not op.chip.block_bytes:
        raise op.refusal("has weights whose packing is not implemented", "run the tpu file")
    # Packed, both weights are transposed and joined, and two gates have changed places.
    parts = numpy.split(op.constant(1).reshape(directions, -1), [len(order) * hidden * width], 1)
    if op.kind == "LSTM":
        parts = [part.reshape(directions, -1, 4, hidden) for part in parts]
    else:
        parts = [part.reshape(directions, 3, -1, hidden).swapaxes(1, 2) for part in parts]
    inputs, state = (part[:, :, order].reshape(*part.shape[:2], -1) for part in parts)
    return inputs, state, bias[:, :, order].reshape(directions, 2, -1)


def _lstm_step(state: list[Tensor], driven: Tensor, weight: Array, bias: Array) -> list[Tensor]:
    enter, leave, keep, new = np.split(driven + state[0] @ weight + bias, 4, -1)
    cell = ops.sigmoid(keep) * state[1] + ops.sigmoid(enter) * np.tanh(new)
    return [ops.sigmoid(leave) * np.tanh(cell), cell]


def _gru_step(state: list[Tensor], driven: Tensor, weight: Array, bias: Array) -> list[Tensor]:
    outer, inner = np.split(driven, 3, -1), np.split(state[0] @ weight + bias, 3, -1)
    keep, reset = ops.sigmoid(outer[0] + inner[0]), ops.sigmoid(outer[1] + inner[1])
    return [(1 - keep) * np.tanh(outer[2] + reset * inner[2]) + keep * state[0]]


def _recurrent(op: Call) -> list[Tensor]:
    is_lstm, is_batch_first = op.kind == "LSTM", op.flag("batch_first")
    if op.has(6) if is_lstm else not op.flag("linear_before_reset", True):
        raise op.refusal("uses `cont` or linear_before_reset = false, which is not implemented")
    x = np.swapaxes(op[0], 0, 1) if is_batch_first else op[0]
    directions = 1 + op.flag("bidirectional")
    inputs, weights, biases = _parameters(op, directions, x.shape[2])
    shape = (directions, x.shape[1], op.integer("hidden_size"))
    initial = [
        op[at].reshape(shape) if op.has(at) else np.zeros(shape, dtypes.FLOAT32)
        for at in ((4, 5) if is_lstm else (4,))
    ]

    def run(direction: int) -> list[Tensor]:
        def step(state: list[Tensor], driven: Tensor) -> Any:
            advance = _lstm_step if is_lstm else _gru_step
            state = advance(state, driven, weights[direction], biases[direction, 1])
            return state, state[0]

        driven = x @ inputs[direction] + biases[direction, 0]
        order = slice(None, None, -1 if direction else 1)
        last, outputs = ops.scan(step, [each[direction] for each in initial], driven[order])
        return [outputs[order], *last]

    outputs, *last = zip(*map(run, range(directions)), strict=True)
    if is_batch_first:
        return [np.moveaxis(np.stack(outputs, 2), 1, 0), *(np.stack(each, 1) for each in last)]
    return [np.stack(outputs, 1), *map(np.stack, last)]


OPS = {
    "LSTM GRU": Definition(_recurrent, "hidden_size bidirectional batch_first linear_before_reset")
}
