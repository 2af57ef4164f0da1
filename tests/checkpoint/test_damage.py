"""A bad file is refused with its name and the cause."""

import contextlib
import json
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
from checkpoint.samples import FIXTURES

import lamina as lm
from lamina.errors import FileError

MLP = (FIXTURES / "mindspore/mlp.ckpt").read_bytes()
SUMMED = (FIXTURES / "mindspore/mlp_crc.ckpt").read_bytes()
SAFE = (FIXTURES / "mindspore/mlp.safetensors").read_bytes()


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def entry(dims, type_name, content, name=b"w"):
    """`dims` are the bytes of each varint."""
    tensor = b"".join(b"\x08" + each for each in dims) + field(2, type_name) + field(3, content)
    return field(1, field(1, name) + field(2, tensor))


def safetensors(dtype, shape, content):
    header = json.dumps({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(content)]}})
    return len(header).to_bytes(8, "little") + header.encode() + content


HUGE = b"\x80" * 8 + b"\x40"
BAD_CKPTS = {
    "is empty": b"",
    "truncated; the entry at byte 0 needs": MLP[:50],
    "needs 4611686018427387904 more bytes": b"\n" + HUGE,
    "checksum is truncated": SUMMED[:-3],
    "CRC checksum is": SUMMED[:60] + bytes([SUMMED[60] ^ 1]) + SUMMED[61:],
    "no valid entry at byte 387": MLP + b"\0\0",
    "is a safetensors file": SAFE,
    "is a Python pickle": pickle.dumps({"w": 1}),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "damaged, encrypted or another kind": (FIXTURES / "mindspore/mlp.mindir").read_bytes(),
    "has 4 bytes, but float32 .2,. takes 8": entry([b"\2"], b"Float32", bytes(4)),
    "impossible shape .0, 46": entry([b"\0", HUGE, HUGE], b"Int8", b""),
    "impossible shape .-1": entry([b"\xff" * 9 + b"\1"], b"Int8", b""),
    "type 'Int4'": entry([], b"Int4", b"\0"),
    "type 'MapParameter'": field(1, field(1, b"w") + field(3, b"")),
    "other than 0 and 1": entry([], b"Bool", b"\2"),
    "not UTF-32": entry([b"\0"], b"str", b"abc"),
    "differ in type or shape": entry([b"\2"], b"Int8", b"\0") + entry([b"\2"], b"UInt8", b"\0"),
    "holds 'fc1.weight' twice": MLP + MLP,
}
BAD_SAFETENSORS = {
    "is empty": b"",
    "truncated or not safetensors": SAFE[:-1],
    "looks like a .ckpt": MLP,
    "type F8_E4M3": safetensors("F8_E4M3", [1], b"\0"),
    "is damaged": safetensors("F32", [0, 2**62, 2**62], b""),
}


@pytest.mark.parametrize(
    ("format", "cause"),
    [("ckpt", cause) for cause in BAD_CKPTS]
    + [("safetensors", cause) for cause in BAD_SAFETENSORS],
)
def test_the_cause_is_named(format, cause, tmp_path):
    path = tmp_path / f"bad.{format}"
    path.write_bytes((BAD_CKPTS if format == "ckpt" else BAD_SAFETENSORS)[cause])
    with pytest.raises(FileError, match=f"bad.{format} .*{cause}"):
        lm.load_checkpoint(path)


def test_a_zip_a_folder_and_a_missing_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "torch.ckpt", "w") as archive:
        archive.writestr("data.pkl", "")
    for name, cause in [("torch.ckpt", "zip archive"), ("", "directory"), ("no.ckpt", "No such")]:
        with pytest.raises(FileError, match=cause):
            lm.load_checkpoint(tmp_path / name)


def test_old_scalars_load_and_unsupported_entries_can_be_left_out(tmp_path):
    path = tmp_path / "old.ckpt"
    path.write_bytes(entry([b"\0"], b"Int8", b"\7") + entry([], b"Int4", b"\0", b"packed"))
    assert lm.load_checkpoint(path, filter_prefix="packed")["w"].tolist() == 7


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
def test_truncations_and_changed_bytes(format, tmp_path):
    """Each is refused, or gives only right numbers: these files have a checksum."""
    path, original = tmp_path / f"a.{format}", FIXTURES / f"checkpoint-v1/sample.{format}"
    content, right = original.read_bytes(), lm.load_checkpoint(original)
    random, variants = np.random.default_rng(0), []
    for position in random.integers(len(content), size=150):
        changed = bytearray(content)
        changed[position] ^= random.integers(1, 256)
        variants += [content[:position], changed]
    refused = len(variants)
    tracemalloc.start()
    try:
        for variant in variants:
            path.write_bytes(variant)
            with contextlib.suppress(FileError):
                for name, value in lm.load_checkpoint(path).items():
                    assert isinstance(value, str) or value.tolist() == right[name].tolist()
                refused -= 1
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
    assert refused > 0.9 * len(variants)
