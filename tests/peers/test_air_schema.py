"""AIR against TorchAir's schema, GE's prototypes, and graphs that TorchAir's own Python builds.

Set LAMINA_TORCHAIR to a checkout of Ascend/torchair. CANN is not needed.
"""

import ast
import importlib
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from air.making import NETWORKS, exported, interpreted, normal
from air.test_air_fields import looping
from numpy.testing import assert_allclose
from torch.nn import functional

from lamina.formats.air import schema
from lamina.formats.air.prototypes import PROTOTYPES

CHECKOUT = Path(os.environ.get("LAMINA_TORCHAIR", ""))
pytestmark = pytest.mark.skipif(not CHECKOUT.name, reason="LAMINA_TORCHAIR is not set")

KINDS = {"Int": int, "Float": float, "Bool": bool, "String": str, "ListInt": tuple}
KINDS |= {"ListListInt": list, "Type": np.dtype}
MARKS = {"": "", "OPTIONAL_": "?", "DYNAMIC_": "*"}


@pytest.fixture(scope="module")
def torchair():
    """Imports its graph builder without the package's start-up, which needs its native part."""
    package = ModuleType("torchair")
    package.__path__ = [str(CHECKOUT / "python/torchair")]
    native = MagicMock(check_cann_compat=lambda *_: "")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.setitem(sys.modules, "torchair", package)
        patch.setitem(sys.modules, "torchair.core._torchair", native)
        yield lambda name: importlib.import_module(f"torchair.{name}")


@pytest.fixture(scope="module")
def messages(torchair):
    return torchair("_ge_concrete_graph.ge_ir_pb2")


def test_our_fields_are_theirs(messages):
    pending, seen = [(schema.ModelDef.DESCRIPTOR, messages.ModelDef.DESCRIPTOR)], set()
    for ours, theirs in pending:
        for field in ours.fields:
            other = theirs.fields_by_number[field.number]
            kind = other.TYPE_INT32 if other.enum_type else other.type
            assert (field.name, field.type, field.is_repeated) == (
                other.name,
                kind,
                other.is_repeated,
            )
            if field.message_type and field.message_type not in seen:
                seen.add(field.message_type)
                pending.append((field.message_type, other.message_type))


def test_both_numberings(torchair, messages):
    for dtype, name in schema.DTYPE_NAMES.items():
        assert schema.DESCRIPTOR_NUMBERS[dtype] == messages.DataType.Value(f"DT_{name}")
        assert schema.ATTRIBUTE_NUMBERS[dtype] == getattr(
            torchair("ge._ge_graph").DataType, f"DT_{name}"
        )


@pytest.mark.parametrize("kind", [*NETWORKS, looping])
def test_their_classes_know_every_field_that_we_write(tmp_path, messages, kind):
    arguments = (
        (kind, normal(3)) if kind is looping else (kind().randomised(), normal(2, *kind.shape))
    )
    data = exported(tmp_path, *arguments).read_bytes()
    model = messages.ModelDef.FromString(data)
    model.DiscardUnknownFields()
    again = model.SerializeToString()
    assert len(again) == len(data)
    assert schema.ModelDef.FromString(again) == schema.ModelDef.FromString(data)


@pytest.fixture(scope="module")
def registrations():
    """Each operator's REG_OP text. The generated Python is newer than the headers, so it wins."""
    files = sorted((CHECKOUT / "third_party/ascend/include/ops/op_proto/inc").glob("*.h"))
    files.append(CHECKOUT / "python/torchair/_ge_concrete_graph/auto_generated_ge_raw_ops.py")
    text = "".join(file.read_text(errors="replace") for file in files).replace("\\n", "")
    return dict(re.findall(r'\bREG_OP\((\w+)\)(.*?)(?:"""|OP_END_FACTORY_REG)', text, re.DOTALL))


def default_of(kind, text):
    if text.startswith("DT_"):
        (dtype,) = (each for each, name in schema.DTYPE_NAMES.items() if text == f"DT_{name}")
        return dtype if kind == "Type" else schema.ATTRIBUTE_NUMBERS[dtype]
    literal = text.title() if kind == "Bool" else text.replace("{", "[").replace("}", "]")
    return KINDS[kind](ast.literal_eval(literal))


