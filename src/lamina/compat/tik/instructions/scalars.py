"""Instructions on Scalars."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lamina import primitives as p
from lamina.compat.tik.chips import REGISTER
from lamina.compat.tik.data import Data, compute, unsigned
from lamina.compat.tik.instructions.conversion import converter
from lamina.compat.tik.program import Step
from lamina.compat.tik.tensors import Scalar, Tensor
from lamina.ir import DType, dtypes


def _place(step: Step, dst: Any) -> Tensor:
    if not isinstance(dst, Scalar):
        raise step.refuse(f"dst must be a Scalar, not {type(dst).__name__}")
    return step.tensor("dst", dst.place, scopes=[REGISTER])


def _assigns(
    step: Step, place: Tensor, dtype: DType, function: Callable[..., Data], *sources: Any
) -> None:
    terms = [*map(step.term, sources)]
    step.does(
        lambda machine: machine.write(
            place, 0, function(*(machine.number(each, dtype) for each in terms)).to(place.type)
        )
    )


def _unary(function: Callable[[Data], Data], dtype: DType | None = None) -> Callable[..., None]:
    def instruction(step: Step, dst: Any, src: Any) -> None:
        place = _place(step, dst)
        _assigns(step, place, dtype or place.type, function, src)

    return instruction


def _binary(function: Callable[[Data, Data], Data]) -> Callable[..., None]:
    def instruction(step: Step, dst: Any, src0: Any, src1: Any) -> None:
        place = _place(step, dst)
        _assigns(step, place, place.type, function, src0, src1)

    return instruction


def _scalar_conv(step: Step, round_mode: str, dst: Any, src: Any) -> None:
    place, term = _place(step, dst), step.term(src)
    source = getattr(term, "type", dtypes.FLOAT32 if isinstance(term, float) else dtypes.INT32)
    _assigns(step, place, source, converter(step, source, place.type, round_mode), term)


def _shifts_of(x: Data) -> Data:
    return x >> np.arange(64, dtype=unsigned(8))


def _ones(x: Data) -> Data:
    return (_shifts_of(x) & 1).reduced(p.reduce_sum, 0)


def _leading_zeros(x: Data) -> Data:
    return _shifts_of(x).equals(0).to(dtypes.INT64).reduced(p.reduce_sum, 0)


INSTRUCTIONS: dict[str, Callable[..., None]] = {
    "scalar_abs": _unary(partial(compute, p.absolute)),
    "scalar_conv": _scalar_conv,
    "scalar_countbit0": _unary(lambda x: 64 - _ones(x), dtypes.UINT64),
    "scalar_countbit1": _unary(_ones, dtypes.UINT64),
    "scalar_countleading0": _unary(_leading_zeros, dtypes.UINT64),
    "scalar_max": _binary(partial(compute, p.maximum)),
    "scalar_min": _binary(partial(compute, p.minimum)),
    "scalar_sqrt": _unary(lambda x: compute(p.sqrt, compute(p.absolute, x)), dtypes.FLOAT64),
}
