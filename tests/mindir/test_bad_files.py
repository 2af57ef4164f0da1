"""Damaged and hostile files get a message."""

import random
import subprocess
import sys

import numpy as np
import pytest
from mindir.making import FIXTURES, interpreted, model_of, sample, saved
from sampling import sampled
from stage_checks import assert_close

import lamina as lm
from lamina.errors import FileError, LaminaError
from lamina.formats.mindir.messages import messages
from lamina.formats.model import function_of_types, ports_of
from lamina.formats.ports import example_types

SAMPLES = FIXTURES / "mindspore"
FUZZED = ["mindspore/lenet_bn", "mindspore/mixed_ops", "mindspore/ctrl_while", "mindir/lstm"]
FUZZED += ["mindir/written_by_lamina", "mindir/open_shapes", "mindir/loop_with_continue"]


def damaged_copies(data, seed, count):
    generator = random.Random(seed)
    for _ in range(count // 5):
        yield data[: generator.randrange(len(data))]
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(generator.choice([1, 1, 3])):
            changed[generator.randrange(len(data))] = generator.randrange(256)
        yield bytes(changed)


def builds(path):
    """Whether the IR can be made. It is not run: a changed loop may rightly never end."""
    try:
        model = lm.load(path)
        function_of_types(model, example_types(model, ports_of(model)))
    except LaminaError as error:
        assert path.name in str(error)
        return False
    return True


@pytest.mark.parametrize("name", sampled(FUZZED, 2))
def test_truncations_and_byte_changes(name, tmp_path):
    outcomes, path = set(), tmp_path / "m.mindir"
    for data in damaged_copies((FIXTURES / f"{name}.mindir").read_bytes(), name, 50):
        path.write_bytes(data)
        outcomes.add(builds(path))
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", sampled(FUZZED, 2))
def test_wild_numbers_in_settings(name, tmp_path):
    generator, outcomes = random.Random(name), set()
    for _ in range(20):
        model = with_a_wild_number((FIXTURES / f"{name}.mindir").read_bytes(), generator)
        outcomes.add(builds(saved(model, tmp_path)))
    assert True in outcomes


def with_a_wild_number(data, generator):
    model = messages()["Model"].FromString(data)
    nodes = [node for graph in (model.graph, *model.functions) for node in graph.node]
    owners = [*model.primitives, *(node for node in nodes if node.op_type == "Constant")]
    found = [x for owner in owners for each in owner.attribute for x in (each, *each.values)]
    attribute = generator.choice([each for each in found if each.type == 7])
    attribute.ints[:] = [generator.choice([0, -1, -7, 999, 60_000, 2**31, 2**62, -(2**63)])]
    return model


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xd8\x5e\x3a\x7f" + bytes(64), "an encrypted MindIR model"),
        (b"PK\3\4 an archive", "not a MindIR model"),
        ((SAMPLES / "mlp.ckpt").read_bytes(), "not a MindIR model"),
    ],
    ids=["empty", "encrypted", "archive", "checkpoint"],
)
def test_other_kinds_of_file(content, message, tmp_path):
    (tmp_path / "m.mindir").write_bytes(content)
    with pytest.raises(FileError, match=message):
        lm.load(tmp_path / "m.mindir")


def test_a_newer_version(tmp_path):
    with pytest.raises(FileError, match="mind_ir_version 4, and the newest"):
        lm.load(saved(model_of(("y", "Neg", "x"), version=4), tmp_path))


def test_a_declared_size_beyond_the_file(tmp_path):
    model = sample("mlp")
    model.graph.parameter[0].dims[0] = 2**30
    with pytest.raises(FileError, match=r"needs [\d,]+ bytes, but has"):
        lm.load(saved(model, tmp_path))


def test_a_vast_tensor(tmp_path):
    nodes = [("times", "Constant", "", {"value": (2**20, 2**20)}), ("y", "Tile", "x times")]
    with pytest.raises(FileError, match="passes the limit"):
        lm.load(saved(model_of(*nodes), tmp_path))(np.ones((2, 2), np.float32))


def test_tuples_that_multiply(tmp_path):
    nodes = [(f"t{at + 1}", "MakeTuple", f"t{at} " * 400) for at in range(30)]
    with pytest.raises(FileError, match="a tuple has over"):
        lm.load(saved(model_of(("t0", "Neg", "x"), *nodes), tmp_path))(np.ones((2, 2), np.float32))


def _with_external_weight(folder, location, extra=0):
    model = sample("mlp")
    tensor = model.graph.parameter[0]
    (folder / "model").mkdir()
    for each in (folder, folder / "model"):
        (each / "weights").write_bytes(bytes(64) + tensor.raw_data)
    (folder / "model/link").symlink_to(folder / "weights")
    place = tensor.external_data
    place.location, place.offset, place.length = location, 64, len(tensor.raw_data) + extra
    tensor.ClearField("raw_data")
    return saved(model, folder / "model")


def test_external_weights(tmp_path):
    recorded, model = (
        np.load(SAMPLES / "mlp_io.npz"),
        lm.load(_with_external_weight(tmp_path, "weights")),
    )
    assert_close(interpreted(model, [recorded["x0"]])[0], recorded["y0"])


@pytest.mark.parametrize(
    ("location", "extra", "message"),
    [
        ("../weights", 0, "leaves the model's folder"),
        ("{}/weights", 0, "leaves the model's folder"),
        ("link", 0, "leaves the model's folder"),
        ("absent", 0, "missing"),
        ("a\0b", 0, "missing"),
        ("weights", 2**40, "declares"),
    ],
)
def test_external_weights_that_are_refused(location, extra, message, tmp_path):
    with pytest.raises(FileError, match=message):
        lm.load(_with_external_weight(tmp_path, location.format(tmp_path), extra))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loading_takes_at_most_two_and_a_half_times_the_weights(tmp_path):
    net = lm.nn.SequentialCell([lm.nn.Dense(2048, 2048, "ones", "zeros") for _ in range(4)])
    path = lm.export(net, np.ones((1, 2048), np.float32), file_name=tmp_path / "m.mindir")
    script = """if True:
        import re, sys
        import lamina as lm
        from lamina.formats.model import fixed_function

        def peak():
            return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

        fixed_function(lm.load(sys.argv[1]))
        before = peak()
        fixed_function(lm.load(sys.argv[2]))
        print(peak() - before)
    """
    grown = subprocess.check_output([sys.executable, "-c", script, SAMPLES / "mlp.mindir", path])
    assert int(grown) < 2.5 * path.stat().st_size
