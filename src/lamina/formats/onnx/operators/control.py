"""If, Loop and Scan as regions. Where shapes vary, a branch is picked or a loop unrolled."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from lamina import numpy as np
from lamina import primitives
from lamina.compiler.simplify.emitter import number_of
from lamina.core.dispatch import Raw, bind_all, type_of
from lamina.core.storage import read
from lamina.core.tensor import Tensor, wrap
from lamina.formats.importing import limits
from lamina.formats.importing.converters import Ints
from lamina.formats.importing.limits import LimitError, ModelError
from lamina.formats.importing.tracing import VariesError, constant, current, numbers_of, subregion
from lamina.formats.onnx.converters import operator
from lamina.formats.onnx.operators.common import axis_of, converted, require, shaped
from lamina.ir import Region, TensorType, Value, dtypes
from lamina.transforms.staging import replay

Body: TypeAlias = Callable[..., Sequence[Any]]
"""A subgraph: from its inputs to its outputs."""

_COUNTER, _FLAG = TensorType((), dtypes.INT64), TensorType((), dtypes.BOOL)
_NO_BOUND = 2**63 - 1


def _tensors(values: Sequence[Any]) -> Sequence[Tensor]:
    if not all(isinstance(value, Tensor) for value in values):
        raise VariesError
    return values


def _types(values: Sequence[Any]) -> list[TensorType]:
    return [type_of(read(value)) for value in _tensors(values)]


def _flag(value: Any) -> Tensor:
    is_flag = isinstance(value, Tensor) and value.dtype == dtypes.BOOL and value.size == 1
    require(is_flag, "its condition must be one bool")
    return shaped(value, ())


@operator("If")
def _if(condition: Tensor, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    flag = _flag(condition)
    results = None if current().is_known(flag) else _both_branches(flag, then_branch, else_branch)
    if results is None:
        results = (then_branch if numbers_of(flag) else else_branch)()
    return tuple(results)


def _both_branches(flag: Tensor, then_branch: Body, else_branch: Body) -> Sequence[Any] | None:
    """None if the branches differ in their results' types, or one does not fit these shapes."""
    try:
        then, then_uses = subregion(lambda: _tensors(then_branch()), [])
        otherwise, else_uses = subregion(lambda: _tensors(else_branch()), [])
    except (ModelError, VariesError):
        return None
    if then.result_types != otherwise.result_types:
        return None
    then.arguments += [Value(type_of(raw)) for raw in else_uses]
    otherwise.arguments[:0] = [Value(type_of(raw)) for raw in then_uses]
    operands = [read(flag), *then_uses, *else_uses]
    return [*map(wrap, bind_all(primitives.cond, *operands, regions=(then, otherwise)))]


def scanned(
    step: Body, state: Sequence[Any], stacks: Sequence[Tensor], length: int, reverse: bool = False
) -> list[Tensor]:
    """A scan. `step` takes the state and a row of each stack, and gives a state and more rows."""
    types = _types(state)
    rows = [TensorType(stack.shape[1:], stack.dtype) for stack in stacks]
    region, uses = subregion(lambda *inputs: _tensors(step(*inputs)), [*types, *rows])
    if list(region.result_types[: len(state)]) != types:
        raise VariesError
    counts = {"length": length, "carried": len(state), "scanned": len(stacks)}
    operands = [*map(read, [*state, *stacks]), *uses]
    results = bind_all(primitives.scan, *operands, regions=(region,), reverse=reverse, **counts)
    return [*map(wrap, results)]


@operator("Scan", since=9)
def _scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[Tensor, ...]:
    require(0 < num_scan_inputs <= len(inputs), f"it has no {num_scan_inputs} inputs to scan")
    directions = {*scan_input_directions, *scan_output_directions}
    require(directions <= {0, 1}, "a direction must be 0 or 1")
    carried = len(inputs) - num_scan_inputs
    stacks = []
    for at, stack in enumerate(inputs[carried:]):
        if scan_input_axes:
            stack = np.moveaxis(stack, axis_of(scan_input_axes[at], stack.ndim), 0)
        stacks.append(stack[::-1] if scan_input_directions and scan_input_directions[at] else stack)
    length = len(stacks[0])
    require(all(len(stack) == length for stack in stacks), "its inputs differ in length")

    def trip(number: Tensor, flag: Tensor, *state: Any) -> list[Any]:
        return [flag, *body(*state, *(stack[int(number)] for stack in stacks))]

    try:
        results = scanned(body, inputs[:carried], stacks, length)
    except VariesError:
        results = _unrolled(trip, length, constant(True), inputs[:carried])
    for at, stack in enumerate(results[carried:]):
        stack = stack[::-1] if scan_output_directions and scan_output_directions[at] else stack
        axis = axis_of(scan_output_axes[at], stack.ndim) if scan_output_axes else 0
        results[carried + at] = np.moveaxis(stack, 0, axis) if axis else stack
    return tuple(results)


