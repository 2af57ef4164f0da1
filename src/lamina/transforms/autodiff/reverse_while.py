"""Reverse mode through a loop of unknown length, in memory of a fixed size.

The forward pass only counts the steps. The backward pass recomputes each step's state from a
stack of checkpoints, placed by the binomial schedule (Griewank, 1992): with s slots, C(s + r, s)
steps are reversed while no step is repeated more than r times. With 32 slots, that is 561 steps
for r = 2 and 435,897 for r = 5. The pass is made of ordinary loops, so it can be transformed again.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lamina import primitives as p
from lamina.core.dispatch import Raw, bind, bind_all, type_of
from lamina.core.promotion import convert
from lamina.errors import TraceError
from lamina.ir import Region, Value, dtypes
from lamina.transforms import raw_ops
from lamina.transforms.autodiff.linearization import Maybes, Reversed, apply_backward, linearize
from lamina.transforms.effects import silenced
from lamina.transforms.raw_ops import Flags, compact, or_zeros, pick, split, spread
from lamina.transforms.regions import extract, has_effect, needed_ops, record, settled_flags
from lamina.transforms.staging import replay

_FEWEST_SLOTS, _MOST_SLOTS = 8, 32
_CHECKPOINT_BYTES = 32 << 20
"""A large state gets fewer slots, so as to stay within this if the fewest do."""
_MOST_REPEATS = 32
"""The schedule's table ends here, at 61 million steps for the fewest slots. More are slower."""


def _number(value: int) -> Raw:
    return np.array(value, dtypes.INT64)


def _plus(x: Raw, value: int) -> Raw:
    return bind(p.add, x, _number(value))


def _loop(
    test: Callable[[list[Raw], list[Raw]], Raw],
    step: Callable[[list[Raw], list[Raw]], Sequence[Raw]],
    start: Sequence[Raw],
    fixed: Sequence[Raw],
) -> list[Raw]:
    """A while op. `test` and `step` take the carried values and the fixed ones."""
    types = [type_of(raw) for raw in (*start, *fixed)]
    regions = (
        record(lambda raws: [test(*split(raws, len(start)))], types),
        record(lambda raws: step(*split(raws, len(start))), types),
    )
    return bind_all(p.while_loop, *start, *fixed, regions=regions)


def reverse_while(operands: list[Raw], active: Flags, *, regions: Sequence[Region]) -> Reversed:
    """The rule for `while`."""
    test, body = regions
    carried = len(body.results)
    quiet = silenced(body)
    active = settled_flags(active, carried, lambda flags: linearize(quiet, flags).active_results)
    start, fixed = split(operands, carried)
    steps, *results = _loop(
        lambda state, fixed: replay(test, [*state[1:], *fixed])[0],
        lambda state, fixed: [_plus(state[0], 1), *replay(body, [*state[1:], *fixed])],
        [_number(0), *start],
        fixed,
    )

    def pull(cotangents: Maybes) -> Maybes:
        return _Reversal(quiet, active).run(steps, start, fixed, cotangents)

    return results, active[:carried], pull


