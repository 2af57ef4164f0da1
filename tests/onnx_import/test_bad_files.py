"""Files that are damaged, unsupported or past a limit get a FileError that names the cause."""

import os
import random
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx_import.making import model_of, normal, saved
from onnx_import.node_cases import function_of, interpreted

import lamina as lm
from lamina.errors import FileError, LaminaError

ADD = "g (float[3] x) => (float[3] y) { y = Add(x, w) }"
FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]> %s (x) => (y) { %s }'


def refused(path, cause):
    with pytest.raises(FileError, match=cause) as caught:
        lm.load(path)
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04 a zip file", "not an ONNX model"),
        (b"version https://git-lfs\n", "not an ONNX model"),
        (onnx.numpy_helper.from_array(normal(3)).SerializeToString(), "not an ONNX model"),
    ],
)
def test_other_contents(tmp_path, contents, cause):
    (tmp_path / "model.onnx").write_bytes(contents)
    refused(tmp_path / "model.onnx", cause)


def test_paths_that_are_no_files(tmp_path):
    refused(tmp_path / "missing.onnx", "cannot be read")
    os.mkfifo(tmp_path / "pipe.onnx")
    refused(tmp_path / "pipe.onnx", "not a regular file")


def test_newer_versions(tmp_path):
    refused(saved(tmp_path, model_of(ADD, opset=99, w=normal(3))), "opset 99")
    model = model_of(ADD, w=normal(3))
    model.ir_version = 99
    refused(saved(tmp_path, model), "IR version 99")


def test_all_that_is_unsupported_is_listed_at_once(tmp_path):
    text = """g (float[3] x, bool flag, string[1] words) => (float[3] y) {
        [noise] a = RandomNormalLike(x)
        [mine] b = local.Mystery(a)
        [smooth] c = Gelu<approximate="cubic">(b)
        [small] d = Cast<to=17>(c)
        [loss] e = SoftmaxCrossEntropyLoss<reduction="median">(d, d)
        y = If(flag) <
            then_branch = t () => (float[3] p) { [inner] p = Bernoulli(e) },
            else_branch = f () => (float[3] q) { q = Neg(e) }
        >
    }"""
    message = refused(saved(tmp_path, text), "does not support")
    for line in [
        "RandomNormalLike: node 'noise'",
        "local.Mystery: node 'mine'",
        "approximate='cubic': node 'smooth'",
        "float8_e4m3fn is not supported: node 'small'",
        "reduction='median': node 'loss'",
        "Bernoulli: node 'inner'",
        "strings are not supported: input 'words'",
    ]:
        assert line in message


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add(x, ghost)", r"node 'y' \(Add\) uses 'ghost', which nothing defines"),
        ("a = Neg(x)", "outputs uses 'y'"),
        ("a = Add(x, y) y = Neg(a)", "cycle"),
        ("y = Neg(x) y = Abs(x)", "defines 'y' a second time"),
        ("y = Add(x)", "has 1 inputs"),
        ("y = Concat(x, x)", "lacks its attribute 'axis'"),
        ("y = Neg<twice=1>(x)", "attribute 'twice'"),
        ('y = Softmax<axis="last">(x)', "must be of type INT"),
        ("y = ReduceSum<keepdims=2>(x)", "keepdims=2"),
    ],
)
def test_malformed_graphs(tmp_path, nodes, cause):
    refused(saved(tmp_path, f"g (float[3] x) => (float[3] y) {{ {nodes} }}"), cause)


def test_functions_that_expand_too_far(tmp_path):
    main = "g (float[3] x) => (float[3] y) { y = local.F0(x) }"
    refused(saved(tmp_path, main + FUNCTION % ("F0", "y = local.F0(x)")), "calls itself")
    doubling = [(f"F{at}", f"a = local.F{at + 1}(x) y = local.F{at + 1}(a)") for at in range(30)]
    functions = "".join(FUNCTION % each for each in [*doubling, ("F30", "y = Neg(x)")])
    refused(saved(tmp_path, main + functions), "more than 200,000 nodes")


