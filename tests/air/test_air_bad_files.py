"""Files that are damaged, mislabelled, unsupported or past a limit get a message."""

import os
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from air.making import NETWORKS, Graph, decoded, exported, interpreted, normal
from air.test_air_custom import named
from air.test_air_fields import looping
from sampling import only_in_full, sampled

import lamina as lm
from lamina.errors import FileError, LaminaError
from lamina.formats.model import fixed_function

FIXTURES = Path(__file__).parents[1] / "fixtures"
X = normal(3)


def refused(path, cause, *inputs):
    with pytest.raises(FileError, match=cause) as caught:
        interpreted(path, *inputs)
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"IMOD" + bytes(300), "a compiled .om model"),
        (b"PK\x03\x04" + bytes(30), "a zip archive"),
        (b'graph {\n  name: "dump"\n}', "text format"),
        (b"\x08\x0a\x3a\x03\x12\x01g", "an ONNX model"),
        (b"\x0a\x031.1\x12\x09MindSpore\x3a\x00", "a MindIR model"),
        (b"some text", "not an AIR model"),
    ],
)
def test_other_contents(tmp_path, contents, cause):
    (tmp_path / "model.air").write_bytes(contents)
    refused(tmp_path / "model.air", cause)


@pytest.mark.parametrize("format", ["ONNX", "MINDIR"])
def test_files_of_other_formats(tmp_path, format):
    path = lm.export(lambda x: x + 1, X, file_name=tmp_path / "model", file_format=format)
    refused(path.rename(tmp_path / "model.air"), f"rename it to end with {path.suffix}")


def test_paths_that_are_no_files(tmp_path):
    refused(tmp_path / "missing.air", "cannot be read")
    os.mkfifo(tmp_path / "pipe.air")
    refused(tmp_path / "pipe.air", "not a regular file")


def test_all_that_is_lacking_is_listed_with_its_nodes(tmp_path):
    graph = Graph()
    x = graph.data(X)
    graph.node("Yolo", x, name="first")
    graph.node("Yolo", x, name="second")
    graph.node("GatherV2", x, [0], 0, name="batched", batch_dims=1)
    graph.node("BatchNorm", x, x, x, x, x, name="by_default")
    graph.node("Relu", x, name="newer", leak=0.5)
    graph.node("MatMulV2", x, x, "", x, name="quantised")
    path = graph.saved(tmp_path, graph.node("Relu", x, name="blocked", layouts=["NC1HWC0"]))
    assert refused(path, "uses what Lamina does not support").splitlines()[1:7] == [
        "- the operator Yolo: node 'first', node 'second'",
        "- GatherV2 with batch_dims = 1: node 'batched'",
        "- BatchNorm with is_training = True: node 'by_default'",
        "- Relu with the attribute leak: node 'newer'",
        "- MatMulV2 with offset_w: node 'quantised'",
        "- the layout NC1HWC0: node 'blocked'",
    ]


def declaring(graph, shape):
    edge = graph.constant(X)
    graph.last.attr["value"].t.desc.shape.dim[:] = shape
    return edge


def far_apart(graph):
    moves = {"strides": [1, 1, 2**20, 2**20], "pads": [2**20] * 4, "data_format": "NCHW"}
    return graph.node("Conv2D", normal(1, 1, 1, 1), normal(1, 1, 1, 1), **moves)


def untyped_list(graph):
    edge = graph.node("SoftmaxV2", X, axes=[0])
    graph.last.attr["axes"].list.val_type = 0
    return edge


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g: g.node("Relu", "a:0", name="a"), "depends on its own result"),
        (lambda g: g.node("Relu", "missing:0"), "not in the graph"),
        (lambda g: g.node("Relu", g.constant(X)[:-1] + "1"), "not one of the 1 outputs"),
        (lambda g: g.node("Relu", g.constant(X)[:-2]), "'x' is not connected"),
        (lambda g: g.node("Relu", g.node("Relu", X, name="a"), name="a"), "two of its nodes"),
        (lambda g: g.node("Cast", X), "lacks the attribute 'dst_type'"),
        (lambda g: g.node("Cast", X, dst_type=13), "element type 13"),
        (lambda g: g.node("Add", X, [1]), "one dtype|float32 and int64"),
        (lambda g: g.node("ReduceSum", X, np.int32([])), "all or none"),
        (untyped_list, "attribute 'axes' is not of the kind"),
        (lambda g: declaring(g, [2**30]), "needs 4,294,967,296 bytes, but has 12"),
        (lambda g: declaring(g, [0, 2**62]), "no tensor can have the shape"),
        (lambda g: g.node("Fill", [2**20, 2**20], X[0]), "passes the limit"),
        (lambda g: g.node("Range", 0, 2**40, 1), "passes the limit"),
        (lambda g: g.node("Tile", X, [2**40]), "passes the limit"),
        (lambda g: g.node("Pad", X, [2**40, 0]), "passes the limit"),
        (far_apart, "passes the limit"),
        (lambda g: g.node("SplitD", X[:0], split_dim=0, num_split=2**40), "pieces"),
    ],
)
def test_broken_graphs(tmp_path, build, cause):
    graph = Graph()
    refused(graph.saved(tmp_path, build(graph)), cause)


