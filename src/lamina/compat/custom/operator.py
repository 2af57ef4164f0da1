"""`ops.Custom`."""

from collections.abc import Callable, Sequence
from typing import Any

from lamina.compat.classes.primitive import PrimitiveWithInfer
from lamina.compat.custom.kernels import TikOperator, operands_of, result_types, with_gradient
from lamina.compat.missing import UnsupportedError
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.transforms.custom_op.operators import host_callback

__all__ = ["Custom"]


class Custom(PrimitiveWithInfer):
    """An operator made of a TIK kernel ("tbe"), or of a function of NumPy arrays ("pyfunc").

    `out_shape` and `out_dtype` are values, or functions of the inputs' shapes and dtypes.
    """

    def __init__(
        self,
        func: Callable[..., Any],
        out_shape: Any = None,
        out_dtype: Any = None,
        func_type: str = "pyfunc",
        bprop: Callable[..., Any] | None = None,
        reg_info: Any = None,
    ) -> None:
        super().__init__("Custom")
        if func_type not in ("pyfunc", "tbe"):
            raise UnsupportedError(
                f"ops.Custom cannot run a func_type of {func_type!r}",
                'write it with lamina.custom_op, in TIK ("tbe") or in NumPy ("pyfunc")',
            )
        if not callable(func):
            raise ArgumentError(f"ops.Custom needs a function, got {func!r}")
        self.func, self.out_shape, self.out_dtype, self.bprop = func, out_shape, out_dtype, bprop
        infos = reg_info or getattr(func, "reg_info", [{}])
        info = infos if isinstance(infos, dict) else infos[0]
        name = getattr(func, "__name__", "Custom")
        self._operator = TikOperator(name, func, info) if func_type == "tbe" else None
        self._attribute_count = len(info.get("attr", ())) if self._operator else 0
        self._input_count = len(info.get("inputs", ()))

    def get_bprop(self) -> Callable[..., Any] | None:
        """The gradient, as `bprop(*inputs, out, dout)`."""
        return self.bprop

    def __call__(self, *inputs: Any) -> Any:
        count = self._input_count if self._attribute_count else len(inputs)
        inputs, given_attributes = inputs[:count], inputs[count:]
        tensors, shapes, dtypes = operands_of(inputs)
        types, is_several = result_types(
            _inferred(self.out_shape, shapes, given_attributes),
            _inferred(self.out_dtype, dtypes, given_attributes),
        )

        def run(*given: Tensor) -> Any:
            if self._operator:
                attributes = list(given_attributes) or self._operator.attributes_of(self)
                results = self._operator.call(given, types, attributes)
            else:
                results = host_callback(self.func, out=types)(*given)
            return tuple(results) if is_several else results[0]

        return with_gradient(run, self.bprop, tensors)


def _inferred(rule: Any, of_inputs: list[Any], attributes: Sequence[Any]) -> Any:
    if rule is None:
        return of_inputs[0]
    is_function = callable(rule) and not isinstance(rule, type)
    return rule(*of_inputs, *attributes) if is_function else rule
