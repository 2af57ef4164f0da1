"""Matrix products, softmax and normalisation."""

from collections.abc import Mapping, Sequence
from typing import Literal

import lamina.numpy as np
from lamina import ops
from lamina.core.tensor import Tensor
from lamina.formats.air.operators.table import alike, operator
from lamina.formats.importing.converters import Ints
from lamina.formats.importing.limits import ModelError
from lamina.ir import dtypes


def _wide(x: Tensor) -> Tensor:
    if x.dtype not in dtypes.FLOATS:
        raise ModelError(f"it needs floats, but got {x.dtype}")
    return x.astype(dtypes.accumulator(x.dtype))


def along(x: Tensor, numbers: Tensor, axis: int) -> Tensor:
    """One number for each channel, shaped to meet that axis of x."""
    if numbers.shape != (x.shape[axis],):
        raise ModelError(f"shape {numbers.shape} does not fit axis {axis} of shape {x.shape}")
    return np.reshape(numbers, (x.shape[axis], *[1] * (x.ndim - 1 - axis % x.ndim)))


def biased(x: Tensor, bias: Tensor | None, axis: int) -> Tensor:
    """x plus a bias along an axis, which may be of a wider type."""
    return x if bias is None else (x + along(x, bias, axis)).astype(x.dtype)


@operator("BatchMatMul", "BatchMatMulV2")
def batch_matmul(
    x1: Tensor, x2: Tensor, bias: Tensor | None = None, *, adj_x1: bool, adj_x2: bool
) -> Tensor:
    """Leading axes broadcast."""
    if min(x1.ndim, x2.ndim) < 2 or x1.dtype == dtypes.INT8:
        raise ModelError(f"it cannot multiply {x1.dtype} {x1.shape} and {x2.shape}")
    if (adj_x1 or adj_x2) and x1.dtype in dtypes.COMPLEXES:
        raise ModelError("the prototype does not say whether it conjugates")
    return biased(np.matmul(*alike(x1.mT if adj_x1 else x1, x2.mT if adj_x2 else x2)), bias, -1)


@operator("MatMul", "MatMulV2")
def matmul(
    x1: Tensor, x2: Tensor, bias: Tensor | None = None, *, transpose_x1: bool, transpose_x2: bool
) -> Tensor:
    """Of two matrices."""
    if (x1.ndim, x2.ndim) != (2, 2):
        raise ModelError(f"it needs two matrices, but got the shapes {x1.shape} and {x2.shape}")
    return batch_matmul(x1, x2, bias, adj_x1=transpose_x1, adj_x2=transpose_x2)


@operator("BiasAdd")
def bias_add(
    x: Tensor, bias: Tensor, *, data_format: Literal["NCHW", "NHWC", "NCDHW", "NDHWC"]
) -> Tensor:
    """Along the channels."""
    return biased(x, bias, 1 if data_format.startswith("NC") else -1)


@operator("SoftmaxV2")
def softmax(x: Tensor, *, axes: Ints, half_to_float: bool) -> Tensor:
    """Over several axes together."""
    return ops.softmax(_wide(x) if half_to_float else x, tuple(axes))


@operator("LogSoftmaxV2")
def log_softmax(x: Tensor, *, axes: Ints) -> Tensor:
    """Over several axes together."""
    return ops.log_softmax(x, tuple(axes))


def _normalised_channels(x: Tensor, numbers: Sequence[Tensor], epsilon: float, axis: int) -> Tensor:
    scale, offset, mean, variance = (along(x, _wide(each), axis) for each in numbers)
    return ((_wide(x) - mean) * (scale / np.sqrt(variance + epsilon)) + offset).astype(x.dtype)


@operator("BNInfer")
def batch_norm_inference(
    x: Tensor, *numbers: Tensor, epsilon: float, layouts: Mapping[str, str]
) -> Tensor:
    """Only the descriptor says where the channels are."""
    if layouts.get("x", "") not in ("NCHW", "NHWC", "NCDHW", "NDHWC"):
        raise ModelError("its input has no layout, so its channels are not known")
    return _normalised_channels(x, numbers, epsilon, layouts["x"].index("C"))


@operator("BatchNorm")
def batch_norm(
    x: Tensor,
    *numbers: Tensor,
    epsilon: float,
    data_format: Literal["NCHW", "NHWC"],
    is_training: Literal[False],
) -> Tensor:
    """With the running statistics."""
    return _normalised_channels(x, numbers, epsilon, 1 if data_format == "NCHW" else -1)


def _layer_norm(
    x: Tensor, gamma: Tensor | None, beta: Tensor | None, first: int, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean and the variance."""
    axes, wide = tuple(range(x.ndim)[first:]), _wide(x)
    if not -x.ndim <= first < x.ndim:
        raise ModelError(f"shape {x.shape} has no axis {first}")
    mean = np.mean(wide, axes, keepdims=True)
    centred = wide - mean
    variance = np.mean(centred * centred, axes, keepdims=True)
    y = centred * ops.rsqrt(variance + epsilon)
    y = y if gamma is None else y * _wide(gamma)
    y = y if beta is None else y + _wide(beta)
    return y.reshape(x.shape).astype(x.dtype), mean, variance


@operator("LayerNorm")
def layer_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
) -> Sequence[Tensor]:
    """The parameters meet the last axes, so their shape already says where they begin."""
    return [each.astype(x.dtype) for each in _layer_norm(x, gamma, beta, begin_norm_axis, epsilon)]


@operator("LayerNormV3")
def layer_norm_with_scale(
    x: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    *,
    begin_norm_axis: int,
    begin_params_axis: int = -1,
    epsilon: float,
) -> Sequence[Tensor]:
    """The last output is 1 over the standard deviation."""
    y, mean, variance = _layer_norm(x, gamma, beta, begin_norm_axis, epsilon)
    dtype = x.dtype if gamma is None else gamma.dtype
    return y, mean.astype(dtype), ops.rsqrt(variance + epsilon).astype(dtype)


@operator("LayerNormV4")
def layer_norm_of_shape(
    x: Tensor,
    normalized_shape: Ints,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    epsilon: float,
) -> Sequence[Tensor]:
    """Over the last axes, which have `normalized_shape`."""
    first = -len(normalized_shape)
    if x.shape[first:] != tuple(normalized_shape):
        raise ModelError(f"shape {x.shape} does not end with {normalized_shape}")
    return layer_norm_with_scale(x, gamma, beta, begin_norm_axis=first, epsilon=epsilon)


@operator("RmsNorm")
def rms_norm(x: Tensor, gamma: Tensor, *, epsilon: float) -> Sequence[Tensor]:
    """Over the axes that `gamma` has."""
    wide = _wide(x)
    scale = ops.rsqrt(np.mean(wide * wide, (*range(-gamma.ndim, 0),), keepdims=True) + epsilon)
    return (wide * scale * _wide(gamma)).astype(x.dtype), scale
