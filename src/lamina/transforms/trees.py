"""Nested tuples, lists, dicts and named tuples. None is structure, and dicts keep their order."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, TypeAlias

import optree

from lamina.core.parameter import Parameter, ParameterTuple
from lamina.errors import ArgumentError

Structure: TypeAlias = optree.PyTreeSpec
"""A tree without its leaves. It can be hashed and compared."""

_NAMESPACE = "lamina"
# optree offers this setting only as a context, so ours is entered once and never left.
_SETTINGS = ExitStack()
_SETTINGS.enter_context(optree.dict_insertion_ordered(True, namespace=_NAMESPACE))


def _rebuild_parameters(_: object, leaves: Iterable[Any]) -> tuple[Any, ...]:
    items = tuple(leaves)
    return ParameterTuple(items) if all(isinstance(item, Parameter) for item in items) else items


optree.register_pytree_node(
    ParameterTuple, lambda items: (tuple(items), None), _rebuild_parameters, namespace=_NAMESPACE
)


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    """The leaves from left to right, and what holds them."""
    try:
        return optree.tree_flatten(tree, is_leaf, namespace=_NAMESPACE)
    except RecursionError:
        raise ArgumentError(
            f"a value is nested more than {optree.MAX_RECURSION_DEPTH} deep, or contains itself",
            "pass a flat list or dict of its tensors",
        ) from None


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The tree that has this structure and these leaves."""
    return structure.unflatten(leaves)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same structure, with `function` applied to each leaf."""
    leaves, structure = flatten(tree)
    return structure.unflatten([function(leaf) for leaf in leaves])


def leaf_names(structure: Structure, root: str) -> list[str]:
    """How Python would reach each leaf from a variable named `root`, for messages."""
    return [accessor.codify(root) for accessor in structure.accessors()]
