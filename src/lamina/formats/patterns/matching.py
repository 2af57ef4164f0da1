"""Finds the layers in a region."""

from collections.abc import Callable, Mapping, Sequence

from lamina import primitives
from lamina.formats.patterns import activations, layers
from lamina.formats.patterns.records import (
    AveragePool,
    Convolution,
    Dense,
    Pad,
    Pattern,
    ReduceMean,
)
from lamina.ir import Family, Op, Primitive, Region, Value, dtypes
from lamina.ir.graph import users_of

_NORMS = (layers.layer_normalization, layers.batch_normalization)
_SCALINGS = (*_NORMS, activations.gelu, layers.reduce_mean, layers.average_pool)
_MATCHERS: dict[Primitive, Sequence[Callable[[Op], Pattern | None]]] = {
    primitives.add: (*_NORMS, layers.convolution, layers.dense),
    primitives.subtract: (activations.log_softmax,),
    primitives.multiply: _SCALINGS,
    primitives.divide: (activations.softmax, *_SCALINGS),
    primitives.maximum: (activations.clip, activations.relu),
    primitives.minimum: (activations.clip,),
    primitives.select: (activations.clip, activations.relu, activations.leaky_relu),
    primitives.conv: (layers.convolution,),
    primitives.conv_transpose: (layers.convolution,),
    primitives.matmul: (layers.dense,),
    primitives.update_slice: (layers.pad,),
}
_RESHAPING = (AveragePool, Convolution, Dense, Pad, ReduceMean)


def steps(
    region: Region, accepts: Callable[[Pattern], bool] = lambda _: True
) -> list[Op | Pattern]:
    """A prepared region's ops in order, with a record for each layer that `accepts` takes.

    A layer is not recognised if something else needs one of its inner values.
    """
    users, cheap = users_of(region.ops), _cheap_values(region)
    results = set(region.results)
    live = set(results)
    found: list[Op | Pattern] = []
    for op in reversed(region.ops):
        # An op that nothing ever used is there for its effect, or to check an index.
        is_used = any(users[result] for result in op.results)
        if live.isdisjoint(op.results) and is_used:
            continue
        candidates = (match(op) for match in _matchers_of(op))
        layers_here = (
            each
            for each in candidates
            if each and _stands_alone(each, users, cheap, results) and accepts(each)
        )
        step = next(layers_here, op)
        live.update(step.operands)
        found.append(step)
    return found[::-1]


def _matchers_of(op: Op) -> Sequence[Callable[[Op], Pattern | None]]:
    matchers = _MATCHERS.get(op.primitive, ())
    takes_any_type = op.primitive is primitives.update_slice
    return matchers if matchers and (takes_any_type or op.result.dtype in dtypes.FLOATS) else ()


def _cheap_values(region: Region) -> set[Value]:
    """Views, and what is computed from constants alone: a layer may share those with others."""
    fixed: set[Value] = set()
    for op in region.ops:
        if fixed.issuperset(op.operands):
            fixed.update(op.results)
    return fixed | {op.result for op in region.ops if op.primitive.family is Family.VIEW}


def _stands_alone(
    layer: Pattern, users: Mapping[Value, list[Op]], cheap: set[Value], results: set[Value]
) -> bool:
    if not isinstance(layer, _RESHAPING) and layer.x.shape != layer.result.shape:
        return False
    inside, waiting, operands = {layer.op}, [layer.op], set(layer.operands)
    for op in waiting:
        for value in op.operands:
            if value.op and value not in operands and value.op not in inside:
                inside.add(value.op)
                waiting.append(value.op)
    inner = [value for op in waiting[1:] for value in op.results if value not in cheap]
    return all(value not in results and inside.issuperset(users[value]) for value in inner)
