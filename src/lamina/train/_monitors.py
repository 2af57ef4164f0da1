"""Callbacks that report on a run."""

import math
import time
from typing import Any

from lamina.core.tensor import Tensor
from lamina.errors import NonFiniteError
from lamina.ir import dtypes
from lamina.nn._training.checks import count
from lamina.train._callback import Callback, RunContext, loss_of, step_in_epoch


class InvalidLossError(NonFiniteError, ValueError):
    """The loss is NaN or infinite."""


def _say(line: str) -> None:
    """In one write, so that the lines of several ranks do not run together."""
    print(f"{line}\n", end="", flush=True)


class LossMonitor(Callback):
    """Prints the loss every `per_print_times` steps, and ends the run if it is not finite."""

    def __init__(self, per_print_times: int = 1) -> None:
        self._per_print_times = count(per_print_times, "per_print_times", 0)

    def step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        outputs, loss = state.net_outputs, loss_of(state.net_outputs)
        place = f"epoch: {state.get('cur_epoch_num', 1)} step: {step_in_epoch(state)}"
        if not (math.isfinite(loss) or _was_skipped(outputs)):
            raise InvalidLossError(
                f"{place}. Invalid loss, terminating training: the loss is {loss}",
                "lower the learning rate; set_context(debug_nans=True) finds the op that began it",
            )
        if self._per_print_times and state.cur_step_num % self._per_print_times == 0:
            _say(f"{place}, loss is {loss}")

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if state.get("metrics"):
            _say(f"Eval result: epoch {state.cur_epoch_num}, metrics: {state.metrics}")
        self.epoch_end(run_context)


def _was_skipped(outputs: Any) -> bool:
    """Whether a step with loss scaling says that it overflowed, and so changed no weight."""
    flag = outputs[1] if isinstance(outputs, tuple | list) and len(outputs) > 1 else None
    return isinstance(flag, Tensor) and flag.dtype == dtypes.BOOL and flag.size == 1 and bool(flag)


class TimeMonitor(Callback):
    """Prints the time of each epoch and of its mean step; with `data_time`, the wait for data."""

    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        self.data_size, self.data_time = data_size, data_time
        self._starts: dict[str, float] = {}
        self._idle_since, self._waited = time.perf_counter(), 0.0

    def epoch_begin(self, run_context: RunContext) -> None:
        mode = run_context.original_args().get("mode", "")
        self._starts[mode] = self._idle_since = time.perf_counter()
        if mode != "eval":
            self._waited = 0.0

    def on_train_step_begin(self, run_context: RunContext) -> None:
        self._waited += time.perf_counter() - self._idle_since
        self.step_begin(run_context)

    def on_train_step_end(self, run_context: RunContext) -> None:
        self.step_end(run_context)
        self._idle_since = time.perf_counter()

    def epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        mode, steps = state.get("mode", ""), state.get("batch_num") or self.data_size or 1
        took = 1000 * (time.perf_counter() - self._starts.get(mode, self._idle_since))
        line = f"{mode.title()} epoch time: {took:5.3f} ms, per step time: {took / steps:5.3f} ms"
        if self.data_time and mode != "eval":
            line += f" (data time: {1000 * self._waited / steps:5.3f} ms)"
        _say(line)

    def on_eval_epoch_begin(self, run_context: RunContext) -> None:
        self.epoch_begin(run_context)

    def on_eval_epoch_end(self, run_context: RunContext) -> None:
        self.epoch_end(run_context)


class History(Callback):
    """Keeps each epoch's last loss in `history["net_output"]`, and its metrics by their names."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: dict[str, list[int]] = {"epoch": []}

    def begin(self, run_context: RunContext) -> None:
        self.epoch = {"epoch": []}

    def epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        self.epoch["epoch"].append(state.get("cur_epoch_num", 1))
        figures = {"net_output": loss_of(state.net_outputs), **(state.get("metrics") or {})}
        for name, figure in figures.items():
            self.history.setdefault(name, []).append(figure)
