"""Convolution and pooling."""

import math
from typing import Any, Literal, NamedTuple

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.importing.converters import Ints
from lamina.formats.importing.tracing import current
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import (
    along,
    converted,
    counting,
    padded,
    require,
    shaped,
    widened,
)
from lamina.formats.onnx.operators.indexing import checked, scattered
from lamina.ir import Shape, TensorType
from lamina.ops import _windows

AutoPad = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]
_Padding = tuple[tuple[int, int], ...]


class Geometry(NamedTuple):
    """How a window moves over the spatial axes."""

    window: Shape
    strides: Shape
    padding: _Padding
    dilations: Shape

    @classmethod
    def of(cls, rank: int, window: Ints, strides: Ints, pads: Ints, dilations: Ints) -> "Geometry":
        """From a node's attributes, any of which but the window may be empty."""
        strides, dilations = strides or [1] * rank, dilations or [1] * rank
        pads = pads or [0] * (2 * rank)
        lists = {"kernel_shape": window, "strides": strides, "dilations": dilations}
        for name, values in lists.items():
            fits = len(values) == rank > 0 and min(values) > 0
            require(fits, f"{name}={list(values)} does not fit {rank} spatial axes")
        require(len(pads) == 2 * rank and min(pads) >= 0, f"pads={pads} does not fit {rank} axes")
        padding = tuple(zip(pads[:rank], pads[rank:], strict=True))
        return cls(tuple(window), tuple(strides), padding, tuple(dilations))

    @property
    def extents(self) -> Shape:
        return tuple((k - 1) * d + 1 for k, d in zip(self.window, self.dilations, strict=True))

    def fitted(self, x: Tensor, auto_pad: str) -> "Geometry":
        """With the padding that `auto_pad` gives this input."""
        padding = self.padding
        if auto_pad != "NOTSET":
            totals = [
                0 if auto_pad == "VALID" else max((size - 1) // stride * stride + extent - size, 0)
                for size, stride, extent in zip(
                    x.shape[2:], self.strides, self.extents, strict=True
                )
            ]
            padding = tuple(_halves(total, auto_pad == "SAME_UPPER") for total in totals)
        # The padded input is made only when the op is lowered, after the trace's own checks.
        shape = (*x.shape[:2], *map(sum, padding, x.shape[2:]))
        current().budget.check(TensorType(shape, x.dtype))
        return self._replace(padding=padding)

    def rounded_up(self, sizes: Shape) -> "Geometry":
        """Padded for a last, partial window, unless that would start in the padding."""
        padding = []
        for size, stride, extent, (before, after) in zip(
            sizes, self.strides, self.extents, self.padding, strict=True
        ):
            last = -(-(size + before + after - extent) // stride) * stride
            if last >= size + before:
                last -= stride
            padding.append((before, max(last + extent - size - before, 0)))
        return self._replace(padding=tuple(padding))

    def settings(self, *left_out: str) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name not in left_out}


def _halves(total: int, more_after: bool) -> tuple[int, int]:
    less = total // 2
    return (less, total - less) if more_after else (total - less, less)


def kernel_of(x: Tensor, weight: Tensor, kernel_shape: Ints) -> Shape:
    """The window of a convolution."""
    fits = x.ndim == weight.ndim and tuple(kernel_shape) in ((), weight.shape[2:])
    require(fits, f"weights of shape {weight.shape} do not fit kernel_shape or shape {x.shape}")
    return weight.shape[2:]


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    """A number added to each channel."""
    if bias is None:
        return y
    require(bias.shape == y.shape[1:2], f"a bias of shape {bias.shape} does not fit {y.shape}")
    return y + along(bias, 1, y.ndim)


@operator("Conv")
def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
) -> Tensor:
    """Conv, which the quantised forms use too."""
    require(group > 0, f"group={group} is not positive")
    geometry = Geometry.of(x.ndim - 2, kernel_of(x, weight, kernel_shape), strides, pads, dilations)
    settings = geometry.fitted(x, auto_pad).settings("window")
    return with_bias(_windows.convolve(x, weight, **settings, groups=group), bias)


@operator("ConvTranspose")
def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> Tensor:
    require(group > 0, f"group={group} is not positive")
    rank = x.ndim - 2
    geometry = Geometry.of(rank, kernel_of(x, weight, kernel_shape), strides, pads, dilations)
    padding, zeros, sizes, whole = [], [], [], []
    for axis, (stride, extent) in enumerate(zip(geometry.strides, geometry.extents, strict=True)):
        length, extra = x.shape[2 + axis], output_padding[axis] if output_padding else 0
        full = stride * (length - 1) + extent
        before, after = (0, 0) if auto_pad == "VALID" else geometry.padding[axis]
        if output_shape or auto_pad.startswith("SAME"):
            total = full + extra - (output_shape[axis - rank] if output_shape else length * stride)
            before, after = _halves(max(total, 0), auto_pad == "SAME_UPPER")
            after += min(total, 0) if output_shape else 0
        after -= extra
        # Less than a stride past the last window is still the adjoint of a convolution.
        zeros.append((0, -after if -after >= stride else 0))
        padding.append((before, max(after, 0)))
        sizes.append(full - before - after - zeros[-1][1])
        whole.append(full + extent)
    current().budget.check(TensorType((*x.shape[:2], *whole), x.dtype))
    settings = geometry._replace(padding=tuple(padding)).settings("window")
    y = _windows.convolve_transposed(x, weight, **settings, groups=group, size=tuple(sizes))
    return with_bias(padded(y, zeros), bias)


