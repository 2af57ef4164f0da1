"""Random bits from Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, SC 2011).

The n-th 64 bits of a stream are the number n, encrypted under the stream's key. That takes only
integer arithmetic, so every mode and every target gets the same bits.
"""

import math
import threading
from functools import cache

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind, bind_all, state
from lamina.core.promotion import convert
from lamina.core.storage import read
from lamina.core.tensor import Tensor, wrap
from lamina.ir import Function, Shape, TensorType, dtypes
from lamina.transforms.staging import stage

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.array(0x1BD11BDA, np.uint32)
_SMALL = [np.array(number, np.uint32) for number in range(33)]
_HALF = np.array(32, np.uint64)
# NumPy makes 120 passes over the numbers, at about 100 ns for each number in all. An eager draw
# of more than this many takes them in pieces of this size, from one compiled kernel.
_EAGER_PIECE = 1 << 17
_advancing = threading.Lock()


def _halves(number: Raw) -> tuple[Raw, Raw]:
    high = bind(primitives.right_shift, number, _HALF)
    return convert(number, dtypes.UINT32), convert(high, dtypes.UINT32)


def threefry(key: Raw, counter: Raw) -> tuple[Raw, Raw]:
    """Two uint32 words for each uint64 counter. The low half of a number is its first word."""
    add, xor = primitives.add, primitives.bitwise_xor
    keys = list(_halves(key))
    keys.append(bind(xor, bind(xor, *keys), _KEY_PARITY))
    first, second = _halves(counter)
    first, second = bind(add, first, keys[0]), bind(add, second, keys[1])
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            first = bind(add, first, second)
            high = bind(primitives.left_shift, second, _SMALL[distance])
            low = bind(primitives.right_shift, second, _SMALL[32 - distance])
            second = bind(xor, bind(primitives.bitwise_or, high, low), first)
        first = bind(add, first, keys[group % 3])
        second = bind(add, second, bind(add, keys[(group + 1) % 3], _SMALL[group]))
    return first, second


def _words(key: Tensor, start: Tensor, count: int) -> tuple[Raw, Raw]:
    offsets = convert(bind(primitives.iota, size=count, dtype=dtypes.INT64), dtypes.UINT64)
    return threefry(read(key), bind(primitives.add, offsets, read(start)))


@cache
def _piece_kernel() -> Function:
    number = TensorType((), dtypes.UINT64)
    body = stage(
        lambda key, start: [*map(wrap, _words(key, start, _EAGER_PIECE))], [number, number]
    )
    return Function("threefry", body)


def _words_in_pieces(key: Tensor, start: Tensor, count: int) -> list[Raw]:
    pieces = [
        bind_all(primitives.call, read(key), read(start + offset), callee=_piece_kernel())
        for offset in range(0, count, _EAGER_PIECE)
    ]
    wholes = [bind(primitives.concatenate, *each, axis=0) for each in zip(*pieces, strict=True)]
    return [
        bind(primitives.slice, each, starts=(0,), sizes=(count,), steps=(1,)) for each in wholes
    ]


def draw_words(stream: Tensor, shape: Shape) -> list[Tensor]:
    """Two tensors of uniform uint32. `stream` holds a key and a counter, which moves on."""
    count = math.prod(shape)
    with _advancing:
        key, start = stream[0], stream[1]
        stream[1] = start + count
    if state.trace is None and count > _EAGER_PIECE:
        words = _words_in_pieces(key, start, count)
    else:
        words = list(_words(key, start, count))
    return [wrap(bind(primitives.reshape, word, shape=shape)) for word in words]
