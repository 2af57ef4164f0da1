"""Convolution, pooling and resizing. Images have their channels first."""

from typing import Any

from lamina import numpy as np
from lamina import ops
from lamina.compat.classes.primitive import Kernel
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import dtypes
from lamina.numpy._arguments import check_option
from lamina.ops import _windows
from lamina.ops._checks import channels_first, per_axis, with_layout
from lamina.ops._convolution import convolution, read_padding, same_padding, spans_of
from lamina.ops._pooling import Pool, average_pool, maximum_pool, read_pool
from lamina.ops._resizing import resized


def _spatial(setting: Any, rank: int) -> Any:
    """A stride or a window may also have entries of 1 for the batch and the channels."""
    is_long = isinstance(setting, tuple | list) and len(setting) == rank + 2
    return setting[2:] if is_long and tuple(setting[:2]) == (1, 1) else setting


def _check_format(name: str, data_format: str, rank: int) -> None:
    check_option(name, "data_format", data_format, (channels_first(rank),))


def _convolution(rank: int) -> Kernel:
    name = f"Conv{rank}D"

    def convolve(
        x: Tensor,
        weight: Tensor,
        *,
        out_channel: int,
        kernel_size: Any,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        group: int = 1,
        data_format: str = channels_first(rank),
    ) -> Tensor:
        _check_format(name, data_format, rank)
        window = per_axis(kernel_size, rank, name, "kernel_size")
        if (weight.shape[0], weight.shape[2:]) != (out_channel, window):
            raise ShapeError(
                f"{name} has out_channel={out_channel} and kernel_size={window}, "
                f"but got a weight of shape {weight.shape}"
            )
        strides, dilations = _spatial(stride, rank), _spatial(dilation, rank)
        return convolution(name, rank, x, weight, None, strides, pad_mode, pad, dilations, group)

    return convolve


def _convolution_transposed(
    dout: Tensor,
    weight: Tensor,
    input_size: Any,
    *,
    out_channel: int,
    kernel_size: Any,
    pad_mode: str = "valid",
    pad: Any = 0,
    pad_list: Any = None,
    mode: int = 1,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    """The gradient of Conv2D for an input of shape `input_size`."""
    name, size = "Conv2DTranspose", tuple(input_size[2:])
    _check_format(name, data_format, 2)
    strides = per_axis(_spatial(stride, 2), 2, name, "stride")
    dilations = per_axis(_spatial(dilation, 2), 2, name, "dilation")
    padding = read_padding(name, *(("pad", pad_list) if pad_list else (pad_mode, pad)), 2)
    if pad_mode.lower() == "same" and not pad_list:
        padding = same_padding(size, spans_of(weight.shape[2:], dilations), strides)
    return _windows.convolve_transposed(
        dout, weight, strides=strides, padding=padding, dilations=dilations, groups=group, size=size
    )


def _pool(
    name: str, rank: int, window: Any, strides: Any, pad_mode: str, data_format: str, *more: Any
) -> Pool:
    _check_format(name, data_format, rank)
    padding, ceil_mode = more or (0, False)
    window, strides = _spatial(window, rank), _spatial(strides, rank)
    return read_pool(name, rank, window, strides, pad_mode, padding, 1, bool(ceil_mode))


def _pool_2d(name: str, reduce: Kernel) -> Kernel:
    return lambda x, *, kernel_size=1, strides=1, pad_mode="valid", data_format="NCHW": reduce(
        _pool(name, 2, kernel_size, strides, pad_mode, data_format), x
    )


def _maxima_and_places(pool: Pool, x: Tensor) -> tuple[Tensor, Tensor]:
    """A place counts through the channels, rows and columns of one sample."""
    peaks, places = maximum_pool(pool, x, return_indices=True)
    before = np.arange(x.shape[1])[:, None, None] * (x.shape[2] * x.shape[3])
    return peaks, (places + before).astype(dtypes.INT32)


def _max_pool_3d(
    x: Tensor,
    *,
    kernel_size: Any = 1,
    strides: Any = 1,
    pad_mode: str = "VALID",
    pad_list: Any = 0,
    ceil_mode: bool | None = None,
    data_format: str = "NCDHW",
) -> Any:
    pool = _pool("MaxPool3D", 3, kernel_size, strides, pad_mode, data_format, pad_list, ceil_mode)
    return maximum_pool(pool, x)


def _average_pool_3d(
    x: Tensor,
    *,
    kernel_size: Any = 1,
    strides: Any = 1,
    pad_mode: str = "valid",
    pad: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
    data_format: str = "NCDHW",
) -> Tensor:
    pool = _pool("AvgPool3D", 3, kernel_size, strides, pad_mode, data_format, pad, ceil_mode)
    return average_pool(pool, x, count_include_pad, divisor_override)


def _resize(
    name: str, images: Tensor, size: Any, align_corners: bool, half_pixel: bool, kernel: str
) -> Tensor:
    """With neither option, pixel i comes from i * old / new: unlike `ops.interpolate`."""
    if align_corners and half_pixel:
        raise ArgumentError(f"{name} got both align_corners and half_pixel_centers", "choose one")
    x = with_layout(images, name, ["NCHW"])
    if isinstance(size, tuple | list):  # MindSpore 1.x compiled `height / 2` to an integer.
        size = [int(n) if isinstance(n, float) and n.is_integer() else n for n in size]
    unaligned = "half_pixel" if half_pixel else "asymmetric"
    coordinates = "align_corners" if align_corners else unaligned
    return resized(name, x, per_axis(size, 2, name, "size"), kernel, coordinates)


def resize_bilinear(
    x: Tensor, *, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """Each pixel is a blend of the four nearest."""
    return _resize("ResizeBilinear", x, size, align_corners, half_pixel_centers, "linear")


def _resize_nearest(
    x: Tensor, *, size: Any, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    name = "ResizeNearestNeighbor"
    return _resize(name, x, size, align_corners, half_pixel_centers, "nearest")


def _with_size_as_input(resize: Kernel) -> Kernel:
    return lambda x, size, *, align_corners=False, half_pixel_centers=False: resize(
        x, size=size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )


OPERATIONS: dict[str, Kernel] = {
    "AdaptiveAvgPool2D": lambda x, *, output_size: ops.adaptive_avg_pool2d(x, output_size),
    "AdaptiveAvgPool3D": lambda x, *, output_size: ops.adaptive_avg_pool3d(x, output_size),
    "AvgPool": _pool_2d("AvgPool", average_pool),
    "AvgPool3D": _average_pool_3d,
    "Conv2D": _convolution(2),
    "Conv2DBackpropInput": _convolution_transposed,
    "Conv2DTranspose": _convolution_transposed,
    "Conv3D": _convolution(3),
    "MaxPool": _pool_2d("MaxPool", maximum_pool),
    "MaxPool3D": _max_pool_3d,
    "MaxPoolWithArgmax": _pool_2d("MaxPoolWithArgmax", _maxima_and_places),
    "ResizeBilinear": resize_bilinear,
    "ResizeBilinearV2": _with_size_as_input(resize_bilinear),
    "ResizeNearestNeighbor": _resize_nearest,
    "ResizeNearestNeighborV2": _with_size_as_input(_resize_nearest),
}
