"""Joins `loss = network(x)` and a following `grad(network)(x)` into one pass, as MindSpore does.

A call notes what the tensors that it changed held before: running statistics, counters and the
state of random numbers. The gradient's own forward pass starts from those, and does not change them
again. When compiled, the two passes are then the same ops, which `simplify` merges.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lamina.core.dispatch import Raw, state
from lamina.core.storage import Storage, detached, read
from lamina.transforms import trees
from lamina.transforms.layered import LayeredTrace
from lamina.transforms.staging import StagingTrace

Contents = Sequence[tuple[Storage, Raw]]
_Writes = Mapping[int, tuple[Storage, Raw]]


class _Call(NamedTuple):
    arguments: list[Any]
    before: Contents


_eager: weakref.WeakKeyDictionary[Any, _Call] = weakref.WeakKeyDictionary()


def _leaves(args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    return trees.flatten((tuple(args), dict(kwargs)))[0]


def staged_writes() -> _Writes | None:
    """What the region being recorded has written so far; None elsewhere, or under a transform."""
    return dict(state.trace.overrides) if isinstance(state.trace, StagingTrace) else None


def note_staged_call(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], earlier: _Writes
) -> None:
    """Remember a call that has just ended. `earlier` is what `staged_writes` gave before it."""
    trace = state.trace
    assert isinstance(trace, StagingTrace)
    before = [
        earlier.get(key) or (written[0], trace.read_outside(written[0]))
        for key, written in trace.overrides.items()
        if written is not earlier.get(key)
    ]
    trace.last_calls.pop(id(function), None)
    if before:
        trace.last_calls[id(function)] = function, _Call(_leaves(args, kwargs), before)


def noting_eager_call(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], run: Callable[..., Any]
) -> Any:
    """`run(args, kwargs)`, which makes that call. Its writes are held back until it ends."""
    _eager.pop(function, None)
    trace = LayeredTrace()
    with trace.running():
        result = run(args, kwargs)
    if trace.overrides:
        before = [(root, detached(read(root))) for root, _ in trace.overrides.values()]
        _eager[function] = _Call(_leaves(args, kwargs), before)
    trace.commit()
    return result


def _is_same(ours: Any, theirs: Any) -> bool:
    is_plain = type(ours) is type(theirs) and isinstance(ours, int | float | str)
    return ours is theirs or (is_plain and ours == theirs)


def before_last_call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Contents:
    """What the function's last call overwrote, if that had these arguments. It is given once."""
    call = None
    if isinstance(state.trace, StagingTrace):
        _, call = state.trace.last_calls.pop(id(function), (None, None))
    elif state.trace is None and hasattr(function, "construct"):
        call = _eager.pop(function, None)
    if call is None:
        return ()
    given = _leaves(args, kwargs)
    is_repeat = len(given) == len(call.arguments) and all(map(_is_same, given, call.arguments))
    return call.before if is_repeat else ()
