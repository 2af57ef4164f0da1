"""Forward mode through calls, branches and loops: the same op, on values and their tangents."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from lamina import primitives as p
from lamina.core.dispatch import Raw, bind_all, tracing, type_of
from lamina.ir import Function, Primitive, Region
from lamina.transforms import raw_ops
from lamina.transforms.autodiff.forward import ForwardTrace
from lamina.transforms.layered import Layer
from lamina.transforms.raw_ops import Flags, compact, or_zeros, pick, present, split, spread
from lamina.transforms.regions import derived_once, record, settled_flags
from lamina.transforms.staging import replay

_Tangents: TypeAlias = Sequence["Raw | None"]
_Pair: TypeAlias = tuple[list[Raw], _Tangents]


class _Pushed(NamedTuple):
    """A region that takes and returns values, then the tangents of the active ones."""

    region: Region
    active: Flags


@derived_once
def _pushed(region: Region, active: Flags) -> _Pushed:
    flags: list[bool] = []

    def run(raws: Sequence[Raw]) -> list[Raw]:
        trace = ForwardTrace()
        values, tangents = split(raws, len(active))
        pairs = zip(values, spread(tangents, active), strict=True)
        with tracing(trace):
            results = [*map(trace.lift, replay(region, [Layer(trace, *pair) for pair in pairs]))]
        flags.extend(present(layer.note for layer in results))
        return [*(layer.value for layer in results), *compact(layer.note for layer in results)]

    types = region.argument_types
    return _Pushed(record(run, [*types, *pick(types, active)]), tuple(flags))


def _push(region: Region, values: Sequence[Raw], tangents: _Tangents) -> _Pair:
    pushed = _pushed(region, present(tangents))
    return _parted(replay(pushed.region, [*values, *compact(tangents)]), pushed.active)


def _parted(raws: Sequence[Raw], active: Sequence[bool]) -> _Pair:
    """Values and tangents, from a list that `_joined` made."""
    values, tangents = split(raws, len(active))
    return values, spread(tangents, active)


def _joined(values: Sequence[Raw], tangents: _Tangents, active: Sequence[bool]) -> list[Raw]:
    """The values, then a tangent for each that is to be active."""
    return [*values, *map(or_zeros, pick(tangents, active), pick(values, active))]


def _joined_runs(
    values: Sequence[Raw], tangents: _Tangents, active: Flags, *counts: int
) -> list[list[Raw]]:
    """A loop's operands and results come in runs. Tangents follow the run that they belong to."""
    runs = (split(values, *counts), split(tangents, *counts), split(active, *counts))
    return [*map(_joined, *runs)]


def _parted_runs(raws: Sequence[Raw], active: Flags, *counts: int) -> _Pair:
    flags = split(active, *counts)
    runs = split(raws, *[len(run) + sum(run) for run in flags[:-1]])
    pairs = [*map(_parted, runs, flags)]
    return [raw for run, _ in pairs for raw in run], [raw for _, run in pairs for raw in run]


def _chained(runs: list[list[Raw]]) -> list[Raw]:
    return [raw for run in runs for raw in run]


@derived_once
def _pushed_function(callee: Function, active: Flags) -> Function:
    return Function(f"{callee.name}_jvp", _pushed(callee.body, active).region)


def _call(values: list[Raw], tangents: _Tangents, *, callee: Function) -> _Pair:
    active = present(tangents)
    results = bind_all(p.call, *values, *compact(tangents), callee=_pushed_function(callee, active))
    return _parted(results, _pushed(callee.body, active).active)


def _cond(values: list[Raw], tangents: _Tangents, *, regions: Sequence[Region]) -> _Pair:
    active = present(tangents[1:])
    of_results = raw_ops.either(*(_pushed(region, active).active for region in regions))
    operands = _joined(values[1:], tangents[1:], active)

    def branch(region: Region) -> Region:
        return record(
            lambda raws: _joined(*_push(region, *_parted(raws, active)), of_results),
            map(type_of, operands),
        )

    results = bind_all(p.cond, values[0], *operands, regions=tuple(map(branch, regions)))
    return _parted(results, of_results)


def _loop_flags(body: Region, tangents: _Tangents, carried: int) -> Flags:
    return settled_flags(present(tangents), carried, lambda flags: _pushed(body, flags).active)


def _while(values: list[Raw], tangents: _Tangents, *, regions: Sequence[Region]) -> _Pair:
    test, body = regions
    carried = len(body.results)
    active = _loop_flags(body, tangents, carried)
    operands = _chained(_joined_runs(values, tangents, active, carried))

    def step(raws: Sequence[Raw]) -> list[Raw]:
        return _joined(*_push(body, *_parted_runs(raws, active, carried)), active[:carried])

    types = [*map(type_of, operands)]
    new_test = record(lambda raws: replay(test, _parted_runs(raws, active, carried)[0]), types)
    results = bind_all(p.while_loop, *operands, regions=(new_test, record(step, types)))
    return _parted(results, active[:carried])


def _scan(
    values: list[Raw],
    tangents: _Tangents,
    *,
    regions: Sequence[Region],
    carried: int,
    scanned: int,
    **attrs: int,
) -> _Pair:
    (body,) = regions
    active = _loop_flags(body, tangents, carried)
    of_results = (*active[:carried], *_pushed(body, active).active[carried:])
    start, stacks, fixed = _joined_runs(values, tangents, active, carried, scanned)

    def step(raws: Sequence[Raw]) -> list[Raw]:
        results = _push(body, *_parted_runs(raws, active, carried, scanned))
        return _chained(_joined_runs(*results, of_results, carried))

    types = [*map(type_of, start), *map(raw_ops.row_type, stacks), *map(type_of, fixed)]
    attrs |= {"carried": len(start), "scanned": len(stacks)}
    results = bind_all(p.scan, *start, *stacks, *fixed, regions=(record(step, types),), **attrs)
    return _parted_runs(results, of_results, carried)


RULES: dict[Primitive, Callable[..., _Pair]] = {
    p.call: _call,
    p.cond: _cond,
    p.scan: _scan,
    p.while_loop: _while,
}