@operator("Loop")
def _loop(
    most: Tensor | None = None, condition: Tensor | None = None, *state: Any, body: Body
) -> tuple[Any, ...]:
    bound = constant(_NO_BOUND) if most is None else converted(shaped(most, ()), dtypes.INT64)
    flag = constant(True) if condition is None else _flag(condition)

    def trip(*inputs: Any) -> list[Any]:
        results = body(*inputs)
        require(len(results) > len(state), "its body gives too few outputs")
        return [_flag(results[0]), *results[1:]]

    try:
        return tuple(_Loop(trip, state).run(bound, flag))
    except VariesError:
        return tuple(_unrolled(trip, int(bound), flag, state))


class _Loop:
    """A loop whose body has the same shapes on every trip."""

    def __init__(self, trip: Body, state: Sequence[Any]) -> None:
        def step(number: Tensor, *carried: Tensor) -> Sequence[Tensor]:
            return _tensors(trip(number, constant(True), *carried))

        self._state, self._types = state, _types(state)
        self._region, self._uses = subregion(step, [_COUNTER, *self._types])
        if list(self._region.result_types[1 : 1 + len(state)]) != self._types:
            raise VariesError

    def run(self, bound: Tensor, flag: Tensor) -> list[Tensor]:
        """The last state, then the stacked rows."""
        has_rows = len(self._region.results) > 1 + len(self._state)
        is_counted = number_of(self._region.results[0]) is True
        is_known = current().is_known(bound) and current().is_known(flag)
        if is_counted and (has_rows or is_known):
            length = max(int(bound), 0) if flag else 0
            if length > limits.MOST_TRIPS:
                raise LimitError(f"it has no way to end within {limits.MOST_TRIPS:,} trips")
        elif has_rows:  # The rows' shape needs the number of trips, so those are run first.
            length = int(self._while(np.minimum(bound, limits.MOST_UNROLLED_TRIPS + 1), flag)[0])
            _check_trips(length)
        else:
            return self._while(bound, flag)[2:]

        def step(number: Tensor, *state: Tensor) -> list[Tensor]:
            return [number + 1, *self._trip(number, state)[1:]]

        return scanned(step, [constant(0), *self._state], [], length)[1:]

    def _trip(self, number: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        raws: list[Raw] = [read(number), *map(read, state), *self._uses]
        return [*map(wrap, replay(self._region, raws))]

    def _while(self, bound: Tensor, flag: Tensor) -> list[Tensor]:
        """The number of trips, a flag, and the last state."""

        def step(number: Tensor, _: Tensor, *state: Tensor) -> list[Tensor]:
            goes_on, *results = self._trip(number, state)
            return [number + 1, goes_on & (number + 1 < bound), *results[: len(state)]]

        body, uses = subregion(step, [_COUNTER, _FLAG, *self._types])
        test = Region([Value(type) for type in body.argument_types])
        test.results = [test.arguments[1]]
        start = map(read, [constant(0), flag & (bound > 0), *self._state])
        return [*map(wrap, bind_all(primitives.while_loop, *start, *uses, regions=(test, body)))]


def _check_trips(count: int) -> None:
    if count > limits.MOST_UNROLLED_TRIPS:
        raise LimitError(
            f"its shapes depend on its trips, of which there are over "
            f"{limits.MOST_UNROLLED_TRIPS:,}"
        )


def _unrolled(trip: Body, bound: int, flag: Tensor, state: Sequence[Any]) -> list[Any]:
    rows: list[Sequence[Any]] = []
    while len(rows) < bound and numbers_of(flag):
        given = constant(True)
        flag, *results = trip(constant(len(rows)), given, *state)
        rows.append(results[len(state) :])
        # A body that only hands its condition on will take every trip.
        _check_trips(bound if read(flag) is read(given) else len(rows))
        state = results[: len(state)]
    if rows:
        return [*state, *map(np.stack, zip(*rows, strict=True))]
    try:  # With no trips, only a trial shows the shapes of the rows.
        trial = _tensors(trip(constant(0), constant(True), *state)[1 + len(state) :])
    except (ModelError, VariesError):
        return list(state)
    return [*state, *(np.zeros((0, *row.shape), row.dtype) for row in trial)]
