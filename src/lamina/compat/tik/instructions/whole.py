"""The `h_*` instructions, which take whole tensors or slices and need no masks or alignment."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import primitives as p
from lamina.compat.tik.chips import GM, UB
from lamina.compat.tik.data import Data, as_data, where
from lamina.compat.tik.expressions import Expr, difference
from lamina.compat.tik.instructions.arithmetic import BINARY, UNARY, Meaning
from lamina.compat.tik.instructions.conversion import converter
from lamina.compat.tik.instructions.selection import COMPARISONS
from lamina.compat.tik.instructions.sweep import NUMBERS, scalar_for
from lamina.compat.tik.machine import Machine
from lamina.compat.tik.program import Step
from lamina.compat.tik.tensors import Tensor
from lamina.ir import DType, Primitive, dtypes
from lamina.primitives.reduction import neutral_element


class _Box(NamedTuple):
    """The positions in a shape. A length that is not known yet stands at its largest."""

    machine: Machine
    positions: list[Data]
    valid: Data | None

    def offsets(self, strides: Sequence[Any]) -> Data:
        pairs = zip(self.positions, strides, strict=True)
        return sum((at * self.machine.number(stride) for at, stride in pairs), as_data(0))

    def read(self, tensor: Tensor) -> Data:
        return self.machine.read(tensor, self.offsets(_axes(tensor)[1]))


def _axes(tensor: Tensor) -> tuple[list[Any], list[Any]]:
    """The lengths and strides, without axes of length 1."""
    kept = [at for at, length in enumerate(tensor.shape) if (length == 1) is not True]
    return [tensor.shape[at] for at in kept], [tensor.strides[at] for at in kept]


def _box(machine: Machine, tensors: Sequence[Tensor]) -> _Box | None:
    """None if it is empty."""
    lengths, positions, valid = _axes(tensors[0])[0], [], None
    for axis, term in enumerate(lengths):
        length = machine.number(term)
        machine.require_written(length, "a length")
        strides = [(each.capacity, _axes(each)[1][axis]) for each in tensors]
        most = min(room if isinstance(by, Expr) else -(-room // by) for room, by in strides)
        size = most if length.known is None else min(int(length.known), most)
        if size < 1:
            return None
        positions.append(Data(np.arange(size).reshape(-1, *[1] * (len(lengths) - axis - 1))))
        if length.known is None:
            valid = positions[-1] < length if valid is None else valid & (positions[-1] < length)
    return _Box(machine, positions, valid)


def _whole(
    step: Step, name: str, value: Any, types: Collection[DType], scopes: Collection[str] = (UB,)
) -> Tensor:
    tensor = step.tensor(name, value, types, scopes)
    for length in tensor.shape:
        step.term(length)
    extent = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True))
    step.reaches(tensor, extent + 1, tensor.size > 0)
    step.require(tensor.is_inside, f"a slice of {tensor.name} leaves its axis")
    return tensor


def _same_shape(step: Step, dst: Tensor, lengths: Sequence[Any], described: str) -> None:
    own = _axes(dst)[0]
    problem = f"dst ({dst.name}) does not have the shape of {described}"
    if not any(isinstance(each, Expr) for each in (*own, *lengths)):
        problem += f": {tuple(own)} against {tuple(lengths)}"
    step.require(len(own) == len(lengths), problem)
    for a, b in zip(own, lengths, strict=True):
        step.require(difference(a, b) == 0, problem)


def _elementwise(
    step: Step, dst: Tensor, sources: Sequence[Any], function: Callable[..., Data], dtype: DType
) -> None:
    """A source is a checked tensor, or a scalar that takes `dtype`."""
    tensors = [each for each in sources if isinstance(each, Tensor)]
    for each in tensors:
        _same_shape(step, dst, _axes(each)[0], each.name)
    terms = [x if isinstance(x, Tensor) else scalar_for(step, x, dtype) for x in sources]
    adds = step.kernel.adds_atomically and dst.scope == GM

    @step.does
    def _(machine: Machine) -> None:
        if box := _box(machine, [dst, *tensors]):
            values = [
                box.read(x) if isinstance(x, Tensor) else machine.number(x, dtype) for x in terms
            ]
            machine.write(dst, box.offsets(_axes(dst)[1]), function(*values), box.valid, adds)


def _source(step: Step, name: str, value: Any, dtype: DType) -> Any:
    return _whole(step, name, value, [dtype]) if isinstance(value, Tensor) else value


def _h_data_move(step: Step, dst: Any, src: Any) -> None:
    _whole(step, "src", src, dtypes.ALL, (GM, UB))
    _whole(step, "dst", dst, [src.type], (UB,) if src.scope == GM else (GM, UB))
    _elementwise(step, dst, [src], lambda x: x, dst.type)


def _h_duplicate(step: Step, dst: Any, src: Any) -> None:
    _whole(step, "dst", dst, dtypes.ALL)
    _elementwise(step, dst, [step.term(src)], lambda x: x, dst.type)


def _h_cast(step: Step, dst: Any, src: Any, round_mode: str = "") -> None:
    _whole(step, "dst", dst, dtypes.ALL)
    _whole(step, "src", src, dtypes.ALL)
    _elementwise(step, dst, [src], converter(step, src.type, dst.type, round_mode), src.type)


def _unary(meaning: Meaning) -> Callable[..., None]:
    def instruction(step: Step, dst: Any, src: Any) -> None:
        _whole(step, "dst", dst, meaning.types)
        _elementwise(step, dst, [_whole(step, "src", src, [dst.type])], meaning.function, dst.type)

    return instruction


def _binary(meaning: Meaning) -> Callable[..., None]:
    def instruction(step: Step, dst: Any, src0: Any, src1: Any) -> None:
        _whole(step, "dst", dst, meaning.types)
        sources = [_source(step, "src0", src0, dst.type), _source(step, "src1", src1, dst.type)]
        _elementwise(step, dst, sources, meaning.function, dst.type)

    return instruction


def _h_cmpv(step: Step, mask_tensor: Any, src0: Any, src1: Any, cmp_mode: str = "EQ") -> None:
    """Here a mask is a bool tensor of the operands' shape."""
    compare = COMPARISONS[step.choice("cmp_mode", str(cmp_mode).lower(), COMPARISONS)]
    _whole(step, "dst", mask_tensor, dtypes.BOOLS)
    sources = [_whole(step, "src0", src0, NUMBERS), _source(step, "src1", src1, src0.type)]
    _elementwise(step, mask_tensor, sources, compare, src0.type)


