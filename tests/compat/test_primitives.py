"""Class-style operators against NumPy, and alike eagerly, compiled and differentiated."""

import numpy as np
import pytest
from compat.checks import arrays_of, assert_same, function_of
from compat.primitive_cases import CASES, INPUTS

import lamina as lm
from lamina.errors import ArgumentError, DTypeError

_GROUPS = 6


@pytest.mark.parametrize("expression", [each for each in CASES if CASES[each]])
def test_value_is_numpys(ms, expression):
    function, inputs = function_of(expression)
    assert_same(function(*inputs), eval(CASES[expression], {"np": np, **INPUTS}))


@pytest.mark.parametrize("group", range(_GROUPS))
def test_traced_result_is_eager_modes(ms, group):
    calls = [function_of(expression) for expression in list(CASES)[group::_GROUPS]]

    def all_of_them(arguments):
        return [function(*inputs) for (function, _), inputs in zip(calls, arguments, strict=True)]

    arguments = [inputs for _, inputs in calls]
    for got, expected in zip(lm.jit(all_of_them)(arguments), all_of_them(arguments), strict=True):
        assert_same(got, expected)


def _has_fine_gradient(expression):
    """CropAndResize and half() give dtypes that are too coarse for a difference."""
    names = set(compile(expression, "", "eval").co_names)
    has_floats = any(INPUTS[name].dtype == np.float32 for name in names.intersection(INPUTS))
    return has_floats and names.isdisjoint({"CropAndResize", "half"})


@pytest.mark.parametrize("expression", list(filter(_has_fine_gradient, CASES)))
def test_gradient_is_a_finite_difference(ms, expression):
    function, inputs = function_of(expression)
    inputs = [x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs]
    names = function.__code__.co_varnames
    moving = [at for at, x in enumerate(inputs) if x.dtype == np.float64 and names[at] != "rois"]

    def total(distance):
        rng, moved = np.random.default_rng(0), list(inputs)
        for at in moving:
            moved[at] = inputs[at] + distance * rng.standard_normal(inputs[at].shape)
        result = function(*moved)
        first = result[-1 if "WithValue" in expression else 0] if type(result) is tuple else result
        return (first * rng.standard_normal(first.shape)).sum()

    step = lm.Tensor(np.float64(1e-6))
    expected = float(total(step) - total(-step)) / 2e-6
    assert float(lm.grad(total)(step * 0)) == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_changed_setting_reaches_compiled_code(ms):
    join, x = ms.ops.Concat(0).shard(((1, 1),)).set_device("CPU"), ms.ops.ones((1, 2))
    double = lm.jit(lambda x: join((x, x)))
    assert double(x).shape == (2, 2)
    join.add_prim_attr("axis", 1)
    assert double(x).shape == (1, 4)
    assert repr(join) == "Prim[Concat]<axis=1>"


def test_mistakes_are_explained(ms):
    with pytest.raises(DTypeError, match=r"(?s)ReduceSum\(keep_dims=False.*settings go to"):
        ms.ops.ReduceSum(axis=1)
    with pytest.raises(ArgumentError, match="data_format"):
        ms.ops.MaxPool(data_format="NHWC")(ms.ops.ones((1, 2, 2, 2)))


def test_a_users_primitive_keeps_its_arguments_and_needs_a_kernel(ms):
    class Scale(ms.ops.PrimitiveWithInfer):
        @ms.ops.prim_attr_register
        def __init__(self, factor, shift=1):
            self.init_prim_io_names(inputs=["x"], outputs=["y"])

    scale = Scale(3)
    assert (scale.name, scale.factor, scale.shift, scale.input_names) == ("Scale", 3, 1, ["x"])
    with pytest.raises(NotImplementedError, match="Scale has no kernel"):
        scale(ms.Tensor(1.0))


@pytest.mark.parametrize("wrap", [lambda f: f, lm.jit])
def test_updates_are_in_place(ms, wrap):
    ops, gradient = ms.ops, ms.Tensor([2.0, -4.0])
    weight, m, v = (ms.Parameter(ms.Tensor([1.0, 1.0])) for _ in range(3))

    def step():
        ops.ApplyMomentum()(weight, m, 0.5, gradient, 0.5)
        ops.ScatterAdd()(v, ms.Tensor([1, 1]), gradient * gradient)
        ops.AssignAdd()(v, 1)

    wrap(step)()
    assert [each.tolist() for each in (weight, m, v)] == [[-0.25, 2.75], [2.5, -3.5], [2, 22]]


