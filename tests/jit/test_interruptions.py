"""Code that Python runs in the middle of a trace is no part of the compiled function."""

import gc
import signal
import subprocess
import sys
import time
import weakref

import pytest

import lamina as lm
from lamina import Tensor
from lamina.errors import TraceError


class Thing:
    pass


def by_collector(callback):
    gc.callbacks.append(callback)
    try:
        gc.collect(0)
    finally:
        gc.callbacks.remove(callback)


def by_finalizer(callback):
    class Doomed:
        def __del__(self):
            callback(self)

    Doomed()


def by_weak_reference(callback):
    things = [Thing()]
    reference = weakref.ref(things[0], callback)
    things.clear()
    assert reference() is None


def by_finalize(callback):
    weakref.finalize(Thing(), callback)


def by_signal(callback):
    earlier = signal.signal(signal.SIGUSR1, callback)
    try:
        signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, earlier)


@pytest.mark.parametrize(
    "interrupt", [by_collector, by_finalizer, by_weak_reference, by_finalize, by_signal]
)
def test_an_interruption_runs_eagerly_and_once(interrupt):
    count, seen = Tensor([0]), []

    def callback(*arguments):
        count[0] += 1
        seen.append((int(count[0]), time.perf_counter()))

    def f(x):
        interrupt(lambda *arguments: callback())
        return x + 1

    compiled, callbacks = lm.jit(f), list(gc.callbacks)
    assert compiled(Tensor(1.0)).item() == 2
    calls = len(seen)
    assert calls > 0
    assert compiled(Tensor(2.0)).item() == 3
    assert [number for number, _ in seen] == list(range(1, calls + 1))
    assert count.item() == calls
    assert gc.callbacks == callbacks


def test_the_trace_is_watched_again_afterwards():
    def f(x):
        by_finalizer(lambda self: None)
        return x * time.time()

    with pytest.raises(TraceError, match=r"time\.time"):
        lm.jit(f)(Tensor(1.0))


def test_numpy_random_is_refused_before_its_first_import():
    program = "import lamina, numpy; lamina.jit(lambda x: x * numpy.random.rand())(1.0)"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "use lamina.numpy.random" in run.stderr
