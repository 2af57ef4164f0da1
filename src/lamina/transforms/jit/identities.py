"""Guards on which objects are the same.

Other guards take any tensor, container or passed lambda that looks right, even one that is also
reached by another path.
"""

from types import CellType, FunctionType

from lamina.core.tensor import Tensor
from lamina.transforms.jit import values
from lamina.transforms.jit.outside import Outside
from lamina.transforms.jit.places import Node


def keep_apart(outside: Outside, node: Node) -> None:
    """Guard that an object is none of the others of its kind."""
    value = node.value
    has_look_alikes = isinstance(value, (Tensor, CellType, FunctionType, *values.CONTAINERS))
    if not (has_look_alikes or values.is_record(value)):
        return
    others = [other.variable for other in outside.nodes.values() if _could_be_one(node, other)]
    condition = " and ".join(f"{node.variable} is not {other}" for other in others)
    if others and all(guard.condition != condition for guard in outside.script.guards):
        outside.require(node, condition, "reached in only one way")


def _could_be_one(a: Node, b: Node) -> bool:
    if a is b or type(a.value) is not type(b.value) or (a.is_pinned and b.is_pinned):
        return False
    return type(a.value) is not FunctionType or a.value.__code__ is b.value.__code__


def guard_identities(outside: Outside) -> None:
    """Once the trace has ended, guard what `id`, `is` and the keys of dicts and sets told it."""
    keys = [key for key in outside.keys if isinstance(key, Tensor)]
    kinds, identities = set(map(type, keys)), frozenset(map(id, keys))
    for node in outside.nodes.values():
        if outside.uses_identities:
            outside.pin(node)
        if node in outside.compared or (type(node.value) is FunctionType and not node.is_pinned):
            keep_apart(outside, node)
        if type(node.value) in kinds and not node.is_pinned:
            condition = f"id({node.variable}) not in {outside.script.constant(identities)}"
            outside.require(node, condition, "not a key of any dict or set")
