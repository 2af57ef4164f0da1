"""Rotations and other affine maps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina.dataset import _checks
from lamina.dataset._randomness import row_generator
from lamina.dataset.vision._images import (
    Edit,
    Image,
    Inter,
    Transform,
    fill_for,
    is_pil,
    pil_filter,
    size_of,
)
from lamina.dataset.vision._resampling import warp
from lamina.errors import ArgumentError
from lamina.ir import Array


def _shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def _clockwise(degrees: float) -> Array:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _range(name: str, given: Any) -> tuple[float, float]:
    """A pair (least, most), or one number that stands for (-it, it)."""
    if isinstance(given, list | tuple):
        return _checks.interval(name, given, -math.inf)
    most = _checks.within(name, given, 0)
    return -most, most


class Rotate(Transform):
    """Turns anticlockwise about the middle or (x, y). `expand` grows the image to hold it all."""

    def __init__(
        self,
        degrees: float,
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: Any = 0,
    ) -> None:
        self.degrees = _checks.within("degrees", degrees, -math.inf)
        self.resample, self.expand = Inter(resample), expand
        self.center, self.fill_value = center, fill_value

    def _rotated(self, image: Image, degrees: float) -> Image:
        if is_pil(image):
            fill = tuple(fill_for(np.atleast_3d(image), self.fill_value).tolist())
            resample = pil_filter(self.resample)
            return image.rotate(degrees, resample, self.expand, self.center, fillcolor=fill)
        size = height, width = size_of(image)
        middle = np.array([width - 1, height - 1]) / 2
        center = middle if self.center is None else np.array(self.center)
        turn, target = _clockwise(-degrees), center
        if self.expand:
            extent = np.abs(turn[:2, :2]) @ [width, height]
            size, center, target = (round(extent[1]), round(extent[0])), middle, (extent - 1) / 2
        matrix = _shift(*target) @ turn @ _shift(*-center)
        return warp(image, matrix, size, self.resample, self.fill_value)

    def _apply(self, image: Image) -> Image:
        return self._rotated(image, self.degrees)


class RandomRotation(Rotate):
    """Turns by a random angle: from -degrees to degrees, or within a pair."""

    def __init__(
        self,
        degrees: float | Sequence[float],
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: Any = 0,
    ) -> None:
        super().__init__(0, resample, expand, center, fill_value)
        self.angles = _range("degrees", degrees)

    def _edit_for(self, image: Image) -> Edit:
        degrees = row_generator().uniform(*self.angles)
        return lambda each: self._rotated(each, degrees)


class Affine(Transform):
    """Shears, turns clockwise and scales about the middle, and moves by shares of the size."""

    def __init__(
        self,
        degrees: float,
        translate: Sequence[float],
        scale: float,
        shear: float | Sequence[float],
        resample: Inter = Inter.NEAREST,
        fill_value: Any = 0,
    ) -> None:
        shear_x, shear_y = np.tan(np.radians(shear if np.ndim(shear) else [shear, 0]))
        slant = np.array([[1, -shear_x, 0], [-shear_y, 1 + shear_x * shear_y, 0], [0, 0, 1]])
        scale = _checks.within("scale", scale, 1e-6)
        self.matrix = _clockwise(degrees) @ np.diag([scale, scale, 1]) @ slant
        self.translate = [_checks.within("translate", each, -1, 1) for each in translate]
        self.resample, self.fill_value = Inter(resample), fill_value

    def _apply(self, image: Image) -> Image:
        size = height, width = size_of(image)
        # For a PIL image, MindSpore's middle lies half a pixel further down and right.
        middle = (np.array([width, height]) - (not is_pil(image))) / 2
        target = middle + np.multiply(self.translate, [width, height])
        matrix = _shift(*target) @ self.matrix @ _shift(*-middle)
        return warp(image, matrix, size, self.resample, self.fill_value)


class RandomAffine(Transform):
    """`Affine` with random settings. `translate` and `shear` are (x range) or (x range, y range).

    For a PIL image, two `translate` values are the most in x and in y, as in MindSpore.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        resample: Inter = Inter.NEAREST,
        fill_value: Any = 0,
    ) -> None:
        self.angles = _range("degrees", degrees)
        self.translate = tuple(translate or (0, 0))
        if len(self.translate) not in (2, 4):
            raise ArgumentError(f"translate must have 2 or 4 values, got {translate!r}")
        self.scale = _checks.interval("scale", scale or (1, 1), 0)
        shears = (shear[:2], shear[2:] or 0) if isinstance(shear, Sequence) else (shear or 0, 0)
        self.shears = [_range("shear", each) for each in shears]
        self.resample, self.fill_value = Inter(resample), fill_value

    def _edit_for(self, image: Image) -> Edit:
        moves = [self.translate[:2], self.translate[2:] or (0, 0)]
        if is_pil(image) and len(self.translate) == 2:
            moves = [(-most, most) for most in self.translate]
        random = row_generator()
        degrees, x, y, scale, *shear = (
            random.uniform(min(pair), max(pair))
            for pair in (self.angles, *moves, self.scale, *self.shears)
        )
        return Affine(degrees, (x, y), scale, shear, self.resample, self.fill_value)
