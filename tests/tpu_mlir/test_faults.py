"""A wrong slice or address is reported, with its line and its tensor."""

import re

import numpy as np
import pytest

import lamina as lm
from lamina.errors import VerificationError

INT8 = "resnet_int8/final.mlir"
STORE = "h_idx = [0, 20, 40, 60], h_slice = [20, 20, 20, 20], w_idx = [0], w_slice = [72], id = 12"
FAULTS = {
    "short halo": (
        INT8,
        ("h_idx = [0, 74, 154, 234]", "h_idx = [0, 75, 154, 234]"),
        r"line 18: slice 1 of 'load_\w+' along h holds \[75, 164\), but tpu.Conv2D 'r1_Relu' at "
        r"line 21 needs \[74, 163\)",
    ),
    "long halo": (
        INT8,
        ("[0, 74, 154, 234], h_slice = [83, 89,", "[0, 70, 154, 234], h_slice = [83, 93,"),
        r"holds \[70, 163\), but .* needs \[74, 163\)",
    ),
    "gap": (INT8, (STORE, STORE.replace("40, 60", "41, 60")), r"'y_Conv_f32' along h leave a gap"),
    "overlap": (INT8, (STORE, STORE.replace("40, 60", "39, 60")), r"slice 2 stores \[39, 40\)"),
    "outside": (INT8, (STORE, STORE.replace("40, 60", "40, 61")), "not within its 80 elements"),
    "count": (INT8, ("hsecs = 4", "hsecs = 3"), "4 starts .* hsecs = 3"),
    "weight slice": (INT8, ("w_slice = [128]", "w_slice = [127]"), r"needs \[0, 128\)"),
    "along n": (
        "more/batch/INT8.final.mlir",
        ("n_idx = [0, 2, 4]", "n_idx = [0, 1, 4]", 1),
        "along n",
    ),
    "along c": (
        "more/rows/INT8.final.mlir",
        ("c_idx = [0, 5056,", "c_idx = [0, 5057,", 1),
        "along c",
    ),
    "along d": ("more/volume/F32.final.mlir", ("d_idx = [0, ", "d_idx = [1, ", 1), "along d"),
    "along w": ("more/wide/F32.final.mlir", ("w_idx = [0, ", "w_idx = [1, ", 1), "along w"),
    "result on its operand": (
        INT8,
        ("4296368128", "4296089600"),
        r"'y_Conv_f32' at \[4296089600, 4296181760\) overlaps 'x\w+' .* read by tpu.Group",
    ),
    "residual overwritten": (
        "attention/final.mlir",
        ("x64xf32, 4295102464", "x64xf32, 4295094272"),
        "overlaps .* live: it is read by tpu.Add 'y_Add'",
    ),
    "weights overlap": (INT8, ("4294971392", "4294967808"), "overlaps"),
    "outside the module": (INT8, ("4296368128", "4396368128"), "leaves the module's neuron memory"),
    "misaligned": (INT8, ("4296368128", "4296368129"), "not aligned"),
    "call disagrees": (
        "topk_cpu/final.mlir",
        ("%arg0: tensor<4x8xf32, 4379934720", "%arg0: tensor<4x8xf32, 4379922432"),
        (
            "(tensor<4x8xf32, 4379934720 : i64>, tensor<8x6",
            "(tensor<4x8xf32, 4379922432 : i64>, tensor<8x6",
        ),
        "'vals_TopK' is at the address 4379934720, but func.call passes it on",
    ),
    "local overlap": (
        INT8,
        ("out_addr = 212992, out_size = 24512", "out_addr = 64, out_size = 24512"),
        "local bytes .* overlaps 'r1_Relu' of line 21",
    ),
    "local overflow": (INT8, ("out_addr = 246016", "out_addr = 262016"), "overflows a lane"),
    "schedule": (INT8, ("-2, 5, 4, -3, 6", "-2, 6, 4, -3, 5"), "is scheduled before"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_reported(edited, name):
    file, *replacements, message = FAULTS[name]
    with pytest.raises(VerificationError, match=message) as caught:
        lm.load(edited(file, *replacements))
    assert re.search(r"\.mlir at line \d+", str(caught.value))


def test_every_moved_row_is_reported(edited):
    path = edited("resnet/final.mlir")
    text = path.read_text()
    starts = list(re.finditer(r"h_idx = \[0, (\d+)\]", text))
    assert len(starts) > 5
    for match in starts:
        path.write_text(f"{text[: match.start(1)]}{int(match[1]) - 1}{text[match.end(1) :]}")
        with pytest.raises(VerificationError, match="along h"):
            lm.load(path)


def test_a_free_address_is_no_fault(edited):
    path = edited(INT8, ("4296368128", "4294983680"))
    y = lm.load(path)(**np.load(path.parent / "input.npz"))
    np.testing.assert_array_equal(y.asnumpy(), np.load(path.parent / "ref_tpu.npz")["y_Conv_f32"])


IN_PLACE = """
!whole = tensor<1x4xf32, 64 : i64>
module attributes {{module.state = "TPU_ADDRESSED"}} {{
  func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32, {cut} : i64> {{
    %0 = "top.Input"(%x) : (tensor<1x2xf32>) -> tensor<1x2xf32, 64 : i64> loc("x")
    %1 = "tpu.Relu"(%0) : (tensor<1x2xf32, 64 : i64>) -> tensor<1x2xf32, {part} : i64> loc("relu")
    %2 = "tpu.Concat"(%0, %1) {{axis = 1}}
        : (tensor<1x2xf32, 64 : i64>, tensor<1x2xf32, {part} : i64>) -> !whole loc("joined")
    %3 = "tpu.Slice"(%2) {{offset = [0, 1], steps = [1, 1], ends = [1, 3]}}
        : (!whole) -> tensor<1x2xf32, {cut} : i64> loc("cut")
    return %3 : tensor<1x2xf32, {cut} : i64>
  }}
}}
"""


def test_concat_and_slice_in_place(tmp_path):
    path = tmp_path / "final.mlir"
    path.write_text(IN_PLACE.format(part=72, cut=68))
    assert lm.load(path)(np.float32([[3, -4]])).asnumpy().tolist() == [[-4, 3]]
    for addresses, name in (({"part": 76, "cut": 68}, "joined"), ({"part": 72, "cut": 64}, "cut")):
        path.write_text(IN_PLACE.format(**addresses))
        with pytest.raises(VerificationError, match=f"'{name}' at .* overlaps"):
            lm.load(path)
