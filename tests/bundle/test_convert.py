"""`lamina convert`, from every format to every other."""

from pathlib import Path

import numpy as onp
import onnx
import pytest
from bundle.models import Convolutional, Perceptron, assert_close, normal

import lamina as lm
from lamina.formats.exporting import FORMATS
from lamina.formats.model import ports_of

SUFFIXES = [format.suffix for format in FORMATS.values()]


@pytest.mark.parametrize("source", SUFFIXES)
@pytest.mark.parametrize("kind", [Perceptron, Convolutional])
def test_names_and_numbers_survive(lamina, kind, source):
    net, x = kind(), normal(*kind.shape)
    lm.export(net, x, file_name=f"first{source}", input_names=["rows"], output_names=["scores"])
    for suffix in SUFFIXES:
        assert lamina("convert", f"first{source}", f"second{suffix}").status == 0
        model = lm.load(f"second{suffix}")
        assert (model.input_names, model.output_names) == (("rows",), ("scores",))
        assert_close(model(rows=x), net.expected(x))


@pytest.fixture
def open_model(lamina):
    lm.export(Perceptron(), normal(3, 12), file_name="open.onnx", dynamic_axes={"features": 0})
    onp.savez("in.npz", features=normal(5, 12))


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_an_open_batch_is_kept_or_needs_a_sample(lamina, open_model, format):
    output = f"second{format.suffix}"
    done = lamina("convert", "open.onnx", output)
    if format.keeps_open_lengths:
        x = normal(9, 12)
        assert_close(lm.load(output)(x), Perceptron().expected(x))
    else:
        assert (done.status, "--input" in done.err, Path(output).exists()) == (2, True, False)
    options = ["--fixed"] * format.keeps_open_lengths
    assert lamina("convert", "open.onnx", output, "--input", "in.npz", *options).status == 0
    assert ports_of(lm.load(output))[0].shape == (5, 12)


def test_bad_input_is_named(lamina, open_model):
    onp.savez("narrow.npz", features=normal(5, 11))
    lm.compile(lambda x: x + 1, normal(3)).dump("stages")
    for arguments, cause in [
        (["open.onnx", "second.pt"], "second.pt is not named like a model file"),
        (["absent.onnx", "second.lamina"], "absent.onnx cannot be read"),
        (["open.onnx", "second.lamina", "--input", "narrow.npz"], "must have shape"),
        (["stages/04-planned.mlir", "second.lamina"], "at the planned stage"),
    ]:
        done = lamina("convert", *arguments)
        assert (done.status, cause in done.err) == (2, True), done.err
    assert not list(Path().glob("second*"))


@pytest.mark.parametrize("suffix", ["lamina", "onnx", "mindir", "air"])
def test_an_output_that_is_listed_twice(suffix, tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17]>
        twice (float[2] x) => (float[2] y, float[2] y) { y = Neg(x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "twice.onnx")
    path = lm.export(lm.load(tmp_path / "twice.onnx"), file_name=tmp_path / f"out.{suffix}")
    assert [y.tolist() for y in lm.load(path)([1.0, 2.0])] == [[-1, -2], [-1, -2]]


def test_a_name_that_is_not_text_is_refused(tmp_path):
    with pytest.raises(lm.errors.ArgumentError, match="not valid Unicode"):
        lm.export(abs, lm.Tensor(1.0), file_name=tmp_path / "m.onnx", input_names=["a\udc80"])
