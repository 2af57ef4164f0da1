"""Convolution, pooling and the layers that MindSpore has an operator for."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lamina import primitives as p
from lamina.formats import patterns
from lamina.formats.mindir.writing.draft import Wire
from lamina.formats.mindir.writing.elementwise import Rule, widened
from lamina.formats.mindir.writing.movement import padded, sliced
from lamina.formats.mindir.writing.reductions import product
from lamina.ir import Family, Op, Primitive, Shape, TensorType, Value, dtypes
from lamina.ops._convolution import same_padding
from lamina.primitives.windows import Geometry

_SAME, _VALID, _NCHW, _NCDHW = 1, 2, 0, 14
_Wires = Callable[[Value], Wire]


def _is_single(value: Value) -> bool:
    """The kernels of layers are for float32, in which the half types are computed too."""
    return value.dtype in dtypes.FLOATS and value.dtype.itemsize <= 4


def _can_convolve(x: Value, attrs: Mapping[str, Any]) -> bool:
    rank = x.type.ndim - 2
    is_plain = attrs["groups"] == 1 and max(attrs["dilations"]) == 1
    return _is_single(x) and (rank < 3 or (rank == 3 and is_plain))


def _can_pool(x: Value, dilations: Shape) -> bool:
    return _is_single(x) and len(dilations) <= 2 and max(dilations) == 1


def has_operator(op: Op) -> bool:
    """Whether an op goes out as it is. Other window ops are taken apart first."""
    if op.primitive in (p.conv, p.conv_transpose):
        return _can_convolve(op.operands[0], op.attrs)
    if op.primitive in (p.max_pool, p.sum_pool):
        return _can_pool(op.operands[0], op.attrs["dilations"])
    return op.primitive.family is not Family.WINDOW


def _planar(shape: Shape) -> Shape:
    """A sequence as an image of one row."""
    return (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape


def _per_axis(setting: Shape) -> Shape:
    return (1, *setting) if len(setting) == 1 else setting


def _convolve(
    x: Wire, weight: Wire, attrs: Mapping[str, Any], shape: Shape, is_transposed: bool
) -> Wire:
    x, weight = (widened(each).reshape(_planar(each.shape)) for each in (x, weight))
    strides, dilations = _per_axis(attrs["strides"]), _per_axis(attrs["dilations"])
    pads = (0, 0) * (len(shape) == 3) + tuple(n for pair in attrs["padding"] for n in pair)
    settings = {
        "kernel_size": weight.shape[2:],
        "out_channel": weight.shape[0],
        "mode": 1,
        "pad_mode": "pad",
        "pad": pads,
        "pad_list": pads,
        "group": attrs["groups"],
        "groups": attrs["groups"],
    }
    if len(shape) == 5:
        settings |= {"stride": strides, "dilation": dilations, "format": "NCDHW", "offset_x": 0}
        settings |= {"strides": (1, 1, *strides), "dilations": (1, 1, *dilations)}
        if is_transposed:
            return _convolve_transposed_3d(x, weight, settings, shape)
        return x.then("Conv3D", weight, shape=shape, **settings)
    settings |= {"stride": (1, 1, *strides), "dilation": (1, 1, *dilations), "format": "NCHW"}
    if is_transposed:
        return x.then(
            "Conv2DTranspose", weight, _planar(shape), shape=_planar(shape), **settings
        ).reshape(shape)
    return x.then("Conv2D", weight, shape=_planar(shape), **settings).reshape(shape)


def _convolve_transposed_3d(x: Wire, weight: Wire, settings: dict[str, Any], shape: Shape) -> Wire:
    """It takes no shape for its result, so all that it can give is cut or padded to that."""
    axes = zip(x.shape[2:], settings["stride"], weight.shape[2:], strict=True)
    whole = (*shape[:2], *((length - 1) * stride + taps for length, stride, taps in axes))
    starts = (0, 0, *settings["pad"][::2])
    settings = settings | {"pad": (0,) * 6, "pad_list": (0,) * 6, "output_padding": (0,) * 5}
    settings |= {"in_channel": weight.shape[0], "out_channel": weight.shape[1]}
    y = x.then("Conv3DTranspose", weight, shape=whole, **settings)
    widths = [
        (0, max(start + n - has, 0)) for start, n, has in zip(starts, shape, whole, strict=True)
    ]
    return sliced(padded(y, widths, x.like(0)), starts, shape, (1,) * 5)


def _is_same(size: Shape, geometry: Geometry) -> bool:
    return geometry.padding == same_padding(size, geometry.window, geometry.strides)


def _pool(x: Wire, geometry: Geometry, shape: Shape, fill: float | None) -> Wire:
    """The maximum if `fill` is below zero, and else the mean. With None, padding is "same"."""
    x = widened(x)
    if fill is not None and any(map(any, geometry.padding)):
        x = padded(x, [(0, 0), (0, 0), *geometry.padding], x.like(fill))
    x, window, strides = (
        x.reshape(_planar(x.shape)),
        _per_axis(geometry.window),
        _per_axis(geometry.strides),
    )
    if fill is None or fill == 0:
        mode = _SAME if fill is None else _VALID
        return x.then("AvgPool", window, strides, mode, _NCHW, shape=_planar(shape)).reshape(shape)
    settings = {"kernel_size": (1, 1, *window), "strides": (1, 1, *strides), "format": "NCHW"}
    return x.then("MaxPool", shape=_planar(shape), pad_mode="VALID", **settings).reshape(shape)


def _pooling(op: Op, x: Wire) -> Wire:
    geometry, shape = Geometry(**op.attrs), op.result.shape
    if op.primitive is p.max_pool:
        return _pool(x, geometry, shape, -math.inf).cast(x.dtype)
    return (_pool(x, geometry, shape, 0) * math.prod(geometry.window)).cast(x.dtype)


def _convolution(op: Op, x: Wire, weight: Wire) -> Wire:
    is_transposed = op.primitive is p.conv_transpose
    return _convolve(x, weight, op.attrs, op.result.shape, is_transposed).cast(x.dtype)


RULES: dict[Primitive, Rule] = {
    p.conv: _convolution,
    p.conv_transpose: _convolution,
    p.max_pool: _pooling,
    p.sum_pool: _pooling,
}


def accepts(layer: patterns.Pattern) -> bool:
    """Whether a layer goes out as MindSpore's operator for it, and not as its ops."""
    x = layer.x
    match layer:
        case patterns.Convolution():
            return _can_convolve(x, layer.attrs)
        case patterns.AveragePool(geometry=geometry):
            is_plain = layer.counts_padding or not any(map(any, geometry.padding))
            return _can_pool(x, geometry.dilations) and (
                is_plain or _is_same(x.shape[2:], geometry)
            )
        case patterns.Pad():
            return x.dtype != dtypes.BFLOAT16
        case patterns.Gelu():
            return layer.is_tanh and _is_single(x)
        case patterns.Dense() | patterns.Relu() | patterns.ReduceMean():
            return x.type.ndim > 0
        case patterns.Clip() | patterns.LeakyRelu():
            return False
    return _is_single(x)


