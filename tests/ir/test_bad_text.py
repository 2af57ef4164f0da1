"""A damaged or wrongly edited file gets a message that names its line."""

import contextlib
import itertools
import random
import re
import runpy
import warnings

import numpy as np
import pytest
from ir.test_reading import RELEASED, named_program

import lamina as lm
from lamina.errors import FileError, LaminaError
from lamina.formats import mlir

TEXT = """\
module attributes {lamina.version = 1} {
  func.func @main(%0: tensor<4x2xf32>) -> tensor<4xf32> {
    %1 = func.call @subnet0_cpu(%0) : (tensor<4x2xf32>) -> tensor<4xf32>
    func.return %1 : tensor<4xf32>
  }
  func.func @subnet0_cpu(%0: tensor<4x2xf32>) -> tensor<4xf32> {
    %1 = "lamina.exp"(%0) : (tensor<4x2xf32>) -> tensor<4x2xf32>
    %2 = "lamina.reduce_sum"(%1) {axes = [1], keepdims = false} : (tensor<4x2xf32>) -> tensor<4xf32>
    func.return %2 : tensor<4xf32>
  }
}
"""


def refusal(folder, text):
    (folder / "bad.mlir").write_text(text)
    with pytest.raises(FileError) as caught:
        lm.load(folder / "bad.mlir")
    assert "bad.mlir" in caught.value.problem
    return f"{caught.value.problem}\n{caught.value.fix}"


def constant(value, type):
    op = f'%9 = "lamina.constant"() {{value = {value} : {type}}} : () -> {type}'
    return "    func.return %2", f"{op}\n    func.return %2"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("call @subnet0", "call @subnet1", r"line 3.*@main, @subnet0_cpu.*nearest.* @subnet0_cpu"),
        ('"lamina.', '"lamina.x', r"xexp, at line 7 \(nearest: lamina.exp.*xreduce_sum, at line 8"),
        ("version = 1", "version = 2", "version 2.*upgrade"),
        ("version = 1", 'stage = "late"', "lamina.stage must be one of"),
        ("axes = [1], ", "", r"line 8.*lacks axes = \[an integer, \.\.\.\]"),
        ("axes = [1]", "axes = [1], mode = 3", "line 8.*takes no mode"),
        ("axes = [1]", "axes = [1.0]", "line 8.*needs axes"),
        ("axes = [1]", "axes = [2]", r"line 8.*cannot use axes \(2,\)"),
        ("axes = [1]", "axes = [0]", r"line 8.*gives \['float32 \(2,\)'\].*declares"),
        ("keepdims = false", 'keepdims = "no"', "line 8.*keepdims = true or false"),
        ('exp"(%0) : (tensor<4x2xf32>)', 'exp"() : ()', "line 7.*operands"),
        ('"lamina.exp"(%0)', "math.exp %0", "generic form.*math.exp, at line 7"),
        ("lamina.exp", "lamina.add", "line 7.*operands"),
        ('exp"(%0)', 'exp"(%1)', "line 7.*not defined before"),
        ('exp"(%0)', 'exp"(%7)', "line 7.*%7"),
        (
            '"lamina.exp"(%0) : (tensor<4x2',
            '"lamina.exp"(%0) : (tensor<4x3',
            "line 7, column 23.*%0 has two types",
        ),
        ("4x2xf32", "?x2xf32", "line 2.*fixed shape"),
        ("f32", "f80", "line 2.*known dtype"),
        ("4x2xf32", "4x99999999999xf32", "line 2.*limit of 64 GiB"),
        ("call @subnet0_cpu", "call @main", "line 3.*recursion"),
        ("@subnet0_cpu", "@main", "line 6.*defined twice"),
        ("@main", "@start", "needs one function @main, but has @start, @subnet0_cpu"),
        ("    func.return %2 : tensor<4xf32>\n", "", "line 8.*must end with func.return"),
        ("[1]", "[" * 5000 + "]" * 5000, "line 8.*more than 100 deep"),
        ('lamina.exp"', "lamina.exp" + "x" * 5000, "line 7.*string"),
        (*constant("dense<1.0>", "tensor<9999999999xf32>"), "line 9.*stand for more than"),
        (*constant("dense<300>", "tensor<ui8>"), "line 9.*not elements of"),
        (*constant("dense<[1, 2]>", "tensor<3xi8>"), "line 9.*do not fill"),
    ],
    ids=lambda value: value[:24],
)
def test_an_edit(old, new, message, tmp_path):
    assert re.search(message, refusal(tmp_path, TEXT.replace(old, new)), re.DOTALL)


def test_truncated_text(tmp_path):
    assert "is empty" in refusal(tmp_path, "")
    for length in range(len("module attributes {"), len(TEXT) - 1, 7):
        assert "truncated" in refusal(tmp_path, TEXT[:length])


