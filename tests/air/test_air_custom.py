"""Custom operators: standard nodes where they reduce to those, else a node and its package."""

import configparser
import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from air.making import exported, interpreted, nodes, normal
from numpy.testing import assert_allclose, assert_array_equal
from sampling import sampled

import lamina as lm
from lamina.errors import FileError


@lm.custom_op(out=lambda x, y: x)
def add(x, y, out):
    for t in lm.tiles(x.shape[0], 16):
        out[t] = x[t] + y[t]


def halve(x, out):
    y = x[:]
    while y.max() > 1:
        y = y / 2
    out[:] = y


def named(name):
    def kernel(x, out):
        halve(x, out)

    kernel.__name__ = kernel.__qualname__ = name
    return lm.custom_op(out=lambda x: x)(kernel)


def halved(x):
    return x / 2 ** np.ceil(np.log2(x.max()))


def files(folder):
    return sorted(str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file())


def test_a_tiled_add_needs_nothing_installed(tmp_path):
    x, y = normal(100), normal(100, seed=1)
    path = exported(tmp_path, lambda x, y: add(x, y), x, y)
    assert "Add" in {op.type for op in nodes(path)}
    assert not [op for op in nodes(path) if op.type.startswith("Cus") or op.subgraph_name]
    assert files(tmp_path) == ["model.air"]
    assert_array_equal(lm.load(path)(x, y), x + y)


def test_a_kernel_with_a_loop_gets_a_node_and_a_package(tmp_path):
    x, kernel = normal(3, 5) * 9, named("halve_all")
    path, package = exported(tmp_path, lambda x: kernel(x) + 1, x), tmp_path / "model_operators"
    (node,) = nodes(path, "CusHalveAll")
    assert (node.input, node.input_desc[0].name, node.output_desc[0].name) == (["x:0"], "x0", "y0")
    assert files(package) == [
        "impl/cus_halve_all.py",
        "ir/cus_halve_all.mlir",
        "op_info_cfg/cus_halve_all.ini",
        "op_proto/cus_halve_all.cc",
        "op_proto/cus_halve_all.h",
    ]
    prototype = (package / "op_proto/cus_halve_all.h").read_text()
    assert (
        "REG_OP(CusHalveAll)\n    .INPUT(x0, TensorType({DT_FLOAT}))\n    .OUTPUT(y0," in prototype
    )
    assert (
        "y0.SetShape(Shape(Lengths{3, 5}));" in (package / "op_proto/cus_halve_all.cc").read_text()
    )
    information = configparser.ConfigParser()
    information.read(package / "op_info_cfg/cus_halve_all.ini")
    assert information["CusHalveAll"]["input0.dtype"] == "float"
    assert information["CusHalveAll"]["opFile.value"] == "cus_halve_all"
    assert inspect.getsource(halve) in (package / "impl/cus_halve_all.py").read_text()
    assert_allclose(interpreted(package / "ir/cus_halve_all.mlir", x)[0], halved(x))
    shutil.rmtree(package)
    assert_allclose(lm.load(path)(x), halved(x) + 1)


def test_each_shape_is_an_operator_of_its_own(tmp_path):
    kernel, x, y = named("Add"), normal(4) * 9, normal(6) * 9
    path = exported(tmp_path, lambda x, y: (kernel(x), kernel(y), kernel(x * 3)), x, y)
    assert [op.type for op in nodes(path) if "Add" in op.type] == ["CusAdd", "CusAddV2", "CusAdd"]
    for found, given in zip(interpreted(path, x, y), (x, y, x * 3), strict=True):
        assert_allclose(found, halved(given))


def test_a_name_stays_text(tmp_path):
    kernel, x = named('../a")\n[b] {{ 7 }} */'), normal(4) * 9
    path = exported(tmp_path, lambda x: kernel(x), x)
    assert nodes(path, "CusAB7")
    assert {Path(each).stem for each in files(tmp_path)} == {"model", "cus_a_b7"}
    assert_allclose(interpreted(path, x)[0], halved(x))


def test_a_custom_node_has_fixed_shapes(tmp_path):
    kernel = named("halve")
    with pytest.raises(FileError, match="the custom operator 'halve' has fixed shapes"):
        exported(tmp_path, lambda x: kernel(x), normal(4), dynamic_axes={"x": [0]})
    assert not files(tmp_path)


TIK_PROGRAM = """
import numpy as np
from mindspore import Tensor, export, nn
from mindspore.ops import DataType, PrimitiveWithInfer, TBERegOp
from mindspore.ops import op_info_register, prim_attr_register
from tbe import tik

info = TBERegOp("CusSum").kernel_name("sum_kernel").input(0, "a", False, "required", "all")
info = info.input(1, "b", False, "required", "all").output(0, "c", False, "required", "all")

@op_info_register(info.dtype_format(*[DataType.F32_Default] * 3).get_op_info())
def sum_kernel(a, b, c, kernel_name="sum_kernel"):
    t = tik.Tik()
    outer = [t.Tensor("float32", a["shape"], name=f"g{n}", scope=tik.scope_gm) for n in "abc"]
    inner = [t.Tensor("float32", a["shape"], name=f"u{n}", scope=tik.scope_ubuf) for n in "abc"]
    t.h_data_move(inner[0], outer[0])
    t.h_data_move(inner[1], outer[1])
    %s
    t.h_data_move(outer[2], inner[2])
    t.BuildCCE(kernel_name=kernel_name, inputs=outer[:2], outputs=outer[2:])
    return t

class CusSum(PrimitiveWithInfer):
    @prim_attr_register
    def __init__(self):
        self.init_prim_io_names(inputs=["a", "b"], outputs=["c"])

    def infer_shape(self, a, b):
        return a

    def infer_dtype(self, a, b):
        return a

class Net(nn.Cell):
    def construct(self, a, b):
        return CusSum()(a, b)

ones = Tensor(np.ones(128, np.float32))
export(Net(), ones, ones, file_name="model", file_format="AIR")
"""
ONCE = "t.h_add(inner[2], inner[0], inner[1])"
REPEATEDLY = f"""{ONCE}
    with t.for_range(0, 500):
        t.h_add(inner[2], inner[2], inner[1])"""


@pytest.mark.parametrize(
    ("body", "times"),
    sampled([pytest.param(REPEATEDLY, 501, id="loop"), pytest.param(ONCE, 1, id="once")], 2),
)
def test_tik(tmp_path, body, times):
    (tmp_path / "program.py").write_text(TIK_PROGRAM % body)
    subprocess.run([sys.executable, "-m", "lamina", "run", "program.py"], cwd=tmp_path, check=True)
    path, package = tmp_path / "model.air", tmp_path / "model_operators"
    assert [op.type for op in nodes(path)][2:-1] == ["Add" if times == 1 else "CusSum"]
    x, y = normal(128), normal(128, seed=1)
    assert_allclose(interpreted(path, x, y)[0], x + times * y, rtol=1e-3)
    assert package.exists() == (times > 1)
    if package.exists():
        assert (package / "impl/cus_sum.py").read_text() == TIK_PROGRAM % body
        assert "opInterface.value=sum_kernel\n" in (package / "op_info_cfg/cus_sum.ini").read_text()
