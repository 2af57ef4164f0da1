"""Convolution and pooling."""

from typing import Any

from lamina import numpy as np
from lamina import ops
from lamina.core.tensor import Tensor
from lamina.formats.importing.limits import ModelError
from lamina.formats.mindir.table import (
    CHANNELS_FIRST,
    DERIVED,
    MOST_PIECES,
    Meaning,
    count,
    dtype_of,
    ints,
    operator,
    operators,
)
from lamina.ir import Shape, dtypes
from lamina.ops import _windows
from lamina.ops._convolution import convolution, read_padding, same_padding, spans_of
from lamina.ops._pooling import (
    Pool,
    adaptive_maximum_pool,
    adaptive_pool,
    average_pool,
    maximum_pool,
    read_pool,
)

_PAD_MODES = {0: "pad", 1: "same", 2: "valid", "pad": "pad", "same": "same", "valid": "valid"}
_PAD_MODES["calculated"] = "pad"
_LAYOUT: dict[str, Any] = {"pad_mode": _PAD_MODES, "data_format": CHANNELS_FIRST}
_FILTER = _LAYOUT | {"mode": (1,), "offset_x": (0,), "offset_a": (0,)}
_FILTER |= dict.fromkeys(("kernel_size", "out_channel", "in_channel", "groups"), DERIVED)


def _spatial(setting: Any, rank: int) -> Shape:
    """A stride or a window may be one number, or have entries for the batch and the channels."""
    found = tuple(map(count, ints(setting)))
    if len(found) == rank + 2 and max(found[:2]) > 1:
        raise ModelError(f"the setting {found} reaches over samples or channels")
    return found * rank if len(found) == 1 else found[2:] if len(found) == rank + 2 else found


def _padding(pad_mode: Any, pad: Any, pad_list: Any = None) -> tuple[str, Any]:
    """`pad_list` is derived from the shape at the export, so it counts only for "pad"."""
    if _PAD_MODES[pad_mode] != "pad":
        return _PAD_MODES[pad_mode], 0
    amounts = tuple(map(count, ints(pad if pad_list is None else pad_list)))
    return "pad", amounts[0] if len(amounts) == 1 else amounts


@operator("Conv2D Conv3D", **_FILTER)
def _convolve(
    x: Tensor,
    weight: Tensor,
    *,
    pad_mode: Any = "valid",
    pad: Any = 0,
    pad_list: Any = None,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
    strides: Any = None,
    dilations: Any = None,
) -> Tensor:
    rank = weight.ndim - 2
    strides, dilations = _spatial(strides or stride, rank), _spatial(dilations or dilation, rank)
    mode, padding = _padding(pad_mode, pad, pad_list)
    return convolution("it", rank, x, weight, None, strides, mode, padding, dilations, group)


