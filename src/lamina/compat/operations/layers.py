"""Activations, normalisation, dropout and losses."""

from typing import Any

from lamina import numpy as np
from lamina import ops
from lamina.compat.classes.primitive import Kernel
from lamina.compat.operations.effects import joined_seed
from lamina.core.tensor import Tensor
from lamina.numpy._arguments import check_option
from lamina.ops._losses import softmax_cross_entropy
from lamina.ops._normalization import centred, normalized_batch, normalized_layer
from lamina.transforms.autodiff.gradient import stop_gradient


def _channel_axis(name: str, x: Tensor, data_format: str) -> int:
    check_option(name, "data_format", data_format, ("NCHW", "NCDHW", "NHWC"))
    return x.ndim - 1 if data_format == "NHWC" else 1


def _bias_add(x: Tensor, bias: Tensor, *, data_format: str = "NCHW") -> Tensor:
    return ops.bias_add(x, bias) if _channel_axis("BiasAdd", x, data_format) == 1 else x + bias


def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    is_training: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    data_format: str = "NCHW",
) -> tuple[Tensor, ...]:
    """The first result is the output. MindSpore uses the other four as scratch space."""
    axis = _channel_axis("BatchNorm", x, data_format)
    settings = is_training, momentum, epsilon, axis
    y = normalized_batch("BatchNorm", x, (mean, variance), scale, bias, *settings)
    return y, scale, bias, mean, variance


def layer_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> tuple[Tensor, Tensor, Tensor]:
    """The output, the mean and the variance."""
    first = begin_norm_axis % x.ndim
    _, mean, variance = centred(x, tuple(range(first, x.ndim)))
    y = normalized_layer("LayerNorm", x, first, gamma, beta, epsilon)
    return y, mean, variance


def _dropout(whole_axes: int) -> Kernel:
    def drop(
        x: Tensor, *, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The output, and 1 where an element was kept."""
        shape = x.shape[: x.ndim - whole_axes] + (1,) * whole_axes
        kept = np.broadcast_to(_mask(shape, keep_prob, Seed0=Seed0, Seed1=Seed1), x.shape)
        return _masked(x, kept, keep_prob), kept.astype(np.bool_ if whole_axes else x.dtype)

    return drop


def _mask(shape: Any, keep_prob: Any, *, Seed0: int = 0, Seed1: int = 0) -> Tensor:
    return np.less(ops.rand(shape, seed=joined_seed(Seed0, Seed1)), keep_prob)


def _masked(x: Tensor, mask: Tensor, keep_prob: Any) -> Tensor:
    return np.astype(np.where(mask, x / keep_prob, 0), x.dtype, copy=False)


def _cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its gradient."""
    loss = softmax_cross_entropy("SoftmaxCrossEntropyWithLogits", logits, labels, False, "none")
    return loss, stop_gradient(ops.softmax(logits) - labels)


def _sparse_cross_entropy(logits: Tensor, labels: Tensor, *, is_grad: bool = False) -> Tensor:
    """The mean loss, or its gradient."""
    if is_grad:
        return (ops.softmax(logits) - ops.one_hot(labels, logits.shape[1])) / len(labels)
    return softmax_cross_entropy(
        "SparseSoftmaxCrossEntropyWithLogits", logits, labels, True, "mean"
    )


def _nll_loss(
    logits: Tensor,
    labels: Tensor,
    weight: Tensor,
    *,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> tuple[Tensor, Tensor]:
    """The loss, and the total weight of the labels."""
    is_counted = labels != ignore_index
    total = np.sum(weight[np.where(is_counted, labels, 0)] * is_counted)
    return ops.nll_loss(logits, labels, weight, ignore_index, reduction), total


def _local_response(
    x: Tensor,
    *,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Tensor:
    check_option("LRN", "norm_region", norm_region, ("ACROSS_CHANNELS",))
    return ops.lrn(x, depth_radius, bias, alpha, beta)


_GELU: Kernel = lambda x: ops.gelu(x, "tanh")  # noqa: E731

OPERATIONS: dict[str, Kernel] = {
    "BCEWithLogitsLoss": lambda x, labels, weight, pos_weight, *, reduction="mean": (
        ops.binary_cross_entropy_with_logits(x, labels, weight, pos_weight, reduction)
    ),
    "BatchNorm": _batch_norm,
    "BiasAdd": _bias_add,
    "BinaryCrossEntropy": lambda x, labels, weight=None, *, reduction="mean": (
        ops.binary_cross_entropy(x, labels, weight, reduction)
    ),
    "CeLU": lambda x, *, alpha=1.0: ops.celu(x, alpha),
    "Dropout": _dropout(0),
    "Dropout2D": _dropout(2),
    "Dropout3D": _dropout(3),
    "DropoutDoMask": _masked,
    "DropoutGenMask": _mask,
    "Elu": lambda x, *, alpha=1.0: ops.elu(x, alpha),
    "FastGeLU": ops.fast_gelu,
    "GeLU": _GELU,
    "Gelu": _GELU,
    "HSigmoid": ops.hardsigmoid,
    "HSwish": ops.hardswish,
    "KLDivLoss": lambda x, labels, *, reduction="mean": ops.kl_div(x, labels, reduction),
    "LRN": _local_response,
    "LayerNorm": layer_norm,
    "LogSoftmax": lambda x, *, axis=-1: ops.log_softmax(x, axis),
    "Mish": ops.mish,
    "NLLLoss": _nll_loss,
    "PReLU": ops.prelu,
    "ReLU": ops.relu,
    "ReLU6": ops.relu6,
    "SeLU": ops.selu,
    "Sigmoid": ops.sigmoid,
    "SigmoidCrossEntropyWithLogits": lambda x, labels: ops.binary_cross_entropy_with_logits(
        x, labels, reduction="none"
    ),
    "SmoothL1Loss": lambda x, labels, *, beta=1.0, reduction="none": ops.smooth_l1_loss(
        x, labels, beta, reduction
    ),
    "Softmax": lambda x, *, axis=-1: ops.softmax(x, axis),
    "SoftmaxCrossEntropyWithLogits": _cross_entropy,
    "Softplus": ops.softplus,
    "Softsign": ops.softsign,
    "SparseSoftmaxCrossEntropyWithLogits": _sparse_cross_entropy,
}
