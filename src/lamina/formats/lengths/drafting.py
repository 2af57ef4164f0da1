"""What a format's writer must offer for lengths to stay open in its files."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeAlias, TypeVar

from lamina.formats.lengths.formulas import Series
from lamina.ir import Array, Function, Op, Shape

Draft = TypeVar("Draft")
"""A format's own graph, before it is encoded."""
OpenShape: TypeAlias = tuple[int | str | None, ...]
Outline: TypeAlias = list[tuple[Hashable, Op | None]]
"""For each node, all that must not depend on a length, and its op."""


class UnfittedError(Exception):
    """These ops have a constant that follows the lengths in no known way."""

    def __init__(
        self,
        ops: Sequence[Op | None],
        problem: str = "a constant follows it in no way that can be written",
    ) -> None:
        self.ops, self.problem = ops, problem


class Drafter(Protocol[Draft]):
    """Makes, merges and saves the drafts of one format."""

    def draft(self, function: Function) -> Draft:
        """Raises FileError if the format lacks something."""

    def outline(self, draft: Draft) -> Outline:
        """Drafts with equal outlines can be merged."""

    def constants(self, draft: Draft) -> Iterable[Array]:
        """The arrays in it."""

    def merge(self, drafts: Sequence[Draft]) -> None:
        """Make the first draft compute the constants that differ, or raise UnfittedError."""

    def declare(self, draft: Draft, shapes: Sequence[OpenShape]) -> None:
        """Set the shapes of the inputs, and then of the outputs."""

    def save(self, draft: Draft, function: Function, path: Path) -> None:
        """Write the file, with the function's names for its inputs and outputs."""


def merged_shape(shapes: Iterable[Shape | OpenShape], names: Mapping[Series, str]) -> OpenShape:
    """One tensor's shape in all drafts, with a name or None where they differ."""
    return tuple(
        names.get(sizes) if len(set(sizes)) > 1 else sizes[0] for sizes in zip(*shapes, strict=True)
    )


def numbered(shape: OpenShape) -> Shape:
    """The shape with -1 for each open length."""
    return tuple(size if isinstance(size, int) else -1 for size in shape)


def varying_lengths(shapes: Sequence[Shape]) -> dict[Series, int]:
    """The lengths of one tensor that differ between the drafts, each with its axis."""
    if len(set(map(len, shapes))) > 1:
        return {}
    columns = list(zip(*shapes, strict=True))
    return {sizes: columns.index(sizes) for sizes in columns if len(set(sizes)) > 1}


def are_same(arrays: Sequence[Array]) -> bool:
    """Whether all have the same shape and bits. Views of one weight are not read."""
    return all(
        each.__array_interface__ == arrays[0].__array_interface__
        or (each.shape == arrays[0].shape and each.tobytes() == arrays[0].tobytes())
        for each in arrays[1:]
    )
