"""Learning rates as lists, with one entry for each step. A rate holds for a whole epoch."""

import math
from collections.abc import Sequence

from lamina.errors import ArgumentError
from lamina.nn._training.checks import count, number, positive
from lamina.nn._training.schedules import cosine_range


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Each rate holds up to, and not including, the step that is its milestone."""
    ends = [count(end, "a milestone") for end in milestone]
    if len(ends) != len(learning_rates) or ends != sorted(ends):
        raise ArgumentError(
            f"the milestones {ends} do not fit {len(learning_rates)} learning rates",
            "give one milestone for each rate, in rising order",
        )
    rates: list[float] = []
    for end, rate in zip(ends, learning_rates, strict=True):
        rates += [number(rate, "a learning rate")] * (end - len(rates))
    return rates


def _periods(total_step: int, step_per_epoch: int, period: int, name: str) -> list[float]:
    """For each step, the whole epochs before it, as a multiple of `period` epochs."""
    steps, period = count(step_per_epoch, "step_per_epoch"), count(period, name)
    return [step // steps / period for step in range(count(total_step, "total_step"))]


def _decays(total_step: int, step_per_epoch: int, decay_epoch: int, is_stair: bool) -> list[float]:
    periods = _periods(total_step, step_per_epoch, decay_epoch, "decay_epoch")
    return [each // 1 for each in periods] if is_stair else periods


def exponential_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """`learning_rate * decay_rate ** (epoch / decay_epoch)`. `is_stair` rounds the power down."""
    start, decay = positive(learning_rate, "learning_rate"), positive(decay_rate, "decay_rate")
    periods = _decays(total_step, step_per_epoch, decay_epoch, is_stair)
    return [start * decay**each for each in periods]


def natural_exp_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """`learning_rate * exp(-decay_rate * epoch)`. With `is_stair`, it moves every `decay_epoch`."""
    start, decay = positive(learning_rate, "learning_rate"), positive(decay_rate, "decay_rate")
    periods = _decays(total_step, step_per_epoch, decay_epoch, is_stair)
    return [start * math.exp(-decay * each * decay_epoch) for each in periods]


def inverse_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """`learning_rate / (1 + decay_rate * epoch / decay_epoch)`."""
    start, decay = positive(learning_rate, "learning_rate"), positive(decay_rate, "decay_rate")
    periods = _decays(total_step, step_per_epoch, decay_epoch, is_stair)
    return [start / (1 + decay * each) for each in periods]


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    """Half a cosine wave from `max_lr` down to `min_lr`, where it stays."""
    low, high = cosine_range(min_lr, max_lr)
    periods = _periods(total_step, step_per_epoch, decay_epoch, "decay_epoch")
    return [low + (high - low) / 2 * (1 + math.cos(math.pi * min(each, 1))) for each in periods]


def polynomial_decay_lr(
    learning_rate: float,
    end_learning_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    power: float,
    update_decay_epoch: bool = False,
) -> list[float]:
    """Falls to `end_learning_rate` as `(1 - epoch / decay_epoch) ** power` does to 0.

    With `update_decay_epoch`, each time that the end is passed it moves on by `decay_epoch`.
    """
    end, power = number(end_learning_rate, "end_learning_rate"), positive(power, "power")
    span = positive(learning_rate, "learning_rate") - end
    periods = _periods(total_step, step_per_epoch, decay_epoch, "decay_epoch")
    if update_decay_epoch:
        periods = [each / max(math.ceil(each), 1) for each in periods]
    return [span * max(1 - each, 0) ** power + end for each in periods]


def warmup_lr(
    learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int
) -> list[float]:
    """From 0 up to `learning_rate` in equal steps, one each epoch."""
    top = number(learning_rate, "learning_rate")
    periods = _periods(total_step, step_per_epoch, warmup_epoch, "warmup_epoch")
    return [top * min(each, 1) for each in periods]
