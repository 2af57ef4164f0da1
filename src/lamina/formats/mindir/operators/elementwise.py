"""Arithmetic, comparisons and activations, and their forms with a number or in place."""

import operator as python
from typing import Any

from lamina import numpy as np
from lamina import ops
from lamina.core.tensor import Tensor
from lamina.formats.mindir.table import DERIVED, Meaning, dtype_of, operator, operators
from lamina.ir import dtypes

_UNARY: dict[str, Meaning] = {
    "Abs": np.abs,
    "ACos AcosExt": np.arccos,
    "Acosh AcoshExt": np.arccosh,
    "Angle": np.angle,
    "Asin AsinExt": np.arcsin,
    "Asinh AsinhExt": np.arcsinh,
    "Atan AtanExt": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "ComplexAbs": np.abs,
    "Conj": np.conj,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": ops.erf,
    "Erfc": lambda x: 1 - ops.erf(x),
    "Exp2": np.exp2,
    "Expm1": np.expm1,
    "FastGeLU": ops.fast_gelu,
    "Floor InplaceFloor": np.floor,
    "Frac": lambda x: x - np.trunc(x),
    "GeLU Gelu": lambda x: ops.gelu(x, "tanh"),
    "HSigmoid": ops.hardsigmoid,
    "HSwish": ops.hardswish,
    "Identity Clone Contiguous Copy TensorMove identity": lambda x: x,
    "Imag ImagView": np.imag,
    "InplaceExp": np.exp,
    "InplaceLog": np.log,
    "Invert BitwiseNot": np.invert,
    "IsFinite": np.isfinite,
    "IsInf": np.isinf,
    "IsNan": np.isnan,
    "IsNegInf": np.isneginf,
    "Log10": np.log10,
    "Log1p": np.log1p,
    "Log2": np.log2,
    "LogicalNot": np.logical_not,
    "LogSigmoid": lambda x: (ops.logsigmoid(x), np.zeros_like(x)),
    "Mish MishExt": ops.mish,
    "Neg": np.negative,
    "Real RealView": np.real,
    "Reciprocal Inv": lambda x: 1 / x,
    "ReLU InplaceReLU ReLUV3": ops.relu,
    "ReLU6": ops.relu6,
    "Rint": np.rint,
    "Rsqrt": ops.rsqrt,
    "SeLU SeLUExt": ops.selu,
    "Sigmoid InplaceSigmoid": ops.sigmoid,
    "Sign InplaceSign": np.sign,
    "SiLU InplaceSiLU": ops.silu,
    "Sin": np.sin,
    "Sinc": np.sinc,
    "Sinh": np.sinh,
    "Softplus": ops.softplus,
    "Softsign": ops.softsign,
    "Sqrt": np.sqrt,
    "Square": np.square,
    "StopGradient stop_gradient": ops.stop_gradient,
    "Tan": np.tan,
    "Tanh InplaceTanh": np.tanh,
    "Trunc": np.trunc,
}


def _truncated_quotient(x: Any, y: Any) -> Any:
    is_whole = np.result_type(x, y) in dtypes.INTEGERS
    return (x - np.fmod(x, y)) // y if is_whole else np.trunc(x / y)


def _real_quotient(x: Any, y: Any) -> Any:
    return _truncated_quotient(x, y) if np.result_type(x, y) in dtypes.INTEGERS else x / y


_BINARY: dict[str, Meaning] = {
    "Add TensorAdd AddV2": np.add,
    "Atan2 Atan2Ext": np.arctan2,
    "BitwiseAnd BitwiseAndTensor BitwiseAndScalar": np.bitwise_and,
    "BitwiseOr BitwiseOrTensor BitwiseOrScalar": np.bitwise_or,
    "BitwiseXor BitwiseXorTensor BitwiseXorScalar": np.bitwise_xor,
    "Complex": lambda x, y: x + 1j * y,
    "Div Divs InplaceDiv InplaceDivs": np.true_divide,
    "DivNoNan": lambda x, y: np.where(y == 0, 0, x / y),
    "Equal EqScalar": np.equal,
    "FloorDiv FloorDivScalar InplaceFloorDivide InplaceFloorDivides": np.floor_divide,
    "FloorMod RemainderTensorTensor RemainderTensorScalar RemainderScalarTensor": np.remainder,
    "InplaceRemainderTensorTensor InplaceRemainderTensorScalar": np.remainder,
    "Greater GreaterScalar": np.greater,
    "GreaterEqual GreaterEqualScalar": np.greater_equal,
    "Heaviside": np.heaviside,
    "Hypot": np.hypot,
    "LeftShift": np.left_shift,
    "Less LessScalar": np.less,
    "LessEqual LessEqualScalar": np.less_equal,
    "LogAddExp": np.logaddexp,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "LogicalXor": np.logical_xor,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mod FmodTensor FmodScalar": np.fmod,
    "Mul Muls InplaceMul InplaceMuls": np.multiply,
    "NextAfter": np.nextafter,
    "NotEqual NeScalar": np.not_equal,
    "Pow PowTensorScalar PowScalarTensor": np.power,
    "RealDiv": _real_quotient,
    "RightShift": np.right_shift,
    "SquaredDifference": lambda x, y: np.square(x - y),
    "Sub": np.subtract,
    "TruncateDiv": _truncated_quotient,
    "TruncateMod": np.fmod,
    "Xdivy": lambda x, y: np.where(x == 0, 0, x / y),
    "Xlogy XLogYScalarOther XLogYScalarSelf": ops.xlogy,
}
_WITH_ALPHA: dict[str, Meaning] = {
    "AddExt AddScalar InplaceAddExt InplaceAddsExt": python.add,
    "SubExt SubScalar InplaceSubExt InplaceSubScalar": python.sub,
}
_ROUNDED: dict[int | None, Meaning] = {
    None: np.true_divide,
    1: _truncated_quotient,
    2: np.floor_divide,
}