def _h_sel(step: Step, dst: Any, src0: Any, src1: Any, mask_tensor: Any) -> None:
    _whole(step, "dst", dst, NUMBERS)
    sources = [_source(step, "src0", src0, dst.type), _source(step, "src1", src1, dst.type)]
    flags = _whole(step, "mask_tensor", mask_tensor, dtypes.BOOLS)
    _elementwise(step, dst, [flags, *sources], where, dst.type)


def _reduce(reduction: Primitive) -> Callable[..., None]:
    def instruction(step: Step, dst: Any, src: Any, axis: Any = None) -> None:
        _whole(step, "src", src, NUMBERS)
        _whole(step, "dst", dst, [src.type])
        rank = len(src.shape)
        given = range(rank) if axis is None else axis if isinstance(axis, list | tuple) else [axis]
        axes = {step.fixed("axis", each, -rank, rank - 1) % rank for each in given}
        present = [at for at in range(rank) if (src.shape[at] == 1) is not True]
        _same_shape(step, dst, [src.shape[at] for at in present if at not in axes], "the result")

        @step.does
        def _(machine: Machine) -> None:
            box = _box(machine, [src])
            if box is None:
                return
            kept = [box.positions[n] for n, at in enumerate(present) if at not in axes]
            values = where(box.valid, box.read(src), neutral_element(reduction, src.type))
            values = values.reduced(reduction, *(n for n, at in enumerate(present) if at in axes))
            shapes = [(each.shape[0], *[1] * (len(kept) - n - 1)) for n, each in enumerate(kept)]
            places = _Box(machine, [x.reshape(*s) for x, s in zip(kept, shapes, strict=True)], None)
            valid = None
            for at, length in zip(places.positions, _axes(dst)[0], strict=True):
                inside = at < machine.number(length)
                valid = inside if valid is None else valid & inside
            machine.write(dst, places.offsets(_axes(dst)[1]), values, valid)

    return instruction


INSTRUCTIONS: dict[str, Callable[..., None]] = {
    "h_cast": _h_cast,
    "h_cmpv": _h_cmpv,
    "h_data_move": _h_data_move,
    "h_duplicate": _h_duplicate,
    "h_reduce_max": _reduce(p.reduce_max),
    "h_reduce_min": _reduce(p.reduce_min),
    "h_reduce_sum": _reduce(p.reduce_sum),
    "h_sel": _h_sel,
    **{f"h_{name}": _unary(meaning) for name, meaning in UNARY.items()},
    **{f"h_{name}": _binary(meaning) for name, meaning in BINARY.items()},
}
