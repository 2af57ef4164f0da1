"""A name denotes the same numbers at every stage."""

import numpy as onp
import pytest
from stage_checks import cramped_target, traced

import lamina.numpy as np
from lamina import primitives
from lamina.compiler.pipeline import run_passes
from lamina.compiler.verification.walk import Recording
from lamina.ir import Function, Region, TensorType

X = onp.random.default_rng(0).normal(size=(40, 30)).astype("float32")


def recorded(function):
    walk = Recording()
    walk.function(function, [X])
    return {name: array for (name, _), array in walk.arrays.items()}


@pytest.mark.parametrize("stage", ["simplified", "subnets", "groups", "planned"])
def test_names_survive_merging_and_reuse_of_memory(stage):
    graph = traced(lambda x: np.tanh(np.sort(np.exp(x) + np.exp(x))), X)
    graph.input_names, graph.output_names = ("in",), ("out",)
    for op in graph.body.ops:
        op.results[0].name = f"{op.primitive.name} {graph.body.ops.index(op)}"
    function = run_passes(graph, cramped_target())[stage]
    assert (function.input_names, function.output_names) == (("in",), ("out",))
    found = {name.split()[0]: array for name, array in recorded(function).items()}
    onp.testing.assert_allclose(found["add"], 2 * onp.exp(X), rtol=1e-6)
    onp.testing.assert_allclose(found["tanh"], onp.tanh(onp.sort(2 * onp.exp(X))), rtol=1e-6)


@pytest.mark.parametrize(("calls", "names"), [(1, ["inner"]), (2, []), (3, [])])
def test_a_value_that_is_inlined_twice_loses_its_name(calls, names):
    callee = traced(np.tanh, X)
    callee.body.results[0].name = "inner"
    body = Region()
    value = body.add_argument(TensorType(X.shape, X.dtype))
    for _ in range(calls):
        value = body.append(primitives.call, [value], {"callee": callee}).result
    body.results = [value]
    stages = run_passes(Function("main", body), cramped_target())
    assert list(recorded(stages["simplified"])) == names
