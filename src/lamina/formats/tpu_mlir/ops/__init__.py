"""The table of ops. One definition serves both dialects."""

from collections.abc import Sequence
from typing import Any

import lamina.numpy as np
from lamina.core.tensor import Tensor
from lamina.errors import FileError, LaminaError
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.chips import Chip
from lamina.formats.tpu_mlir.ops import (
    activations,
    attention,
    binary,
    convolution,
    movement,
    pooling,
    products,
    quantisation,
    recurrent,
    reductions,
    sampling,
)
from lamina.formats.tpu_mlir.ops.definition import Call, Definition, Operand
from lamina.formats.tpu_mlir.program import Box, Node, Term, sizes
from lamina.ir import Shape

OPS: dict[str, Definition] = {
    name: definition
    for family in (
        activations,
        attention,
        binary,
        convolution,
        movement,
        pooling,
        products,
        quantisation,
        recurrent,
        reductions,
        sampling,
    )
    for names, definition in family.OPS.items()
    for name in names.split()
}

# Hints to the scheduler and the code generator, and what `apply` handles for every op.
_COMMON = (
    *("ginfo", "multicore", "do_core_parallel", "support_compress", "compress_info", "is_scalar"),
    *("dynamic_weight", "cal_i8", "round_mode", "first_round_mode", "do_relu", "relu_limit"),
)
_NEUTRAL: dict[str, Any] = {
    "multiplier": 1,
    "multipliers": (1,),
    "rshifts": (0,),
    "f8_scale": 1.0,
    "dq_type": "NONE",
    "inserts": (0, 0),
}


def check_attributes(node: Node) -> None:
    """Refuse the attributes that are not implemented, unless they are switched off."""
    known = OPS[node.kind].attributes.split()
    for key, value in node.attributes.items():
        if key in known or key in _COMMON:
            continue
        is_plain = isinstance(value, int | float | str | tuple)
        if not is_plain or (value != _NEUTRAL[key] if key in _NEUTRAL else value):
            raise node.refusal(f"has {key} = {value!r}, which is not implemented")


def apply(
    node: Node, operands: Sequence[Operand], chip: Chip | None, box: Box | None = None
) -> dict[Term, Tensor]:
    """The op's results in their storage types, or the part `box` of them."""
    call = Call(**vars(node), operands=operands, chip=chip, box=box)
    try:
        computed = OPS[node.kind].compute(call)
        results = computed if isinstance(computed, list | tuple) else [computed]
        if any(node.outputs[len(results) :]):
            raise node.refusal(f"gives {len(results)} results, but declares {len(node.outputs)}")
        pairs = zip(node.outputs, results, strict=False)
        return {term: _finished(call, term, result) for term, result in pairs if term}
    except FileError:
        raise
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        problem = error.problem if isinstance(error, LaminaError) else error
        raise node.refusal(f"does not fit its operands and attributes: {problem}") from None


def _finished(call: Call, term: Term, x: Tensor) -> Tensor:
    if call.flag("do_relu"):
        x = np.maximum(x, term.element.zero_point)
        # A quantised result is limited by its scale, which calibration chose after the limit.
        if (limit := call.number("relu_limit", -1)) > 0 and term.element.scale is None:
            x = np.minimum(x, limit)
    wanted = sizes(call.box) if call.box else term.declared
    if wanted is None:
        wanted = x.shape or (1,)
    if _without_ones(x.shape) != _without_ones(wanted):
        raise call.refusal(f"declares the shape {wanted}, but its operands give {x.shape}")
    return arithmetic.stored(x if x.shape == wanted else x.reshape(wanted), term.element.dtype)


def _without_ones(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]
