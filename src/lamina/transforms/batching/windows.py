"""Batches of convolutions and poolings: the batch joins the images' own, or becomes groups."""

from collections.abc import Callable
from typing import Any

from lamina import primitives as p
from lamina.core.dispatch import Raw, bind
from lamina.ir import Family, Primitive, TensorType
from lamina.transforms.raw_ops import Flags, broadcast, full, move_axis, reshape

# For each operand and the result, the axis that holds the groups.
_GROUP_AXES = {p.conv: (1, 0, 1), p.conv_transpose: (1, 0, 1), p.conv_weight: (1, 1, 0)}


def _joined(x: Raw, batched: bool, size: int, axis: int) -> Raw:
    """`x` with the batch as the outer part of `axis`."""
    x = move_axis(x if batched else broadcast(x, (size, *x.shape)), 0, axis)
    return reshape(x, (*x.shape[:axis], size * x.shape[axis + 1], *x.shape[axis + 2 :]))


def _parted(x: Raw, size: int, axis: int, length: int) -> Raw:
    return move_axis(reshape(x, (*x.shape[:axis], size, length, *x.shape[axis + 1 :])), axis, 0)


def _rule(primitive: Primitive) -> Callable[..., Raw]:
    def rule(size: int, batched: Flags, /, *operands: Raw, **attrs: Any) -> Raw:
        pairs = list(zip(operands, batched, strict=True))
        single = primitive.infer(*[_element(x, flag) for x, flag in pairs], **attrs)
        if size == 0:
            return full((0, *single.shape), 0, single.dtype)
        last = 0
        if primitive not in _GROUP_AXES:
            joined = [_joined(x, flag, size, 0) for x, flag in pairs]
        elif primitive is not p.conv_weight and not batched[1]:
            joined = [_joined(operands[0], True, size, 0), operands[1]]
        else:
            *axes, last = _GROUP_AXES[primitive]
            joined = [_joined(*pair, size, axis) for pair, axis in zip(pairs, axes, strict=True)]
            attrs["groups"] *= size
        return _parted(bind(primitive, *joined, **attrs), size, last, single.shape[last])

    return rule


def _element(x: Raw, batched: bool) -> TensorType:
    return TensorType(x.shape[batched:], x.dtype)


RULES = {each: _rule(each) for each in p.all_primitives() if each.family is Family.WINDOW}