def write_layer(layer: patterns.Pattern, wires: _Wires) -> Wire:
    """The result of a layer that `accepts` took."""
    if isinstance(layer, patterns.Pad):
        return padded(wires(layer.x), layer.widths, wires(layer.fill))
    return _layer(layer, lambda value: widened(wires(value))).cast(layer.result.dtype)


def _layer(layer: patterns.Pattern, wires: _Wires) -> Wire:
    x, shape = wires(layer.x), layer.result.shape

    def affine(scale: Value | None, bias: Value | None, size: Shape) -> list[Wire]:
        given = ((scale, 1), (bias, 0))
        return [
            wires(each) if each else x.draft.constant(np.full(size, fill, x.dtype))
            for each, fill in given
        ]

    match layer:
        case patterns.Convolution():
            y = _convolve(
                x, wires(layer.weight), layer.attrs, _unshaped(layer), layer.is_transposed
            )
            layout = _NCDHW if len(y.shape) == 5 else _NCHW
            return (y.then("BiasAdd", wires(layer.bias), layout) if layer.bias else y).reshape(
                shape
            )
        case patterns.Dense():
            y = product(x, wires(layer.weight), layer.transposes_x, layer.transposes_weight)
            return (y + wires(layer.bias) if layer.bias else y).reshape(shape)
        case patterns.AveragePool(geometry=geometry):
            is_plain = layer.counts_padding or not any(map(any, geometry.padding))
            size = (*x.shape[:2], *geometry.positions("pooling", x.shape[2:]))
            return _pool(x, geometry, size, 0 if is_plain else None).reshape(shape)
        case patterns.BatchNormalization():
            image = x.reshape(
                x.shape if len(x.shape) in (2, 4) else (*x.shape[:2], math.prod(x.shape[2:]), 1)
            )
            vectors = [
                *affine(layer.scale, layer.bias, x.shape[1:2]),
                wires(layer.mean),
                wires(layer.variance),
            ]
            results = image.then("BatchNorm", *vectors, False, layer.epsilon, 0.1, _NCHW)
            return results.item(0, TensorType(image.shape, x.dtype)).reshape(shape)
        case patterns.LayerNormalization(axis=axis):
            results = x.then(
                "LayerNorm",
                *affine(layer.scale, layer.bias, x.shape[axis:]),
                axis,
                axis,
                layer.epsilon,
            )
            return results.item(0, TensorType(shape, x.dtype))
        case patterns.Softmax():
            return x.then("Softmax", (layer.axis,))
        case patterns.LogSoftmax():
            return x.then("LogSoftmax", layer.axis)
        case patterns.ReduceMean():
            kept = [1 if at in layer.axes else n for at, n in enumerate(x.shape)]
            if shape == tuple(n for at, n in enumerate(x.shape) if at not in layer.axes):
                return x.then("ReduceMean", layer.axes, False, shape=shape)
            return x.then("ReduceMean", layer.axes, True, shape=tuple(kept)).reshape(shape)
    return x.then("GeLU" if isinstance(layer, patterns.Gelu) else "ReLU")


def _unshaped(layer: patterns.Convolution) -> Shape:
    """The shape of the convolution itself, which a reshape may follow."""
    primitive = p.conv_transpose if layer.is_transposed else p.conv
    type: TensorType = primitive.infer(layer.x.type, layer.weight.type, **layer.attrs)
    return type.shape
