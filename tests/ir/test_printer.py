"""The MLIR text. `tests/peers/test_mlir_opt.py` has upstream MLIR read it."""

from pathlib import Path

import numpy as np
from ir.sample_program import sample_program

from lamina import primitives
from lamina.ir import Function, Region, TensorType, dtypes
from lamina.ir.printer import to_mlir
from lamina.source import Location


def constants(*arrays):
    body = Region()
    body.results = [body.append(primitives.constant, [], {"value": x}).result for x in arrays]
    return to_mlir(Function("f", body))


def test_a_small_function():
    body = Region()
    x = body.add_argument(TensorType((2, 3), dtypes.BFLOAT16))
    attrs = {"axes": (1,), "keepdims": False}
    body.results += body.append(primitives.reduce_sum, [x], attrs, Location('é "a".py', 4)).results
    assert to_mlir(Function("f", body))[0].splitlines() == [
        "module attributes {lamina.version = 1} {",
        "  func.func @main(%0: tensor<2x3xbf16>) -> (tensor<2xbf16>) {",
        '    %1 = "lamina.reduce_sum"(%0) {axes = [1], keepdims = false}'
        ' : (tensor<2x3xbf16>) -> (tensor<2xbf16>) loc("\\C3\\A9 \\22a\\22.py":4:0)',
        "    func.return %1 : tensor<2xbf16>",
        "  }",
        "}",
    ]


def test_small_constants_are_exact():
    text, weights = constants(np.array([0.1, -0.0, np.inf], np.float32), np.array([[True]]))
    assert "dense<[1.0e-01, -0.0e+00, 0x7F800000]> : tensor<3xf32>" in text
    assert "dense<[[true]]> : tensor<1x1xi1>" in text
    assert not weights


def test_large_constants_are_named_once():
    large = np.arange(100.0)
    text, weights = constants(large, large)
    (name,) = weights
    assert text.count(f'value = "{name}"') == 2 and weights[name] is large


def test_the_text_is_still_format_version_1():
    """A change here needs a new version number, and a reader for the old samples."""
    sample = Path(__file__).parent.parent / "fixtures" / "mlir-v1" / "00-graph.mlir"
    assert to_mlir(sample_program())[0] == sample.read_text("utf-8")
