"""The record that defines a primitive."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from types import MappingProxyType
from typing import Any, NamedTuple

from lamina.ir import dtypes
from lamina.ir.dtypes import Array, DType
from lamina.ir.types import Shape


class Family(Enum):
    """Primitives of one family share their rules in the layers above."""

    ELEMENTWISE = "elementwise"
    CREATION = "creation"
    VIEW = "view"
    """Shows its operand's elements in another arrangement, without copying."""
    ASSEMBLY = "assembly"
    """Builds a tensor out of pieces."""
    INDEXING = "indexing"
    REDUCTION = "reduction"
    CONTRACTION = "contraction"
    WINDOW = "window"
    """Convolution and pooling. `simplify` turns them into views, products and reductions."""
    CONTROL = "control"
    HOST = "host"
    """No target generates code for it: it runs in a host subnet."""
    MEMORY = "memory"
    """Appears only once layer groups are formed."""


class Access(NamedTuple):
    """How one axis of an operand follows one loop axis of its op.

    Loop index `i` reads the `width` elements that start at `offset + stride * (i // divisor)`.
    """

    axis: int
    offset: int = 0
    stride: int = 1
    width: int = 1
    divisor: int = 1


class IndexMap(NamedTuple):
    """Which elements of the operands each element of the result needs.

    The loop axes are the result's axes followed by the `reduced` ones. An operand axis with no
    Access is needed whole.
    """

    operands: tuple[tuple[Access | None, ...], ...]
    reduced: Shape = ()
    """The lengths of the axes that are summed away."""
    indivisible: frozenset[int] = frozenset()
    """Result axes that can only be computed whole."""


class Sample(NamedTuple):
    """A valid use of a primitive. A shape stands for any data of the dtype under test."""

    operands: tuple[Shape | Array, ...]
    attrs: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True, eq=False, slots=True)
class Primitive:
    """One operation. Its callables take the operands by position and the attributes by name."""

    name: str
    family: Family
    infer: Callable[..., Any]
    """Operand types to the result's type (a tuple with `multiple_results`); checks the use."""
    evaluate: Callable[..., Any]
    """The meaning, in NumPy. Only a view may return memory that it shares with an operand."""
    index_map: Callable[..., IndexMap] | None = None
    """From the operand types. A primitive that has one can join a layer group."""
    samples: Callable[[], Iterable[Sample]] = tuple
    dtypes: frozenset[DType] = dtypes.ALL
    """What its data operands may hold."""
    multiple_results: bool = False
    has_effect: bool = False
    """It is never removed, merged or reordered."""

    def __repr__(self) -> str:
        return self.name
