"""NumPy's functions on Tensors. They run eagerly, and under jit, grad and vmap alike."""

# The lists are packed: at one name a line they would run to 900 lines.
# isort: skip_file
# fmt: off
from lamina.numpy import _methods
from lamina.numpy._arithmetic import (
    abs, absolute, add, around, ceil, clip, conj, conjugate, copysign, divide, divmod, fabs, fix,
    float_power, floor, floor_divide, fmax, fmin, fmod, gcd, heaviside, imag, lcm, maximum, minimum,
    mod, modf, multiply, negative, nextafter, positive, pow, power, real, reciprocal, remainder,
    rint, round, sign, square, subtract, true_divide, trunc,
)
from lamina.numpy._creation import (
    arange, array, asanyarray, asarray, ascontiguousarray, asfarray, copy, empty, empty_like, eye,
    from_dlpack, full, full_like, identity, ones, ones_like, tri, tril, triu, zeros, zeros_like,
)
from lamina.numpy._dtypes import (
    NINF, PINF, astype, bfloat16, bool, bool_, can_cast, complex128, complex64, complexfloating,
    double, dtype, e, euler_gamma, finfo, float16, float32, float64, float_, floating, generic,
    half, iinfo, inexact, inf, int16, int32, int64, int8, int_, integer, intp, iscomplexobj,
    isdtype, isrealobj, isscalar, issubdtype, nan, ndarray, newaxis, number, pi, promote_types,
    result_type, signedinteger, single, uint, uint16, uint32, uint64, uint8, unsignedinteger,
)
from lamina.numpy._joining import (
    append, array_split, block, column_stack, concat, concatenate, dsplit, dstack, hsplit, hstack,
    repeat, resize, roll, split, stack, tile, unstack, vsplit, vstack,
)
from lamina.numpy._logic import (
    bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_not, bitwise_or, bitwise_right_shift,
    bitwise_xor, equal, greater, greater_equal, invert, isclose, iscomplex, isfinite, isinf, isnan,
    isneginf, isposinf, isreal, left_shift, less, less_equal, logical_and, logical_not, logical_or,
    logical_xor, nan_to_num, not_equal, right_shift, signbit,
)
from lamina.numpy._products import (
    cross, dot, inner, kron, matmul, matvec, outer, tensordot, vdot, vecdot, vecmat,
)
from lamina.numpy._reductions import (
    all, allclose, amax, amin, any, argmax, argmin, array_equal, array_equiv, count_nonzero,
    cumprod, cumsum, cumulative_prod, cumulative_sum, max, mean, min, prod, ptp, sometrue, std, sum,
    var,
)
from lamina.numpy._selection import (
    argwhere, choose, compress, extract, flatnonzero, nonzero, select, take, take_along_axis, where,
)
from lamina.numpy._shapes import (
    atleast_1d, atleast_2d, atleast_3d, broadcast_arrays, broadcast_shapes, broadcast_to,
    expand_dims, flip, fliplr, flipud, matrix_transpose, moveaxis, ndim, permute_dims, ravel,
    reshape, rollaxis, rot90, shape, size, squeeze, swapaxes, transpose,
)
from lamina.numpy._transcendental import (
    acos, acosh, angle, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, asin, asinh,
    atan, atan2, atanh, cbrt, cos, cosh, deg2rad, degrees, exp, exp2, expm1, frexp, hypot, ldexp,
    log, log10, log1p, log2, logaddexp, logaddexp2, rad2deg, radians, sin, sinc, sinh, sqrt, tan,
    tanh,
)

__all__ = [
    "NINF", "PINF", "abs", "absolute", "acos", "acosh", "add", "all", "allclose", "amax", "amin",
    "angle", "any", "append", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "argmax", "argmin", "argwhere", "around", "array", "array_equal",
    "array_equiv", "array_split", "asanyarray", "asarray", "ascontiguousarray", "asfarray", "asin",
    "asinh", "astype", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d",
    "bfloat16", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "block", "bool", "bool_", "broadcast_arrays",
    "broadcast_shapes", "broadcast_to", "can_cast", "cbrt", "ceil", "choose", "clip",
    "column_stack", "complex64", "complex128", "complexfloating", "compress", "concat",
    "concatenate", "conj", "conjugate", "copy", "copysign", "cos", "cosh", "count_nonzero", "cross",
    "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "deg2rad", "degrees", "divide",
    "divmod", "dot", "double", "dsplit", "dstack", "dtype", "e", "empty", "empty_like", "equal",
    "euler_gamma", "exp", "exp2", "expand_dims", "expm1", "extract", "eye", "fabs", "finfo", "fix",
    "flatnonzero", "flip", "fliplr", "flipud", "float16", "float32", "float64", "float_",
    "float_power", "floating", "floor", "floor_divide", "fmax", "fmin", "fmod", "frexp",
    "from_dlpack", "full", "full_like", "gcd", "generic", "greater", "greater_equal", "half",
    "heaviside", "hsplit", "hstack", "hypot", "identity", "iinfo", "imag", "inexact", "inf",
    "inner", "int8", "int16", "int32", "int64", "int_", "integer", "intp", "invert", "isclose",
    "iscomplex", "iscomplexobj", "isdtype", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "isreal", "isrealobj", "isscalar", "issubdtype", "kron", "lcm", "ldexp", "left_shift", "less",
    "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "matmul", "matrix_transpose", "matvec", "max",
    "maximum", "mean", "min", "minimum", "mod", "modf", "moveaxis", "multiply", "nan", "nan_to_num",
    "ndarray", "ndim", "negative", "newaxis", "nextafter", "nonzero", "not_equal", "number", "ones",
    "ones_like", "outer", "permute_dims", "pi", "positive", "pow", "power", "prod", "promote_types",
    "ptp", "rad2deg", "radians", "ravel", "real", "reciprocal", "remainder", "repeat", "reshape",
    "resize", "result_type", "right_shift", "rint", "roll", "rollaxis", "rot90", "round", "select",
    "shape", "sign", "signbit", "signedinteger", "sin", "sinc", "single", "sinh", "size",
    "sometrue", "split", "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum", "swapaxes",
    "take", "take_along_axis", "tan", "tanh", "tensordot", "tile", "transpose", "tri", "tril",
    "triu", "true_divide", "trunc", "uint", "uint8", "uint16", "uint32", "uint64",
    "unsignedinteger", "unstack", "var", "vdot", "vecdot", "vecmat", "vsplit", "vstack", "where",
    "zeros", "zeros_like",
]
# fmt: on

_methods.attach()
