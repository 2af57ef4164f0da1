"""The .lamina file: what survives in it, and what is refused."""

import hashlib
import json
import random
import shutil
import struct
import sys
import zipfile
from pathlib import Path

import numpy as onp
import pytest
from bundle.models import Convolutional, Perceptron, assert_close, normal, run_script

import lamina as lm
import lamina.numpy as np
from lamina.errors import ArgumentError, DTypeError, FileError, ShapeError
from lamina.formats.model import fixed_function
from lamina.ir import dtypes
from lamina.ir.printer import to_mlir

FIXTURE = Path(__file__).parents[1] / "fixtures" / "bundle-v1"
X = normal(3, 12)


@pytest.fixture
def bundle():
    return lm.export(Perceptron(), X, file_name="model")


def repacked(path, changes, compression=zipfile.ZIP_STORED, with_checksums=True):
    """Rewrite members, each through a function of its bytes."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for name, change in changes.items():
        before, members[name] = members[name], change(members[name])
        if with_checksums and name != "manifest.json":
            old, new = (hashlib.sha256(x).hexdigest().encode() for x in (before, members[name]))
            members["manifest.json"] = members["manifest.json"].replace(old, new)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return path


def test_version_1_still_loads():
    model, sample = lm.load(FIXTURE / "model.lamina"), onp.load(FIXTURE / "sample.npz")
    assert (model.input_names, model.output_names) == (("x", "limit"), ("y", "steps"))
    y, steps = model(sample["x"], sample["limit"])
    assert_close(y, sample["y"])
    assert steps.item() == sample["steps"]


def test_a_new_process_needs_no_source_and_a_second_one_neither_parses_nor_compiles(tmp_path):
    net, x = Convolutional(), normal(*Convolutional.shape)
    lm.export(net, x, file_name="model")
    onp.save("x.npy", x)
    script = """
    import sys, numpy, lamina as lm
    numpy.save("y.npy", lm.load("model.lamina")(image=numpy.load("x.npy")))
    slow = "xdsl", "lamina.compiler.simplify", "lamina.targets.cpu.kernels"
    assert "lamina.nn" not in sys.modules
    print(sum(name in sys.modules for name in slow))
    """
    for imported in (3, 0):
        assert int(run_script(tmp_path, script, LAMINA_CACHE_DIR="cache")) == imported
        assert_close(onp.load("y.npy"), net.expected(x))


def test_it_can_be_compiled_verified_differentiated_and_written_again(bundle):
    net, model = Perceptron(), lm.load(bundle)
    doubled = lm.jit(lambda x: 2 * model(x))
    for x in (X, X + 1):
        assert_close(doubled(x), 2 * net.expected(x))
        assert_close(model(x), net.expected(x))
    assert lm.recompile_reasons(doubled) == []
    assert lm.verify(model, X)
    w1, b1, w2, _ = (each.asnumpy() for each in net.get_parameters())
    assert_close(lm.grad(lambda x: model(x).sum())(X), ((X @ w1.T + b1 > 0) * w2.sum(0)) @ w1)
    assert lm.export(model, file_name="again").read_bytes() == bundle.read_bytes()


def test_the_quick_way_of_calling_checks_its_inputs(bundle):
    model, expected = lm.load(bundle), Perceptron().expected(X)
    for x in (X, lm.Tensor(X), onp.asfortranarray(X), X.tolist()):
        assert_close(model(x), expected)
    for inputs, error in [([X[:2]], ShapeError), ([X.astype("int32")], DTypeError)]:
        with pytest.raises(error, match=r"input 'features' of model.lamina"):
            model(*inputs)
    for inputs in ([], [X, X]):
        with pytest.raises(ArgumentError, match="takes the inputs"):
            model(*inputs)


def test_every_dtype_survives_the_first_load_and_the_second():
    weights = [
        (abs(normal(size)) * 9).astype(dtype)
        for dtype in sorted(dtypes.ALL, key=str)
        for size in (0, 3, 70)
    ]
    tensors = [lm.Tensor(each) for each in weights]
    path = lm.export(lambda: tensors, file_name="model")
    for _ in range(2):
        for found, weight in zip(lm.load(path)(), weights, strict=True):
            onp.testing.assert_array_equal(found.asnumpy(), weight, strict=True)


def test_prints_checks_and_lines_survive_the_first_load_and_the_second(capsys):
    def function(x, at):
        print("largest", x.max())
        return np.sort(x)[at]

    x = onp.float32([3, 1, 2])
    path, texts = lm.export(function, x, onp.int32(0), file_name="model"), set()
    for _ in range(2):
        model = lm.load(path)
        texts.add(to_mlir(fixed_function(model))[0])
        assert model(x, 1).item() == 2
        assert capsys.readouterr().out.startswith("largest 3")
        with pytest.raises(IndexError, match=f"line {function.__code__.co_firstlineno + 2}"):
            model(x, 5)
    assert len(texts) == 1


def test_an_open_batch_is_refused():
    with pytest.raises(FileError, match=r"(?s)'features' is \('batch', 12\).*ONNX"):
        lm.export(Perceptron(), X, file_name="model", dynamic_axes={"features": 0})


def _with_version(version):
    return {"manifest.json": lambda x: json.dumps(json.loads(x) | {"version": version}).encode()}


def _with_header(header):
    text = json.dumps(header).encode()
    return {"weights.safetensors": lambda _: struct.pack("<Q", len(text)) + text + bytes(4)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (_with_version(2), "version 2, which is newer"),
        (_with_version("1"), "lacks its version"),
        ({"manifest.json": lambda _: b"[" * 60_000}, "damaged"),
        ({"manifest.json": lambda _: b"[]"}, "not a Lamina bundle"),
        ({"model.mlir": lambda x: x.replace(b"version = 1", b"version = 9")}, "version"),
        ({"model.mlir": lambda x: x.replace(b"lamina.matmul", b"lamina.other")}, "lamina.other"),
        ({"model.mlir": lambda x: b"\xff" + x}, "not UTF-8"),
        ({"weights.safetensors": lambda x: x[:-1]}, "cannot be read"),
        (_with_header({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}), "missing"),
        (
            _with_header({"w": {"dtype": "F32", "shape": [2**38], "data_offsets": [0, 2**40]}}),
            "cannot be read",
        ),
    ],
)
def test_bad_members_are_refused(bundle, changes, message):
    with pytest.raises(FileError, match=f"(?s)model.lamina.*{message}"):
        lm.load(repacked(bundle, changes))


def test_changed_weights_are_found_although_the_cache_knows_the_model(bundle):
    lm.load(bundle)(X)
    changes = {"weights.safetensors": lambda x: x[:-4] + bytes(4)}
    with pytest.raises(FileError, match=r"weights.safetensors does not have the checksum"):
        lm.load(repacked(bundle, changes, with_checksums=False))


def test_other_weights_give_other_results(bundle):
    net = Perceptron()
    lm.load(bundle)(X)
    net.hidden.weight[0, 0] += 5
    assert_close(lm.load(lm.export(net, X, file_name=bundle))(X), net.expected(X))


@pytest.mark.parametrize("name", ["manifest.json", "weights.safetensors"])
def test_nothing_large_is_unpacked(bundle, name):
    repacked(bundle, {name: lambda _: bytes(2**24)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(FileError, match=r"at most 65536 bytes|compressed"):
        lm.load(bundle)


def test_a_size_beyond_the_file_is_refused(bundle):
    contents = bytearray(bundle.read_bytes())
    struct.pack_into("<II", contents, contents.rindex(b"PK\x01\x02") + 20, 2**31, 2**31)
    bundle.write_bytes(contents)
    with pytest.raises(FileError, match="is said to have 2147483648 bytes"):
        lm.load(bundle)


def test_other_files_are_named_for_what_they_are(lamina):
    onp.savez("in.npz", features=X)
    shutil.copy("in.npz", "arrays.lamina")
    lm.export(np.exp, X, file_name="text.mlir").rename("text.lamina")
    Path("empty.lamina").touch()
    Path("folder.lamina").mkdir()
    causes = {"arrays": "no manifest", "text": "is MLIR", "empty": "is empty"}
    for name, cause in (causes | dict.fromkeys(["folder", "absent"], "cannot be read")).items():
        done = lamina("infer", f"{name}.lamina", "--input", "in.npz", "--output", "out.npz")
        assert (done.status, f"{name}.lamina" in done.err, cause in done.err) == (2, True, True)


def test_truncations_and_changed_bytes_give_a_refusal_or_the_same_model(bundle):
    whole, chance, expected = bundle.read_bytes(), random.Random(0), Perceptron().expected(X)
    for length in chance.sample(range(1, len(whole)), 150):
        bundle.write_bytes(whole[:length])
        with pytest.raises(FileError, match=r"model.lamina is damaged"):
            lm.load(bundle)
    # The archive's own records are at the two ends.
    refusals = 0
    for at in [*range(60), *range(-220, 0), *chance.sample(range(len(whole)), 150)]:
        changed = bytearray(whole)
        changed[at] ^= chance.randrange(1, 256)
        bundle.write_bytes(changed)
        try:
            assert_close(lm.load(bundle)(X), expected)
        except FileError as error:
            refusals += "model.lamina" in str(error)
    assert refusals > 250


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loading_takes_little_more_than_the_weights(tmp_path):
    weight = lm.Tensor(onp.ones((3072, 4096), "float32"))
    lm.export(lambda x: weight @ x, onp.ones(4096, "float32"), file_name="large")
    lm.export(np.exp, X, file_name="small")
    script = """
    import lamina as lm

    def status(key):
        return next(int(x.split()[1]) * 1024 for x in open("/proc/self/status") if key in x)

    lm.load("small.lamina")
    before = status("VmRSS")
    model = lm.load("large.lamina")
    print(status("VmHWM") - before)
    """
    assert int(run_script(tmp_path, script)) <= 1.25 * weight.size * 4
