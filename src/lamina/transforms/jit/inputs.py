"""Finds what a call would pass to its program, hidden inputs too, without making the call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lamina.core.storage import Storage, read
from lamina.ir import Array
from lamina.transforms.jit.arguments import native_array
from lamina.transforms.jit.specialisation import Specialisation


def holders_for(
    made: Specialisation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Sequence[Any] | None:
    """A tensor or an array for each input, or None if the call does not fit."""
    found: list[Sequence[Any]] = []
    made.call(args, kwargs, lambda *holders: found.append(holders))
    return found[0] if found else None


def array_of(holder: Any) -> Array:
    """A copy of its contents."""
    return np.array(
        read(holder) if isinstance(holder, Storage) else native_array(holder), order="C"
    )
