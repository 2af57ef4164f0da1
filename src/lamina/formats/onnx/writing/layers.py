"""Writes convolution, pooling and the recognised layers as ONNX's own operators."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from lamina import primitives as p
from lamina.formats import patterns
from lamina.formats.onnx.writing.draft import Wire
from lamina.formats.onnx.writing.elementwise import Rule
from lamina.formats.onnx.writing.maths import is_nan
from lamina.formats.patterns import Pattern
from lamina.ir import Op, Primitive, Shape, Value, dtypes
from lamina.primitives.windows import Padding, reach

_IN_FLOAT64 = (
    *(patterns.Softmax, patterns.LogSoftmax, patterns.Relu, patterns.Clip),
    *(patterns.ReduceMean, patterns.Dense),
)
_Wires = Callable[[Value], Wire]


def _pads(padding: Padding) -> list[int]:
    return [pair[side] for side in (0, 1) for pair in padding]


def _moves(attrs: Mapping[str, Any], window: Shape) -> dict[str, Any]:
    moves = {name: attrs[name] for name in ("strides", "dilations")}
    return {**moves, "pads": _pads(attrs["padding"]), "kernel_shape": window}


def _is_poolable(attrs: Mapping[str, Any]) -> bool:
    """ONNX Runtime wants less padding than the window has taps."""
    return all(max(pair) < n for pair, n in zip(attrs["padding"], attrs["window"], strict=True))


def has_operator(op: Op) -> bool:
    """Whether a convolution or pooling op can be written without taking it apart."""
    is_float = dtypes.accumulator(op.result.dtype) == dtypes.FLOAT32
    if op.primitive not in RULES or not is_float or any(0 in x.shape for x in op.operands):
        return False
    if op.primitive is p.conv_weight:
        return bool(op.attrs["groups"] == 1)
    return op.primitive is not p.max_pool or _is_poolable(op.attrs)


def accepts(layer: Pattern) -> bool:
    """Whether a layer has an operator that runs in its dtype."""
    if isinstance(layer, patterns.Pad):
        return True
    if layer.result.dtype == dtypes.FLOAT64:
        return isinstance(layer, _IN_FLOAT64)
    if isinstance(layer, patterns.AveragePool):
        return _is_poolable(layer.geometry._asdict())
    return 0 not in layer.x.shape


def _transposed(
    y: Wire, others: list[Wire], positions: Shape, window: Shape, attrs: Mapping[str, Any]
) -> Wire:
    axes = zip(
        attrs["size"], attrs["padding"], positions, attrs["strides"], window, attrs["dilations"],
        strict=True,
    )  # fmt: skip
    unreached = [
        size + sum(pair) - (count - 1) * stride - reach(taps, dilation)
        for size, pair, count, stride, taps, dilation in axes
    ]
    moves = _moves(attrs, window)
    return y.then(
        "ConvTranspose", *others, group=attrs["groups"], output_padding=unreached, **moves
    )


def _convolution(layer: patterns.Convolution, wire: _Wires) -> Wire:
    x, window, attrs = wire(layer.x), layer.weight.shape[2:], layer.attrs
    others = [wire(each) for each in (layer.weight, layer.bias) if each]
    if layer.is_transposed:
        return _transposed(x, others, layer.x.shape[2:], window, attrs)
    return x.then("Conv", *others, group=attrs["groups"], **_moves(attrs, window))


def _conv_weight(op: Op, x: Wire, y: Wire) -> Wire:
    """A convolution of x with y, in which the batch takes the part of the channels."""
    order = [1, 0, *range(2, len(op.result.shape))]
    found = x.then("Transpose", perm=order).then(
        "Conv",
        y.then("Transpose", perm=order),
        strides=op.attrs["dilations"],
        dilations=op.attrs["strides"],
        pads=_pads(op.attrs["padding"]),
    )
    corners = map(x.draft.integers, ([0] * len(order), op.result.shape))
    return found.then("Transpose", perm=order).then("Slice", *corners)


def _ones(op: Op, x: Wire) -> Wire:
    """Filters that add up each channel's window."""
    return x.draft.constant(1, x.dtype).expand([op.result.shape[1], 1, *op.attrs["window"]])


