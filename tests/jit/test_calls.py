"""Arguments, results and when a function compiles again."""

import collections
import dataclasses
import gc
import math
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import Tensor
from lamina.errors import ArgumentError, DTypeError, RecompileWarning, TraceError
from lamina.ir.verifier import verify

Pair = collections.namedtuple("Pair", "first second")
A = np.arange(6, dtype=np.float32).reshape(2, 3)


@dataclasses.dataclass
class Batch:
    x: object
    weight: float = 1.0


def test_decorator_forms_keywords_and_defaults():
    @lm.jit()
    def f(x, k=2, *, shift=0.5):
        """Doc."""
        return x * k + shift

    assert (f.__name__, f.__doc__) == ("f", "Doc.")
    assert_array_equal(f(Tensor(A)), A * 2 + 0.5)
    assert_array_equal(f(Tensor(A), 3), A * 3 + 0.5)
    assert_array_equal(f(shift=2.0, x=Tensor(A)), A * 2 + 2)
    assert_array_equal(lm.ms_function(lambda x: -x)(A), -A)


def test_methods_keep_instances_apart_and_let_them_go():
    class Scaler:
        def __init__(self, k):
            self.k = k

        @lm.jit
        def apply(self, x):
            return x * self.k

    two, three = Scaler(2), Scaler(3)
    for _ in range(2):
        assert_array_equal(two.apply(A), A * 2)
        assert_array_equal(three.apply(A), A * 3)
    reference = weakref.ref(two)
    del two
    gc.collect()
    assert reference() is None


def test_arguments_are_not_kept_alive():
    f, x = lm.jit(lambda d: d["x"] + 1), Tensor(A)
    f({"x": x})
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_nested_arguments_and_results():
    @lm.jit
    def f(tree):
        pair = tree["pair"]
        return {"z": Pair(pair.second, [pair.first + tree["list"][0]]), "a": (None, "text", 3)}

    for scale in (1, 2):
        result = f({"pair": Pair(Tensor(A * scale), 0.25 * scale), "list": [A]})
        assert list(result) == ["z", "a"] and result["a"] == (None, "text", 3)
        assert type(result["z"]) is Pair and type(result["z"].first) is float
        assert result["z"].first == 0.25 * scale
        assert_array_equal(result["z"].second[0], A * (scale + 1))
    assert lm.recompile_reasons(f) == []


def test_dataclasses_in_and_out():
    f = lm.jit(lambda batch: Batch(batch.x * batch.weight, 3.0))
    first, second = f(Batch(Tensor(A), 2.0)), f(Batch(Tensor(A + 1), 2.0))
    assert_array_equal(first.x, A * 2)
    assert_array_equal(second.x, A * 2 + 2)
    assert second.weight == 3.0 and lm.recompile_reasons(f) == []


def test_results_are_fresh_on_each_call():
    f = lm.jit(lambda: ([1], np.zeros(2), Tensor([1, 2]), collections.OrderedDict(a=Tensor(1))))
    items, array, tensor, ordered = f()
    items.append(2)
    array[0] = tensor[0] = ordered["a"][...] = 9
    items, array, tensor, ordered = f()
    assert (items, array.tolist(), tensor.tolist()) == ([1], [0, 0], [1, 2])
    assert type(ordered) is collections.OrderedDict and int(ordered["a"]) == 1


@pytest.mark.parametrize(
    "array",
    [A, A.T, A[:, ::2], A.astype(">f4"), np.broadcast_to(A, (2, 2, 3)), A[:0], A[0, 0, ...]],
)
def test_arrays_of_any_layout(array):
    result = lm.jit(lambda x: x * 2)(array)
    assert type(result) is Tensor and result.dtype == np.float32
    assert_array_equal(result, array * 2)


def test_arrays_tensors_and_views_share_one_program():
    f, data = lm.jit(lambda x: x + 1), Tensor(A)
    for argument in (
        A[0],
        Tensor(A[1]),
        data[0],
        data[1],
        data.__getitem__((0, slice(None, None, -1))),
    ):
        assert_array_equal(f(argument), np.asarray(argument) + 1)
    assert lm.recompile_reasons(f) == []


def test_a_float_compiles_once_and_is_weak():
    f = lm.jit(lambda x, lr: (x * lr, 1 - lr / 3, lr > 0.25, isinstance(lr, float)))
    for lr in (0.1, 0.2, 0.3, 1e-3):
        product, number, flag, is_float = f(Tensor(A, lm.float16), lr)
        assert product.dtype == np.float16
        assert_array_equal(product, A.astype(np.float16) * lr)
        assert (number, flag, is_float) == (1 - lr / 3, lr > 0.25, True)
        assert (type(number), type(flag)) == (float, bool)
    assert lm.recompile_reasons(f) == []


def test_a_numpy_float_keeps_its_dtype():
    f = lm.jit(lambda x, k: x * k)
    for k in (np.float64(2), np.float64(3)):
        assert f(A, k).dtype == np.float64
        assert_array_equal(f(A, k), A * k)
    assert lm.recompile_reasons(f) == []


@pytest.mark.parametrize(
    "use", [math.sqrt, np.sqrt, round, math.ceil, lambda v: len(f"{v}"), lambda v: len(v.hex())]
)
def test_a_float_whose_value_is_needed_specialises(use):
    f = lm.jit(lambda x, v: x * float(use(v)))
    for v in (4.0, 9.25, 4.0):
        assert_allclose(f(A, v), A * use(v), rtol=1e-6)


def test_floats_that_lead_to_the_same_decision_share_a_program():
    f = lm.jit(lambda x, ratio: x[:, : math.floor(3 * ratio)] * ratio)
    for ratio in (0.7, 0.8, 0.9, 0.4):
        assert_allclose(f(A, ratio), A[:, : int(3 * ratio)] * ratio)
    (reason,) = lm.recompile_reasons(f)
    assert reason.startswith("ratio, whose value is needed for")


