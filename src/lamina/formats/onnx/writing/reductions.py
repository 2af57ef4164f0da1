"""Writes reductions, running reductions, products and sorting."""

import math

from lamina import primitives as p
from lamina.formats.onnx.writing.draft import Wire
from lamina.formats.onnx.writing.elementwise import Rule
from lamina.formats.onnx.writing.integers import as_ordered, from_ordered
from lamina.formats.onnx.writing.kernels import kernel_dtype
from lamina.formats.onnx.writing.maths import is_nan
from lamina.ir import Op, Primitive, Shape, TensorType, dtypes


def _reduced(op: Op, x: Wire, op_type: str) -> Wire:
    # The axes are int64 even where the data is converted from that.
    wide = x.cast(kernel_dtype(op_type, x.dtype))
    axes = x.draft.integers(op.attrs["axes"])
    return wide.then(op_type, axes, keepdims=int(op.attrs["keepdims"])).cast(x.dtype)


def _extreme(op_type: str) -> Rule:
    def write(op: Op, x: Wire) -> Wire:
        found = from_ordered(_reduced(op, as_ordered(x), op_type), x.dtype)
        if x.dtype not in dtypes.FLOATS:
            return found
        return _reduced(op, is_nan(x), "ReduceMax").choose(math.nan, found)

    return write


def _position(op_type: str) -> Rule:
    def write(op: Op, x: Wire) -> Wire:
        axis = op.attrs["axis"]
        found = as_ordered(x).then(op_type, axis=axis, keepdims=0)
        if x.dtype not in dtypes.FLOATS:
            return found
        nans = is_nan(x).cast(dtypes.INT32)
        has_nan = nans.then("ReduceMax", x.draft.integers([axis]), keepdims=0) > 0
        return has_nan.choose(nans.then("ArgMax", axis=axis, keepdims=0), found)

    return write


def _running_product(x: Wire, shape: Shape, axis: int) -> Wire:
    """A Scan: CumProd is too new an operator."""
    draft, dtype = x.draft, kernel_dtype("Mul", x.dtype)
    rows = [TensorType((*shape[:axis], *shape[axis + 1 :]), dtype)] * 2
    attrs = {
        "body": draft.graph(rows, rows, lambda product, row: [product * row] * 2),
        "num_scan_inputs": 1,
        "scan_input_axes": [axis],
        "scan_output_axes": [axis],
    }
    ones = draft.constant(1, dtype).expand(rows[0].shape)
    return draft.node("Scan", [ones, x.cast(dtype)], [dtype] * 2, attrs)[1].cast(x.dtype)


def _sum(op: Op, x: Wire) -> Wire:
    if x.dtype not in dtypes.INTEGERS:
        return _reduced(op, x, "ReduceSum")
    # ONNX Runtime's ReduceSum adds integers up as float64, and saturates.
    for axis in op.attrs["axes"]:
        x = x.then("CumSum", x.draft.integers(axis)).between(axis, -1, 2**63 - 1)
    return x.reshape(op.result.shape)


def _product(op: Op, x: Wire) -> Wire:
    if x.dtype not in dtypes.INTEGERS:
        return _reduced(op, x, "ReduceProd")
    shape = list(op.operands[0].shape)
    for axis in op.attrs["axes"]:
        x = _running_product(x, tuple(shape), axis).between(axis, -1, 2**63 - 1)
        shape[axis] = 1
    return x.reshape(op.result.shape)


def _argsort(op: Op, x: Wire) -> Wire:
    """TopK keeps ties in order. NaN counts as infinity, and a second sort puts it last."""

    def order(keys: Wire) -> Wire:
        wide = keys.cast(kernel_dtype("TopK", keys.dtype))
        inputs = [wide, x.draft.integers(op.result.shape[-1:])]
        return x.draft.node("TopK", inputs, [wide.dtype, dtypes.INT64], {"largest": 0})[1]

    if x.dtype not in dtypes.FLOATS:
        return order(as_ordered(x))
    nans = is_nan(x)
    first = order(nans.choose(math.inf, x))
    return first.then("GatherElements", order(nans.then("GatherElements", first, axis=-1)), axis=-1)


RULES: dict[Primitive, Rule] = {
    p.reduce_sum: _sum,
    p.reduce_prod: _product,
    p.reduce_max: _extreme("ReduceMax"),
    p.reduce_min: _extreme("ReduceMin"),
    p.argmax: _position("ArgMax"),
    p.argmin: _position("ArgMin"),
    p.cumsum: lambda op, x: x.then("CumSum", x.draft.integers(op.attrs["axis"])),
    p.cumprod: lambda op, x: _running_product(x, op.result.shape, op.attrs["axis"]),
    p.matmul: lambda op, a, b: a.then("MatMul", b),
    p.argsort: _argsort,
    p.det: lambda op, a: a.then("Det"),
}
