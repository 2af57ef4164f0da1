"""How shapes lie in row-major memory."""

from collections.abc import Iterator, Sequence

from lamina.ir.types import Shape


def contiguous_strides(shape: Sequence[int], item: int = 1) -> Shape:
    """The strides of a row-major array whose elements are `item` apart."""
    strides = []
    for size in reversed(shape):
        strides.append(item)
        item *= size
    return tuple(reversed(strides))


def matching_runs(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes that a reshape turns into each other.

    Axes of length 1 belong to no run. Neither shape may be empty of elements.
    """
    old_axes = (axis for axis, size in enumerate(old) if size != 1)
    new_axes = (axis for axis, size in enumerate(new) if size != 1)
    for first in old_axes:
        old_run, old_size = [first], old[first]
        new_run: list[int] = []
        new_size = 1
        while old_size != new_size:
            if new_size < old_size:
                new_run.append(next(new_axes))
                new_size *= new[new_run[-1]]
            else:
                old_run.append(next(old_axes))
                old_size *= old[old_run[-1]]
        yield old_run, new_run


def reshaped_strides(old: Shape, strides: Sequence[int], new: Shape) -> Shape | None:
    """The strides that show the same memory in shape `new`, or None if that takes a copy."""
    result = [0] * len(new)
    if 0 in old:
        return tuple(result)
    for old_run, new_run in matching_runs(old, new):
        stride = strides[old_run[-1]]
        expected = contiguous_strides([old[axis] for axis in old_run], stride)
        if expected != tuple(strides[axis] for axis in old_run):
            return None
        for axis in reversed(new_run):
            result[axis] = stride
            stride *= new[axis]
    return tuple(result)
