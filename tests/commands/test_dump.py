"""`lamina compile` and `Program.dump`: the stage files and the page."""

import re
from pathlib import Path

import numpy as onp
import pytest
from stage_checks import cramped_target

import lamina as lm
import lamina.numpy as np
from lamina import nn, primitives, targets
from lamina.compiler.page.memory import plan_of
from lamina.compiler.page.sources import Sources
from lamina.targets.cpu.target import CpuTarget

STAGES = ["00-graph", "01-simplified", "02-subnets", "03-groups", "04-planned"]
X = onp.random.default_rng(0).normal(size=(40, 30)).astype("float32")


def inferred(lamina, stage, *options):
    done = lamina("infer", f"d/{stage}.mlir", "--input", "in.npz", "--output", "o.npz", *options)
    assert done.status == 0, done.err
    return dict(onp.load("o.npz"))


def test_every_stage_of_a_model_runs_under_its_names(lamina, onnx_model):
    x, w = onnx_model()
    assert lamina("compile", "model.onnx", "--dump", "d").status == 0
    assert "define" in Path("d/05-cpu.ll").read_text()
    for stage in STAGES:
        tensors = inferred(lamina, stage, "--all-tensors")
        onp.testing.assert_allclose(tensors["file"], onp.maximum(x @ w, 0), atol=1e-5)
    page = Path("d/index.html").read_text()
    assert "&lt;b&gt;hidden&lt;/b&gt;" in page
    assert "<b>hidden" not in page
    assert not re.search(r' (src|href)="[^#]', page)


def test_an_open_shape_needs_inputs_and_a_late_stage_is_refused(lamina, onnx_model):
    onnx_model(rows="batch")
    done = lamina("compile", "model.onnx", "--dump", "d")
    assert (done.status, "--input" in done.err) == (2, True)
    assert lamina("compile", "model.onnx", "--input", "in.npz", "--dump", "d").status == 0
    done = lamina("compile", "d/04-planned.mlir", "--dump", "e")
    assert (done.status, "too late" in done.err) == (2, True)
    assert lamina("compile", "d/00-graph.mlir", "--dump", "in.npz").status == 2


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = lm.Parameter(X.T.copy(), name="weight")

    def construct(self, x, scale):
        hidden = np.tanh(x @ self.weight * scale)  # </script><i>
        return np.sort(hidden) - hidden


def expected_of_net():
    hidden = onp.tanh(X @ X.T * 0.125)
    return onp.sort(hidden) - hidden


@pytest.mark.parametrize("lacks_tanh", [False, True])
def test_what_the_target_lacks_runs_on_the_host_from_files_too(lamina, monkeypatch, lacks_tanh):
    def supports(self, op, right=CpuTarget.supports):
        return right(self, op) and not (lacks_tanh and op.primitive is primitives.tanh)

    monkeypatch.setattr(CpuTarget, "supports", supports)
    program = lm.compile(Net(), X, 0.125)
    on_host = {
        op.primitive.name
        for function in program.stages["planned"].function.with_callees()
        for op in function.body.ops
        if function.device == "host"
    }
    assert ("argsort" in on_host, "tanh" in on_host) == (True, lacks_tanh)
    onp.testing.assert_allclose(program(X, 0.125), expected_of_net(), atol=1e-5)
    assert lm.verify(Net(), X, 0.125)
    program.dump("d")
    onp.savez("in.npz", x=X)
    for stage in STAGES:
        (found,) = inferred(lamina, stage).values()
        onp.testing.assert_allclose(found, expected_of_net(), atol=1e-5)


def test_the_page_links_ops_to_their_lines(lamina, monkeypatch):
    monkeypatch.setattr(targets, "find_target", lambda name: cramped_target())
    lm.compile(Net(), X, 0.125).dump("d")
    page = Path("d/index.html").read_text()
    (line,) = set(re.findall(r'href="#(s\d+)">[^<]*</a>[^<]*<b>tanh</b>', page))
    assert re.search(f'<tr id="{line}">.*np.tanh.*&lt;/script&gt;&lt;i&gt;', page)
    assert "super().__init__()" not in page
    assert set(re.findall(r'href="#(\w+)"', page)) <= set(re.findall(r'id="(\w+)"', page))
    assert "<rect" in page.partition('id="plan"')[2]


def test_the_page_quotes_no_file_that_a_model_names(lamina):
    lm.compile(np.exp, X).dump("d")
    Path("private.py").write_text("password = 'swordfish'\n")
    text = Path("d/00-graph.mlir").read_text()
    text, count = re.subn(r'"[^"]*\.py":\d+', f'"{Path("private.py").resolve()}":1', text)
    Path("model.mlir").write_text(text)
    assert count
    assert lamina("compile", "model.mlir", "--dump", "e").status == 0
    model = lm.load("model.mlir")
    lm.compile(lm.grad(lambda x: model(x).sum()), X).dump("f")
    for folder in "ef":
        page = Path(folder, "index.html").read_text()
        assert ("private.py:1" in page, "swordfish" in page) == (True, False)


def test_boxes_of_the_memory_plan_do_not_overlap():
    def layers(x):
        return lm.scan(lambda y, _: (np.sort(np.sort(y) + y) * x, None), x + 1, np.zeros(3))[0]

    planned = lm.compile(layers, X).stages["planned"].function
    boxes = plan_of(planned, Sources(planned, None)).tenants
    assert len(boxes) > 4
    for at, a in enumerate(boxes):
        for b in boxes[:at]:
            is_same_time = a.first <= b.last and b.first <= a.last
            is_same_place = a.offset < b.offset + b.size and b.offset < a.offset + a.size
            assert not (is_same_time and is_same_place)


def test_a_dump_removes_the_weights_that_only_the_last_one_needed(lamina):
    def dumped(weight):
        lm.compile(lambda x: x * weight, X).dump("d")
        return set(Path("d").glob("*.safetensors"))

    kept = dumped(lm.Tensor(X))
    Path("d/00-graph.mlir").rename("d/kept.mlir")
    second, third = dumped(lm.Tensor(X + 1)), dumped(lm.Tensor(X + 2))
    assert second & third == kept
    onp.testing.assert_array_equal(lm.load("d/kept.mlir")(X), X * X)


def test_views_are_outputs_of_the_files(lamina):
    def parts(x, library=np):
        y, z = library.exp(x), x + 1
        return x.T, *library.split(y, 2), z[::-1, 3], z

    lm.compile(parts, X).dump("d")
    for stage in (STAGES[0], STAGES[-1]):
        for found, expected in zip(lm.load(f"d/{stage}.mlir")(X), parts(X, onp), strict=True):
            onp.testing.assert_allclose(found, expected, rtol=1e-6)