def test_adam_operators_follow_the_optimizers(ms):
    gradient = ms.Tensor([2.0, -4.0])
    for kind, settings in [("Adam", (0.9, 0.999, 0.1)), ("AdamWeightDecay", (0.1,))]:
        ours, theirs, m, v = (ms.Parameter(ms.ops.zeros(2), name) for name in "abmv")
        rest = (0.9, 0.999, 1e-6) + (0.0,) * (kind != "Adam")
        getattr(ms.ops, kind)()(ours, m, v, *settings, *rest, gradient)
        getattr(ms.nn, kind)([theirs], 0.1, eps=1e-6)((gradient,))
        assert_same(ours, theirs)


@pytest.mark.parametrize("wrap", [lambda f: f, lm.jit])
def test_float_status_sees_what_it_depends_on(ms, wrap):
    ops = ms.ops

    def overflows(x):
        status = ops.NPUAllocFloatStatus()()
        ops.NPUClearFloatStatus()(ops.depend(status, x))
        status = ops.depend(status, (x, 1 / x))
        status = ops.depend(status, ops.NPUGetFloatStatus()(status))
        return status.sum(), ops.FloatStatus()(1 / x)

    for value, flag in [(2.0, 0), (0.0, 1)]:
        assert [each.item() for each in wrap(overflows)(ms.Tensor([1.0, value]))] == [flag, flag]
    with pytest.warns(RuntimeWarning, match="cannot see an overflow"):
        ops.NPUGetFloatStatus()(ops.NPUAllocFloatStatus()())


@pytest.mark.parametrize("wrap", [lambda f: f, lm.jit])
def test_random_operators(ms, wrap):
    ops, mask = ms.ops, ms.Tensor(np.eye(3, dtype=bool))

    def draw():
        dropped, kept = ops.Dropout(0.25)(ops.ones(4000))
        return dropped, kept, ops.UniformReal()((4000,)), *ops.RandomChoiceWithMask(12)(mask)

    ms.set_seed(0)
    dropped, kept, uniform, places, is_valid = arrays_of(wrap(draw)())
    assert np.array_equal(dropped, kept * 4)
    assert (kept.mean(), uniform.mean()) == pytest.approx((0.25, 0.5), abs=0.03)
    assert is_valid.tolist() == [True] * 3 + [False] * 9
    assert sorted(places[:3].tolist()) == [[0, 0], [1, 1], [2, 2]]


def test_unique_keeps_the_order_of_appearance(ms):
    values, places = ms.ops.Unique()(ms.Tensor([5, 1, 5, 3]))
    assert (values.tolist(), places.tolist()) == ([5, 1, 3], [0, 1, 0, 2])


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_recurrent_operators_follow_their_equations(ms):
    rng = np.random.default_rng(0)
    x, w, b, h0 = (rng.standard_normal(shape) for shape in [(3, 2, 4), (9, 20), 20, (2, 5)])
    h, c, g = h0, h0, h0
    for row in x:
        i, j, f, o = np.split(np.hstack([row, h]) @ w + b, 4, axis=1)
        c = _sigmoid(f) * c + _sigmoid(i) * np.tanh(j)
        h = _sigmoid(o) * np.tanh(c)
        driven, own = row @ w[:4, :15] + b[:15], g @ w[4:, :15]
        r, z = np.split(_sigmoid(driven + own)[:, :10], 2, axis=1)
        g = (1 - z) * np.tanh(driven[:, 10:] + r * own[:, 10:]) + z * g
    x, w, b, h0 = map(ms.Tensor, (x, w, b, h0))
    _, hs, cs, *_ = ms.ops.DynamicRNN()(x, w, b, None, h0[None], h0[None])
    gs, *_ = ms.ops.DynamicGRUV2()(x, w[:4, :15], w[4:, :15], b[:15], None, None, h0)
    assert_same((hs[-1], cs[-1], gs[-1]), (h, c, g))
