"""What `export` makes of functions, Cells and their arguments."""

import copy
import dataclasses
from collections import namedtuple
from pathlib import Path

import numpy as onp
import pytest
from bundle.models import Perceptron, assert_close, normal

import lamina as lm
import lamina.numpy as np
from lamina import nn, primitives
from lamina.errors import ArgumentError, DTypeError, FileError, ShapeError, TraceError
from lamina.formats import exporting
from lamina.formats.model import MOST_FUNCTIONS, fixed_function, function_of_types, ports_of
from lamina.ir import TensorType, interpreter

X = normal(3, 12)


def exported(function, *inputs, **options):
    return lm.load(lm.export(function, *inputs, file_name="model", **options))


@pytest.fixture
def given_to_writer(monkeypatch):
    """Exports as ONNX, and returns the model that the writer would get."""
    received = []

    class Writer:
        write = staticmethod(lambda model, function, path: received.append(model))

    monkeypatch.setattr(exporting, "import_module", lambda name: Writer)

    def export(*arguments, **options):
        lm.export(*arguments, file_name="model.onnx", **options)
        return received.pop()

    return export


@pytest.mark.parametrize(
    ("name", "format", "written"),
    [
        ("m", None, "m.lamina"),
        ("m.lamina", "lamina", "m.lamina"),
        ("m.v1", "Lamina", "m.v1.lamina"),
        ("m.MLIR", None, "m.MLIR"),
        (Path("new/m"), "mlir", "new/m.mlir"),
    ],
)
def test_the_suffix_is_added_unless_it_is_there(name, format, written):
    assert lm.export(np.exp, X, file_name=name, file_format=format) == Path(written)
    assert Path(written).is_file()


@pytest.mark.parametrize("wrap", [lambda net: net, lm.jit, lambda net: net.construct])
@pytest.mark.parametrize("mode", [lm.PYNATIVE_MODE, lm.GRAPH_MODE])
def test_a_cell_keeps_its_names(wrap, mode):
    net = Perceptron()
    lm.set_context(mode=mode)
    try:
        model = exported(wrap(net), X)
    finally:
        lm.set_context(mode=lm.PYNATIVE_MODE)
    assert (model.input_names, model.output_names) == (("features",), ("output0",))
    names = {op.result.name for op in fixed_function(model).body.ops}
    assert names >= {"hidden.weight", "hidden.bias", "last.weight", "last.bias"}
    assert_close(model(features=X), net.expected(X))


def test_nested_values_are_flattened_and_python_values_are_fixed():
    Pair = namedtuple("Pair", "low high")

    @dataclasses.dataclass
    class Batch:
        rows: object
        label: str

    def function(batch, pair, scale, axis, unused):
        return {"sum": batch.rows.sum(axis) * scale, "both": Pair(pair[1], 3), "none": None}

    model = exported(function, Batch(X, "a"), [X, X], 2.5, 1, onp.float32(0))
    assert model.input_names == ("batch.rows", "pair.0", "pair.1", "unused")
    assert model.output_names == ("sum", "both.low", "both.high")
    total, low, high = model(X + 1, X, -X, 0.0)
    assert_close(total, (X + 1).sum(1) * 2.5)
    assert_close(low, -X)
    assert (high.item(), high.dtype) == (3, onp.int32)


def test_names_can_be_given_and_changed():
    first = exported(lambda a, b: (a - b, a), X, X, input_names=["u"], output_names=["d", "same"])
    assert (first.input_names, first.output_names) == (("u", "b"), ("d", "same"))
    second = exported(first, input_names=["b", "u"], output_names="gap")
    assert (second.input_names, second.output_names) == (("b", "u"), ("gap", "same"))
    assert exported(nn.GraphCell(first), X, X).input_names == ("u", "b")
    assert_close(second(u=X, b=3 * X)[0], 2 * X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"file_format": "TFLITE"}, "use one of LAMINA, ONNX"),
        ({"file_name": "folder/"}, "must name a file"),
        ({"input_names": ["a", "b"]}, r"has the inputs \['x'\]"),
        ({"output_names": ["x"]}, "used twice"),
        ({"dynamic_axes": {"y": [0]}}, "the inputs and outputs are"),
        ({"dynamic_axes": {"x": [2]}}, "has 2 axes"),
    ],
)
def test_wrong_options_are_explained(options, message):
    with pytest.raises(ArgumentError, match=message):
        lm.export(lambda x: -x, X, **{"file_name": "model", **options})
    assert not list(Path().iterdir())


def test_branches_and_loops_stay_regions():
    def function(x):
        while x.sum() < 100:
            x = x * 2
        return x if x[0] > 50 else -x

    model = exported(function, onp.ones(2, "float32"))
    used = {op.primitive for op in fixed_function(model).body.ops}
    assert used >= {primitives.cond, primitives.while_loop}
    for x in onp.float32([[1, 3], [9, 1]]):
        assert_close(model(x), function(x))


def test_a_custom_gradient_exports_its_forward_pass():
    class Doubling(nn.Cell):
        def construct(self, x):
            return 2 * x

        def bprop(self, x, out, dout):
            return (dout * 100,)

    assert_close(exported(Doubling(), X)(X), 2 * X)


