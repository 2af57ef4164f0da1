"""A branch whose condition only a run can tell."""

from collections.abc import Callable, Sequence
from types import CellType
from typing import Any

from lamina import primitives
from lamina.core.dispatch import Raw, bind, bind_all, tracing
from lamina.core.storage import read
from lamina.core.weak import WeakNumber
from lamina.ir import Region
from lamina.transforms.control_flow.closing import share_captures
from lamina.transforms.control_flow.merging import Merge
from lamina.transforms.control_flow.paths import Site, trace_path
from lamina.transforms.control_flow.session import Unreachable, session
from lamina.transforms.control_flow.values import EXPRESSION, Mark, truth
from lamina.transforms.staging import StagingTrace, replay

# On scalars these cost less than a jump, cannot fail, and have finite derivatives.
_CHEAP = {
    primitives.constant,
    primitives.convert,
    primitives.select,
    primitives.equal,
    primitives.not_equal,
    primitives.less,
    primitives.less_equal,
    primitives.bitwise_and,
    primitives.bitwise_or,
    primitives.bitwise_xor,
    primitives.add,
    primitives.subtract,
    primitives.negative,
}


def branch(
    site: Site, flag: WeakNumber, then: Callable[[], object], otherwise: Callable[[], object]
) -> None:
    """Trace both sides, bind a cond, and leave Python's state merged."""
    snapshot, traces = site.snapshot(), (StagingTrace(), StagingTrace())
    paths = [
        trace_path(site, snapshot, trace, side, {**session.facts, id(flag): (flag, taken)})
        for trace, side, taken in zip(traces, (then, otherwise), (True, False), strict=True)
    ]
    merge = Merge(site, snapshot, paths)
    for at, trace in enumerate(traces):
        with tracing(trace):
            trace.finish(merge.values(at))
    operands = share_captures(traces)
    results = _bind(read(flag), operands, [trace.region for trace in traces])
    if all(path.raises for path in paths):
        raise Unreachable
    merge.install(results)
    # Each tensor that lives on is a possible alias, for which later branches would carry a flag.
    for trace in traces:
        trace.release()


def _bind(flag: Raw, operands: list[Raw], regions: Sequence[Region]) -> list[Raw]:
    if not all(map(_is_cheap, regions)):
        return bind_all(primitives.cond, flag, *operands, regions=tuple(regions))
    sides = [replay(region, operands) for region in regions]
    return [bind(primitives.select, flag, *pair) for pair in zip(*sides, strict=True)]


def _is_cheap(region: Region) -> bool:
    values = [*region.results, *(result for op in region.ops for result in op.results)]
    return all(op.primitive in _CHEAP for op in region.ops) and not any(v.shape for v in values)


def choose(
    test: Any,
    then: Callable[[], Any],
    otherwise: Callable[[], Any],
    site: Callable[[Sequence[Any]], Site] = Site,
) -> Any:
    """`then() if test else otherwise()`. The result may be a Choice or a Conflict."""
    flag = truth(test)
    if isinstance(flag, bool):
        return then() if flag else otherwise()
    result, here = CellType(Mark.UNUSED), site((then, otherwise))
    here.hidden[EXPRESSION] = result
    here.variables.add(id(result))
    branch(here, flag, storing(result, then), storing(result, otherwise))
    return result.cell_contents


def storing(cell: CellType, function: Callable[[], Any]) -> Callable[[], None]:
    """A block that puts the function's result in a cell."""
    return lambda: setattr(cell, "cell_contents", function())
