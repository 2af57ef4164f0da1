"""Dense products and convolutions, with MindSpore's pad modes."""

from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Shape
from lamina.numpy._arguments import ArrayLike, check_option, integers, promoted, with_rank
from lamina.ops import _windows
from lamina.ops._checks import (
    channels_first,
    check_channels,
    per_axis,
    per_channel,
    positive,
    with_layout,
)

Padding = tuple[tuple[int, int], ...]


def dense(input: ArrayLike, weight: ArrayLike, bias: ArrayLike = None) -> Tensor:
    """input @ weight.T + bias, for a weight of shape (out, in)."""
    x, matrix = as_tensor(input, "dense"), with_rank(weight, "dense", 1, 2)
    check_channels(x, -1, matrix.shape[-1], "dense")
    product = x @ np.transpose(matrix)
    return product if bias is None else product + bias


def bias_add(input_x: ArrayLike, bias: ArrayLike) -> Tensor:
    """Add a number to each channel, along axis 1."""
    x = with_rank(input_x, "bias_add", 2)
    return x + per_channel(bias, x, "bias_add", "a bias")


def read_padding(name: str, pad_mode: str, padding: Any, rank: int) -> Padding:
    """(before, after) for each axis, from one number, one for each axis, or two for each."""
    check_option(name, "pad_mode", str(pad_mode).lower(), ("valid", "same", "pad"))
    given = integers(padding, f"padding of {name}")
    if len(given) not in (1, rank, 2 * rank) or min(given) < 0:
        raise ArgumentError(
            f"{name} got padding={padding!r}",
            f"use an integer of at least 0, or {rank} or {2 * rank} of them",
        )
    if any(given) and pad_mode.lower() != "pad":
        raise ArgumentError(
            f"{name} got padding={padding!r} with pad_mode={pad_mode!r}, which ignores it",
            'pass pad_mode="pad"',
        )
    flat = [amount for amount in given for _ in range(2 * rank // len(given))]
    return tuple(zip(flat[::2], flat[1::2], strict=True))


def spans_of(window: Shape, dilations: Shape) -> Shape:
    """How far a dilated window reaches along each axis."""
    return tuple((length - 1) * gap + 1 for length, gap in zip(window, dilations, strict=True))


def same_padding(size: Shape, spans: Shape, strides: Shape) -> Padding:
    """What gives ceil(size / stride) windows. An odd element goes at the end."""
    totals = [
        max((-(-length // stride) - 1) * stride + span - length, 0)
        for length, span, stride in zip(size, spans, strides, strict=True)
    ]
    return tuple((total // 2, total - total // 2) for total in totals)


def check_window_fits(name: str, size: Shape, spans: Shape, padding: Padding) -> None:
    """Refuse an input that is smaller than one window."""
    padded = tuple(length + sum(pair) for length, pair in zip(size, padding, strict=True))
    if any(length < span for length, span in zip(padded, spans, strict=True)):
        raise ShapeError(
            f"{name} has a window that spans {spans}, but its input, padded, is only {padded}",
            "use a larger input, a smaller kernel_size or more padding",
        )


def _operands(name: str, rank: int, input: ArrayLike, weight: ArrayLike) -> list[Tensor]:
    x = with_layout(input, name, [channels_first(rank)])
    kernel = as_tensor(weight, name)
    if kernel.ndim != x.ndim:
        raise ShapeError(f"{name} needs a weight with {x.ndim} axes, got shape {kernel.shape}")
    return promoted(name, x, kernel)


def _biased(name: str, y: Tensor, bias: ArrayLike) -> Tensor:
    return y if bias is None else y + per_channel(bias, y, name, "a bias")


def convolution(
    name: str,
    rank: int,
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    stride: Any,
    pad_mode: str,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Tensor:
    """A convolution over `rank` axes. `name` is the layer or function, for messages."""
    x, kernel = _operands(name, rank, input, weight)
    check_channels(x, 1, kernel.shape[1] * positive(groups, name, "groups"), name)
    strides = per_axis(stride, rank, name, "stride")
    dilations = per_axis(dilation, rank, name, "dilation")
    spans, pads = spans_of(kernel.shape[2:], dilations), read_padding(name, pad_mode, padding, rank)
    if pad_mode.lower() == "same":
        pads = same_padding(x.shape[2:], spans, strides)
    check_window_fits(name, x.shape[2:], spans, pads)
    y = _windows.convolve(
        x, kernel, strides=strides, padding=pads, dilations=dilations, groups=groups
    )
    return _biased(name, y, bias)


def transposed_convolution(
    name: str,
    rank: int,
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike,
    stride: Any,
    pad_mode: str,
    padding: Any,
    dilation: Any,
    groups: int,
    output_padding: Any = 0,
) -> Tensor:
    """The adjoint of a convolution. `output_padding` continues the result at each axis's end."""
    x, kernel = _operands(name, rank, input, weight)
    check_channels(x, 1, kernel.shape[0], name)
    strides = per_axis(stride, rank, name, "stride")
    dilations = per_axis(dilation, rank, name, "dilation")
    spans, pads = spans_of(kernel.shape[2:], dilations), read_padding(name, pad_mode, padding, rank)
    extras = per_axis(output_padding, rank, name, "output_padding", least=0)
    if any(extra >= step for extra, step in zip(extras, strides, strict=True)):
        raise ArgumentError(
            f"{name} got output_padding={output_padding!r} with stride {strides}",
            "keep it below the stride",
        )
    size = tuple(
        _grown(pad_mode.lower(), length, step, span) - sum(pair) + extra
        for length, step, span, pair, extra in zip(
            x.shape[2:], strides, spans, pads, extras, strict=True
        )
    )
    if min(size) < 1:
        raise ShapeError(f"{name}'s padding {pads} leaves nothing of an input of shape {x.shape}")
    if pad_mode.lower() == "same":
        pads = same_padding(size, spans, strides)
    y = _windows.convolve_transposed(
        x, kernel, strides=strides, padding=pads, dilations=dilations, groups=groups, size=size
    )
    return _biased(name, y, bias)


def _grown(pad_mode: str, length: int, stride: int, span: int) -> int:
    last = {"same": stride, "valid": max(span, stride), "pad": span}[pad_mode]
    return (length - 1) * stride + last


def _convolution_function(rank: int) -> Any:
    def function(
        input: ArrayLike,
        weight: ArrayLike,
        bias: ArrayLike = None,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """Cross-correlate a batch, channels first, with a weight (out, in / groups, *window)."""
        settings = stride, pad_mode, padding, dilation, groups
        return convolution(function.__name__, rank, input, weight, bias, *settings)

    function.__name__ = function.__qualname__ = f"conv{rank}d"
    return function


conv1d, conv2d, conv3d = map(_convolution_function, (1, 2, 3))


def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """The adjoint of `conv2d`, for a weight (in, out / groups, height, width)."""
    settings = stride, "pad", padding, dilation, groups, output_padding
    return transposed_convolution("conv_transpose2d", 2, input, weight, bias, *settings)
