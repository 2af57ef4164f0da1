"""Dropout layers. They act only after `set_train()`."""

from typing import Any, ClassVar

from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.nn._cell import Cell
from lamina.ops._checks import fraction
from lamina.ops._random import dropped


class Dropout(Cell):
    """Zeroes elements at random. The first argument is the share to keep; `p` that to drop."""

    def __init__(self, keep_prob: float = 0.5, p: float | None = None, dtype: Any = None) -> None:
        super().__init__()
        if p is None and not 0 < keep_prob <= 1:
            raise ArgumentError(
                f"Dropout got keep_prob={keep_prob}, and needs a number above 0 and up to 1",
                "its first argument is the share to keep; give the share to drop as p=...",
            )
        self.keep_prob, self.p = keep_prob, None if p is None else fraction(p, "Dropout", "p")

    def construct(self, x: Tensor) -> Tensor:
        p = 1 - self.keep_prob if self.p is None else self.p
        return dropped(self.cls_name, x, p, self.training)

    def extend_repr(self) -> str:
        return self._settings("keep_prob" if self.p is None else "p")


class _ChannelDropout(Cell):
    _rank: ClassVar[int]

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = fraction(p, self.cls_name, "p")

    def construct(self, x: Tensor) -> Tensor:
        return dropped(self.cls_name, x, self.p, self.training, self._rank)

    def extend_repr(self) -> str:
        return self._settings("p")


class Dropout1d(_ChannelDropout):
    """Zeroes each channel of each sequence with probability `p`."""

    _rank = 1


class Dropout2d(_ChannelDropout):
    """Zeroes each channel of each image with probability `p`."""

    _rank = 2


class Dropout3d(_ChannelDropout):
    """Zeroes each channel of each volume with probability `p`."""

    _rank = 3
