"""Runs a kernel as plain Python, one tile after another, and checks every access."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lamina import primitives
from lamina.core.dispatch import Raw, bind, concrete, current_location, tracing, type_of
from lamina.core.indexing import running_kernel
from lamina.core.promotion import to_raw
from lamina.core.storage import Storage, read
from lamina.core.tensor import Tensor, wrap
from lamina.errors import NonFiniteError, OutOfRangeError, TraceError
from lamina.ir import Array, Attributes, Family, Op, Primitive, TensorType, Value, dtypes
from lamina.transforms.custom_op.accesses import first_element
from lamina.transforms.custom_op.local_memory import check_local_memory
from lamina.transforms.custom_op.outputs import (
    Output,
    Unwritten,
    input_written,
    is_local,
    lost_write,
    refuse_unwritten,
)
from lamina.transforms.custom_op.races import WatchedLoop, element_of
from lamina.transforms.custom_op.scratch import Scratch
from lamina.transforms.custom_op.signatures import Call
from lamina.transforms.custom_op.tiling import Span, Tiles
from lamina.transforms.custom_op.windows import Window, split_key
from lamina.transforms.layered import Layer, LayeredTrace

_ROUNDING = (Family.ELEMENTWISE, Family.REDUCTION, Family.CONTRACTION)


def run_checked(
    call: Call, arrays: Sequence[Array], captured: Iterable[tuple[Storage, Array]]
) -> list[Array]:
    """The outputs, for `arrays` in place of the call's tensors and for what it has captured."""
    with tracing(None):
        debugger = _Debugger(call)
        for root, array in captured:
            debugger.assume(root, Layer(debugger, array))
        return debugger.run(arrays)


class _Note(NamedTuple):
    value: Value
    turns: dict[WatchedLoop, int]
    """The tile of each loop in which it was computed."""


