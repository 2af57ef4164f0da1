"""Limits on values and on norms."""

import math
from collections.abc import Callable
from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError, NonFiniteError
from lamina.ir import dtypes
from lamina.numpy._arguments import ArrayLike, as_type, widened
from lamina.numpy._ufuncs import choose_by


def _each(function: Callable[[Tensor], Tensor], x: Any, name: str) -> Any:
    if not isinstance(x, list | tuple):
        return function(as_tensor(x, name))
    results = [function(as_tensor(each, name)) for each in x]
    return results if isinstance(x, list) else tuple(results)


def _bound(value: ArrayLike, x: Tensor) -> Any:
    """A bound of shape (1,), as programs often make, does not give a 0-d tensor an axis."""
    is_single = isinstance(value, Tensor) and value.shape == (1,) and not x.shape
    return value[0] if is_single else value


def _clipped(name: str, x: Any, least: ArrayLike, most: ArrayLike) -> Any:
    if least is None and most is None:
        raise ArgumentError(f"{name} needs a lower bound, an upper bound or both")

    def clip_one(y: Tensor) -> Tensor:
        # An element that equals a bound keeps its whole gradient, which np.clip would halve.
        low, high = _bound(least, y), _bound(most, y)
        z = y if low is None else choose_by(y < low, low, y)
        z = z if high is None else choose_by(z > high, high, z)
        return as_type(z, y.dtype, name) if y.dtype in dtypes.FLOATS else z

    return _each(clip_one, x, name)


def clip_by_value(
    x: Any, clip_value_min: ArrayLike = None, clip_value_max: ArrayLike = None
) -> Any:
    """Hold a tensor, or each of a list or tuple, between two bounds."""
    return _clipped("clip_by_value", x, clip_value_min, clip_value_max)


def clamp(input: Any, min: ArrayLike = None, max: ArrayLike = None) -> Any:
    """Hold a tensor between two bounds."""
    return _clipped("clamp", input, min, max)


clip = clamp


def _joint_norm(name: str, x: Any, order: float) -> Tensor:
    tensors = x if isinstance(x, list | tuple) else [x]
    sizes = [abs(widened(name, each)[0][0]) for each in tensors]
    if order == math.inf:
        return np.max(np.stack([np.zeros(()), *map(np.max, sizes)]))
    total = sum((np.sum(size**order) for size in sizes), np.zeros(()))
    return np.sqrt(total) if order == 2 else total ** (1 / order)


def _scaled(name: str, x: Any, factor: Tensor) -> Any:
    return _each(lambda each: as_type(each * factor, each.dtype, name), x, name)


def clip_by_global_norm(x: Any, clip_norm: Any = 1.0, use_norm: Any = None) -> Any:
    """Scale tensors down, all alike, until their joint L2 norm is at most `clip_norm`."""
    name = "clip_by_global_norm"
    if not isinstance(clip_norm, Tensor) and not clip_norm > 0:
        raise ArgumentError(f"{name} got clip_norm={clip_norm}", "use a positive number")
    norm = _joint_norm(name, x, 2) if use_norm is None else use_norm
    return _scaled(name, x, np.reshape(clip_norm / np.maximum(norm, clip_norm), ()))


def clip_by_norm(
    x: Any, max_norm: Any, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Any:
    """Scale tensors down, all alike, by max_norm / (their joint norm + 1e-6) if that is below 1."""
    norm = _joint_norm("clip_by_norm", x, float(norm_type))
    if error_if_nonfinite and not np.isfinite(norm):
        raise NonFiniteError(f"clip_by_norm got tensors whose norm is {norm}")
    return _scaled("clip_by_norm", x, np.reshape(np.minimum(max_norm / (norm + 1e-6), 1), ()))
