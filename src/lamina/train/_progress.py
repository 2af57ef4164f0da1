"""A progress bar for a terminal. What the program prints meanwhile appears above it."""

import logging
import sys
import time
from contextlib import ExitStack, suppress
from typing import Any, Self

from lamina.core.context import job
from lamina.train._callback import Callback, RunContext, loss_of

_REDRAW_SECONDS = 0.1


def is_watched() -> bool:
    """Whether a person sees this process's output as it comes."""
    return job.rank == 0 and getattr(sys.stdout, "isatty", bool)()


class ProgressBar(Callback):
    """Shows the epoch, the steps and the latest loss, and leaves nothing behind."""

    def __enter__(self) -> Self:
        from rich import progress
        from rich.console import Console

        streams = sys.stdout, sys.stderr
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=Console(
                file=sys.stdout, soft_wrap=True, highlight=False, markup=False, emoji=False
            ),
            auto_refresh=False,
            transient=True,
            redirect_stderr=sys.stderr.isatty(),
        )
        self._stack, self._drawn_at = ExitStack(), 0.0
        self._stack.enter_context(self._bar)
        # A handler keeps the stream that it was made with, and would write across the bar.
        for handler in _stream_handlers():
            for stream, above_bar in zip(streams, (sys.stdout, sys.stderr), strict=True):
                if handler.stream is stream:
                    handler.setStream(above_bar)
                    self._stack.callback(handler.setStream, stream)
        self._stack.callback(sys.stdout.flush)
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def on_train_begin(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        self._first_step = state.cur_step_num
        total = state.epoch_num * state.batch_num - state.cur_step_num % state.batch_num
        self._task = self._bar.add_task("starting", total=total)

    def on_train_step_end(self, run_context: RunContext) -> None:
        if time.monotonic() - self._drawn_at < _REDRAW_SECONDS:
            return
        state, self._drawn_at = run_context.original_args(), time.monotonic()
        text = f"epoch {state.cur_epoch_num}"
        with suppress(TypeError, ValueError, IndexError):  # A custom step may return anything.
            text += f", loss {loss_of(state.net_outputs):.4g}"
        done = state.cur_step_num - self._first_step
        self._bar.update(self._task, completed=done, description=text, refresh=True)


def _stream_handlers() -> list["logging.StreamHandler[Any]"]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = [each for logger in loggers for each in getattr(logger, "handlers", ())]
    return [each for each in handlers if type(each) is logging.StreamHandler]
