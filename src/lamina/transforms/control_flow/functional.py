"""`cond`, `while_loop` and `scan`: control flow as functions, which needs no source."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import CellType
from typing import Any

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind, state, type_of
from lamina.core.promotion import to_raw
from lamina.core.storage import detached, read
from lamina.core.tensor import Tensor, as_tensor, wrap
from lamina.errors import ArgumentError, DTypeError, ShapeError
from lamina.transforms import trees
from lamina.transforms.control_flow import containers, looping, traceable
from lamina.transforms.control_flow.branching import branch, storing
from lamina.transforms.control_flow.paths import Site
from lamina.transforms.control_flow.session import Unreachable, hides_values
from lamina.transforms.control_flow.values import Mark, truth


def cond(
    pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], *operands: Any
) -> Any:
    """Bind a cond, unless Python can tell the condition."""
    _check_callable("cond", true_fn=true_fn, false_fn=false_fn)
    flag = truth(pred)
    then, otherwise = (partial(traceable(each), *operands) for each in (true_fn, false_fn))
    if isinstance(flag, bool):
        return then() if flag else otherwise()
    result = CellType(Mark.UNUSED)
    site = Site([then, otherwise], {"the result of cond": result})
    branch(site, flag, storing(result, then), storing(result, otherwise))
    return result.cell_contents


def while_loop(cond_fn: Callable[[Any], Any], body_fn: Callable[[Any], Any], init: Any) -> Any:
    """Bind a while, or run one in Python where nothing is staged or batched."""
    _check_callable("while_loop", cond_fn=cond_fn, body_fn=body_fn)
    if not hides_values():
        while cond_fn(init):
            init = _ordered_like(init, body_fn(init))
        return init
    test, body = traceable(cond_fn), traceable(body_fn)
    carry, goes_on = CellType(init), CellType(truth(test(init), may_assume=False))

    def step() -> None:
        carry.cell_contents = _ordered_like(init, body(carry.cell_contents))
        goes_on.cell_contents = truth(test(carry.cell_contents))

    if goes_on.cell_contents is not False:
        site = Site([test, body], {"carry": carry, "the loop's test": goes_on})
        looping.while_loop(site, lambda: goes_on.cell_contents, step)
    return carry.cell_contents


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any,
    length: int | None,
    reverse: bool,
) -> tuple[Any, Any]:
    """Bind a scan, or run one in Python where nothing is staged or batched."""
    _check_callable("scan", f=f)
    leaves, structure = trees.flatten(xs)
    stacks = [read(as_tensor(leaf, "scan")) for leaf in leaves]
    count, body = _length(stacks, length), traceable(f)
    carry = CellType(init)
    forms: list[trees.Structure] = []

    def step(rows: Sequence[Raw]) -> list[Raw]:
        x = trees.unflatten(structure, [wrap(detached(row)) for row in rows])
        new, y = _pair(body(carry.cell_contents, x))
        carry.cell_contents = _ordered_like(init, new)
        outputs, form = trees.flatten(y)
        forms.append(form)
        return [detached(to_raw(output, name="scan")) for output in outputs]

    if hides_values() or count == 0:
        site = Site([body], {"carry": carry})
        outputs = looping.scan(site, step, stacks, count, bool(reverse))
    else:
        outputs = _scan_in_python(step, forms, stacks, count, bool(reverse))
    if not forms:
        raise Unreachable if state.trace else ArgumentError("scan's function always raises")
    return carry.cell_contents, trees.unflatten(forms[-1], [wrap(detached(y)) for y in outputs])


def _ordered_like(old: Any, new: Any) -> Any:
    """In both modes, the dicts of a carry keep the order that their keys had at the start."""
    if type(old) is not type(new) or not isinstance(new, dict | list | tuple):
        return new
    before, after = containers.split(old), containers.split(new)
    if before is None or after is None or set(before[0].keys) != set(after[0].keys):
        return new
    form = before[0]
    items = [_ordered_like(old[key], new[key]) for key in form.keys]
    is_ordered = form.keys == after[0].keys and all(map(operator.is_, items, after[1]))
    return new if is_ordered else containers.rebuild(form, items)


def _scan_in_python(
    step: looping.Step, forms: list[Any], stacks: list[Raw], count: int, reverse: bool
) -> list[Raw]:
    # A write to xs from within the body reaches a compiled scan too late, so it does here too.
    tensors = [wrap(detached(stack)) for stack in stacks]
    order = range(count)[:: -1 if reverse else 1]
    rows = [step([read(tensor[at]) for tensor in tensors]) for at in order]
    for form, row in zip(forms, rows, strict=True):
        if form != forms[0] or [*map(type_of, row)] != [*map(type_of, rows[0])]:
            first, later = ([str(type_of(raw)) for raw in each] for each in (rows[0], row))
            raise ShapeError(
                f"scan cannot stack its outputs: one step gave {first}, and a later one {later}",
                "start the carry with the shape and dtype that the function gives it",
            )
    return [_stacked(column) for column in zip(*rows[:: order.step], strict=True)]


def _stacked(rows: Sequence[Raw]) -> Raw:
    shaped = [bind(primitives.reshape, row, shape=(1, *row.shape)) for row in rows]
    return bind(primitives.concatenate, *shaped, axis=0)


def _pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise DTypeError(
            f"scan's function must return a pair (carry, y), got {type(result).__name__}"
            + (f" of length {len(result)}" if isinstance(result, tuple | list) else ""),
            "with nothing to stack, return carry, None",
        )
    return result[0], result[1]


def _length(stacks: Sequence[Raw], length: Any) -> int:
    if length is not None and (not isinstance(length, int | np.integer | Tensor) or length < 0):
        raise ArgumentError(f"scan needs a length that is an int of at least 0, got {length!r}")
    shapes = [stack.shape for stack in stacks]
    lengths = {shape[:1] for shape in shapes}
    lengths |= set() if length is None else {(operator.index(length),)}
    if len(lengths) != 1 or lengths == {()}:
        raise ShapeError(
            f"scan needs one length for the first axis of all xs, got shapes {shapes} "
            f"and length={length}",
            "pass xs with equal first axes, or xs=None and a length",
        )
    return lengths.pop()[0]


def _check_callable(name: str, **functions: Any) -> None:
    for parameter, function in functions.items():
        if not callable(function):
            raise DTypeError(
                f"{name} needs a function as {parameter}, got {type(function).__name__}",
                "pass the function itself, or a lambda, not the result of calling it",
            )