def test_a_subgraph_cannot_contain_itself(tmp_path):
    path = exported(tmp_path, looping, X)
    model = decoded(path)
    for graph in model.graph:
        for op in (op for op in graph.op if op.type == "If"):
            op.subgraph_name[0] = graph.name
    path.write_bytes(model.SerializeToString())
    refused(path, "belongs to another node")


@pytest.mark.parametrize("type", ["Const", "FileConstant"])
@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("../outside", "leaves the model's folder"),
        ("{}/outside", "leaves the model's folder"),
        ("link", "leaves the model's folder"),
        ("missing", "missing or not a file"),
        ("short", "needs 12 bytes, but 'short' has 4"),
    ],
)
def test_weight_files(tmp_path, type, location, cause):
    folder, location = tmp_path / "model", location.format(tmp_path)
    folder.mkdir()
    (tmp_path / "outside").write_bytes(X.tobytes())
    (folder / "short").write_bytes(X[:1].tobytes())
    (folder / "link").symlink_to(tmp_path / "outside")
    graph = Graph()
    if type == "Const":
        weight = graph.constant(X)
        graph.last.attr["location"].s, graph.last.attr["length"].i = location.encode(), 12
    else:
        weight = graph.node(type, file_path=location, shape=[3])
    refused(graph.saved(folder, weight), cause)


@pytest.mark.parametrize("kind", NETWORKS)
def test_truncations_and_changed_bytes(tmp_path, kind):
    data = (FIXTURES / "air-v1" / f"{kind.__name__.lower()}.air").read_bytes()
    generator, path, x = random.Random(6), tmp_path / "model.air", normal(2, *kind.shape)
    for length in generator.sample(range(len(data)), 40):
        path.write_bytes(data[:length])
        refused(path, "truncated|empty")
    for _ in sampled(range(120), 2):
        changed = bytearray(data)
        changed[generator.randrange(len(data))] = generator.choice([0, 1, 2, 127, 255])
        path.write_bytes(changed)
        with suppress(LaminaError):
            interpreted(path, x)


def test_changed_bytes_in_subgraphs_and_kernels(tmp_path):
    """They are built but not run, since a changed loop may rightly never end."""
    kernel, generator = named("halve"), random.Random(7)
    path = exported(tmp_path, lambda x: kernel(looping(x)), X)
    data, refusals = path.read_bytes(), 0
    for _ in sampled(range(100), 4):
        changed = bytearray(data)
        changed[generator.randrange(len(data))] = generator.choice(b"\x00\x01\x7f09%")
        path.write_bytes(changed)
        try:
            fixed_function(lm.load(path))
        except LaminaError:
            refusals += 1
    assert 0 < refusals < 100


@only_in_full
def test_the_command_exits_with_2(tmp_path):
    (tmp_path / "m.air").write_bytes(b"IMOD")
    np.savez(tmp_path / "in.npz", x=X)
    command = [sys.executable, "-m", "lamina", "infer", "m.air", "--input=in.npz", "--output=o.npz"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "m.air is not an AIR model" in done.stderr


MEASURE = """
import re, sys, lamina as lm, lamina.formats.air.reader
from lamina.formats.model import fixed_function

def kibibytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

before = kibibytes("VmRSS")
fixed_function(lm.load(sys.argv[1]))
print((kibibytes("VmHWM") - before) * 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loading_takes_little_more_than_twice_the_weights(tmp_path):
    first, second = (lm.Parameter(np.ones((2048, 2048), np.float32), name) for name in "ab")
    path = exported(tmp_path, lambda x: x @ first @ second, normal(1, 2048))
    peak = int(subprocess.check_output([sys.executable, "-c", MEASURE, path]))
    assert peak < 2.5 * 2 * 2048 * 2048 * 4
