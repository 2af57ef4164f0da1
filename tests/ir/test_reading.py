"""Each stage reads back to the same text, and runs from its file alone."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from compiler.random_programs import random_program
from ir.varied_programs import awkward_constants, every_sample, varied_programs
from stage_checks import assert_close, cramped_target

import lamina as lm
from lamina import primitives
from lamina.compiler.pipeline import run_passes
from lamina.formats import mlir
from lamina.formats.model import stage_of
from lamina.ir import Function, Region, TensorType, dtypes, parsing
from lamina.ir.interpreter import run
from lamina.ir.printer import to_mlir
from lamina.source import Location

RELEASED = Path(__file__).parent.parent / "fixtures" / "mlir-v1"


def read_back(function, stage="graph"):
    text, weights = to_mlir(function, stage)
    read, found = mlir.from_text(text, weights, Path("stage.mlir"))
    assert found == stage and to_mlir(read, stage)[0] == text
    return read


def test_every_stage_runs_from_its_file(tmp_path):
    programs = [*varied_programs(), *map(random_program, range(3))]
    for graph, arguments in programs:
        for name, stage in run_passes(graph, cramped_target()).items():
            read_back(stage, name)
            mlir.write(stage, tmp_path / "stage.mlir", name)
            found = lm.load(tmp_path / "stage.mlir")(*map(np.array, arguments))
            expected = run(stage, [*map(np.array, arguments)])
            for each, wanted in zip(
                found if len(expected) != 1 else [found], expected, strict=True
            ):
                assert_close(each, wanted, name)


def test_the_attributes_of_every_primitive():
    function = every_sample()
    for before, after in zip(function.body.ops, read_back(function).body.ops, strict=True):
        np.testing.assert_equal(dict(after.attrs), dict(before.attrs))


def test_constants_keep_their_bits(tmp_path):
    function = awkward_constants()
    mlir.write(function, tmp_path / "constants.mlir", "graph")
    for found, op in zip(lm.load(tmp_path / "constants.mlir")(), function.body.ops, strict=True):
        wanted = op.attrs["value"]
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        assert found.asnumpy().tobytes() == wanted.tobytes()


def named_program(scale=1):
    body, place = Region(), Location('模型 "1".py', 7)
    x = body.add_argument(TensorType((9, 9), dtypes.FLOAT32))
    weight = np.eye(9, dtype=np.float32) * scale
    w = body.append(primitives.constant, [], {"value": weight}).result
    y = body.append(primitives.matmul, [x, w], {}, place).result
    body.results += body.append(primitives.slogdet, [y], {}, place).results
    x.name, w.name, y.name, body.results[1].name = "x", "fc/权重:0", "y\n", "log"
    return Function("f", body, input_names=("x",), output_names=("sign", "log"))


def test_names_and_source_lines():
    function = read_back(named_program())
    values = [*function.body.arguments, *(x for op in function.body.ops for x in op.results)]
    assert [value.name for value in values] == ["x", "fc/权重:0", "y\n", None, "log"]
    assert (function.input_names, function.output_names) == (("x",), ("sign", "log"))
    assert function.body.ops[1].location == Location('模型 "1".py', 7)
    assert list(to_mlir(function)[1]) == ["fc/权重:0"]


def test_equal_weights_are_written_once_and_others_are_left_alone(tmp_path):
    for name in ("graph", "simplified", "subnets"):
        mlir.write(named_program(), tmp_path / f"{name}.mlir", name)
    (weights,) = tmp_path.glob("*.safetensors")
    mlir.write(named_program(2), tmp_path / "graph.mlir", "graph")
    x = np.eye(9, dtype=np.float32)
    assert lm.load(tmp_path / "graph.mlir")(x=x)[1].item() == pytest.approx(9 * np.log(2))
    assert lm.load(tmp_path / "subnets.mlir")(x=x)[1].item() == 0
    weights.write_bytes(b"damaged")
    mlir.write(named_program(), tmp_path / "simplified.mlir", "simplified")
    assert lm.load(tmp_path / "subnets.mlir")(x=x)[1].item() == 0


@pytest.mark.parametrize("path", sorted(RELEASED.glob("0*.mlir")), ids=lambda path: path.stem)
@pytest.mark.parametrize("saved_on_windows", [False, True])
def test_released_files_run(path, saved_on_windows, tmp_path):
    copy = Path(shutil.copy(path, tmp_path))
    if saved_on_windows:
        copy.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) / 5 for shape in [(201, 32), (32, 32)])
    y = np.tanh(np.tanh(np.tanh(x @ w) @ w) @ w)
    model, updated = lm.load(copy), w.copy()
    in_order = np.take_along_axis(y, model(x, updated).asnumpy(), axis=1)
    np.testing.assert_allclose(in_order, np.sort(y), atol=1e-5)
    assert stage_of(model) == path.stem[3:].replace("simplified", "graph")


NESTED = """
!v = tensor<2xf32>
module @outer {
  func.func @main(%x: !v) -> !v {
    %0 = func.call @inner::@f(%x) : (!v) -> !v loc(#later)
    %1 = call @g(%0) : (!v) -> !v
    return %1 : !v
  }
  module @inner {
    func.func @f(%x: !v) -> !v {
      %0 = call @g(%x) : (!v) -> !v
      return %0 : !v
    }
    func.func private @g(%x: !v) -> !v {
      %0 = "lamina.constant"() {value = dense<3> : !v} : () -> !v
      %1 = "lamina.add"(%x, %0) : (!v, !v) -> !v
      return %1 : !v
    }
  }
  func.func @g(%x: !v) -> !v {
    %0 = "lamina.multiply"(%x, %x) : (!v, !v) -> !v
    return %0 : !v
  }
}
#later = loc("sum"("model.py":3:0))
"""


@pytest.mark.parametrize("wrapping", ["{}", "module {{ {} }}"])
def test_nested_modules_and_functions_that_are_defined_later(wrapping, tmp_path):
    _, alias, *module, location = NESTED.splitlines()
    text = "\n".join([alias, wrapping.format("\n".join(module)), location])
    (tmp_path / "nested.mlir").write_text(text)
    found = lm.load(tmp_path / "nested.mlir")(np.float32([1, 2]))
    np.testing.assert_array_equal(found, [16, 25])


def test_another_dialects_ops_keep_their_line_names_and_attributes():
    text = """module {
      %0:2 = "a.b"() {mode = #a<mode FAST>, pads = array<i32: 1, -1>, on = true, k = [1.5, unit]}
        : () -> (none, tensor<2x!quant.uniform<i8:f32, 0.5>, 64 : i64>) loc(#both)
    }
    #first = loc("x")
    #both = loc(fused[#first, "y"])"""
    (op,) = parsing.parse_module(text, Path("a.mlir")).ops
    assert (parsing.name_of(op), parsing.line_of(op)) == ("a.b", 2)
    assert parsing.location_names(op) == ["x", "y"]
    expected = {"mode": "FAST", "pads": (1, -1), "on": True, "k": (1.5, None)}
    assert parsing.attributes_of(op) == expected