class _Reversal:
    """The backward pass of one loop."""

    def __init__(self, body: Region, active: Flags) -> None:
        self._carried = carried = len(body.results)
        self._carry_active, self._fixed_active = split(active, carried)
        passes = linearize(body, active)
        running = (*[False] * carried, *self._fixed_active)
        self._backward = passes.backward(active[:carried], running)

        def used_by(values: Sequence[Value]) -> Flags:
            ops = needed_ops(passes.ops, (), values)
            used = {*values, *(operand for op in ops for operand in op.operands)}
            return tuple(argument in used for argument in passes.arguments[:carried])

        # Only the state that residuals depend on is recomputed: not a buffer that is merely filled.
        self._kept = settled_flags(
            used_by(passes.residuals), carried, lambda kept: used_by(pick(passes.results, kept))
        )
        given = [*pick(passes.arguments[:carried], self._kept), *passes.arguments[carried:]]
        self._advance = extract(passes.ops, given, pick(passes.results, self._kept))
        self._residuals = extract(passes.ops, given, passes.residuals)
        if has_effect(self._advance) or has_effect(self._residuals):
            raise TraceError(
                "the gradient of this loop has to repeat its steps, but they use the result of a "
                "host call, which may run only once",
                "use scan, or a for loop of known length",
            )
        size = sum(type.nbytes for type in self._advance.result_types)
        self._slots = min(max(_CHECKPOINT_BYTES // max(size, 1), _FEWEST_SLOTS), _MOST_SLOTS)

    def run(self, steps: Raw, start: list[Raw], fixed: list[Raw], cotangents: Maybes) -> Maybes:
        """The cotangents of the loop's operands."""
        # A checkpoint is a step's number and the state before it. The one on top is used at once.
        first = [_number(0), *pick(start, self._kept)]
        stacks = [raw_ops.broadcast(raw, (self._slots + 1, *raw.shape)) for raw in first]
        of_carry = pick(map(or_zeros, cotangents, start), self._carry_active)
        sums = [raw_ops.zeros(raw) for raw in pick(fixed, self._fixed_active)]

        def undo_step(state: list[Raw], fixed: list[Raw]) -> list[Raw]:
            (remaining, top), stacks, flowing = split(state, 2, len(first))
            last, checkpoint = _plus(remaining, -1), []
            if any(self._kept):
                top, *stacks = self._reach(last, top, stacks, fixed)
                checkpoint = [bind(p.gather, stack, top, axis=0) for stack in stacks[1:]]
            residuals = replay(self._residuals, [*checkpoint, *fixed])
            found = apply_backward(self._backward, [*residuals, *flowing])
            to_carry, to_fixed = split(found, self._carried)
            earlier = map(or_zeros, pick(to_carry, self._carry_active), flowing)
            return [last, _plus(top, -1), *stacks, *earlier, *compact(to_fixed)]

        final = _loop(
            lambda state, fixed: bind(p.less, _number(0), state[0]),
            undo_step,
            [steps, _number(0), *stacks, *of_carry, *sums],
            fixed,
        )
        return spread(final[2 + len(stacks) :], [*self._carry_active, *self._fixed_active])

    def _reach(self, goal: Raw, top: Raw, stacks: list[Raw], fixed: list[Raw]) -> list[Raw]:
        """Push checkpoints until the one on top is that of step `goal`."""

        def is_short(state: list[Raw], fixed: list[Raw]) -> Raw:
            return bind(p.less, bind(p.gather, state[1], state[0], axis=0), fixed[0])

        def push(state: list[Raw], fixed: list[Raw]) -> list[Raw]:
            (top, *stacks), (goal, *others) = state, fixed
            checkpoint = [bind(p.gather, stack, top, axis=0) for stack in stacks]
            stride = self._stride(top, _plus(bind(p.subtract, goal, checkpoint[0]), 1))
            checkpoint = _loop(
                lambda state, fixed: bind(p.less, state[0], fixed[0]),
                lambda state, fixed: [
                    _plus(state[0], 1),
                    *replay(self._advance, [*state[1:], *fixed[1:]]),
                ],
                checkpoint,
                [bind(p.add, checkpoint[0], stride), *others],
            )
            top = _plus(top, 1)
            pushed = [
                bind(p.scatter, stack, raw, top, axis=0, accumulate=False)
                for stack, raw in zip(stacks, checkpoint, strict=True)
            ]
            return [top, *pushed]

        return _loop(is_short, push, [top, *stacks], [goal, *fixed])

    def _stride(self, top: Raw, steps: Raw) -> Raw:
        """How far from slot `top` the next checkpoint goes, with two or more `steps` to reverse."""
        reach = np.array(
            [
                [math.comb(free + repeats, free) for repeats in range(_MOST_REPEATS)]
                for free in range(self._slots, -1, -1)
            ],
            dtypes.INT64,
        )
        # The fewest repeats that suffice are one more than `fewer`.
        too_few = convert(bind(p.less, bind(p.gather, reach, top, axis=0), steps), dtypes.INT64)
        fewer = _plus(bind(p.reduce_sum, too_few, axes=(0,), keepdims=False), -1)
        before = bind(p.gather, reach, top, fewer, axis=0)
        after = bind(p.gather, reach, _plus(top, 1), fewer, axis=0)
        longest = bind(p.subtract, steps, after)
        beyond_table = bind(p.equal, fewer, _number(_MOST_REPEATS - 1))
        return bind(p.select, beyond_table, longest, bind(p.minimum, before, longest))
