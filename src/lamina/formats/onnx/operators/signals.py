"""Fourier transforms. ONNX keeps real and imaginary parts in a last axis."""

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import axis_of, converted, part, require, widened
from lamina.ops._windows import sliding_windows


def _joined(x: Tensor) -> Tensor:
    require(x.ndim > 1 and x.shape[-1] in (1, 2), f"shape {x.shape} does not end in 1 or 2 parts")
    wide = widened(x)
    return wide[..., 0] if x.shape[-1] == 1 else wide[..., 0] + 1j * wide[..., 1]


def _parts(z: Tensor, like: Tensor) -> Tensor:
    return converted(np.stack([np.real(z), np.imag(z)], -1), like.dtype)


def _spectrum(z: Tensor, length: int | None, axis: int, onesided: bool) -> Tensor:
    whole = np.fft.fft(z, length, axis)
    return part(whole, axis, 0, whole.shape[axis] // 2 + 1) if onesided else whole


@operator("DFT")
def _dft(
    x: Tensor, length: int | None = None, axis: int = -2, *, inverse: bool, onesided: bool
) -> Tensor:
    z, axis = _joined(x), axis_of(axis, x.ndim)
    require(axis < z.ndim, "the last axis holds the parts, and cannot be transformed")
    if not inverse:
        return _parts(_spectrum(z, length, axis, onesided), x)
    if onesided:
        return converted(np.fft.irfft(z, length, axis)[..., None], x.dtype)
    return _parts(np.fft.ifft(z, length, axis), x)


@operator("STFT")
def _stft(
    x: Tensor, step: int, window: Tensor | None = None, length: int | None = None, *, onesided: bool
) -> Tensor:
    z = _joined(x[..., None] if x.ndim == 2 else x)
    if length is None:
        length = z.shape[-1] if window is None else window.size
    require(z.ndim == 2 and min(step, length) > 0, f"cannot take frames of shape {x.shape}")
    frames = sliding_windows(z, window=(length,), strides=(step,), dilations=(1,))
    frames = frames if window is None else frames * widened(window)
    return _parts(_spectrum(frames, None, 2, onesided), x)
