"""`op_info_register` and the descriptions that it takes."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from lamina.compat.classes.primitive import KERNELS
from lamina.compat.custom.kernels import TikOperator
from lamina.errors import ArgumentError

__all__ = ["CustomRegOp", "DataType", "TBERegOp", "custom_info_register", "op_info_register"]

_Function = Callable[..., Any]
_DTYPES = {
    "None": "",
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_FORMATS = {
    "None": "",
    "Default": "DefaultFormat",
    "5HD": "NC1HWC0",
    "FracZ": "FRACTAL_Z",
    "FracNZ": "FRACTAL_NZ",
    **{name: name for name in ["NCHW", "NHWC", "HWCN", "NDHWC", "NCDHW", "NDC1HWC0", "C1HWNCoC0"]},
}
_HINTS = """
    async_flag binfile_name compute_cost dynamic_compile_static dynamic_rank_support dynamic_shape
    fusion_type is_dynamic_format kernel_name need_check_supported op_pattern partial_flag
    reshape_type target
"""

DataType = type(
    "DataType",
    (),
    {
        "__doc__": "Pairs of a dtype and a layout, such as `F16_Default`.",
        **{f"{a}_{b}": (_DTYPES[a], _FORMATS[b]) for a in _DTYPES for b in _FORMATS},
    },
)


class TBERegOp:
    """Describes an operator. Each method returns the description, and `get_op_info` ends it."""

    def __init__(self, op_name: str = "Custom") -> None:
        self._info: dict[str, Any] = {"op_name": op_name}
        self._info |= {key: [] for key in ("inputs", "outputs", "attr", "dtype_format")}

    def __getattr__(self, name: str) -> _Function:
        if name not in _HINTS.split():
            raise AttributeError(f"{type(self).__name__} has no method {name!r}")
        return partial(self._set, name)

    def _set(self, key: str, value: Any = None, **named: Any) -> Self:
        self._info[key] = next(iter(named.values()), value)
        return self

    def _port(self, key: str, index: int | None, name: str | None, need: str | None) -> Self:
        ports = self._info[key]
        if any(each["index"] == index for each in ports):
            warnings.warn(
                f"{self._info['op_name']} has two {key} with the index {index}, so they are "
                f"taken in the order written: give {name!r} the index {len(ports)}",
                stacklevel=3,
            )
        ports.append({"index": index, "name": name, "param_type": need or "required"})
        return self

    def input(
        self,
        index: int | None = None,
        name: str | None = None,
        need_compile: Any = None,
        param_type: str | None = None,
        *more: Any,
        **named: Any,
    ) -> Self:
        """Add an input."""
        return self._port("inputs", index, name, param_type)

    def output(
        self,
        index: int | None = None,
        name: str | None = None,
        need_compile: Any = None,
        param_type: str | None = None,
        *more: Any,
        **named: Any,
    ) -> Self:
        """Add an output. One that has an input's name updates a copy of that input."""
        return self._port("outputs", index, name, param_type)

    def attr(
        self, name: str | None = None, param_type: str | None = None, *more: Any, **named: Any
    ) -> Self:
        """Add an attribute, which the kernel's function gets after the outputs."""
        self._info["attr"].append({"name": name, "param_type": param_type or "required"})
        return self

    def dtype_format(self, *pairs: tuple[str, str]) -> Self:
        """Add a combination that the kernel takes: a DataType for each input and output."""
        count = len(self._info["inputs"]) + len(self._info["outputs"])
        if len(pairs) != count or not all(isinstance(each, tuple) for each in pairs):
            raise ArgumentError(
                f"dtype_format needs a DataType for each of {count} inputs and outputs, got {pairs}"
            )
        self._info["dtype_format"].append(pairs)
        return self

    def get_op_info(self) -> dict[str, Any]:
        """What `op_info_register` takes."""
        return self._info


class CustomRegOp(TBERegOp):
    """Describes the function of an `ops.Custom`."""

    def input(  # type: ignore[override]
        self, index: int | None = None, name: str | None = None, param_type: str = "required"
    ) -> Self:
        """Add an input."""
        return self._port("inputs", index, name, param_type)


def op_info_register(op_info: dict[str, Any]) -> Callable[[_Function], _Function]:
    """Binds the Primitive of the described name to a function in the decorated one's file."""
    if not isinstance(op_info, dict) or "op_name" not in op_info:
        raise ArgumentError("op_info_register needs a description", "end it with .get_op_info()")

    def register(decorated: _Function) -> _Function:
        def build(*args: Any, **kwargs: Any) -> Any:
            module = sys.modules.get(decorated.__module__)
            return getattr(module, op_info.get("kernel_name", ""), decorated)(*args, **kwargs)

        build.__wrapped__ = decorated  # type: ignore[attr-defined]
        KERNELS[op_info["op_name"]] = TikOperator(op_info["op_name"], build, op_info).of_primitive
        return decorated

    return register


def custom_info_register(*reg_info: dict[str, Any]) -> Callable[[_Function], _Function]:
    """Attaches descriptions to the function of an `ops.Custom`."""

    def register(function: _Function) -> _Function:
        vars(function)["reg_info"] = reg_info
        return function

    return register
