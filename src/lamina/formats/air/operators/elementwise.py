"""Arithmetic, comparisons and activations."""

import functools
import math
from collections.abc import Callable
from typing import Literal

import lamina.numpy as np
from lamina import ops, primitives
from lamina.core.tensor import Tensor, apply
from lamina.formats.air.operators.table import alike, operator
from lamina.formats.air.prototypes import ONE_TO_ONE
from lamina.formats.air.schema import attribute_dtype
from lamina.formats.importing.limits import ModelError
from lamina.ir import DType, dtypes


def _define(names: str, function: Callable[..., Tensor]) -> None:
    @operator(*names.split())
    def converter(*operands: Tensor) -> Tensor:
        return function(*alike(*operands))


for _primitive, _name in ONE_TO_ONE.items():
    _define(_name, functools.partial(apply, _primitive))

_define("AddV2", np.add)
_define("Round", np.rint)
_define("Rsqrt", ops.rsqrt)
_define("Square", np.square)
_define("Reciprocal", np.reciprocal)
_define("SquaredDifference", lambda x1, x2: np.square(x1 - x2))
_define("MulNoNan", lambda x1, x2: apply(primitives.scale, x2, x1))
_define("Greater", np.greater)
_define("GreaterEqual", np.greater_equal)
_define("LogicalNot", np.logical_not)
_define("LogicalAnd", np.logical_and)
_define("LogicalOr", np.logical_or)
_define("Identity TensorMove", lambda x: x)
_define("StopGradient", ops.stop_gradient)
_define("ZerosLike", np.zeros_like)
_define("OnesLike", np.ones_like)
_define("IsNan", np.isnan)
_define("IsInf", np.isinf)
_define("IsFinite", np.isfinite)
_define("Relu", ops.relu)
_define("Relu6", ops.relu6)
_define("Softplus", ops.softplus)
_define("Mish", ops.mish)
_define("HardSwish", ops.hardswish)
_define("PRelu", ops.prelu)
_define("AxpyV2", lambda x1, x2, alpha: x1 + alpha * x2)
_define("ClipByValue ClipByValueV2", np.clip)


@operator("Div")
def divide(x1: Tensor, x2: Tensor) -> Tensor:
    """For floats only: the prototype does not say how integers round."""
    return apply(primitives.divide, x1, x2)


def _affine(x: Tensor, scale: float, shift: float) -> Tensor:
    if x.dtype not in dtypes.INEXACT:
        raise ModelError(f"it needs floats, but got {x.dtype}")
    scaled = x if scale == 1 else x * scale
    return scaled + shift if shift else scaled


@operator("Exp")
def exp(x: Tensor, *, base: float, scale: float, shift: float) -> Tensor:
    """A base of -1 stands for e."""
    exponent = _affine(x, scale, shift)
    return np.exp(exponent if base == -1 else exponent * math.log(base))


@operator("Log")
def log(x: Tensor, *, base: float, scale: float, shift: float) -> Tensor:
    """A base of -1 stands for e."""
    natural = np.log(_affine(x, scale, shift))
    return natural if base == -1 else natural / math.log(base)


@operator("Power")
def power(x: Tensor, *, power: float, scale: float, shift: float) -> Tensor:
    """(scale * x + shift) ** power."""
    return _affine(x, scale, shift) ** power


@operator("Adds")
def add_number(x: Tensor, *, value: float) -> Tensor:
    """x + value."""
    return _affine(x, 1, value)


@operator("Muls")
def multiply_by_number(x: Tensor, *, value: float) -> Tensor:
    """x * value."""
    return _affine(x, value, 0)


@operator("Axpy")
def add_multiple(x1: Tensor, x2: Tensor, *, alpha: float) -> Tensor:
    """x1 + alpha * x2."""
    return apply(primitives.add, x1, _affine(x2, alpha, 0))


@operator("AddN")
def add_all(*terms: Tensor, N: int) -> Tensor:
    """`N` only repeats how many inputs there are."""
    return functools.reduce(np.add, alike(*terms))


@operator("Cast")
def cast(x: Tensor, *, dst_type: int) -> Tensor:
    """The dtype has the numbering of attributes."""
    return apply(primitives.convert, x, dtype=attribute_dtype(dst_type))


@operator("Bitcast")
def bitcast(x: Tensor, *, type: DType) -> Tensor:
    """Between types of one width."""
    return apply(primitives.bitcast, x, dtype=type)


def _part(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def converter(x: Tensor, *, Tout: DType) -> Tensor:
        return function(x).astype(Tout)

    return converter


operator("Real")(_part(np.real))
operator("Imag")(_part(np.imag))
operator("ComplexAbs")(_part(np.abs))


@operator("SelectV2")
def where(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """All three broadcast."""
    return apply(primitives.select, condition, chosen, other)


@operator("Select")
def select(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """Nothing broadcasts."""
    if chosen.shape != other.shape or condition.shape not in ((), chosen.shape):
        raise ModelError("its inputs must have one shape")
    return where(condition, chosen, other)


@operator("MaskedFill")
def masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    """The value where the mask is set."""
    return where(mask, value.astype(x.dtype), x)


@operator("Gelu")
def tanh_gelu(x: Tensor) -> Tensor:
    """The prototype's comment gives the exact form, but CANN's kernels compute this one."""
    return ops.gelu(x, "tanh")


@operator("GeluV2")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """Either form."""
    return ops.gelu(x, approximate)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, negative_slope: float) -> Tensor:
    """x above zero, and a multiple of it below."""
    return ops.leaky_relu(x, negative_slope)


@operator("Elu")
def elu(x: Tensor, *, alpha: float, scale: float, input_scale: float) -> Tensor:
    """`input_scale` applies below zero only."""
    return where(x > 0, x, alpha * np.expm1(x * input_scale)) * scale


@operator("Swish")
def swish(x: Tensor, *, scale: float) -> Tensor:
    """x * sigmoid(scale * x)."""
    return x * ops.sigmoid(_affine(x, scale, 0))


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    """alpha * x + beta, kept from 0 to 1."""
    return np.clip(_affine(x, alpha, beta), 0, 1)
