"""ONNX's own node cases. All run in the interpreter; the peer tests compile all of them."""

from onnx_import import node_cases


def test_node_cases_are_right_or_refused(tmp_path):
    cases = node_cases.all_cases()
    found = node_cases.sweep(cases, tmp_path, node_cases.interpreted)
    assert found["wrong"] == {}
    assert len(found["right"]) >= node_cases.FEWEST_RIGHT

    # Making the cases takes seconds, so the compiled sample shares this test.
    sample = [case for case in cases if case.name in found["right"]][::100]
    assert len(node_cases.sweep(sample, tmp_path, node_cases.compiled)["right"]) == len(sample)
