"""Discrete Fourier transforms, along one axis at a time."""

from collections.abc import Sequence
from typing import Any, Protocol

from lamina import primitives
from lamina.core.tensor import Tensor, apply, as_tensor
from lamina.errors import DTypeError, ShapeError
from lamina.ir import dtypes
from lamina.numpy._arguments import (
    ArrayLike,
    Axes,
    DTypeLike,
    as_axes,
    as_axis,
    as_type,
    check_device,
    check_option,
    dtype_or,
    inexact_dtype,
    integer,
    integers,
)
from lamina.numpy._arithmetic import conjugate
from lamina.numpy._creation import arange
from lamina.numpy._joining import roll
from lamina.numpy._padding import pad
from lamina.numpy._shapes import swapaxes
from lamina.primitives.host import complex_dtype

_OPPOSITE_NORM = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
_Lengths = Sequence[int] | None


def _transform(kind: str, a: ArrayLike, n: int | None, axis: int, norm: str | None) -> Tensor:
    check_option(kind, "norm", norm, _OPPOSITE_NORM)
    x = as_tensor(a, kind)
    axis, dtype = as_axis(axis, x.shape, kind), dtypes.accumulator(inexact_dtype(x.dtype))
    if kind == "rfft" and dtype in dtypes.COMPLEXES:
        raise DTypeError(f"rfft needs real numbers, got {dtype}", "use fft")
    length = x.shape[axis]
    size = (2 * length - 2 if kind == "irfft" else length) if n is None else integer(n, "n")
    if size < 1:
        raise ShapeError(f"{kind} needs at least one point, got {size} for shape {x.shape}")
    needed, is_last = size // 2 + 1 if kind == "irfft" else size, axis == x.ndim - 1
    x = x if is_last else swapaxes(x, axis, -1)
    if needed != length:
        x = pad(x[..., :needed], [(0, 0)] * (x.ndim - 1) + [(0, max(needed - length, 0))])
    x = as_type(x, dtype if kind == "rfft" else complex_dtype(dtype), kind)
    result = apply(primitives.fft, x, kind=kind, size=size, norm=norm or "backward")
    return result if is_last else swapaxes(result, axis, -1)


def fft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The spectrum along an axis, cut or padded to `n` points first."""
    return _transform("fft", a, n, axis, norm)


def ifft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return _transform("ifft", a, n, axis, norm)


def rfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The half of a real signal's spectrum that has no negative frequencies."""
    return _transform("rfft", a, n, axis, norm)


def irfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`: a real signal of `n` points."""
    return _transform("irfft", a, n, axis, norm)


def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The real spectrum of a signal with Hermitian symmetry, from its first half."""
    return irfft(conjugate(a), n, axis, _OPPOSITE_NORM.get(norm, norm))


def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return conjugate(rfft(a, n, axis, _OPPOSITE_NORM.get(norm, norm)))


def _over_axes(kind: str, a: ArrayLike, s: _Lengths, axes: Axes, norm: str | None) -> Tensor:
    x = as_tensor(a, f"{kind}n")
    chosen = integers(range(-len(x.shape if s is None else s), 0) if axes is None else axes, "axes")
    sizes = [None] * len(chosen) if s is None else s
    if len(sizes) != len(chosen):
        raise ShapeError(f"{kind}n got lengths {s} for axes {axes}", "give one for each axis")
    # Only the last axis is real. It goes first on the way to a spectrum, and last on the way back.
    kinds = [kind.replace("r", "")] * (len(chosen) - 1) + [kind]
    steps = list(zip(kinds, sizes, chosen, strict=False))
    for each, size, axis in steps if kind == "irfft" else steps[::-1]:
        length = x.shape[as_axis(axis, x.shape, kind)] if size == -1 else size
        x = _transform(each, x, length, axis, norm)
    return x


class _SeveralAxes(Protocol):
    def __call__(
        self, a: ArrayLike, s: _Lengths = None, axes: Axes = ..., norm: str | None = None
    ) -> Tensor: ...


def _several_axes(kind: str, default: Axes = None) -> _SeveralAxes:
    def function(
        a: ArrayLike, s: _Lengths = None, axes: Axes = default, norm: str | None = None
    ) -> Tensor:
        return _over_axes(kind, a, s, axes, norm)

    function.__name__ = function.__qualname__ = kind + ("2" if default else "n")
    function.__doc__ = f"`{kind}` over several axes, whose lengths are `s`."
    return function


fftn, ifftn, rfftn, irfftn = map(_several_axes, ("fft", "ifft", "rfft", "irfft"))
fft2, ifft2, rfft2, irfft2 = (
    _several_axes(kind, (-2, -1)) for kind in ("fft", "ifft", "rfft", "irfft")
)


def hfftn(a: ArrayLike, s: _Lengths = None, axes: Axes = None, norm: str | None = None) -> Tensor:
    """`hfft` along the last of several axes, and `fft` along the others."""
    return irfftn(conjugate(a), s, axes, _OPPOSITE_NORM.get(norm, norm))


def ihfftn(a: ArrayLike, s: _Lengths = None, axes: Axes = None, norm: str | None = None) -> Tensor:
    """The inverse of `hfftn`."""
    return conjugate(rfftn(a, s, axes, _OPPOSITE_NORM.get(norm, norm)))


def hfft2(
    a: ArrayLike, s: _Lengths = None, axes: Axes = (-2, -1), norm: str | None = None
) -> Tensor:
    """`hfftn` over two axes."""
    return hfftn(a, s, axes, norm)


def ihfft2(
    a: ArrayLike, s: _Lengths = None, axes: Axes = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `hfft2`."""
    return ihfftn(a, s, axes, norm)


def _frequencies(cycles: Tensor, n: int, d: Any, dtype: DTypeLike, device: Any) -> Tensor:
    check_device(device)
    wide: Tensor = cycles.astype(dtypes.FLOAT64) / (n * d)
    return wide.astype(dtype_or(dtype, dtypes.FLOAT32), copy=False)


def fftfreq(n: int, d: Any = 1.0, dtype: DTypeLike = None, *, device: Any = None) -> Tensor:
    """The frequency of each point of `fft`, for samples that are `d` apart."""
    half = integer(n, "n of fftfreq") // 2
    return _frequencies((arange(n) + half) % n - half, n, d, dtype, device)


def rfftfreq(n: int, d: Any = 1.0, dtype: DTypeLike = None, *, device: Any = None) -> Tensor:
    """The frequency of each point of `rfft`."""
    return _frequencies(arange(integer(n, "n of rfftfreq") // 2 + 1), n, d, dtype, device)


def _shifted(a: ArrayLike, axes: Axes, direction: int) -> Tensor:
    x = as_tensor(a, "fftshift")
    chosen = as_axes(axes, x.shape, "fftshift")
    return roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], chosen)


def fftshift(x: ArrayLike, axes: Axes = None) -> Tensor:
    """A spectrum with frequency zero moved to the middle."""
    return _shifted(x, axes, 1)


def ifftshift(x: ArrayLike, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
