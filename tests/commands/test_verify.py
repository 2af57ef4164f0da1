"""`lamina verify`, on Lamina's stage files and on TPU-MLIR's."""

import re
import shutil
from pathlib import Path

import numpy as onp
import pytest

import lamina as lm
import lamina.numpy as np

SAMPLES = Path(__file__).parent.parent / "fixtures" / "tpu-mlir"
STAGES = [f"{name}.mlir" for name in ("origin", "top", "tpu", "final")]
OWN = ["00-graph", "01-simplified", "02-subnets", "03-groups", "04-planned"]
X = onp.random.default_rng(0).normal(size=(40, 30)).astype("float32")


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, Path(path).read_text())
    assert count
    Path(path).write_text(text)


def test_one_model(lamina, onnx_model):
    x, _ = onnx_model()
    done = lamina("verify", "model.onnx", "--input", "in.npz")
    assert (done.status, done.out.splitlines()[-1]) == (0, "No stage departs.")
    assert lm.verify(lm.load("model.onnx"), x)
    assert lamina("verify", "model.onnx", "--input", "in.npz", "--tolerance", "0,0").status == 2


def stencil(x):
    y = np.sort(np.exp(x))
    return np.sort(y[:-2] + y[2:]) + y[1:-1]


@pytest.fixture
def dumped(lamina):
    lm.compile(stencil, X).dump(".")
    onp.savez("in.npz", x=X)
    return lambda *names: lamina("verify", *(f"{n}.mlir" for n in names), "--input", "in.npz")


def test_our_stage_files_agree(dumped):
    for names in (OWN, OWN[::-1], OWN[::4], OWN[4:], OWN[2:3]):
        done = dumped(*names)
        assert done.status == 0, done


def test_an_edited_stage_file_parts_at_its_tensor(dumped):
    edit("03-groups.mlir", "lamina.exp", "lamina.expm1")
    done = dumped(*OWN)
    assert done.status == 1
    assert "03-groups.mlir      DEPARTS  op exp, tensor 'exp_" in done.out
    assert f'test_verify.py", line {stencil.__code__.co_firstlineno + 1}\n' in done.out


def test_a_fault_in_the_last_file_is_named_by_the_op_of_the_first(dumped):
    edit("04-planned.mlir", "lamina.exp", "lamina.expm1")
    assert "04-planned.mlir     DEPARTS  op exp, tensor 'exp_" in dumped(*OWN).out


def test_one_late_stage_gets_the_interpreters_checks(dumped):
    text = Path("04-planned.mlir").read_text()
    Path("04-planned.mlir").write_text(re.sub(r"offset = \d+", "offset = 0", text))
    done = dumped("04-planned")
    assert (done.status, "DEPARTS" in done.out) == (1, True)


@pytest.fixture
def sample(lamina):
    def copy(name):
        shutil.copytree(SAMPLES / name, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
        return lambda *files: lamina("verify", *files, "--input", "input.npz")

    return copy


@pytest.mark.parametrize("name", ["attention", "resnet_f16", "resnet_int8", "topk"])
def test_tpu_mlirs_stages_agree(sample, name):
    done = sample(name)(*STAGES)
    assert done.status == 0, done


def test_a_tighter_tolerance_shows_the_lowering(sample):
    done = sample("resnet_f16")("top.mlir", "tpu.mlir", "--tolerance", "0.99,0.99999")
    assert (done.status, "tpu.mlir  DEPARTS" in done.out) == (1, True)


def test_a_corrupted_weight(sample):
    verify = sample("topk")
    (path,) = Path().glob("*addressed*.npz")
    weights = dict(onp.load(path))
    (matrix,) = [array for array in weights.values() if array.size == 48]
    matrix.flat[3] += 0.01
    onp.savez(path, **weights)
    done = verify(*STAGES)
    assert done.status == 1
    assert re.search("final.mlir +DEPARTS  op tpu.MatMul, tensor 'fc_Gemm'", done.out)


@pytest.mark.parametrize("files", [STAGES[2:], STAGES[3:]])
@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        ("resnet", r"h_idx = \[0, 22\]", "h_idx = [0, 23]"),
        ("mlp", r"<4x48xf32, \d+", "<4x48xf32, 4294967296"),
    ],
)
def test_a_corrupted_slice_or_address(sample, files, name, pattern, replacement):
    verify = sample(name)
    edit("final.mlir", pattern, replacement)
    done = verify(*files)
    assert (done.status, "final.mlir  DEPARTS" in done.out) == (1, True), done


def test_outputs_that_swap_their_names_or_are_lost(dumped):
    lm.compile(lambda x: np.exp(x), X).dump("one")
    lm.compile(lambda x: (np.exp(x), np.sin(x)), X).dump(".")
    edit("04-planned.mlir", '"output0", "output1"', '"output1", "output0"')
    done = dumped("03-groups", "04-planned")
    assert (done.status, "its outputs are ['output1', 'output0']" in done.out) == (1, True)
    assert "lacks them: 'output1'" in dumped("00-graph", "one/00-graph").out


def test_a_program_that_updates_a_parameter(dumped, lamina):
    total = lm.Parameter(X.copy(), name="total")

    def step(x):
        total[:] = total + x * 2
        return total * 10

    lm.compile(step, X).dump(".")
    onp.savez("in.npz", x=X, total=X)
    for names in (OWN, OWN[::4], OWN[:1] * 2):
        assert dumped(*names).status == 0, names
    for stage in OWN[::4]:
        lamina("infer", f"{stage}.mlir", "--input", "in.npz", "--output", "o.npz", "--all-tensors")
        with onp.load("o.npz") as found:
            onp.testing.assert_allclose(found["output0"], X * 30, rtol=1e-6)
            onp.testing.assert_array_equal(found["total"], X)
