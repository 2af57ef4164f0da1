"""Convolution and pooling of any spatial rank, with every setting spelled out."""

import math
from collections.abc import Sequence
from typing import Any

from lamina import numpy as np
from lamina import primitives
from lamina.core.dispatch import bind
from lamina.core.storage import detached, read
from lamina.core.tensor import Tensor, apply, as_tensor, wrap
from lamina.ir import Primitive
from lamina.numpy._arguments import ArrayLike

_Sizes = Sequence[int]
_Padding = Sequence[Sequence[int]]


def _moves(strides: _Sizes, padding: _Padding, dilations: _Sizes) -> dict[str, Any]:
    return {
        "strides": tuple(map(int, strides)),
        "padding": tuple((int(before), int(after)) for before, after in padding),
        "dilations": tuple(map(int, dilations)),
    }


def _filter(primitive: Primitive, x: ArrayLike, weight: ArrayLike, **attrs: Any) -> Tensor:
    operands = [as_tensor(each, "convolution") for each in (x, weight)]
    dtype = np.result_type(*operands)
    return apply(primitive, *(each.astype(dtype, copy=False) for each in operands), **attrs)


def convolve(
    x: ArrayLike,
    weight: ArrayLike,
    *,
    strides: _Sizes,
    padding: _Padding,
    dilations: _Sizes,
    groups: int,
) -> Tensor:
    """(batch, in, *spatial) under filters of shape (out, in / groups, *window)."""
    moves = _moves(strides, padding, dilations)
    return _filter(primitives.conv, x, weight, groups=int(groups), **moves)


def convolve_transposed(
    x: ArrayLike,
    weight: ArrayLike,
    *,
    strides: _Sizes,
    padding: _Padding,
    dilations: _Sizes,
    groups: int,
    size: _Sizes,
) -> Tensor:
    """The adjoint of the `convolve` that takes the spatial shape `size` to that of `x`."""
    moves = _moves(strides, padding, dilations) | {"size": tuple(map(int, size))}
    return _filter(primitives.conv_transpose, x, weight, groups=int(groups), **moves)


def _pool(primitive: Primitive, image: ArrayLike, window: _Sizes, moves: dict[str, Any]) -> Tensor:
    x = as_tensor(image, "pooling")
    leading = x.shape[: -len(window)]
    if len(leading) != 2:
        x = x.reshape(1, math.prod(leading), *x.shape[len(leading) :])
    pooled = apply(primitive, x, window=tuple(map(int, window)), **moves)
    return pooled if len(leading) == 2 else pooled.reshape(*leading, *pooled.shape[2:])


def window_max(
    x: ArrayLike, *, window: _Sizes, strides: _Sizes, padding: _Padding, dilations: _Sizes
) -> Tensor:
    """The maximum of each window over the last axes. The first one gets the gradient."""
    return _pool(primitives.max_pool, x, window, _moves(strides, padding, dilations))


def window_sum(
    x: ArrayLike, *, window: _Sizes, strides: _Sizes, padding: _Padding, dilations: _Sizes
) -> Tensor:
    """The sum of each window over the last axes."""
    return _pool(primitives.sum_pool, x, window, _moves(strides, padding, dilations))


def sliding_windows(x: ArrayLike, *, window: _Sizes, strides: _Sizes, dilations: _Sizes) -> Tensor:
    """The windows over the last axes, as (..., *positions, *window)."""
    raw = read(as_tensor(x, "sliding windows"))
    first = len(raw.shape) - len(window)
    for at, (size, stride, dilation) in enumerate(zip(window, strides, dilations, strict=True)):
        attrs = {"size": int(size), "stride": int(stride), "dilation": int(dilation)}
        raw = bind(primitives.windows, raw, axis=first + 2 * at, **attrs)
    places = range(first, len(raw.shape), 2)
    order = (*range(first), *places, *(axis + 1 for axis in places))
    # A copy, since a write to windows that overlap would have no one meaning.
    return wrap(detached(bind(primitives.transpose, raw, permutation=order)))
