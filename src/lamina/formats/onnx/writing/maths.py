"""Float functions that ONNX lacks, or that ONNX Runtime lacks in float64.

Each takes float32 or float64, and keeps the relative accuracy of its parts near zero.
"""

import math
from collections.abc import Callable

import numpy as np

from lamina.formats.onnx.writing.draft import Wire
from lamina.ir.dtypes import FLOAT32, FLOAT64

# Beyond it, erf is 1 in float64. Up to it, this many Gauss points integrate to within rounding.
_ERF_REACH, _ERF_POINTS = 6.0, 32
# Beyond it, x * x + 1 is x * x in float64.
_LARGE = 2.0**28


def is_nan(x: Wire) -> Wire:
    """Where x is NaN."""
    return x.then("IsNaN")


def signbit(x: Wire) -> Wire:
    """True for -0.0 too. No operator shows the sign of a NaN."""
    return (x < 0) | (1 / x < 0)


def copysign(x: Wire, y: Wire) -> Wire:
    """A product, since Where may lose the sign of a zero."""
    return abs(x) * signbit(y).choose(x.draft.constant(-1, x.dtype), 1)


def trunc(x: Wire) -> Wire:
    """Towards zero."""
    return copysign(abs(x).then("Floor"), x)


def expm1(x: Wire) -> Wire:
    """Kahan's form, in which the rounding error of exp cancels."""
    power = x.then("Exp")
    near_zero = power.equals(1).choose(x, (power - 1) * (x / power.then("Log")))
    return (abs(x) < 0.5).choose(near_zero, power - 1)


def log1p(x: Wire) -> Wire:
    """Kahan's form, in which the rounding error of 1 + x cancels."""
    total = x + 1
    plain = total.then("Log")
    return (x > 1).choose(plain, total.equals(1).choose(x, plain * (x / (total - 1))))


def logarithm(base: int) -> Callable[[Wire], Wire]:
    """Exact at whole powers of the base."""

    def apply(x: Wire) -> Wire:
        estimate = x.then("Log") / math.log(base)
        whole = estimate.then("Round")
        return x.draft.op("Pow", base, whole).equals(x).choose(whole, estimate)

    return apply


def cbrt(x: Wire) -> Wire:
    """A Newton step makes up for the rounding of 1 / 3."""
    size = abs(x)
    root = size.then("Pow", 1 / 3)
    better = root - (root - size / (root * root)) / 3
    return copysign(is_nan(better).choose(root, better), x)


def hypot(x: Wire, y: Wire) -> Wire:
    """Without overflow. An infinity wins over NaN."""
    a, b = abs(x), abs(y)
    large, small = (a < b).choose(b, a), (a < b).choose(a, b)
    ratio = small / large.equals(0).choose(1, large)
    length = large * (ratio * ratio + 1).then("Sqrt")
    return (a.equals(math.inf) | b.equals(math.inf)).choose(math.inf, length)


def arctan(x: Wire) -> Wire:
    """In float64, one step of cubic convergence from the float32 result."""
    if x.dtype == FLOAT32:
        return x.then("Atan")
    held = x.then("Clip", -1e30, 1e30)
    angle = held.cast(FLOAT32).then("Atan").cast(FLOAT64)
    sine, cosine = angle.then("Sin"), angle.then("Cos")
    return angle + (held * cosine - sine) / (cosine + held * sine)


def arctan2(y: Wire, x: Wire) -> Wire:
    """Zero over zero and infinity over infinity have C's results."""
    rise, run = abs(y), abs(x)
    angle = arctan(rise.equals(run).choose(rise.then("Sign"), rise / run))
    return copysign(signbit(x).choose(math.pi - angle, angle), y)


def _other_leg(x: Wire) -> Wire:
    return ((1 - x) * (1 + x)).then("Sqrt")


def _half_exp(x: Wire) -> Wire:
    """exp(x) / 2, finite wherever that is."""
    root = (x / 2).then("Exp")
    return root / 2 * root


def _sinh(x: Wire) -> Wire:
    grown = expm1(abs(x))
    return copysign((abs(x) > 20).choose(_half_exp(abs(x)), (grown + grown / (grown + 1)) / 2), x)


def _arcsinh(x: Wire) -> Wire:
    size, square = abs(x), x * x
    moderate = log1p(size + square / (1 + (1 + square).then("Sqrt")))
    return copysign((size > _LARGE).choose(size.then("Log") + math.log(2), moderate), x)


def _arccosh(x: Wire) -> Wire:
    moderate = log1p(x - 1 + (x - 1).then("Sqrt") * (x + 1).then("Sqrt"))
    return (x > _LARGE).choose(x.then("Log") + math.log(2), moderate)


def _erf(x: Wire) -> Wire:
    """The integral of exp(-t * t) from 0 to x, by Gauss-Legendre quadrature."""
    points, weights = np.polynomial.legendre.leggauss(_ERF_POINTS)
    held, last = x.then("Clip", -_ERF_REACH, _ERF_REACH), x.draft.integers([-1])
    heights = ((held * held).then("Unsqueeze", last) * -(((points + 1) / 2) ** 2)).then("Exp")
    area = held * (heights * (weights / math.sqrt(math.pi))).then("ReduceSum", last, keepdims=0)
    return (abs(x) >= _ERF_REACH).choose(x.then("Sign"), area)


IN_FLOAT64: dict[str, Callable[[Wire], Wire]] = {
    "Tan": lambda x: x.then("Sin") / x.then("Cos"),
    "Atan": arctan,
    "Asin": lambda x: arctan2(x, _other_leg(x)),
    "Acos": lambda x: arctan2(_other_leg(x), x),
    "Sinh": _sinh,
    "Cosh": lambda x: _half_exp(x) + _half_exp(-x),
    "Asinh": _arcsinh,
    "Acosh": _arccosh,
    "Atanh": lambda x: (log1p(x) - log1p(-x)) / 2,
    "Erf": _erf,
}


def remainder(a: Wire, b: Wire) -> Wire:
    """With the sign of the divisor."""
    rest = a.then("Mod", b, fmod=1)
    return has_other_sign(rest, b).choose(rest + b, rest)


def has_other_sign(rest: Wire, divisor: Wire) -> Wire:
    """Where a truncating division came out one above the floor."""
    return ~rest.equals(0) & ((rest < 0) ^ (divisor < 0))


def floor_divide(a: Wire, b: Wire) -> Wire:
    """Consistent with `remainder`, which the floor of the rounded quotient is not."""
    rest = a.then("Mod", b, fmod=1)
    quotient = (a - rest) / b - has_other_sign(rest, b).cast(a.dtype)
    floor = quotient.then("Floor")
    return b.equals(0).choose(a / b, floor + (quotient - floor > 0.5).cast(a.dtype))
