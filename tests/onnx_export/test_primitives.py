"""Every primitive on its samples, in every dtype: ONNX Runtime against the interpreter."""

import ml_dtypes
import numpy as np
import pytest
from onnx_export.running import session_of, written
from sampling import sampled

from lamina import primitives
from lamina.errors import FileError
from lamina.ir import Family, Function, Region, TensorType, dtypes, interpreter

LACKING = {
    **dict.fromkeys(["conjugate", "imag", "fft"], "complex numbers"),
    **{name: name for name in ["solve", "cholesky", "slogdet", "eigh", "eig", "qr", "svd"]},
}
# Control flow has its own tests, and memory ops appear only in stages that are never exported.
WALKED = [
    each
    for each in primitives.all_primitives()
    if each.family not in (Family.CONTROL, Family.MEMORY) and each is not primitives.host_call
]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 8.0, 1e-4, -3e-7, 6e4, -700.0]
TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 4e-6, "float64": 1e-13}
# Their results are sums, or come from approximations with a bound on the absolute error.
INEXACT_NEAR_ZERO = (Family.REDUCTION, Family.CONTRACTION, Family.WINDOW, Family.INDEXING)


def special_numbers(dtype):
    if dtype in dtypes.FLOATS:
        info = ml_dtypes.finfo(dtype)
        return np.array([*SPECIAL, float(info.max), -(2.0**31), 2.0**63]).astype(dtype)
    info = np.iinfo(dtype)
    numbers = [info.min, info.max, info.max - 2, info.max // 3, 0, 1, 2, 3, 7, info.bits]
    return np.array([*numbers, info.bits - 1, *([-1, -2, -7] if info.min else [])], dtype)


def data(random, shape, dtype, is_special):
    if dtype == dtypes.BOOL:
        return np.asarray(random.random(shape) < 0.5)
    if dtype in dtypes.INTEGERS:
        plain = random.integers(-9 * (dtype in dtypes.SIGNED), 10, shape).astype(dtype)
    else:
        plain = np.asarray(random.normal(size=shape) * 2).astype(dtype)
    if not is_special or dtype in dtypes.COMPLEXES:
        return np.asarray(plain)
    return np.where(random.random(shape) < 0.2, random.choice(special_numbers(dtype), shape), plain)


def uses(primitive, dtype):
    """Operands and attributes: plain numbers, some special ones, and all pairs of those."""
    random = np.random.default_rng(0)
    # The order of a sum decides whether it overflows.
    adds_up = (
        primitive.family in (Family.CONTRACTION, Family.WINDOW) and "max" not in primitive.name
    )
    adds_up |= primitive.name in ("reduce_sum", "reduce_prod")
    for operands, attrs in primitive.samples():
        for is_special in (False, True)[: 1 if adds_up and dtype in dtypes.FLOATS else 2]:
            made = [data(random, x, dtype, is_special) if type(x) is tuple else x for x in operands]
            is_matrix = primitive.family is Family.HOST and dtype in dtypes.INEXACT
            yield (
                [
                    x.astype(dtype) if is_matrix and primitive is not primitives.fft else x
                    for x in made
                ],
                attrs,
            )
        takes_any = all(type(each) is tuple for each in operands) and dtype in dtypes.REAL_NUMBERS
        if primitive.family is Family.ELEMENTWISE and takes_any and operands[0] == (37,):
            numbers = special_numbers(dtype)
            yield [numbers, numbers[:, None]][: len(operands)], attrs


def function_of(primitive, cases):
    """One function for all cases. bfloat16 crosses as float32, since NumPy has no such type."""
    region, inputs = Region(), []

    def converted(value, dtype):
        return region.append(primitives.convert, [value], {"dtype": dtype}).result

    for arrays, attrs in cases:
        outer = [x.astype(np.float32) if x.dtype == dtypes.BFLOAT16 else x for x in arrays]
        arguments = [region.add_argument(TensorType(x.shape, x.dtype)) for x in outer]
        operands = [
            converted(*pair) for pair in zip(arguments, [x.dtype for x in arrays], strict=True)
        ]
        for result in region.append(primitive, operands, attrs).results:
            is_half = result.dtype == dtypes.BFLOAT16
            region.results.append(converted(result, dtypes.FLOAT32) if is_half else result)
        inputs += outer
    return Function(primitive.name, region), inputs


def assert_same(found, expected, primitive, dtype):
    if expected.dtype not in dtypes.FLOATS:
        np.testing.assert_array_equal(found, expected, str(dtype), strict=True)
        return
    is_exact = primitive.name in ("nextafter", "bitcast", "floor_divide", "trunc", "rint")
    relative = 0 if is_exact else TOLERANCES.get(str(dtype), 0)
    absolute = 0.0 if is_exact else 8 * float(np.finfo(expected.dtype).smallest_normal)
    if primitive.family in INEXACT_NEAR_ZERO or primitive.name in ("logistic", "sin", "cos"):
        absolute = relative * 10
    assert found.dtype == expected.dtype and found.shape == expected.shape
    np.testing.assert_allclose(found, expected, relative, absolute, err_msg=str(dtype))


def is_writable(primitive, dtype):
    return dtype not in dtypes.COMPLEXES and (primitive, dtype) != (primitives.det, dtypes.FLOAT64)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("primitive", [x for x in WALKED if x.name not in LACKING], ids=str)
def test_primitive_keeps_its_meaning(primitive, tmp_path):
    # Each primitive starts at another dtype, so that the sample has them all.
    others = sorted(primitive.dtypes, key=str)
    start = len(primitive.name) % max(len(others), 1)
    chosen = {*sampled(others[start:] + others[:start], 5), dtypes.FLOAT32}
    for dtype in (each for each in others if each in chosen):
        if not is_writable(primitive, dtype):
            continue
        cases = [x for x in uses(primitive, dtype) if x[1].get("dtype") not in dtypes.COMPLEXES]
        if primitive is primitives.bitcast:  # No operator shows the bits of a NaN.
            cases = [([np.nan_to_num(x) for x in arrays], attrs) for arrays, attrs in cases]
        function, inputs = function_of(primitive, cases)
        found = session_of(written(function, tmp_path))(*inputs)
        for ours, expected in zip(found, interpreter.run(function, inputs), strict=True):
            assert_same(ours, expected, primitive, dtype)


@pytest.mark.parametrize("primitive", WALKED, ids=str)
def test_every_gap_is_refused_with_its_reason(primitive, tmp_path):
    for dtype in primitive.dtypes:
        if primitive.name in LACKING or not is_writable(primitive, dtype):
            function, _ = function_of(primitive, uses(primitive, dtype))
            with pytest.raises(FileError, match=LACKING.get(primitive.name, "complex|det of")):
                written(function, tmp_path)
    assert not list(tmp_path.iterdir())
