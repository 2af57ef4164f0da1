"""Learning rates as Cells, which compute the rate from the step inside the compiled program."""

import math

from lamina import numpy as np
from lamina.core.parameter import Parameter
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError
from lamina.ir import dtypes
from lamina.nn._cell import Cell
from lamina.nn._training.checks import count, number, positive


class LearningRateSchedule(Cell):
    """Subclasses define `construct(global_step)`, the rate for a step that counts from 0."""


class StoredRate(LearningRateSchedule):
    """The rates in a Parameter: one for each step, or if it is 0-d, one for all."""

    def __init__(self, learning_rate: Parameter) -> None:
        super().__init__()
        self.learning_rate = learning_rate

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate[global_step] if self.learning_rate.ndim else self.learning_rate


def _as_float(global_step: Tensor) -> Tensor:
    return as_tensor(global_step, "a schedule").astype(dtypes.FLOAT32)


class _Decay(LearningRateSchedule):
    def __init__(
        self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False
    ) -> None:
        super().__init__()
        self.learning_rate = positive(learning_rate, "learning_rate")
        self.decay_rate = positive(decay_rate, "decay_rate")
        self.decay_steps = count(decay_steps, "decay_steps")
        self.is_stair = is_stair

    def _periods(self, global_step: Tensor) -> Tensor:
        if self.is_stair:
            return _as_float(global_step // self.decay_steps)
        return _as_float(global_step) / self.decay_steps


class ExponentialDecayLR(_Decay):
    """`learning_rate * decay_rate ** (step / decay_steps)`. `is_stair` rounds the quotient down."""

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate * self.decay_rate ** self._periods(global_step)


class NaturalExpDecayLR(_Decay):
    """`learning_rate * exp(-decay_rate * step)`. With `is_stair`, it moves every `decay_steps`."""

    def construct(self, global_step: Tensor) -> Tensor:
        steps = self._periods(global_step) * self.decay_steps
        return self.learning_rate * np.exp(-self.decay_rate * steps)


class InverseDecayLR(_Decay):
    """`learning_rate / (1 + decay_rate * step / decay_steps)`."""

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate / (1 + self.decay_rate * self._periods(global_step))


def cosine_range(min_lr: float, max_lr: float) -> tuple[float, float]:
    """The checked ends of a cosine decay."""
    if number(min_lr, "min_lr") >= positive(max_lr, "max_lr"):
        raise ArgumentError(f"min_lr {min_lr} is not below max_lr {max_lr}", "min_lr comes first")
    return float(min_lr), float(max_lr)


class CosineDecayLR(LearningRateSchedule):
    """Half a cosine wave from `max_lr` down to `min_lr`, where it stays."""

    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        self.min_lr, self.max_lr = cosine_range(min_lr, max_lr)
        self.decay_steps = count(decay_steps, "decay_steps")

    def construct(self, global_step: Tensor) -> Tensor:
        done = np.minimum(_as_float(global_step) / self.decay_steps, 1)
        return self.min_lr + (self.max_lr - self.min_lr) / 2 * (1 + np.cos(math.pi * done))


class PolynomialDecayLR(LearningRateSchedule):
    """Falls to `end_learning_rate` as `(1 - step / decay_steps) ** power` does to 0.

    With `update_decay_steps`, each time that the end is passed it moves on by `decay_steps`.
    """

    def __init__(
        self,
        learning_rate: float,
        end_learning_rate: float,
        decay_steps: int,
        power: float,
        update_decay_steps: bool = False,
    ) -> None:
        super().__init__()
        self.start_learning_rate = positive(learning_rate, "learning_rate")
        self.end_learning_rate = number(end_learning_rate, "end_learning_rate")
        self.decay_steps = count(decay_steps, "decay_steps")
        self.power = positive(power, "power")
        self.update_decay_steps = update_decay_steps

    def construct(self, global_step: Tensor) -> Tensor:
        done = _as_float(global_step) / self.decay_steps
        if self.update_decay_steps:
            done = done / np.maximum(np.ceil(done), 1)
        span = self.start_learning_rate - self.end_learning_rate
        return span * np.maximum(1 - done, 0) ** self.power + self.end_learning_rate


class WarmUpLR(LearningRateSchedule):
    """A straight line from 0 up to `learning_rate`, where it stays."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        self.learning_rate = number(learning_rate, "learning_rate")
        self.warmup_steps = count(warmup_steps, "warmup_steps")

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate * np.minimum(_as_float(global_step) / self.warmup_steps, 1)