def _weak(number: Any, tensor: Any) -> Any:
    """A number that a run computes has a type, but like any number must not widen a tensor."""
    is_typed = isinstance(number, Tensor) and isinstance(tensor, Tensor)
    is_whole = is_typed and tensor.dtype in dtypes.INTEGERS and number.dtype in dtypes.INTEGERS
    is_weak = is_whole or (is_typed and tensor.dtype in dtypes.FLOATS)
    return number.astype(tensor.dtype, copy=False) if is_weak else number


def _binary(name: str, function: Meaning) -> Meaning:
    def meaning(x: Any, y: Any) -> Any:
        if name.endswith(("Scalar", "Muls", "Divs", "AddsExt", "Divides")):
            y = _weak(y, x)
        result = function(x, y)
        return result.astype(x.dtype, copy=False) if name.startswith("Inplace") else result

    return meaning


def _with_alpha(meaning: Meaning) -> Meaning:
    return lambda x, y, alpha=1: meaning(
        x, y if isinstance(alpha, int) and alpha == 1 else y * alpha
    )


def _unary(function: Meaning) -> Meaning:
    return lambda x: function(x)


operators({names: _unary(function) for names, function in _UNARY.items()})
operators({name: _binary(name, each) for names, each in _BINARY.items() for name in names.split()})
operators({
    name: _with_alpha(_binary(name, each))
    for names, each in _WITH_ALPHA.items()
    for name in names.split()
})  # fmt: skip
operator("Fmax", ignore_nan=(True,))(_binary("Fmax", np.fmax))
operator("Fmin", ignore_nan=(True,))(_binary("Fmin", np.fmin))
operator("Exp", base=(-1,), scale=(1,), shift=(0,))(_unary(np.exp))
operator("Log", base=(-1,), scale=(1,), shift=(0,))(_unary(np.log))


@operator("DivMod DivMods", rounding_mode=_ROUNDED)
def _divide(x: Tensor, y: Any, rounding_mode: int | None = None) -> Any:
    return _ROUNDED[rounding_mode](x, y)


@operator("Cast", DstT=DERIVED, SrcT=DERIVED, dst_type=DERIVED, Truncate=(False,))
@operator("ToDtype", non_blocking=DERIVED, copy=DERIVED)
def _cast(x: Any, dtype: Any) -> Tensor:
    return (
        x.astype(dtype_of(dtype), copy=False)
        if isinstance(x, Tensor)
        else np.array(x, dtype_of(dtype))
    )


@operator("GeluExt", approximate=(0, 1))
def _gelu(x: Tensor, approximate: int = 0) -> Tensor:
    return ops.gelu(x, "tanh" if approximate else "none")


@operator("ClampScalar ClampTensor InplaceClampScalar InplaceClampTensor ClipByValue")
def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@operator("Logit")
def _logit(x: Tensor, eps: float | None = None) -> Tensor:
    x = x if eps is None or eps < 0 else np.clip(x, eps, 1 - eps)
    return np.log(x / (1 - x))


@operator("MaskedFill MaskedFillScalar InplaceMaskedFillScalar InplaceMaskedFillTensor")
def _masked_fill(x: Tensor, mask: Tensor, value: Any) -> Any:
    return np.where(mask, _cast(value, x.dtype), x)


@operator("InplaceCopy", non_blocking=DERIVED)
@operator("InplaceFillScalar InplaceFillTensor")
def _overwritten(x: Tensor, value: Any) -> Tensor:
    return np.broadcast_to(_cast(value, x.dtype), x.shape)


operator("AddN", n=DERIVED)(lambda tensors: ops.addn(tensors))
operators(
    {
        "Addcdiv AddcdivExt": lambda x, a, b, value=1: x + value * a / b,
        "Addcmul AddcmulExt": lambda x, a, b, value=1: x + value * a * b,
        "CeLU": lambda x, alpha=1.0: ops.celu(x, alpha),
        "Elu EluExt InplaceElu": lambda x, alpha=1.0: ops.elu(x, alpha),
        "GLU": lambda x, axis=-1: ops.glu(x, axis),
        "Hardtanh InplaceHardtanh": lambda x, min_val, max_val: ops.hardtanh(x, min_val, max_val),
        "HShrink": lambda x, lambd=0.5: ops.hardshrink(x, lambd),
        "InplaceZero": lambda x: np.zeros_like(x),
        "IsClose": lambda x, y, rtol=1e-5, atol=1e-8, equal_nan=True: np.isclose(
            x, y, rtol, atol, equal_nan
        ),
        "LeakyReLUExt": lambda x, negative_slope=0.01: ops.leaky_relu(x, negative_slope),
        "Lerp LerpScalar": lambda x, end, weight: ops.lerp(x, end, weight),
        "NanToNum": lambda x, nan=None, posinf=None, neginf=None: ops.nan_to_num(
            x, nan, posinf, neginf
        ),
        "PReLU": lambda x, weight: ops.prelu(x, weight),
        "Round": lambda x, decimals=0: ops.round(x, decimals=decimals),
        "Select SelectV2": lambda condition, x, y: np.where(condition, x, y),
        "SoftplusExt": lambda x, beta=1, threshold=20: ops.softplus(x, beta, threshold),
        "SoftShrink": lambda x, lambd=0.5: ops.softshrink(x, lambd),
        "Threshold InplaceThreshold": lambda x, threshold, value: ops.threshold(
            x, threshold, value
        ),
    }
)
