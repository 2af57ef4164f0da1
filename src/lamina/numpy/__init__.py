"""NumPy's functions on Tensors. They run eagerly, and under jit, grad and vmap alike."""

# The lists are packed: at one name a line they would run to 900 lines.
# isort: skip_file
# fmt: off
from lamina.numpy import _methods, fft, linalg, random
from lamina.numpy._arithmetic import (
    abs, absolute, add, around, ceil, clip, conj, conjugate, copysign, divide, divmod, fabs, fix,
    float_power, floor, floor_divide, fmax, fmin, fmod, gcd, heaviside, imag, lcm, maximum, minimum,
    mod, modf, multiply, negative, nextafter, positive, pow, power, real, reciprocal, remainder,
    rint, round, sign, square, subtract, true_divide, trunc,
)
from lamina.numpy._calculus import (
    convolve, correlate, diff, ediff1d, gradient, interp, trapezoid, trapz, unwrap,
)
from lamina.numpy._creation import (
    arange, array, asanyarray, asarray, ascontiguousarray, asfarray, copy, empty, empty_like, eye,
    from_dlpack, full, full_like, identity, ones, ones_like, tri, tril, triu, zeros, zeros_like,
)
from lamina.numpy._diagonals import (
    diag, diag_indices, diag_indices_from, diagflat, diagonal, fill_diagonal, trace, tril_indices,
    tril_indices_from, triu_indices, triu_indices_from,
)
from lamina.numpy._display import array2string, array_str, errstate, printoptions, set_printoptions
from lamina.numpy._dtypes import (
    NINF, PINF, astype, bfloat16, bool, bool_, can_cast, complex128, complex64, complexfloating,
    double, dtype, e, euler_gamma, finfo, float16, float32, float64, float_, floating, generic,
    half, iinfo, inexact, inf, int16, int32, int64, int8, int_, integer, intp, iscomplexobj,
    isdtype, isrealobj, isscalar, issubdtype, nan, ndarray, newaxis, number, pi, promote_types,
    result_type, signedinteger, single, uint, uint16, uint32, uint64, uint8, unsignedinteger,
)
from lamina.numpy._editing import copyto, delete, insert, put, put_along_axis, putmask, trim_zeros
from lamina.numpy._einsum import einsum
from lamina.numpy._functional import apply_along_axis, apply_over_axes, piecewise, vectorize
from lamina.numpy._grids import (
    bartlett, blackman, c_, fromfunction, geomspace, hamming, hanning, indices, ix_, linspace,
    logspace, meshgrid, mgrid, ogrid, r_, ravel_multi_index, s_, unravel_index,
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
from lamina.numpy._nan_reductions import (
    nanargmax, nanargmin, nancumprod, nancumsum, nanmax, nanmean, nanmin, nanprod, nanstd, nansum,
    nanvar,
)
from lamina.numpy._padding import pad
from lamina.numpy._polynomials import (
    polyadd, polyder, polyfit, polyint, polymul, polysub, polyval, vander,
)
from lamina.numpy._products import (
    cross, dot, inner, kron, matmul, matvec, outer, tensordot, vdot, vecdot, vecmat,
)
from lamina.numpy._quantiles import (
    median, nanmedian, nanpercentile, nanquantile, percentile, quantile,
)
from lamina.numpy._reductions import (
    all, allclose, amax, amin, any, argmax, argmin, array_equal, array_equiv, count_nonzero,
    cumprod, cumsum, cumulative_prod, cumulative_sum, max, mean, min, prod, ptp, sometrue, std, sum,
    var,
)
from lamina.numpy._selection import (
    argwhere, choose, compress, extract, flatnonzero, nonzero, select, take, take_along_axis, where,
)
from lamina.numpy._sets import (
    in1d, intersect1d, isin, setdiff1d, setxor1d, union1d, unique, unique_all, unique_counts,
    unique_inverse, unique_values,
)
from lamina.numpy._shapes import (
    atleast_1d, atleast_2d, atleast_3d, broadcast_arrays, broadcast_shapes, broadcast_to,
    expand_dims, flip, fliplr, flipud, matrix_transpose, moveaxis, ndim, permute_dims, ravel,
    reshape, rollaxis, rot90, shape, size, squeeze, swapaxes, transpose,
)
from lamina.numpy._sorting import (
    argpartition, argsort, digitize, lexsort, partition, searchsorted, sort,
)
from lamina.numpy._standard import __array_api_version__, __array_namespace_info__
from lamina.numpy._statistics import (
    average, bincount, corrcoef, cov, histogram, histogram2d, histogram_bin_edges, histogramdd,
)
from lamina.numpy._transcendental import (
    acos, acosh, angle, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, asin, asinh,
    atan, atan2, atanh, cbrt, cos, cosh, deg2rad, degrees, exp, exp2, expm1, frexp, hypot, ldexp,
    log, log10, log1p, log2, logaddexp, logaddexp2, rad2deg, radians, sin, sinc, sinh, sqrt, tan,
    tanh,
)
from lamina.numpy.linalg import matrix_power, multi_dot, norm
from lamina.numpy.random import rand, randint, randn

__all__ = [
    "NINF", "PINF", "__array_api_version__", "__array_namespace_info__", "abs", "absolute", "acos",
    "acosh", "add", "all", "allclose", "amax", "amin", "angle", "any", "append", "apply_along_axis",
    "apply_over_axes", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "argmax", "argmin", "argpartition", "argsort", "argwhere", "around", "array",
    "array2string", "array_equal", "array_equiv", "array_split", "array_str", "asanyarray",
    "asarray", "ascontiguousarray", "asfarray", "asin", "asinh", "astype", "atan", "atan2", "atanh",
    "atleast_1d", "atleast_2d", "atleast_3d", "average", "bartlett", "bfloat16", "bincount",
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "blackman", "block", "bool", "bool_", "broadcast_arrays",
    "broadcast_shapes", "broadcast_to", "c_", "can_cast", "cbrt", "ceil", "choose", "clip",
    "column_stack", "complex64", "complex128", "complexfloating", "compress", "concat",
    "concatenate", "conj", "conjugate", "convolve", "copy", "copysign", "copyto", "corrcoef",
    "correlate", "cos", "cosh", "count_nonzero", "cov", "cross", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "deg2rad", "degrees", "delete", "diag", "diag_indices",
    "diag_indices_from", "diagflat", "diagonal", "diff", "digitize", "divide", "divmod", "dot",
    "double", "dsplit", "dstack", "dtype", "e", "ediff1d", "einsum", "empty", "empty_like", "equal",
    "errstate", "euler_gamma", "exp", "exp2", "expand_dims", "expm1", "extract", "eye", "fabs",
    "fft", "fill_diagonal", "finfo", "fix", "flatnonzero", "flip", "fliplr", "flipud", "float16",
    "float32", "float64", "float_", "float_power", "floating", "floor", "floor_divide", "fmax",
    "fmin", "fmod", "frexp", "from_dlpack", "fromfunction", "full", "full_like", "gcd", "generic",
    "geomspace", "gradient", "greater", "greater_equal", "half", "hamming", "hanning", "heaviside",
    "histogram", "histogram2d", "histogram_bin_edges", "histogramdd", "hsplit", "hstack", "hypot",
    "identity", "iinfo", "imag", "in1d", "indices", "inexact", "inf", "inner", "insert", "int8",
    "int16", "int32", "int64", "int_", "integer", "interp", "intersect1d", "intp", "invert",
    "isclose", "iscomplex", "iscomplexobj", "isdtype", "isfinite", "isin", "isinf", "isnan",
    "isneginf", "isposinf", "isreal", "isrealobj", "isscalar", "issubdtype", "ix_", "kron", "lcm",
    "ldexp", "left_shift", "less", "less_equal", "lexsort", "linalg", "linspace", "log", "log1p",
    "log2", "log10", "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logspace", "matmul", "matrix_power", "matrix_transpose", "matvec", "max",
    "maximum", "mean", "median", "meshgrid", "mgrid", "min", "minimum", "mod", "modf", "moveaxis",
    "multi_dot", "multiply", "nan", "nan_to_num", "nanargmax", "nanargmin", "nancumprod",
    "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanprod",
    "nanquantile", "nanstd", "nansum", "nanvar", "ndarray", "ndim", "negative", "newaxis",
    "nextafter", "nonzero", "norm", "not_equal", "number", "ogrid", "ones", "ones_like", "outer",
    "pad", "partition", "percentile", "permute_dims", "pi", "piecewise", "polyadd", "polyder",
    "polyfit", "polyint", "polymul", "polysub", "polyval", "positive", "pow", "power",
    "printoptions", "prod", "promote_types", "ptp", "put", "put_along_axis", "putmask", "quantile",
    "r_", "rad2deg", "radians", "rand", "randint", "randn", "random", "ravel", "ravel_multi_index",
    "real", "reciprocal", "remainder", "repeat", "reshape", "resize", "result_type", "right_shift",
    "rint", "roll", "rollaxis", "rot90", "round", "s_", "searchsorted", "select",
    "set_printoptions", "setdiff1d", "setxor1d", "shape", "sign", "signbit", "signedinteger", "sin",
    "sinc", "single", "sinh", "size", "sometrue", "sort", "split", "sqrt", "square", "squeeze",
    "stack", "std", "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh",
    "tensordot", "tile", "trace", "transpose", "trapezoid", "trapz", "tri", "tril", "tril_indices",
    "tril_indices_from", "trim_zeros", "triu", "triu_indices", "triu_indices_from", "true_divide",
    "trunc", "uint", "uint8", "uint16", "uint32", "uint64", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values", "unravel_index", "unsignedinteger",
    "unstack", "unwrap", "vander", "var", "vdot", "vecdot", "vecmat", "vectorize", "vsplit",
    "vstack", "where", "zeros", "zeros_like",
]
# fmt: on

_methods.attach()
