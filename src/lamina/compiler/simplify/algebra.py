"""Arithmetic identities. Each holds for NaN and infinities too, and none changes a rounding."""

import math

from lamina import primitives
from lamina.compiler.simplify.emitter import Emitter, made_by, number_of
from lamina.ir import Op, Value, dtypes


def sink_broadcasts(emitter: Emitter, op: Op) -> Value | None:
    """Compute on the small operands, and broadcast the result if that is still needed."""
    sources = [made_by(operand, primitives.broadcast) for operand in op.operands]
    if not any(sources):
        return None
    pairs = zip(sources, op.operands, strict=True)
    small = [source.operands[0] if source else operand for source, operand in pairs]
    return emitter.broadcast(emitter.emit(op.primitive, *small, **op.attrs), op.result.shape)


def apply_identities(emitter: Emitter, op: Op) -> Value | None:
    """Remove elementwise ops that do nothing, and replace costly ones by cheap equals."""
    same = _unchanged_operand(op)
    if same is not None:
        return emitter.broadcast(same, op.result.shape)
    if op.result.dtype not in dtypes.FLOATS or len(op.operands) != 2:
        return None
    left, right = (number_of(operand) for operand in op.operands)
    if op.primitive is primitives.scale and (left or (right is not None and math.isfinite(right))):
        return emitter.emit(primitives.multiply, *op.operands)
    if op.primitive is primitives.divide and _is_small_power_of_two(right):
        inverse = emitter.scalar(1 / right, op.result.dtype)
        product = emitter.emit(primitives.multiply, op.operands[0], inverse)
        return emitter.broadcast(product, op.result.shape)
    return None


def _is_small_power_of_two(number: float | None) -> bool:
    """Small enough that its inverse is exact even in float16."""
    return (
        number is not None and 2**-14 <= abs(number) <= 2**14 and abs(math.frexp(number)[0]) == 0.5
    )


def _unchanged_operand(op: Op) -> Value | None:
    primitive, first, last = op.primitive, op.operands[0], op.operands[-1]
    if primitive is primitives.stop_gradient:
        return first
    if primitive in (primitives.convert, primitives.bitcast) and first.dtype == op.result.dtype:
        return first
    if primitive is primitives.select:
        flag = True if op.operands[1] is last else number_of(first)
        return None if flag is None else op.operands[1 if flag else 2]
    if primitive is primitives.negative and (inner := made_by(first, primitives.negative)):
        return inner.operands[0]
    if first.dtype in dtypes.COMPLEXES:
        return None
    # Adding zero to a float is no identity: it turns -0.0 into 0.0.
    adds = primitive is primitives.add and first.dtype not in dtypes.FLOATS
    if primitive in (primitives.multiply, primitives.scale) or adds:
        neutral = 0 if adds else 1
        if number_of(first) == neutral:
            return last
        return first if number_of(last) == neutral else None
    return first if primitive is primitives.divide and number_of(last) == 1 else None


def drop_trivial_reduction(emitter: Emitter, op: Op) -> Value | None:
    """A reduction of no elements is its identity, and one of a single element is that element."""
    (x,) = op.operands
    axes = op.attrs["axes"] if "axes" in op.attrs else [op.attrs["axis"]]
    count = math.prod(x.shape[axis] for axis in axes)
    if count == 0:
        return emitter.full(op.result.type, op.primitive is primitives.reduce_prod)
    if count == 1 and op.primitive not in (primitives.argmax, primitives.argmin):
        return emitter.reshape(x, op.result.shape)
    return None


def drop_trivial_product(emitter: Emitter, op: Op) -> Value | None:
    """A product over nothing is zero, and one over a single element is elementwise."""
    depth = op.operands[0].shape[-1]
    if depth == 0:
        return emitter.full(op.result.type, 0)
    return emitter.emit(primitives.multiply, *op.operands) if depth == 1 else None
