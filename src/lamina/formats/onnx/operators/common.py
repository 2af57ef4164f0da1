"""What several families of operators need."""

from collections.abc import Iterable, Sequence

from lamina import numpy as np
from lamina import primitives
from lamina.core.tensor import Tensor, apply
from lamina.formats.importing.limits import ModelError
from lamina.ir import DType, dtypes


def require(condition: object, problem: str) -> None:
    """Refuse a node that breaks a rule of its operator."""
    if not condition:
        raise ModelError(problem)


def axis_of(axis: int, rank: int) -> int:
    """An axis counted from the start."""
    require(-rank <= axis < rank, f"axis {axis} does not exist in {rank} axes")
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """Distinct axes counted from the start, in the order given."""
    found = tuple(axis_of(axis, rank) for axis in axes)
    require(len(set(found)) == len(found), f"the axes {list(found)} repeat")
    return found


def converted(x: Tensor, dtype: DType) -> Tensor:
    return x.astype(dtype, copy=False)


def widened(x: Tensor) -> Tensor:
    """Half types as float32."""
    return converted(x, dtypes.accumulator(x.dtype))


def shaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """A reshape, unless there is nothing to do."""
    return x if x.shape == tuple(shape) else apply(primitives.reshape, x, shape=tuple(shape))


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """A vector laid along one of `rank` axes, for broadcasting."""
    return shaped(x, (x.size, *[1] * (rank - axis - 1)))


def part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    """A slice of one axis."""
    return x[(*[slice(None)] * axis, slice(start, stop))]


def counting(size: int) -> Tensor:
    """The indices from 0 to size - 1."""
    return apply(primitives.iota, size=size, dtype=dtypes.INT64)


def padded(x: Tensor, widths: Sequence[tuple[int, int]], value: Tensor | float = 0) -> Tensor:
    """`value` added before and after the last axes."""
    if not any(map(any, widths)):
        return x
    return np.pad(x, [*[(0, 0)] * (x.ndim - len(widths)), *widths], constant_values=value)
