"""Callbacks: the user's code at the start and end of a run, an epoch and a step."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from lamina.errors import ArgumentError, DTypeError

_EVENTS = ("begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end")
_HOOKS = tuple(f"on_{mode}_{event}" for mode in ("train", "eval") for event in _EVENTS)


class CallbackParameters(dict[str, Any]):
    """The state of a run: a dict whose entries are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the run has no {name!r} at this point; it has {', '.join(self)}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class RunContext:
    """What each hook of a callback is given."""

    def __init__(self, original_args: dict[str, Any]) -> None:
        if not isinstance(original_args, dict):
            raise DTypeError(f"RunContext needs a dict, got {type(original_args).__name__}")
        self._original_args = original_args
        self._stop_requested = False

    def original_args(self) -> Any:
        """The state of the run, with `cur_epoch_num`, `cur_step_num`, `net_outputs` and more."""
        return self._original_args

    def request_stop(self) -> None:
        """End the run after this step."""
        self._stop_requested = True

    def get_stop_requested(self) -> bool:
        """Whether `request_stop` has been called."""
        return self._stop_requested


Hook = Callable[[RunContext], Any]


def _idle(self: "Callback", run_context: RunContext) -> None:
    """A hook that does nothing."""


def _passed_on(event: str) -> Callable[["Callback", RunContext], None]:
    def hook(self: "Callback", run_context: RunContext) -> None:
        getattr(self, event)(run_context)

    return hook


class Callback:
    """Subclasses define any of the hooks `on_train_step_end(self, run_context)` and the like.

    A hook without `on_train_` or `on_eval_`, such as `step_end`, serves `train` and `eval` alike.
    A callback is also a context manager, which is entered for the length of the run.
    """

    begin = epoch_begin = step_begin = step_end = epoch_end = end = _idle
    on_train_begin = on_eval_begin = _passed_on("begin")
    on_train_epoch_begin = on_eval_epoch_begin = _passed_on("epoch_begin")
    on_train_step_begin = on_eval_step_begin = _passed_on("step_begin")
    on_train_step_end = on_eval_step_end = _passed_on("step_end")
    on_train_epoch_end = on_eval_epoch_end = _passed_on("epoch_end")
    on_train_end = on_eval_end = _passed_on("end")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        return None


class LambdaCallback(Callback):
    """A callback made of functions, each of which takes the RunContext."""

    def __init__(
        self,
        on_train_epoch_begin: Hook | None = None,
        on_train_epoch_end: Hook | None = None,
        on_train_step_begin: Hook | None = None,
        on_train_step_end: Hook | None = None,
        on_train_begin: Hook | None = None,
        on_train_end: Hook | None = None,
        on_eval_epoch_begin: Hook | None = None,
        on_eval_epoch_end: Hook | None = None,
        on_eval_step_begin: Hook | None = None,
        on_eval_step_end: Hook | None = None,
        on_eval_begin: Hook | None = None,
        on_eval_end: Hook | None = None,
    ) -> None:
        for name, hook in dict(locals()).items():
            if name not in _HOOKS or hook is None:
                continue
            if not callable(hook):
                raise ArgumentError(f"{name} needs a function of the RunContext, got {hook!r}")
            setattr(self, name, hook)


def as_callbacks(given: Any) -> list[Callback]:
    """None, one callback or several, as a list."""
    listed = list(given) if isinstance(given, Iterable) else [] if given is None else [given]
    for each in listed:
        if not isinstance(each, Callback):
            raise DTypeError(
                f"callbacks needs instances of Callback, got {each!r}",
                "subclass train.Callback, or wrap a function in train.LambdaCallback",
            )
    return listed


def entered(callbacks: list[Callback], stack: ExitStack) -> list[Callback]:
    """Enter each callback. One that gives another callback is replaced by that."""
    pairs = [(each, stack.enter_context(each)) for each in callbacks]
    return [given if isinstance(given, Callback) else each for each, given in pairs]


class Hooks:
    """The hooks of several callbacks, for one mode. Those that do nothing are left out."""

    def __init__(
        self, callbacks: list[Callback], mode: str, run: RunContext, only_named: bool = False
    ) -> None:
        """With `only_named`, a hook that does not name the mode is left out too."""
        self.run = run
        self._hooks: dict[str, list[Hook]] = {event: [] for event in _EVENTS}
        for callback in callbacks:
            for event, hooks in self._hooks.items():
                names = [f"on_{mode}_{event}", *([] if only_named else [event])]
                if any(_is_defined(callback, name) for name in names):
                    hooks.append(getattr(callback, names[0]))

    def __call__(self, event: str) -> None:
        for hook in self._hooks[event]:
            hook(self.run)


def _is_defined(callback: Callback, name: str) -> bool:
    return getattr(getattr(callback, name), "__func__", None) is not getattr(Callback, name)


def loss_of(outputs: Any) -> float:
    """The mean of what a network returned, or of the first of several results."""
    while isinstance(outputs, tuple | list):
        outputs = outputs[0]
    losses = np.asarray(outputs, np.float64)
    return float(losses.mean() if losses.ndim else losses)


def step_in_epoch(state: Any) -> int:
    """The number of the current step within its epoch, from 1 on."""
    return int((state.cur_step_num - 1) % state.batch_num + 1)
