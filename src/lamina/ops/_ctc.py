"""Connectionist temporal classification, by the forward recursion of Graves and others (2006)."""

import math

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.numpy._arguments import ArrayLike, widened, with_rank
from lamina.numpy._ufuncs import choose_by
from lamina.ops._checks import check_shape, indices_below, integer_tensor, with_layout
from lamina.ops._losses import reduced
from lamina.transforms.control_flow import scan

# Stands for the logarithm of 0. With -inf itself, the derivative of logaddexp would be NaN.
_NEVER = -1e30


def _shifted(scores: Tensor, by: int) -> Tensor:
    return np.pad(scores, ((0, 0), (by, 0)), constant_values=_NEVER)[:, :-by]


def ctc_loss(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """The loss for log-probabilities (T, N, C) and padded targets (N, S), and the forward scores.

    "mean" first divides each loss by the length of its target.
    """
    name = "ctc_loss"
    (x,), dtype = widened(name, with_layout(log_probs, name, ["TNC"]))
    steps, batch, classes = x.shape
    labels = with_rank(integer_tensor(targets, name, "targets"), name, 2, 2)
    longest = labels.shape[1]
    durations = indices_below(steps + 1, input_lengths, name, "input_lengths")
    lengths = indices_below(longest + 1, target_lengths, name, "target_lengths")
    check_shape(labels, (batch, longest), name, "targets")
    check_shape(durations, (batch,), name, "input_lengths")
    check_shape(lengths, (batch,), name, "target_lengths")

    # The states are the labels with a blank before, between and after them.
    states = np.full((batch, 2 * longest + 1), blank, labels.dtype)
    states[:, 1::2] = choose_by(np.arange(longest) < lengths[:, None], labels, blank)
    states = indices_below(classes, states, name, "targets")
    may_skip = np.zeros(states.shape, bool)
    may_skip[:, 2:] = states[:, 2:] != states[:, :-2]
    rows = np.arange(batch)

    def step(scores: Tensor, now: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        emitted, is_running = now
        moved = np.logaddexp(_shifted(scores, 1), choose_by(may_skip, _shifted(scores, 2), _NEVER))
        scores = choose_by(is_running, np.logaddexp(scores, moved) + emitted, scores)
        return scores, scores

    start = np.full(states.shape, _NEVER, x.dtype)
    start[:, 0] = 0
    emissions = np.maximum(x[:, rows[:, None], states], _NEVER)
    last, every = scan(step, start, (emissions, (np.arange(steps)[:, None] < durations)[..., None]))
    losses = -np.logaddexp(last, _shifted(last, 1))[rows, 2 * lengths]
    losses = choose_by(losses > -_NEVER / 2, 0 if zero_infinity else math.inf, losses)
    if reduction == "mean":
        losses = losses / np.maximum(lengths, 1)
    every = choose_by(every < _NEVER / 2, -math.inf, every)
    return reduced(name, losses, reduction, dtype), np.swapaxes(every, 0, 1).astype(dtype)
