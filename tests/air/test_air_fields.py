"""What GE's loader would drop, misread or refuse, checked in the fields of written files."""

import numpy as np
import pytest
from air.making import NETWORKS, Convolutional, decoded, exported, nodes, normal
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

import lamina as lm
import lamina.numpy as lnp
from lamina import nn, ops
from lamina.ops._windows import convolve


def looping(x):
    while x.sum() < 9:
        x = lnp.concatenate([x[1:], x[:1]]) * 2 if x[0] > 3 else x + 1
    return x


@pytest.fixture(scope="module", params=[*NETWORKS, looping])
def path(request, tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp("air"), request.param
    if kind is looping:
        return exported(folder, looping, normal(3))
    return exported(folder, kind().randomised(), normal(2, *kind.shape))


def all_nodes(path):
    return [op for graph in decoded(path).graph for op in graph.op]


def fields(data, number):
    """The values of one field, read with no schema at all."""
    found = UnknownFieldSet(Empty.FromString(data))
    return [field.data for field in found if field.field_number == number]


def raw_attribute(path, type, name):
    (graph,) = fields(path.read_bytes(), 7)
    op = next(op for op in fields(graph, 6) if fields(op, 2) == [type.encode()])
    return next(fields(each, 2)[0] for each in fields(op, 10) if fields(each, 1) == [name.encode()])


def test_the_file_is_a_bare_message(path):
    data = path.read_bytes()
    assert {field.field_number for field in UnknownFieldSet(Empty.FromString(data))} == {7}
    assert fields(fields(data, 7)[0], 1) == [b"main"]


def test_no_attribute_would_be_dropped(path):
    for op in all_nodes(path):
        for name, attribute in op.attr.items():
            assert attribute.WhichOneof("value"), name
            if attribute.HasField("list"):
                assert attribute.list.val_type == (1 if attribute.list.s else 2), name


def test_zero_and_false_are_on_the_wire(tmp_path):
    path = exported(tmp_path, lambda x: (x @ x).astype("float32").sum(0), np.eye(2, dtype="int32"))
    assert raw_attribute(path, "Data", "index") == b"\x18\x00"
    assert raw_attribute(path, "Cast", "dst_type") == b"\x18\x00"
    assert raw_attribute(path, "MatMulV2", "transpose_x1") == b"\x28\x00"


@pytest.mark.parametrize(
    ("dtype", "in_descriptor", "in_attribute"),
    [("float16", 2, 1), ("int8", 3, 2), ("int32", 7, 3), ("int64", 8, 9), ("bool", 11, 12)],
)
def test_the_two_numberings_of_dtypes(tmp_path, dtype, in_descriptor, in_attribute):
    (cast,) = nodes(exported(tmp_path, lambda x: x.astype(dtype), normal(2)), "Cast")
    assert (cast.input_desc[0].dtype, cast.output_desc[0].dtype) == (1, in_descriptor)
    assert cast.attr["dst_type"].i == in_attribute


def test_a_type_attribute_is_a_dt(tmp_path):
    path = exported(tmp_path, lambda x: x.argmax(), normal(3))
    assert raw_attribute(path, "ArgMaxV2", "dtype") == b"\x78\x09"


def test_edges_have_a_colon_and_a_descriptor_at_both_ends(path):
    for graph in decoded(path).graph:
        producers = {op.name: op for op in graph.op}
        for op in graph.op:
            if op.type == "Data":
                continue
            for edge, descriptor in zip(op.input, op.input_desc, strict=True):
                if edge:
                    name, slot = edge.rsplit(":", 1)
                    made = producers[name].output_desc[int(slot)]
                    assert (made.dtype, made.shape) == (descriptor.dtype, descriptor.shape)


def test_names_are_unique_even_where_the_user_repeats_one(tmp_path, path):
    first, second = (lm.Parameter(normal(2, seed=seed), name="x") for seed in (1, 2))
    clashing = exported(tmp_path, lambda x: x * first + second, normal(2), output_names=["x_1"])
    assert nodes(clashing, "Data")[0].name == "x"
    for each in (path, clashing):
        names = [op.name for op in all_nodes(each)]
        assert len(set(names)) == len(names)


def test_ports_are_named_in_attributes(path):
    for op in all_nodes(path):
        for side, descriptors in (("input", op.input_desc), ("output", op.output_desc)):
            keys, values = (
                op.attr[f"_{side}_name_key"].list.s,
                op.attr[f"_{side}_name_value"].list.i,
            )
            expected = {each.name.encode(): at for at, each in enumerate(descriptors)}
            assert dict(zip(keys, values, strict=True)) == expected


def test_an_unfed_input_keeps_its_slot(tmp_path):
    (product,) = nodes(exported(tmp_path, lambda x: x @ x, normal(2, 2)), "MatMulV2")
    assert product.input == ["x:0", "x:0", "", ""]
    unfed = [(each.name, each.dtype, each.layout) for each in product.input_desc[2:]]
    assert unfed == [("bias", 0, "FORMAT_RESERVED"), ("offset_w", 0, "FORMAT_RESERVED")]


def test_dynamic_ports_are_numbered_and_counted(tmp_path):
    path = exported(tmp_path, lambda x, y: lnp.concatenate([x, y, x]), normal(2), normal(3))
    (joined,) = nodes(path, "ConcatV2")
    assert joined.attr["_input_name_key"].list.s == [b"x0", b"x1", b"x2", b"concat_dim"]
    assert joined.attr["N"].i == 3


def test_data_constants_and_outputs(path):
    for graph in decoded(path).graph:
        assert not graph.input
        assert not graph.output
        data = [op for op in graph.op if op.type == "Data"]
        assert [op.attr["index"].i for op in data] == list(range(len(data)))
        for op in data:
            (x,), (y,) = op.input_desc, op.output_desc
            assert (x.name, y.name, y.device_type) == ("x", "y", "NPU")
            assert (x.dtype, x.shape) == (y.dtype, y.shape)
        for op in (op for op in graph.op if op.type == "Const"):
            assert [op.attr["value"].t.desc] == list(op.output_desc)
        (end,) = (op for op in graph.op if op.type == "NetOutput")
        assert (end.input_desc[0].name, len(end.output_desc)) == ("input0", 0)


def test_window_operators_say_that_channels_come_first(tmp_path):
    path = exported(tmp_path, Convolutional().randomised(), normal(2, 3, 8, 8))
    for op in nodes(path):
        is_image = op.type in ("Conv2D", "BNInfer", "MaxPoolV3", "AvgPoolV2")
        layouts = {each.layout for each in [*op.input_desc, *op.output_desc] if each.dtype}
        assert layouts == {"NCHW" if is_image else "ND"}
        if is_image and op.type != "BNInfer":
            assert op.attr["data_format"].s == b"NCHW"


def test_a_convolution_lists_top_bottom_left_right(tmp_path):
    moves = {"strides": (2, 3), "padding": ((0, 1), (2, 3)), "dilations": (1, 2), "groups": 2}
    inputs = normal(1, 4, 9, 9), normal(6, 2, 3, 2)
    (op,) = nodes(exported(tmp_path, lambda x, w: convolve(x, w, **moves), *inputs), "Conv2D")
    lists = [op.attr[name].list.i for name in ("strides", "pads", "dilations")]
    assert lists == [[1, 1, 2, 3], [0, 1, 2, 3], [1, 1, 1, 2]]
    assert op.attr["groups"].i == 2


@pytest.mark.parametrize("counts", [False, True])
def test_exclusive_leaves_the_padding_out(tmp_path, counts):
    def pool(x):
        return ops.avg_pool2d(x, 3, 1, 1, count_include_pad=counts)

    (op,) = nodes(exported(tmp_path, pool, normal(1, 2, 5, 5)), "AvgPoolV2")
    assert (op.attr["exclusive"].b, op.attr["ksize"].list.i) == (not counts, [1, 1, 3, 3])


def test_norms_leave_nothing_to_a_default(tmp_path):
    (layer,) = nodes(
        exported(tmp_path, nn.LayerNorm((4,), epsilon=0.25), normal(2, 3, 4)), "LayerNorm"
    )
    assert (layer.attr["begin_norm_axis"].i, layer.attr["begin_params_axis"].i) == (2, 2)
    assert layer.attr["epsilon"].f == 0.25
    half = normal(2, 3, 4, 4).astype(np.float16)
    (batch,) = nodes(exported(tmp_path, nn.BatchNorm2d(3, eps=0.5), half), "BNInfer")
    assert [each.dtype for each in batch.input_desc[1:]] == [1] * 4
    assert batch.attr["epsilon"].f == 0.5


@pytest.mark.parametrize(("form", "curve"), [("none", "Erf"), ("tanh", "Tanh")])
def test_gelu_is_spelled_out(tmp_path, form, curve):
    types = {op.type for op in nodes(exported(tmp_path, lambda x: ops.gelu(x, form), normal(3)))}
    assert curve in types
    assert "Gelu" not in types


def test_subgraphs_say_which_inputs_and_outputs_they_hold(tmp_path):
    graphs = {each.name: each for each in decoded(exported(tmp_path, looping, normal(3))).graph}
    callers = [op for graph in graphs.values() for op in graph.op if op.subgraph_name]
    assert [op.type for op in callers] == ["While", "If"]
    for caller in callers:
        for name in caller.subgraph_name:
            *body, end = graphs[name].op
            taken = [op.attr["_parent_node_index"].i for op in body if op.type == "Data"]
            assert taken == list(range(caller.type == "If", len(caller.input)))
            assert end.input_desc[0].attr["_parent_node_index"].HasField("i")
