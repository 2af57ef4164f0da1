"""Applies a user's gradient rule for a derivative that is running.

The rule's forward function runs as ordinary code, on inputs that are constants to that derivative.
Its outputs are then attached to the inputs by the backward function.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lamina.core.dispatch import Raw, state, type_of
from lamina.core.promotion import to_raw
from lamina.core.storage import detached, read
from lamina.core.tensor import Tensor, wrap
from lamina.core.weak import wrap_weak
from lamina.errors import DTypeError, TraceError
from lamina.ir import TensorType, dtypes
from lamina.transforms import raw_ops, trees
from lamina.transforms.autodiff.calling import matching
from lamina.transforms.boundary import is_numeric, name_of, with_leaves
from lamina.transforms.control_flow import call_traceable
from lamina.transforms.layered import Backward, LayeredTrace

Saving = Callable[[Backward, list[Raw]], tuple[Backward, list[Raw]]]
"""Gives a backward function and its residuals what else they need to run later."""


class Rule(NamedTuple):
    """A function, and the two halves of its gradient."""

    function: Callable[..., Any]
    forward: Callable[..., Any]
    backward: Callable[[Any, Any], Any]


def covered_inputs(args: Sequence[Any]) -> dict[int, Tensor]:
    """By position among the leaves, the arguments that can have a gradient."""
    leaves = enumerate(trees.flatten(tuple(args))[0])
    return {at: leaf for at, leaf in leaves if is_ruled(leaf)}


def like(tensor: Tensor, raw: Raw) -> Any:
    """A tensor, or a Python number's stand-in if `tensor` is one, with other contents."""
    return (wrap_weak if tensor._weak else wrap)(detached(raw))


def differentiating(raws: Sequence[Raw]) -> LayeredTrace | None:
    """The innermost running derivative that passes through any of `raws`, short of a region."""
    trace = state.trace
    while isinstance(trace, LayeredTrace):
        if any(map(trace.differentiates, raws)):
            return trace
        raws, trace = [trace.lift(raw).value for raw in raws], trace.parent
    return None


def call_on(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], raws: Sequence[Raw]
) -> Any:
    """Call with other contents for the covered inputs."""
    inputs = covered_inputs(args)
    copies = {at: like(inputs[at], raw) for at, raw in zip(inputs, raws, strict=True)}
    before = [copy._data for copy in copies.values()]
    result = call_traceable(function, with_leaves(args, copies), kwargs)
    if any(copy._data is not raw for copy, raw in zip(copies.values(), before, strict=True)):
        raise TraceError(
            "a function with its own gradient writes to an argument, which no rule can describe",
            "write to a copy, and return that",
        )
    return result


def is_ruled(leaf: Any) -> bool:
    """Whether a rule deals with the gradient of this input or output."""
    return isinstance(leaf, Tensor) and leaf.dtype in dtypes.INEXACT and not leaf._weak


def run_rule(
    level: LayeredTrace,
    rule: Rule,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    raws: Sequence[Raw],
    saving: Saving = lambda backward, residuals: (backward, residuals),
) -> Any:
    """The function's result, which `level` differentiates by the rule. `raws` are the inputs."""
    trace = state.trace
    assert isinstance(trace, LayeredTrace)
    pair = call_on(rule.forward, args, kwargs, [trace.cut(level, raw) for raw in raws])
    if not isinstance(pair, tuple) or len(pair) != 2:
        raise DTypeError(
            f"the forward rule of {name_of(rule.function)} must return (output, residuals)",
            "return None as the residuals if the backward rule needs none",
        )
    out = trees.map_leaves(as_output, pair[0])
    leaves, structure = trees.flatten(out)
    ruled = {at: read(leaf) for at, leaf in enumerate(leaves) if is_ruled(leaf)}
    backward, residuals = saving(*_backward(rule, args, out, pair[1]))
    attached = trace.attach(level, raws, [*ruled.values()], residuals, backward)
    for at, layer in zip(ruled, attached, strict=True):
        leaves[at] = wrap(layer)
    return trees.unflatten(structure, leaves)


def as_output(leaf: Any) -> Any:
    """An array, as from a function written in NumPy, becomes a tensor."""
    is_array = is_numeric(leaf) and hasattr(leaf, "dtype") and not isinstance(leaf, Tensor)
    return wrap(detached(to_raw(leaf))) if is_array else leaf


class _Form:
    """A tree without the contents of its tensors."""

    def __init__(self, tree: Any) -> None:
        leaves, self._structure = trees.flatten(tree)
        self._weak = {at: leaf._weak for at, leaf in enumerate(leaves) if isinstance(leaf, Tensor)}
        self._leaves = [None if at in self._weak else leaf for at, leaf in enumerate(leaves)]

    def filled(self, raws: Sequence[Raw]) -> Any:
        leaves = list(self._leaves)
        for (at, weak), raw in zip(self._weak.items(), raws, strict=True):
            leaves[at] = (wrap_weak if weak else wrap)(detached(raw))
        return trees.unflatten(self._structure, leaves)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in trees.flatten(tree)[0] if isinstance(leaf, Tensor)]


def _backward(rule: Rule, args: Sequence[Any], out: Any, saved: Any) -> tuple[Backward, list[Raw]]:
    """The user's backward function on raw values, and the residuals to call it with."""
    of_residuals, of_output = _Form(saved), _Form(out)
    output_types = [type_of(tensor._data) for tensor in _tensors(out)]
    ruled = [*map(is_ruled, _tensors(out))]
    leaves, structure = trees.flatten(tuple(args))
    inputs, count = covered_inputs(args), len(args)
    types: list[TensorType | None] = [None] * len(leaves)
    for at, tensor in inputs.items():
        types[at] = type_of(tensor._data)
    places, name, user_backward = list(inputs), name_of(rule.function), rule.backward
    # Options such as an axis may end the arguments, and need no entry.
    fewest = max((at + 1 for at in range(count) if covered_inputs([args[at]])), default=0)
    is_nested = count == 1 and isinstance(args[0], tuple | list)

    def backward(residuals: Sequence[Raw], cotangents: Sequence[Raw]) -> list["Raw | None"]:
        given = raw_ops.spread(map(raw_ops.conjugate, cotangents), ruled)
        dout = of_output.filled([*map(raw_ops.or_zeros, given, output_types)])
        found = call_traceable(user_backward, (of_residuals.filled(residuals), dout), {})
        if not isinstance(found, tuple | list) or (is_nested and len(found) != 1):
            found = (found,)
        if not fewest <= len(found) <= count:
            raise DTypeError(
                f"the gradient rule of {name} returned {len(found)} values for {count} arguments",
                "return a tuple with one gradient, or None, for each argument",
            )
        padded = (*found, *[None] * (count - len(found)))
        raws = matching(padded, structure, types, f"a gradient from the rule of {name}")
        # The rule may have returned a tensor that is written to later.
        return [
            None if (raw := raws[at]) is None else raw_ops.conjugate(detached(raw)) for at in places
        ]

    return backward, [*map(read, _tensors(saved))]
