"""The outermost trace of a compiled function: its inputs, updates and assumptions."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from lamina import primitives
from lamina.core.dispatch import (
    CONDITION,
    NO_GUARD,
    NUMBER_CHECK,
    NeedsGuardError,
    Raw,
    Tracer,
    concrete,
    state,
    type_of,
)
from lamina.core.storage import Storage, read
from lamina.errors import LaminaError
from lamina.ir import Array, Attributes, DType, Op, Primitive, Region, TensorType, Value
from lamina.transforms.jit.assumptions import guard_for
from lamina.transforms.staging import Staged, StagingTrace, dependencies, enclosing


class Input(NamedTuple):
    """One argument of the compiled program."""

    staged: Staged
    root: Storage | None
    """The tensor that it came from; None for a number."""
    variable: str = ""
    """For a number, what holds it in the script."""


class FailedOp(NamedTuple):
    """An op whose type rule refused its operands."""

    primitive: Primitive
    operands: list[Value]
    error: LaminaError


class FunctionTrace(StagingTrace):
    """Turns each tensor from outside, argument or not, into an input."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[Input] = []
        self.name_of: Callable[[Storage], str] = lambda root: "a captured tensor"
        self.failed: FailedOp | None = None
        self.first_purpose = ""
        self._tensors: list[weakref.ref[Storage]] = []
        self._by_root: dict[int, Staged] = {}
        self._numbers: dict[Value, Input] = {}
        self._numeric: set[Value] = set()
        """The values that depend on a number input."""
        self._assumed: dict[Value, Array] = {}

    def read_outside(self, root: Storage) -> Raw:
        staged = self._by_root.get(id(root))
        if staged is None:
            staged = self.argument(type_of(root._data), self.name_of(root))
            self._by_root[id(root)] = staged
            self.inputs.append(Input(staged, root))
        return staged

    def number(self, value: Any, dtype: DType, variable: str, name: str) -> Staged:
        """An input whose value the trace may still ask for, at the price of a guard."""
        staged = self.argument(TensorType((), dtype), name)
        del self._causes[staged.value]
        self._known[staged.value] = np.array(value, dtype)
        self.inputs.append(Input(staged, None, variable))
        self._numbers[staged.value] = self.inputs[-1]
        self._numeric.add(staged.value)
        return staged

    def hold(self, tensor: Storage) -> None:
        self._tensors.append(weakref.ref(tensor))

    def release_constants(self) -> None:
        """Give their values to the constant tensors that live on, as in a functools cache."""
        alive = [tensor for reference in self._tensors if (tensor := reference()) is not None]
        constants = []
        for tensor in alive:
            with suppress(LaminaError):
                constants.append((tensor, concrete(read(tensor), NO_GUARD)))
        for tensor, array in constants:
            tensor._data, tensor._origin = np.array(array, order="C"), None

    def process(self, primitive: Primitive, operands: Sequence[Raw], attrs: Attributes) -> Any:
        try:
            result = super().process(primitive, operands, attrs)
        except LaminaError as error:
            values = [each.value for each in operands if isinstance(each, Staged)]
            self.failed = FailedOp(primitive, values, error)
            raise
        op = self.region.ops[-1]
        if not self._numeric.isdisjoint(op.operands):
            self._numeric.update(op.results)
        return result

    def concrete(self, tracer: Tracer, purpose: str) -> Array:
        array = super().concrete(tracer, purpose)
        value = self.value_of(tracer)
        if value in self._numeric:
            if purpose == NO_GUARD:
                raise NeedsGuardError(
                    "this value follows from a number that may differ in the next call"
                )
            if purpose == CONDITION and array.dtype != bool and not self.is_in_region():
                zero = np.zeros((), array.dtype)
                self.concrete(self.process(primitives.not_equal, [tracer, zero], {}), purpose)
                return array
            self._assumed[value] = array
            if self.first_purpose in ("", NUMBER_CHECK):
                self.first_purpose = purpose
        return array

    def is_in_region(self) -> bool:
        """Whether a branch or a loop is being traced."""
        return any(
            isinstance(each, StagingTrace) and each is not self for each in enclosing(state.trace)
        )

    def assumptions(self) -> tuple[Callable[..., bool], list[Input], str] | None:
        """The guard on what was assumed, of which numbers, and their names."""
        if not self._assumed:
            return None
        region, reached = Region(results=list(self._assumed)), set[Value]()
        for value in self._assumed:
            for step in dependencies(value, reached):
                if isinstance(step, Op):
                    region.ops.append(step)
                    reached.update(step.results)
                else:
                    region.arguments.append(step)
                    reached.add(step)
        return (
            guard_for(region, list(self._assumed.values())),
            [self._numbers[value] for value in region.arguments],
            ", ".join(self._names[value] for value in region.arguments),
        )
