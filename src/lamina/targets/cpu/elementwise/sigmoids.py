"""The S-shaped functions: tanh, erf and logistic. docs/numerics.md has the measured errors."""

from collections.abc import Sequence

from lamina.ir.dtypes import FLOAT32
from lamina.targets.cpu.elementwise import coefficients
from lamina.targets.cpu.elementwise.exponential import exp_of_non_positive, expm1
from lamina.targets.cpu.elementwise.expression import Expression, select

# tanh rounds to 1 in float64 from 19.1 on.
_TANH_FLOAT64_CUTOFF = 20.0


def _odd_rational(
    x: Expression, cutoff: float, numerator: Sequence[float], denominator: Sequence[float]
) -> Expression:
    """x P(x**2) / Q(x**2), kept within [-1, 1].

    Only the square is cut off. Past that the quotient grows with x, and so reaches exactly 1.
    """
    square = (x * x).at_most(cutoff**2)
    quotient = x * square.polynomial(numerator) / square.polynomial(denominator)
    return quotient.at_most(1).at_least(-1)


def tanh(x: Expression) -> Expression:
    """The hyperbolic tangent."""
    if x.dtype == FLOAT32:
        return _odd_rational(
            x, coefficients.TANH_CUTOFF, coefficients.TANH_NUMERATOR, coefficients.TANH_DENOMINATOR
        )
    growth = expm1(abs(x).at_most(_TANH_FLOAT64_CUTOFF) * 2)
    return (growth / (growth + 2)).intrinsic("copysign", x)


def erf_float32(x: Expression) -> Expression:
    """The error function."""
    return _odd_rational(
        x, coefficients.ERF_CUTOFF, coefficients.ERF_NUMERATOR, coefficients.ERF_DENOMINATOR
    )


def logistic(x: Expression) -> Expression:
    """1 / (1 + exp(-x)), from an exponential that cannot overflow, so both tails are accurate."""
    decay = exp_of_non_positive(-abs(x))
    return select(x.sign_bit(), decay, 1) / (decay + 1)
