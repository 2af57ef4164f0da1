"""Linear quantisation, and the products of quantised tensors."""

import math

import ml_dtypes

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.importing.converters import Ints
from lamina.formats.importing.tracing import Narrow, held, numbers_if_constant
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import along, axis_of, converted, part, require, shaped
from lamina.formats.onnx.operators.windows import AutoPad, convolve, with_bias
from lamina.formats.onnx.tensors import element_dtype, stored_dtype
from lamina.ir import DType, dtypes

# float32 adds up this many products of two differences of bytes exactly.
_EXACT_FLOAT32_TERMS = 2**24 // 255**2


def _spread(setting: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point, for the whole tensor, each index of an axis, or each block."""
    if setting.size == 1:
        return shaped(setting, ())
    axis = axis_of(axis, x.ndim)
    length = x.shape[axis]
    if block_size:
        blocks = (*x.shape[:axis], -(-length // block_size), *x.shape[axis + 1 :])
        require(setting.shape == blocks, f"shape {setting.shape} is not the blocks' {blocks}")
        return part(np.repeat(setting, min(block_size, length), axis), axis, 0, length)
    require(setting.shape == (length,), f"shape {setting.shape} does not fit axis {axis}")
    return along(setting, axis, x.ndim)


def _unless_zero(zero: Tensor | Narrow | None) -> Tensor | None:
    known = None if zero is None else numbers_if_constant(held(zero))
    return None if zero is None or (known is not None and not known.any()) else held(zero)


def _centred(x: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    return converted(x, dtype) if zero is None else converted(x, dtype) - converted(zero, dtype)


def _rounded(x: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """To the nearest even, moved by the zero point, and held within the integer type's range."""
    require("int" in dtype.name, f"quantising to {dtype} is not supported")
    whole = converted(np.rint(x), dtypes.accumulator(x.dtype))
    whole = whole if zero is None else whole + converted(zero, whole.dtype)
    if dtype in dtypes.ALL:
        return converted(whole, dtype)  # A conversion saturates.
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return converted(np.clip(whole, int(limits.min), int(limits.max)), dtypes.INT8)


@operator("QuantizeLinear")
def _quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | Narrow | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: bool = True,
) -> Tensor | Narrow:
    dtype = dtypes.UINT8 if zero is None else zero.dtype
    if output_dtype:
        require(zero is None or dtype == stored_dtype(output_dtype), "its output types differ")
        dtype = stored_dtype(output_dtype)
    working = element_dtype(precision) if precision else scale.dtype
    ratio = converted(x, working) / converted(_spread(scale, x, axis, block_size), working)
    shift = _unless_zero(zero)
    result = _rounded(ratio, None if shift is None else _spread(shift, x, axis, block_size), dtype)
    return result if dtype in dtypes.ALL else Narrow(result, dtype)


@operator("DequantizeLinear")
def _dequantize(
    x: Tensor | Narrow,
    scale: Tensor | Narrow,
    zero: Tensor | Narrow | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    codes, factor, shift = held(x), held(scale), _unless_zero(zero)
    shift = None if shift is None else _spread(shift, codes, axis, block_size)
    result = _centred(codes, shift, dtypes.FLOAT32) * _spread(factor, codes, axis, block_size)
    return converted(result, element_dtype(output_dtype) if output_dtype else factor.dtype)


def _per_row(setting: Tensor) -> Tensor:
    return setting[:, None] if setting.ndim == 1 and setting.size > 1 else _per_column(setting)


def _per_column(setting: Tensor) -> Tensor:
    return shaped(setting, ()) if setting.size == 1 else setting


@operator("MatMulInteger")
def _matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    a_zero, b_zero = _unless_zero(a_zero), _unless_zero(b_zero)
    left = _centred(a, None if a_zero is None else _per_row(a_zero), dtypes.INT32)
    return left @ _centred(b, None if b_zero is None else _per_column(b_zero), dtypes.INT32)


@operator("QLinearMatMul")
def _q_linear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    total = converted(_matmul_integer(a, b, a_zero, b_zero), dtypes.FLOAT32)
    factor = _per_row(a_scale) * _per_column(b_scale) / _per_row(scale)
    return _rounded(total * factor, _per_row(zero), zero.dtype)


@operator("ConvInteger")
def _conv_integer(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
) -> Tensor:
    is_short = math.prod(weight.shape[1:]) <= _EXACT_FLOAT32_TERMS
    exact = dtypes.FLOAT32 if is_short else dtypes.FLOAT64
    total = convolve(
        _centred(x, None if x_zero is None else shaped(x_zero, ()), exact),
        _centred(weight, None if weight_zero is None else _spread(weight_zero, weight, 0), exact),
        auto_pad=auto_pad,
        group=group,
        kernel_shape=kernel_shape,
        strides=strides,
        pads=pads,
        dilations=dilations,
    )
    return converted(total, dtypes.INT32)


@operator("QLinearConv")
def _q_linear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    dilations: Ints = (),
) -> Tensor:
    lists = {"kernel_shape": kernel_shape, "strides": strides, "pads": pads, "dilations": dilations}
    total = _conv_integer(x, weight, x_zero, weight_zero, auto_pad=auto_pad, group=group, **lists)
    total = converted(with_bias(total, bias), dtypes.FLOAT32)
    factor = shaped(x_scale, ()) * _spread(weight_scale, total, 1) / shaped(scale, ())
    return _rounded(total * factor, shaped(zero, ()), zero.dtype)
