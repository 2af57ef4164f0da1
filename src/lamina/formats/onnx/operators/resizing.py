"""Resize, one axis at a time, with positions and weights worked out while the model is built."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy

from lamina import numpy as np
from lamina import primitives
from lamina.core.tensor import Tensor, apply
from lamina.formats.importing.converters import Floats, Ints
from lamina.formats.importing.tracing import constant, reserve
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import along, axes_of, converted, require, widened
from lamina.ir import Array, dtypes

_Mode = Literal["nearest", "linear", "cubic"]
_Transformation = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: numpy.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: numpy.floor(x + 0.5),
    "floor": numpy.floor,
    "ceil": numpy.ceil,
}
# Up to this many neighbours get a gather each, which fuses. More are gathered together and summed.
_MOST_SEPARATE_TAPS = 4


class _Axis(NamedTuple):
    old: int
    new: int
    scale: float
    start: float
    end: float

    def sources(self, transformation: str, dtype: type[numpy.floating]) -> Array:
        """Where each new element lies among the old."""
        old, new, scale, start, end = self
        reserve(new, 4)
        at: Array = numpy.arange(new, dtype=dtype)
        match transformation:
            case "asymmetric":
                return at / scale
            case "tf_half_pixel_for_nn":
                return (at + 0.5) / scale
            case "align_corners":
                return numpy.asarray(at * (old - 1) / max(new - 1, 1))
            case "tf_crop_and_resize" if new > 1:
                return start * (old - 1) + at * (end - start) * (old - 1) / (new - 1)
            case "tf_crop_and_resize":
                return at + (start + end) * (old - 1) / 2
            case "pytorch_half_pixel" if new == 1:
                return at
            case "half_pixel_symmetric":
                return (old - new / scale) / 2 + (at + 0.5) / scale - 0.5
        return (at + 0.5) / scale - 0.5


def _cubic_weight(distance: Array, a: float) -> Array:
    """Keys' kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return numpy.where(distance <= 1, near, numpy.where(distance < 2, far, 0))


def _taken(x: Tensor, axis: int, sources: Array) -> Tensor:
    """The elements at these positions, clamped. Even repeats and steps are views."""
    length, count = x.shape[axis], len(sources)
    places = numpy.clip(sources, 0, length - 1).astype(dtypes.INT64)
    if places.ndim == 1 and count % length == 0:
        repeats = count // length
        if numpy.array_equal(places, numpy.arange(count) // repeats):
            return np.repeat(x, repeats, axis) if repeats > 1 else x
    steps = set(numpy.diff(places).tolist()) if places.ndim == 1 else set()
    if len(steps) == 1 and (step := steps.pop()) > 0:
        return x[(*[slice(None)] * axis, slice(int(places[0]), int(places[-1]) + 1, step))]
    return apply(primitives.gather, x, constant(places), axis=axis)


def _blended(x: Tensor, axis: int, places: Array, weights: Array) -> Tensor:
    """For each row of places, the weighted sum of the elements there."""
    weights = weights / weights.sum(1, keepdims=True)
    used = numpy.flatnonzero(weights.any(0))
    if len(used) > _MOST_SEPARATE_TAPS:
        factors = constant(weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1)), x.dtype)
        return np.sum(_taken(x, axis, places) * factors, axis + 1)
    terms = [
        _taken(x, axis, places[:, tap]) * along(constant(weights[:, tap], x.dtype), axis, x.ndim)
        for tap in used
    ]
    return sum(terms[1:], terms[0])


def _new_lengths(olds: Ints, scales: Floats, sizes: Ints, policy: str) -> list[tuple[int, float]]:
    """The length and the scale of each resized axis."""
    require(bool(scales) != bool(sizes), "it needs either scales or sizes")
    require(len(scales or sizes) == len(olds), f"{scales or sizes} does not fit {len(olds)} axes")
    require(all(each > 0 for each in scales or sizes), f"{scales or sizes} must be positive")
    if scales:
        pairs = zip(olds, scales, strict=True)
        return [(math.floor(numpy.float32(old) * numpy.float32(each)), each) for old, each in pairs]
    require(all(olds), "an empty axis cannot be given a size")
    ratios = [new / old for old, new in zip(olds, sizes, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, ratios, strict=True))
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [(math.floor(old * scale + 0.5), scale) for old in olds]


@operator("Resize")
def _resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Floats = (),
    sizes: Ints = (),
    *,
    mode: _Mode,
    coordinate_transformation_mode: _Transformation = "asymmetric",
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = "floor",
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    axes: Ints = (),
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0,
    opset: int = 11,
) -> Tensor:
    if opset < 11 and roi is not None:
        scales = roi.tolist()
    axes, transformation = axes_of(axes or range(x.ndim), x.ndim), coordinate_transformation_mode
    is_crop = transformation == "tf_crop_and_resize"
    box = roi.tolist() if is_crop and roi is not None else [0] * len(axes) + [1] * len(axes)
    require(len(box) == 2 * len(axes), f"its roi does not fit {len(axes)} axes")
    lengths = _new_lengths([x.shape[at] for at in axes], scales, sizes, keep_aspect_ratio_policy)
    spans = {
        axis: _Axis(x.shape[axis], *lengths[at], box[at], box[at + len(axes)])
        for at, axis in enumerate(axes)
    }
    shape = [spans[axis].new if axis in spans else size for axis, size in enumerate(x.shape)]
    if 0 in shape:
        return np.zeros(shape, x.dtype)
    is_exact = x.dtype not in dtypes.FLOATS
    y = x if mode == "nearest" else converted(x, dtypes.FLOAT32) if is_exact else widened(x)
    outside = []
    # The last axis goes first: its gathers are the slowest, and most resizing enlarges.
    for axis, span in sorted(spans.items(), reverse=True):
        if span == (span.old, span.old, 1, 0, 1):
            continue
        # On a tie the precision decides the nearest element, and ONNX Runtime uses float32.
        precision = numpy.float32 if mode == "nearest" else numpy.float64
        sources = span.sources(transformation, precision)
        require(numpy.isfinite(sources).all(), "its roi is not finite")
        if is_crop:
            outside.append(along(constant((sources < 0) | (sources > span.old - 1)), axis, x.ndim))
            sources = numpy.clip(sources, 0, span.old - 1)
        if mode == "nearest":
            rounding = "ceil" if opset < 11 and span.scale < 1 else nearest_mode
            y = _taken(y, axis, _ROUNDINGS[rounding](sources))
            continue
        squeeze = min(span.scale, 1) if antialias else 1
        reach = math.ceil((1 if mode == "linear" else 2) / squeeze)
        reserve(span.new, 2 * reach, 4)
        places = numpy.floor(sources)[:, None] + numpy.arange(1 - reach, 1 + reach)
        distance = abs(places - sources[:, None]) * squeeze
        is_linear = mode == "linear"
        weights = (1 - distance).clip(0) if is_linear else _cubic_weight(distance, cubic_coeff_a)
        if exclude_outside:
            weights = weights * ((places >= 0) & (places < span.old))
        y = _blended(y, axis, places, weights)
    y = converted(np.rint(y) if is_exact and mode != "nearest" else y, x.dtype)
    for is_outside in outside:
        y = np.where(is_outside, converted(constant(extrapolation_value), x.dtype), y)
    return y


@operator("Upsample")
def _upsample(x: Tensor, scales: Floats, *, mode: Literal["nearest", "linear"]) -> Tensor:
    return _resize(x, None, scales, mode=mode)
