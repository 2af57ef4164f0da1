"""The record of a forward pass, and the backward pass over it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from lamina.core.dispatch import Raw, current_location, state
from lamina.ir import TensorType
from lamina.source import Location
from lamina.transforms.autodiff.cotangent import Contribution, Cotangent
from lamina.transforms.autodiff.linear import Contributions

Pullback: TypeAlias = Callable[[list[Cotangent | None]], Contributions]
"""From the cotangents of an op's results, not all None, to those of its operands."""


class Node:
    """An active value. It holds no data, so only what pullbacks need is kept alive."""

    __slots__ = ("type",)

    def __init__(self, like: Raw) -> None:
        self.type = TensorType(like.shape, like.dtype)


class _Entry(NamedTuple):
    inputs: Sequence[Node | None]
    outputs: Sequence[Node | None]
    pullback: Pullback
    location: Location | None


def totals(cotangents: Iterable[Cotangent | None]) -> list["Raw | None"]:
    """Each cotangent as one tensor."""
    return [None if cotangent is None else cotangent.total() for cotangent in cotangents]


class Tape:
    """The ops that a derivative passes through, in order."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def record(
        self, inputs: Sequence[Node | None], outputs: Sequence[Node | None], pullback: Pullback
    ) -> None:
        self._entries.append(_Entry(inputs, outputs, pullback, current_location()))

    def pull_back(
        self,
        seeds: Iterable[tuple[Node | None, "Raw | None"]],
        wanted: Sequence[Node | None],
        last_use: bool = False,
    ) -> list["Raw | None"]:
        """The cotangents of the `wanted` nodes. The last use frees each entry once it has run."""
        sums: dict[Node | None, Cotangent] = {}
        for node, seed in seeds:
            _add(sums, node, seed)
        kept, outer = set(wanted), state.location
        try:
            for inputs, outputs, pullback, location in self._backwards(last_use):
                cotangents = [
                    sums.get(node) if node in kept else sums.pop(node, None) for node in outputs
                ]
                if not any(cotangents):
                    continue
                state.location = location
                for node, part in zip(inputs, pullback(cotangents), strict=True):
                    _add(sums, node, part)
        finally:
            state.location = outer
        return totals(map(sums.get, wanted))

    def _backwards(self, consume: bool) -> Iterator[_Entry]:
        entries = self._entries if consume else self._entries.copy()
        while entries:
            yield entries.pop()


def _add(
    sums: dict[Node | None, Cotangent], node: Node | None, part: "Contribution | None"
) -> None:
    if node is None or part is None:
        return
    if node not in sums:
        if isinstance(part, Cotangent):
            sums[node] = part
            return
        sums[node] = Cotangent(node.type)
    sums[node].add(part)
