"""The derivatives that users call, with MindSpore's signatures and result structure.

The gradient of a real function at z = x + iy is dL/dx + i dL/dy, so descent steps work unchanged.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import primitives
from lamina.core.dispatch import bind, type_of
from lamina.core.storage import read
from lamina.core.tensor import Tensor, as_tensor, wrap
from lamina.core.weak import wrap_weak
from lamina.errors import ArgumentError, DTypeError
from lamina.ir import dtypes
from lamina.transforms import raw_ops, trees
from lamina.transforms.autodiff.calling import Outcome, Recording, matching
from lamina.transforms.autodiff.forward import ForwardTrace
from lamina.transforms.boundary import is_numeric, name_of, with_leaves
from lamina.transforms.compiling import run_transform, transformed
from lamina.transforms.control_flow import call_traceable, traceable
from lamina.transforms.jit.function import check_callable
from lamina.transforms.layered import Layer

_Function = Callable[..., Any]


class _Request(NamedTuple):
    positions: tuple[int, ...]
    weights: Any
    has_aux: bool
    with_value: bool


def grad(
    fn: _Function, grad_position: Any = 0, weights: Any = None, has_aux: bool = False
) -> _Function:
    """The function that gives the gradient of the sum of `fn`'s outputs.

    It returns the gradients of the arguments at `grad_position` (an int, a tuple or None), those of
    the Parameters in `weights`, or the pair of both. With `has_aux`, only the first output counts,
    and the result is `(gradients, other_outputs)`.
    """
    check_callable(fn, "grad")
    return transformed(_gradient, fn, _request(grad_position, weights, has_aux, False))


def value_and_grad(
    fn: _Function, grad_position: Any = 0, weights: Any = None, has_aux: bool = False
) -> _Function:
    """Like `grad`, but the result is `(all that fn returned, gradients)`."""
    check_callable(fn, "value_and_grad")
    return transformed(_gradient, fn, _request(grad_position, weights, has_aux, True))


def _request(grad_position: Any, weights: Any, has_aux: bool, with_value: bool) -> _Request:
    if grad_position is None and weights is None:
        raise ArgumentError(
            "grad_position and weights are both None, so there is nothing to differentiate",
            "pass weights=net.trainable_params(), or the position of an argument",
        )
    listed = grad_position if isinstance(grad_position, tuple | list) else [grad_position]
    try:
        positions = () if grad_position is None else tuple(map(operator.index, listed))
    except TypeError:
        raise DTypeError(
            f"grad_position needs an int, a tuple of ints or None, got {grad_position!r}",
            "pass Parameters as weights=...",
        ) from None
    if len(set(positions)) != len(positions) or min(positions, default=0) < 0:
        raise ArgumentError(f"grad_position needs distinct positions from 0 on, got {positions}")
    return _Request(positions, as_weights(weights), bool(has_aux), with_value)


def as_weights(weights: Any) -> Any:
    """A list of Parameters has a tuple of gradients."""
    return tuple(weights) if isinstance(weights, list | tuple | Iterator) else weights


def check_positions(fn: _Function, positions: Sequence[int], args: Sequence[Any]) -> None:
    """Refuse a gradient for an argument that was not passed."""
    if max(positions, default=-1) >= len(args):
        raise ArgumentError(
            f"the gradient of argument {max(positions)} of {name_of(fn)} is asked for, "
            f"but the call has {len(args)} positional arguments",
            "pass that argument by position; for weights alone, use grad_position=None",
        )


def _gradient(fn: _Function, request: _Request, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    positions, weights, has_aux, with_value = request
    check_positions(fn, positions, args)
    recording = Recording(fn, args, kwargs, positions, weights, has_aux, may_repeat=not with_value)
    of_arguments, of_weights = recording.gradients()
    value = recording.outcome.main.rebuild() if with_value else None
    aux = recording.outcome.aux.rebuild()
    recording.trace.commit()
    gradients = of_arguments[0] if len(positions) == 1 else of_arguments
    if weights is not None:
        gradients = (gradients, of_weights) if positions else of_weights
    if with_value:
        return (value, *aux) if has_aux else value, gradients
    return (gradients, aux) if has_aux else gradients


def _with_aux(results: tuple[Any, Any], outcome: Outcome) -> tuple[Any, ...]:
    aux = outcome.aux.rebuild()
    return (*results, aux[0] if len(aux) == 1 else aux) if aux else results


def vjp(fn: _Function, *inputs: Any, weights: Any = None, has_aux: bool = False) -> tuple[Any, ...]:
    """`(output, pullback)`, then the other outputs if `has_aux`.

    `pullback` takes the output's cotangent, and may be called any number of times. It returns a
    tuple of the inputs' gradients; with `weights`, the pair of that and of their gradients.
    """
    check_callable(fn, "vjp")
    function = transformed(_plain_call, fn, None)
    positions, weights = range(len(inputs)), as_weights(weights)
    recording = Recording(function, inputs, {}, positions, weights, has_aux, reusable=True)

    def pullback(*cotangents: Any) -> Any:
        one = len(cotangents) == 1 and cotangents[0] is not None
        gradients = recording.gradients(cotangents[0] if one else cotangents)
        return gradients[0] if weights is None else gradients

    results = _with_aux((recording.outcome.main.rebuild(), pullback), recording.outcome)
    recording.trace.commit()
    return results


def _plain_call(fn: _Function, _: None, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return traceable(fn)(*args, **kwargs)


def jvp(fn: _Function, inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(output, its derivative along v)`, then the other outputs if `has_aux`.

    `inputs` is one argument, or a tuple or list of all. `v` is nested in the same way.
    """
    check_callable(fn, "jvp")
    if not isinstance(inputs, tuple | list):
        inputs, v = (inputs,), v if isinstance(v, tuple) and len(v) == 1 else (v,)
    elif len(inputs) == 1 and is_numeric(v):
        v = (v,)
    results: tuple[Any, ...] = run_transform(_pushed, fn, has_aux, *inputs, v=v)
    return results


def _pushed(
    fn: _Function, has_aux: bool, inputs: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Any, ...]:
    leaves, structure = trees.flatten(inputs)
    tensors = {at: as_tensor(leaf) for at, leaf in enumerate(leaves) if is_numeric(leaf)}
    tensors = {at: tensor for at, tensor in tensors.items() if tensor.dtype in dtypes.INEXACT}
    types = [type_of(tensors[at]._data) if at in tensors else None for at in range(len(leaves))]
    tangents = matching(named["v"], structure, types, "a tangent in v")
    trace = ForwardTrace()
    layers = {at: Layer(trace, read(tensor), tangents[at]) for at, tensor in tensors.items()}
    with trace.running():
        stand_ins = {
            at: trace.stand_in(tensors[at], layer, leaves[at]) for at, layer in layers.items()
        }
        outcome = Outcome(
            trace, fn, call_traceable(fn, with_leaves(inputs, stand_ins), {}), has_aux
        )
        del stand_ins
    tangent = outcome.main.rebuild(lambda _, layer: raw_ops.or_zeros(layer.note, layer))
    results = _with_aux((outcome.main.rebuild(), tangent), outcome)
    trace.commit()
    return results


def stop_gradient(value: Any) -> Any:
    """The same values, as constants to every derivative. It takes a tensor or a nest of them."""

    def stopped(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return as_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf
        return (wrap_weak if leaf._weak else wrap)(bind(primitives.stop_gradient, read(leaf)))

    return trees.map_leaves(stopped, value)