@operator("MaxPool")
def _max_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    ceil_mode: bool = False,
    storage_order: bool = False,
    outputs: int,
) -> tuple[Tensor, ...]:
    geometry = Geometry.of(x.ndim - 2, kernel_shape, strides, pads, dilations).fitted(x, auto_pad)
    geometry = geometry.rounded_up(x.shape[2:]) if ceil_mode else geometry
    peaks = _windows.window_max(x, **geometry.settings())
    return (peaks,) if outputs == 1 else (peaks, _places(x, peaks, geometry, storage_order))


def _places(x: Tensor, peaks: Tensor, geometry: Geometry, by_columns: bool) -> Tensor:
    """The flat index in `x` of the first peak in each window."""

    def windows(whole: Tensor, fill: int) -> Tensor:
        spread = padded(whole, geometry.padding, fill)
        return _windows.sliding_windows(spread, **geometry.settings("padding"))

    rank, sizes = x.ndim - 2, x.shape[2:]
    area = math.prod(sizes)
    values = windows(x, 0)
    is_peak = (values == shaped(peaks, (*peaks.shape, *[1] * rank))) | (values != values)
    candidates = np.where(is_peak, windows(shaped(counting(area), sizes), area), area)
    places = np.min(candidates, tuple(range(-rank, 0)))
    if by_columns:
        renumbered = np.ravel(np.transpose(shaped(counting(area), sizes[::-1])))
        places = np.take(renumbered, places, mode="clip")
    return places + area * shaped(counting(math.prod(x.shape[:2])), (*x.shape[:2], *[1] * rank))


@operator("AveragePool")
def _average_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Tensor:
    stated = Geometry.of(x.ndim - 2, kernel_shape, strides, pads, dilations).fitted(x, auto_pad)
    geometry = stated.rounded_up(x.shape[2:]) if ceil_mode else stated
    total = _windows.window_sum(widened(x), **geometry.settings())
    # What `ceil_mode` adds never counts.
    counted = [
        (pair[0], min(pair[1], own[1])) if count_include_pad else (0, 0)
        for pair, own in zip(geometry.padding, stated.padding, strict=True)
    ]
    rest = tuple((a - c, b - d) for (a, b), (c, d) in zip(geometry.padding, counted, strict=True))
    if not any(map(any, rest)):
        return converted(total / math.prod(kernel_shape), x.dtype)
    require(
        not count_include_pad or set(geometry.dilations) == {1},
        "ONNX's reference and ONNX Runtime disagree on what ceil_mode adds to a dilated window's "
        "count when count_include_pad is set",
    )
    ones = np.ones((1, 1, *map(sum, counted, x.shape[2:])), total.dtype)
    counts = _windows.window_sum(ones, **geometry._replace(padding=rest).settings())
    return converted(total / counts, x.dtype)


@operator("LpPool")
def _lp_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad,
    kernel_shape: Ints,
    p: float,
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
    ceil_mode: bool = False,
) -> Tensor:
    geometry = Geometry.of(x.ndim - 2, kernel_shape, strides, pads, dilations).fitted(x, auto_pad)
    geometry = geometry.rounded_up(x.shape[2:]) if ceil_mode else geometry
    total = _windows.window_sum(abs(widened(x)) ** p, **geometry.settings())
    return converted(total ** (1 / p), x.dtype)


@operator("GlobalAveragePool")
def _global_average_pool(x: Tensor) -> Tensor:
    return np.mean(x, tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def _global_max_pool(x: Tensor) -> Tensor:
    return np.max(x, tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalLpPool")
def _global_lp_pool(x: Tensor, *, p: float) -> Tensor:
    total = np.sum(abs(widened(x)) ** p, tuple(range(2, x.ndim)), keepdims=True)
    return converted(total ** (1 / p), x.dtype)


@operator("MaxUnpool")
def _max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Ints = (),
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    pads: Ints = (),
) -> Tensor:
    geometry = Geometry.of(x.ndim - 2, kernel_shape, strides, pads, ())
    axes = zip(x.shape[2:], geometry.strides, geometry.window, geometry.padding, strict=True)
    sizes = [(size - 1) * stride + width - sum(pair) for size, stride, width, pair in axes]
    shape = output_shape or (*x.shape[:2], *sizes)
    count = math.prod(shape)
    flat = scattered(np.zeros(count, x.dtype), x, [checked(indices, count)], "none")
    return shaped(flat, shape)


@operator("Col2Im")
def _col2im(
    x: Tensor,
    image_shape: Ints,
    block_shape: Ints,
    *,
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
) -> Tensor:
    rank, area, block = len(image_shape), math.prod(image_shape), math.prod(block_shape)
    geometry = Geometry.of(rank, block_shape, strides, pads, dilations)
    require(x.ndim == 3, f"it needs 3 axes, got shape {x.shape}")
    # Padding gets a place past the end, where a scatter drops it.
    image = padded(shaped(counting(area), image_shape), geometry.padding, area)
    places = _windows.sliding_windows(image, **geometry.settings("padding"))
    places = np.transpose(shaped(places, (places.size // block, block)))
    leading = (x.shape[0], x.shape[1] // block)
    columns = np.transpose(shaped(widened(x), (*leading, *places.shape)), (2, 3, 0, 1))
    ground = np.zeros((area, *leading), columns.dtype)
    total = scattered(ground, columns, [places], "add")
    return converted(shaped(np.transpose(total, (1, 2, 0)), (*leading, *image_shape)), x.dtype)