def test_equal_constants_of_other_types_are_told_apart():
    f = lm.jit(lambda k: repr(k))
    assert [f(k) for k in (1, True, "1", None, 0.0, -0.0, 1)] == [
        *("1", "True", "'1'", "None", "0.0", "-0.0", "1")
    ]


def test_reasons_name_what_changed():
    f = lm.jit(lambda x, n: x * n)
    f(A, 1), f(A, 2), f(A[0], 2), f(A, 1), f(A, 2)
    assert lm.recompile_reasons(f) == [
        "n was 1, and is now 2",
        "x was float32 (2, 3), and is now float32 (3,)",
    ]


def test_warns_once_when_it_keeps_compiling():
    f = lm.jit(lambda x, step: x * step)
    with pytest.warns(RecompileWarning, match="step was 6, and is now 7") as caught:
        for step in range(10):
            f(A, step)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_compiled_function_inside_another_is_inlined():
    inner = lm.jit(lambda x: x + 1)
    program = lm.compile(lambda x: inner(inner(x)), A)
    assert_array_equal(program(A), A + 2)
    assert "func.call" not in str(program.stages["graph"])


def test_every_stage_runs_with_the_same_trees_and_state():
    total = lm.Parameter(np.zeros(3, np.float32))

    def f(tree, k):
        total[...] += tree["x"][0]
        return {"y": tree["x"] * k}

    program = lm.compile(f, {"x": Tensor(A)}, 2.0, target="cpu")
    assert total.tolist() == [0, 0, 0]
    for stage in program.stages.values():
        verify(stage.function)
        assert "func.func @main" in str(stage)
        assert_array_equal(stage.run({"x": A}, 3.0)["y"], A * 3)
    assert_array_equal(program({"x": A}, 4.0)["y"], A * 4)
    assert_array_equal(total, A[0] * (len(program.stages) + 1))


def test_a_program_refuses_other_arguments_and_follows_other_state():
    settings = {"k": 2}
    program = lm.compile(lambda x: x * settings["k"], A)
    with pytest.raises(ArgumentError, match=r"x was float32 \(2, 3\), and is now float32 \(3,\)"):
        program(A[0])
    settings["k"] = 3
    assert_array_equal(program.stages["graph"].run(A), A * 3)
    assert_array_equal(program(A), A * 3)


def test_bad_uses_are_refused():
    with pytest.raises(DTypeError, match="needs a function"):
        lm.jit(3)
    with pytest.raises(ValueError, match="tpu"):
        lm.compile(lambda x: x, A, target="tpu")
    with pytest.raises(TraceError, match="generator"):
        lm.jit(lambda x: (row for row in x))(A)
    deep = A
    for _ in range(5000):
        deep = [deep]
    with pytest.raises(ArgumentError, match="nested"):
        lm.jit(lambda tree: 0)(deep)


def test_names_and_keys_stay_text():
    name = "x; raise SystemExit #\n'\""
    holder = type("Holder", (), {})()
    setattr(holder, name, 3)
    f = lm.jit(lambda **named: {name: named[name] * getattr(holder, name)})
    assert_array_equal(f(**{name: A})[name], A * 3)
    setattr(holder, name, 4)
    assert_array_equal(f(**{name: A})[name], A * 4)


def test_threads_call_and_trace_at_once():
    f, wrong, start = lm.jit(lambda x, n: x * n + 1), [], threading.Barrier(4)

    def work(thread):
        start.wait()
        for turn in range(60):
            x = np.full(1 + (thread + turn) % 3, thread, np.float32)
            if f(x, turn % 2).tolist() != (x * (turn % 2) + 1).tolist():
                wrong.append((thread, turn))

    threads = [threading.Thread(target=work, args=(each,)) for each in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert not wrong and len(lm.recompile_reasons(f)) == 5


def test_gradients_reach_captured_parameters_through_a_compiled_function():
    weight, calls = lm.Parameter(A), lm.Parameter(0)

    @lm.jit
    def loss(x):
        calls.set_data(calls + 1)
        return (weight * weight * x).sum()

    for _ in range(2):
        by_x, (by_weight,) = lm.grad(loss, 0, [weight])(Tensor(A + 1))
        assert_allclose(by_x, A * A)
        assert_allclose(by_weight, 2 * A * (A + 1))
    assert int(calls) == 2 and lm.recompile_reasons(loss) == []
    assert_allclose(lm.vmap(lm.jit(lambda row, k: row.sum() * k), (0, None))(A, 2.0), A.sum(1) * 2)


def test_fields_of_a_named_tuple_are_run_time_values():
    f = lm.jit(lambda pair: pair._replace(first=pair.first * pair.second))
    for k in (2.0, 3.0):
        assert_array_equal(f(Pair(A, k)).first, A * k)
    assert lm.recompile_reasons(f) == []


def test_is_tells_one_tensor_from_two():
    f, x = lm.jit(lambda query, key: query * (2 if query is key else 3)), Tensor(1)
    assert [int(f(x, other)) for other in (Tensor(1), x, Tensor(1))] == [3, 2, 3]


def test_a_long_list_of_numbers_is_one_constant():
    f, numbers = lm.jit(lambda numbers: Tensor(numbers).sum()), [0.5] * 5000
    assert float(f(numbers)) == 2500
    numbers[77] = 1.5
    assert float(f(numbers)) == 2501


def test_text_that_shows_a_tensor_can_be_returned():
    f = lm.jit(lambda x: f"sum {x.sum():.1f}")
    assert (f(A), f(A + 1)) == ("sum 15.0", "sum 21.0")
