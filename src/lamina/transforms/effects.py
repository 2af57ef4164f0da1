"""Takes the effects out of code that has already run once and is being computed again."""

import dataclasses
from collections.abc import Sequence

from lamina import primitives
from lamina.core.dispatch import Raw, tracing
from lamina.ir import Attributes, Function, Primitive, Region
from lamina.transforms.layered import Layer, LayeredTrace
from lamina.transforms.regions import (
    RawFunction,
    RuledFunction,
    causes_effect,
    has_effect,
    record,
)
from lamina.transforms.staging import replay


class _Silencer(LayeredTrace):
    def apply(
        self, primitive: Primitive, operands: Sequence[Layer], attrs: Attributes
    ) -> Sequence[Layer]:
        if primitive is primitives.host_call and not attrs["types"]:
            return []
        if "callee" in attrs and causes_effect(primitive, attrs):
            attrs = {"callee": _silenced_function(attrs["callee"])}
        elif "regions" in attrs:
            attrs = {**attrs, "regions": tuple(map(silenced, attrs["regions"]))}
        return super().apply(primitive, operands, attrs)


def _silently(function: RawFunction) -> RawFunction:
    def run(raws: Sequence[Raw]) -> list[Raw]:
        trace = _Silencer()
        with tracing(trace):
            return [trace.lift(raw).value for raw in function([*map(trace.lift, raws)])]

    return run


def silenced(region: Region) -> Region:
    """The region without its host calls, except those that return something."""
    if not has_effect(region):
        return region
    return record(_silently(lambda raws: replay(region, raws)), region.argument_types)


def _silenced_function(function: Function) -> Function:
    body = silenced(function.body)
    if not isinstance(function, RuledFunction):
        return Function(function.name, body)
    return dataclasses.replace(function, body=body, with_rule=_silently(function.with_rule))