@operator("Conv1DExt Conv2DExt Conv3DExt")
def _convolve_with_bias(
    x: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    rank = weight.ndim - 2
    strides, amounts, dilations = (_spatial(each, rank) for each in (stride, padding, dilation))
    return convolution("it", rank, x, weight, bias, strides, "pad", amounts, dilations, groups)


@operator("Conv2DTranspose Conv2DBackpropInput", **_FILTER)
def _convolve_transposed(
    x: Tensor,
    weight: Tensor,
    shape: Any,
    *,
    pad_mode: Any = "valid",
    pad: Any = 0,
    pad_list: Any = None,
    stride: Any = 1,
    dilation: Any = 1,
    group: int = 1,
) -> Tensor:
    rank, size = weight.ndim - 2, ints(shape)[2:]
    strides, dilations = _spatial(stride, rank), _spatial(dilation, rank)
    mode, amounts = _padding(pad_mode, pad, pad_list)
    padding = read_padding("it", mode, amounts, rank)
    if mode == "same":
        padding = same_padding(size, spans_of(weight.shape[2:], dilations), strides)
    return _windows.convolve_transposed(
        x, weight, strides=strides, padding=padding, dilations=dilations, groups=group, size=size
    )


@operator("Conv3DTranspose", **_FILTER, input_size=DERIVED)
def _convolve_transposed_3d(
    x: Tensor,
    weight: Tensor,
    *,
    pad_mode: Any = "valid",
    output_padding: Any = 0,
    stride: Any = 1,
    dilation: Any = 1,
    pad: Any = 0,
    pad_list: Any = None,
    group: int = 1,
    strides: Any = None,
    dilations: Any = None,
) -> Tensor:
    stride, dilation = strides or stride, dilations or dilation
    strides, spans = _spatial(stride, 3), spans_of(weight.shape[2:], _spatial(dilation, 3))
    mode, amounts = _padding(pad_mode, pad, pad_list)
    pairs, extras = read_padding("it", mode, amounts, 3), _spatial(output_padding, 3)
    size = [
        length * step if mode == "same" else (length - 1) * step + span - sum(pair) + extra
        for length, step, span, pair, extra in zip(
            x.shape[2:], strides, spans, pairs, extras, strict=True
        )
    ]
    settings = {"pad_mode": mode, "pad": amounts, "stride": stride, "dilation": dilation}
    return _convolve_transposed(x, weight, (1, 1, *size), group=group, **settings)


def _pool(
    rank: int,
    window: Any,
    strides: Any,
    padding: tuple[str, Any],
    dilation: Any = 1,
    ceil_mode: Any = False,
) -> Pool:
    steps = _spatial(window if strides in (None, ()) else strides, rank)
    gaps = _spatial(dilation, rank)
    return read_pool("it", rank, _spatial(window, rank), steps, *padding, gaps, ceil_mode == 1)


def _plain_pool(reduce: Meaning) -> Meaning:
    def meaning(x: Tensor, kernel_size: Any = 1, strides: Any = 1, pad_mode: Any = "valid") -> Any:
        return reduce(_pool(2, kernel_size, strides, _padding(pad_mode, 0)), x)

    return meaning


operator("MaxPool", **_LAYOUT)(_plain_pool(maximum_pool))
operator("AvgPool", **_LAYOUT)(_plain_pool(average_pool))


@operator("MaxPool3D", **_LAYOUT)
def _max_pool_3d(
    x: Tensor,
    *,
    kernel_size: Any,
    strides: Any,
    pad_mode: Any,
    pad_list: Any = 0,
    ceil_mode: Any = False,
) -> Any:
    return maximum_pool(
        _pool(3, kernel_size, strides, _padding(pad_mode, pad_list), 1, ceil_mode), x
    )


@operator("AvgPool3D", **_LAYOUT)
def _average_pool_3d(
    x: Tensor,
    *,
    kernel_size: Any,
    strides: Any,
    pad_mode: Any,
    pad: Any = 0,
    pad_list: Any = None,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Tensor:
    pool = _pool(3, kernel_size, strides, _padding(pad_mode, pad, pad_list), 1, ceil_mode)
    if pool.is_same:  # Unlike AvgPool, it may count the padding that "same" adds.
        pool = pool._replace(is_same=False, padding=pool.settings(x.shape[2:])["padding"])
    return average_pool(pool, x, count_include_pad, divisor_override)


@operator("AvgPool2D")
def _padded_average_pool(
    x: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    pool = _pool(2, kernel_size, stride, ("pad", _spatial(padding, 2)), 1, ceil_mode)
    return average_pool(pool, x, count_include_pad, divisor_override)


@operator("MaxPoolWithArgmaxV2 MaxPoolWithIndices")
def _maxima_and_places(
    x: Tensor,
    kernel_size: Any,
    strides: Any = None,
    pads: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    argmax_type: Any = 4,
) -> tuple[Tensor, Tensor]:
    rank = x.ndim - 2
    pool = _pool(rank, kernel_size, strides, ("pad", _spatial(pads, rank)), dilation, ceil_mode)
    peaks, places = maximum_pool(pool, x, return_indices=True)
    named = {3: dtypes.INT32, 4: dtypes.INT64, "int32": dtypes.INT32, "int64": dtypes.INT64}
    return peaks, places.astype(dtype_of(named.get(argmax_type, argmax_type)))


@operator("MaxPool3DWithArgmax", data_format=CHANNELS_FIRST)
def _maxima_and_places_3d(
    x: Tensor,
    *,
    ksize: Any,
    strides: Any,
    pads: Any,
    dilation: Any,
    ceil_mode: bool,
    argmax_type: Any,
) -> tuple[Tensor, Tensor]:
    return _maxima_and_places(x, ksize, strides, pads, dilation, ceil_mode, argmax_type)


def _output_size(x: Tensor, size: Any, rank: int) -> Shape:
    """None or -1 keeps a length."""
    wanted = _spatial(
        [-1 if each is None else each for each in size] if isinstance(size, tuple) else size, rank
    )
    return tuple(
        old if new == -1 else count(new, MOST_PIECES)
        for old, new in zip(x.shape[-rank:], wanted, strict=True)
    )


def _adaptive_average(rank: int) -> Meaning:
    return lambda x, output_size: adaptive_pool(
        "it", rank, x, _output_size(x, output_size, rank), False
    )


def _adaptive_maximum(rank: int, dtype: Any) -> Meaning:
    def meaning(x: Tensor, output_size: Any) -> tuple[Tensor, Tensor]:
        size = _output_size(x, output_size, rank)
        peaks, places = adaptive_maximum_pool("it", rank, x, size, True)
        return peaks, places.astype(dtype)

    return meaning


@operator("Im2Col", padding_mode=("calculated",))
def _columns(
    x: Tensor, *, ksizes: Any, strides: Any = 1, dilations: Any = 1, pads: Any = 0
) -> Tensor:
    window, gaps, amounts, steps = (
        _spatial(each, 2) for each in (ksizes, dilations, pads, strides)
    )
    columns = ops.unfold(x, window, gaps, amounts, steps)
    return np.reshape(columns, (*x.shape[:2], window[0] * window[1], -1))


operators(
    {
        "AdaptiveAvgPool1D": _adaptive_average(1),
        "AdaptiveAvgPool2D AdaptiveAvgPool2DExt": _adaptive_average(2),
        "AdaptiveAvgPool3D AdaptiveAvgPool3DExt": _adaptive_average(3),
        "AdaptiveMaxPool2D": _adaptive_maximum(2, dtypes.INT64),
        "AdaptiveMaxPool3D": _adaptive_maximum(3, dtypes.INT32),
    }
)
