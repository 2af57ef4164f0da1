"""Forward mode: each value carries its tangent along."""

from collections.abc import Sequence
from typing import Any

from lamina.core.dispatch import Raw, bind, bind_all, type_of
from lamina.ir import Attributes, Family, Primitive, dtypes
from lamina.transforms import raw_ops
from lamina.transforms.autodiff import elementwise, linear, rules
from lamina.transforms.autodiff.reverse import transposed
from lamina.transforms.autodiff.trace import DerivativeTrace
from lamina.transforms.layered import Backward, Layer


class ForwardTrace(DerivativeTrace):
    """The note of an active layer is its tangent, a value of the parent trace."""

    def differentiate(
        self, primitive: Primitive, values: list[Raw], notes: list[Any], attrs: Attributes
    ) -> Sequence[Layer]:
        if primitive.family is Family.CONTROL:
            from lamina.transforms.autodiff.forward_control import RULES  # It imports this module.

            results, tangents = RULES[primitive](values, notes, **attrs)
        else:
            results = bind_all(primitive, *values, **attrs)
            tangents = _tangents(primitive, notes, values, results, attrs)
        return [Layer(self, *pair) for pair in zip(results, tangents, strict=True)]

    def follow_rule(
        self,
        inputs: Sequence[Layer],
        outputs: Sequence[Layer],
        residuals: Sequence[Raw],
        backward: Backward,
    ) -> list[Layer]:
        tangents = transposed(
            lambda cotangents: backward(residuals, cotangents),
            [type_of(output) for output in outputs],
            [layer.note for layer in inputs],
        )
        return [
            Layer(self, output.value, raw_ops.add(output.note, tangent))
            for output, tangent in zip(outputs, tangents, strict=True)
        ]


def _tangents(
    primitive: Primitive,
    tangents: list["Raw | None"],
    values: list[Raw],
    results: list[Raw],
    attrs: Attributes,
) -> list["Raw | None"]:
    if not any(result.dtype in dtypes.INEXACT for result in results):
        return [None] * len(results)
    if primitive in elementwise.ROWS:
        return [elementwise.tangent(primitive, tangents, values, results[0])]
    if primitive in linear.TRANSPOSES:
        operands = [
            value if linear.is_index(value) else raw_ops.or_zeros(tangent, value)
            for value, tangent in zip(values, tangents, strict=True)
        ]
        return [bind(primitive, *operands, **attrs)]
    if primitive not in rules.TANGENTS:
        raise rules.missing_rule(primitive)
    pushed = rules.TANGENTS[primitive](tangents, *values, *results, **attrs)
    return list(pushed) if primitive.multiple_results else [pushed]
