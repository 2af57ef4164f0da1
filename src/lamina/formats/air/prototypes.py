"""The ports and attributes of GE's operators, which the reader and the writer share.

A port that ends in `?` is optional, and one that ends in `*` stands for any number of tensors.
An attribute has its default, or its type if it is required. A tuple is a list of ints.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import primitives
from lamina.ir import dtypes


class Prototype(NamedTuple):
    """What GE registers for an operator."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]


PROTOTYPES: dict[str, Prototype] = {}


def port_names(ports: Sequence[str], count: int) -> list[str]:
    """The names of a node's slots, if it has `count`. The port `x*` becomes x0, x1 and so on."""
    names = []
    for port in ports:
        if port.endswith("*"):
            names += [f"{port[:-1]}{at}" for at in range(count - len(ports) + 1)]
        else:
            names.append(port.removesuffix("?"))
    return names


def _add(names: str, inputs: str, outputs: str = "y", /, **attributes: Any) -> None:
    prototype = Prototype(tuple(inputs.split()), tuple(outputs.split()), attributes)
    PROTOTYPES.update(dict.fromkeys(names.split(), prototype))


_add("Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Expm1 Log1p Erf Sigmoid", "x")
_add("Sqrt Rsqrt Square Reciprocal Floor Ceil Rint Round Neg Abs Sign LogicalNot Invert", "x")
_add("Identity TensorMove StopGradient ZerosLike OnesLike IsNan IsInf IsFinite", "x")
_add("Relu Relu6 Softplus Mish HardSwish Gelu", "x")
_add("Exp Log", "x", base=-1.0, scale=1.0, shift=0.0)
_add("Power", "x", power=1.0, scale=1.0, shift=0.0)
_add("Trunc", "input_x", "output_y")
_add("Conj", "input", "output")
_add("Real Imag", "input", "output", Tout=dtypes.FLOAT32)
_add("ComplexAbs", "x", Tout=dtypes.FLOAT32)
_add("Cast", "x", dst_type=int)
_add("Bitcast", "x", type=np.dtype, keep_dim=False)
_add("GeluV2", "x", approximate="none")
_add("LeakyRelu", "x", negative_slope=0.0)
_add("Elu", "x", alpha=1.0, scale=1.0, input_scale=1.0)
_add("Swish", "x", scale=1.0)
_add("HardSigmoid", "input_x", "output_y", alpha=0.16666666, beta=0.5)
_add("PRelu", "x weight")

_add("Add AddV2 Sub Mul MulNoNan Div RealDiv FloorDiv FloorMod Mod Pow SquaredDifference", "x1 x2")
_add("Maximum Minimum Atan2 Equal NotEqual Less LessEqual Greater GreaterEqual", "x1 x2")
_add("LogicalAnd LogicalOr BitwiseAnd BitwiseOr BitwiseXor", "x1 x2")
_add("NextAfter", "x1 x2", "output")
_add("LeftShift RightShift", "x y", "z")
_add("Adds Muls", "x", value=float)
_add("Axpy", "x1 x2", alpha=float)
_add("AxpyV2", "x1 x2 alpha")
_add("AddN", "x*", N=int)
_add("Select", "condition x1 x2")
_add("SelectV2", "condition then else", "result")
_add("MaskedFill", "x mask value")
_add("ClipByValue ClipByValueV2", "x clip_value_min clip_value_max")

