"""Compiles the parts of a module on several threads, while Python is still writing later ones.

LLVM is safe in threads that share no context and no target machine. Each part has its own context,
and each desk, at which one thread works at a time, its own target machine.
"""

import os
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Self

from lamina.compiler import cache
from lamina.targets.cpu.machine import Machine
from lamina.targets.cpu.runtime import backend, pool

# One thread writes the text about four times as fast as another compiles it.
_DESKS = [threading.RLock() for _ in range(6)]

# A fork waits for the parts in hand. Later hooks run first, so these come before the backend's
# lock, as they do for a worker.
for _desk in _DESKS:
    os.register_at_fork(
        before=_desk.acquire, after_in_parent=_desk.release, after_in_child=_desk.release
    )


class PartCompiler:
    """Give it the parts within `with`. Afterwards, `objects` has their code in order."""

    def __init__(self, machine: Machine) -> None:
        self.objects: list[bytes] = []
        self._machine = machine
        self._waiting: SimpleQueue[tuple[int, str, backend.Parsed] | None] = SimpleQueue()
        self._helpers: list[threading.Thread] = []
        self._errors: list[BaseException] = []

    def add(self, llvm_text: str, is_last: bool) -> None:
        """Take a part's code from the disk cache, or set about compiling it."""
        self._add(llvm_text, is_anchored=is_last, wants_help=not is_last)

    def add_module(self, llvm_text: str) -> None:
        """The same for a whole module, which `backend.link` then finds in the disk cache."""
        self._add(llvm_text, is_anchored=True, wants_help=True)

    def _add(self, llvm_text: str, is_anchored: bool, wants_help: bool) -> None:
        key = backend.object_key(llvm_text, self._machine, is_anchored)
        self.objects.append(cache.get(key) or b"")
        if self.objects[-1]:
            return
        # Parsing takes many short calls, and after each a helper would have to wait for the GIL.
        parsed = backend.Parsed(llvm_text, self._machine, is_anchored)
        self._waiting.put((len(self.objects) - 1, key, parsed))
        desk = len(self._helpers) + 1
        if wants_help and desk < min(pool.thread_count(), len(_DESKS)):
            helper = threading.Thread(target=self._work, args=[desk], name="lamina-compiler")
            with suppress(RuntimeError):  # No thread can start, so the caller does the work.
                helper.start()
                self._helpers.append(helper)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self._errors.append(error)
        # One more than is known of, for a helper whose start Ctrl-C has cut short.
        for _ in range(len(self._helpers) + 2):
            self._waiting.put(None)
        self._work(0)
        for helper in self._helpers:
            helper.join()
        if error is None and self._errors:
            raise self._errors[0]

    def _work(self, desk: int) -> None:
        """After a failure or Ctrl-C, the parts that wait are only freed."""
        while (task := self._waiting.get()) is not None:
            position, key, parsed = task
            try:
                with _DESKS[desk], parsed:
                    if not self._errors:
                        self.objects[position] = parsed.emit_unlocked(desk)
                        cache.put(key, self.objects[position])
            except BaseException as error:
                self._errors.append(error)
