"""How each primitive applies to a whole batch.

A rule takes the batch's `size`, which operands are `batched` (at least one), the operands and the
attributes. Batched operands and all results have the batch as their first axis.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from lamina import primitives as p
from lamina.core.dispatch import Raw, bind, bind_all, type_of
from lamina.ir import Family, Primitive, Shape
from lamina.transforms import raw_ops
from lamina.transforms.batching import windows
from lamina.transforms.raw_ops import Flags, broadcast, move_axis, pick, reshape, split
from lamina.transforms.regions import RawFunction, record

Rule: TypeAlias = Callable[..., Any]


def as_batched(x: Raw, batched: bool, size: int) -> Raw:
    """`x` with a batch axis, along which it repeats if it had none."""
    return x if batched else broadcast(x, (size, *x.shape))


def with_rank(x: Raw, rank: int) -> Raw:
    """A batched `x` whose elements have at least `rank` axes, as broadcasting would give them."""
    return reshape(x, (x.shape[0], *[1] * (rank + 1 - len(x.shape)), *x.shape[1:]))


def _aligned(batched: Sequence[bool], operands: Sequence[Raw]) -> list[Raw]:
    pairs = list(zip(operands, batched, strict=True))
    rank = max(len(x.shape) - flag for x, flag in pairs)
    return [with_rank(x, rank) if flag else x for x, flag in pairs]


def broadcasting(primitive: Primitive) -> Rule:
    """The rule for a primitive whose operands broadcast against each other."""
    return lambda size, batched, /, *operands, **attrs: bind(
        primitive, *_aligned(batched, operands), **attrs
    )


_LEADING_ENTRIES = {"starts": 0, "steps": 1}


def over_leading_axis(primitive: Primitive) -> Rule:
    """The rule for a primitive that takes one more leading axis on all of its operands.

    The attributes that name axes or give a value for each axis are adjusted.
    """

    def adjusted(name: str, value: Any, size: int) -> Any:
        if name == "axis":
            return value + 1
        if name == "axes":
            return tuple(axis + 1 for axis in value)
        if name == "permutation":
            return (0, *(axis + 1 for axis in value))
        if name in ("shape", "sizes", "starts", "steps"):
            return (_LEADING_ENTRIES.get(name, size), *value)
        return value

    def rule(size: int, batched: Flags, /, *operands: Raw, **attrs: Any) -> Any:
        whole = [as_batched(x, flag, size) for x, flag in zip(operands, batched, strict=True)]
        attrs = {name: adjusted(name, value, size) for name, value in attrs.items()}
        return bind(primitive, *whole, **attrs)

    return rule


def in_turn(function: RawFunction, size: int, batched: Flags, operands: Sequence[Raw]) -> list[Raw]:
    """Apply `function` to one element after another, in a scan."""
    stacks, fixed = pick(operands, batched), pick(operands, [not flag for flag in batched])

    def step(raws: Sequence[Raw]) -> Sequence[Raw]:
        rows, others = map(iter, split(raws, len(stacks)))
        return function([next(rows if flag else others) for flag in batched])

    body = record(step, [*map(raw_ops.row_type, stacks), *map(type_of, fixed)])
    attrs = {"length": size, "carried": 0, "scanned": len(stacks), "reverse": False}
    return bind_all(p.scan, *stacks, *fixed, regions=(body,), **attrs)


def one_by_one(primitive: Primitive) -> Rule:
    """The rule that suits any primitive: a loop over the batch."""

    def rule(size: int, batched: Flags, /, *operands: Raw, **attrs: Any) -> Any:
        results = in_turn(lambda raws: bind_all(primitive, *raws, **attrs), size, batched, operands)
        return results if primitive.multiple_results else results[0]

    return rule


def _broadcast(size: int, batched: Flags, x: Raw, *, shape: Shape) -> Raw:
    return broadcast(with_rank(x, len(shape)), (size, *shape))


def _matmul(size: int, batched: Flags, a: Raw, b: Raw) -> Raw:
    if batched == (False, True) and len(a.shape) == 2 and b.shape[2:] == (1,):
        # A matrix with each of many vectors is one product of two matrices.
        product = bind(p.matmul, reshape(b, b.shape[:2]), raw_ops.swap_last_axes(a))
        return reshape(product, (*product.shape, 1))
    return bind(p.matmul, *_aligned(batched, [a, b]))


def _with_batch_index(size: int, batched: Flags, indices: Sequence[Raw]) -> list[Raw]:
    """The indices, led by one that picks each element's own part of the operand."""
    return _aligned([True, *batched], [raw_ops.iota(size), *indices])


def _gather(size: int, batched: Flags, x: Raw, *indices: Raw, axis: int) -> Raw:
    if not any(batched[1:]):
        return bind(p.gather, x, *indices, axis=axis + 1)
    if batched[0]:
        x, places = move_axis(x, 0, axis), _with_batch_index(size, batched[1:], indices)
    else:
        places = _aligned(batched[1:], indices)
    return move_axis(bind(p.gather, x, *places, axis=axis), axis, 0)


def _scatter(
    size: int, batched: Flags, x: Raw, updates: Raw, *indices: Raw, axis: int, accumulate: bool
) -> Raw:
    data = [as_batched(x, batched[0], size), as_batched(updates, batched[1], size)]
    if not any(batched[2:]):
        return bind(p.scatter, *data, *indices, axis=axis + 1, accumulate=accumulate)
    moved = [move_axis(each, 0, axis) for each in data]
    places = _with_batch_index(size, batched[2:], indices)
    return move_axis(bind(p.scatter, *moved, *places, axis=axis, accumulate=accumulate), axis, 0)


def _of_family(*families: Family) -> list[Primitive]:
    return [each for each in p.all_primitives() if each.family in families]


RULES: dict[Primitive, Rule] = {
    **{each: broadcasting(each) for each in _of_family(Family.ELEMENTWISE)},
    **{
        each: over_leading_axis(each)
        for each in _of_family(Family.VIEW, Family.ASSEMBLY, Family.REDUCTION, Family.HOST)
    },
    **windows.RULES,
    p.broadcast: _broadcast,
    p.matmul: _matmul,
    p.gather: _gather,
    p.scatter: _scatter,
    p.host_call: one_by_one(p.host_call),
}
"""Control flow is in `control`."""

WITHOUT_RULE: dict[Primitive, str] = {
    **dict.fromkeys(_of_family(Family.CREATION), "it has no operands"),
    **dict.fromkeys(_of_family(Family.MEMORY), "it is not traced"),
}
