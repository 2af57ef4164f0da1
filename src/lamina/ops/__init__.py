"""Functional ops, with MindSpore's names and signatures."""

from lamina.ops._activations import (
    erf,
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from lamina.ops._tensors import one_hot, typeof

__all__ = [
    "erf",
    "gelu",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "one_hot",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
    "typeof",
]