@pytest.mark.parametrize(
    ("dims", "cause"), [([4], "is damaged"), ([-1], "declares the shape"), ([2**40], "declares")]
)
def test_a_declared_size_that_the_file_lacks(tmp_path, dims, cause):
    model = model_of(ADD, w=normal(3))
    model.graph.initializer[0].dims[:] = dims
    refused(saved(tmp_path, model), f"tensor 'w' .*{cause}")


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../outside"}, "leaves the model's folder"),
        ({"location": "{tmp}/outside"}, "leaves the model's folder"),
        ({"location": "link"}, "leaves the model's folder"),
        ({"location": "up/outside"}, "leaves the model's folder"),
        ({"location": "absent"}, "missing"),
        ({"location": "a\0b"}, "tensor 'w'"),
        ({"location": "weights", "offset": "4"}, "which has 12"),
        ({"location": "weights", "offset": "-4"}, "which has 12"),
        ({"location": "weights", "length": str(2**50)}, "needs 12 bytes"),
        ({"location": "weights", "offset": "start"}, "is damaged"),
    ],
)
def test_bad_external_data(tmp_path, entries, cause):
    folder = tmp_path / "model"
    folder.mkdir()
    for file in (tmp_path / "outside", folder / "weights"):
        file.write_bytes(normal(3).tobytes())
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "up").symlink_to(tmp_path)
    model = model_of(ADD)
    weight = model.graph.initializer.add(name="w", dims=[3], data_type=1, data_location=1)
    for key, value in entries.items():
        weight.external_data.add(key=key, value=value.format(tmp=tmp_path))
    refused(saved(folder, model), cause)


_GROWING = """y = Loop(%s, true, x) <
    body = b (int64 i, bool c, float[A] v) => (bool d, float[B] w) { d = Identity(c) w = %s }
>"""


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Expand(x, vast)", "passes the limit"),
        ("y = Tile(x, vast)", "passes the limit"),
        ('y = Pad<mode="wrap">(x, pads)', "passes the limit"),
        ("a = Range(zero, big, one) b = Add(a, a) c = ReduceMax(b) y = Expand(x, c)", "computing"),
        (_GROWING % ('""', "Neg(v)"), "no way to end"),
        (_GROWING % ("hundred", "Concat<axis=0>(v, v)"), "passes the limit"),
        (_GROWING % ("big", "Concat<axis=0>(v, x)"), "over 10,000"),
    ],
)
def test_work_past_a_limit_is_refused_at_the_call(tmp_path, nodes, cause):
    numbers = {"vast": [2**40], "pads": [0, 2**40], "zero": 0, "one": 1, "big": 2**24 + 2**20}
    text = f"g (float[1] x) => (float[N] y) {{ {nodes} }}"
    model = lm.load(saved(tmp_path, model_of(text, true=True, hundred=100, **numbers)))
    with pytest.raises(FileError, match=rf"model.onnx cannot be run on x float32 \(1,\).*{cause}"):
        model(normal(1))


_VARIED = """g (float[N, 2, 6, 6] x) => (float[N, 5] y) {
    a = Conv<pads=[1, 1, 1, 1], strides=[1, 1]>(x, kernel)
    b = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(a)
    c = Resize<mode="linear">(b, , scales)
    d = Reshape(c, flat)
    e = RMSNormalization(d, gain)
    f = Loop(trips, true, e) <
        body = l (int64 i, bool go, float[N, 36] v) => (bool on, float[N, 36] w) {
            on = Identity(go)
            w = local.Squash(v)
        }
    >
    y = Gather<axis=1>(f, picks)
}"""


def test_truncations_and_changed_bytes_never_crash(tmp_path):
    weights = {"kernel": normal(1, 2, 3, 3), "scales": np.float32([1, 1, 2, 2]), "flat": [0, -1]}
    weights |= {"gain": normal(1), "trips": 2, "true": True, "picks": [3, 1, 4, 1, 5]}
    text = _VARIED + FUNCTION % ("Squash", "y = Softmax<axis=1>(x)")
    path, x = saved(tmp_path, model_of(text, opset=23, **weights)), normal(1, 2, 6, 6)
    whole, generator = path.read_bytes(), random.Random(0)
    assert interpreted(lm.load(path), x)[0].shape == (1, 5)
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        refused(path, None)
    for _ in range(500):
        changed = bytearray(whole)
        changed[generator.randrange(len(whole))] = generator.randrange(256)
        path.write_bytes(changed)
        with suppress(LaminaError):
            function_of(lm.load(path), x)