def test_exporting_changes_nothing_in_the_cell():
    class Noting(Perceptron):
        calls, seen = 0, None

        def construct(self, x):
            self.calls += 1
            self.seen = self.hidden(x)
            return self.last(self.relu(self.seen))

    net = Noting()
    first = lm.export(net, X, file_name="first")
    second = lm.export(net, X + 1, file_name="second")
    assert first.read_bytes() == second.read_bytes()
    assert (net.calls, net.seen) == (0, None)
    assert_close(lm.load(first)(X), net.expected(X))


class Stateful(nn.Cell):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.norm, self.drop = kind, nn.BatchNorm1d(12), nn.Dropout(p=0.5)
        self.steps, self.memory = 0, lm.Tensor(X)

    def construct(self, x):
        if self.kind == "self.norm(x)":
            return self.norm(x)
        if self.kind == "self.drop(x)":
            return self.drop(x)
        if self.kind == "self.steps":
            self.steps += 1
            return x * self.steps
        self.memory = self.memory + x
        return self.memory


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("self.norm(x)", r"(?s)changes self.norm.moving_.*return self.norm\(x\).*set_train"),
        ("self.drop(x)", r"(?s)random generator.*return self.drop\(x\).*set_train"),
        ("self.steps", "changes self.steps"),
        ("self.memory", "changes self.memory"),
    ],
)
def test_state_is_refused(kind, message):
    with pytest.raises(TraceError, match=message):
        lm.export(Stateful(kind).set_train(), X, file_name="model")
    assert not list(Path().iterdir())


def test_a_change_to_an_input_that_is_not_returned_gives_a_warning():
    def function(x):
        x[0] = 0
        return x.sum()

    x = lm.Tensor(X)
    with pytest.warns(UserWarning, match="changes its input 'x'"):
        model = exported(function, x)
    assert_close(model(x), X[1:].sum())
    assert_close(x, X)


def test_a_call_back_into_python_is_refused_at_its_line():
    with open("log", "w") as log:

        def function(x):
            print(x, file=log)
            return x

        with pytest.raises(FileError, match=r"(?s)back into Python.*print\(x, file=log\)"):
            lm.export(function, X, file_name="model")


@pytest.mark.parametrize(("result", "error"), [(None, TraceError), ("text", DTypeError)])
def test_a_result_must_be_tensors(result, error):
    with pytest.raises(error, match="returns"):
        lm.export(lambda x: result, X, file_name="model")


@pytest.mark.parametrize("way", ["named", "listed", "placeholder", "set_inputs", "only set_inputs"])
def test_each_way_to_ask_for_an_open_batch(way, given_to_writer):
    net, placeholder = Perceptron(), lm.Tensor(shape=[None, 12], dtype=lm.float32)
    if "set_inputs" in way:
        net.set_inputs(placeholder)
        net = copy.deepcopy(net)
    inputs = {"placeholder": [placeholder], "only set_inputs": []}.get(way, [X])
    axes = {"named": {"features": {0: "batch"}, "output0": [0]}, "listed": {"features": [0]}}
    model = given_to_writer(net, *inputs, dynamic_axes=axes.get(way))
    assert ports_of(model)[0].shape == ("batch", 12)
    x = normal(7, 12)
    function = function_of_types(model, [TensorType(x.shape, x.dtype)])
    assert_close(interpreter.run(function, [x])[0], net.expected(x))


def test_open_lengths_that_differ_are_not_joined(given_to_writer):
    def function(a, b):
        return a @ b.T

    model = given_to_writer(function, X, X[:2], dynamic_axes={"a": 0, "b": 0})
    assert [port.shape for port in ports_of(model)] == [("batch", 12), ("b_batch", 12)]
    with pytest.raises(ShapeError, match="'n' is 3 in one place, and 2"):
        given_to_writer(function, X, X[:2], dynamic_axes={"a": {0: "n"}, "b": {0: "n"}})


def test_unnamed_lengths_are_one_only_if_the_model_needs_that(given_to_writer):
    rows = lm.Tensor(shape=[None, 12], dtype=lm.float32)
    model = given_to_writer(lambda a, b, c: a.mean(0) + b * c, rows, rows, rows)
    assert [port.shape[0] for port in ports_of(model)] == ["a_batch", "batch", "batch"]


def test_a_placeholder_is_traced_at_a_length_that_the_model_takes():
    image = lm.Tensor(shape=[None, 1, None, None], dtype=lm.float32)
    model = lm.load(lm.export(nn.MaxPool2d(4, 4), image, file_name="model.onnx"))
    x = normal(3, 1, 8, 12)
    assert_close(model(x), x.reshape(3, 1, 2, 4, 3, 4).max((3, 5)))


def test_a_placeholder_cannot_be_computed_with():
    with pytest.raises(ShapeError, match="holds no numbers"):
        lm.Tensor(shape=[None, 3], dtype=lm.float32) + 1


def test_a_model_keeps_the_functions_that_it_used_last(given_to_writer):
    model = given_to_writer(np.negative, X, input_names=["x"], dynamic_axes={"x": 0})

    def function(rows):
        return function_of_types(model, [TensorType((rows, 12), X.dtype)])

    kept, dropped = function(1), function(2)
    for rows in range(3, MOST_FUNCTIONS + 3):
        assert function(rows) is function(rows)
        assert function(1) is kept
    assert function(2) is not dropped
