"""Joins the steps of an unrolled blocked product, so that its sums stay in registers."""

from lamina import primitives
from lamina.ir import Op, Region, Value, dtypes
from lamina.ir.graph import users_of
from lamina.transforms.regions import extract


def with_products_joined(source: Region) -> Region:
    """A tile's region, with `c + a1 @ b1 + a2 @ b2` as `c + a @ b` where the loads are adjacent.

    Only the order of the sum changes, which a product never promises. Half types round after each
    step, so they are left alone.
    """
    region, users = Region(source.arguments), users_of(source.ops)
    new = {argument: argument for argument in source.arguments}
    for op in source.ops:
        operands = [new[operand] for operand in op.operands]
        is_private = all(len(users[operand]) == 1 for operand in op.operands)
        made = (
            _joined(region, op, *operands)
            if op.primitive is primitives.add and is_private
            else None
        )
        made = made or region.append(op.primitive, operands, op.attrs, op.location)
        new.update(zip(op.results, made.results, strict=True))
    return extract(region.ops, region.arguments, [], [op for op in region.ops if op.has_effect])


def _joined(region: Region, op: Op, total: Value, step: Value) -> Op | None:
    if total.dtype in dtypes.HALVES or total.op is None or total.type != step.type:
        return None
    *rest, earlier = total.op.operands if total.op.primitive is primitives.add else (total,)
    first, second = _loads(earlier), _loads(step)
    if not first or not second or earlier.type != step.type:
        return None
    sides = list(zip(first, second, (-1, -2), strict=True))
    if not all(_follows(*side) for side in sides):
        return None
    factors: list[Value] = []
    for before, after, axis in sides:
        sizes = list(before.attrs["sizes"])
        sizes[axis] += after.attrs["sizes"][axis]
        attrs = {**before.attrs, "sizes": tuple(sizes)}
        factors += region.append(primitives.load, before.operands, attrs, before.location).results
    product = region.append(primitives.matmul, factors, {}, op.location)
    if not rest:
        return product
    return region.append(primitives.add, [*rest, product.result], {}, op.location)


def _loads(product: Value) -> list[Op]:
    """The loads that a product multiplies, if it is one of loads."""
    if product.op is None or product.op.primitive is not primitives.matmul:
        return []
    loads = [x.op for x in product.op.operands if x.op and x.op.primitive is primitives.load]
    return loads if len(loads) == 2 else []


def _follows(before: Op, after: Op, axis: int) -> bool:
    """Whether one load starts where another ends along `axis`, and is like it otherwise."""
    starts, sizes = list(before.attrs["starts"]), list(before.attrs["sizes"])
    starts[axis] += sizes[axis]
    sizes[axis] = after.attrs["sizes"][axis]
    expected = {**before.attrs, "starts": tuple(starts), "sizes": tuple(sizes)}
    return before.operands == after.operands and after.attrs == expected
