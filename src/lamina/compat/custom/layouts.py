"""The layouts in which a kernel may ask for its tensors."""

import numpy as np

import lamina.numpy as lnp
from lamina.compat.missing import UnsupportedError
from lamina.core.tensor import Tensor
from lamina.ir import Shape, TensorType

PLAIN = ("", "DefaultFormat", "ND", "NCHW")
_TILE = 16


def _plan(shape: Shape, layout: str) -> tuple[Shape, Shape, Shape]:
    """The padded shape, that with its tiled axes split, and the order in which those are stored."""
    if layout == "NC1HWC0" and len(shape) == 4:
        batch, channels, *image = shape
        planes = -(-channels // _TILE)
        return (batch, planes * _TILE, *image), (batch, planes, _TILE, *image), (0, 1, 3, 4, 2)
    if layout == "FRACTAL_NZ" and len(shape) >= 2:
        leading, at = shape[:-2], len(shape) - 2
        down, across = (-(-length // _TILE) for length in shape[-2:])
        padded, split = (down * _TILE, across * _TILE), (down, _TILE, across, _TILE)
        return (*leading, *padded), (*leading, *split), (*range(at), at + 2, at, at + 1, at + 3)
    raise UnsupportedError(
        f"a tensor of shape {shape} cannot be laid out as {layout}",
        "register the operator with a Default layout, and arrange the tensor before the call",
    )


def stored_type(type: TensorType, layout: str) -> TensorType:
    """The type that the kernel sees."""
    if layout in PLAIN:
        return type
    _, split, order = _plan(type.shape, layout)
    return TensorType(tuple(split[axis] for axis in order), type.dtype)


def stored(x: Tensor, layout: str) -> Tensor:
    """The tensor in that layout, padded with zeros."""
    if layout in PLAIN:
        return x
    padded, split, order = _plan(x.shape, layout)
    widths = [(0, full - length) for full, length in zip(padded, x.shape, strict=True)]
    return lnp.transpose(lnp.reshape(lnp.pad(x, widths), split), order)


def restored(x: Tensor, shape: Shape, layout: str) -> Tensor:
    """Undoes `stored`."""
    if layout in PLAIN:
        return x
    padded, _, order = _plan(shape, layout)
    whole = lnp.reshape(lnp.transpose(x, tuple(np.argsort(order).tolist())), padded)
    return whole[tuple(map(slice, shape))]
