"""Error bounds and exact values of the vector maths, and the cases that get shorter code."""

from functools import cache

import numpy as np
import pytest
from cpu_maths import references
from cpu_maths.kernels import Case, compile_cases

from lamina.ir.dtypes import FLOAT32, FLOAT64
from lamina.targets.cpu.machine import host_machine

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UNARY = [name for name in references.OWN_BOUNDS if name != "power"]
CASES = [Case(name, (dtype,), dtype) for name in UNARY for dtype in (FLOAT32, FLOAT64)]
CASES.append(Case("power", (FLOAT32, FLOAT32), FLOAT32))
CASES += [Case("multiply_add", (dtype,) * 3, dtype) for dtype in (FLOAT32, FLOAT64)]


@cache
def kernels():
    machine = host_machine()
    runners = compile_cases(CASES, machine.vector_bytes // 4, machine)
    return {(case.name, case.result): run for case, run in zip(CASES, runners, strict=True)}


def native(name, *arguments, dtype=FLOAT32):
    return kernels()[name, dtype](*(np.asarray(argument, dtype) for argument in arguments))


def assert_within_bound(name, *arrays):
    result = native(name, *arrays, dtype=arrays[0].dtype)
    errors = references.ulp_errors(result, references.precise(name, *arrays))
    worst = errors.argmax()
    assert errors[worst] <= references.error_bound(name, host_machine()), [a[worst] for a in arrays]


@pytest.mark.parametrize("name", UNARY)
def test_float32_errors_on_a_stride_of_all_bit_patterns(name):
    assert_within_bound(name, np.arange(0, 2**32, 20011, dtype=np.uint32).view(FLOAT32))


@pytest.mark.parametrize("name", UNARY)
def test_float64_errors_from_tiny_arguments_to_overflow(name):
    generator = np.random.default_rng(1)
    scales = np.repeat([1e-310, 1e-9, 0.3, 2, 20, 750, 1080], 3000)
    assert_within_bound(name, generator.uniform(-1, 1, len(scales)) * scales)


def test_power_errors_over_the_whole_range_of_results():
    generator = np.random.default_rng(2)
    log_of_base = generator.standard_normal(50_000) * generator.choice([1e-5, 0.3, 20], 50_000)
    exponent = generator.uniform(-105, 90, 50_000) / log_of_base
    assert_within_bound("power", np.exp(log_of_base).astype(FLOAT32), exponent.astype(FLOAT32))


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_exp_overflows_where_numpy_does_and_masked_logits_give_zero(dtype):
    edge = np.log(np.finfo(dtype).max)
    x = edge + np.arange(-4, 5).astype(dtype) * np.spacing(edge)
    overflows = np.isinf(references.precise("exp", x).astype(dtype))
    assert np.array_equal(np.isinf(native("exp", x, dtype=dtype)), overflows)
    assert native("exp", [0, -1e4, -1e9, -np.inf], dtype=dtype).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(("name", "flat_from"), [("tanh", 9), ("erf", 4), ("logistic", 18)])
def test_sigmoids_reach_one_and_never_pass_it(name, flat_from):
    x = np.concatenate([np.linspace(0, 20, 200_000), np.geomspace(20, 3e38, 1000), [np.inf]])
    result = native(name, x)
    assert result.max() == 1
    assert (result[x >= flat_from] == 1).all()


def test_whole_powers_and_their_logarithms_are_exact():
    exponents = np.arange(-149, 128)
    assert np.array_equal(native("exp2", exponents), 2.0**exponents)
    assert np.array_equal(native("log2", 2.0**exponents), exponents)
    assert np.array_equal(native("log10", 10.0 ** np.arange(11)), np.arange(11))
    assert np.array_equal(native("power", np.full(16, -3), np.arange(16)), (-3) ** np.arange(16))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sine_is_accurate_beside_its_zeros_whatever_the_other_lanes_hold(name):
    x = (np.arange(1, 2**22, 41) * np.pi / 2).astype(FLOAT32)
    assert_within_bound(name, x)
    mixed = x.copy()
    mixed[::2] = 1e30
    assert np.array_equal(native(name, mixed)[1::2], native(name, x)[1::2])


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_multiply_add_rounds_once_where_the_machine_can(dtype):
    epsilon = float(np.finfo(dtype).eps)
    result = native("multiply_add", [1 + epsilon], [1 - epsilon], [-1], dtype=dtype)
    assert result[0] == (-(epsilon**2) if host_machine().has_fma else 0)
