"""Files that MindSpore wrote give the results that MindSpore gave."""

import numpy as np
import pytest
from mindir.making import FIXTURES, add_graph, check_recorded, interpreted, model_of, sample, saved
from stage_checks import assert_close

import lamina as lm
from lamina.errors import FileError, ShapeError
from lamina.formats.model import staged

SAMPLES = FIXTURES / "mindspore"
RECORDED = sorted((FIXTURES / "mindir").glob("*.mindir"))
X = np.float32([[1, -2], [3, 4]])


def _primitives(name, *inputs):
    function, _ = staged(lm.load(name), inputs)
    return [op.primitive.name for op in function.body.walk()]


@pytest.mark.parametrize("name", ["mlp", "lenet_bn", "ctrl_if", "ctrl_while", "handwritten"])
def test_samples(name):
    model, recorded = lm.load(SAMPLES / f"{name}.mindir"), np.load(SAMPLES / f"{name}_io.npz")
    inputs = [key for key in recorded if key.startswith("x")]
    assert inputs
    for key in inputs:
        assert_close(model(recorded[key]), recorded[key.replace("x", "y")])


def test_several_inputs_and_outputs():
    model, recorded = lm.load(SAMPLES / "mixed_ops.mindir"), np.load(SAMPLES / "mixed_ops_io.npz")
    assert model.output_names == ("output0", "output1", "output2", "output3")
    for at, result in enumerate(model(recorded["x0"], recorded["i0"])):
        assert_close(result, recorded[f"y0_{at}"])


def test_an_open_batch_takes_any_length():
    recorded, model = np.load(SAMPLES / "mlp_io.npz"), lm.load(SAMPLES / "mlp_dynbatch.mindir")
    assert_close(model(x=np.tile(recorded["x0"], (3, 1))), np.tile(recorded["y0"], (3, 1)))
    with pytest.raises(ShapeError, match=r"must have shape \(2, 4\)"):
        lm.load(SAMPLES / "mlp.mindir")(recorded["x0"][:1])


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
def test_recorded_results(path):
    check_recorded(path)


@pytest.mark.parametrize("name", ["nested_loops", "loop_with_continue", "counted_loop", "lstm"])
def test_loops_in_native_code(name):
    def run(model, inputs):
        results = lm.jit(model)(*map(lm.Tensor, inputs))
        return results if isinstance(results, tuple) else [results]

    check_recorded(FIXTURES / f"mindir/{name}.mindir", run)


def test_tail_calls_become_loops_and_branches():
    a = np.ones((4, 8), np.float32)
    assert _primitives(FIXTURES / "mindir/nested_loops.mindir", a, a).count("while") == 2
    assert "cond" in _primitives(
        SAMPLES / "ctrl_if.mindir", np.load(SAMPLES / "ctrl_if_io.npz")["x0"]
    )


def test_a_loop_does_not_carry_the_weights():
    function, _ = staged(lm.load(FIXTURES / "mindir/layer_loop.mindir"), [np.ones((4, 8), "f")])
    (loop,) = [op for op in function.body.walk() if op.primitive.name == "while"]
    assert (8, 8) not in [each.shape for each in loop.results]


def test_gradient_through_a_loop():
    x = lm.Tensor(np.load(SAMPLES / "ctrl_while_io.npz")["x0"])
    model = lm.load(SAMPLES / "ctrl_while.mindir")
    assert_close(lm.grad(lambda x: model(x).sum())(x), model(x) / x)


def test_weights_keep_their_checkpoint_names():
    function, _ = staged(lm.load(SAMPLES / "mlp.mindir"), [np.ones((2, 4), np.float32)])
    named = {op.result.name: op.attrs.get("value") for op in function.body.ops}
    for name, array in np.load(SAMPLES / "mlp_params.npz").items():
        assert_close(named[name], array)


def test_older_files_have_their_settings_as_attributes(tmp_path):
    model = model_of(
        ("y", "MatMul", "x x", {"transpose_a": True, "transpose_b": False}),
        ("axes", "Constant", "", {"value": (1,)}),
        ("z", "ReduceSum", "y axes", {"keep_dims": True}),
        version=1,
    )
    assert_close(lm.load(saved(model, tmp_path))(X), (X.T @ X).sum(1, keepdims=True))


def test_a_write_in_place_shows_through_every_name(tmp_path):
    nodes = [("y", "Neg", "x"), ("same", "Depend", "y"), ("z", "InplaceMul", "y x")]
    model = lm.load(saved(model_of(*nodes, ("sum", "Add", "same z")), tmp_path))
    assert_close(interpreted(model, [X])[0], -2 * X * X)


def test_a_write_through_a_view_is_refused(tmp_path):
    nodes = [("zero", "Constant", "", {"value": 0}), ("y", "Neg", "x")]
    nodes += [("row", "SelectExtView", "y zero zero"), ("z", "InplaceZero", "row")]
    with pytest.raises(FileError, match="changed in place through a view"):
        lm.load(saved(model_of(*nodes, ("sum", "Add", "y x")), tmp_path))(X)


def test_all_that_is_lacking_is_listed_at_once(tmp_path):
    model = model_of(
        ("first", "Wavelet", "x"),
        ("second", "Wavelet", "x"),
        ("pooled", "MaxPool", "x", {"format": "NHWC", "tilt": 3}),
        ("own", "Custom", "x", {"func_type": "pyfunc"}),
        ("step", "AssignAdd", "x x"),
    )
    with pytest.raises(FileError) as caught:
        lm.load(saved(model, tmp_path))
    for part in [
        "the operator Wavelet: node 'first', node 'second'",
        "MaxPool with data_format='nhwc': node 'pooled'",
        "MaxPool with the attribute tilt",
        "pyfunc, of which the file holds no code",
        "AssignAdd, which changes a Parameter",
    ]:
        assert part in str(caught.value)


def test_batch_norm_in_training_is_refused(tmp_path):
    model = sample("lenet_bn")
    (norm,) = [node for node in model.graph.node if "BatchNorm" in node.op_type]
    (flag,) = [node for node in model.graph.node if node.name == norm.input[5]]
    flag.attribute[0].i = 1
    with pytest.raises(FileError, match="BatchNorm with is_training=True"):
        lm.load(saved(model, tmp_path))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("r", "REF::f", "a"), ("s", "Neg", "r")], "'f' is recursive"),
        ([("s", "Neg", "a"), ("r", "REF::f", "s")], "no way to end"),
    ],
)
def test_other_recursion_is_refused(tmp_path, nodes, message):
    model = model_of(("y", "REF::f", "x"))
    add_graph(model.functions.add(), "f", ["a"], nodes)
    with pytest.raises(FileError, match=message):
        lm.load(saved(model, tmp_path))(X)
