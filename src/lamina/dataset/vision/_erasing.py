"""Transforms that cover parts of an image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina.dataset import _checks
from lamina.dataset._randomness import row_generator
from lamina.dataset.vision._images import Image, Sometimes, Transform
from lamina.errors import ArgumentError, ShapeError


class CutOut(Transform):
    """Sets random squares to zero. A square may reach past the edge."""

    def __init__(self, length: int, num_patches: int = 1, is_hwc: bool = True) -> None:
        self.length = _checks.whole("length", length)
        self.num_patches, self.is_hwc = _checks.whole("num_patches", num_patches), is_hwc

    def _apply(self, image: Image) -> Image:
        result = np.array(image)
        planes = np.moveaxis(result, -1, -3) if self.is_hwc and result.ndim > 2 else result
        size = planes.shape[-2:]
        if self.length > min(size):
            raise ShapeError(
                f"CutOut's length {self.length} exceeds an image of {size[0]} x {size[1]}",
                "pass is_hwc=False after ToTensor or HWC2CHW, and only then",
            )
        corners = row_generator().integers(size, size=(self.num_patches, 2)) - self.length // 2
        for top, left in corners:
            planes[..., max(top, 0) : top + self.length, max(left, 0) : left + self.length] = 0
        return result


class RandomErasing(Sometimes):
    """Fills a random rectangle of a (channels, height, width) image with a value or "random"."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        max_attempts: int = 10,
    ) -> None:
        super().__init__(prob)
        self.scale = _checks.interval("scale", scale, 0)
        self.ratio = _checks.interval("ratio", ratio, 1e-6)
        if isinstance(value, str) and value != "random":
            raise ArgumentError(f'value must be a number, a colour or "random", got {value!r}')
        self.value, self.inplace = value, inplace
        self.max_attempts = _checks.whole("max_attempts", max_attempts, 1)

    def _apply(self, image: Image) -> Image:
        result, random = np.array(image, copy=None if self.inplace else True), row_generator()
        if result.ndim != 3:
            raise ShapeError(f"RandomErasing needs (channels, height, width), got {result.shape}")
        _, whole_height, whole_width = result.shape
        for _ in range(self.max_attempts):
            area = random.uniform(*self.scale) * whole_height * whole_width
            ratio = random.uniform(*self.ratio)
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if height < whole_height and width < whole_width:
                top, left = random.integers([whole_height - height + 1, whole_width - width + 1])
                patch = result[:, top : top + height, left : left + width]
                is_noise = isinstance(self.value, str)
                patch[...] = (
                    random.normal(size=patch.shape)
                    if is_noise
                    else np.reshape(self.value, (-1, 1, 1))
                )
                break
        return result
