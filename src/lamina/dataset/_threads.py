"""Computing rows ahead, and several at once, in order and in bounded memory."""

import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

from lamina.dataset._rows import Row, size_in_bytes

PREFETCH_BYTES = 256 * 2**20
"""Prefetching pauses once its results take this much."""

# Handing a task to a thread costs more than a light row does, so a task holds several of them.
_TASK_SECONDS, _TASK_BYTES, _TASK_ROWS = 0.005, 2**20, 64
_STOP_SECONDS = 5.0
"""How long to wait for the user's code to return, when an iterator is dropped."""


class Stopped(BaseException):
    """Unwinds the stages of an epoch whose iterator is gone."""


class Workers:
    """The thread pools of one pass over a pipeline, one for each stage that asks."""

    def __init__(self) -> None:
        self.is_stopped = False
        self._pools: dict[object, ThreadPoolExecutor] = {}

    def check(self) -> None:
        """Sources call it for each row, so that no long shuffle or filter outlives its iterator."""
        if self.is_stopped:
            raise Stopped

    def close(self) -> None:
        """End the threads."""
        self.is_stopped = True
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)

    def map(
        self, owner: object, count: int, function: Callable[[Any], Row], items: Iterable[Any]
    ) -> Iterator[Row]:
        """`function` of each item, on `count` threads. Results and errors keep their order."""
        if count == 1:
            for item in items:
                self.check()
                yield function(item)
            return
        if owner not in self._pools:
            self._pools[owner] = ThreadPoolExecutor(count, "lamina-dataset-worker")
        pending: deque[Future[_Outcome]] = deque()
        remaining, task_size, is_drained = iter(items), 1, False
        upstream_error: Exception | None = None
        while True:
            while not is_drained and len(pending) < 2 * count:
                task: list[Any] = []
                try:
                    task.extend(islice(remaining, task_size))
                except Exception as error:
                    upstream_error = error
                is_drained = upstream_error is not None or len(task) < task_size
                pending.append(self._pools[owner].submit(self._run, function, task))
            if not pending:
                break
            rows, failure, seconds = pending.popleft().result()
            is_light = seconds < _TASK_SECONDS and sum(map(size_in_bytes, rows)) < _TASK_BYTES
            task_size = max(1, min(2 * len(rows), _TASK_ROWS) if is_light else len(rows) // 2)
            yield from rows
            if failure is not None:
                raise failure
        if upstream_error is not None:
            raise upstream_error

    def _run(self, function: Callable[[Any], Row], task: list[Any]) -> "_Outcome":
        started, rows = time.perf_counter(), []
        try:
            for item in task:
                self.check()
                rows.append(function(item))
        except Exception as error:
            return _Outcome(rows, error, 0.0)
        return _Outcome(rows, None, time.perf_counter() - started)


class _Outcome(NamedTuple):
    rows: list[Row]
    failure: Exception | None
    seconds: float


class _Buffer:
    """What a Prefetcher shares with its thread, which must not keep the Prefetcher alive."""

    def __init__(self, rows: Generator[Row, None, None], workers: Workers, capacity: int) -> None:
        self.rows, self.workers, self.capacity = rows, workers, capacity
        self.ready: deque[Row] = deque()
        self.ready_bytes = 0
        self.has_ended = False
        self.failures: list[BaseException] = []
        self.changed = threading.Condition()
        self.thread = threading.Thread(target=self.fill, name="lamina-dataset", daemon=True)

    def fill(self) -> None:
        try:
            for row in self.rows:
                with self.changed:
                    self.ready.append(row)
                    self.ready_bytes += size_in_bytes(row)
                    self.changed.notify()
                    self.changed.wait_for(self.may_go_on)
                    if self.workers.is_stopped:
                        break
            self.rows.close()
        except Stopped:
            pass
        except BaseException as error:
            self.failures.append(error)
        with self.changed:
            self.has_ended = True
            self.changed.notify()

    def may_go_on(self) -> bool:
        has_room = len(self.ready) < self.capacity and self.ready_bytes < PREFETCH_BYTES
        return has_room or self.workers.is_stopped

    def take(self) -> Row:
        with self.changed:
            self.changed.wait_for(lambda: self.ready or self.has_ended)
            if not self.ready:
                # An error that we kept would keep the caller's frames, and their iterators, alive.
                raise self.failures.pop() if self.failures else StopIteration
            row = self.ready.popleft()
            self.ready_bytes -= size_in_bytes(row)
            self.changed.notify()
            return row

    def stop(self) -> None:
        with self.changed:
            self.workers.is_stopped = True
            self.ready.clear()
            self.changed.notify()
        # The garbage collector can call this on one of the very threads that are to end.
        if not threading.current_thread().name.startswith("lamina-dataset"):
            self.thread.join(_STOP_SECONDS)


class Prefetcher:
    """Runs a generator on a thread, which ends when this is closed or no longer referred to."""

    def __init__(self, rows: Generator[Row, None, None], workers: Workers, capacity: int) -> None:
        self._buffer = _Buffer(rows, workers, capacity)
        self._buffer.thread.start()
        self.close = weakref.finalize(self, self._buffer.stop)

    def __next__(self) -> Row:
        return self._buffer.take()
