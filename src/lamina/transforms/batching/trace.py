"""The trace behind vmap."""

from collections.abc import Sequence
from typing import Any

from lamina import primitives
from lamina.core import storage
from lamina.core.dispatch import Raw, Tracer, bind, fix_for, tracing, type_of
from lamina.core.storage import Storage
from lamina.core.tensor import Tensor
from lamina.errors import TraceError
from lamina.ir import Array, Attributes, Family, Primitive
from lamina.transforms import raw_ops
from lamina.transforms.batching.rules import RULES, as_batched
from lamina.transforms.layered import Backward, Layer, LayeredTrace
from lamina.transforms.raw_ops import Flags
from lamina.transforms.regions import causes_effect


class BatchTrace(LayeredTrace):
    """A layer's note is True if its value holds a batch. Its own shape is that of one element."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.hides_values = True
        self._argument_axes: dict[int, int] = {}

    def layer(self, value: Raw, batched: bool) -> Layer:
        """The layer around a value of the parent trace."""
        if not batched:
            return Layer(self, value)
        layer = Layer(self, value, True)
        layer.shape = value.shape[1:]
        return layer

    def whole(self, raw: Raw) -> Raw:
        """The parent's value for `raw`, with a batch axis in any case."""
        layer = self.lift(raw)
        with tracing(self.parent):
            return as_batched(layer.value, bool(layer.note), self.size)

    def apply(
        self, primitive: Primitive, operands: Sequence[Layer], attrs: Attributes
    ) -> Sequence[Layer]:
        batched = _flags(operands)
        if not any(batched) and not causes_effect(primitive, attrs):
            return super().apply(primitive, operands, attrs)
        values = [operand.value for operand in operands]
        if primitive.family is Family.CONTROL:
            from lamina.transforms.batching import control  # It imports this module.

            results, flags = control.RULES[primitive](self.size, batched, values, **attrs)
            return [*map(self.layer, results, flags)]
        # A mistake is reported in the shapes that the user's function sees.
        primitive.infer(*map(type_of, operands), **attrs)
        results = RULES[primitive](self.size, batched, *values, **attrs)
        return [
            self.layer(raw, True) for raw in (results if primitive.multiple_results else [results])
        ]

    def concrete(self, tracer: Tracer, purpose: str) -> Array:
        if not self.lift(tracer).note:
            return super().concrete(tracer, purpose)
        raise TraceError(
            f"a tensor's value is needed for {purpose}, but under vmap it has one for each of "
            f"{self.size} elements",
            fix_for(purpose, "compute with tensor operations such as where()"),
        )

    def has_plain_value(self, layer: Layer) -> bool:
        return not layer.note

    def element_of(self, argument: Tensor, axis: int, passed: Any) -> Tensor:
        """The tensor that the function gets for an argument that is mapped along `axis`."""
        with tracing(self.parent):
            value = raw_ops.move_axis(storage.read(argument), axis, 0)
        tensor = self.stand_in(argument, self.layer(value, True), passed)
        self._argument_axes[id(tensor)] = axis
        tensor._is_array = False  # As for a loop over the batch, where x[i] of a vector is a copy.
        return tensor

    def write(self, root: Storage, raw: Raw) -> None:
        if self.lift(raw).note and not self.owns(root._data):
            raise TraceError(
                "under vmap, each element would write its own value to this one tensor",
                "write to a copy and return it, or pass the tensor as a mapped argument",
            )
        super().write(root, raw)

    def write_through(self, stand_in: Tensor, argument: Tensor) -> None:
        whole = self.whole(stand_in._data)
        with tracing(self.parent):
            whole = raw_ops.move_axis(whole, 0, self._argument_axes[id(stand_in)])
        storage.write(argument, Layer(self, whole))

    def attach(
        self,
        level: LayeredTrace,
        inputs: Sequence[Raw],
        outputs: Sequence[Raw],
        residuals: Sequence[Raw],
        backward: Backward,
    ) -> list[Layer]:
        given, saved = [*map(self.lift, inputs)], [*map(self.lift, residuals)]
        if not any(_flags([*given, *saved, *map(self.lift, outputs)])):
            return super().attach(level, inputs, outputs, residuals, backward)
        assert isinstance(self.parent, LayeredTrace)
        batched_backward = _batched_backward(backward, self.size, _flags(given), _flags(saved))
        with tracing(self.parent):
            values = self.parent.attach(
                level,
                [layer.value for layer in given],
                [*map(self.whole, outputs)],
                [layer.value for layer in saved],
                batched_backward,
            )
        return [self.layer(value, True) for value in values]


def _flags(layers: Sequence[Layer]) -> Flags:
    return tuple([layer.note is not None for layer in layers])


def _batched_backward(backward: Backward, size: int, inputs: Flags, saved: Flags) -> Backward:
    def run(residuals: Sequence[Raw], cotangents: Sequence[Raw]) -> list["Raw | None"]:
        trace = BatchTrace(size)
        with trace.running():
            found = backward(
                [*map(trace.layer, residuals, saved)], [trace.layer(g, True) for g in cotangents]
            )
        trace.commit()

        def gathered(raw: Raw, batched: bool) -> Raw:
            whole = trace.whole(raw)
            return (
                whole if batched else bind(primitives.reduce_sum, whole, axes=(0,), keepdims=False)
            )

        return [
            None if raw is None else gathered(raw, batched)
            for raw, batched in zip(found, inputs, strict=True)
        ]

    return run
