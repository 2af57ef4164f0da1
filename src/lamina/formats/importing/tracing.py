"""The trace that records a model. It computes a value only when a shape depends on that."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from lamina import primitives
from lamina.compiler.simplify.emitter import constant_of
from lamina.core.dispatch import Raw, bind, concrete, state, tracing
from lamina.core.storage import Storage, read
from lamina.core.tensor import Tensor, wrap
from lamina.errors import TraceError
from lamina.formats.importing import limits
from lamina.formats.importing.limits import LimitError, ModelError, mebibytes
from lamina.formats.model import ValuesNeededError
from lamina.ir import Array, Attributes, DType, Op, Primitive, Region, TensorType, Value, dtypes
from lamina.ir.interpreter import evaluate
from lamina.transforms.regions import needed_ops
from lamina.transforms.staging import Staged, StagingTrace, dependencies

# Ops on constants are folded at once up to this many elements. The rest is left to `simplify`.
_SMALL_CONSTANT = 64


class VariesError(Exception):
    """A shape depends on a value that changes from trip to trip, so the loop must be unrolled."""


class Narrow(NamedTuple):
    """Numbers of a type that Lamina lacks, such as int4, held in a wider one."""

    tensor: Tensor
    dtype: DType


def held(value: Tensor | Narrow) -> Tensor:
    """The tensor that holds a value's numbers."""
    return value.tensor if isinstance(value, Narrow) else value


class Budget:
    """What is left of the limits while one function is built."""

    def __init__(self, given_bytes: int) -> None:
        allowed = limits.SPARE_BYTES + limits.TENSOR_PER_GIVEN_BYTE * given_bytes
        self._largest_tensor = min(allowed, limits.LARGEST_TENSOR)
        allowed = limits.SPARE_BYTES + limits.FOLDED_PER_GIVEN_BYTE * given_bytes
        self._most_folded = min(allowed, limits.LARGEST_TENSOR)
        self._folded = self._nodes = self._ops = 0

    def check(self, type: TensorType) -> None:
        """Refuse a tensor that is too large. An empty axis is no excuse for a vast one."""
        if type.ndim > limits.MOST_AXES or min(type.shape, default=0) < 0:
            raise ModelError(f"no tensor can have the shape {type.shape[: limits.MOST_AXES + 1]}")
        if math.prod(filter(None, type.shape)) * type.dtype.itemsize > self._largest_tensor:
            raise LimitError(
                f"a tensor of {type} passes the limit of {mebibytes(self._largest_tensor)} "
                "for a model and inputs of this size"
            )

    def fold(self, byte_count: int) -> None:
        """Account for memory that is used while the model is built."""
        self._folded += byte_count
        if self._folded > self._most_folded:
            raise LimitError(
                f"computing its constants and shapes needs {mebibytes(self._folded)}, which "
                f"passes the limit of {mebibytes(self._most_folded)} for a model of this size"
            )

    def count_node(self) -> None:
        self._nodes += 1
        if self._nodes > limits.MOST_NODES:
            raise LimitError(f"it unrolls to more than {limits.MOST_NODES:,} nodes")

    def count_op(self) -> None:
        self._ops += 1
        if self._ops > limits.MOST_OPS:
            raise LimitError(f"it makes more than {limits.MOST_OPS:,} ops")


class ImportTrace(StagingTrace):
    """Records the main graph, or a branch or loop body within it."""

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self.budget = budget
        self._inputs: dict[Value, int] = {}

    def model_input(self, type: TensorType, known: Array | None) -> Staged:
        """Declare the next input. One that is `known` stays an argument, so it has a gradient."""
        staged = self.argument(type)
        self._inputs[staged.value] = len(self._inputs)
        if known is not None:
            self._known[staged.value] = known
            del self._causes[staged.value]
        return staged

    def finish(self, results: Iterable[Raw]) -> Region:
        region = super().finish(results)
        region.ops = needed_ops(region.ops, region.arguments, region.results)
        return region

    def read_outside(self, root: Storage) -> Raw:
        return self.lift(root._data)

    def value_of(self, raw: Raw) -> Value:
        is_outer = isinstance(raw, Staged) and raw.trace is not self
        array = _foldable(raw.value) if isinstance(raw, Staged) and is_outer else None
        if array is not None:
            return self._constant(array)
        return super().value_of(raw)

    def process(self, primitive: Primitive, operands: Sequence[Raw], attrs: Attributes) -> Any:
        result = super().process(primitive, operands, attrs)
        op = self.region.ops[-1]
        self.budget.count_op()
        for value in op.results:
            self.budget.check(value.type)
        if primitive.multiple_results or not op.operands or op.result.type.size > _SMALL_CONSTANT:
            return result
        arrays = [array for array in map(_foldable, op.operands) if array is not None]
        if len(arrays) < len(op.operands):
            return result
        return self.lift(evaluate(op, arrays)[0])

    def is_known(self, tensor: Tensor) -> bool:
        """Whether its numbers can be had without those of a further input."""
        return self.value_of(read(tensor)) not in self._causes

    def _evaluate(self, step: Op | Value, purpose: str) -> None:
        if isinstance(step, Op) and step.primitive is not primitives.constant:
            self.budget.fold(sum(result.type.nbytes for result in step.results))
        super()._evaluate(step, purpose)

    def _unknown(self, value: Value, purpose: str) -> TraceError:
        raise ValuesNeededError(sorted(self._inputs_behind(value)))

    def _inputs_behind(self, value: Value) -> set[int]:
        positions: set[int] = set()
        for step in dependencies(value, self._known):
            if not isinstance(step, Value) or step not in self._causes:
                continue
            if step in self._inputs:
                positions.add(self._inputs[step])
            elif step in self._outside:
                outer = cast(Staged, self._outside[step].outer)
                positions |= cast(ImportTrace, outer.trace)._inputs_behind(outer.value)
            else:
                raise VariesError
        return positions


def _foldable(value: Value) -> Array | None:
    """The numbers in a small constant. Weights stay apart, so that they keep their names."""
    array = constant_of(value)
    if array is None or array.size > _SMALL_CONSTANT:
        return None
    return None if value.name and value.shape and value.dtype in dtypes.FLOATS else array


def current() -> ImportTrace:
    """The trace that an operator is recorded into."""
    return cast(ImportTrace, state.trace)


def constant(values: Any, dtype: DType | None = None) -> Tensor:
    """A tensor of an array that nothing will write to. It is not copied."""
    return wrap(bind(primitives.constant, value=np.asarray(values, dtype, order="C")))


def numbers_of(tensor: Tensor) -> Array:
    """The contents. If they depend on inputs, the model is built again with those in hand."""
    return concrete(read(tensor), "a shape")


def numbers_if_constant(tensor: Tensor) -> Array | None:
    """The contents, if they are at hand and depend on no input."""
    return constant_of(current().value_of(read(tensor)))


def reserve(*shape: int) -> None:
    """Call it before making an array of 8-byte numbers in NumPy."""
    type = TensorType(shape, dtypes.INT64)
    current().budget.check(type)
    current().budget.fold(type.nbytes)


def subregion(
    function: Callable[..., Sequence[Tensor]], types: Iterable[TensorType]
) -> tuple[Region, list[Raw]]:
    """The region of a function, and the values from outside that follow its own arguments."""
    trace = ImportTrace(current().budget)
    arguments = [wrap(trace.argument(type)) for type in types]
    with tracing(trace):
        region = trace.finish([read(result) for result in function(*arguments)])
    return region, [capture.outer for capture in trace.captures]
