"""Finds the first op that makes a NaN or an infinity."""

from collections.abc import Sequence

import numpy as np

from lamina.errors import NonFiniteError
from lamina.ir import Array, Family, Primitive, dtypes
from lamina.source import Location

# These only move the numbers that they are given.
_INNOCENT = (Family.CREATION, Family.VIEW, Family.ASSEMBLY, Family.CONTROL)


def _holds(test: np.ufunc, arrays: Sequence[Array]) -> bool:
    return any(array.dtype in dtypes.INEXACT and test(array).any() for array in arrays)


def check_finite(
    primitive: Primitive,
    operands: Sequence[Array],
    results: Sequence[Array],
    location: Location | None,
) -> None:
    """Raise if the op made what its operands did not hold: a mask of -inf is no fault."""
    if primitive.family in _INNOCENT or _holds(np.isnan, operands):
        return
    if _holds(np.isnan, results):
        made = "a NaN"
    elif _holds(np.isinf, results) and not _holds(np.isinf, operands):
        made = "an infinity"
    else:
        return
    ranges = [
        f"{each.dtype} {each.shape}" + (f" from {each.min()} to {each.max()}" if each.size else "")
        for each in operands
    ]
    raise NonFiniteError(
        f"{primitive.name} made {made} out of {' and '.join(ranges)}",
        "keep its operands in range, or set_context(debug_nans=False) if this is intended",
        location,
    )
