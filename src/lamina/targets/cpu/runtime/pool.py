"""The native thread pool of pool.ll: how many threads it has, and its start."""

import ctypes
import math
import os
import signal
import sys
import time
from functools import cache
from pathlib import Path

from lamina import settings
from lamina.targets.cpu.machine import runnable_isas
from lamina.targets.cpu.runtime.backend import Library, link_runtime, runtime_text

SYMBOLS = ("lamina_parallel", "lamina_next_tile", "lamina_interrupted")
"""What generated code may call."""


@cache
def thread_count() -> int:
    """How many threads may take part in a launch, the caller included. Fixed for the process."""
    chosen = settings.num_threads()
    if chosen is not None:
        return chosen
    if sys.platform != "linux":
        return os.cpu_count() or 1
    quotas = _cpu_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return min(len(os.sched_getaffinity(0)), settings.MAX_THREADS, *quotas)


@cache
def ensure_workers() -> None:
    """Start the workers. Until then every launch runs on the calling thread alone."""
    start = ctypes.CFUNCTYPE(None, ctypes.c_int64)(library().address("lamina_start_threads"))
    start(thread_count())


def library() -> Library:
    """The pool's code, loaded once."""
    return link_runtime(text(), _prepare_for_fork)


def text() -> str:
    """The pool's LLVM module."""
    placement = "placement_linux.ll" if sys.platform == "linux" else "placement_other.ll"
    return runtime_text("pool.ll", "workers.ll", placement, appendix=_system_text())


def _prepare_for_fork(pool: Library) -> None:
    forget_threads = ctypes.PYFUNCTYPE(None)(pool.address("lamina_forget_threads"))
    os.register_at_fork(after_in_child=forget_threads)


def _system_text() -> str:
    # Arm's own hint, `yield`, takes no time on most cores, so spin counts would mean nothing.
    on_arm = "neon" in runnable_isas()
    hint = "@llvm.aarch64.isb(i32 15)" if on_arm else "@llvm.x86.sse2.pause()"
    return f"""
@SIG_SETMASK = internal constant i32 {int(signal.SIG_SETMASK)}
@CLOCK_MONOTONIC = internal constant i32 {time.CLOCK_MONOTONIC}
define internal void @spin_hint() {{
  call void {hint}
  ret void
}}
"""


def _cpu_quotas(membership: Path, mount: Path) -> list[int]:
    """The CPU limits, in cores rounded up, of this process's control groups and their parents."""
    quotas = []
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        path = Path(group.lstrip("/"))
        for ancestor in (path, *path.parents):
            folder = mount / controllers / ancestor
            # Version 2 has "QUOTA PERIOD" in one file. No limit is "max", or -1 in version 1.
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            words = " ".join(_read(folder / name) for name in names).split()
            if len(words) == 2 and words[0].isdecimal():
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
