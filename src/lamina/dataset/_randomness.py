"""Where a pipeline's random numbers come from.

No generator is shared between rows. Each is named by the seed, the epoch, the stage and the row,
so threads, skipped rows and restarts cannot change what it draws.
"""

import threading
from typing import TypeAlias

import numpy as np

from lamina.numpy.random._shared import shared

Key: TypeAlias = tuple[int, ...]
"""A seed, and then the numbers that name one of its streams."""


def generator_of(key: Key) -> np.random.Generator:
    """The stream that `key` names."""
    return np.random.default_rng(np.random.SeedSequence(key[0], spawn_key=key[1:]))


def _global_seed() -> int:
    """What `lamina.set_seed` was last given; until then, a number drawn for this process."""
    return int(shared._stream.asnumpy()[0])


class _OwnSeed:
    """A seed for datasets alone. It holds until the global seed changes."""

    seed = 0
    replaces: int | None = None
    eager: np.random.Generator


def set_own_seed(seed: int) -> None:
    """Seed the datasets, and nothing else."""
    _OwnSeed.seed, _OwnSeed.replaces, _OwnSeed.eager = seed, _global_seed(), generator_of((seed,))


def current_seed() -> int:
    """The seed of an epoch that starts now."""
    seed = _global_seed()
    if _OwnSeed.replaces == seed:
        return _OwnSeed.seed
    _OwnSeed.replaces = None
    return seed


class _Row(threading.local):
    key: Key | None = None
    generator: np.random.Generator | None = None


_row = _Row()


class ComputingRow:
    """Within it, `row_generator` is the stream of `key`, and an error is told its row."""

    def __init__(self, key: Key, stage: str) -> None:
        self._key, self._stage = key, stage

    def __enter__(self) -> None:
        self._outer = _row.key, _row.generator
        _row.key, _row.generator = self._key, None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _row.key, _row.generator = self._outer
        if isinstance(error, Exception):
            error.add_note(f"It was raised for row {self._key[-1]} of {self._stage}.")


def row_generator() -> np.random.Generator:
    """The NumPy generator for the row being computed, for use in a source or a mapped function.

    Its draws depend only on the seed, the epoch and the row. Outside a pipeline, each call gives
    new draws, which the seed makes repeatable.
    """
    if _row.key is None:
        if _OwnSeed.replaces == _global_seed():
            return _OwnSeed.eager
        return generator_of((int(shared._bits(())),))
    if _row.generator is None:
        _row.generator = generator_of(_row.key)
    return _row.generator
