"""Applying a Python function to parts of a tensor. Each call is traced anew; vmap traces once."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError, ShapeError
from lamina.numpy._arguments import ArrayLike, as_axis, as_type, integers, is_sequence
from lamina.numpy._creation import zeros_like
from lamina.numpy._joining import stack
from lamina.numpy._shapes import broadcast_arrays, expand_dims, moveaxis, ravel, reshape
from lamina.numpy._ufuncs import choose_by


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Tensor:
    """A function's results on each vector along an axis, in that axis's place."""
    x = as_tensor(arr, "apply_along_axis")
    axis = as_axis(axis, x.shape, "apply_along_axis")
    lanes = moveaxis(x, axis, -1)
    places = list(itertools.product(*map(range, lanes.shape[:-1])))
    if not places:
        raise ShapeError(f"apply_along_axis finds no vector along axis {axis} of shape {x.shape}")
    results = stack([func1d(lanes[place], *args, **kwargs) for place in places])
    added = results.ndim - 1
    results = reshape(results, (*lanes.shape[:-1], *results.shape[1:]))
    return moveaxis(results, range(-added, 0), range(axis, axis + added))


def apply_over_axes(func: Callable[..., Any], a: ArrayLike, axes: Any) -> Tensor:
    """`func(a, axis)` for each axis in turn, keeping the rank."""
    x = as_tensor(a, "apply_over_axes")
    for given in integers(axes, "an axis of apply_over_axes"):
        axis = as_axis(given, x.shape, "apply_over_axes")
        result = as_tensor(func(x, axis), "apply_over_axes")
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise ShapeError(f"apply_over_axes got shape {result.shape} back for shape {x.shape}")
        x = result if result.ndim == x.ndim else expand_dims(result, axis)
    return x


def piecewise(
    x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any
) -> Tensor:
    """For each element, the function or value of the last condition that holds.

    One more function than conditions is the default. Each function sees the whole of `x`.
    """
    x = as_tensor(x, "piecewise")
    is_single = not is_sequence(condlist) or (x.ndim > 0 and not is_sequence(condlist[0]))
    conditions = [condlist] if is_single else list(condlist)
    if len(funclist) - len(conditions) not in (0, 1):
        raise ArgumentError(
            f"piecewise got {len(conditions)} conditions and {len(funclist)} functions",
            "give one function for each condition, and at most one more",
        )
    values = [
        as_type(each(x, *args, **kw) if callable(each) else each, x.dtype, "piecewise")
        for each in funclist
    ]
    result = zeros_like(x) + values[-1] if len(values) > len(conditions) else zeros_like(x)
    for condition, value in zip(conditions, values, strict=False):
        result = choose_by(condition, value, result)
    return result


def vectorize(pyfunc: Callable[..., Any]) -> Callable[..., Any]:
    """A function of scalars as one of tensors that broadcast together. It is a Python loop."""

    @functools.wraps(pyfunc)
    def function(*args: ArrayLike, **kwargs: Any) -> Any:
        operands = broadcast_arrays(*args)
        results = [pyfunc(*each, **kwargs) for each in zip(*map(ravel, operands), strict=True)]
        if results and isinstance(results[0], tuple):
            columns = zip(*results, strict=True)
            return tuple(reshape(stack(column), operands[0].shape) for column in columns)
        return reshape(stack(results), operands[0].shape)

    return function
