"""Reductions, products, sorting and linear algebra."""

import math

import numpy as np

from lamina import primitives as p
from lamina.formats.mindir.writing.draft import TYPE_ID_OF, Wire
from lamina.formats.mindir.writing.elementwise import Rule, widened
from lamina.ir import Op, Primitive, TensorType, dtypes


def _reduction(kind: str, *further: bool) -> Rule:
    def rule(op: Op, x: Wire) -> Wire:
        axes, shape = op.attrs["axes"], op.result.shape
        if not axes:  # To MindSpore, no axes are all of them.
            return x
        reduced = widened(x).then(kind, axes, op.attrs["keepdims"], *further, shape=shape)
        return reduced.cast(op.result.dtype)

    return rule


def _position(kind: str) -> Rule:
    def rule(op: Op, x: Wire) -> Wire:
        inputs = [widened(x), op.attrs["axis"], TYPE_ID_OF[dtypes.INT64]]
        return x.draft.node(kind, inputs, op.result.type)

    return rule


def _running(kind: str) -> Rule:
    return lambda op, x: widened(x).then(kind, op.attrs["axis"], False, False).cast(x.dtype)


def product(a: Wire, b: Wire, transposes_a: bool = False, transposes_b: bool = False) -> Wire:
    """Stacks of matrices times one matrix are one product."""
    columns = b.shape[-2 if transposes_b else -1]
    if len(b.shape) == 2:
        rows = a.shape[1:] if transposes_a else a.shape[:-1]
        matrix = a if len(a.shape) == 2 else a.reshape((math.prod(rows), a.shape[-1]))
        shape = (math.prod(rows), columns)
        result = matrix.then("MatMul", b, transposes_a, transposes_b, shape=shape)
        return result.reshape((*rows, columns))
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (each.broadcast((*batch, *each.shape[-2:])) for each in (a, b))
    return a.then("BatchMatMul", b, False, False, shape=(*batch, a.shape[-2], columns))


def _argsort(op: Op, x: Wire) -> Wire:
    both = widened(x).then("Sort", axis=len(x.shape) - 1, descending=False)
    return both.item(1, TensorType(x.shape, dtypes.INT32)).cast(dtypes.INT64)


RULES: dict[Primitive, Rule] = {
    p.argmax: _position("Argmax"),
    p.argmin: _position("Argmin"),
    p.argsort: _argsort,
    p.cholesky: lambda op, x: x.then("Cholesky", False),
    p.cumprod: _running("CumProd"),
    p.cumsum: _running("CumSum"),
    p.det: lambda op, x: x.then("MatrixDeterminant", shape=op.result.shape),
    p.matmul: lambda op, a, b: product(widened(a), widened(b)).cast(op.result.dtype),
    p.reduce_max: _reduction("ReduceMax"),
    p.reduce_min: _reduction("ReduceMin"),
    p.reduce_prod: _reduction("ReduceProd"),
    p.reduce_sum: _reduction("ReduceSum", False),
    p.solve: lambda op, a, b: a.then("MatrixSolve", b, shape=op.result.shape, adjoint=False),
}
