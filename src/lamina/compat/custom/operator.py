"""`ops.Custom`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lamina import primitives
from lamina.compat.classes.primitive import PrimitiveWithInfer
from lamina.compat.custom.kernels import TikOperator, operands_of, result_types, with_gradient
from lamina.compat.missing import UnsupportedError
from lamina.core.dispatch import bind_all
from lamina.core.promotion import to_raw
from lamina.core.tensor import Tensor, wrap
from lamina.errors import ArgumentError, ShapeError
from lamina.ir import Array, TensorType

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
                results = _call_back(self.func, given, tuple(types))
            return tuple(results) if is_several else results[0]

        return with_gradient(run, self.bprop, tensors)


def _inferred(rule: Any, of_inputs: list[Any], attributes: Sequence[Any]) -> Any:
    if rule is None:
        return of_inputs[0]
    is_function = callable(rule) and not isinstance(rule, type)
    return rule(*of_inputs, *attributes) if is_function else rule


def _call_back(
    function: Callable[..., Any], inputs: Sequence[Tensor], types: tuple[TensorType, ...]
) -> list[Tensor]:
    def checked(*arrays: Array) -> list[Array]:
        returned = function(*arrays)
        results = [*map(np.array, returned if isinstance(returned, tuple) else [returned])]
        found = [TensorType(each.shape, each.dtype) for each in results]
        if tuple(found) != types:
            raise ShapeError(
                f"the function of ops.Custom returned {[*map(str, found)]}, but out_shape and "
                f"out_dtype say {[*map(str, types)]}"
            )
        return results

    raws = bind_all(primitives.host_call, *map(to_raw, inputs), function=checked, types=types)
    return [*map(wrap, raws)]
