"""What a `for` statement can count its way through: ranges, tensors, and zips of those."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from lamina.core.dispatch import Raw, state
from lamina.core.indexing import Moving, running_kernel
from lamina.core.promotion import to_raw
from lamina.core.storage import root_of
from lamina.core.tensor import Tensor
from lamina.core.weak import wrap_weak
from lamina.errors import TraceError
from lamina.ir import dtypes
from lamina.transforms.control_flow.branching import choose
from lamina.transforms.control_flow.flags import is_unknown
from lamina.transforms.control_flow.raising import raise_if
from lamina.transforms.control_flow.values import truth

Rows = Mapping[int, Raw]
"""By the id of a tensor, its current row, where a scan has that at hand."""


class Steps:
    """A sequence whose items can be computed from an index that only a run can tell."""

    def __init__(
        self, length: Any, item: Callable[[Any, Rows], Any], tensors: Sequence[Tensor] = ()
    ) -> None:
        self.length = length
        """An int, a run-time int, or None if there is no end."""
        self.item, self.tensors = item, tensors

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.length, Tensor):
            self._refuse()
        indices = itertools.count() if self.length is None else range(self.length)
        return (self.item(index, {}) for index in indices)

    def _refuse(self, *_: Any) -> NoReturn:
        raise TraceError(
            "the length of this range depends on a tensor's value, so only a `for` statement can "
            "run over it",
            "write a for statement that adds to a total, or fills a tensor that was made before it",
        )

    __len__ = __getitem__ = __contains__ = __eq__ = __reversed__ = _refuse
    __hash__ = object.__hash__


def steps_of(value: Any) -> Steps | None:
    """The steps of a range or a tensor; None for what only Python can iterate."""
    if isinstance(value, Steps):
        return value
    if type(value) is range:
        return _counting(value.start, value.step, len(value))
    if isinstance(value, Tensor) and type(value).__iter__ is Tensor.__iter__:
        return Steps(len(value), lambda index, rows: _row(value, index, rows), [value])
    return None


def _counting(start: Any, step: Any, length: Any) -> Steps:
    if type(start) is type(step) is int and (start, step) == (0, 1):
        return Steps(length, lambda index, _: index)
    return Steps(length, lambda index, _: start + index * step)


def _row(tensor: Tensor, index: Any, rows: Rows) -> Tensor:
    row, trace = tensor[index], state.trace
    if id(tensor) in rows and trace and id(root_of(tensor)) not in trace.overrides:
        # The same numbers, but their gradient does not need a whole tensor in each turn.
        row._data = rows[id(tensor)]
    return row


def _integer(value: Any) -> Any:
    """`operator.index`, also of a tensor that only a run can tell."""
    if is_unknown(value) and not value.shape and value.dtype in dtypes.INTEGERS:
        return wrap_weak(to_raw(value, dtypes.INT64))
    return operator.index(value)


def range_(*bounds: Any) -> Any:
    """The built-in `range`."""
    kernel = running_kernel.get()
    if kernel and any(isinstance(bound, Moving) for bound in bounds):
        return kernel.range(*bounds)
    if not any(map(is_unknown, bounds)) or not 1 <= len(bounds) <= 3:
        return range(*bounds)
    numbers = [*map(_integer, bounds)]
    start, stop, step = [0, *numbers, 1] if len(numbers) == 1 else [*numbers, 1][:3]
    raise_if(truth(step == 0), ValueError("range() arg 3 must not be zero"))
    length = stop - start if type(step) is int and step == 1 else -((start - stop) // step)
    return _counting(start, step, length)


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    steps = steps_of(iterable)
    if steps is None:
        return enumerate(iterable, start)
    first = _integer(start)
    return Steps(steps.length, lambda at, rows: (first + at, steps.item(at, rows)), steps.tensors)


def _zip(*iterables: Any, strict: bool = False) -> Any:
    parts = [steps for steps in map(steps_of, iterables) if steps is not None]
    lengths = [part.length for part in parts]
    equal = all(type(each) is int for each in lengths) and len(set(lengths)) == 1
    if not parts or len(parts) < len(iterables) or (strict and not equal):
        return zip(*iterables, strict=strict)
    shortest = None
    for length in (each for each in lengths if each is not None):
        shortest = length if shortest is None else _smaller(length, shortest)
    tensors = [tensor for part in parts for tensor in part.tensors]
    return Steps(shortest, lambda at, rows: tuple(part.item(at, rows) for part in parts), tensors)


def _smaller(a: Any, b: Any) -> Any:
    return choose(a < b, lambda: a, lambda: b)


def _reversed(sequence: Any) -> Any:
    if isinstance(sequence, Tensor | range):
        return sequence[::-1]
    if not isinstance(sequence, Steps) or sequence.tensors or sequence.length is None:
        return reversed(sequence)
    return Steps(sequence.length, lambda at, _: sequence.item(sequence.length - 1 - at, {}))


def _count(start: Any = 0, step: Any = 1) -> Any:
    exact = type(start) is type(step) is int
    return _counting(start, step, None) if exact else itertools.count(start, step)


FOR_LOOPS: dict[int, Callable[..., Any]] = {
    id(enumerate): _enumerate,
    id(zip): _zip,
    id(reversed): _reversed,
    id(itertools.count): _count,
}
"""By id, the functions that give Steps where their result goes straight to a `for` statement."""
