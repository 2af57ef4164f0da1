"""A layer, a batch normalisation and an activation, as one Cell."""

from typing import Any

from lamina.core.tensor import Tensor
from lamina.nn._activations import LeakyReLU, as_activation
from lamina.nn._cell import Cell
from lamina.nn._convolution import Conv2d
from lamina.nn._linear import Dense
from lamina.nn._normalization import BatchNorm1d, BatchNorm2d


class _Finished(Cell):
    def _add_finish(self, batchnorm: Cell | None, activation: Any, alpha: float) -> None:
        self.has_bn, self.has_act = batchnorm is not None, activation is not None
        self.batchnorm: Any = batchnorm
        is_leaky = activation == "leakyrelu"
        self.activation = LeakyReLU(alpha) if is_leaky else as_activation(activation, self.cls_name)

    def _finish(self, x: Tensor) -> Any:
        x = self.batchnorm(x) if self.has_bn else x
        return self.activation(x) if self.has_act else x


class Conv2dBnAct(_Finished):
    """Conv2d, then BatchNorm2d if `has_bn`, then an activation if one is given."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bn: bool = False,
        momentum: float = 0.997,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        self.conv = Conv2d(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        batchnorm = BatchNorm2d(out_channels, eps, momentum) if has_bn else None
        self._add_finish(batchnorm, activation, alpha)

    def construct(self, x: Tensor) -> Any:
        return self._finish(self.conv(x))


class DenseBnAct(_Finished):
    """Dense, then BatchNorm1d if `has_bn`, then an activation if one is given."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bias: bool = True,
        has_bn: bool = False,
        momentum: float = 0.9,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        self.dense = Dense(in_channels, out_channels, weight_init, bias_init, has_bias)
        batchnorm = BatchNorm1d(out_channels, eps, momentum) if has_bn else None
        self._add_finish(batchnorm, activation, alpha)

    def construct(self, x: Tensor) -> Any:
        return self._finish(self.dense(x))
