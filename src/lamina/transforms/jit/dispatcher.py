"""Keeps a function's specialisations, and makes a new one when none fits."""

import threading
import warnings
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina.core.storage import Storage
from lamina.errors import ArgumentError, RecompileWarning, TraceError
from lamina.source import user_location
from lamina.transforms.control_flow import traceable
from lamina.transforms.jit.script import MISS
from lamina.transforms.jit.specialisation import Choices, Difference, Specialisation, Tracing
from lamina.transforms.staging import is_staging

MOST_SPECIALISATIONS = 128
WARN_AT_COMPILATION = 8
_MOST_REASONS = 100
_MOST_ATTEMPTS = 3
_NONE_KEPT = (
    "its earlier programs were made for objects that no longer exist (a tuple, dict or dataclass "
    "may be new on each call, but another object selects a program)"
)
Invoke = Callable[[Specialisation], Any]


def _never(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return MISS


def _hint(value: Any) -> Any:
    if isinstance(value, Storage):
        return value._data.shape
    if isinstance(value, np.ndarray):
        return value.shape
    return value if type(value) in (int, bool, str) else None


class Dispatcher:
    """`last(args, kwargs)` tries the specialisation used last; on MISS, `call` does the rest."""

    def __init__(self, function: Callable[..., Any], target: str | None = None) -> None:
        self.function, self._target = function, target
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.last: Callable[..., Any] = _never
        self.compilations = 0
        self.reasons: deque[str] = deque(maxlen=_MOST_REASONS)
        self.specialisations: list[Specialisation] = []
        """Newest first. The list is replaced, never changed, so reading it takes no lock."""
        self._hints: dict[Any, Specialisation] = {}
        self._dynamic: set[str] = set()
        self._lock = threading.RLock()

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The function's result. Within another trace, its ops join that trace."""
        if is_staging():
            return traceable(self.function)(*args, **kwargs)
        return self.find(args, kwargs, lambda each: each.call(args, kwargs))

    def find(self, args: tuple[Any, ...], kwargs: dict[str, Any], invoke: Invoke) -> Any:
        """What `invoke` gives for the first specialisation for which that is not MISS."""
        key = tuple(map(_hint, (*args, *kwargs.values())))
        hinted, tried = self._hints.get(key), self.specialisations
        candidates = tried if hinted is None else [hinted, *tried]
        for _ in range(_MOST_ATTEMPTS + 1):
            for specialisation in candidates:
                result = invoke(specialisation)
                if result is not MISS:
                    self._prefer(key, specialisation)
                    return result
            with self._lock:
                candidates = [each for each in self.specialisations if each not in tried]
                candidates = candidates or [self._specialise(args, kwargs)]
                tried = self.specialisations
        result = invoke(candidates[0])
        if result is MISS:
            differences = candidates[0].differences(args, kwargs)
            raise TraceError(
                f"what {self.name} reads keeps changing while it is compiled: "
                + "; ".join(difference.text for difference in differences),
                "pass that value as an argument",
            )
        return result

    def _prefer(self, key: Any, specialisation: Specialisation) -> None:
        if specialisation.reusable:
            if len(self._hints) > 8 * MOST_SPECIALISATIONS:
                self._hints = {}
            self._hints[key], self.last = specialisation, specialisation.call

    def differences(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Difference]:
        """How the call differs from the newest specialisation that its arguments fit, if any."""
        newest: list[Difference] = []
        for specialisation in self.specialisations[:WARN_AT_COMPILATION]:
            found = specialisation.differences(args, kwargs)
            if not any(difference.is_argument for difference in found):
                return found
            newest = newest or found
        return newest

    def _specialise(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Specialisation:
        differences = self.differences(args, kwargs)
        self._dynamic.update(each.number for each in differences if each.number)
        choices = Choices(frozenset(self._dynamic))
        specialisation, references = self._trace(args, kwargs, choices)
        if specialisation.runner.function.updates and specialisation.conflict(args, kwargs):
            specialisation, references = self._trace(
                args, kwargs, choices._replace(shares_roots=True)
            )
            conflict = specialisation.conflict(args, kwargs)
            if conflict:
                raise TraceError(
                    f"{conflict}, in a way that only NumPy knows of",
                    "pass views of one Tensor, or a copy",
                )
        self._report(differences)
        if specialisation.reusable:
            self._keep([specialisation, *self.specialisations])
            for value in references:
                _forget_with(value, self, specialisation)
        return specialisation

    def _trace(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], choices: Choices
    ) -> tuple[Specialisation, list[Any]]:
        attempt = Tracing(self.function, self.name, choices)
        try:
            specialisation = attempt.run(args, kwargs, self._target)
        except RecursionError:
            raise ArgumentError(
                f"{self.name} recurses too deep to be compiled, or uses a value nested too deep",
                "use a loop, and flat lists or dicts",
            ) from None
        except Exception:
            if not attempt.has_numbers:
                raise
        else:
            self._dynamic.update(attempt.counters)
            if attempt.outside.numbers.late and not choices.early:
                return self._trace(
                    args, kwargs, choices._replace(early=attempt.outside.numbers.late)
                )
            return specialisation, attempt.outside.references
        # Some code takes only real Python numbers. The error, if it stays, is the true one.
        return self._trace(args, kwargs, Choices((), False, choices.shares_roots))

    def _keep(self, specialisations: list[Specialisation]) -> None:
        self.specialisations = specialisations[:MOST_SPECIALISATIONS]
        kept = set(self.specialisations)
        self._hints = {key: each for key, each in list(self._hints.items()) if each in kept}
        self.last = _never

    def forget(self, specialisation: Specialisation) -> None:
        """Drop a specialisation that can never fit again."""
        self._keep([each for each in self.specialisations if each is not specialisation])

    def _report(self, differences: list[Difference]) -> None:
        self.compilations += 1
        if self.compilations == 1:
            return
        reason = "; ".join(each.text for each in differences) or _NONE_KEPT
        self.reasons.append(reason)
        if self.compilations == WARN_AT_COMPILATION:
            place = user_location()
            message = (
                f"{self.name} has been compiled {self.compilations} times, this time because "
                f"{reason}. Keep what changes in a Tensor of one shape; "
                "lamina.recompile_reasons(function) lists every cause."
            )
            warnings.warn_explicit(message, RecompileWarning, *(place or ("<unknown>", 0)))


def call_cell(cell: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a Cell in graph mode, through the programs that it keeps."""
    dispatcher = cell._dispatcher
    if dispatcher is None:
        dispatcher = Dispatcher(cell)
        object.__setattr__(cell, "_dispatcher", dispatcher)
    result = dispatcher.last(args, kwargs)
    return dispatcher.call(args, kwargs) if result is MISS else result


def _forget_with(value: Any, dispatcher: Dispatcher, specialisation: Specialisation) -> None:
    """A program, and the tensors that it holds, go when an object that it was made for does."""
    to_owner, to_made = weakref.ref(dispatcher), weakref.ref(specialisation)

    def forget(_: object) -> None:
        owner, made = to_owner(), to_made()
        if owner is not None and made is not None:
            owner.forget(made)

    specialisation.script.constant(weakref.ref(value, forget))
