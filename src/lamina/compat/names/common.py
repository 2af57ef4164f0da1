"""The top-level names of MindSpore that Lamina has no use for, or has with fewer options."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

import lamina
from lamina.compat.names.parallel import reset_algo_parameters, set_algo_parameters
from lamina.core.tensor import Tensor

__version__ = "2.10.0"
"""The release whose behaviour is followed. Scripts compare it to choose among interfaces."""

__all__ = [
    "JitConfig",
    "RowTensor",
    "__version__",
    "cell_attr_register",
    "constexpr",
    "from_numpy",
    "get_seed",
    "is_tensor",
    "jit",
    "jit_class",
    "lazy_inline",
    "manual_seed",
    "ms_class",
    "ms_function",
    "mutable",
    "no_inline",
    "reset_algo_parameters",
    "set_algo_parameters",
    "set_recursion_limit",
    "set_seed",
    "tensor",
]

_Function = Callable[..., Any]
_seeds: list[int | None] = [None]


def unchanged(fn: Any = None, *args: Any, **options: Any) -> Any:
    """A decorator, with or without options, that only MindSpore's compiler needs."""
    return unchanged if fn is None else fn


cell_attr_register = constexpr = jit_class = lazy_inline = ms_class = no_inline = unchanged
from_numpy = Tensor.from_numpy  # type: ignore[attr-defined]
tensor = Tensor


def jit(fn: _Function | None = None, *args: Any, **options: Any) -> _Function:
    """`lamina.jit`. MindSpore's options steer its compiler and its cache, and have no effect."""
    function = options.get("function", fn)
    return functools.partial(jit) if function is None else lamina.jit(function)


ms_function = jit


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """The argument itself: Lamina compiles again whenever a constant changes."""
    return input_data


def is_tensor(obj: Any) -> bool:
    """Whether it is a Tensor."""
    return isinstance(obj, Tensor)


def set_seed(seed: int) -> None:
    """As MindSpore's, it also seeds `numpy.random` and the datasets."""
    lamina.set_seed(seed)
    numpy.random.seed(seed)
    lamina.dataset.config.set_seed(seed)
    _seeds[0] = seed


manual_seed = set_seed


def get_seed() -> int | None:
    """What `set_seed` was last given."""
    return _seeds[0]


def set_recursion_limit(recursion_limit: int = 1000) -> None:
    """No effect: it limits MindSpore's compiler."""


class JitConfig:
    """Options of MindSpore's compiler, which are kept and have no effect."""

    def __init__(self, jit_level: str = "", **options: Any) -> None:
        self.jit_config_dict = {"jit_level": jit_level, **options}


class RowTensor:
    """Some rows of a matrix. Lamina's gradients are dense, so only a script makes one."""

    def __init__(self, indices: Tensor, values: Tensor, shape: tuple[int, ...]) -> None:
        self.indices, self.values, self.dense_shape = indices, values, shape
