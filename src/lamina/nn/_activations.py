"""Activation functions as Cells."""

from typing import Any

from lamina import numpy as np
from lamina.core.parameter import Parameter
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.nn._cell import Cell
from lamina.numpy._arguments import check_option
from lamina.ops import _activations as functions
from lamina.ops._checks import positive
from lamina.ops._normalization import lrn


class ReLU(Cell):
    """max(x, 0)."""

    def construct(self, input: Tensor) -> Tensor:
        return functions.relu(input)


class ReLU6(Cell):
    """x, held between 0 and 6."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.relu6(x)


class Sigmoid(Cell):
    """1 / (1 + exp(-x))."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.sigmoid(x)


class Tanh(Cell):
    """The hyperbolic tangent."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.tanh(x)


class SiLU(Cell):
    """x * sigmoid(x)."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.silu(x)


class HSigmoid(Cell):
    """relu6(x + 3) / 6."""

    def construct(self, input: Tensor) -> Tensor:
        return functions.hardsigmoid(input)


class HSwish(Cell):
    """x * relu6(x + 3) / 6."""

    def construct(self, input: Tensor) -> Tensor:
        return functions.hardswish(input)


class Mish(Cell):
    """x * tanh(softplus(x))."""

    def construct(self, input_x: Tensor) -> Tensor:
        return functions.mish(input_x)


class SeLU(Cell):
    """The scaled ELU that keeps a mean of 0 and a variance of 1."""

    def construct(self, input_x: Tensor) -> Tensor:
        return functions.selu(input_x)


class FastGelu(Cell):
    """x * sigmoid(1.702 * x)."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.fast_gelu(x)


class LogSigmoid(Cell):
    """The logarithm of the sigmoid."""

    def construct(self, input_x: Tensor) -> Tensor:
        return functions.logsigmoid(input_x)


class Softsign(Cell):
    """x / (1 + |x|)."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.softsign(x)


class Tanhshrink(Cell):
    """x - tanh(x)."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.tanhshrink(x)


class Softmax2d(Cell):
    """The softmax over the channels of images."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.softmax(x, -3)


class _AlongAxis(Cell):
    def __init__(self, axis: Any = -1) -> None:
        super().__init__()
        self.axis = axis


class Softmax(_AlongAxis):
    """exp(x), scaled to add up to 1 along an axis."""

    def construct(self, input: Tensor) -> Tensor:
        return functions.softmax(input, self.axis)


class LogSoftmax(_AlongAxis):
    """The logarithm of the softmax."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.log_softmax(x, self.axis)


class Softmin(_AlongAxis):
    """The softmax of -x."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.softmin(x, self.axis)


class GLU(_AlongAxis):
    """The first half of an axis, times the sigmoid of the second."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.glu(x, self.axis)


class LeakyReLU(Cell):
    """x above zero, and alpha * x below."""

    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__()
        self.alpha = alpha

    def construct(self, x: Tensor) -> Tensor:
        return functions.leaky_relu(x, self.alpha)


class _Exponential(Cell):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha


class ELU(_Exponential):
    """x above zero, and alpha * (exp(x) - 1) below."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.elu(x, self.alpha)


class CELU(_Exponential):
    """x above zero, and alpha * (exp(x / alpha) - 1) below."""

    def construct(self, x: Tensor) -> Tensor:
        return functions.celu(x, self.alpha)


class _Shrink(Cell):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd


class HShrink(_Shrink):
    """0 within `lambd` of zero, and x elsewhere."""

    def construct(self, input: Tensor) -> Tensor:
        return functions.hardshrink(input, self.lambd)


class SoftShrink(_Shrink):
    """x, moved towards zero by up to `lambd`."""

    def construct(self, input: Tensor) -> Tensor:
        return functions.softshrink(input, self.lambd)


class GELU(Cell):
    """x times the normal distribution function of x. By default in the tanh form."""

    def __init__(self, approximate: bool = True) -> None:
        super().__init__()
        check_option("GELU", "approximate", approximate, (True, False))
        self.approximate = approximate

    def construct(self, x: Tensor) -> Tensor:
        return functions.gelu(x, "tanh" if self.approximate else "none")


class Hardtanh(Cell):
    """x, held between two bounds."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__()
        if min_val > max_val:
            raise ArgumentError(f"Hardtanh got min_val={min_val} above max_val={max_val}")
        self.min_val, self.max_val = min_val, max_val

    def construct(self, x: Tensor) -> Tensor:
        return functions.hardtanh(x, self.min_val, self.max_val)


class Threshold(Cell):
    """x above `threshold`, and `value` elsewhere."""

    def __init__(self, threshold: float, value: float) -> None:
        super().__init__()
        self.threshold, self.value = threshold, value

    def construct(self, input_x: Tensor) -> Tensor:
        return functions.threshold(input_x, self.threshold, self.value)


class PReLU(Cell):
    """LeakyReLU with a learned slope `w`: one, or one for each channel."""

    def __init__(self, channel: int = 1, w: Any = 0.25) -> None:
        super().__init__()
        self.w = Parameter(np.full(positive(channel, "PReLU", "channel"), w, np.float32))

    def construct(self, x: Tensor) -> Tensor:
        return functions.prelu(x, self.w)


class LRN(Cell):
    """Local response normalisation, across channels."""

    def __init__(
        self,
        depth_radius: int = 5,
        bias: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.5,
        norm_region: str = "ACROSS_CHANNELS",
    ) -> None:
        super().__init__()
        check_option("LRN", "norm_region", norm_region, ["ACROSS_CHANNELS"])
        self.depth_radius, self.bias, self.alpha, self.beta = depth_radius, bias, alpha, beta

    def construct(self, input_x: Tensor) -> Tensor:
        return lrn(input_x, self.depth_radius, self.bias, self.alpha, self.beta)


_BY_NAME: dict[str, Any] = {
    kind.__name__.lower(): kind
    for kind in (
        *(ReLU, ReLU6, LeakyReLU, PReLU, ELU, CELU, SeLU, GELU, FastGelu, SiLU, Mish, HSwish),
        *(Sigmoid, HSigmoid, LogSigmoid, Tanh, Hardtanh, Softsign, Tanhshrink, HShrink, SoftShrink),
        *(Softmax, Softmax2d, LogSoftmax, Softmin, GLU),
    )
} | {"fast_gelu": FastGelu}


def get_activation(name: str | None, prim_name: str | None = None) -> Any:
    """A new activation Cell by its lower-case name, or None for None."""
    if name is None:
        return None
    check_option(prim_name or "get_activation", "activation", name, sorted(_BY_NAME))
    return _BY_NAME[name]()


def as_activation(activation: Any, name: str) -> Any:
    """A layer's `activation` argument: None, a name, or anything that can be called."""
    is_function = callable(activation) and not isinstance(activation, type)
    return activation if is_function else get_activation(activation, name)
