"""How alike two tensors are, by TPU-MLIR's measures, and where they differ most."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lamina.ir import Array, Shape, dtypes

_CHUNK = 2**20
"""Elements widened at a time, so that a huge tensor needs little more memory than it has."""
_EUCLIDEAN_FLOOR = 1e-7


class Difference(NamedTuple):
    """The worst element of two tensors of one shape, and their similarity: 1 is equal."""

    place: Shape
    expected: Any
    actual: Any
    cosine: float
    euclidean: float

    def describe(self) -> list[str]:
        """Two lines for a report."""
        where = f" at {list(self.place)}" if self.place else ""
        return [
            f"worst element{where}: expected {self.expected:.9g}, got {self.actual:.9g}"
            if isinstance(self.expected, float)
            else f"worst element{where}: expected {self.expected}, got {self.actual}",
            f"cosine {self.cosine:.6f}, euclidean {self.euclidean:.6f}",
        ]


def widened(array: Array) -> Array:
    """As float64, or complex128."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def distance(expected: Array, actual: Array) -> Array:
    """|expected - actual| in float64. NaN is 0 from NaN, and infinitely far from all else."""
    with np.errstate(all="ignore"):
        a, b = widened(expected), widened(actual)
        gap = np.abs(a - b)
        if expected.dtype in dtypes.INTEGERS and actual.dtype in dtypes.INTEGERS:
            # float64 cannot tell neighbouring 64-bit integers apart.
            return np.asarray(np.maximum(gap, expected != actual))
        if np.isfinite(gap).all():
            return np.asarray(gap)
        is_same = (a == b) | (np.isnan(a) & np.isnan(b))
        return np.where(is_same, 0, np.where(np.isnan(gap), np.inf, gap))


def chunks(expected: Array, actual: Array) -> Iterator[tuple[Array, Array]]:
    """Both tensors flattened, a piece at a time."""
    a, b = expected.reshape(-1), actual.reshape(-1)
    for start in range(0, a.size, _CHUNK):
        yield a[start : start + _CHUNK], b[start : start + _CHUNK]


def similarity(expected: Array, actual: Array) -> tuple[float, float]:
    """Cosine, and 1 - |e - a| / (|(e + a) / 2| + 1e-7).

    An infinity or NaN is left out where both have it, and otherwise makes both measures NaN.
    """
    largest, is_equal = 0.0, True
    for a, b in chunks(expected, actual):
        gap, pair = distance(a, b), np.abs([widened(a), widened(b)])
        is_finite = np.isfinite(pair).all(axis=0)
        if gap[~is_finite].any():
            return math.nan, math.nan
        largest = max(largest, float(pair[:, is_finite].max(initial=0)))
        is_equal = is_equal and not gap.any()
    if is_equal:
        return 1.0, 1.0
    sums = np.zeros(5)
    for pair_of_chunks in chunks(expected, actual):
        a, b = map(widened, pair_of_chunks)
        # In units of the largest element, no square overflows.
        a, b = a[np.isfinite(a)] / largest, b[np.isfinite(b)] / largest
        products = (a, b), (a, a), (b, b), (a - b, a - b), (a + b, a + b)
        sums += [np.vdot(x, y).real for x, y in products]
    length_a, length_b, apart, together = np.sqrt(sums[1:]).tolist()
    cosine = float(sums[0]) / length_a / length_b if length_a and length_b else 0.0
    return min(cosine, 1.0), 1 - apart / (together / 2 + _EUCLIDEAN_FLOOR / largest)


def difference(expected: Array, actual: Array, among: Array | None = None) -> Difference:
    """Of two tensors that are not empty. `among` marks the elements that may be the worst."""
    worst, widest = 0, -1.0
    for number, (a, b) in enumerate(chunks(expected, actual)):
        gap, start = distance(a, b), number * _CHUNK
        if among is not None:
            gap = np.where(among.reshape(-1)[start : start + _CHUNK], gap, 0)
        if gap.max() > widest:
            worst, widest = start + int(gap.argmax()), float(gap.max())
    place = tuple(map(int, np.unravel_index(worst, expected.shape)))
    return Difference(
        place, expected[place].item(), actual[place].item(), *similarity(expected, actual)
    )
