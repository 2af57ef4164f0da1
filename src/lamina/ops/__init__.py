"""Functional ops, with MindSpore's names and signatures."""

# The lists are packed: at one name a line they would fill many screens.
# isort: skip_file
# fmt: off
from lamina.ops import composite
from lamina.ops._activations import (
    celu, elu, erf, fast_gelu, gelu, glu, hardshrink, hardsigmoid, hardswish, hardtanh, leaky_relu,
    log_softmax, logsigmoid, logsumexp, mish, prelu, relu, relu6, selu, sigmoid, silu, softmax,
    softmin, softplus, softshrink, softsign, tanh, tanhshrink, threshold,
)
from lamina.ops._convolution import bias_add, conv1d, conv2d, conv3d, conv_transpose2d, dense
from lamina.ops._gradient import GradOperation
from lamina.ops._losses import (
    binary_cross_entropy, binary_cross_entropy_with_logits, cosine_embedding_loss,
    cosine_similarity, cross_entropy, gaussian_nll_loss, hinge_embedding_loss, huber_loss, kl_div,
    l1_loss, margin_ranking_loss, mse_loss, multilabel_soft_margin_loss, nll_loss, smooth_l1_loss,
    soft_margin_loss, triplet_margin_loss,
)
from lamina.ops._normalization import batch_norm, group_norm, layer_norm, lrn, rms_norm
from lamina.ops._pooling import (
    adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d, adaptive_max_pool1d,
    adaptive_max_pool2d, adaptive_max_pool3d, avg_pool1d, avg_pool2d, avg_pool3d, max_pool2d,
    max_pool3d,
)
from lamina.ops._random import (
    bernoulli, dropout, dropout1d, dropout2d, dropout3d, gumbel_softmax, multinomial, normal, rand,
    rand_like, randint, randn, randn_like, randperm, shuffle, standard_normal, uniform,
)
from lamina.ops._tensors import flatten, one_hot, typeof
from lamina.transforms.autodiff.gradient import grad, jvp, stop_gradient, value_and_grad, vjp
from lamina.transforms.batching.vmap import vmap
from lamina.transforms.control_flow import cond, scan, while_loop

__all__ = [
    "GradOperation", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
    "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d",
    "avg_pool3d", "batch_norm", "bernoulli", "bias_add", "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "celu", "composite", "cond", "conv1d", "conv2d", "conv3d",
    "conv_transpose2d", "cosine_embedding_loss", "cosine_similarity", "cross_entropy", "dense",
    "dropout", "dropout1d", "dropout2d", "dropout3d", "elu", "erf", "fast_gelu", "flatten",
    "gaussian_nll_loss", "gelu", "glu", "grad", "group_norm", "gumbel_softmax", "hardshrink",
    "hardsigmoid", "hardswish", "hardtanh", "hinge_embedding_loss", "huber_loss", "jvp", "kl_div",
    "l1_loss", "layer_norm", "leaky_relu", "log_softmax", "logsigmoid", "logsumexp", "lrn",
    "margin_ranking_loss", "max_pool2d", "max_pool3d", "mish", "mse_loss",
    "multilabel_soft_margin_loss", "multinomial", "nll_loss", "normal", "one_hot", "prelu", "rand",
    "rand_like", "randint", "randn", "randn_like", "randperm", "relu", "relu6", "rms_norm", "scan",
    "selu", "shuffle", "sigmoid", "silu", "smooth_l1_loss", "soft_margin_loss", "softmax",
    "softmin", "softplus", "softshrink", "softsign", "standard_normal", "stop_gradient", "tanh",
    "tanhshrink", "threshold", "triplet_margin_loss", "typeof", "uniform", "value_and_grad", "vjp",
    "vmap", "while_loop",
]
# fmt: on
