"""Activation functions, with MindSpore's signatures. Half types compute in float32."""

import math
from typing import Any

from lamina import numpy as np
from lamina import primitives
from lamina.core.arithmetic import elementwise
from lamina.core.tensor import Tensor, apply, as_tensor, wrap
from lamina.numpy._arguments import ArrayLike, Axes, as_type, check_option, widened
from lamina.numpy._ufuncs import choose_by


def erf(input: ArrayLike) -> Tensor:
    """The error function."""
    return wrap(elementwise(primitives.erf, input))


def sigmoid(input: ArrayLike) -> Tensor:
    """1 / (1 + exp(-x)), without overflow."""
    return wrap(elementwise(primitives.logistic, input))


def tanh(input: ArrayLike) -> Tensor:
    """The hyperbolic tangent."""
    return np.tanh(input)


def relu(input: ArrayLike) -> Tensor:
    """max(x, 0). NaN propagates, and the gradient at 0 is 0."""
    x = as_tensor(input, "relu")
    return choose_by(x <= 0, 0, x)


def leaky_relu(input: ArrayLike, alpha: Any = 0.2) -> Tensor:
    """x above zero, and alpha * x below."""
    x = as_tensor(input, "leaky_relu")
    return choose_by(x > 0, x, x * alpha)


def silu(x: ArrayLike) -> Tensor:
    """x * sigmoid(x)."""
    (wide,), dtype = widened("silu", x)
    return as_type(wide * sigmoid(wide), dtype, "silu")


def softplus(input: ArrayLike, beta: Any = 1, threshold: Any = 20) -> Tensor:
    """log(1 + exp(beta * x)) / beta, and x itself where beta * x passes the threshold."""
    (x,), dtype = widened("softplus", input)
    scaled = x * beta
    smooth = np.logaddexp(scaled, 0) / beta
    return as_type(choose_by(scaled > threshold, x, smooth), dtype, "softplus")


def gelu(input: ArrayLike, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x: exact, or in the "tanh" form."""
    check_option("gelu", "approximate", approximate, ("none", "tanh"))
    (x,), dtype = widened("gelu", input)
    if approximate == "tanh":
        curve = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    else:
        curve = erf(x * math.sqrt(0.5))
    return as_type(0.5 * x * (1 + curve), dtype, "gelu")


def _peak(x: Tensor, axis: Axes) -> Tensor:
    """The largest element. It cancels out of the result, so no gradient need go through it."""
    return apply(primitives.stop_gradient, np.max(x, axis, keepdims=True))


def softmax(input: ArrayLike, axis: Axes = -1, *, dtype: Any = None) -> Tensor:
    """exp(x), scaled to add up to 1 along an axis."""
    (x,), wanted = widened("softmax", input if dtype is None else np.asarray(input, dtype))
    weights = np.exp(x - _peak(x, axis))
    return as_type(weights / np.sum(weights, axis, keepdims=True), wanted, "softmax")


def log_softmax(logits: ArrayLike, axis: Axes = -1) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    (x,), dtype = widened("log_softmax", logits)
    shifted = x - _peak(x, axis)
    total = np.sum(np.exp(shifted), axis, keepdims=True)
    return as_type(shifted - np.log(total), dtype, "log_softmax")


def logsumexp(input: ArrayLike, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))) over some axes, without overflow."""
    (x,), dtype = widened("logsumexp", input)
    peak = _peak(x, dim)
    peak = choose_by(np.isfinite(peak), peak, 0)
    result = np.log(np.sum(np.exp(x - peak), dim, keepdims=True)) + peak
    return as_type(result if keepdim else np.squeeze(result, dim), dtype, "logsumexp")
