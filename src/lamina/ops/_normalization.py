"""Normalisation. Half types compute in float32, and the result has the input's dtype."""

import math
from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ShapeError
from lamina.ir import Shape
from lamina.numpy._arguments import ArrayLike, as_shape, as_type, widened, with_rank
from lamina.ops._checks import in_dtype_of, per_channel, positive
from lamina.transforms.autodiff.gradient import stop_gradient


def centred(x: Tensor, axes: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """x less its mean, the mean and the variance. Two passes, so a large mean loses no digits."""
    mean = np.mean(x, axes, keepdims=True)
    deviation = x - mean
    return deviation, mean, np.mean(deviation * deviation, axes, keepdims=True)


def _affine(y: Tensor, weight: Any, bias: Any) -> Tensor:
    weight, bias = in_dtype_of(y, weight, bias)
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _channel_vectors(name: str, x: Tensor, axis: int, **vectors: Any) -> list[Any]:
    shaped = [
        None if vector is None else per_channel(vector, x, name, what, axis)
        for what, vector in vectors.items()
    ]
    return in_dtype_of(x, *shaped)


def track(running: Any, observed: Tensor, momentum: Any) -> None:
    """Move a running statistic, in place, the fraction `momentum` of the way to a new value."""
    if running is not None:
        old = as_type(running, observed.dtype, "a running statistic")
        running[...] = stop_gradient(old * (1 - momentum) + np.ravel(observed) * momentum)


def _unbiased(variance: Tensor, count: int) -> Tensor:
    return variance * (count / max(count - 1, 1))


def normalized_batch(
    name: str,
    input: ArrayLike,
    running: tuple[Any, Any],
    weight: ArrayLike,
    bias: ArrayLike,
    training: bool,
    momentum: Any,
    eps: Any,
    axis: int = 1,
) -> Tensor:
    """Batch normalisation with the channels on `axis`. `running` is the mean and the variance."""
    (x,), dtype = widened(name, with_rank(input, name, 2))
    mean, variance, gain, shift = _channel_vectors(
        name, x, axis, running_mean=running[0], running_var=running[1], weight=weight, bias=bias
    )
    if not training:
        # All else is work on vectors: an element takes one multiplication and one addition.
        scale = _affine(1 / np.sqrt(as_tensor(variance, name) + eps), gain, None)
        offset = _affine(-as_tensor(mean, name), scale, shift)
        return as_type(x * scale + offset, dtype, name)
    deviation, mean, variance = centred(x, tuple(at for at in range(x.ndim) if at != axis))
    track(running[0], mean, momentum)
    track(running[1], _unbiased(variance, x.size // x.shape[axis]), momentum)
    scale = _affine(1 / np.sqrt(variance + eps), gain, None)
    return as_type(_affine(deviation, scale, shift), dtype, name)


def batch_norm(
    input_x: ArrayLike,
    running_mean: Any,
    running_var: Any,
    weight: ArrayLike,
    bias: ArrayLike,
    training: bool = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Tensor:
    """Normalise each channel. Training updates the running statistics: `momentum` of the new."""
    running = running_mean, running_var
    return normalized_batch("batch_norm", input_x, running, weight, bias, training, momentum, eps)


def normalized_instances(
    name: str, input: Tensor, running: Any, weight: Any, bias: Any, momentum: Any, eps: Any
) -> Tensor:
    """Normalise each channel of each sample. `running` is two statistics to update, or None."""
    (x,), dtype = widened(name, input)
    deviation, mean, variance = centred(x, tuple(range(2, x.ndim)))
    if running is not None:
        track(running[0], np.mean(mean, 0), momentum)
        track(running[1], _unbiased(np.mean(variance, 0), math.prod(x.shape[2:])), momentum)
    gain, shift = _channel_vectors(name, x, 1, weight=weight, bias=bias)
    return as_type(_affine(deviation, gain / np.sqrt(variance + eps), shift), dtype, name)


def check_trailing(name: str, x: Tensor, shape: Shape) -> None:
    """Refuse an input whose shape does not end in `shape`."""
    if x.shape[max(x.ndim - len(shape), 0) :] != shape:
        raise ShapeError(
            f"{name} needs an input whose shape ends in {shape}, got shape {x.shape}",
            "make the layer for the last axes of its input, or transpose the input",
        )


def normalized_layer(
    name: str, input: Tensor, first_axis: int, weight: Any, bias: Any, eps: Any
) -> Tensor:
    """Normalise over the axes from `first_axis` on."""
    (x,), dtype = widened(name, input)
    deviation, _, variance = centred(x, tuple(range(first_axis, x.ndim)))
    return as_type(_affine(deviation * (1 / np.sqrt(variance + eps)), weight, bias), dtype, name)


def layer_norm(
    input: ArrayLike,
    normalized_shape: Any,
    weight: ArrayLike = None,
    bias: ArrayLike = None,
    eps: Any = 1e-5,
) -> Tensor:
    """Normalise over the last axes, which have `normalized_shape`."""
    x, shape = as_tensor(input, "layer_norm"), as_shape(normalized_shape, "layer_norm")
    check_trailing("layer_norm", x, shape)
    return normalized_layer("layer_norm", x, x.ndim - len(shape), weight, bias, eps)


def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike = None,
    bias: ArrayLike = None,
    eps: Any = 1e-5,
) -> Tensor:
    """Normalise each group of channels of each sample."""
    (x,), dtype = widened("group_norm", with_rank(input, "group_norm", 2))
    batch, channels, *size = x.shape
    if channels % positive(num_groups, "group_norm", "num_groups"):
        raise ShapeError(f"group_norm cannot split {channels} channels into {num_groups} groups")
    grouped = np.reshape(x, (batch, num_groups, channels // num_groups * math.prod(size)))
    y = np.reshape(normalized_layer("group_norm", grouped, 2, None, None, eps), x.shape)
    gain, shift = _channel_vectors("group_norm", x, 1, weight=weight, bias=bias)
    return as_type(_affine(y, gain, shift), dtype, "group_norm")


def rms_norm(x: ArrayLike, gamma: ArrayLike, epsilon: Any = 1e-6) -> tuple[Tensor, Tensor]:
    """x over its root mean square on the axes of `gamma`, times gamma; and 1 over that root."""
    (wide,), dtype = widened("rms_norm", x)
    gain = as_tensor(gamma, "rms_norm")
    check_trailing("rms_norm", wide, gain.shape)
    squares = np.mean(wide * wide, tuple(range(-gain.ndim, 0)), keepdims=True)
    inverse = 1 / np.sqrt(squares + epsilon)
    return as_type(_affine(wide * inverse, gain, None), dtype, "rms_norm"), inverse


def lrn(
    x: ArrayLike, depth_radius: int = 5, bias: Any = 1.0, alpha: Any = 1.0, beta: Any = 0.5
) -> Tensor:
    """Divide by (bias + alpha * the sum of squares over nearby channels) ** beta."""
    (wide,), dtype = widened("lrn", with_rank(x, "lrn", 2))
    radius = min(depth_radius, wide.shape[1])
    squares = np.pad(wide * wide, [(0, 0), (radius, radius)] + [(0, 0)] * (wide.ndim - 2))
    total = sum(squares[:, at : at + wide.shape[1]] for at in range(2 * radius + 1))
    return as_type(wide / (bias + alpha * total) ** beta, dtype, "lrn")
