"""The record that defines an op, and what its definition is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from lamina.core.dispatch import concrete
from lamina.core.promotion import to_raw
from lamina.core.tensor import Tensor, wrap
from lamina.errors import TraceError
from lamina.formats.tpu_mlir import arithmetic
from lamina.formats.tpu_mlir.chips import Chip
from lamina.formats.tpu_mlir.program import Box, Node, sizes
from lamina.ir import Array, Shape

Operand: TypeAlias = Tensor | Array | None
"""In its storage type. A weight stays an array, so that it can be unpacked during the import."""


def tensor_of(operand: Tensor | Array) -> Tensor:
    """An operand as a Tensor."""
    return operand if isinstance(operand, Tensor) else wrap(operand)


@dataclass(eq=False)
class Call(Node):
    """An op with its operands: whole ones, or the parts that one slice of its result needs."""

    operands: Sequence[Operand] = field(default_factory=list)
    chip: Chip | None = None
    """None while the weights are plain."""
    box: Box | None = None
    """The part of the result to compute, if not all."""

    def __getitem__(self, position: int) -> Tensor:
        """An operand, as float32 or int64."""
        return arithmetic.widened(tensor_of(self._given(position)))

    def _given(self, position: int) -> Tensor | Array:
        name, operand = self.input(position).name, self.operands[position]
        if operand is None:
            raise self.refusal(f"needs data, but {name!r} is a scratch buffer")
        return operand

    def every(self) -> list[Tensor]:
        return [self[position] for position in range(len(self.inputs))]

    def constant(self, position: int) -> Array:
        """An operand that does not depend on the model's inputs, in its storage type."""
        name, operand = self.input(position).name, self._given(position)
        if not isinstance(operand, Tensor):
            return operand
        try:
            return concrete(to_raw(operand), "an import")
        except TraceError:
            raise self.refusal(f"needs {name!r} to be a constant, but it is computed") from None

    def listed(self, key: str, position: int) -> Shape:
        """Integers that come from an operand if there is one, else from an attribute."""
        if self.has(position):
            return tuple(int(item) for item in self.constant(position).flat)
        return self.integers(key)

    def centred(self, position: int) -> Tensor:
        """An operand less its zero point."""
        zero_point = self.input(position).element.zero_point
        return self[position] - zero_point if zero_point else self[position]

    def by_channel(self, values: Any, rank: int) -> Any:
        """One value, or one for each channel, laid along axis 1 of the result."""
        flat = values.reshape(-1)
        if self.box and flat.size > 1:
            flat = flat[self.box[1].start : self.box[1].stop]
        return flat.reshape(-1, *[1] * (rank - 2))

    @property
    def shape(self) -> Shape | None:
        """Of what is to be computed, if the file says."""
        return sizes(self.box) if self.box else self.output.declared

    @property
    def is_quantised(self) -> bool:
        """Whether integers go in and come out, so that multipliers and shifts apply."""
        return all(arithmetic.is_integer(term.element) for term in (self.input(), self.output))

    @property
    def zero_point(self) -> int:
        return self.output.element.zero_point

    def rounding(self, default: str, key: str = "round_mode") -> str:
        return self.choice(key, arithmetic.ROUNDINGS, default)


class Needs(NamedTuple):
    """What computing one part of a result takes."""

    operands: dict[int, Box]
    """By position. The other operands are needed whole."""
    result: Box
    """What those give: the part that was asked for, or more."""
    slack: int | None = None
    """How far TPU-MLIR's own slice may run on past the need. None if that is not known."""


Reach: TypeAlias = Callable[[Node, Box], Needs]


class Definition(NamedTuple):
    """The meaning of an op, in both dialects.

    `compute` gives float32 or int64. The fused ReLU and the rounding to storage follow it.
    """

    compute: Callable[[Call], Any]
    attributes: str = ""
    """Those that it implements, or that do not bear on its result."""
    reach: Reach | None = None
    """Without one, the op is never run on slices."""
    unread: tuple[int, ...] = ()
    """Operands that only the hardware uses, such as scratch buffers and index tables."""
