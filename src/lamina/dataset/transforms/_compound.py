"""Transforms made of others."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina.dataset import _checks
from lamina.dataset._mapping import apply_in_turn
from lamina.dataset._randomness import row_generator


class Compose:
    """Applies transforms in turn."""

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        self.transforms = _checks.callables("transforms", transforms)

    def _chosen(self) -> Sequence[Callable[..., Any]]:
        return self.transforms

    def __call__(self, *values: Any) -> Any:
        result = apply_in_turn(self._chosen(), values)
        return result[0] if isinstance(result, tuple) and len(result) == 1 else result


class RandomApply(Compose):
    """Applies all the transforms with the chance `prob`, and otherwise none."""

    def __init__(self, transforms: Sequence[Callable[..., Any]], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = _checks.within("prob", prob, 0, 1)

    def _chosen(self) -> Sequence[Callable[..., Any]]:
        return self.transforms if row_generator().random() < self.prob else []


class RandomChoice(Compose):
    """Applies one of the transforms."""

    def _chosen(self) -> Sequence[Callable[..., Any]]:
        return [self.transforms[row_generator().integers(len(self.transforms))]]


class RandomOrder(Compose):
    """Applies the transforms in a random order."""

    def _chosen(self) -> Sequence[Callable[..., Any]]:
        return [self.transforms[at] for at in row_generator().permutation(len(self.transforms))]
