"""A stream of random bits, and the uniform and normal numbers that all distributions start from."""

import math
import os
from typing import Any

import numpy as np

from lamina.core.dispatch import state
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError, ShapeError, TraceError
from lamina.ir import DType, Shape, dtypes
from lamina.numpy._arguments import (
    ArrayLike,
    DTypeLike,
    ShapeLike,
    as_shape,
    as_type,
    dtype_or,
    integer,
    integers,
    is_known,
)
from lamina.numpy._creation import zeros
from lamina.numpy._dtypes import finfo, iinfo
from lamina.numpy._reductions import argmax
from lamina.numpy._selection import take_along_axis
from lamina.numpy._transcendental import cos, log, sqrt
from lamina.numpy._ufuncs import choose_by
from lamina.numpy.random._bits import draw_words
from lamina.primitives._rules import broadcast_shapes

# The remainder of 64 random bits favours small values by span / 2**64. Above this span, where
# that passes 2**-24, the favoured values are drawn again; 32 tries all fail with odds of 2**-32.
_LARGEST_PLAIN_SPAN = 2**40
_INTEGER_TRIES = 32


def float_dtype(dtype: DTypeLike) -> DType:
    """The dtype of a draw of floats."""
    wanted = dtype_or(dtype, dtypes.FLOAT32)
    if wanted not in dtypes.FLOATS:
        raise DTypeError(f"this distribution gives floats, got dtype {wanted}", "use integers()")
    return wanted


def draw_shape(name: str, size: ShapeLike, *parameters: Tensor) -> Shape:
    """The shape of a draw: `size`, which the parameters must broadcast to, or else theirs."""
    common = broadcast_shapes(name, [each.shape for each in parameters])
    shape = common if size is None else as_shape(size, name)
    if broadcast_shapes(name, [common, shape]) != shape:
        raise ShapeError(f"{name} got parameters of shape {common} for size {shape}")
    return shape


def first_accepted(candidates: Tensor, accepted: Tensor) -> Tensor:
    """Rejection sampling with a static shape: the tries lie along the first axis."""
    return take_along_axis(candidates, argmax(accepted, 0, keepdims=True), 0)[0, ...]


class Source:
    """Holds a key and a counter in a Tensor, which a compiled function updates like any other."""

    def __init__(self, seed: Any = None) -> None:
        self._stream = zeros(2, dtypes.UINT64)
        self.seed(seed)

    def seed(self, seed: Any = None) -> None:
        """Start the stream that an integer names, or an unpredictable one."""
        if seed is None and state.trace is not None:
            raise TraceError(
                "an unpredictable seed would be frozen into the compiled function",
                "pass a seed, or use default_rng()",
            )
        seed = int.from_bytes(os.urandom(8)) if seed is None else seed
        if not isinstance(seed, Tensor) and not 0 <= (seed := integer(seed, "a seed")) < 2**64:
            raise ArgumentError(f"a seed must be from 0 to 2**64 - 1, got {seed}")
        if isinstance(seed, Tensor) and (seed.shape or seed.dtype not in dtypes.INTEGERS):
            raise DTypeError(f"a seed must be one integer, got {seed.dtype} {seed.shape}")
        self._stream[0], self._stream[1] = as_type(seed, dtypes.UINT64, "seed"), 0

    def _bits(self, shape: Shape) -> Tensor:
        low, high = (word.astype(dtypes.UINT64) for word in draw_words(self._stream, shape))
        return (high << 32) | low

    def _unit(self, shape: Shape, dtype: DType) -> Tensor:
        """Multiples of the dtype's last place, from 0 up to and not including 1."""
        digits = finfo(dtype).nmant + 1
        if dtype == dtypes.FLOAT64:
            return (self._bits(shape) >> (64 - digits)).astype(dtype) * 2.0**-digits
        whole = draw_words(self._stream, shape)[0] >> (32 - digits)
        return (whole.astype(dtypes.FLOAT32) * 2.0**-digits).astype(dtype, copy=False)

    def _open_unit(self, shape: Shape, dtype: DType) -> Tensor:
        """Like `_unit`, and never 0, so that its logarithm is finite."""
        unit = self._unit(shape, dtype)
        return choose_by(unit == 0, finfo(dtype).eps / 4, unit)

    def _normal(self, shape: Shape, dtype: DType) -> Tensor:
        """By the Box-Muller transform. In float32 the tails reach 6.7 standard deviations."""
        if dtype == dtypes.FLOAT64:
            radius, turn = self._open_unit(shape, dtype), self._unit(shape, dtype)
        else:
            words = [word.astype(dtypes.FLOAT32) for word in draw_words(self._stream, shape)]
            radius, turn = (words[0] + 0.5) * 2.0**-32, words[1] * 2.0**-32
        return sqrt(log(radius) * -2) * cos(turn * (2 * math.pi))

    def random(self, size: ShapeLike = None, dtype: DTypeLike = None) -> Tensor:
        """Uniform floats from 0 up to and not including 1."""
        return self._unit(draw_shape("random", size), float_dtype(dtype))

    def standard_normal(self, size: ShapeLike = None, dtype: DTypeLike = None) -> Tensor:
        """Normal floats with mean 0 and standard deviation 1."""
        wanted = float_dtype(dtype)
        return self._normal(draw_shape("normal", size), wanted).astype(wanted, copy=False)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike = None,
        size: ShapeLike = None,
        dtype: DTypeLike = None,
        endpoint: bool = False,
    ) -> Tensor:
        """Uniform integers from `low` up to `high`, or from 0 up to `low`."""
        low, high = (0, low) if high is None else (low, high)
        wanted, tries = dtype_or(dtype, dtypes.INT32), 1
        first, last = (_modular(end) for end in (low, high))
        span, shape = last - first + int(endpoint), draw_shape("integers", size, first, last)
        if is_known([low, high]):
            for pair in np.broadcast(np.array(low, object), np.array(high, object)):
                least, bound = integers(pair, "a bound of integers")
                _check_span(least, bound - (not endpoint), wanted)
                tries = _INTEGER_TRIES if bound - least > _LARGEST_PLAIN_SPAN else tries
        if tries == 1:
            bits = self._bits(shape)
        else:
            candidates = self._bits((tries, *shape))
            bits = first_accepted(candidates, candidates >= -span % span)
        # A span of all 2**64 values has wrapped around to 0.
        offsets = choose_by(span == 0, bits, bits % span)
        return (first + offsets).astype(wanted)


def _check_span(first: int, last: int, dtype: DType) -> None:
    least, most = (0, 1) if dtype == dtypes.BOOL else (iinfo(dtype).min, iinfo(dtype).max)
    if not least <= first <= last <= most:
        raise ArgumentError(
            f"cannot draw {dtype} integers from {first} to {last}",
            "low must be below high" if first > last else "ask for a wider dtype",
        )


def _modular(end: ArrayLike) -> Tensor:
    """An integer modulo 2**64."""
    signed = end % 2**64 if type(end) is int else as_type(end, dtypes.INT64, "integers")
    return as_type(signed, dtypes.UINT64, "integers")
