"""What a TPU-MLIR file says, as plain records."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from lamina.errors import FileError, VerificationError
from lamina.ir import DType, Shape, TensorType
from lamina.source import Location

Box: TypeAlias = tuple[range, ...]
"""A part of a tensor: some indices along each axis."""


def whole(shape: Shape) -> Box:
    """The box that holds all of a tensor."""
    return tuple(map(range, shape))


def sizes(box: Box) -> Shape:
    """The shape of what a box holds."""
    return tuple(map(len, box))


class Element(NamedTuple):
    """How a number is stored. With a scale, `q` stands for `(q - zero_point) * scale`."""

    dtype: DType
    scale: float | None = None
    zero_point: int = 0


@dataclass(eq=False)
class Term:
    """A tensor of the file. An `origin` file leaves most shapes open."""

    name: str
    declared: Shape | None
    element: Element
    address: int | None
    place: Location
    is_weight: bool = False

    @property
    def shape(self) -> Shape:
        if self.declared is None:
            raise refusal(self.place, f"the shape of {self.name!r} is needed, but is not stated")
        return self.declared

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.element.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def refusal(place: Location, problem: str, fix: str = "") -> FileError:
    """The error for a file that is malformed, or that uses what is not implemented."""
    return FileError(place.file, f"at line {place.line}: {problem}", fix)


def fault(place: Location, problem: str, fix: str = "") -> VerificationError:
    """The error for a well-formed file whose slices or addresses are wrong."""
    return VerificationError(f"{place.file} at line {place.line}: {problem}", fix)


_REQUIRED: Any = object()


@dataclass(eq=False)
class Node:
    """An op. An operand or a result of type `none` is None."""

    dialect: str
    kind: str
    inputs: list[Term | None]
    outputs: list[Term | None]
    attributes: Mapping[str, Any]
    place: Location
    blocks: list[Block] = field(default_factory=list)

    def __str__(self) -> str:
        names = [term.name for term in self.outputs if term and term.name]
        return f"{self.dialect}.{self.kind}" + (f" {names[0]!r}" if names else "")

    def refusal(self, problem: str, fix: str = "") -> FileError:
        return refusal(self.place, f"{self} {problem}", fix)

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def input(self, position: int = 0) -> Term:
        term = self.inputs[position] if position < len(self.inputs) else None
        if term is None:
            raise self.refusal(f"lacks its operand {position}")
        return term

    @property
    def output(self) -> Term:
        """The first result that exists."""
        term = next(filter(None, self.outputs), None)
        if term is None:
            raise self.refusal("has no result")
        return term

    def _attribute(self, key: str, default: Any, kinds: tuple[type, ...], wanted: str) -> Any:
        if key not in self.attributes:
            if default is _REQUIRED:
                raise self.refusal(f"lacks the attribute {key}")
            return default
        if not isinstance(self.attributes[key], kinds):
            raise self.refusal(f"needs {wanted} for {key}, but has {self.attributes[key]!r}")
        return self.attributes[key]

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self._attribute(key, default, (int,), "true or false"))

    def integer(self, key: str, default: int = _REQUIRED) -> int:
        return int(self._attribute(key, default, (int,), "an integer"))

    def number(self, key: str, default: float = _REQUIRED) -> float:
        return float(self._attribute(key, default, (int, float), "a number"))

    def numbers(self, key: str, default: tuple[float, ...] = _REQUIRED) -> tuple[float, ...]:
        found: tuple[float, ...] = self._attribute(key, default, (tuple,), "a list")
        if not all(isinstance(item, int | float) for item in found):
            raise self.refusal(f"needs a list of numbers for {key}, but has {found!r}")
        return found

    def integers(self, key: str, default: Shape = _REQUIRED) -> Shape:
        """A list of integers. A lone integer counts as a list of one."""
        found = self._attribute(key, default, (tuple, int), "a list")
        items = found if isinstance(found, tuple) else (found,)
        if not all(isinstance(item, int) for item in items):
            raise self.refusal(f"needs a list of integers for {key}, but has {found!r}")
        return items

    def choice(self, key: str, known: Collection[str], default: str = _REQUIRED) -> str:
        """An enum, which `top` spells as a string and `tpu` as `#tpu<kind VALUE>`."""
        text: str = self._attribute(key, default, (str,), "a name")
        word = text.rpartition(" ")[2]
        if word not in known:
            raise self.refusal(f"has {key} = {word!r}, but only {', '.join(known)} can be run")
        return word

    def axis(self, rank: int, default: int = _REQUIRED, key: str = "axis") -> int:
        axis = self.integer(key, default)
        if not -rank <= axis < rank:
            raise self.refusal(f"has {key} = {axis}, but there are {rank} axes")
        return axis % rank


@dataclass(eq=False)
class Block:
    """A function's body or an op's region. A region may use the tensors around it."""

    arguments: list[Term]
    nodes: list[Node]
    results: list[Term]
    place: Location
    name: str = ""

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()

    def captured(self) -> list[Term]:
        """The tensors from outside that it uses."""
        own = set(self.arguments)
        used: list[Term | None] = []
        for node in self.nodes:
            used += [*node.inputs, *(term for block in node.blocks for term in block.captured())]
            own.update(filter(None, node.outputs))
        return [term for term in dict.fromkeys([*used, *self.results]) if term and term not in own]


@dataclass(frozen=True)
class Program:
    """`main` and the functions that it reaches. A call's attribute `callee` is a Block."""

    main: Block
    functions: list[Block]
    facts: Mapping[str, Any]
    """The attributes of the modules around `main`, without the prefix `module.`."""

    def walk(self) -> Iterator[Node]:
        for function in self.functions:
            yield from function.walk()