def test_aliases_that_multiply(tmp_path):
    aliases = "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60))
    text = f"#a0 = 1\n{aliases}{TEXT.replace('[1]', '#a60')}"
    assert "stand for more than" in refusal(tmp_path, text)
    assert "too deeply" in refusal(tmp_path, f"#a = loc(#b)\n#b = loc(#a)\n{TEXT}")


@pytest.mark.parametrize("order", [list, reversed])
def test_calls_that_nest_too_deeply_or_multiply(order, tmp_path):
    def chain(length):
        lines = [
            f"func.func @f{n}() {{\n call @f{n + 1}() : () -> ()\n return }}" for n in range(length)
        ]
        lines.append(f"func.func @f{length}() {{ return }}")
        return "\n".join(order(lines)).replace("@f0", "@main")

    doubled = re.sub(r" call .*\n", r"\g<0>\g<0>", chain(60))
    assert "more than 10,000,000 ops" in refusal(tmp_path, doubled)
    assert "more than 64 deep" in refusal(tmp_path, chain(500))
    (tmp_path / "deep.mlir").write_text(chain(63))
    assert lm.jit(lm.load(tmp_path / "deep.mlir"))() == ()


def test_faults_of_the_weights(tmp_path):
    mlir.write(named_program(), tmp_path / "good.mlir", "graph")
    text, (weights,) = (tmp_path / "good.mlir").read_text(), tmp_path.glob("*.safetensors")
    renamed = text.replace('value = "', 'value = "x')
    assert re.search(f"line 3.*is missing from {weights.name}", refusal(tmp_path, renamed))
    assert "must be float32 (8, 8)" in refusal(tmp_path, text.replace("9x9", "8x8"))
    assert "no weight file" in refusal(tmp_path, text.replace("lamina.weights", "other"))
    (tmp_path / "inner").mkdir()
    for name in (f"../{weights.name}", weights.as_posix()):
        assert "not in its folder" in refusal(tmp_path / "inner", text.replace(weights.name, name))
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(FileError, match=f"{weights.name} is damaged"):
        lm.load(tmp_path / "good.mlir")
    weights.unlink()
    with pytest.raises(FileError, match=f"{weights.name} is missing"):
        lm.load(tmp_path / "good.mlir")


@pytest.mark.parametrize("name", ["00-graph", "04-planned"])
def test_changed_bytes_give_a_result_or_a_message(name, tmp_path):
    original, chance = (RELEASED / f"{name}.mlir").read_bytes(), random.Random(0)
    refused = 0
    for _ in range(60):
        at = chance.randrange(len(original))
        new = chance.choice([b"", b"-", b"0", b"7", b'"', b"}", bytes([chance.randrange(256)])])
        (tmp_path / "changed.mlir").write_bytes(original[:at] + new + original[at + 1 :])
        refused += 1
        with contextlib.suppress(LaminaError):
            model = lm.load(tmp_path / "changed.mlir")
            model(np.ones((201, 32), np.float32), np.ones((32, 32), np.float32))
            refused -= 1
    assert 30 < refused < 60


def test_all_ops_in_another_dialects_syntax_are_listed(tmp_path):
    text = TEXT.replace('"lamina.exp"(%0)', "math.exp %0").replace(
        '"lamina.reduce_sum"', "tosa.sum"
    )
    listed = re.findall(r"(\S+), at line (\d+)", refusal(tmp_path, text))
    assert listed == [("math.exp", "7"), ("tosa.sum", "8")]
    assert "lamina.exp, at line 7" in refusal(tmp_path, TEXT.replace('"lamina.exp"', "lamina.exp"))


def test_no_line_is_shown_of_a_file_that_the_text_names(tmp_path):
    notes, x = tmp_path / "notes.txt", np.ones(3, np.float32)
    script = tmp_path / "script.py"
    script.write_text(
        "import warnings\n"
        "def pick(x, at):\n"
        "    if at > 0:\n"
        "        warnings.warn('far')\n"
        "    if at > 9:\n"
        "        raise ValueError('too far')\n"
        "    return x[at] * 2\n"
    )
    notes.write_text("private\n" * 9)
    pick = runpy.run_path(str(script))["pick"]
    text = str(lm.compile(pick, x, np.array(0)).stages["graph"])
    (tmp_path / "model.mlir").write_text(text.replace(script.name, notes.name))
    model = lm.load(tmp_path / "model.mlir")
    for call, at in itertools.product([model, lm.jit(lambda *each: model(*each))], [5, 10]):
        with pytest.warns(UserWarning, match="far") as warned, pytest.raises(LaminaError) as caught:
            call(x, np.array(at))
        shown = [
            warnings.formatwarning(w.message, w.category, w.filename, w.lineno) for w in warned
        ]
        assert all(
            notes.name in each and "private" not in each for each in [*shown, str(caught.value)]
        )
