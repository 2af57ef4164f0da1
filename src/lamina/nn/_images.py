"""Layers without Parameters that pad, resize, cut up or compare images."""

from typing import Any, ClassVar

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError
from lamina.ir import dtypes
from lamina.nn._cell import Cell
from lamina.numpy._arguments import check_option, integers, with_rank
from lamina.ops import _images as functions
from lamina.ops._checks import check_shape, per_axis, positive, with_layout
from lamina.ops._convolution import convolution, same_padding, spans_of
from lamina.ops._resizing import interpolate


class Pad(Cell):
    """Pads each axis, first to last, by a pair (before, after): with zeros, or mirrored."""

    def __init__(self, paddings: Any, mode: str = "CONSTANT") -> None:
        super().__init__()
        check_option("Pad", "mode", mode, ("CONSTANT", "REFLECT", "SYMMETRIC"))
        self.mode = mode
        self.paddings: Any = tuple(integers(pair, "an amount of padding") for pair in paddings)
        if any(len(pair) != 2 for pair in self.paddings):
            raise ArgumentError(f"Pad got paddings={paddings!r}", "give a pair for each axis")

    def construct(self, x: Tensor) -> Tensor:
        x = with_rank(x, self.cls_name, len(self.paddings), len(self.paddings))
        return functions.padded(self.cls_name, x, self.paddings, self.mode.lower())


