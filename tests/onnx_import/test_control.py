"""Branches, loops, sequences and functions."""

import numpy as np
import pytest
from onnx_import.making import assert_matches, by_onnx_runtime, model_of, normal, saved
from onnx_import.node_cases import function_of, interpreted

import lamina as lm

TRUE = np.array(True)

BRANCH = """g (float[N] x) => (float[M] y) {
    total = ReduceSum<keepdims=0>(x)
    zero = Constant<value_float=0.0>()
    flag = Greater(total, zero)
    y = If(flag) <
        then_branch = a () => (float[M] p) { p = Mul(x, total) },
        else_branch = b () => (float[M] q) { q = %s }
    >
}"""
LOOP = """g (float[3] x, int64 n) => (float[3] y %(rows)s) {
    y %(names)s = Loop(%(bound)s, true, x) <
        body = b (int64 i, bool c, float[3] v) => (bool goes_on, float[3] w %(row)s) {
            step = Cast<to=1>(i)
            grown = Add(v, x)
            w = Add(grown, step)
            row = Mul(w, w)
            peak = ReduceMax<keepdims=0>(w)
            limit = Constant<value_float=9.0>()
            goes_on = %(test)s
        }
    >
}"""


def loop(folder, bound, stops_early, has_rows):
    parts = {"rows": ", float[T, 3] z", "names": ", z", "row": ", float[3] row"}
    parts = {key: text * has_rows for key, text in parts.items()}
    test = "Less(peak, limit)" if stops_early else "Identity(c)"
    text = LOOP % {**parts, "bound": bound, "test": test}
    return saved(folder, model_of(text, true=TRUE, five=np.int64(5)))


def primitives_of(model, *inputs):
    return [op.primitive.name for op in function_of(model, *inputs).body.ops]


def test_a_branch_on_data_is_one_region_for_all_values(tmp_path):
    path = saved(tmp_path, BRANCH % "Neg(x)")
    model, x = lm.load(path), abs(normal(3))
    assert "cond" in primitives_of(model, x)
    assert function_of(model, x) is function_of(model, -x)
    assert_matches(path, x, model=model)
    assert_matches(path, -x, model=model)
    expected = [by_onnx_runtime(path, each)[0] for each in (x, -x)]
    np.testing.assert_allclose(lm.vmap(model)(lm.Tensor(np.stack([x, -x]))), expected, 1e-6)


def test_branches_of_different_shapes_are_chosen_for_each_value(tmp_path):
    path = saved(tmp_path, BRANCH % "Concat<axis=0>(x, x)")
    model, x = lm.load(path), abs(normal(3))
    for each in (x, -x):
        assert_matches(path, each, model=model, run=interpreted)
    gradient = lm.grad(lambda x: model(x).sum())(lm.Tensor(x))
    np.testing.assert_allclose(gradient, np.full(3, 2 * x.sum()), 1e-6)


@pytest.mark.parametrize("has_rows", [False, True])
@pytest.mark.parametrize(
    ("bound", "stops_early"), [("five", False), ("n", False), ("n", True), ('""', True)]
)
def test_loops_are_regions(tmp_path, bound, stops_early, has_rows):
    path = loop(tmp_path, bound, stops_early, has_rows)
    model, x = lm.load(path), abs(normal(3))
    is_counted = has_rows or bound == "five"
    assert ("scan" if is_counted else "while") in primitives_of(model, x, np.array(2))
    for trips in (0, 2, 30):
        assert_matches(path, x, np.array(trips), model=model, run=interpreted)


@pytest.mark.parametrize("bound", ["five", "n"])
def test_a_loop_compiles_and_differentiates(tmp_path, bound):
    path = loop(tmp_path, bound, stops_early=False, has_rows=False)
    model, x, trips = lm.load(path), normal(3), np.array(5)
    assert_matches(path, x, trips, model=model)
    np.testing.assert_allclose(lm.grad(lambda x: model(x, trips).sum())(lm.Tensor(x)), [6] * 3)


def test_a_loop_whose_shapes_grow_is_unrolled(tmp_path):
    text = """g (float[2] x, int64 n) => (float[A] y, float[B, 2] z) {
        empty = SequenceEmpty()
        y, parts = Loop(n, true, x, empty) <
            body = b (int64 i, bool c, float[K] v, seq(float[2]) s)
                => (bool d, float[L] w, seq(float[2]) t) {
                d = Identity(c)
                w = Concat<axis=0>(v, x)
                total = ReduceSum(w)
                part = Mul(x, total)
                t = SequenceInsert(s, part)
            }
        >
        z = ConcatFromSequence<axis=0, new_axis=1>(parts)
    }"""
    path = saved(tmp_path, model_of(text, true=TRUE))
    assert_matches(path, normal(2), np.array(3), run=interpreted)


def test_scan_follows_its_axes_and_directions(tmp_path):
    text = """g (float[2] s, float[2, 5] x) => (float[2] last, float[2, 5] y) {
        last, y = Scan(s, x) <
            num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = b (float[2] a, float[2] row) => (float[2] b, float[2] c) {
                scaled = Mul(a, s)
                b = Add(scaled, row)
                c = Neg(b)
            }
        >
    }"""
    assert_matches(saved(tmp_path, text), normal(2), normal(2, 5))


def test_local_functions_take_attributes_and_defaults(tmp_path):
    text = """g (float[4] x) => (float[4] y) {
        a = local.Twice<slope=0.5>(x)
        y = local.Twice(a)
    }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Twice <slope: float = 0.25> (x) => (y) {
        a = local.Leak<leak: float = @slope>(x)
        y = Add(a, a)
    }
    <domain: "local", opset_import: ["": 21]>
    Leak <leak> (x) => (y) { y = LeakyRelu<alpha: float = @leak>(x) }"""
    x = np.float32([-8, -1, 0, 3])
    np.testing.assert_array_equal(
        interpreted(lm.load(saved(tmp_path, text)), x), [[-4, -0.5, 0, 12]]
    )
