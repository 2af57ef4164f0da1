"""Settings for all datasets."""

import random

import numpy as np

from lamina.dataset import _checks, _randomness
from lamina.dataset._settings import Settings

__all__ = [
    "get_auto_num_workers",
    "get_enable_shared_mem",
    "get_enable_watchdog",
    "get_num_parallel_workers",
    "get_numa_enable",
    "get_prefetch_size",
    "get_seed",
    "set_auto_num_workers",
    "set_enable_shared_mem",
    "set_enable_watchdog",
    "set_num_parallel_workers",
    "set_numa_enable",
    "set_prefetch_size",
    "set_seed",
]


def set_seed(seed: int) -> None:
    """Seed shuffling and random transforms; also `random` and `numpy.random`, as MindSpore does."""
    seed = _checks.whole("seed", seed)
    _randomness.set_own_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def get_seed() -> int:
    """The seed in force: from here, from `lamina.set_seed`, or else drawn for this process."""
    return _randomness.current_seed()


def set_prefetch_size(size: int) -> None:
    """How many results an iterator computes ahead. With 0 it starts no thread to do so."""
    Settings.prefetch_size = _checks.whole("size", size)


def get_prefetch_size() -> int:
    """How many results an iterator computes ahead."""
    return Settings.prefetch_size


def set_num_parallel_workers(num: int) -> None:
    """The threads of each stage that is not given a number of its own."""
    Settings.num_parallel_workers = _checks.whole("num", num, 1)


def get_num_parallel_workers() -> int:
    """The threads of each stage that is not given a number of its own."""
    return Settings.num_parallel_workers


def set_enable_shared_mem(enable: bool) -> None:
    """Has no effect: workers are threads."""
    Settings.shared_memory = enable


def get_enable_shared_mem() -> bool:
    """What was set."""
    return Settings.shared_memory


def set_enable_watchdog(enable: bool) -> None:
    """Has no effect: there are no worker processes to watch."""
    Settings.watchdog = enable


def get_enable_watchdog() -> bool:
    """What was set."""
    return Settings.watchdog


def set_numa_enable(numa_enable: bool) -> None:
    """Has no effect: the system places the threads."""
    Settings.numa = numa_enable


def get_numa_enable() -> bool:
    """What was set."""
    return Settings.numa


def set_auto_num_workers(enable: bool) -> None:
    """Has no effect: a stage has the workers that it is given."""
    Settings.automatic_workers = enable


def get_auto_num_workers() -> bool:
    """What was set."""
    return Settings.automatic_workers