class _PadLastAxes(Cell):
    """`padding` is one amount, or (left, right, top, bottom, ...), from the last axis back."""

    _rank: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value: Any = None

    def __init__(self, padding: Any) -> None:
        super().__init__()
        amounts = integers(padding, f"padding of {self.cls_name}")
        self.padding = amounts * 2 * self._rank if len(amounts) == 1 else amounts
        if len(self.padding) % 2 or len(self.padding) > 2 * self._rank:
            raise ArgumentError(
                f"{self.cls_name} got padding={padding!r}", f"give 1 or {2 * self._rank} amounts"
            )

    def construct(self, x: Tensor) -> Tensor:
        name, amounts = self.cls_name, self.padding
        pairs = tuple(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
        return functions.padded(name, as_tensor(x, name), pairs, self._mode, self.value)


class ZeroPad2d(_PadLastAxes):
    """Pads the last two axes with zeros."""

    _rank = 2


class _ConstantPad(_PadLastAxes):
    def __init__(self, padding: Any, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ConstantPad1d(_ConstantPad):
    """Pads the last axis with a value."""

    _rank = 1


class ConstantPad2d(_ConstantPad):
    """Pads the last two axes with a value."""

    _rank = 2


class ConstantPad3d(_ConstantPad):
    """Pads the last three axes with a value."""

    _rank = 3


class ReflectionPad1d(_PadLastAxes):
    """Pads the last axis with its mirror image about the end elements."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(ReflectionPad1d):
    """Pads the last two axes with their mirror images."""

    _rank = 2


class ReflectionPad3d(ReflectionPad1d):
    """Pads the last three axes with their mirror images."""

    _rank = 3


class ReplicationPad1d(_PadLastAxes):
    """Pads the last axis with copies of the end elements."""

    _rank, _mode = 1, "edge"


class ReplicationPad2d(ReplicationPad1d):
    """Pads the last two axes with copies of the edges."""

    _rank = 2


class ReplicationPad3d(ReplicationPad1d):
    """Pads the last three axes with copies of the faces."""

    _rank = 3


class Upsample(Cell):
    """`ops.interpolate` as a Cell."""

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def construct(self, x: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(as_tensor(x, self.cls_name), self.size, self.scale_factor, *options)

    def extend_repr(self) -> str:
        return self._settings("size", "scale_factor", "mode")


class PixelShuffle(Cell):
    """(..., C * r * r, H, W) as (..., C, H * r, W * r)."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def construct(self, input: Tensor) -> Tensor:
        return functions.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Cell):
    """The inverse of PixelShuffle."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def construct(self, input: Tensor) -> Tensor:
        return functions.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Cell):
    """Interleaves the channels of `groups` groups."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def construct(self, x: Tensor) -> Tensor:
        return functions.channel_shuffle(x, self.groups)


class Unfold(Cell):
    """Patches as channels: (N, window * C, rows, columns), with C varying fastest.

    Each setting has the form (1, height, width, 1).
    """

    def __init__(self, ksizes: Any, strides: Any, rates: Any, padding: str = "valid") -> None:
        super().__init__()
        check_option("Unfold", "padding", padding.lower(), ("valid", "same"))
        self.ksizes = per_axis(ksizes, 4, "Unfold", "ksizes")
        self.strides = per_axis(strides, 4, "Unfold", "strides")
        self.rates = per_axis(rates, 4, "Unfold", "rates")
        self.padding = padding.lower()
        for setting in (self.ksizes, self.strides, self.rates):
            if setting[0] != 1 or setting[3] != 1:
                raise ArgumentError(f"Unfold got {setting}", "write it as (1, height, width, 1)")

    def construct(self, input_x: Tensor) -> Tensor:
        x = with_layout(input_x, self.cls_name, ["NCHW"])
        window, strides, rates = self.ksizes[1:3], self.strides[1:3], self.rates[1:3]
        pads = same_padding(x.shape[2:], spans_of(window, rates), strides)
        pads = pads if self.padding == "same" else ((0, 0), (0, 0))
        patches = functions.image_patches(self.cls_name, x, window, strides, rates, pads)
        shape = len(x), window[0] * window[1] * x.shape[1], *patches.shape[2:4]
        return np.reshape(np.transpose(patches, (0, 4, 5, 1, 2, 3)), shape, copy=True)


class _ImageScore(Cell):
    def __init__(self, max_val: float = 1.0) -> None:
        super().__init__()
        if not max_val > 0:
            raise ArgumentError(f"{self.cls_name} got max_val={max_val}", "use a positive number")
        self.max_val = max_val

    def _in_unit_range(self, img1: Tensor, img2: Tensor) -> list[Tensor]:
        pair = [with_layout(each, self.cls_name, ["NCHW"]) for each in (img1, img2)]
        check_shape(pair[1], pair[0].shape, self.cls_name, "a second image")
        return [each.astype(dtypes.FLOAT32) / self.max_val for each in pair]


class PSNR(_ImageScore):
    """The peak signal-to-noise ratio of each pair of images, in decibels."""

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        a, b = self._in_unit_range(img1, img2)
        return -10 * np.log10(np.mean(np.square(a - b), (1, 2, 3)))


class SSIM(_ImageScore):
    """The structural similarity of each pair of images, over Gaussian windows."""

    def __init__(
        self,
        max_val: float = 1.0,
        filter_size: int = 11,
        filter_sigma: float = 1.5,
        k1: float = 0.01,
        k2: float = 0.03,
    ) -> None:
        super().__init__(max_val)
        self.filter_size = positive(filter_size, self.cls_name, "filter_size")
        self.filter_sigma, self.k1, self.k2 = filter_sigma, k1, k2

    def _blurred(self, x: Tensor) -> Tensor:
        offsets = np.arange(self.filter_size) - (self.filter_size - 1) // 2
        bell = np.exp(-0.5 * np.square(offsets / self.filter_sigma))
        planes = np.reshape(x, (-1, 1, *x.shape[2:]))
        for shape in ((1, 1, -1, 1), (1, 1, 1, -1)):
            weight = np.reshape(bell / np.sum(bell), shape)
            planes = convolution(self.cls_name, 2, planes, weight, None, 1, "valid", 0, 1, 1)
        return np.reshape(planes, (len(x), -1))

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        a, b = self._in_unit_range(img1, img2)
        mean_a, mean_b, c1, c2 = self._blurred(a), self._blurred(b), self.k1**2, self.k2**2
        product, squares = 2 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
        covariance = 2 * self._blurred(a * b) - product
        variances = self._blurred(a * a + b * b) - squares
        return np.mean((product + c1) / (squares + c1) * (covariance + c2) / (variances + c2), 1)
