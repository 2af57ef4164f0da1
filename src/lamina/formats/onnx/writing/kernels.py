"""The dtypes in which each operator is written.

They are those for which ONNX Runtime's CPU provider has a kernel. Another dtype is converted to the
first that holds all of its values, and back.
"""

from lamina.ir import DType, dtypes
from lamina.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64

_FLOATS = (FLOAT32, FLOAT64)
# A sum, a product or a choice has the same bits in int64 as in uint64.
_WRAPPING = (INT32, INT64, *_FLOATS)
_ORDERED = (INT32, INT64, UINT64, *_FLOATS)

_KERNELS: dict[str, tuple[DType, ...]] = {
    op_type: kernels
    for op_types, kernels in [
        ("Add Sub Mul Neg Where MatMul CumSum Pad ScatterElements Range", _WRAPPING),
        ("ReduceSum ReduceProd ReduceMax ReduceMin ArgMax ArgMin TopK", _WRAPPING),
        ("Div Less LessOrEqual Max Min Abs Sign", _ORDERED),
        ("Equal", (BOOL, *_WRAPPING)),
        ("BitShift", (UINT32, UINT64)),
        ("Expand", tuple(dtypes.ALL - {dtypes.BFLOAT16})),
        ("Exp Log Sqrt Sin Cos Tanh Sigmoid Floor Ceil Round Pow Mod IsNaN", _FLOATS),
        ("Softmax LogSoftmax Relu Clip Gemm ReduceMean", _FLOATS),
        ("Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erf Gelu LeakyRelu Det", (FLOAT32,)),
        ("Conv ConvTranspose MaxPool AveragePool", (FLOAT32,)),
        ("LayerNormalization BatchNormalization", (FLOAT32,)),
    ]
    for op_type in op_types.split()
}


def kernel_dtype(op_type: str, dtype: DType) -> DType:
    """The dtype in which the operator computes on operands of this one."""
    kernels = _KERNELS.get(op_type, (dtype,))
    if dtype in kernels:
        return dtype
    if dtype in dtypes.HALVES:
        return FLOAT32
    if op_type == "BitShift":
        return UINT32
    return dtype if dtype in dtypes.INEXACT else INT32 if dtype.itemsize < 4 else INT64
