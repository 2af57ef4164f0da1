"""Differences, integrals, interpolation and convolution of sampled values."""

import math
from typing import Any

from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import dtypes
from lamina.numpy._arguments import (
    ArrayLike,
    Axes,
    along,
    as_axes,
    as_axis,
    as_shape,
    as_type,
    check_option,
    is_sequence,
    promoted,
    widened,
    with_rank,
)
from lamina.numpy._arithmetic import clip, conjugate
from lamina.numpy._joining import concatenate, stack
from lamina.numpy._padding import pad
from lamina.numpy._reductions import cumsum, sum
from lamina.numpy._selection import take
from lamina.numpy._shapes import atleast_1d, broadcast_to, flip, ravel, reshape
from lamina.numpy._sorting import argsort, searchsorted
from lamina.numpy._ufuncs import choose_by

# Up to this many taps, a correlation is a sum of shifted products, which fuses into one loop.
_MOST_UNROLLED_TAPS = 32


def _part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return x[along(axis, slice(start, stop))]


def _lying_along(vector: Tensor, axis: int, rank: int) -> Tensor:
    return reshape(vector, (vector.size, *[1] * (rank - axis - 1)))


def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Tensor:
    """The difference between neighbours along an axis, taken `n` times."""
    x = as_tensor(a, "diff")
    axis, (times,) = as_axis(axis, x.shape, "diff"), as_shape(n, "diff")
    if times and (prepend is not None or append is not None):
        layer = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = promoted("diff", *[each for each in (prepend, x, append) if each is not None])
        x = concatenate([part if part.ndim else broadcast_to(part, layer) for part in parts], axis)
    for _ in range(min(times, x.shape[axis])):
        later, earlier = _part(x, axis, 1, None), _part(x, axis, None, -1)
        x = later != earlier if x.dtype == dtypes.BOOL else later - earlier
    return x


def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Tensor:
    """The differences of the flattened tensor, with more values at either end."""
    steps = diff(ravel(ary))
    parts = [part for part in (to_begin, steps, to_end) if part is not None]
    return concatenate(parts, None, dtype=steps.dtype)


