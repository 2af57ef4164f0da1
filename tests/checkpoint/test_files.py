"""Saving and loading whole files."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from checkpoint.samples import APPENDED, ARRAYS, FIXTURES, assert_same, network

import lamina as lm
from lamina.errors import ArgumentError, DTypeError, FileError
from lamina.formats.checkpoint import ckpt

SAMPLES = FIXTURES / "mindspore"
FORMATS = ["ckpt", "safetensors"]
APPENDED_ARRAYS = {"epoch": np.array(3), "rate": np.float32(0.125), "flag": np.array(True)}


@pytest.mark.parametrize("name", ["mlp.ckpt", "mlp_crc.ckpt", "mlp.safetensors", "lenet_bn.ckpt"])
def test_mindspores_files_load(name):
    expected = np.load(SAMPLES / f"{name.split('.')[0].removesuffix('_crc')}_params.npz")
    loaded = lm.load_checkpoint(SAMPLES / name)
    assert_same(loaded, dict(expected))
    assert all(type(value) is lm.Parameter and value.name == key for key, value in loaded.items())


def test_mindspores_dtypes_and_appended_values_load():
    loaded = lm.load_checkpoint(SAMPLES / "dtypes.ckpt")
    for name, array in np.load(SAMPLES / "dtypes_params.npz").items():
        assert loaded[name].tolist() == array.tolist()
        assert loaded[name].dtype in (array.dtype, lm.bfloat16)
    loaded = lm.load_checkpoint(SAMPLES / "mlp_append.ckpt")
    assert [loaded[name].tolist() for name in ("epoch", "lr", "flag", "t")] == [3, 0.125, 1, [1, 2]]
    assert loaded["note"] == "hello"


@pytest.mark.parametrize("name", ["mlp", "mlp_crc", "mlp_append", "dtypes", "lenet_bn"])
def test_we_write_mindspores_very_bytes(name, tmp_path):
    sample = SAMPLES / f"{name}.ckpt"
    lm.save_checkpoint(lm.load_checkpoint(sample), tmp_path / name, crc_check="crc" in name)
    assert (tmp_path / sample.name).read_bytes() == sample.read_bytes()


@pytest.mark.parametrize("format", FORMATS)
def test_version_1_files_and_new_ones_load(format, tmp_path):
    lm.save_checkpoint(
        ARRAYS, tmp_path / "new", append_dict=APPENDED, crc_check=True, format=format
    )
    for path in (tmp_path / f"new.{format}", FIXTURES / f"checkpoint-v1/sample.{format}"):
        loaded = lm.load_checkpoint(path, crc_check=True)
        assert loaded.pop("note") == "héllo"
        assert_same(loaded, ARRAYS | APPENDED_ARRAYS)
    (tmp_path / "plain").touch()
    assert (tmp_path / f"new.{format}").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("format", FORMATS)
def test_awkward_arrays_survive(format, tmp_path, monkeypatch):
    monkeypatch.setattr(ckpt, "PIECE_BYTES", 64)
    grid = np.arange(60.0).reshape(6, 10)
    arrays = {
        "strided": grid.T[::-2],
        "empty": np.zeros(0, np.int8),
        "complex": (grid + 1j).astype(np.complex64),
        "special": np.array([np.nan, -0.0, np.inf], np.float32),
        "negative": np.array(-4),
        "like_a_checksum": np.frombuffer(b"crc_num" + bytes(10), np.uint8),
    }
    for crc_check in (False, True):
        path = tmp_path / f"a.{format}"
        lm.save_checkpoint({"swapped": grid.astype(">f8")} | arrays, path, crc_check=crc_check)
        assert_same(lm.load_checkpoint(path), arrays | {"swapped": grid})


def test_each_kind_of_save_obj(tmp_path):
    net = network(2)
    expected = {each.name: each.asnumpy() for each in net.get_parameters()}
    items = [{"name": name, "data": lm.Tensor(array)} for name, array in expected.items()]
    for save_obj in (net, net.trainable_params(), items, net.parameters_dict()):
        lm.save_checkpoint(save_obj, str(tmp_path / "deep/er/net.v2"))
        assert_same(lm.load_checkpoint(tmp_path / "deep/er/net.v2.ckpt"), expected)


@pytest.mark.parametrize("format", FORMATS)
def test_choosing_entries(format, tmp_path):
    path = tmp_path / f"net.{format}"
    lm.save_checkpoint(network(), path, choice_func=lambda name: name != "fc1.bias", crc_check=True)

    def names(**options):
        return sorted(lm.load_checkpoint(path, **options))

    assert names() == ["fc1.weight", "fc2.bias", "fc2.weight"]
    assert names(filter_prefix="fc2") == ["fc1.weight"]
    assert names(specify_prefix=["fc2"], filter_prefix=("fc2.b",)) == ["fc2.weight"]
    assert names(choice_func=lambda name: "bias" in name) == ["fc2.bias"]
    with pytest.raises(FileError, match="has no entry to load"):
        names(specify_prefix="conv")
    with pytest.raises(ArgumentError, match="non-empty strings"):
        names(filter_prefix="")


@pytest.mark.parametrize(
    ("save_obj", "options", "error", "message"),
    [
        (ARRAYS, {"enc_key": b"0" * 16}, ArgumentError, "encrypted checkpoints"),
        (ARRAYS, {"format": "npz"}, ArgumentError, "format must be"),
        (ARRAYS, {"append_dict": {"step": 1}}, ArgumentError, "both named 'step'"),
        ({}, {}, ArgumentError, "nothing to save"),
        ({"a": [1]}, {}, DTypeError, "'a' is list"),
        ({"a": 2**70}, {}, DTypeError, "at most 64 bits"),
        ({1: 2}, {}, DTypeError, "must be a string"),
        ([{"name": "a"}], {}, DTypeError, "item 0"),
        ("net", {}, DTypeError, "needs a Cell"),
        ({"a": np.array(1j)}, {"format": "safetensors"}, DTypeError, "cannot hold 'a'"),
    ],
)
def test_a_refused_save_writes_nothing(save_obj, options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        lm.save_checkpoint(save_obj, tmp_path / "a", **options)
    assert not os.listdir(tmp_path)


def test_a_key_is_refused_and_a_missing_checksum_reported():
    with pytest.raises(ArgumentError, match="encrypted checkpoints"):
        lm.load_checkpoint(SAMPLES / "mlp.ckpt", dec_key=b"0" * 16)
    with pytest.warns(UserWarning, match="has no checksum"):
        lm.load_checkpoint(SAMPLES / "mlp.ckpt", crc_check=True)


def has_written_elsewhere(path):
    try:
        return any(each != path and each.stat().st_size for each in path.parent.iterdir())
    except FileNotFoundError:
        return False


@pytest.mark.parametrize("format", FORMATS)
def test_a_kill_during_a_save_leaves_the_old_file(format, tmp_path):
    path = tmp_path / f"net.{format}"
    lm.save_checkpoint(ARRAYS, path)
    before = path.read_bytes()
    script = (
        "import sys, numpy, lamina; block = numpy.zeros(2**22, 'uint8');"
        "lamina.save_checkpoint({str(n): block for n in range(256)}, sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", script, path]) as saver:
        while saver.poll() is None and not has_written_elsewhere(path):
            time.sleep(0.001)
        saver.kill()
    assert saver.returncode == -9
    assert path.read_bytes() == before
    for leftover in tmp_path.iterdir():
        leftover.unlink()


PEAK_SCRIPT = """
import re, sys, lamina

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

lamina.load_checkpoint(sys.argv[1])
before = peak()
lamina.load_checkpoint(sys.argv[2])
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("format", "piece_bytes"), [("ckpt", 2**29), ("ckpt", 2**23), ("safetensors", 0)]
)
def test_loading_takes_little_more_than_twice_the_weights(
    format, piece_bytes, tmp_path, monkeypatch
):
    monkeypatch.setattr(ckpt, "PIECE_BYTES", piece_bytes)
    weights, path = np.ones(12 * 2**20, np.float32), tmp_path / f"large.{format}"
    lm.save_checkpoint({"weights": weights}, path, crc_check=True)
    command = [sys.executable, "-c", PEAK_SCRIPT, SAMPLES / f"mlp.{format}", path]
    assert 0.9 < int(subprocess.check_output(command)) / weights.nbytes < 2.5
    path.unlink()
