"""Message classes from a table, against bytes worked out from protobuf's encoding rules."""

import pytest

from lamina.formats.schema import build_messages

TABLE = {
    "Graph": """1 plain* int32; 2 tight* int32 packed; 3 loose* int32 unpacked
                4 node Graph.Node; 5 by_name map<string, Graph.Node>""",
    "Graph.Node": "1 kind enum; 2 whole sint64 oneof=value; 3 graph Graph oneof=value",
}


@pytest.mark.parametrize(("syntax", "plain"), [("proto2", "08010802"), ("proto3", "0a020102")])
def test_encoding(syntax, plain):
    graph = build_messages("sample", TABLE, syntax)["Graph"]
    lists = graph(plain=[1, 2], tight=[1, 2], loose=[1, 2])
    assert lists.SerializeToString().hex() == plain + "12020102" + "18011802"
    node = graph.FromString(bytes.fromhex("2a09 0a0161 1204 0863 1001")).by_name["a"]
    assert (node.kind, node.whole, node.WhichOneof("value")) == (99, -1, "whole")
    node.graph.node.kind = 1
    assert node.WhichOneof("value") == "graph"


def test_required_fields_and_bad_tables():
    assert not build_messages("sample", {"A": "1 name! string"})["A"]().IsInitialized()
    with pytest.raises(ValueError, match="A has the field 'name string'"):
        build_messages("sample", {"A": "name string"})
