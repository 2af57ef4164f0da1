"""Random tensors and dropout. All draw from the stream that `lamina.set_seed` starts.

As in MindSpore, successive calls with one `seed` give different numbers. It has no further effect.
"""

from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError
from lamina.ir import dtypes
from lamina.numpy import random
from lamina.numpy._arguments import (
    ArrayLike,
    DTypeLike,
    ShapeLike,
    as_shape,
    as_type,
    dtype_or,
    widened,
    with_rank,
)
from lamina.numpy._ufuncs import choose_by
from lamina.ops._activations import softmax
from lamina.ops._checks import channels_first, fraction, with_layout
from lamina.ops._tensors import one_hot
from lamina.transforms.autodiff.gradient import stop_gradient


def dropped(name: str, input: ArrayLike, p: Any, training: bool, rank: int = 0) -> Tensor:
    """Dropout. With a `rank`, the last `rank` axes, a whole channel, go or stay together."""
    layouts = [channels_first(rank), channels_first(rank)[1:]]
    x = with_layout(input, name, layouts) if rank else as_tensor(input, name)
    fraction(p, name, "p")
    if not training or (not isinstance(p, Tensor) and p == 0):
        return x
    (wide,), dtype = widened(name, x)
    is_kept = random.random(x.shape[: x.ndim - rank] + (1,) * rank) >= p
    # At p = 1 nothing is kept, and the scale only has to be finite.
    scale = 1 / (1 - p + (p == 1))
    return as_type(choose_by(is_kept, wide * scale, 0), dtype, name)


def dropout(input: ArrayLike, p: Any = 0.5, training: bool = True, seed: Any = None) -> Tensor:
    """Zero each element with probability `p`, and scale the others to keep the mean."""
    return dropped("dropout", input, p, training)


def dropout1d(input: ArrayLike, p: Any = 0.5, training: bool = True) -> Tensor:
    """Dropout of whole channels of sequences."""
    return dropped("dropout1d", input, p, training, 1)


def dropout2d(input: ArrayLike, p: Any = 0.5, training: bool = True) -> Tensor:
    """Dropout of whole channels of images."""
    return dropped("dropout2d", input, p, training, 2)


def dropout3d(input: ArrayLike, p: Any = 0.5, training: bool = True) -> Tensor:
    """Dropout of whole channels of volumes."""
    return dropped("dropout3d", input, p, training, 3)


def rand(*size: Any, dtype: DTypeLike = None, seed: Any = None) -> Tensor:
    """Uniform floats from 0 up to and not including 1."""
    return random.rand(*size, dtype=dtype)


def randn(*size: Any, dtype: DTypeLike = None, seed: Any = None) -> Tensor:
    """Normal floats with mean 0 and standard deviation 1."""
    return random.randn(*size, dtype=dtype)


def rand_like(input: Tensor, seed: Any = None, *, dtype: DTypeLike = None) -> Tensor:
    """`rand` with the shape and dtype of a tensor."""
    return rand(input.shape, dtype=dtype_or(dtype, input.dtype))


def randn_like(input: Tensor, seed: Any = None, *, dtype: DTypeLike = None) -> Tensor:
    """`randn` with the shape and dtype of a tensor."""
    return randn(input.shape, dtype=dtype_or(dtype, input.dtype))


def standard_normal(shape: ShapeLike, seed: Any = None) -> Tensor:
    """`randn` of a shape."""
    return randn(shape)


def randint(
    low: int, high: int, size: ShapeLike, seed: Any = None, *, dtype: DTypeLike = None
) -> Tensor:
    """Uniform integers from `low` up to and not including `high`; int64 unless told."""
    return random.randint(low, high, size, dtype_or(dtype, dtypes.INT64))


def randperm(n: Any, seed: int = 0, offset: int = 0, dtype: DTypeLike = dtypes.INT64) -> Tensor:
    """The numbers below `n` in random order."""
    return random.permutation(int(n)).astype(dtype)


def shuffle(x: ArrayLike, seed: Any = None) -> Tensor:
    """A copy with the rows in random order."""
    return random.permutation(with_rank(x, "shuffle", 1))


def _joint_shape(shape: ShapeLike, *parameters: ArrayLike) -> Any:
    return np.broadcast_shapes(as_shape(shape, "a random draw"), *map(np.shape, parameters))


def normal(shape: ShapeLike, mean: ArrayLike, stddev: ArrayLike, seed: Any = None) -> Tensor:
    """The normal distribution. The parameters broadcast with `shape`."""
    return np.add(np.multiply(randn(_joint_shape(shape, mean, stddev)), stddev), mean)


def uniform(
    shape: ShapeLike,
    minval: ArrayLike,
    maxval: ArrayLike,
    seed: Any = None,
    dtype: DTypeLike = dtypes.FLOAT32,
) -> Tensor:
    """Uniform floats or integers from `minval` up to and not including `maxval`."""
    size, wanted = _joint_shape(shape, minval, maxval), dtype_or(dtype, dtypes.FLOAT32)
    if wanted in dtypes.INTEGERS:
        return random.randint(minval, maxval, size, wanted)
    return random.uniform(minval, maxval, size, wanted)


def bernoulli(input: ArrayLike, p: ArrayLike = 0.5, seed: Any = None) -> Tensor:
    """Ones with probability `p` and otherwise zeros, with the shape and dtype of `input`."""
    x = as_tensor(input, "bernoulli")
    return np.less(rand(x.shape), fraction(p, "bernoulli", "p")).astype(x.dtype)


def multinomial(
    input: ArrayLike, num_samples: int, replacement: bool = True, seed: Any = None
) -> Tensor:
    """Positions along the last axis, each as likely as its weight."""
    (weights,), _ = widened("multinomial", with_rank(input, "multinomial", 1, 2))
    if replacement:
        totals = np.cumsum(weights, -1)[..., None, :]
        levels = rand(*weights.shape[:-1], num_samples, 1) * totals[..., -1:]
        return np.sum(totals[..., :-1] <= levels, -1).astype(dtypes.INT32)
    if num_samples > weights.shape[-1]:
        raise ArgumentError(
            f"multinomial cannot draw {num_samples} different positions of {weights.shape[-1]}",
            "pass replacement=True",
        )
    # The order in which exponential clocks with these rates ring.
    order = np.argsort(random.standard_exponential(weights.shape) / weights, -1)
    return order[..., :num_samples].astype(dtypes.INT32)


def gumbel_softmax(logits: ArrayLike, tau: Any = 1.0, hard: bool = False, dim: int = -1) -> Tensor:
    """A soft draw from a categorical distribution. A `hard` one keeps the soft one's gradient."""
    (x,), dtype = widened("gumbel_softmax", logits)
    soft = softmax((x + random.gumbel(size=x.shape)) / tau, dim)
    if hard:
        chosen = one_hot(np.argmax(soft, dim), x.shape[dim], 1.0, 0.0, dim)
        soft = chosen + (soft - stop_gradient(soft))
    return as_type(soft, dtype, "gumbel_softmax")
