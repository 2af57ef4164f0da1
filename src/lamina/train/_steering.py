"""Callbacks that change the course of a run: its learning rate, and when it ends."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina.communication import all_reduce, get_group_size
from lamina.core.parameter import Parameter
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.nn._training.checks import choice, count, fraction, number
from lamina.nn._training.reducer import is_data_parallel
from lamina.train._callback import Callback, RunContext, loss_of
from lamina.transforms.jit.function import check_callable

_SMALLER_IS_BETTER = ("eval_loss", "loss", "mae", "mse", "perplexity")


def _rate_of(state: Any, callback: Callback) -> Parameter:
    rate = getattr(state.optimizer, "learning_rate", None)
    if not isinstance(rate, Parameter):
        raise ArgumentError(
            f"{type(callback).__name__} needs an optimizer with one fixed learning rate",
            "give the optimizer a number, with no schedule and no rates for groups",
        )
    return rate


class LearningRateScheduler(Callback):
    """After each step, sets the rate to `learning_rate_function(rate, cur_step_num)`."""

    def __init__(self, learning_rate_function: Callable[[float, int], float]) -> None:
        check_callable(learning_rate_function, "LearningRateScheduler")
        self.learning_rate_function = learning_rate_function

    def step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        rate = _rate_of(state, self)
        new = self.learning_rate_function(float(rate), state.cur_step_num)
        rate.set_data(number(new, "the new learning rate"))


class _Watcher(Callback):
    """Follows the training loss or a figure of `Model.fit`'s validation from epoch to epoch."""

    def __init__(
        self, monitor: str, mode: str, min_delta: float, patience: int, verbose: bool
    ) -> None:
        self.monitor, self.verbose = monitor, verbose
        self.mode = choice(mode, "mode", ("auto", "min", "max"))
        self.min_delta = abs(number(min_delta, "min_delta", -math.inf))
        self.patience = count(patience, "patience", 0)
        is_falling = mode == "min" or (mode == "auto" and monitor in _SMALLER_IS_BETTER)
        self._sign = -1 if is_falling else 1
        self._reset()

    def _reset(self) -> None:
        self.best, self.wait = -self._sign * math.inf, 0

    def on_train_begin(self, run_context: RunContext) -> None:
        self._reset()
        if self.monitor != "loss" and run_context.original_args().get("valid_dataset") is None:
            warnings.warn(
                f"{type(self).__name__} cannot see {self.monitor!r} without validation, and will "
                'do nothing. Use Model.fit with a valid_dataset, or monitor="loss".',
                stacklevel=1,
            )

    def _beats(self, figure: float, other: float) -> bool:
        return self._sign * (figure - other) > self.min_delta

    def _figure(self, state: Any) -> float | None:
        """Its mean over the ranks, so that all decide alike. None in an epoch that lacks it."""
        if self.monitor == "loss":
            figure = loss_of(state.net_outputs)
        elif "eval_results" not in state:
            return None
        else:
            figure = state.eval_results[choice(self.monitor, "monitor", tuple(state.eval_results))]
        if np.size(figure) != 1:
            raise ArgumentError(
                f"{self.monitor} has shape {np.shape(figure)}, and is not one number"
            )
        mine = np.asarray(figure, np.float64).reshape(())
        return float(all_reduce(mine)) / get_group_size() if is_data_parallel() else float(mine)


class EarlyStopping(_Watcher):
    """Ends the run after `patience` epochs without a new best that also beats `baseline`."""

    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: bool = False,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        super().__init__(monitor, mode, min_delta, patience, verbose)
        self.baseline, self.restore_best_weights = baseline, restore_best_weights

    def _reset(self) -> None:
        super()._reset()
        self.stopped_epoch = 0
        self._best_weights: list[tuple[Parameter, Tensor]] = []

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if (figure := self._figure(state)) is None:
            return
        self.wait += 1
        if self._beats(figure, self.best):
            self.best = figure
            if self.restore_best_weights:
                self._best_weights = [(x, x.value()) for x in state.train_network.get_parameters()]
            if self.baseline is None or self._beats(figure, self.baseline):
                self.wait = 0
        if self.wait < max(self.patience, 1):
            return
        self.stopped_epoch = state.cur_epoch_num
        run_context.request_stop()
        for parameter, value in self._best_weights:
            parameter.set_data(value)
        if self.verbose:
            print(f"Epoch {self.stopped_epoch:05d}: early stopping")


class ReduceLROnPlateau(_Watcher):
    """Multiplies the rate by `factor` after `patience` epochs without a new best.

    The next `cooldown` epochs are not counted, and the rate never falls below `min_lr`.
    """

    def __init__(
        self,
        monitor: str = "eval_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, min_delta, patience, verbose)
        self.factor, self.min_lr = fraction(factor, "factor"), number(min_lr, "min_lr")
        self.cooldown = count(cooldown, "cooldown", 0)

    def _reset(self) -> None:
        super()._reset()
        self.cooldown_counter = 0

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        rate = _rate_of(state, self)
        if (figure := self._figure(state)) is None:
            return
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self._beats(figure, self.best):
            self.best, self.wait = figure, 0
            return
        if self.cooldown_counter:
            return
        self.wait += 1
        if self.wait < self.patience:
            return
        self.cooldown_counter, self.wait = self.cooldown, 0
        if rate > self.min_lr:
            rate.set_data(max(float(rate) * self.factor, self.min_lr))
            if self.verbose:
                print(f"Epoch {state.cur_epoch_num:05d}: the learning rate falls to {rate:g}")
