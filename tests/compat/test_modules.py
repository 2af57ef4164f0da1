"""MindSpore's module paths, and the names in them."""

import importlib
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest
from compat.popular_names import POPULAR

import lamina as lm
from lamina.compat import as_mindspore
from lamina.compat.paths import NAMESPACE_OF_PATH

COUNTS = Path(__file__).parents[1] / "fixtures/mindspore/api_usage_counts.tsv"
HOMES = {
    "communication": ["communication.management"],
    "dataset": ["dataset", "dataset.vision", "dataset.transforms"],
    "init": ["common.initializer"],
    "ms": ["", "log", "parallel._utils", "train.callback"],
}
# MindRecord, TFRecord, and the services of a vendor's cloud and tools.
LEFT_OUT = {"MindDataset", "TFRecordDataset", "FileWriter", "Schema", "Profiler", "DatasetCache"}


def is_present(group, name):
    for home in HOMES.get(group, [group]):
        try:
            found = resolve_name(f"mindspore.{home}".rstrip(".") + f":{name}")
        except AttributeError:
            continue
        if not hasattr(found, "explanation"):
            return True
    return False


def test_every_popular_name_is_there(ms):
    names = [(group, name) for group in POPULAR for name in POPULAR[group].split()]
    assert {name for group, name in names if not is_present(group, name)} <= LEFT_OUT


@pytest.mark.skipif(not COUNTS.exists(), reason="the table of counts is absent")
def test_every_name_that_ten_files_use_is_there(ms):
    rows = [line.split() for line in COUNTS.read_text().splitlines()[1:]]
    names = [name.split(".", 1) for name, files in rows if int(files) >= 10]
    assert len(names) > 350
    assert {name for group, name in names if not is_present(group, name)} <= LEFT_OUT


def test_every_path_imports_and_gives_all_its_names(ms):
    for path in NAMESPACE_OF_PATH:
        scope = {}
        exec(f"from {path} import *", scope)
        assert scope.keys() >= set(sys.modules[path].__all__)


def test_every_form_of_import_gives_one_object(ms):
    import mindspore.nn.optim.momentum
    import mindspore.ops.op_info_register
    from mindspore.common import initializer as module
    from mindspore.common.initializer import initializer
    from mindspore.ops import operations

    assert mindspore.nn.optim.momentum.Momentum is ms.nn.Momentum is lm.nn.Momentum
    assert module.initializer is initializer is lm.nn.initializer.initializer
    assert operations.Add is ms.ops.operations.math_ops.Add
    importlib.import_module("mindspore.common.tensor")
    assert ms.common.tensor([1.0]).shape == (1,)


def test_nothing_is_left_in_lamina():
    before = dict(vars(lm.Tensor)), dict(vars(lm.nn.Conv2d))
    with as_mindspore():
        import mindspore.nn

        mindspore.nn.Dense = None
        assert mindspore.ops.Concat
    assert (dict(vars(lm.Tensor)), dict(vars(lm.nn.Conv2d))) == before
    assert lm.nn.Dense is not None
    assert not hasattr(lm.ops, "Concat")
    assert not any(path.startswith("mindspore") for path in sys.modules)


def test_a_misspelt_name_gets_the_nearest(ms):
    with pytest.raises(AttributeError, match=r"(?s)not have mindspore.ops.Concatt.*are Concat"):
        _ = ms.ops.Concatt
    with pytest.raises(ImportError, match=r"(?s)not have mindspore.nn.Conv2D.*are Conv2d"):
        from mindspore.nn import Conv2D  # noqa: F401
    with pytest.raises(ModuleNotFoundError):
        import mindspore.nonsense  # noqa: F401


def test_a_real_name_that_we_lack_fails_only_when_used(ms):
    from mindspore import load_distributed_checkpoint
    from mindspore.mindrecord import FileWriter
    from mindspore.profiler.profiling import Profiler

    class Writer(FileWriter):
        pass

    for absent in (Writer, ms.dataset.MindDataset):
        with pytest.raises(NotImplementedError, match=r"MindRecord .* not supported"):
            absent("file")
    for absent in (Profiler, load_distributed_checkpoint):
        with pytest.raises(NotImplementedError, match=f"does not have .*{absent.__name__}"):
            absent()
    assert not hasattr(ms, "merge_sliced_parameter")
