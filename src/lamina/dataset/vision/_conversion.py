"""From a file's bytes to pixels, and from pixels to a network's input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina.core.promotion import as_dtype
from lamina.dataset import _checks
from lamina.dataset.vision import _images
from lamina.dataset.vision._images import Image, Transform
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Array


class Decode:
    """Turns a file's bytes into a uint8 RGB image."""

    def __init__(self, to_pil: bool = False) -> None:
        self.to_pil = to_pil

    def __call__(self, data: Any) -> Image:
        image = _images.decode(data)
        return image if self.to_pil else np.array(image)


class ToPIL(Transform):
    """Makes a PIL image, so that the transforms after it compute as PIL does."""

    def _apply(self, image: Image) -> Image:
        return _images.to_pil(image)


class ToNumpy(Transform):
    """Makes an array."""

    def _apply(self, image: Image) -> Image:
        return np.array(image)


class HWC2CHW(Transform):
    """Puts the channels before height and width. An image without a channel axis stays."""

    def _apply(self, image: Image) -> Image:
        array = np.asarray(image)
        return array.copy() if array.ndim == 2 else array.swapaxes(-1, -2).swapaxes(-2, -3).copy()


class ToTensor(Transform):
    """Puts the channels first, and divides by 255. The result is a NumPy array."""

    def __init__(self, output_type: Any = np.float32) -> None:
        self.output_type = as_dtype(output_type)

    def _apply(self, image: Image) -> Image:
        array = np.moveaxis(np.atleast_3d(image), -1, -3)
        working = np.result_type(self.output_type, np.float32)
        return (array.astype(working, order="C") / 255).astype(self.output_type, copy=False)


class Rescale:
    """`image * rescale + shift`, in float32."""

    def __init__(self, rescale: float, shift: float) -> None:
        self.rescale = _checks.within("rescale", rescale, -np.inf)
        self.shift = _checks.within("shift", shift, -np.inf)

    def __call__(self, image: Any) -> Array:
        return np.asarray(image, np.float32) * self.rescale + self.shift


class Normalize(Transform):
    """`(image - mean) / std` for each channel, in float32. `is_hwc` says where the channels are."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        self.mean, self.std = (np.array(each, np.float32, ndmin=1) for each in (mean, std))
        self.is_hwc = is_hwc
        if self.mean.ndim != 1 or self.mean.shape != self.std.shape or not (self.std > 0).all():
            raise ArgumentError(
                f"Normalize needs a mean and a positive std for each channel, got {mean} and {std}"
            )

    def _apply(self, image: Image) -> Image:
        array = np.asarray(image, np.float32)
        channels = 1 if array.ndim == 2 else array.shape[-1 if self.is_hwc else -3]
        if len(self.mean) not in (1, channels):
            raise ShapeError(
                f"Normalize has {len(self.mean)} means, but an image of shape {array.shape} has "
                f"{channels} channels with is_hwc={self.is_hwc}",
                "pass is_hwc=False after ToTensor or HWC2CHW, and only then",
            )
        if array.ndim == 2 or self.is_hwc:
            # A whole row of means, since NumPy is slow to broadcast over a short last axis.
            mean, std = (np.tile(each, (array.shape[-2], 1)) for each in (self.mean, self.std))
        else:
            mean, std = self.mean[:, None, None], self.std[:, None, None]
        return (array - mean) / std
