"""`ops.functional`: functions for MindSpore's own compiler, and the older forms of others."""

import math
import operator
from typing import Any

from lamina import numpy as np
from lamina import ops
from lamina.communication import ReduceOp
from lamina.compat import operations
from lamina.compat.classes.composite import HyperMap
from lamina.compat.names.common import unchanged
from lamina.compat.operations.effects import depend
from lamina.core.tensor import Tensor
from lamina.numpy._arguments import check_option, with_rank
from lamina.ops._checks import per_axis
from lamina.ops._resizing import resized

# Each is an instance of a class-style operator, with the default settings.
_INSTANCES = {
    "bounding_box_encode": "BoundingBoxEncode",
    "check_valid": "CheckValid",
    "neg_tensor": "Neg",
    "scalar_cast": "ScalarCast",
    "scalar_to_array": "ScalarToArray",
    "strided_slice": "StridedSlice",
    "tensor_ge": "GreaterEqual",
    "tensor_gt": "Greater",
    "tensor_le": "LessEqual",
    "tensor_lt": "Less",
    "tensor_slice": "Slice",
}
# MindSpore's functions of these names have NumPy's arguments and meaning.
_OF_NUMPY = """
arccosh arcsinh arctanh argwhere atleast_1d atleast_2d atleast_3d bitwise_left_shift
bitwise_right_shift column_stack diagflat diff dsplit dstack fliplr flipud fmax fmin gcd heaviside
hsplit hstack inner isneginf isposinf isreal kron lcm logaddexp2 nextafter positive signbit sinc
trace vsplit vstack
"""


def interpolate(x: Tensor, *args: Any, **options: Any) -> Tensor:
    """`ops.interpolate`, also with MindSpore 1.x's keywords `sizes` and `scales`."""
    if "sizes" not in options and "scales" not in options:
        return ops.interpolate(x, *args, **options)
    return _interpolate_1x(x, *args, **options)


def _interpolate_1x(
    x: Tensor,
    roi: None = None,
    scales: Any = None,
    sizes: Any = None,
    coordinate_transformation_mode: str = "align_corners",
    mode: str = "linear",
) -> Tensor:
    name, coordinates = "interpolate", coordinate_transformation_mode
    check_option(name, "mode", mode, ("linear", "bilinear", "bicubic"))
    check_option(name, "coordinates", coordinates, ("align_corners", "half_pixel", "asymmetric"))
    if sizes is None:
        sizes = [int(n * scale) for n, scale in zip(x.shape, scales, strict=True)][2:]
    size = per_axis(sizes, x.ndim - 2, name, "sizes")
    return resized(name, x, size, "cubic" if mode == "bicubic" else "linear", coordinates)


def identity(*x: Any) -> Any:
    """Its argument, of any kind. `identity()` is the constructor of this operator."""
    (result,) = x or (identity,)
    return result


def _skipping_nan(reduce: Any) -> Any:
    return lambda input, axis=None, keepdims=False, *, dtype=None: reduce(
        input, axis, dtype, keepdims=keepdims
    )


def dot(*args: Any, **operands: Any) -> Tensor:
    """`ops.dot`, also with MindSpore 1.x's keywords `x1` and `x2`."""
    renamed = {"x1": "input", "x2": "other"}
    return ops.dot(*args, **{renamed.get(name, name): x for name, x in operands.items()})


def split(x: Tensor, *args: Any, output_num: int | None = None, **options: Any) -> Any:
    """`ops.split`, also with MindSpore 1.x's keyword `output_num`."""
    if output_num is None:
        return ops.split(x, *args, **options)
    return np.split(x, output_num, *args, **options)


_NAMES: dict[str, Any] = {
    **{name: getattr(operations, kind)() for name, kind in _INSTANCES.items()},
    **{name: getattr(np, name) for name in _OF_NUMPY.split()},
    "ReduceOp": ReduceOp,
    "Tensor": Tensor,
    "constexpr": unchanged,
    "control_depend": lambda earlier, later: True,
    "core": unchanged,
    "deepcopy": ops.identity,
    "depend": depend,
    "dot": dot,
    "hyper_add": HyperMap(operator.add),
    "identity": identity,
    "interpolate": interpolate,
    "list_len": len,
    "make_list": lambda *items: list(items),
    "make_tuple": lambda *items: items,
    "nanmean": _skipping_nan(np.nanmean),
    "nansum": _skipping_nan(np.nansum),
    "shape_mul": math.prod,
    "split": split,
    "t": lambda input: np.transpose(with_rank(input, "t", 0, 2)),
}
globals().update(_NAMES)
__all__ = list(_NAMES)
