"""Branches and loops. A subgraph is called with all the inputs of its node."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from lamina import primitives
from lamina.core.dispatch import bind_all, type_of
from lamina.core.storage import read
from lamina.core.tensor import Tensor, wrap
from lamina.formats.air.operators.table import operator
from lamina.formats.importing.limits import ModelError
from lamina.formats.importing.tracing import VariesError, subregion
from lamina.ir import Primitive, Region, dtypes

_Graph: TypeAlias = Callable[[Sequence[Tensor]], Sequence[Tensor]]


def _flag(condition: Tensor) -> Tensor:
    if condition.shape:
        raise ModelError(f"its condition must be a scalar, but has shape {condition.shape}")
    return condition.astype(dtypes.BOOL)


def _regions(graphs: Sequence[_Graph], inputs: Sequence[Tensor]) -> tuple[Region, ...]:
    """A subgraph sees nothing but its inputs, so its region captures nothing."""
    types = [type_of(read(each)) for each in inputs]
    try:
        return tuple(subregion(lambda *xs, run=run: run(xs), types)[0] for run in graphs)
    except VariesError:
        raise ModelError(
            "a shape in its subgraph depends on the numbers that it is given"
        ) from None


def _bound(
    primitive: Primitive, inputs: Sequence[Tensor], regions: Sequence[Region]
) -> list[Tensor]:
    return [*map(wrap, bind_all(primitive, *map(read, inputs), regions=regions))]


@operator("If")
def branch(*inputs: Tensor, graphs: Sequence[_Graph]) -> list[Tensor]:
    """The first input is the condition, which the subgraphs may take too."""
    return _bound(primitives.cond, [_flag(inputs[0]), *inputs], _regions(graphs, inputs))


@operator("While")
def loop(*inputs: Tensor, graphs: Sequence[_Graph], parallel_iterations: int) -> list[Tensor]:
    """Every input is carried. How many trips may overlap changes no result."""
    test, body = graphs
    regions = _regions([lambda state: [*map(_flag, test(state))], body], inputs)
    return _bound(primitives.while_loop, inputs, regions)
