"""Maxima and averages over windows."""

import math
from typing import Any, NamedTuple

import numpy

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.ir import Shape, dtypes
from lamina.numpy._arguments import ArrayLike, as_type, widened
from lamina.ops import _windows
from lamina.ops._checks import channels_first, per_axis, with_layout
from lamina.ops._convolution import Padding, check_window_fits, read_padding, same_padding, spans_of


class Pool(NamedTuple):
    """The settings of a pooling layer, with one entry for each spatial axis."""

    name: str
    window: Shape
    strides: Shape
    dilations: Shape
    padding: Padding
    is_same: bool
    ceil_mode: bool

    def input(self, value: ArrayLike) -> Tensor:
        """A batch, or one sample."""
        layout = channels_first(len(self.window))
        return with_layout(value, self.name, [layout, layout[1:]])

    def settings(self, size: Shape) -> dict[str, Any]:
        """The keywords of a window function, for an input of this spatial size."""
        spans, padding = spans_of(self.window, self.dilations), self.padding
        if self.is_same:
            padding = same_padding(size, spans, self.strides)
        elif self.ceil_mode:
            padding = tuple(map(_rounded_up, size, spans, self.strides, padding))
        check_window_fits(self.name, size, spans, padding)
        return {
            "window": self.window,
            "strides": self.strides,
            "padding": padding,
            "dilations": self.dilations,
        }


