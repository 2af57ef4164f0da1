"""Activation functions, with MindSpore's signatures. Half types compute in float32."""

import math
from collections.abc import Callable
from typing import Any

from lamina import numpy as np
from lamina import primitives
from lamina.core.arithmetic import elementwise
from lamina.core.tensor import Tensor, apply, as_tensor, wrap
from lamina.numpy._arguments import ArrayLike, Axes, as_type, check_option, widened
from lamina.numpy._ufuncs import choose_by
from lamina.ops._checks import floats, per_channel

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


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


def softmin(x: ArrayLike, axis: Axes = -1, *, dtype: Any = None) -> Tensor:
    """The softmax of -x."""
    return softmax(-as_tensor(x, "softmin"), axis, dtype=dtype)


def hardtanh(input: ArrayLike, min_val: Any = -1.0, max_val: Any = 1.0) -> Tensor:
    """x, held between two bounds. The gradient at a bound is 0."""
    x = as_tensor(input, "hardtanh")
    return choose_by(x <= min_val, min_val, choose_by(x >= max_val, max_val, x))


def relu6(x: ArrayLike) -> Tensor:
    """x, held between 0 and 6."""
    return hardtanh(as_tensor(x, "relu6"), 0, 6)


def _rounded_once(name: str, input: ArrayLike, formula: Callable[[Tensor], Tensor]) -> Tensor:
    (x,), dtype = widened(name, input)
    return as_type(formula(x), dtype, name)


def hardsigmoid(input: ArrayLike) -> Tensor:
    """relu6(x + 3) / 6."""
    return _rounded_once("hardsigmoid", input, lambda x: relu6(x + 3) / 6)


def hardswish(input: ArrayLike) -> Tensor:
    """x * hardsigmoid(x)."""
    return _rounded_once("hardswish", input, lambda x: x * hardsigmoid(x))


def elu(input_x: ArrayLike, alpha: Any = 1.0) -> Tensor:
    """x above zero, and alpha * (exp(x) - 1) below."""
    return _rounded_once("elu", input_x, lambda x: choose_by(x > 0, x, alpha * np.expm1(x)))


def celu(x: ArrayLike, alpha: Any = 1.0) -> Tensor:
    """x above zero, and alpha * (exp(x / alpha) - 1) below."""
    return _rounded_once("celu", x, lambda x: choose_by(x > 0, x, alpha * np.expm1(x / alpha)))


def selu(input_x: ArrayLike) -> Tensor:
    """The scaled `elu` that keeps a mean of 0 and a variance of 1."""
    return _rounded_once("selu", input_x, lambda x: _SELU_SCALE * elu(x, _SELU_ALPHA))


def mish(x: ArrayLike) -> Tensor:
    """x * tanh(softplus(x))."""
    return _rounded_once("mish", x, lambda x: x * np.tanh(np.logaddexp(x, 0)))


def fast_gelu(x: ArrayLike) -> Tensor:
    """x * sigmoid(1.702 * x)."""
    return _rounded_once("fast_gelu", x, lambda x: x * sigmoid(1.702 * x))


def logsigmoid(x: ArrayLike) -> Tensor:
    """The logarithm of `sigmoid`, without underflow."""
    return _rounded_once("logsigmoid", x, lambda x: -np.logaddexp(-x, 0))


def softsign(x: ArrayLike) -> Tensor:
    """x / (1 + |x|)."""
    return _rounded_once("softsign", x, lambda x: x / (1 + abs(x)))


def tanhshrink(input: ArrayLike) -> Tensor:
    """x - tanh(x)."""
    return _rounded_once("tanhshrink", input, lambda x: x - np.tanh(x))


def hardshrink(input: ArrayLike, lambd: Any = 0.5) -> Tensor:
    """0 within `lambd` of zero, and x elsewhere."""
    x = as_tensor(input, "hardshrink")
    return choose_by(abs(x) <= lambd, 0, x)


def softshrink(input: ArrayLike, lambd: Any = 0.5) -> Tensor:
    """x, moved towards zero by up to `lambd`."""
    x = as_tensor(input, "softshrink")
    return choose_by(abs(x) <= lambd, 0, choose_by(x > 0, x - lambd, x + lambd))


def threshold(input: ArrayLike, thr: Any, value: Any) -> Tensor:
    """x above `thr`, and `value` elsewhere."""
    x = as_tensor(input, "threshold")
    return choose_by(x <= thr, value, x)


def prelu(input: ArrayLike, weight: ArrayLike) -> Tensor:
    """`leaky_relu` with one slope, or one for each channel along axis 1."""
    x = floats(input, "prelu")
    slopes = as_type(weight, x.dtype, "prelu")
    if slopes.size == 1:
        return leaky_relu(x, np.reshape(slopes, ()))
    return leaky_relu(x, per_channel(slopes, x, "prelu", "a weight"))


def glu(x: ArrayLike, axis: int = -1) -> Tensor:
    """The first half of an axis, times the sigmoid of the second."""
    (wide,), dtype = widened("glu", x)
    value, gate = np.split(wide, 2, axis)
    return as_type(value * sigmoid(gate), dtype, "glu")
