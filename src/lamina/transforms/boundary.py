"""The trees that go into and come out of a transformed function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lamina.core.dispatch import Raw
from lamina.core.promotion import to_raw
from lamina.core.storage import Storage, detached, read
from lamina.core.tensor import Tensor, wrap
from lamina.core.weak import wrap_weak
from lamina.transforms import trees
from lamina.transforms.layered import Layer, LayeredTrace


def name_of(function: Callable[..., Any]) -> str:
    """What to call a function or Cell in messages."""
    return getattr(function, "__name__", type(function).__name__)


def is_numeric(leaf: Any) -> bool:
    """Whether a leaf is a tensor, or can be made one."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind not in "OSUMm"
    return isinstance(leaf, Storage | int | float | complex)


def outline(tree: Any) -> str:
    """A tree's shape in a few characters, for messages."""
    leaves, structure = trees.flatten(tree)
    return str(trees.unflatten(structure, ["*"] * len(leaves))).replace("'*'", "*")[:200]


def leaves_like(pattern: Any, tree: Any) -> list[Any] | None:
    """What `tree` has for each leaf of `pattern`, or None if they are nested differently.

    Lists and tuples stand for each other, and None in `tree` stands for all the leaves there.
    """
    leaves, structure = trees.flatten(pattern)
    if tree is None or pattern is None:
        return [None] * len(leaves)
    if structure.is_leaf():
        return None if isinstance(tree, tuple | dict) else [tree]
    if isinstance(pattern, dict) and isinstance(tree, dict) and set(pattern) == set(tree):
        parts = [leaves_like(pattern[key], tree[key]) for key in pattern]
    elif isinstance(pattern, tuple | list) and isinstance(tree, tuple | list):
        parts = [*map(leaves_like, pattern, tree)] if len(pattern) == len(tree) else [None]
    else:
        others, found = trees.flatten(tree)
        return others if found == structure else None
    return (
        None if any(part is None for part in parts) else [x for part in parts for x in part or ()]
    )


def with_leaves(args: Sequence[Any], replacements: Mapping[int, Any]) -> list[Any]:
    """The arguments with some leaves replaced. One without any stays the same object."""
    result, start = [], 0
    for argument in args:
        leaves, structure = trees.flatten(argument)
        places = range(start, start + len(leaves))
        if any(at in replacements for at in places):
            argument = trees.unflatten(structure, map(replacements.get, places, leaves))
        result.append(argument)
        start += len(leaves)
    return result


def released(raw: Raw) -> Tensor:
    """A result for the caller, in memory of its own."""
    return wrap(detached(raw))


class Returned:
    """What a function returned, read while its trace runs. Tensors are kept as layers."""

    def __init__(self, trace: LayeredTrace, tree: Any, numbers_too: bool = True) -> None:
        """Without `numbers_too`, Python numbers and arrays stay as they are."""
        leaves, self.structure = trees.flatten(tree)
        self.layers: list[Layer | None] = []
        self._weak = [not numbers_too and getattr(leaf, "_weak", False) is True for leaf in leaves]
        self._others: list[Any] = []
        for leaf, weak in zip(leaves, self._weak, strict=True):
            counts = is_numeric(leaf) if numbers_too else isinstance(leaf, Storage)
            self.layers.append(trace.lift(read(leaf) if weak else to_raw(leaf)) if counts else None)
            self._others.append(None if counts else leaf)

    def other_leaves(self) -> list[Any]:
        """The leaves that are not tensors."""
        return [leaf for leaf in self._others if leaf is not None]

    def rebuild(self, contents: Callable[[int, Layer], Raw] = lambda _, layer: layer.value) -> Any:
        """The tree for the caller, with the `contents` of each layer, given its position."""
        leaves = list(self._others)
        for at, layer in enumerate(self.layers):
            if layer is not None:
                leaves[at] = (wrap_weak if self._weak[at] else wrap)(detached(contents(at, layer)))
        return trees.unflatten(self.structure, leaves)
