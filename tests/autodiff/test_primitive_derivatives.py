"""Each primitive's derivatives against finite differences."""

import numpy as np
import pytest
from autodiff import checks
from autodiff.checks import arrays, assert_close, bound, check_derivatives, operands_of

import lamina as lm
from lamina import primitives
from lamina.ir import Family, dtypes
from lamina.transforms.autodiff import elementwise, forward_control, linear, reverse_control, rules

WITH_RULE = [*elementwise.ROWS, *linear.TRANSPOSES, *rules.TANGENTS]
# Its result comes from the user's Python. A derivative that reaches it is an error.
REFUSED = {primitives.host_call}


def test_every_primitive_has_a_rule_or_a_reason():
    for primitive in primitives.all_primitives():
        if primitive.family is Family.CONTROL:
            assert primitive in forward_control.RULES
            assert primitive in reverse_control.RULES
        elif primitive not in REFUSED:
            assert (primitive in WITH_RULE) != bool(rules.WITHOUT_DERIVATIVE.get(primitive)), (
                primitive
            )


def cases(primitive, dtype):
    """For each sample, a function of its floating-point operands, and values for them."""
    rng = np.random.default_rng(1)
    for sample in primitive.samples():
        operands = operands_of(primitive, sample, dtype, rng)
        places = [at for at, each in enumerate(operands) if each.dtype in dtypes.INEXACT]

        def function(*inputs, operands=operands, places=places, attrs=sample.attrs):
            given = dict(enumerate(operands)) | dict(zip(places, inputs, strict=True))
            results = bound(primitive, *given.values(), **attrs)
            return tuple(each for each in results if each.dtype in dtypes.INEXACT)

        if sample.attrs.get("dtype", dtypes.FLOAT64) in (np.float64, np.complex128):
            yield function, [operands[at] for at in places]


@pytest.mark.parametrize(
    ("primitive", "dtype"),
    [
        (primitive, dtype)
        for primitive in WITH_RULE
        for dtype in (dtypes.FLOAT64, dtypes.COMPLEX128)
        if dtype in primitive.dtypes
    ],
    ids=str,
)
def test_first_and_second_derivatives(primitive, dtype):
    for function, inputs in cases(primitive, dtype):
        check_derivatives(function, inputs, order=2)


@pytest.mark.parametrize("primitive", WITH_RULE, ids=str)
def test_each_operand_alone_and_traced(primitive):
    dtype = dtypes.FLOAT64 if dtypes.FLOAT64 in primitive.dtypes else dtypes.COMPLEX128
    for function, inputs in cases(primitive, dtype):
        together = lm.vjp(function, *inputs)[1](*function(*inputs))
        for at in range(len(inputs)):

            def alone(*xs, at=at, function=function):
                part = lambda x: function(*xs[:at], x, *xs[at + 1 :])  # noqa: E731
                return lm.vjp(part, xs[at])[1](*function(*xs))

            assert_close(checks.interpreted(alone)(*inputs), together[at])


@pytest.mark.parametrize(
    "primitive", [each for each in WITH_RULE if each.dtypes >= dtypes.HALVES], ids=str
)
@pytest.mark.parametrize("dtype", sorted(dtypes.HALVES, key=str), ids=str)
def test_half_types_follow_float32(primitive, dtype):
    epsilon = 2.0**-7 if dtype == dtypes.BFLOAT16 else 2.0**-10
    for function, inputs in cases(primitive, dtype):
        everything = tuple(range(len(inputs)))
        found = arrays(lm.grad(function, everything)(*inputs))
        expected = arrays(lm.grad(function, everything)(*[x.astype(np.float32) for x in inputs]))
        for half, wide in zip(found, expected, strict=True):
            assert half.dtype == dtype
            size = np.abs(wide).max(initial=1)
            np.testing.assert_allclose(half.astype(np.float32), wide, atol=4 * epsilon * size)


@pytest.mark.parametrize("name", ["floor", "ceil", "trunc", "rint", "stop_gradient", "sign"])
def test_steps_have_zero_derivative(name):
    x = np.array([-1.3, 0.0, 2.5])
    function = lambda x: bound(getattr(primitives, name), x)[0]  # noqa: E731
    assert_close(lm.grad(function)(x), np.zeros(3))
    assert_close(lm.jvp(function, x, np.ones(3))[1], np.zeros(3))


@pytest.mark.parametrize(
    ("primitive", "inputs", "attrs", "expected"),
    [
        ("maximum", [[0.0, 1, 2], [1.0, 1, 1]], {}, [0, 0.5, 1]),
        ("minimum", [[0.0, 1, 2], [1.0, 1, 1]], {}, [1, 0.5, 0]),
        ("absolute", [[-1.0, 0, 2]], {}, [-1, 0, 1]),
        ("hypot", [[0.0, 3], [0.0, 4]], {}, [0, 0.6]),
        ("power", [[0.0, 0, 0], [0.0, 1, 2]], {}, [0, 1, 0]),
        ("reduce_max", [[2.0, 1, 2]], {"axes": (0,), "keepdims": False}, [0.5, 0, 0.5]),
        ("reduce_prod", [[2.0, 0, 3]], {"axes": (0,), "keepdims": False}, [0, 6, 0]),
        ("cumprod", [[2.0, 0, 3]], {"axis": 0}, [1, 8, 0]),
    ],
)
def test_ties_and_zeros(primitive, inputs, attrs, expected):
    first, *rest = map(np.array, inputs)
    function = lambda x: bound(getattr(primitives, primitive), x, *rest, **attrs)[0].sum()  # noqa: E731
    assert_close(lm.grad(function)(first), np.array(expected))
    forward = [lm.jvp(function, first, row)[1].item() for row in np.eye(len(first))]
    assert_close(np.array(forward), np.array(expected))


@pytest.mark.parametrize(
    "shapes",
    [
        ((4, 2, 3), (3, 5)),
        ((2, 3), (4, 3, 5)),
        ((1, 2, 3), (4, 3, 5)),
        ((4, 1, 2, 3), (1, 6, 3, 2)),
    ],
)
def test_matmul_that_broadcasts(shapes):
    rng = np.random.default_rng(0)
    check_derivatives(lambda a, b: a @ b, [rng.normal(size=shape) for shape in shapes], order=2)


def test_matmul_of_an_empty_batch():
    gradients = lm.grad(lambda a, b: a @ b, (0, 1))(np.ones((2, 3)), np.ones((0, 3, 4)))
    assert_close(gradients, [np.zeros((2, 3)), np.zeros((0, 3, 4))])


def test_host_call_with_results_is_refused():
    def doubled(x):
        types = tuple(checks.types_of([x]))
        return bound(primitives.host_call, x, function=lambda a: [2 * a], types=types)[0]

    with pytest.raises(lm.errors.TraceError, match="custom_vjp"):
        lm.grad(doubled)(1.0)
    with pytest.raises(lm.errors.TraceError, match="custom_vjp"):
        lm.jvp(doubled, 1.0, 1.0)
    assert lm.grad(lambda x: x * lm.stop_gradient(doubled(x)))(3.0) == 6
