"""What is known of exp(x - max(x)): it lies between 0 and 1, and adds up to at least 1."""

from lamina import primitives
from lamina.compiler.simplify.emitter import Emitter, made_by
from lamina.ir import Op, Primitive, Shape, Value


def _reduced_axes(op: Op, reduction: Primitive) -> Shape | None:
    """The axes, if the op's second operand is this reduction of its first, lined up with it."""
    whole, reduced = op.operands
    reshaping = made_by(reduced, primitives.reshape)
    source = made_by(reshaping.operands[0] if reshaping else reduced, reduction)
    if source is None or source.operands[0] is not whole:
        return None
    axes: Shape = source.attrs["axes"]
    lined_up = tuple(1 if axis in axes else size for axis, size in enumerate(whole.shape))
    padded = (1,) * (len(lined_up) - len(reduced.shape)) + reduced.shape
    return axes if padded == lined_up else None


def axes_of_peak(value: Value) -> Shape | None:
    """The axes of the maximum, if a value is exp(x - max(x))."""
    power = made_by(value, primitives.exp)
    shift = power and made_by(power.operands[0], primitives.subtract)
    return _reduced_axes(shift, primitives.reduce_max) if shift else None


def multiply_by_reciprocal(emitter: Emitter, op: Op) -> Value | None:
    """A softmax divides once for each row. That adds one rounding, and cannot overflow."""
    if op.primitive is not primitives.divide or op.result.dtype.itemsize < 4:
        return None
    (weights, total), axes = op.operands, _reduced_axes(op, primitives.reduce_sum)
    if axes is None or axes != axes_of_peak(weights):
        return None
    reciprocal = emitter.emit(primitives.divide, emitter.scalar(1, total.dtype), total)
    return emitter.emit(primitives.multiply, weights, reciprocal)
