"""`vmap`: a function on one element, applied to a whole batch at once."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from lamina.core.dispatch import Raw
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import ArgumentError, OutOfRangeError, ShapeError
from lamina.transforms import raw_ops, trees
from lamina.transforms.batching.trace import BatchTrace
from lamina.transforms.boundary import Returned, is_numeric, outline, with_leaves
from lamina.transforms.compiling import transformed
from lamina.transforms.control_flow import call_traceable
from lamina.transforms.jit.function import check_callable
from lamina.transforms.layered import Layer


class _Mapped(NamedTuple):
    tensor: Tensor
    axis: int
    passed: Any

    @property
    def length(self) -> int:
        return self.tensor.shape[self.axis]


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Map `fn` over an axis of its positional arguments. Keyword arguments are not mapped.

    `in_axes` and `out_axes` are an axis, None for what is the same for all elements, or a nest of
    those that follows the arguments or results as deep as it goes.
    """
    check_callable(fn, "vmap")
    return transformed(_mapped, fn, (in_axes, out_axes))


def _axes_of_leaves(axes: Any, tree: Any, name: str) -> list[int | None]:
    """One entry of `axes` for each leaf of `tree`. Lists and tuples stand for each other."""
    if isinstance(axes, tuple | list | dict):
        keys = list(tree) if isinstance(axes, dict) and isinstance(tree, dict) else None
        if keys is not None and set(keys) == set(axes):
            pairs = [(axes[key], tree[key]) for key in keys]
        elif (
            isinstance(tree, tuple | list) and not isinstance(axes, dict) and len(axes) == len(tree)
        ):
            pairs = list(zip(axes, tree, strict=True))
        else:
            raise ArgumentError(
                f"vmap's {name} has {axes} where the values are {outline(tree)}",
                "give one entry for each, or a single axis for all",
            )
        return [axis for pair in pairs for axis in _axes_of_leaves(*pair, name)]
    if axes is not None and (isinstance(axes, bool) or not hasattr(axes, "__index__")):
        raise ArgumentError(f"vmap's {name} needs integers or None, got {axes!r}")
    return [None if axes is None else operator.index(axes)] * len(trees.flatten(tree)[0])


def _counted_from_front(axis: int, rank: int, what: str) -> int:
    if not -rank <= axis < rank:
        raise OutOfRangeError(
            f"vmap cannot use axis {axis} of {what}, which has {rank} axes",
            "use None in in_axes for an argument that all elements share",
        )
    return axis % rank


def _mapped_inputs(args: tuple[Any, ...], in_axes: Any) -> dict[int, _Mapped]:
    """By position among the leaves, each mapped argument and its axis."""
    leaves, structure = trees.flatten(args)
    names = trees.leaf_names(structure, "args")
    mapped = {}
    for at, axis in enumerate(_axes_of_leaves(in_axes, args, "in_axes")):
        if axis is not None:
            tensor = as_tensor(leaves[at], f"vmap, for {names[at]},")
            mapped[at] = _Mapped(
                tensor, _counted_from_front(axis, tensor.ndim, names[at]), leaves[at]
            )
    if not mapped:
        raise ArgumentError("vmap has no argument to map", "give at least one an axis in in_axes")
    if len({each.length for each in mapped.values()}) > 1:
        sizes = [f"{each.length} in {names[at]}" for at, each in mapped.items()]
        raise ShapeError(
            f"vmap needs mapped axes of one length, got {', '.join(sizes)}",
            "use None in in_axes for an argument that all elements share",
        )
    return mapped


def _mapped(
    fn: Callable[..., Any], axes: tuple[Any, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    mapped = _mapped_inputs(args, axes[0])
    trace = BatchTrace(next(each.length for each in mapped.values()))
    with trace.running():
        elements = {at: trace.element_of(*each) for at, each in mapped.items()}
        result = call_traceable(fn, with_leaves(args, elements), kwargs)
        if isinstance(axes[1], tuple | list) and len(axes[1]) == 1 and is_numeric(result):
            axes = axes[0], axes[1][0]
        out_axes, returned = _axes_of_leaves(axes[1], result, "out_axes"), Returned(trace, result)
        del elements, result

    def placed(at: int, layer: Layer) -> Raw:
        axis = out_axes[at]
        if axis is not None:
            place = _counted_from_front(axis, len(layer.shape) + 1, "a batch of results")
            return raw_ops.move_axis(trace.whole(layer), 0, place)
        if layer.note:
            raise ArgumentError(
                "vmap's out_axes has None for a result that differs between elements",
                "give that result an axis",
            )
        return layer.value

    results = returned.rebuild(placed)
    trace.commit()
    return results