def _slope(f: Tensor, axis: int, spacing: ArrayLike, edge_order: int) -> Tensor:
    if f.shape[axis] <= edge_order:
        raise ShapeError(f"gradient needs over {edge_order} points along axis {axis} of {f.shape}")
    step = as_type(spacing, dtypes.real_part(f.dtype), "gradient")
    if step.shape not in ((), (f.shape[axis],)):
        raise ShapeError(f"gradient got coordinates {step.shape} for axis {axis} of {f.shape}")
    gaps = _lying_along(diff(step), axis, f.ndim) if step.ndim else step
    slopes = diff(f, axis=axis) / gaps
    before, after = (gaps[:-1], gaps[1:]) if step.ndim else (step, step)
    # The parabola through three points: its slope moves by `bend` for each half gap.
    bend = diff(slopes, axis=axis) / (before + after)
    if step.ndim:
        middle = _part(slopes, axis, None, -1) + bend * before
    else:
        middle = (_part(f, axis, 2, None) - _part(f, axis, None, -2)) / (2 * step)
    first, last = _part(slopes, axis, None, 1), _part(slopes, axis, -1, None)
    if edge_order == 2:
        first = first - _part(bend * before, axis, None, 1)
        last = last + _part(bend * after, axis, -1, None)
    return concatenate([first, middle, last], axis)


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """The slope along each axis, by central differences. Spacings are steps or coordinates."""
    check_option("gradient", "edge_order", edge_order, (1, 2))
    (x,), dtype = widened("gradient", f)
    axes, spacings = as_axes(axis, x.shape, "gradient"), varargs or (1,)
    if len(spacings) == 1 and not is_sequence(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise ArgumentError(f"gradient got {len(spacings)} spacings for {len(axes)} axes")
    slopes = [
        as_type(_slope(x, each, spacing, edge_order), dtype, "gradient")
        for each, spacing in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Tensor:
    """The integral along an axis, by the trapezoidal rule."""
    (heights, places), dtype = widened("trapezoid", y, dx if x is None else x)
    axis = as_axis(axis, heights.shape, "trapezoid")
    if x is None:
        widths = places
    elif places.ndim == 1:
        widths = _lying_along(diff(places), axis, heights.ndim)
    else:
        widths = diff(places, axis=axis - heights.ndim)
    areas = widths * (_part(heights, axis, 1, None) + _part(heights, axis, None, -1))
    return as_type(sum(areas, axis - heights.ndim) / 2, dtype, "trapezoid")


trapz = trapezoid


def unwrap(
    p: ArrayLike, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi
) -> Tensor:
    """Remove jumps between neighbours by adding whole periods."""
    x, period = promoted("unwrap", p, period)
    axis = as_axis(axis, x.shape, "unwrap")
    half = period / 2 if x.dtype in dtypes.INEXACT else period // 2
    jumps = diff(x, axis=axis)
    smallest = (jumps + half) % period - half
    smallest = choose_by((2 * smallest == -period) & (jumps > 0), half, smallest)
    limit = period / 2 if discont is None else discont
    shifts = cumsum(choose_by(abs(jumps) < limit, 0, smallest - jumps), axis, x.dtype)
    return concatenate([_part(x, axis, None, 1), _part(x, axis, 1, None) + shifts], axis)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: Any = None,
) -> Tensor:
    """Piecewise linear interpolation between points whose `xp` rise."""
    (at, knots, values), dtype = widened("interp", x, xp, fp)
    at, knots = at.real, knots.real
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ShapeError(
            f"interp needs xp and fp of one length, got shapes {knots.shape} and {values.shape}"
        )
    if period is not None:
        period, left, right = abs(period), None, None
        order = argsort(knots % period)
        at, knots, values = at % period, take(knots % period, order), take(values, order)
        knots = concatenate([knots[-1:] - period, knots, knots[:1] + period])
        values = concatenate([values[-1:], values, values[:1]])
    upper = clip(searchsorted(knots, at, "right"), 1, len(knots) - 1)
    x0, x1, y0, y1 = (take(table, upper - back) for table in (knots, values) for back in (1, 0))
    inside = choose_by(x1 == x0, y1, y0 + (y1 - y0) / (x1 - x0) * (at - x0))
    result = choose_by(at < knots[0], values[0] if left is None else left, inside)
    result = choose_by(at > knots[-1], values[-1] if right is None else right, result)
    return as_type(result, dtype, "interp")


def _sliding_products(signal: Tensor, taps: Tensor) -> Tensor:
    """The dot product of `taps` with each window of the signal that is as long."""
    count, length = len(taps), len(signal) - len(taps) + 1
    # A long filter is cut into about sqrt(count) blocks, which one matmul applies to all windows.
    width = math.isqrt(count)
    blocks = count // width if count > _MOST_UNROLLED_TAPS else 0
    terms = [signal[tap : tap + length] * taps[tap] for tap in range(blocks * width, count)]
    if blocks:
        reach = length + (blocks - 1) * width
        windows = stack([signal[shift : shift + reach] for shift in range(width)])
        partial = reshape(taps[: blocks * width], (blocks, width)) @ windows
        terms += [partial[block, block * width : block * width + length] for block in range(blocks)]
    total = terms[0]
    for term in terms[1:]:
        total = total + term
    return total


def _correlation(name: str, a: ArrayLike, v: ArrayLike, mode: str) -> Tensor:
    check_option(name, "mode", mode, ("full", "same", "valid"))
    signal, taps = (with_rank(atleast_1d(each), name, 1, 1) for each in promoted(name, a, v))
    if not signal.size or not taps.size:
        raise ShapeError(f"{name} needs elements in both, got {signal.shape} and {taps.shape}")
    dtype = signal.dtype
    if name == "correlate" and dtype in dtypes.COMPLEXES:
        taps = conjugate(taps)
    swapped = len(taps) > len(signal)
    signal, taps = (taps, signal) if swapped else (signal, taps)
    if name == "convolve":
        taps = flip(taps)
    overhang = len(taps) - 1
    widths = {"full": overhang, "same": (len(taps) // 2, overhang // 2), "valid": None}[mode]
    signal, taps = (as_type(each, dtypes.accumulator(dtype), name) for each in (signal, taps))
    result = _sliding_products(signal if widths is None else pad(signal, widths), taps)
    return as_type(flip(result) if swapped and name == "correlate" else result, dtype, name)


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    """The convolution of two vectors."""
    return _correlation("convolve", a, v, mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    """The cross-correlation of two vectors."""
    return _correlation("correlate", a, v, mode)
