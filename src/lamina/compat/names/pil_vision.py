"""The transforms whose defaults differ in MindSpore 1.x's `vision.py_transforms`."""

from collections.abc import Sequence

from lamina.dataset import vision

__all__ = ["Decode", "Normalize"]


class Decode(vision.Decode):
    """Gives a PIL image."""

    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(vision.Normalize):
    """Takes the channels first, as `ToTensor` leaves them."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)