class _Debugger(LayeredTrace):
    """Sees each op as it runs. Tensors and loops find it as the running kernel."""

    range = Span

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._call, self._scratch = call, Scratch()
        self._inputs: dict[int, str] = {}
        self._reads: dict[Storage, str] = {}
        self._lost: dict[Storage, TraceError] = {}
        self._loops: list[WatchedLoop] = []
        self._numbers: list[int] = []
        """The current tile, in all loops."""
        self._ops: list[Op] = []

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        call = self._call
        pairs = zip(call.tensors, arrays, strict=True)
        inputs = [x.item() if tensor._weak else wrap(Layer(self, x)) for tensor, x in pairs]
        self._inputs = dict(zip(map(id, inputs), call.input_names, strict=True))
        named = zip(call.output_names, call.types, strict=True)
        outputs = [Output(self, name, wrap(np.zeros(*type))) for name, type in named]
        token = running_kernel.set(self)
        try:
            with self.running():
                call.run(lambda kernel, args, kwargs: kernel(*args, **kwargs), inputs, outputs)
        finally:
            running_kernel.reset(token)
        for error in self._lost.values():
            raise error
        for output in outputs:
            output.check_complete(call.definition)
        return [output.contents.asnumpy() for output in outputs]

    def _tile(self) -> str:
        if not self._numbers:
            return "the kernel"
        return f"tile {self._numbers[0] if len(self._numbers) == 1 else tuple(self._numbers)}"

    def turns(self, tiles: Tiles) -> Iterator[Any]:
        """What a `for` over `tiles` takes."""
        loops, outer, loop = self._loops, self._numbers, WatchedLoop()
        self._loops = [*loops, loop]
        try:
            for numbers in np.ndindex(*map(int, tiles.counts())):
                self._numbers = [*outer, *numbers]
                loop.tiles.append(self._tile())
                yield tiles.at(numbers)
                loop.end_tile()
                if not loops:
                    check_local_memory(self._ops, self._call.local_bytes, self._tile())
                    self._ops = []
        finally:
            self._loops, self._numbers = loops, outer

    def drive(self, *_: Any) -> bool:
        """Python runs all loops itself."""
        return False

    def empty(self, tensor: Tensor) -> None:
        """Note a tensor whose contents may not be read yet."""
        self._scratch.add(self._used(self.lift(read(tensor))))

    def apply(
        self, primitive: Primitive, operands: Sequence[Layer], attrs: Attributes
    ) -> Sequence[Layer]:
        op = Op(primitive, map(self._used, operands), attrs, current_location())
        self._scratch.follow(op, self._tile())
        results = self._noted(op, super().apply(primitive, operands, attrs))
        if primitive.family in _ROUNDING and op.result.dtype == dtypes.FLOAT16:
            _check_overflow(op, [*map(_array, operands)], _array(results[0]), self._tile())
        return results

    def _used(self, layer: Layer) -> Value:
        """A value from an earlier tile of a loop makes that a sequential one."""
        note: _Note = layer.note or _Note(Value(type_of(layer)), {})
        layer.note = note
        for loop, turn in note.turns.items():
            loop.is_sequential |= turn != len(loop.tiles)
        return note.value

    def _noted(self, op: Op, results: Sequence[Layer]) -> Sequence[Layer]:
        self._ops += [op] if self._loops else []
        for layer, value in zip(results, op.results, strict=True):
            layer.note = _Note(value, {loop: len(loop.tiles) for loop in self._loops})
        return results

    def read_outside(self, root: Storage) -> Raw:
        refuse_unwritten(root)
        return super().read_outside(root)

    def write(self, root: Storage, raw: Raw) -> None:
        if id(root) in self._inputs or not self.owns(root._data):
            raise input_written(self._inputs.get(id(root), "a tensor from outside"))
        if root in self._reads:
            self._lost[root] = lost_write(self._reads[root])
        super().write(root, raw)

    def _split(self, name: str, shape: Any, key: Any) -> tuple[Window, tuple[Any, ...]]:
        try:
            window, rest = split_key(shape, key, name, ())
        except OutOfRangeError as error:
            problem = error.problem.replace("the kernel", self._tile())
            raise OutOfRangeError(problem, error.fix) from None
        return window, tuple(wrap(_array(read(x))) if isinstance(x, Tensor) else x for x in rest)

    def _loaded(self, whole: Array, window: Window, rest: tuple[Any, ...]) -> Tensor:
        with tracing(None):
            array = np.array(wrap(whole[window.fixed()])[rest].asnumpy())
        op = Op(primitives.allocate, (), {"type": type_of(array)}, current_location())
        return wrap(self._noted(op, [Layer(self, array)])[0])

    def select(self, tensor: Tensor, key: Any) -> Tensor:
        """`tensor[key]`, for a key with tiles or positions."""
        window, rest = self._split(self._inputs.get(id(tensor), "a tensor"), tensor.shape, key)
        if is_local(self, tensor, self._inputs):
            return tensor[window.fixed()][rest]
        return self._loaded(_array(read(tensor)), window, rest)

    def assign(self, tensor: Tensor, key: Any, value: Any) -> None:
        """`tensor[key] = value`, likewise."""
        window, rest = self._split("a tensor", tensor.shape, key)
        tensor[window.fixed()][rest] = value

    def _touch(self, output: Output) -> None:
        """What an enclosing loop has touched, an inner one touches in order."""
        for outer, inner in pairwise(self._loops):
            inner.is_sequential |= output in outer.touched
        if self._loops:
            self._loops[-1].touched.add(output)

    def read_output(self, output: Output, key: Any) -> Tensor:
        window, rest = self._split(output.name, output.shape, key)
        result, marks = self._loaded(output.contents.asnumpy(), window, rest), _marks(window, rest)
        missing = marks & ~output.written[window.fixed()]
        if missing.any():
            type = TensorType(result.shape, result.dtype)
            return Unwritten(type, output.name, self._tile(), element_of(window, missing))
        self._touch(output)
        for loop in self._loops:
            loop.read(output, window, marks)
            loop.is_sequential |= loop is not self._loops[0]
        self._reads[result] = output.name
        return result

    def write_output(self, output: Output, key: Any, value: Any) -> None:
        window, rest = self._split(output.name, output.shape, key)
        if isinstance(value, Tensor):
            self._lost.pop(value, None)
        layer = self.lift(to_raw(value, output.dtype, "an assignment"))
        self._scratch.check(self._used(layer), self._tile())
        marks = _marks(window, rest)
        self._touch(output)
        for loop in self._loops:
            loop.write(output, window, marks)
        with tracing(None):
            output.contents[window.fixed()][rest] = wrap(layer.value)
        output.written[window.fixed()] |= marks
        output.last_write = current_location()


def _array(raw: Raw) -> Array:
    return concrete(raw, "debugging")


def _marks(window: Window, rest: tuple[Any, ...]) -> Array:
    with tracing(None):
        marks = wrap(np.zeros(window.sizes, bool))
        marks[rest] = True
        return marks.asnumpy()


def _check_overflow(op: Op, operands: Sequence[Array], result: Array, tile: str) -> None:
    """An infinity is an overflow if the same op gives a finite number in float64."""
    if op.primitive is primitives.bitcast or not np.isinf(result).any():
        return
    wide = [x.astype(np.float64) if x.dtype == result.dtype else x for x in operands]
    is_conversion = op.primitive is primitives.convert
    exact = wide[0] if is_conversion else _array(bind(op.primitive, *wide, **op.attrs))
    overflows = np.isinf(result) & np.isfinite(exact)
    if overflows.any():
        at = first_element(overflows)
        raise NonFiniteError(
            f"float16 overflow: in {tile}, {op.primitive.name} gives "
            f"{float(exact[tuple(at)]):.6g} for element {at}, and float16 ends at 65504",
            "compute in float32 with astype(), or scale the values down",
        )
