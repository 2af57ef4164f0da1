"""`para_check` and `topi.cce.util`: the tests that operators make of their arguments."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from lamina.compat.tik.chips import Selection
from lamina.compat.tik.faults import KernelError

VERSION_MINI, VERSION_CLOUD, SHAPE_SIZE_LIMIT = "1.1", "1.60", 2**31 - 1
_ATTRIBUTES = ("INT", "FLOAT", "STR", "BOOL", "TYPE", "LIST_INT", "LIST_FLOAT", "LIST_BOOL")
_KINDS = ["KERNEL_NAME"] + [
    f"{need}_{kind}"
    for need in ("REQUIRED", "OPTION", "DYNAMIC")
    for kind in ("INPUT", "OUTPUT", *(f"ATTR_{each}" for each in _ATTRIBUTES))
]

__all__ = [
    "SHAPE_SIZE_LIMIT",
    "VERSION_CLOUD",
    "VERSION_MINI",
    "check_dtype",
    "check_dtype_rule",
    "check_format",
    "check_input_type",
    "check_kernel_name",
    "check_op_params",
    "check_shape",
    "check_shape_rule",
    "check_shape_size",
    "check_tensor_shape_size",
    "get_product_version",
    "register_operator",
]
__all__ += _KINDS


def __getattr__(name: str) -> str:
    """Each kind of parameter is its own name."""
    if name not in _KINDS:
        raise AttributeError(name)
    return name.lower()


def get_product_version() -> str:
    """`VERSION_MINI` on an Ascend 310."""
    return VERSION_MINI if Selection.chip.name == "Ascend310" else VERSION_CLOUD


def check_op_params(*kinds: Any, **named: Any) -> Callable[[Any], Any]:
    """Declares an operator's parameters. Its registration is what Lamina checks calls against."""
    return lambda function: function


check_input_type = register_operator = check_op_params


def check_kernel_name(kernel_name: str) -> None:
    """It must be an identifier of C."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", str(kernel_name)):
        raise KernelError(f"the kernel name {kernel_name!r} is not an identifier")


def check_shape_rule(
    shape: Sequence[int], min_dim: int = 1, max_dim: int = 8, max_shape_num: int | None = None
) -> None:
    """The rank must be within bounds, and each length positive."""
    if not min_dim <= len(shape) <= max_dim or any(length < 1 for length in shape):
        raise KernelError(f"the shape {shape} must have {min_dim} to {max_dim} positive lengths")
    check_shape_size(shape, max_shape_num or SHAPE_SIZE_LIMIT)


def check_shape(shape: Sequence[int], min_rank: int = 0, max_rank: int = 8, **rest: Any) -> None:
    """The newer form of `check_shape_rule`."""
    check_shape_rule(shape, min_rank, max_rank)


def check_shape_size(shape: Sequence[int], limit: int = SHAPE_SIZE_LIMIT) -> int:
    """The number of elements, which must be within a limit."""
    if math.prod(shape) > limit:
        raise KernelError(f"the shape {shape} has more than {limit} elements")
    return math.prod(shape)


check_tensor_shape_size = check_shape_size


def check_dtype_rule(dtype: str, check_list: Collection[str], param_name: str = "a tensor") -> None:
    """The dtype must be listed."""
    if dtype.lower() not in check_list:
        raise KernelError(f"{param_name} is {dtype}, but the operator takes {check_list}")


check_dtype = check_dtype_rule


def check_format(data_format: str, check_list: Any = None, param_name: str = "a tensor") -> None:
    """The format must be listed, if any are."""
    if check_list and data_format not in check_list:
        raise KernelError(f"{param_name} is {data_format}, but the operator takes {check_list}")