@pytest.mark.parametrize("name", PROTOTYPES)
def test_prototype(registrations, name):
    text, prototype = registrations[name], PROTOTYPES[name]
    for side, ports in (("INPUT", prototype.inputs), ("OUTPUT", prototype.outputs)):
        found = re.findall(rf"\.(OPTIONAL_|DYNAMIC_|){side}\((\w+)", text)
        assert ports == tuple(port + MARKS[mark] for mark, port in found)
    required = re.findall(r"\.REQUIRED_ATTR\((\w+), *(\w+)\)", text)
    optional = re.findall(r"\.ATTR\((\w+), *(\w+), *(.*?) *\)", text)
    attributes = {key: KINDS[kind] for key, kind in required}
    attributes |= {key: default_of(kind, default) for key, kind, default in optional}
    assert repr(sorted(prototype.attributes.items())) == repr(sorted(attributes.items()))


def test_a_graph_that_torchair_builds(tmp_path, torchair, messages):
    builder, ge = torchair("ge._ge_graph"), torchair("_ge_concrete_graph.ge_apis")
    layouts = torchair("_ge_concrete_graph.utils")
    shapes = [(2, 3, 8, 8), (4, 3, 3, 3), (4,), (5, 16), (5,)]
    x, filters, positive, weight, bias = (torch.from_numpy(normal(*each)) for each in shapes)
    positive = positive.abs()

    def channels_first(y, inputs):
        layouts.specific_op_input_layout(y, indices=list(range(inputs)), layout="NCHW")
        layouts.specific_op_output_layout(y, indices=0, layout="NCHW")
        return y

    graph, window = builder.GeGraph(), {"ksize": [1, 1, 3, 3], "strides": [1, 1, 2, 2]}
    with builder.default_ge_graph(graph):
        y = ge.Data(index=0, dtype=0, shape=[-1, 3, 8, 8], placement="NPU", node_name="image")
        moves = {"strides": [1] * 4, "pads": [1] * 4, "data_format": "NCHW"}
        y = channels_first(ge.Conv2D(y, ge.Const(filters), None, None, **moves), 2)
        y = channels_first(ge.BNInfer(y, *[ge.Const(positive)] * 4, epsilon=1e-3), 5)
        y = channels_first(ge.MaxPoolV3(ge.Relu(y), **window, ceil_mode=True), 1)
        y = channels_first(ge.AvgPoolV2(y, **window, pads=[1] * 4, exclusive=False), 1)
        y = ge.Reshape(y, ge.Pack([ge.Gather(ge.Shape(y), 0), ge.Const(16, dtype=3)], N=2))
        y = ge.MatMulV2(y, ge.Const(weight), ge.Const(bias), None, transpose_x2=True)
        y = ge.LayerNormV4(y, [5], gamma=ge.Const(bias), beta=ge.Const(bias))[0]
        y = ge.ConcatV2([ge.GeluV2(y), ge.Mul(y, 2.0)], concat_dim=1, N=2)
        ge.NetOutput([ge.SoftmaxV2(y), ge.Cast(ge.ArgMaxV2(y, 1), dst_type=3)])
    (tmp_path / "theirs.air").write_bytes(graph.SerializeToString())

    y = functional.batch_norm(functional.conv2d(x, filters, padding=1), *[positive] * 4, eps=1e-3)
    y = functional.avg_pool2d(functional.max_pool2d(y.relu(), 3, 2, ceil_mode=True), 3, 2, 1)
    y = functional.layer_norm(functional.linear(y.flatten(1), weight, bias), (5,), bias, bias)
    y = torch.cat([functional.gelu(y), y * 2], 1)
    probabilities, classes = interpreted(tmp_path / "theirs.air", x.numpy())
    assert_allclose(probabilities, y.softmax(1).numpy(), rtol=1e-4, atol=1e-6)
    assert (classes.dtype, classes.tolist()) == (np.int32, y.argmax(1).tolist())
