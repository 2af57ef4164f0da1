"""Undoes the layouts that the weight-reorder pass gives to filters."""

import math
from typing import NamedTuple

import numpy as np

from lamina.formats.tpu_mlir.chips import Chip
from lamina.ir import Array, Shape, dtypes


class Requant(NamedTuple):
    """One number for each channel."""

    multiplier: Array
    shift: Array
    """To the right."""
    zero_point: Array


def round_up(size: int, step: int) -> int:
    """The first multiple of `step` that is not below `size`."""
    return -(-size // step) * step


def requant_table(words: Array) -> Requant:
    """From rows of three words, or of two, the second with a shift byte and a 16-bit zero point."""
    words = words.astype(np.int64)
    if words.shape[1] == 2:
        return Requant(
            words[:, 0], -words[:, 1].astype(np.int8).astype(np.int64), words[:, 1] >> 16
        )
    multiplier, left_shift, zero_point = words.T
    return Requant(multiplier, -left_shift, zero_point)


def _blocked_size(shape: Shape, block: int, folded: int) -> tuple[int, int]:
    """A filter's channels, with the axes that are folded into them, and its remaining taps."""
    channels, *window = shape[1:]
    height, width = math.prod(window[:-1]), window[-1]
    factor = (height if folded & 1 else 1) * (width if folded & 2 else 1)
    return round_up(channels * factor, block), height * width // factor


def unblocked(packed: Array, shape: Shape, block: int, folded: int = 0) -> Array:
    """A filter of `shape`, from rows laid out as (block of channels, tap, channel in the block).

    Bits 1 and 2 of `folded` say that the window's height and width count as channels.
    """
    channels, taps = _blocked_size(shape, block, folded)
    rows = packed.reshape(shape[0], channels // block, taps, block).swapaxes(2, 3)
    plain = rows.reshape(shape[0], -1)[:, : math.prod(shape[1:])]
    if folded == 2:
        return plain.reshape(*shape[:2], shape[3], shape[2]).swapaxes(2, 3)
    return plain.reshape(shape)


def unpacked_filter(packed: Array, shape: Shape, chip: Chip, folded: int) -> Array:
    """The (out, in, height, width) filter of a convolution that is not depthwise."""
    if not chip.block_bytes:
        if folded == 1:
            rows = packed.reshape(shape[0], shape[3], -1)[..., : shape[1] * shape[2]]
            return rows.swapaxes(1, 2).reshape(shape)
        if folded:
            raise ValueError(f"use_3ic_optimize = {folded} is not implemented for the BM1684")
        rows = packed.reshape(shape[0], *shape[2:], -1)
        return np.moveaxis(rows[..., : shape[1]], -1, 1)
    if packed.dtype == dtypes.FLOAT32:
        return packed.reshape(shape)
    return unblocked(packed, shape, chip.block_bytes // packed.itemsize, folded)


def unpacked_volume_filter(packed: Array, shape: Shape, chip: Chip, is_in_group: bool) -> Array:
    """The (out, in, depth, height, width) filter. A group takes it one depth at a time."""
    outputs, inputs, depth, *window = shape
    block = 1 if packed.dtype == dtypes.FLOAT32 else chip.block_bytes // packed.itemsize
    if not is_in_group:
        return unblocked(packed, (outputs, inputs * depth, *window), block).reshape(shape)
    planes = unblocked(packed, (outputs * depth, inputs, *window), block)
    return planes.reshape(outputs, depth, inputs, *window).swapaxes(1, 2)


class Merged(NamedTuple):
    """The parts of an 8-bit convolution's one weight."""

    filter: Array
    bias: Array | None
    requant: Requant | None


def unmerged(
    packed: Array,
    shape: Shape,
    chip: Chip,
    folded: int,
    *,
    is_depthwise: bool,
    has_bias: bool,
    has_requant: bool,
) -> Merged:
    """Each lane holds its channels' requant words, then their biases, then their filters."""
    channels = shape[0]
    lanes = min(channels, chip.lanes)
    rounds = -(-channels // lanes)
    rows = np.ascontiguousarray(packed).reshape(lanes, -1)

    def part(start: int, size: int, stride: int) -> tuple[Array, int]:
        pieces = [rows[:, start + at * stride :][:, :size] for at in range(rounds)]
        return np.concatenate(pieces)[:channels].copy(), start + (rounds - 1) * stride + size

    requant, bias, end = None, None, 0
    is_compact = chip.requant_words == 2
    if has_requant:
        size = 4 * chip.requant_words
        words, end = part(end, size, size if is_compact else chip.vector_bytes)
        requant = requant_table(words.view("<i4"))
    if has_bias:
        words, end = part(end, 4, 4)
        bias = words.view("<i4")
    if is_compact or not is_depthwise:
        end = round_up(end, chip.vector_bytes)
    blocked = _blocked_size(shape, chip.block_bytes, folded)
    size = math.prod(shape[1:] if is_depthwise else blocked)
    taps, end = part(end, size, size)
    if end != rows.shape[1]:
        raise ValueError(f"its packed weight has {rows.shape[1]} bytes in a lane, not {end}")
    plain = taps.reshape(shape) if is_depthwise else unpacked_filter(taps, shape, chip, folded)
    return Merged(plain, bias, requant)
