"""Padding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core.tensor import Tensor, apply, as_tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Shape, dtypes
from lamina.numpy._arguments import ArrayLike, along, as_type, check_option, is_sequence, static
from lamina.numpy._arithmetic import rint
from lamina.numpy._creation import full
from lamina.numpy._grids import linspace
from lamina.numpy._joining import concatenate, tile
from lamina.numpy._mindspore import mindspore_form
from lamina.numpy._quantiles import median
from lamina.numpy._reductions import max, mean, min
from lamina.numpy._shapes import broadcast_to, flip

_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": max,
    "minimum": min,
    "mean": mean,
    "median": median,
}
_OPTION_OF_MODE = {
    "constant": "constant_values",
    "empty": None,
    "edge": None,
    "wrap": None,
    "linear_ramp": "end_values",
    "reflect": "reflect_type",
    "symmetric": "reflect_type",
} | dict.fromkeys(_STATISTICS, "stat_length")
_DEFAULTS = {"stat_length": None, "constant_values": 0, "end_values": 0, "reflect_type": "even"}


def _pairs(values: Any, shape: Shape, what: str) -> list[list[Any]]:
    """A (before, after) pair for each axis."""
    rows = list(values) if is_sequence(values) else [values]
    pairs = [list(row) for row in rows] if rows and all(map(is_sequence, rows)) else [rows]
    if len(pairs) not in (1, len(shape)) or any(len(pair) not in (1, 2) for pair in pairs):
        raise ShapeError(
            f"pad got {what}={values} for shape {shape}",
            "give one value, one (before, after) pair, or a pair for each axis",
        )
    return [(pair * 2)[:2] for pair in (pairs * len(shape))[: len(shape)]]


@mindspore_form("arr pad_width mode stat_length constant_values end_values reflect_type")
def pad(
    array: ArrayLike,
    pad_width: Any,
    mode: str = "constant",
    *,
    stat_length: Any = None,
    constant_values: ArrayLike = None,
    end_values: ArrayLike = None,
    reflect_type: str | None = None,
) -> Tensor:
    """A copy with elements added before and after each axis, by any of NumPy's named modes."""
    x = as_tensor(array, "pad")
    check_option("pad", "mode", mode, _OPTION_OF_MODE)
    name = _OPTION_OF_MODE[mode]
    given = dict(
        zip(_DEFAULTS, (stat_length, constant_values, end_values, reflect_type), strict=True)
    )
    for key, value in given.items():
        is_default = value is None or (isinstance(value, int | str) and value == _DEFAULTS[key])
        if key != name and not is_default:
            raise ArgumentError(f"pad in mode {mode!r} does not take {key}")
    widths = np.array(
        [
            [static(width, "the shape of pad") for width in pair]
            for pair in _pairs(pad_width, x.shape, "pad_width")
        ]
    )
    if widths.size and (widths.dtype not in dtypes.INTEGERS or widths.min() < 0):
        raise ArgumentError(f"pad needs widths that are integers from 0 up, got {pad_width}")
    option = given.get(name or "")
    if mode in ("constant", "empty") and not is_sequence(option):
        shape = [sum(pair, length) for length, pair in zip(x.shape, widths.tolist(), strict=True)]
        ground = full(shape, 0 if option is None else option, x.dtype)
        starts = tuple(before for before, _ in widths.tolist())
        return apply(primitives.update_slice, ground, x, starts=starts, steps=(1,) * x.ndim)
    result, options = x, _pairs(option, x.shape, name or "")
    for axis, (before, after) in enumerate(widths.tolist()):
        if before or after:
            head = _border(result, axis, before, mode, options[axis][0], at_start=True)
            tail = _border(result, axis, after, mode, options[axis][1], at_start=False)
            result = concatenate([*head, result, *tail], axis)
    return x.copy() if result is x else result


def _end(x: Tensor, axis: int, count: int, at_start: bool, skipped: int = 0) -> Tensor:
    """The `count` elements at one end, after leaving out the outermost `skipped`."""
    first = skipped if at_start else x.shape[axis] - skipped - count
    return x[along(axis, slice(first, first + count))]


def _border(
    x: Tensor, axis: int, width: int, mode: str, option: Any, at_start: bool
) -> list[Tensor]:
    """The pieces that go at one end of an axis."""
    length, shape = x.shape[axis], (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if not width:
        return []
    if mode == "constant":
        return [full(shape, option, x.dtype)]
    if not length:
        raise ShapeError(f"pad cannot extend the empty axis {axis} of {x.shape} in mode {mode!r}")
    if mode == "wrap":
        counts = [-(-width // length) if each == axis else 1 for each in range(x.ndim)]
        return [_end(tile(x, counts) if width > length else x, axis, width, not at_start)]
    if mode in _STATISTICS:
        sample = x if option is None or option > length else _end(x, axis, option, at_start)
        value = _STATISTICS[mode](sample, axis, keepdims=True)
        value = rint(value) if value.dtype != x.dtype else value
        return [broadcast_to(as_type(value, x.dtype, "pad"), shape)]
    edge = _end(x, axis, 1, at_start)
    if mode == "linear_ramp":
        far = 0 if option is None else option
        ramp = linspace(far, edge[along(axis, 0)], width, False, dtype=x.dtype, axis=axis)
        return [ramp if at_start else flip(ramp, axis)]
    if mode == "edge" or length == 1:
        return [broadcast_to(edge, shape)]
    check_option("pad", "reflect_type", option, (None, "even", "odd"))
    return _mirrored(x, axis, width, at_start, int(mode == "reflect"), option == "odd")


def _mirrored(
    x: Tensor, axis: int, width: int, at_start: bool, skipped: int, odd: bool
) -> list[Tensor]:
    """A border wider than the tensor mirrors the mirror image in turn."""
    room = x.shape[axis] - skipped
    piece = flip(_end(x, axis, width if width < room else room, at_start, skipped), axis)
    if odd:
        piece = 2 * _end(x, axis, 1, at_start) - piece
    if width <= room:
        return [piece]
    grown = concatenate([piece, x] if at_start else [x, piece], axis)
    further = _mirrored(grown, axis, width - room, at_start, skipped, odd)
    return [*further, piece] if at_start else [piece, *further]
