"""Recognises normalisation, means, products with their bias, and padding."""

import math
from collections.abc import Iterator

import numpy as np

from lamina import primitives
from lamina.compiler.simplify.emitter import constant_of, made_by
from lamina.formats.patterns.records import (
    AveragePool,
    BatchNormalization,
    Convolution,
    Dense,
    LayerNormalization,
    Pad,
    ReduceMean,
)
from lamina.formats.patterns.terms import (
    averaged,
    both_orders,
    channel_vector,
    dividend_of,
    divides_by,
    is_product,
    operands_of,
    product_of,
    summed_for_mean,
    unreshaped,
    with_number,
)
from lamina.ir import Op, Value
from lamina.primitives.windows import Geometry


def _with_bias(op: Op) -> Iterator[tuple[Value, Value | None]]:
    """Each way to read the op's result as a term plus a bias, or as a term alone."""
    if op.primitive is not primitives.add:
        yield op.result, None
    for term, bias in both_orders(op.result, primitives.add):
        if term.shape == op.result.shape:
            yield term, bias


def _standardised(value: Value) -> Iterator[tuple[Value, Value | None, Value, float]]:
    """Each way to read the value as a * gain / sqrt(variance + epsilon). Gain may be None."""
    product = product_of(value)
    if product.coefficient != 1 or len(product.below) != 1 or len(product.above) not in (1, 2):
        return
    root = operands_of(product.below[0], primitives.sqrt)
    if not root or not (spread := with_number(root[0], primitives.add)):
        return
    first, second = [*product.above, None][:2]
    for deviation, gain in ((first, second), (second, first)):
        if deviation is not None:
            yield deviation, gain, *spread


def layer_normalization(op: Op) -> LayerNormalization | None:
    """(x - mean) / sqrt(variance + epsilon) over the last axes, then any scale and bias."""
    for term, bias in _with_bias(op):
        for deviation, gain, variance, epsilon in _standardised(term):
            pair, squares = operands_of(deviation, primitives.subtract), averaged(variance)
            if not pair or squares is None or not squares[1]:
                continue
            (x, mean), axes = pair, squares[1]
            is_centred = averaged(mean) == (x, axes)
            is_last = axes == tuple(range(axes[0], len(x.shape)))
            fits = all(each.shape == x.shape[axes[0] :] for each in (gain, bias) if each)
            if is_centred and is_last and fits and is_product(squares[0], 1, deviation, deviation):
                return LayerNormalization(op, x, axes[0], epsilon, gain, bias)
    return None


def _batch_record(
    op: Op, x: Value, epsilon: float, *parts: Value | None
) -> Iterator[BatchNormalization]:
    """`parts` are the mean, variance, scale and bias, as they broadcast against x."""
    vectors = [part and channel_vector(part, x) for part in parts]
    mean, variance, gain, bias = vectors
    if mean and variance and vectors.count(None) == parts.count(None):
        yield BatchNormalization(op, x, mean, variance, epsilon, gain, bias)


def _batch_forms(op: Op) -> Iterator[BatchNormalization]:
    for term, bias in _with_bias(op):
        for deviation, gain, variance, epsilon in _standardised(term):
            if pair := operands_of(deviation, primitives.subtract):
                yield from _batch_record(op, pair[0], epsilon, pair[1], variance, gain, bias)
        # The layer's own form is x * scale + (-mean * scale + bias).
        if bias is None or bias.op is None or len(bias.op.results) > 1:
            continue
        for x, scale in both_orders(term, primitives.multiply):
            yield from _folded_forms(op, x, scale, bias.op)


def _folded_forms(op: Op, x: Value, scale: Value, offset: Op) -> Iterator[BatchNormalization]:
    product = product_of(scale)
    if product.coefficient != 1 or len(product.below) != 1 or len(product.above) > 1:
        return
    root = operands_of(product.below[0], primitives.sqrt)
    if not root or not (spread := with_number(root[0], primitives.add)):
        return
    gain = product.above[0] if product.above else None
    for term, bias in _with_bias(offset):
        for negated, factor in both_orders(term, primitives.multiply):
            if factor is scale and (mean := operands_of(negated, primitives.negative)):
                yield from _batch_record(op, x, spread[1], mean[0], spread[0], gain, bias)


def batch_normalization(op: Op) -> BatchNormalization | None:
    """The textbook formula, or the layer's."""
    return next(_batch_forms(op), None)


def reduce_mean(op: Op) -> ReduceMean | None:
    """A sum over its count."""
    total = summed_for_mean(op.result)
    if total is None or total.result.shape != op.result.shape:
        return None
    return ReduceMean(op, total.operands[0], total.attrs["axes"], total.attrs["keepdims"])


def average_pool(op: Op) -> AveragePool | None:
    """Sums of windows, over the window's size or over the number of elements that each meets."""
    dividend = dividend_of(op.result)
    sums = made_by(dividend or op.operands[0], primitives.sum_pool)
    if sums is None or sums.result.shape != op.result.shape:
        return None
    (x,), geometry = sums.operands, Geometry(**sums.attrs)
    if dividend and divides_by(op.result, math.prod(geometry.window)):
        return AveragePool(op, x, geometry, counts_padding=True)
    counts = constant_of(op.operands[1])
    if op.primitive is not primitives.divide or counts is None:
        return None
    met = primitives.sum_pool.evaluate(np.ones((1, 1, *x.shape[2:]), x.dtype), **sums.attrs)
    is_mean = (counts == met).all() and met.all()
    return AveragePool(op, x, geometry, counts_padding=False) if is_mean else None


def convolution(op: Op) -> Convolution | None:
    """Every convolution, with its bias if it has one."""
    for term, bias in _with_bias(op):
        inner = made_by(term, primitives.conv) or made_by(term, primitives.conv_transpose)
        vector = bias and channel_vector(bias, term)
        if inner and (vector or bias is None):
            x, weight = inner.operands
            is_transposed = inner.primitive is primitives.conv_transpose
            return Convolution(op, x, weight, vector, inner.attrs, is_transposed)
    return None


def _untransposed(matrix: Value) -> tuple[Value, bool]:
    """The simplifier makes a reshape of a transpose that moves nothing."""
    source = (operands_of(matrix, primitives.transpose) or (unreshaped(matrix),))[0]
    is_turned = made_by(matrix, primitives.transpose) is not None or 1 in matrix.shape
    fits = len(matrix.shape) == 2 and source is not matrix and source.shape == matrix.shape[::-1]
    return (source, True) if is_turned and fits else (matrix, False)


def dense(op: Op) -> Dense | None:
    """Every product with a matrix, with its bias and transposes if it has any."""
    for term, bias in _with_bias(op):
        pair = operands_of(term, primitives.matmul)
        if pair and len(pair[1].shape) == 2 and (bias is None or bias.shape == term.shape[-1:]):
            (x, transposes_x), (weight, transposes_weight) = map(_untransposed, pair)
            return Dense(op, x, weight, bias, transposes_x, transposes_weight)
    return None


def pad(op: Op) -> Pad | None:
    """A tensor written into a larger one that repeats a single number."""
    ground, x = op.operands
    fill = operands_of(ground, primitives.broadcast)
    if not fill or fill[0].shape or set(op.attrs["steps"]) != {1}:
        return None
    sizes = zip(op.attrs["starts"], x.shape, ground.shape, strict=True)
    widths = tuple((start, whole - start - size) for start, size, whole in sizes)
    return Pad(op, x, widths, fill[0])
