"""What the traces of the two modes share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from lamina import primitives
from lamina.core.dispatch import NUMPY_ARRAY, Raw, Tracer, bind_all, tracing
from lamina.errors import TraceError
from lamina.ir import Array, Attributes, Primitive
from lamina.transforms.autodiff.rules import WITHOUT_DERIVATIVE
from lamina.transforms.effects import silenced
from lamina.transforms.layered import Backward, Layer, LayeredTrace
from lamina.transforms.regions import RuledFunction
from lamina.transforms.staging import replay


class DerivativeTrace(LayeredTrace):
    """A layer has a note if the derivative passes through it, and is then called active."""

    @abstractmethod
    def differentiate(
        self, primitive: Primitive, values: list[Raw], notes: list[Any], attrs: Attributes
    ) -> Sequence[Layer]:
        """The results of an op that has an active operand."""

    @abstractmethod
    def follow_rule(
        self,
        inputs: Sequence[Layer],
        outputs: Sequence[Layer],
        residuals: Sequence[Raw],
        backward: Backward,
    ) -> list[Layer]:
        """The outputs, with the derivative that `backward` gives added to any that they have."""

    def differentiates(self, raw: Raw) -> bool:
        return isinstance(raw, Layer) and raw.trace is self and raw.note is not None

    def concrete(self, tracer: Tracer, purpose: str) -> Array:
        if purpose == NUMPY_ARRAY and self.differentiates(tracer):
            raise TraceError(
                "no gradient can pass through NumPy's own functions",
                "use those of lamina.numpy; or call asnumpy() to take the value as a constant",
            )
        return super().concrete(tracer, purpose)

    def apply(
        self, primitive: Primitive, operands: Sequence[Layer], attrs: Attributes
    ) -> Sequence[Layer]:
        notes = [operand.note for operand in operands]
        if primitive in WITHOUT_DERIVATIVE or all(note is None for note in notes):
            return super().apply(primitive, operands, attrs)
        if primitive is primitives.call and isinstance(attrs["callee"], RuledFunction):
            return self._call_ruled(attrs["callee"], operands)
        return self.differentiate(primitive, [each.value for each in operands], notes, attrs)

    def _call_ruled(self, callee: RuledFunction, operands: Sequence[Layer]) -> list[Layer]:
        if any(map(self.differentiates, operands[: callee.covered])):
            with tracing(self):
                return [self.lift(raw) for raw in callee.with_rule(operands)]
        # Only captured tensors are active. Their derivative comes from the body, while the values
        # come from the call, whose rule the traces further out still have to see.
        values = bind_all(primitives.call, *[each.value for each in operands], callee=callee)
        with tracing(self):
            shadows = replay(silenced(callee.body), operands)
        return [self.lift(raw).around(value) for raw, value in zip(shadows, values, strict=True)]

    def attach(
        self,
        level: LayeredTrace,
        inputs: Sequence[Raw],
        outputs: Sequence[Raw],
        residuals: Sequence[Raw],
        backward: Backward,
    ) -> list[Layer]:
        if self is not level:
            return super().attach(level, inputs, outputs, residuals, backward)
        saved = [self.lift(raw).value for raw in residuals]
        with tracing(self.parent):
            return self.follow_rule(
                [*map(self.lift, inputs)], [*map(self.lift, outputs)], saved, backward
            )
