"""Products and normalisations. A variance is taken about the mean, which loses no digits."""

from typing import Literal

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import (
    along,
    axis_of,
    converted,
    require,
    shaped,
    widened,
)
from lamina.formats.onnx.tensors import element_dtype
from lamina.ir import dtypes
from lamina.ops._windows import window_sum

_StashType = Literal[1, 10, 11, 16]
"""ONNX's numbers for float32, float16, float64 and bfloat16."""


@operator("MatMul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Tensor:
    require(a.ndim and b.ndim == 2, f"it cannot multiply shapes {a.shape} and {b.shape}")

    def scaled(x: Tensor, factor: float) -> Tensor:
        if factor == 1:
            return x
        if x.dtype in dtypes.FLOATS:
            return x * factor
        return x * int(factor) if factor.is_integer() else converted(x, dtypes.FLOAT64) * factor

    left = np.swapaxes(a, -1, -2) if transA and a.ndim > 1 else a
    product = widened(left) @ widened(np.transpose(b) if transB else b)
    result = scaled(product, alpha)
    if c is not None and beta != 0:
        result = result + scaled(widened(c), beta)
        require(result.shape == product.shape, f"cannot add shape {c.shape} to {product.shape}")
    return converted(result, a.dtype)


@operator("Einsum")
def _einsum(*inputs: Tensor, equation: str) -> Tensor:
    return converted(np.einsum(equation, *inputs), inputs[0].dtype)


@operator("Det")
def _det(x: Tensor) -> Tensor:
    return converted(np.linalg.det(widened(x)), x.dtype)


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """In the type that the node asks to compute in, but never below float32 or its own."""
    return converted(x, np.promote_types(widened(x).dtype, element_dtype(stash_type)))


def _standardised(x: Tensor, first_axis: int, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean and the inverse deviation, over all axes from one on."""
    axes = tuple(range(first_axis, x.ndim))
    mean = np.mean(x, axes, keepdims=True)
    centred = x - mean
    inverse = 1 / np.sqrt(np.mean(centred * centred, axes, keepdims=True) + epsilon)
    return centred * inverse, mean, inverse


def _per_channel(vector: Tensor, x: Tensor) -> Tensor:
    require(vector.shape == x.shape[1:2], f"shape {vector.shape} is not {x.shape}'s channels")
    return along(converted(vector, x.dtype), 1, x.ndim)


@operator("LayerNormalization")
def _layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: _StashType,
) -> tuple[Tensor, ...]:
    result, *statistics = _standardised(_stashed(x, stash_type), axis_of(axis, x.ndim), epsilon)
    result = result * scale if bias is None else result * scale + bias
    require(result.shape == x.shape, f"its scale or bias does not fit shape {x.shape}")
    stash = element_dtype(stash_type)
    return converted(result, x.dtype), *(converted(each, stash) for each in statistics)


@operator("InstanceNormalization")
def _instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    result = _standardised(widened(x), 2, epsilon)[0]
    return converted(result * _per_channel(scale, result) + _per_channel(bias, result), x.dtype)


@operator("GroupNormalization")
def _group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float,
    stash_type: _StashType = 1,
    opset: int,
) -> Tensor:
    require(x.ndim > 1 and num_groups > 0, f"shape {x.shape} has no {num_groups} groups")
    grouped = (x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:])
    result = _standardised(shaped(_stashed(x, stash_type), grouped), 2, epsilon)[0]
    if opset >= 21:  # Before, there was a scale for each group.
        result = shaped(result, x.shape)
    result = result * _per_channel(scale, result) + _per_channel(bias, result)
    return converted(shaped(result, x.shape), x.dtype)


@operator("BatchNormalization")
def _batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training_mode: bool = False,
) -> tuple[Tensor, ...]:
    wide = widened(x if x.ndim > 1 else shaped(x, (x.size, 1)))
    running = []
    if training_mode:
        axes = (0, *range(2, wide.ndim))
        olds, (mean, variance) = (mean, variance), (np.mean(wide, axes), np.var(wide, axes))
        for old, new in zip(olds, (mean, variance), strict=True):
            running.append(converted(widened(old) * momentum + new * (1 - momentum), old.dtype))
    factor = _per_channel(scale, wide) / np.sqrt(_per_channel(variance, wide) + epsilon)
    result = (wide - _per_channel(mean, wide)) * factor + _per_channel(bias, wide)
    return converted(shaped(result, x.shape), x.dtype), *running


@operator("LpNormalization")
def _lp_normalization(x: Tensor, *, axis: int, p: Literal[1, 2]) -> Tensor:
    wide = widened(x)
    total = np.sum(abs(wide) if p == 1 else wide * wide, axis, keepdims=True)
    total = np.where(total == 0, 1, total)
    return converted(wide / (total if p == 1 else np.sqrt(total)), x.dtype)


@operator("LRN")
def _lrn(x: Tensor, *, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    require(x.ndim > 1 and size > 0, f"cannot take {size} channels of shape {x.shape}")
    wide, others = widened(x), x.ndim - 2
    reach = tuple(min(side, x.shape[1]) for side in ((size - 1) // 2, size // 2))
    total = window_sum(
        wide * wide,
        window=(sum(reach) + 1, *[1] * others),
        strides=(1,) * (others + 1),
        padding=((reach[0], reach[1]), *[(0, 0)] * others),
        dilations=(1,) * (others + 1),
    )
    return converted(wide / (bias + alpha / size * total) ** beta, x.dtype)