_MASKS = dict.fromkeys(
    ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"], 0
)
_GATHER = {"batch_dims": 0, "is_preprocessed": False, "negative_index_support": False}
_add("Fill", "dims value")
_add("Range", "start limit delta")
_add("Shape Size", "x", dtype=3)
_add("Reshape", "x shape", axis=0, num_axes=-1)
_add("Flatten", "x", axis=1)
_add("FlattenV2", "x", axis=1, end_axis=-1)
_add("Squeeze", "x", axis=())
_add("Unsqueeze", "x", axes=())
_add("ExpandDims ReverseV2", "x axis")
_add("Transpose", "x perm")
_add("TransposeD", "x", perm=tuple)
_add("BroadcastTo", "x shape")
_add("BroadcastToD", "x", shape=tuple)
_add("Tile", "x multiples")
_add("TileD", "x", multiples=tuple)
_add("Slice", "x offsets size")
_add("SliceD", "x", offsets=tuple, size=tuple)
_add("StridedSlice", "x begin end strides", **_MASKS)
_add("StridedSliceD", "x", begin=tuple, end=tuple, strides=tuple, **_MASKS)
_add("StridedSliceV2", "x begin end axes? strides?", **_MASKS)
_add("Concat", "concat_dim x*", N=1)
_add("ConcatV2", "x* concat_dim", N=1)
_add("ConcatD ConcatV2D", "x*", concat_dim=int, N=1)
_add("Pack", "x*", axis=0, N=int)
_add("Unpack", "x", "y*", num=int, axis=0)
_add("Split", "split_dim x", "y*", num_split=int)
_add("SplitD", "x", "y*", split_dim=int, num_split=int)
_add("SplitV", "x size_splits split_dim", "y*", num_split=int)
_add("SplitVD", "x", "y*", size_splits=tuple, split_dim=int, num_split=int)
_add("Pad", "x paddings")
_add("PadD", "x", paddings=list)
_add("PadV2", "x paddings constant_values")
_add("PadV3", "x paddings constant_values?", mode="constant", paddings_contiguous=True)
_add("Gather", "x indices", validate_indices=True, **_GATHER)
_add("GatherV2", "x indices axis", **_GATHER)
_add("GatherV2D", "x indices", axis=int)
_add("GatherNd", "x indices", negative_index_support=False)
_add("GatherElements", "x index", dim=0)
_add("OneHot", "x depth on_value off_value", axis=-1)
_add("TensorScatterUpdate TensorScatterAdd", "x indices updates")

_add("ReduceSum ReduceProd ReduceMax ReduceMin ReduceAll ReduceAny", "x axes", keep_dims=False)
_add("ReduceSumD ReduceProdD ReduceMaxD ReduceMinD", "x", axes=tuple, keep_dims=False)
_add("ReduceMean", "x axes", keep_dims=False, noop_with_empty_axes=True)
_add("ReduceMeanD", "x", axes=tuple, keep_dims=False, noop_with_empty_axes=False)
_add("ArgMaxV2 ArgMin", "x dimension", dtype=dtypes.INT64)
_add("ArgMaxD", "x", dimension=int, dtype=dtypes.INT64)
_add("Cumsum Cumprod", "x axis", exclusive=False, reverse=False)
_add("Sort", "x", "y1 y2", axis=-1, descending=False, stable=False)
_add("TopK TopKV2", "x k", "values indices", sorted=True, largest=True, dim=-1)

_TRANSPOSES = {"transpose_x1": False, "transpose_x2": False}
_add("MatMul", "x1 x2 bias?", **_TRANSPOSES)
_add("MatMulV2", "x1 x2 bias? offset_w?", **_TRANSPOSES, offset_x=0)
_add("BatchMatMul", "x1 x2", adj_x1=False, adj_x2=False)
_add("BatchMatMulV2", "x1 x2 bias? offset_w?", adj_x1=False, adj_x2=False, offset_x=0)
_add("BiasAdd", "x bias", data_format="NHWC")
_add("SoftmaxV2", "x", axes=(-1,), half_to_float=False)
_add("LogSoftmaxV2", "logits", "logsoftmax", axes=(-1,))
_add("BNInfer", "x scale offset mean variance", epsilon=float)
_add(
    "BatchNorm",
    "x scale offset mean? variance?",
    "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3",
    epsilon=1e-4,
    data_format="NHWC",
    is_training=True,
)
_NORM_AXES = {"begin_norm_axis": 0, "begin_params_axis": 0}
_add("LayerNorm", "x gamma beta", "y mean variance", **_NORM_AXES, epsilon=1e-7)
_add("LayerNormV3", "x gamma beta", "y mean rstd", **_NORM_AXES, epsilon=1e-5)
_add("LayerNormV4", "x normalized_shape gamma? beta?", "y mean rstd", epsilon=1e-5)
_add("RmsNorm", "x gamma", "y rstd", epsilon=1e-6)

