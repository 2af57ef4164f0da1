"""Convolution layers. As in MindSpore, they pad to the "same" size and have no bias by default."""

from typing import Any, ClassVar

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Shape
from lamina.nn._cell import Cell
from lamina.nn._initializers import fans, weight_or_bias
from lamina.numpy._arguments import check_option
from lamina.ops._checks import floats, in_dtype_of, per_axis, positive, with_layout
from lamina.ops._convolution import bias_add, convolution, read_padding, transposed_convolution


class _Conv(Cell):
    """What all share. A 1-d layer is a 2-d one of height 1, which is how checkpoints hold it."""

    _rank: ClassVar[int] = 2
    _is_transposed: ClassVar[bool] = False
    _formats: ClassVar[tuple[str, ...]] = ("NCHW", "NHWC")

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
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str | None = None,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        name, rank = self.cls_name, self._rank
        self.in_channels = positive(in_channels, name, "in_channels")
        self.out_channels = positive(out_channels, name, "out_channels")
        self.group = positive(group, name, "group")
        if in_channels % group or out_channels % group:
            raise ShapeError(
                f"{name} cannot split {in_channels} input and {out_channels} output channels "
                f"into {group} groups",
                "use a group that divides both",
            )
        self.kernel_size = per_axis(kernel_size, rank, name, "kernel_size")
        self.stride = per_axis(stride, rank, name, "stride")
        self.dilation = per_axis(dilation, rank, name, "dilation")
        read_padding(name, pad_mode, padding, rank)
        self.pad_mode, self.padding, self.has_bias = pad_mode, padding, has_bias
        self.data_format = self.format = data_format or self._formats[0]
        check_option(name, "data_format", self.data_format, self._formats)
        self.weight_init, self.bias_init = weight_init, bias_init
        shape = self._weight_shape()
        fan_in = fans(shape)[0]
        if self.data_format == "NHWC":
            shape = (shape[0], *shape[2:], shape[1])
        self.weight = weight_or_bias(weight_init, shape, dtype, fan_in)
        self.bias = weight_or_bias(bias_init, (out_channels,), dtype, fan_in) if has_bias else None

    def _weight_shape(self) -> Shape:
        if self._is_transposed:
            return self.in_channels, self.out_channels // self.group, *self.kernel_size
        return self.out_channels, self.in_channels // self.group, *self.kernel_size

    def _convolved(self, x: Tensor, weight: Tensor, *output_padding: Any) -> Tensor:
        x = floats(x, self.cls_name)
        weight, bias = in_dtype_of(x, weight, self.bias if self.has_bias else None)
        settings = self.stride, self.pad_mode, self.padding, self.dilation, self.group
        function = transposed_convolution if self._is_transposed else convolution
        return function(self.cls_name, self._rank, x, weight, bias, *settings, *output_padding)

    def construct(self, x: Tensor) -> Tensor:
        if self.data_format != "NHWC":
            return self._convolved(x, self.weight)
        x = np.moveaxis(with_layout(x, self.cls_name, ["NHWC"]), -1, 1)
        return np.moveaxis(self._convolved(x, np.moveaxis(self.weight, -1, 1)), 1, -1)

    def extend_repr(self) -> str:
        sizes = "in_channels", "out_channels", "kernel_size", "stride"
        return self._settings(*sizes, "pad_mode", "padding", "dilation", "group", "has_bias")


class Conv2d(_Conv):
    """A convolution of images. A `padding` of four is (top, bottom, left, right)."""

    # Subclasses written for MindSpore call these two, which its layer holds as primitives.
    def conv2d(self, x: Tensor, weight: Tensor) -> Tensor:
        """This layer's convolution, channels first, with another weight and no bias."""
        settings = self.stride, self.pad_mode, self.padding, self.dilation, self.group
        return convolution(self.cls_name, 2, x, weight, None, *settings)

    def bias_add(self, x: Tensor, bias: Tensor) -> Tensor:
        """Add a number to each channel."""
        return bias_add(x, bias)


class Conv3d(_Conv):
    """A convolution of volumes."""

    _rank = 3
    _formats = ("NCDHW",)


class _ConvOfSequences(_Conv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        pad_mode: str = "same",
        padding: int = 0,
        dilation: int = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = np.float32,
    ) -> None:
        name = self.cls_name
        if getattr(weight_init, "ndim", None) == 3:
            weight_init = weight_init[:, :, None]
        super().__init__(
            in_channels,
            out_channels,
            (1, *per_axis(kernel_size, 1, name, "kernel_size")),
            (1, *per_axis(stride, 1, name, "stride")),
            pad_mode,
            (0, 0, *read_padding(name, pad_mode, padding, 1)[0]),
            (1, *per_axis(dilation, 1, name, "dilation")),
            group,
            has_bias,
            weight_init,
            bias_init,
            dtype=dtype,
        )

    def construct(self, x: Tensor) -> Tensor:
        x = floats(x, self.cls_name)
        weight, bias = in_dtype_of(x, self.weight[:, :, 0], self.bias if self.has_bias else None)
        settings = self.stride[1], self.pad_mode, self.padding[2:], self.dilation[1], self.group
        function = transposed_convolution if self._is_transposed else convolution
        return function(self.cls_name, 1, x, weight, bias, *settings)


class Conv1d(_ConvOfSequences):
    """A convolution of sequences. The weight has shape (out, in / group, 1, kernel_size)."""


class Conv1dTranspose(_ConvOfSequences):
    """The adjoint of Conv1d. The weight has shape (in, out / group, 1, kernel_size)."""

    _is_transposed = True


def _checked_output_padding(layer: _Conv, output_padding: Any) -> Shape:
    extras = per_axis(output_padding, layer._rank, layer.cls_name, "output_padding", least=0)
    limits = map(max, layer.stride, layer.dilation)
    is_too_large = any(extra >= limit for extra, limit in zip(extras, limits, strict=True))
    if is_too_large or (any(extras) and layer.pad_mode.lower() != "pad"):
        raise ArgumentError(
            f"{layer.cls_name} got output_padding={output_padding!r} with stride {layer.stride} "
            f"and pad_mode={layer.pad_mode!r}",
            'it needs pad_mode="pad", and must be below the stride',
        )
    return extras


class Conv2dTranspose(_Conv):
    """The adjoint of Conv2d. As in MindSpore, `output_padding` appends zeros."""

    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = np.float32,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        super().__init__(
            in_channels, out_channels, *geometry, has_bias, weight_init, bias_init, dtype=dtype
        )
        self.output_padding = _checked_output_padding(self, output_padding)

    def construct(self, x: Tensor) -> Tensor:
        y = self._convolved(x, self.weight)
        below, right = self.output_padding
        return np.pad(y, ((0, 0), (0, 0), (0, below), (0, right))) if below or right else y


class Conv3dTranspose(_Conv):
    """The adjoint of Conv3d."""

    _rank = 3
    _is_transposed = True
    _formats = ("NCDHW",)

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
        output_padding: Any = 0,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCDHW",
        dtype: Any = np.float32,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        weights = has_bias, weight_init, bias_init, data_format, dtype
        super().__init__(in_channels, out_channels, *geometry, *weights)
        self.output_padding = _checked_output_padding(self, output_padding)

    def construct(self, x: Tensor) -> Tensor:
        return self._convolved(x, self.weight, self.output_padding)
