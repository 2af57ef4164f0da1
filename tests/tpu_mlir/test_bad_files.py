"""A file that cannot be run gets a message."""

import random
import re
import zipfile

import numpy as np
import pytest

import lamina as lm
from lamina.errors import FileError, VerificationError

WEIGHTS = "mlp_top_f32_all_weight.npz"
REFUSALS = {
    "missing function": (
        "topk_cpu/final.mlir",
        ("call @subfunc_1", "call @subfunc1"),
        r"line \d+: the call needs @subfunc1, .* @main, @subfunc_0, @subfunc_1, @subfunc_2\n"
        r"(.|\n)*did you mean @subfunc_1\?",
    ),
    "recursion": ("mlp/final.mlir", ("call @subfunc_0", "call @main"), "calls itself"),
    "no main": ("mlp/top.mlir", ("@main", "@other"), "one function @main"),
    "unknown ops": (
        "mlp/top.mlir",
        ("top.Softmax", "top.Hardmax"),
        ("top.MatMul", "top.Product"),
        r"top.Product at line \d+, \d+(.|\n)*top.Hardmax at line \d+",
    ),
    "unknown attribute": ("resnet/top.mlir", ("group = 1 : i64", "inserts = [1, 1]"), "inserts"),
    "unknown mode": ("dwconcat/tpu.mlir", ("active_mode SIGMOID", "active_mode WAVE"), "'WAVE'"),
    "attribute of the wrong kind": (
        "resnet/top.mlir",
        ("strides = [1, 1]", 'strides = "one"'),
        "needs a list for strides",
    ),
    "wrong result": ("resnet/top.mlir", ("strides = [2, 2]", "strides = [3, 2]"), "declares the"),
    "wrong packing": (
        "resnet_int8/final.mlir",
        ("use_3ic_optimize = 49", "use_3ic_optimize = 0"),
        "packed weight has 256 bytes",
    ),
    "other chip": ("resnet/final.mlir", ('"bm1684x"', '"cv183x"'), "chip cv183x cannot be run"),
    "element type": ("resnet_int8/tpu.mlir", ("<u8:f32", "<u4:f32"), "cannot be run"),
    "huge shape": ("mlp/top.mlir", ("x32xf32", "x99999999999xf32"), r"2\*\*31 elements"),
    "no weight file": ("mlp/top.mlir", (WEIGHTS, "absent.npz"), "absent.npz, which is missing"),
    "weights above": ("mlp/top.mlir", (WEIGHTS, f"../mlp/{WEIGHTS}"), "outside its folder"),
    "weights at the root": ("mlp/top.mlir", (WEIGHTS, f"/{WEIGHTS}"), "outside its folder"),
    "other weights": ("mlp/top.mlir", (WEIGHTS, "input.npz"), "input.npz lacks the weights"),
    "no archive": ("mlp/top.mlir", (WEIGHTS, "tpu.mlir"), "is damaged"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusal(edited, name):
    file, *replacements, message = REFUSALS[name]
    with pytest.raises(FileError, match=message):
        lm.load(edited(file, *replacements))


@pytest.mark.parametrize(
    "change",
    [lambda w: w.ravel()[1:], lambda w: w.astype(object), lambda w: w.astype(np.int32)],
    ids=["size", "pickle", "dtype"],
)
def test_mismatched_weight(edited, change):
    path = edited("mlp/top.mlir")
    weights = {key: change(array) for key, array in np.load(path.parent / WEIGHTS).items()}
    np.savez(path.parent / WEIGHTS, **weights)
    with pytest.raises(FileError, match=r"line \d+: the weight '\w+' must be float32"):
        lm.load(path)


def test_a_header_is_checked_before_its_data_is_read(edited):
    path = edited("mlp/top.mlir")
    names = list(np.load(path.parent / WEIGHTS))
    header = {"descr": "<f4", "fortran_order": False, "shape": (2**50,)}
    with zipfile.ZipFile(path.parent / WEIGHTS, "w") as archive:
        for name in names:
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(FileError, match=str(2**50)):
        lm.load(path)


@pytest.mark.parametrize(("depth", "calls", "message"), [(40, 1, "32 deep"), (25, 2, "2,000,000")])
def test_calls_are_limited(tmp_path, depth, calls, message):
    def function(name, callee):
        call = f"call @f{callee}(%x) : (tensor<1xf32>) -> tensor<1xf32>"
        body = "".join(f"%{at} = {call}\n" for at in range(calls if callee <= depth else 0))
        head = f"func.func @{name}(%x: tensor<1xf32>) -> tensor<1xf32>"
        return f"{head} {{\n{body}return %x : tensor<1xf32>\n}}\n"

    functions = [function("main", 0), *(function(f"f{at}", at + 1) for at in range(depth + 1))]
    path = tmp_path / "deep.mlir"
    path.write_text(f'module attributes {{module.state = "TOP_F32"}} {{\n{"".join(functions)}}}')
    with pytest.raises(FileError, match=message):
        lm.load(path)


@pytest.mark.parametrize("file", ["roialign/final.mlir", "more/move/origin.mlir"])
def test_no_changed_number_crashes_the_reader(edited, file):
    path = edited(file)
    text, choose = path.read_text(), random.Random(0).choice
    numbers = list(re.finditer(r"(?<=[ \[])-?\d+(?=[,\]]| :)", text))
    refused = 0
    for match in (choose(numbers) for _ in range(6)):
        number = choose(["0", "-3", "7", str(2**40)])
        path.write_text(text[: match.start()] + number + text[match.end() :])
        try:
            lm.load(path)
        except (FileError, VerificationError):
            refused += 1
    assert refused


def test_an_address_that_is_changed_at_one_use_only(edited):
    path = edited("mlp/final.mlir")
    lines = path.read_text().split("\n")
    at = next(at for at, line in enumerate(lines) if '"tpu.Softmax"' in line)
    lines[at] = re.sub(r"xf32, \d+", "xf32, 4096", lines[at], count=1)
    path.write_text("\n".join(lines))
    message = rf"line {at + 1},.* tensor '\w+' .* two addresses: \d+ at line \d+, 4096 here"
    with pytest.raises(FileError, match=message):
        lm.load(path)