for _rank, _layout in ((2, "NHWC"), (3, "NDHWC")):
    _moves = {"strides": tuple, "pads": tuple, "dilations": (1,) * (_rank + 2)}
    _moves |= {"groups": 1, "data_format": _layout}
    _add(f"Conv{_rank}D", "x filter bias? offset_w?", **_moves, offset_x=0)
    _add(f"Conv{_rank}DBackpropInput", "input_size filter out_backprop", **_moves)
    _add(f"Conv{_rank}DBackpropFilter", "x filter_size out_backprop", **_moves)
_add(
    "Conv2DTranspose",
    "input_size x filter bias? offset_w?",
    **PROTOTYPES["Conv2D"].attributes,
    output_padding=(0, 0, 0, 0),
)

_WINDOW = {"ksize": tuple, "strides": tuple}
_POOL: dict[str, Any] = _WINDOW | {
    "padding_mode": "CALCULATED",
    "pads": (0, 0, 0, 0),
    "data_format": "NCHW",
}
_POOL |= {"global_pooling": False, "ceil_mode": False}
_add("MaxPool AvgPool", "x", **_WINDOW, padding=str, data_format="NHWC")
_add("MaxPoolV3", "x", **_POOL)
_add("AvgPoolV2", "x", **_POOL, exclusive=True, divisor_override=0)
_add("AdaptiveAvgPool2d", "x", output_size=tuple)

_add("Cholesky MatrixDeterminant", "x")
_add("LogMatrixDeterminant", "x", "sign y")
_add("MatrixSolve", "matrix rhs", adjoint=False)
_add("Qr", "x", "q r", full_matrices=False)
_add("Svd", "x", "sigma u v", compute_uv=True, full_matrices=False)
_add("SelfAdjointEig", "x", "eigen_value eigen_vector", compute_v=True)
_add("FFT IFFT", "x")
_add("RFFT", "input fft_length")
_add("IRFFT", "x fft_length")

_add("If", "cond input*", "output*")
_add("While", "input*", "output*", parallel_iterations=10)

UNDECLARED: dict[str, dict[str, Any]] = {
    "Conv2D": {"padding": ""},
    "Conv2DBackpropInput": {"padding": ""},
}
"""Attributes that MindSpore sets, although no prototype has them."""

ONE_TO_ONE = {
    primitives.expm1: "Expm1",
    primitives.log1p: "Log1p",
    primitives.sqrt: "Sqrt",
    primitives.sin: "Sin",
    primitives.cos: "Cos",
    primitives.tan: "Tan",
    primitives.arcsin: "Asin",
    primitives.arccos: "Acos",
    primitives.arctan: "Atan",
    primitives.sinh: "Sinh",
    primitives.cosh: "Cosh",
    primitives.tanh: "Tanh",
    primitives.arcsinh: "Asinh",
    primitives.arccosh: "Acosh",
    primitives.arctanh: "Atanh",
    primitives.erf: "Erf",
    primitives.logistic: "Sigmoid",
    primitives.floor: "Floor",
    primitives.ceil: "Ceil",
    primitives.trunc: "Trunc",
    primitives.rint: "Rint",
    primitives.negative: "Neg",
    primitives.absolute: "Abs",
    primitives.sign: "Sign",
    primitives.conjugate: "Conj",
    primitives.add: "Add",
    primitives.subtract: "Sub",
    primitives.multiply: "Mul",
    primitives.divide: "RealDiv",
    primitives.floor_divide: "FloorDiv",
    primitives.remainder: "FloorMod",
    primitives.fmod: "Mod",
    primitives.power: "Pow",
    primitives.maximum: "Maximum",
    primitives.minimum: "Minimum",
    primitives.arctan2: "Atan2",
    primitives.nextafter: "NextAfter",
    primitives.equal: "Equal",
    primitives.not_equal: "NotEqual",
    primitives.less: "Less",
    primitives.less_equal: "LessEqual",
    primitives.invert: "Invert",
    primitives.bitwise_and: "BitwiseAnd",
    primitives.bitwise_or: "BitwiseOr",
    primitives.bitwise_xor: "BitwiseXor",
    primitives.left_shift: "LeftShift",
    primitives.right_shift: "RightShift",
}
"""The primitives that are an operator without attributes."""
