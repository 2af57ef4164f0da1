"""Elementwise ops on several tensors, or on a tensor and a constant."""

import functools
from collections.abc import Callable
from typing import Any

import lamina.numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.ops.definition import Call, Definition
from lamina.formats.tpu_mlir.ops.quantisation import requantised
from lamina.formats.tpu_mlir.ops.reach import elementwise, pointwise

_COMBINE: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": np.maximum,
    "Min": np.minimum,
    "Pow3": np.power,
    "Mod": np.fmod,
    "Remainder": np.remainder,
    "LogicalAnd": np.logical_and,
}
_COMPARE: dict[str, Callable[..., Any]] = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "And": np.logical_and,
    "Xor": np.logical_xor,
    "Not": lambda x, _: np.logical_not(x),
}


def _combined(op: Call, terms: list[Any]) -> Any:
    combine = _COMBINE[op.kind.removesuffix("Const")]
    return functools.reduce(combine, terms[::-1] if op.flag("is_reverse") else terms)


def rescaled_operands(op: Call) -> list[Tensor]:
    """Each operand, less its zero point, in the result's scale."""
    count = len(op.inputs)
    steps = zip(
        op.integers("multipliers", (1,) * count), op.integers("rshifts", (0,) * count), strict=True
    )
    terms = map(op.centred, range(count))
    return [arithmetic.rescaled(x, *step) for x, step in zip(terms, steps, strict=True)]


def _additive(op: Call) -> Any:
    if op.kind in ("Max", "Min") and "multipliers" not in op.attributes:
        return _combined(op, op.every())
    if op.is_quantised:
        return _combined(op, rescaled_operands(op)) + op.zero_point
    weights = op.numbers("coeff", ()) or (1,) * len(op.inputs)
    pairs = zip(op.every(), weights, strict=True)
    return _combined(op, [x if weight == 1 else x * weight for x, weight in pairs])


def _multiply(op: Call) -> Any:
    product = _combined(op, [op.centred(at) for at in range(len(op.inputs))])
    if not op.is_quantised:
        return product
    return requantised(op, product, op.integer("multiplier", 1), op.integer("rshift", 0), "HalfUp")


def _plain(op: Call) -> Any:
    if op.output.element.scale is not None and op.kind != "LogicalAnd":
        raise op.refusal("is not implemented on quantised numbers")
    return _combined(op, op.every())


def _with_constant(op: Call) -> Any:
    constant = op.number("const_val")
    if op.kind == "DivConst":
        # It stands for the division of integers. That of floats becomes a MulConst.
        return np.floor(_combined(op, [op[0], constant]))
    if op.output.element.scale is None:
        return _combined(op, [op[0], constant])
    multiplier, shift = op.integer("multiplier", 1), op.integer("rshift", 0)
    x = op.centred(0)
    if op.kind not in ("AddConst", "MulConst") and (op.zero_point or op.input().element.zero_point):
        raise op.refusal("is not implemented on asymmetric numbers")
    if op.kind in ("AddConst", "SubConst"):
        y = arithmetic.shifted(_combined(op, [x * multiplier, int(constant)]), shift)
    elif op.kind == "MulConst":
        y = arithmetic.rescaled(x, multiplier, shift)
    else:
        y = _combined(op, [arithmetic.rescaled(x, multiplier, shift), constant])
    return y + op.zero_point


def _compare(op: Call) -> Any:
    other = op.number("const_val") if op.kind == "CompareConst" else op[1]
    pair = (other, op[0]) if op.flag("inversed") else (op[0], other)
    return _COMPARE[op.choice("mode", _COMPARE)](*pair)


def _where(op: Call) -> Any:
    chosen = op.number("x_const_val") if op.flag("x_is_const") else op[1]
    other = op.number("y_const_val") if op.flag("y_is_const") else op[2]
    return np.where(op[0] != 0, chosen, other)


def _masked_fill(op: Call) -> Any:
    """Unless `inversed`, the constant goes where the condition is false."""
    keeps = op[0] == 0 if op.flag("inversed") else op[0] != 0
    return np.where(keeps, op[1], op.number("const_val"))


def _scale(op: Call) -> Tensor:
    x = op[0]
    y: Tensor = x * op.by_channel(op[1], x.ndim) + op.by_channel(op[2], x.ndim)
    if not op.is_quantised:
        return y
    shift = -op.by_channel(op.constant(3), x.ndim).astype(int)
    return arithmetic.shifted(y, shift, "Down") + op.zero_point


def _batch_norm(op: Call) -> Tensor:
    x = op[0]
    mean, variance, gamma, beta = (
        op.by_channel(op[at], x.ndim) if op.has(at) or at < 3 else absent
        for at, absent in ((1, 0), (2, 1), (3, 1), (4, 0))
    )
    return (x - mean) * (gamma / np.sqrt(variance + op.number("epsilon", 1e-5))) + beta


OPS = {
    "Add Sub Max Min": Definition(_additive, "is_reverse coeff multipliers rshifts", elementwise),
    "Mul": Definition(_multiply, "multiplier rshift quant_mode", elementwise),
    "Div Pow3 Mod Remainder LogicalAnd": Definition(_plain, "is_reverse", elementwise),
    "AddConst SubConst MulConst DivConst MaxConst MinConst": Definition(
        _with_constant, "const_val is_reverse multiplier rshift", pointwise
    ),
    "Compare CompareConst": Definition(_compare, "mode const_val inversed", elementwise),
    "Where": Definition(_where, "x_is_const y_is_const x_const_val y_const_val", elementwise, (3,)),
    "MaskedFill": Definition(_masked_fill, "inversed const_val", elementwise),
    "Scale": Definition(_scale, "", pointwise),
    "BatchNorm": Definition(_batch_norm, "epsilon", pointwise),
}
