"""Resizing, cropping, padding and flipping."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lamina.dataset import _checks
from lamina.dataset._randomness import row_generator
from lamina.dataset.vision._images import (
    Border,
    Edit,
    Image,
    Inter,
    Sometimes,
    Transform,
    decode,
    fill_for,
    is_pil,
    on_pixels,
    size_of,
    size_pair,
)
from lamina.dataset.vision._resampling import resize
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Array

Size: TypeAlias = int | Sequence[int]


def _crop(image: Image, top: int, left: int, height: int, width: int) -> Image:
    whole_height, whole_width = size_of(image)
    if top + height > whole_height or left + width > whole_width:
        raise ShapeError(
            f"a crop of {height} x {width} at ({top}, {left}) does not fit an image of "
            f"{whole_height} x {whole_width}",
            "resize or pad it first; images are (height, width, channels)",
        )
    if is_pil(image):
        return image.crop((left, top, left + width, top + height))
    return on_pixels(lambda array: array[..., top : top + height, left : left + width, :], image)


class Resize(Transform):
    """Resizes to (height, width). One length is for the shorter side, and keeps the proportions."""

    def __init__(self, size: Size, interpolation: Inter = Inter.LINEAR) -> None:
        self.size, self.interpolation = size_pair("size", size), Inter(interpolation)
        self._keeps_ratio = np.size(size) == 1

    def _resized(self, image: Image, interpolation: Inter) -> Image:
        size = self.size
        if self._keeps_ratio:
            height, width = size_of(image)
            shorter = min(height, width)
            size = height * size[0] // shorter, width * size[0] // shorter
        return resize(image, size, interpolation)

    def _apply(self, image: Image) -> Image:
        return self._resized(image, self.interpolation)


class RandomResize(Resize):
    """Resizes with a random interpolation."""

    def __init__(self, size: Size) -> None:
        super().__init__(size)

    def _edit_for(self, image: Image) -> Edit:
        drawn = (Inter.NEAREST, Inter.LINEAR, Inter.CUBIC, Inter.AREA)[row_generator().integers(4)]
        return lambda each: self._resized(each, drawn)


class Crop(Transform):
    """Cuts out `size` from the corner (top, left)."""

    def __init__(self, coordinates: Sequence[int], size: Size) -> None:
        self.top, self.left = (_checks.whole("coordinates", each) for each in coordinates)
        self.size = size_pair("size", size)

    def _apply(self, image: Image) -> Image:
        return _crop(image, self.top, self.left, *self.size)


class Pad(Transform):
    """Pads by one width, by (left and right, top and bottom) or by (left, top, right, bottom)."""

    def __init__(
        self, padding: Size, fill_value: Any = 0, padding_mode: Border = Border.CONSTANT
    ) -> None:
        widths = list(padding) if isinstance(padding, list | tuple) else [padding]
        if len(widths) not in (1, 2, 4):
            raise ArgumentError(f"padding must have 1, 2 or 4 widths, got {padding!r}")
        self.padding = [_checks.whole("padding", each) for each in widths] * (4 // len(widths))
        self.fill_value, self.padding_mode = fill_value, Border(padding_mode)

    def _padded(self, array: Array) -> Array:
        left, top, right, bottom = self.padding
        *lead, height, width, channels = array.shape
        if self.padding_mode != Border.CONSTANT:
            widths = [*[(0, 0)] * len(lead), (top, bottom), (left, right), (0, 0)]
            mode: Any = self.padding_mode.value
            return np.asarray(np.pad(array, widths, mode))
        shape = (*lead, top + height + bottom, left + width + right, channels)
        result = np.full(shape, fill_for(array, self.fill_value))
        result[..., top : top + height, left : left + width, :] = array
        return result

    def _apply(self, image: Image) -> Image:
        return on_pixels(self._padded, image) if any(self.padding) else image


class CenterCrop(Transform):
    """Cuts out the middle. A smaller image is padded with zeros."""

    def __init__(self, size: Size) -> None:
        self.size = size_pair("size", size)

    def _apply(self, image: Image) -> Image:
        (height, width), (old_height, old_width) = self.size, size_of(image)
        if is_pil(image):
            top, left = round((old_height - height) / 2), round((old_width - width) / 2)
            return image.crop((left, top, left + width, top + height))
        rows, columns = max(height - old_height, 0), max(width - old_width, 0)
        if rows or columns:
            image = Pad((columns - columns // 2, rows - rows // 2, columns // 2, rows // 2))(image)
        top, left = max(old_height - height, 0) // 2, max(old_width - width, 0) // 2
        return _crop(image, top, left, height, width)


class RandomCrop(Transform):
    """Pads, and cuts out `size` at a random place."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill_value: Any = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self.size, self.pad_if_needed = size_pair("size", size), pad_if_needed
        self.pad = Pad(padding or 0, fill_value, padding_mode)

    def _edit_for(self, image: Image) -> Edit:
        pad = self.pad
        spare = np.add(size_of(image), [sum(pad.padding[1::2]), sum(pad.padding[::2])]) - self.size
        if self.pad_if_needed and spare.min() < 0:
            rows, columns = (-spare).clip(0)
            widths = np.add(pad.padding, [columns, rows, columns, rows]).tolist()
            pad, spare = Pad(widths, pad.fill_value, pad.padding_mode), np.abs(spare)
        top, left = row_generator().integers(spare.clip(0) + 1).tolist()
        return lambda each: _crop(pad(each), top, left, *self.size)


class RandomResizedCrop(Transform):
    """Cuts out a random share `scale` of the area, with width / height in `ratio`, and resizes."""

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        self.size, self.interpolation = size_pair("size", size), Inter(interpolation)
        self.scale = _checks.interval("scale", scale, 0)
        self.ratio = _checks.interval("ratio", ratio, 1e-6)
        self.max_attempts = _checks.whole("max_attempts", max_attempts, 1)

    def _box(self, whole_height: int, whole_width: int) -> tuple[int, int, int, int]:
        random = row_generator()
        for _ in range(self.max_attempts):
            area = random.uniform(*self.scale) * whole_height * whole_width
            ratio = math.exp(random.uniform(*np.log(self.ratio)))
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= whole_height and 0 < width <= whole_width:
                top, left = random.integers([whole_height - height + 1, whole_width - width + 1])
                return int(top), int(left), height, width
        height = max(min(whole_height, round(whole_width / self.ratio[0])), 1)
        width = max(min(whole_width, round(whole_height * self.ratio[1])), 1)
        return (whole_height - height) // 2, (whole_width - width) // 2, height, width

    def _edit_for(self, image: Image) -> Edit:
        box = self._box(*size_of(image))
        return lambda each: resize(_crop(each, *box), self.size, self.interpolation)


class RandomCropDecodeResize(RandomResizedCrop):
    """`Decode`, and then `RandomResizedCrop`."""

    def _checked(self, image: Any) -> Image:
        return np.asarray(decode(image))


class HorizontalFlip(Transform):
    """Swaps left and right."""

    def _apply(self, image: Image) -> Image:
        return on_pixels(lambda array: np.flip(array, -2), image)


class VerticalFlip(Transform):
    """Swaps top and bottom."""

    def _apply(self, image: Image) -> Image:
        return on_pixels(lambda array: np.flip(array, -3), image)


class RandomHorizontalFlip(Sometimes, HorizontalFlip):
    """Swaps left and right with the chance `prob`."""


class RandomVerticalFlip(Sometimes, VerticalFlip):
    """Swaps top and bottom with the chance `prob`."""
