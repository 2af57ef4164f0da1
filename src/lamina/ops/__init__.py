"""Functional ops, with MindSpore's names and signatures."""

from lamina.ops import composite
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
from lamina.ops._gradient import GradOperation
from lamina.ops._tensors import one_hot, typeof
from lamina.transforms.autodiff.gradient import stop_gradient
from lamina.transforms.control_flow import cond, scan, while_loop

__all__ = [
    "GradOperation",
    "composite",
    "cond",
    "erf",
    "gelu",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "one_hot",
    "relu",
    "scan",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "stop_gradient",
    "tanh",
    "typeof",
    "while_loop",
]
