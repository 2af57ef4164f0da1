"""Real MindSpore loads our checkpoints, and we load its."""

import json

import numpy as np
import pytest
from checkpoint.samples import APPENDED, ARRAYS, DTYPES, GRID, assert_same

import lamina as lm
from lamina.formats.checkpoint import ckpt

LONG = np.arange(3000, dtype=np.float32).reshape(3, 1000)
# MindSpore sums up a safetensors file through the buffer protocol, which bfloat16 does not have.
SUMMABLE = {name: array for name, array in ARRAYS.items() if name != "bfloat16"}
SCRIPT = f"""
import json
import numpy as np
import mindspore as ms
from mindspore.train import serialization

def plain(value):
    if isinstance(value, str):
        return value
    numbers = value.astype(ms.float32).asnumpy().tolist()
    return [str(value.dtype).lower(), list(value.shape), numbers]

found = {{}}
for name, format in [("all", "ckpt"), ("split", "ckpt"), ("summed", "safetensors")]:
    loaded = ms.load_checkpoint(f"our_{{name}}.{{format}}", crc_check=True, format=format)
    found[name] = {{key: plain(value) for key, value in loaded.items()}}
json.dump(found, open("found.json", "w"))

grid = np.array({GRID.tolist()})
items = [
    dict(name=name, data=ms.Tensor(grid.astype(name)))
    for name in {DTYPES} if name != "bfloat16"
]
ms.save_checkpoint(items, "their", append_dict=dict(step=70), crc_check=True, format="safetensors")
items.append(dict(name="bfloat16", data=ms.Tensor(grid.astype("float32"), ms.bfloat16)))
ms.save_checkpoint(items, "their.ckpt", crc_check=True)
serialization.SLICE_SIZE = 4
long = ms.Tensor(np.arange(3000, dtype=np.float32).reshape(3, 1000))
ms.save_checkpoint([dict(name="long", data=long)], "their_split.ckpt")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, run_mindspore):
    folder = tmp_path_factory.mktemp("checkpoints")
    appended = APPENDED | {"blank": ""}
    lm.save_checkpoint(ARRAYS, folder / "our_all", append_dict=appended, crc_check=True)
    lm.save_checkpoint(SUMMABLE, folder / "our_summed.safetensors", crc_check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ckpt, "PIECE_BYTES", 4096)
        lm.save_checkpoint({"long": LONG}, folder / "our_split", crc_check=True)
    run_mindspore(SCRIPT, folder)
    return folder


def plain(arrays):
    return {
        name: [str(array.dtype), list(array.shape), array.astype(np.float32).tolist()]
        for name, array in arrays.items()
    }


def test_mindspore_loads_ours(folder):
    found = json.loads((folder / "found.json").read_text())
    assert found["all"] == plain(ARRAYS) | {
        "epoch": ["int64", [], 3],
        "rate": ["float32", [], 0.125],
        "flag": ["bool", [], 1],
        "note": "héllo",
        "blank": "",
    }
    assert found["split"] == plain({"long": LONG})
    assert found["summed"] == plain(SUMMABLE)


def test_we_load_mindspores(folder):
    arrays = {name: ARRAYS[name] for name in DTYPES}
    assert_same(lm.load_checkpoint(folder / "their.ckpt"), arrays)
    del arrays["bfloat16"]
    assert_same(lm.load_checkpoint(folder / "their.safetensors"), arrays | {"step": np.array(70)})
    assert (folder / "their_split.ckpt").read_bytes().count(b"long") == 3
    assert_same(lm.load_checkpoint(folder / "their_split.ckpt"), {"long": LONG})