def read_pool(
    name: str,
    rank: int,
    kernel_size: Any,
    stride: Any,
    pad_mode: str,
    padding: Any,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Pool:
    """Check a pooling layer's arguments. A stride of None is the kernel's size."""
    window = per_axis(kernel_size, rank, name, "kernel_size")
    strides = window if stride is None else per_axis(stride, rank, name, "stride")
    dilations = per_axis(dilation, rank, name, "dilation")
    pads = read_padding(name, pad_mode, padding, rank)
    if any(max(pair) >= span for pair, span in zip(pads, spans_of(window, dilations), strict=True)):
        raise ArgumentError(
            f"{name} got padding={padding!r}, so a window of {window} would hold only padding",
            "pad by at most half the kernel_size",
        )
    return Pool(name, window, strides, dilations, pads, pad_mode.lower() == "same", bool(ceil_mode))


def _rounded_up(length: int, span: int, stride: int, pair: tuple[int, int]) -> tuple[int, int]:
    """Padding for one more, partial window, if that would begin inside the input."""
    before, after = pair
    last_start = -(-(length + before + after - span) // stride) * stride
    if not 0 <= last_start < length + before:
        return pair
    return before, last_start + span - length - before


def maximum_pool(pool: Pool, input: ArrayLike, return_indices: bool = False) -> Any:
    """The largest of each window, and if asked its position in the flattened spatial axes."""
    x, rank = pool.input(input), len(pool.window)
    settings = pool.settings(x.shape[-rank:])
    peaks = _windows.window_max(x, **settings)
    return (peaks, _positions_of(peaks, x, **settings)) if return_indices else peaks


def _positions_of(peaks: Tensor, x: Tensor, padding: Padding, **settings: Any) -> Tensor:
    rank = len(padding)
    size, window_axes = x.shape[-rank:], tuple(range(-rank, 0))
    nowhere = math.prod(size)
    places = np.arange(nowhere, dtype=dtypes.INT64).reshape(size)
    places = _windows.sliding_windows(np.pad(places, padding, constant_values=nowhere), **settings)
    values = _windows.sliding_windows(np.pad(x, ((0, 0),) * (x.ndim - rank) + padding), **settings)
    is_peak = (values == np.expand_dims(peaks, window_axes)) | (values != values)
    return np.min(np.where(is_peak, places, nowhere), window_axes)


def average_pool(
    pool: Pool, input: ArrayLike, count_include_pad: bool = True, divisor: int | None = None
) -> Tensor:
    """The mean of each window. Padding that "same" or `ceil_mode` adds is never counted."""
    if divisor is not None and divisor < 0:
        raise ArgumentError(f"{pool.name} got divisor_override={divisor}", "use a positive number")
    (x,), dtype = widened(pool.name, pool.input(input))
    size = x.shape[-len(pool.window) :]
    settings = pool.settings(size)
    sums = _windows.window_sum(x, **settings)
    counted = pool.padding if count_include_pad else ((0, 0),) * len(size)
    if divisor or counted == settings["padding"]:
        return as_type(sums / (divisor or math.prod(pool.window)), dtype, pool.name)
    counts = numpy.ones((), x.dtype)
    for axis, (before, after) in enumerate(counted):
        starts = numpy.arange(sums.shape[axis - len(size)]) * pool.strides[axis]
        starts -= settings["padding"][axis][0]
        ends = numpy.minimum(starts + pool.window[axis], size[axis] + after)
        counts = numpy.multiply.outer(counts, ends - numpy.maximum(starts, -before))
    return as_type(sums / counts.astype(x.dtype), dtype, pool.name)


def max_pool2d(
    x: ArrayLike,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Any:
    """The largest of each window. Unlike the layer's, the stride is by default the window."""
    pool = read_pool("max_pool2d", 2, kernel_size, stride, "pad", padding, dilation, ceil_mode)
    return maximum_pool(pool, x, return_indices)


def max_pool3d(
    x: ArrayLike,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Like `max_pool2d`, over three axes."""
    pool = read_pool("max_pool3d", 3, kernel_size, stride, "pad", padding, dilation, ceil_mode)
    return maximum_pool(pool, x, return_indices)


def _average_function(rank: int) -> Any:
    def function(
        input_x: ArrayLike,
        kernel_size: Any = 1,
        stride: Any = 1,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = 0,
    ) -> Tensor:
        """The mean of each window."""
        pool = read_pool(function.__name__, rank, kernel_size, stride, "pad", padding, 1, ceil_mode)
        return average_pool(pool, input_x, count_include_pad, divisor_override)

    function.__name__ = function.__qualname__ = f"avg_pool{rank}d"
    return function


avg_pool1d, avg_pool2d, avg_pool3d = map(_average_function, (1, 2, 3))


def adaptive_pool(
    name: str, rank: int, input: ArrayLike, output_size: Any, is_maximum: bool
) -> Tensor:
    """Pool to a given size. Window i of n covers floor(i * L / n) up to ceil((i + 1) * L / n)."""
    layout = channels_first(rank)
    x = with_layout(input, name, [layout, layout[1:]])
    size = x.shape[-rank:]
    if isinstance(output_size, tuple | list) and len(output_size) == rank:
        output_size = [
            old if new is None else new for old, new in zip(size, output_size, strict=True)
        ]
    wanted = per_axis(output_size, rank, name, "output_size")
    check_window_fits(name, size, (1,) * rank, ((0, 0),) * rank)
    if is_maximum:
        return _adaptive(x, wanted, is_maximum)
    (wide,), dtype = widened(name, x)
    return as_type(_adaptive(wide, wanted, is_maximum), dtype, name)


def _adaptive(x: Tensor, wanted: Shape, is_maximum: bool) -> Tensor:
    rank = len(wanted)
    size = x.shape[-rank:]
    if not is_maximum and max(wanted) == 1:
        return np.mean(x, tuple(range(-rank, 0)), keepdims=True)
    for axis in reversed(range(-rank, 0)):
        if size[axis] % wanted[axis]:
            rest = (slice(None),) * (-axis - 1)
            parts = [x[(..., part, *rest)] for part in adaptive_windows(size[axis], wanted[axis])]
            x = np.concatenate([_whole_axis(part, axis, is_maximum) for part in parts], axis)
    window = tuple(length // count for length, count in zip(x.shape[-rank:], wanted, strict=True))
    pool = read_pool("adaptive pooling", rank, window, None, "valid", 0)
    return np.asarray(maximum_pool(pool, x)) if is_maximum else average_pool(pool, x)


def _whole_axis(x: Tensor, axis: int, is_maximum: bool) -> Tensor:
    if not is_maximum:
        return np.mean(x, axis, keepdims=True)
    # np.max would share the gradient among ties.
    return np.take_along_axis(x, np.argmax(x, axis, keepdims=True), axis)


def adaptive_windows(length: int, count: int) -> list[slice]:
    """The parts of an axis that adaptive pooling reduces."""
    return [slice(at * length // count, -(-(at + 1) * length // count)) for at in range(count)]


def adaptive_maximum_pool(
    name: str, rank: int, input: ArrayLike, output_size: Any, return_indices: bool
) -> Any:
    """Adaptive maxima, and if asked their positions in the flattened spatial axes."""
    peaks = adaptive_pool(name, rank, input, output_size, is_maximum=True)
    if not return_indices:
        return peaks
    x = np.asarray(input)
    size = x.shape[-rank:]
    places = np.broadcast_to(np.arange(math.prod(size), dtype=dtypes.INT64).reshape(size), x.shape)
    for axis in reversed(range(-rank, 0)):
        rest = (slice(None),) * (-axis - 1)
        parts = adaptive_windows(size[axis], peaks.shape[axis])
        best = [np.argmax(x[..., part, *rest], axis, keepdims=True) + part.start for part in parts]
        x, places = (
            np.take_along_axis(each, np.concatenate(best, axis), axis) for each in (x, places)
        )
    return peaks, places


def adaptive_avg_pool1d(input: ArrayLike, output_size: Any) -> Tensor:
    """Means over windows that are sized to give `output_size`."""
    return adaptive_pool("adaptive_avg_pool1d", 1, input, output_size, is_maximum=False)


def adaptive_avg_pool2d(input: ArrayLike, output_size: Any) -> Tensor:
    """Means over windows that are sized to give `output_size`. None keeps an axis."""
    return adaptive_pool("adaptive_avg_pool2d", 2, input, output_size, is_maximum=False)


def adaptive_avg_pool3d(input: ArrayLike, output_size: Any) -> Tensor:
    """Like `adaptive_avg_pool2d`, over three axes."""
    return adaptive_pool("adaptive_avg_pool3d", 3, input, output_size, is_maximum=False)


def adaptive_max_pool1d(input: ArrayLike, output_size: Any) -> Tensor:
    """Maxima over windows that are sized to give `output_size`."""
    return adaptive_pool("adaptive_max_pool1d", 1, input, output_size, is_maximum=True)


def adaptive_max_pool2d(input: ArrayLike, output_size: Any, return_indices: bool = False) -> Any:
    """Maxima over windows that are sized to give `output_size`. None keeps an axis."""
    return adaptive_maximum_pool("adaptive_max_pool2d", 2, input, output_size, return_indices)


def adaptive_max_pool3d(input: ArrayLike, output_size: Any, return_indices: bool = False) -> Any:
    """Like `adaptive_max_pool2d`, over three axes."""
    return adaptive_maximum_pool("adaptive_max_pool3d", 3, input, output_size, return_indices)
