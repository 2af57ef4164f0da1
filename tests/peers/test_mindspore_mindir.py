"""MindIR files in both directions, against real MindSpore."""

from pathlib import Path

import numpy as np
import pytest
from mindir.making import check_recorded
from mindir.written_cases import NETWORKS, SAMPLED, is_held, primitive_case, write_network
from stage_checks import assert_close

import lamina as lm
from lamina.errors import FileError
from lamina.formats.mindir.writing import encoding
from lamina.ir import dtypes

HELPERS = Path(__file__).parents[1] / "mindir"


def _script(name, *arguments):
    arguments = [str(HELPERS / name), *map(str, arguments)]
    return (
        f"import runpy, sys; sys.argv = {arguments}; runpy.run_path(sys.argv[0], None, '__main__')"
    )


def _check_in_mindspore(run_mindspore, folder, cases):
    for name, (inputs, _) in cases.items():
        np.savez(folder / f"{name}.npz", *inputs)
    assert run_mindspore(_script("run_files.py"), folder) == ""
    for name, (_, expected) in cases.items():
        for found, wanted in zip(
            np.load(folder / f"{name}.out.npz").values(), expected, strict=True
        ):
            is_widened = wanted.dtype == dtypes.BFLOAT16
            assert_close(found.astype(wanted.dtype) if is_widened else found, wanted, name)


def test_what_mindspore_exports_gives_its_results(run_mindspore, tmp_path):
    cases = HELPERS / "mindspore_cases.txt"
    assert run_mindspore(_script("export_cases.py", cases), tmp_path) == ""
    paths = sorted(tmp_path.glob("*.mindir"))
    assert len(paths) == sum(line[0] != "#" for line in cases.read_text().splitlines())
    for path in paths:
        check_recorded(path)


def test_mindspore_runs_our_networks(run_mindspore, tmp_path, monkeypatch):
    cases = {name: write_network(name, tmp_path / f"{name}.mindir") for name in NETWORKS}
    monkeypatch.setattr(encoding, "LARGEST_INLINE", 100)
    cases["external"] = write_network("mlp", tmp_path / "external.mindir")
    _check_in_mindspore(run_mindspore, tmp_path, cases)


@pytest.mark.parametrize("dtype", [dtypes.FLOAT32, dtypes.INT32, dtypes.BOOL], ids=str)
def test_mindspore_runs_every_primitive(dtype, run_mindspore, tmp_path):
    cases = {}
    for primitive in [each for each in SAMPLED if is_held(each, dtype)]:
        function, inputs, expected = primitive_case(primitive, dtype)
        lm.export(function, *inputs, file_name=tmp_path / f"{primitive.name}.mindir")
        cases[primitive.name] = inputs, expected
    _check_in_mindspore(run_mindspore, tmp_path, cases)


def test_special_files_of_mindspores(run_mindspore, tmp_path):
    script = """
        import mindspore as ms
        import numpy as np
        from mindspore import nn, ops
        from mindspore.train import serialization

        def double(x):
            return 2 * x

        class Doubled(nn.Cell):
            def __init__(self):
                super().__init__()
                self.op = ops.Custom(double, lambda x: x, lambda x: x, "pyfunc")

            def construct(self, x):
                return self.op(x)

        x, net = ms.Tensor(np.float32([[1, 2, 3]])), nn.Dense(3, 2)
        ms.export(Doubled(), x, file_name="custom", file_format="MINDIR")
        for mode in ("AES-GCM", "AES-CBC"):
            cipher = {"enc_key": b"k" * 16, "enc_mode": mode}
            ms.export(net, x, file_name=mode, file_format="MINDIR", **cipher)
        serialization.TOTAL_SAVE = 0
        ms.export(net, x, file_name="split", file_format="MINDIR")
        np.savez("split_graph.npz", x_x=x.asnumpy(), y0=net(x).asnumpy())
    """
    run_mindspore(script, tmp_path)
    assert (tmp_path / "split_variables/data_0").exists()
    check_recorded(tmp_path / "split_graph.mindir")
    for name, message in [("custom", "pyfunc"), ("AES-GCM", "encrypted"), ("AES-CBC", "encrypted")]:
        with pytest.raises(FileError, match=message):
            lm.load(tmp_path / f"{name}.mindir")
