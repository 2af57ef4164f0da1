"""Functions of one tensor: `tpu.Active` in each of its modes, and the `top` ops behind them."""

import math
from collections.abc import Callable
from typing import Any

import lamina.numpy as np
from lamina import ops
from lamina.core.tensor import Tensor
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.ops.definition import Call, Definition
from lamina.formats.tpu_mlir.ops.reach import pointwise
from lamina.ir import dtypes

# Each takes the tensor, then the coefficients that `tpu.Active` lists.
_MODES: dict[str, Callable[..., Any]] = {
    "ABSVAL": np.abs,
    "ARCCOS": np.arccos,
    "ARCCOSH": np.arccosh,
    "ARCSIN": np.arcsin,
    "ARCSINH": np.arcsinh,
    "ARCTANH": np.arctanh,
    "CEIL": np.ceil,
    "COS": np.cos,
    "COSH": np.cosh,
    "ELU": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "ERF": ops.erf,
    "EXP": np.exp,
    "FLOOR": np.floor,
    "GELU": ops.gelu,
    "HSIGMOID": lambda x, beta, alpha: np.clip(alpha * x + beta, 0, 1),
    "HSWISH": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "IS_FINITE": np.isfinite,
    "LN": np.log,
    "LOG2": np.log2,
    "LOG_SIGMOID": lambda x: -ops.softplus(-x),
    "MISH": lambda x: x * np.tanh(ops.softplus(x)),
    "QGELU": lambda x: x * ops.sigmoid(1.702 * x),
    "RELU": ops.relu,
    "ROUND": arithmetic.rounded,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SIGMOID": ops.sigmoid,
    "SIGN": np.sign,
    "SILU": ops.silu,
    "SIN": np.sin,
    "SINH": np.sinh,
    "SOFT_PLUS": ops.softplus,
    "SOFT_SIGN": lambda x: x / (1 + np.abs(x)),
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "SWISH": lambda x, beta: x * ops.sigmoid(beta * x),
    "TAN": np.tan,
    "TANH": np.tanh,
    "TGELU": lambda x: ops.gelu(x, "tanh"),
}
_COEFFICIENTS = {"ELU": ("alpha",), "HSIGMOID": ("beta", "alpha"), "SWISH": ("beta",)}
_GELUS = {"normal": "GELU", "tanh": "TGELU", "sigm": "QGELU"}
_SPELLED_ALIKE = (
    "Arccos Arctanh Ceil Cos Cosh Elu Erf Exp Floor Mish Round Rsqrt Sign SiLU Sin Sinh Sqrt Swish "
    "Tan Tanh"
)
_TOP_MODES = {name: name.upper() for name in _SPELLED_ALIKE.split()} | {
    "Abs": "ABSVAL",
    "HardSigmoid": "HSIGMOID",
    "HardSwish": "HSWISH",
    "Log": "LN",
    "Softplus": "SOFT_PLUS",
    "Softsign": "SOFT_SIGN",
}


def _named(op: Call) -> Any:
    mode = _TOP_MODES[op.kind]
    return _MODES[mode](op[0], *map(op.number, _COEFFICIENTS.get(mode, ())))


def _active(op: Call) -> Any:
    mode = op.choice("mode", _MODES)
    if mode == "SIGMOID":
        return _sigmoid(op)
    return _MODES[mode](op[0], *op.numbers("coeffs", ())[: len(_COEFFICIENTS.get(mode, ()))])


def _sigmoid(op: Call) -> Any:
    if (op.number("scale", 1), op.number("bias", 0)) != (1, 0):
        raise op.refusal("has a scale or bias, on which TPU-MLIR's manual and interpreter disagree")
    return _MODES["LOG_SIGMOID" if op.flag("log") else "SIGMOID"](op[0])


def _relu(op: Call) -> Tensor:
    y, limit = np.maximum(op[0], op.zero_point), op.number("relu_limit", -1)
    return np.minimum(y, limit) if limit > 0 else y


def _leaky_relu(op: Call) -> Any:
    x = op.centred(0)
    if not op.is_quantised:
        return np.where(x > 0, x, x * op.number("alpha"))
    below = arithmetic.rescaled(x, op.integer("multiplier"), op.integer("rshift"))
    return np.where(x < 0, below, x) + op.zero_point


def _prelu(op: Call) -> Any:
    x, slope = op[0], op[1]
    if sum(size > 1 for size in slope.shape) <= 1 and x.ndim > 1:
        channels = (op.input().declared or x.shape)[1]
        slope = op.by_channel(slope, x.ndim) if slope.size == channels else slope
    below = x * slope
    if op.is_quantised:
        below = arithmetic.shifted(below, op.integer("rshift"))
    return np.where(x < 0, below, x)


def _look_up(op: Call) -> Tensor:
    """A negative number reads the upper half of the table."""
    return np.take(op[1].reshape(-1)[:256], (op[0] & 255).astype(dtypes.INT32))


def _pointwise(compute: Callable[[Call], Any], attributes: str = "") -> Definition:
    return Definition(compute, attributes, pointwise)


OPS = {
    **{
        name: _pointwise(_named, " ".join(_COEFFICIENTS.get(mode, ())))
        for name, mode in _TOP_MODES.items()
    },
    # It keeps the attributes of the `top` op that it was made from.
    "Active FusedActiveCast": _pointwise(
        _active, "mode coeffs scale bias log alpha beta approx_mode base"
    ),
    "Sigmoid": _pointwise(_sigmoid, "scale bias log"),
    "GELU": _pointwise(
        lambda op: _MODES[_GELUS[op.choice("approx_mode", _GELUS, "normal")]](op[0]), "approx_mode"
    ),
    "Relu": _pointwise(_relu),
    "LeakyRelu": _pointwise(_leaky_relu, "alpha multiplier rshift"),
    "PRelu PReluOp": _pointwise(_prelu, "rshift"),
    "Clip": _pointwise(lambda op: np.clip(op[0], op.number("min"), op.number("max")), "min max"),
    "Lut": _pointwise(_look_up, "mode scale bias log alpha beta approx_mode exponent const_val"),
    "LogB": _pointwise(lambda op: np.log(op[0]) / math.log(op.number("base")), "base"),
    "Pow": _pointwise(lambda op: op[0] ** op.number("exponent"), "exponent"),
    "Pow2": _pointwise(lambda op: op.number("const_val") ** op[0], "const_val"),
    "Reciprocal": _pointwise(lambda op: op.number("const_val", 1) / op[0], "const_val"),
}