def _sum_pool(op: Op, x: Wire) -> Wire:
    moves = _moves(op.attrs, op.attrs["window"])
    return x.then("Conv", _ones(op, x), group=op.result.shape[1], **moves)


def _sum_unpool(op: Op, y: Wire) -> Wire:
    attrs = {**op.attrs, "groups": op.result.shape[1]}
    return _transposed(y, [_ones(op, y)], op.operands[0].shape[2:], attrs["window"], attrs)


def _max_pool(op: Op, x: Wire) -> Wire:
    """MaxPool passes over NaN, so a second one finds the windows that have any."""
    moves = _moves(op.attrs, op.attrs["window"])
    has_nan = is_nan(x).cast(dtypes.FLOAT32).then("MaxPool", **moves) > 0
    return has_nan.choose(math.nan, x.then("MaxPool", **moves))


RULES: dict[Primitive, Rule] = {
    p.conv_weight: _conv_weight,
    p.sum_pool: _sum_pool,
    p.sum_unpool: _sum_unpool,
    p.max_pool: _max_pool,
}


def _dense(layer: patterns.Dense, wire: _Wires) -> Wire:
    x, weight = wire(layer.x), wire(layer.weight)
    bias = [wire(layer.bias)] if layer.bias else []
    if len(layer.x.shape) == 2 and (bias or layer.transposes_x or layer.transposes_weight):
        turns = {"transA": int(layer.transposes_x), "transB": int(layer.transposes_weight)}
        return x.then("Gemm", weight, *bias, **turns)
    matrix = weight.then("Transpose", perm=[1, 0]) if layer.transposes_weight else weight
    product = x.then("MatMul", matrix)
    return product + bias[0] if bias else product


def _normalization(
    layer: patterns.LayerNormalization | patterns.BatchNormalization, wire: _Wires
) -> Wire:
    x = wire(layer.x)
    shape = (
        layer.x.shape[layer.axis :]
        if isinstance(layer, patterns.LayerNormalization)
        else layer.mean.shape
    )
    scale, bias = (
        wire(given) if given else x.draft.constant(neutral, x.dtype).expand(shape)
        for given, neutral in ((layer.scale, 1), (layer.bias, 0))
    )
    if isinstance(layer, patterns.LayerNormalization):
        return x.then("LayerNormalization", scale, bias, axis=layer.axis, epsilon=layer.epsilon)
    statistics = wire(layer.mean), wire(layer.variance)
    return x.then("BatchNormalization", scale, bias, *statistics, epsilon=layer.epsilon)


def write_layer(layer: Pattern, wire: _Wires) -> Wire:
    """The result of a layer that `accepts` took."""
    x = wire(layer.x)
    match layer:
        case patterns.Softmax(axis=axis) | patterns.LogSoftmax(axis=axis):
            return x.then(type(layer).__name__, axis=axis)
        case patterns.LayerNormalization() | patterns.BatchNormalization():
            return _normalization(layer, wire)
        case patterns.LeakyRelu():
            return x.then("LeakyRelu", alpha=layer.alpha)
        case patterns.Clip():
            return x.then("Clip", layer.low, layer.high)
        case patterns.Gelu():
            return x.then("Gelu", approximate="tanh" if layer.is_tanh else "none")
        case patterns.ReduceMean():
            return x.then("ReduceMean", x.draft.integers(layer.axes), keepdims=int(layer.keepdims))
        case patterns.AveragePool():
            moves = _moves(layer.geometry._asdict(), layer.geometry.window)
            return x.then("AveragePool", count_include_pad=int(layer.counts_padding), **moves)
        case patterns.Convolution():
            return _convolution(layer, wire)
        case patterns.Dense():
            return _dense(layer, wire)
        case patterns.Pad():
            return x.then("Pad", x.draft.integers(_pads(layer.widths)), wire(layer.fill))
    return x.then("Relu")
