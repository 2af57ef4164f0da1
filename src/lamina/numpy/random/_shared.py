"""NumPy's older interface: functions that all draw from one shared generator."""

from typing import Any

from lamina.core.dispatch import state
from lamina.core.tensor import Tensor
from lamina.numpy._arguments import ArrayLike, DTypeLike, ShapeLike, is_sequence
from lamina.numpy._mindspore import mindspore_form
from lamina.numpy.random._generator import Generator

shared = Generator()


def default_rng(seed: Any = None) -> Generator:
    """A generator of its own: the stream that an integer names, or an unpredictable one."""
    if isinstance(seed, Generator):
        return seed
    if seed is None and state.trace is not None:
        seed = shared._bits(())
    return Generator(seed)


def set_seed(seed: int) -> None:
    """Make all later draws of the shared generator repeatable, in compiled functions too."""
    shared.seed(seed)


def size_of(lengths: tuple[Any, ...]) -> ShapeLike:
    """The shape that was given as lengths, or as one sequence."""
    return lengths[0] if len(lengths) == 1 and is_sequence(lengths[0]) else lengths


def rand(*shape: Any, dtype: DTypeLike = None) -> Tensor:
    """Uniform floats from 0 up to and not including 1."""
    return shared.random(size_of(shape), dtype)


def randn(*shape: Any, dtype: DTypeLike = None) -> Tensor:
    """Normal floats with mean 0 and standard deviation 1."""
    return shared.standard_normal(size_of(shape), dtype)


@mindspore_form("minval maxval shape")
def randint(
    low: ArrayLike, high: ArrayLike = None, size: ShapeLike = None, dtype: DTypeLike = None
) -> Tensor:
    """Uniform integers from `low` up to and not including `high`."""
    return shared.integers(low, high, size, dtype)
