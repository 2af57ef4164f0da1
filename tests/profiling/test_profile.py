"""Profiles of Python programs. Counts are checked against hand arithmetic; no time is judged."""

import inspect
import json
from itertools import pairwise

import numpy as onp
import pytest

import lamina as lm
import lamina.numpy as np
from lamina import nn
from lamina.compiler import profiling
from lamina.compiler.profiling import roofline
from lamina.compiler.profiling.roofline import Roofline
from lamina.errors import ArgumentError, FileError, TraceError
from lamina.targets import find_target

MACHINE = Roofline(100e9, {2**10: 200e9, 2**20: 20e9})


@pytest.fixture(autouse=True)
def known_machine(monkeypatch):
    monkeypatch.setattr(profiling, "measure_roofline", lambda target: MACHINE)
    monkeypatch.setattr(profiling, "_SECONDS_OF_CALLS", 0)


def profile(function, *arguments):
    return lm.compile(function, *arguments).profile(*arguments)


def test_a_product_has_its_arithmetic_its_bytes_and_its_line():
    def product(a, b):
        return a @ b

    (step,) = profile(product, np.ones((201, 97)), np.ones((97, 150))).steps
    assert step.flops == 2 * 201 * 97 * 150
    assert step.moved_bytes == 4 * (201 * 97 + 97 * 150 + 201 * 150)
    assert (step.name, step.ops, step.runs) == ("group 1", {"matmul": 1}, 1)
    assert step.sources == (f"test_profile.py:{inspect.getsourcelines(product)[1] + 1}",)
    assert (step.roof, step.roof_seconds) == ("compute", pytest.approx(step.flops / 100e9))
    assert step.roof_share == pytest.approx(step.gigaflops_per_second / 100)


def test_float64_has_half_the_roof():
    x = lm.Tensor(onp.ones((96, 96)))
    (step,) = profile(np.matmul, x, x + 1).steps
    assert step.roof_seconds == pytest.approx(2 * 96**3 / 50e9)


@pytest.mark.parametrize(("size", "roof", "rate"), [(1000, "cache", 200), (500_000, "memory", 20)])
def test_the_size_of_the_data_picks_the_bandwidth(size, roof, rate):
    (step,) = profile(lambda x: -x, np.ones(size)).steps
    assert (step.flops, step.moved_bytes, step.roof) == (size, 8 * size, roof)
    assert step.roof_share == pytest.approx(step.gigabytes_per_second / rate)


def test_weights_that_fit_in_cache_only_singly_come_from_memory():
    def layers(x, weights):
        for weight in weights:
            x = np.tanh(x @ weight)
        return x

    weights = [np.ones((256, 256)) for _ in range(8)]
    for count, roof in [(1, "compute"), (8, "memory")]:
        steps = profile(layers, np.ones((2, 256)), weights[:count]).steps
        assert {step.roof for step in steps if "matmul" in step.ops} == {roof}


def test_a_stencil_reads_each_byte_once():
    (step,) = profile(lambda x: x[:-2] + x[1:-1] + x[2:], np.ones((500, 300))).steps
    assert step.moved_bytes == 4 * 300 * (500 + 498)


def test_a_lookup_and_an_update_in_place_move_only_their_rows():
    def decode(table, cache, at):
        cache[at] = table[at]

    steps = profile(decode, np.ones((5000, 64)), np.zeros((4000, 64)), lm.Tensor([3, 9])).steps
    row_bytes = 2 * 64 * 4
    assert 2 * row_bytes <= sum(step.moved_bytes for step in steps) < 5 * row_bytes


def looping(x, turns):
    x = lm.scan(lambda x, _: (np.tanh(x @ x), None), x, None, length=turns)[0]
    return np.argsort(x.sum(axis=0))


def test_groups_in_a_loop_are_summed_and_the_host_is_shown():
    found = profile(looping, np.ones((48, 48)), 7)
    (product,) = [step for step in found.steps if "matmul" in step.ops]
    assert (product.runs, product.flops) == (7, 7 * (2 * 48**3 + 48**2))
    assert [step.ops for step in found.steps if step.name == "host 1"] == [{"argsort": 1}]
    assert sum(step.runs for step in found.steps) == len(found.timeline)
    assert all(a.seconds >= b.seconds for a, b in pairwise(found.steps))
    assert sum(step.seconds for step in found.steps) <= found.seconds
    rows = str(found).splitlines()[1 : 1 + len(found.steps)]
    assert [" ".join(row.split()[:2]) for row in rows] == [step.name for step in found.steps]


def test_a_copy_is_shown():
    (step,) = profile(lambda x: x.copy(), np.ones(100)).steps
    assert (step.name, step.moved_bytes, step.flops) == ("copy 1", 800, 0)


def test_only_the_branch_that_is_taken_is_shown():
    def choose(x):
        return np.exp(x) if x.sum() > 0 else np.sin(x)

    program = lm.compile(choose, np.ones(9))
    for x, taken in [(np.ones(9), "exp"), (-np.ones(9), "sin")]:
        assert {op for step in program.profile(x).steps for op in step.ops} & {"exp", "sin"} == {
            taken
        }


def test_a_loop_too_long_for_the_log_says_so():
    found = profile(looping, np.ones((2, 2)), 70_000)
    assert found.unrecorded_runs > 0
    assert f"{found.unrecorded_runs:,} more are not" in str(found)


@pytest.mark.parametrize(("rate", "is_remarked"), [(1e-3, True), (1e18, False)])
def test_a_roof_that_is_too_low_is_remarked_on(monkeypatch, rate, is_remarked):
    monkeypatch.setattr(profiling, "measure_roofline", lambda target: Roofline(rate, {1: rate}))
    assert ("far above its roof" in str(profile(np.exp, np.ones(100)))) == is_remarked


def test_a_program_with_nothing_to_do(tmp_path):
    found = profile(lambda x: None, np.ones(3))
    found.save_trace(tmp_path / "trace.json")
    assert found.steps == []
    assert str(found).startswith("The steps add up to 0.000 ms")


def test_each_call_starts_from_the_same_state_and_leaves_it():
    def count_up(x):
        while x[0] < 5:
            x += 1

    x = np.zeros(4)
    assert max(step.runs for step in profile(count_up, x).steps if "add" in step.ops) == 5
    assert x.tolist() == [0] * 4


def test_a_training_step_leaves_its_parameters():
    net = nn.Dense(3, 2)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Adam(net.trainable_params()))
    before = [each.tolist() for each in step.get_parameters()]
    assert profile(step, np.ones((4, 3)), np.ones((4, 2))).steps
    assert [each.tolist() for each in step.get_parameters()] == before


def test_the_trace_has_a_complete_event_for_each_run_in_microseconds(tmp_path):
    found = profile(looping, np.ones((48, 48)), 3)
    found.save_trace(tmp_path / "new" / "trace.json")
    events = json.loads((tmp_path / "new" / "trace.json").read_bytes())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert all({"name", "ph", "pid", "tid"} <= event.keys() for event in events)
    assert [event["name"].split(":")[0] for event in slices] == [
        r.step.name for r in found.timeline
    ]
    assert [event["dur"] for event in slices] == pytest.approx(
        [1e6 * r.seconds for r in found.timeline]
    )
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(slices))
    with pytest.raises(FileError, match="cannot be written"):
        found.save_trace(tmp_path / "new")


def test_mistakes():
    program = lm.compile(np.exp, np.ones(3))
    with pytest.raises(ArgumentError, match="compiled for other arguments"):
        program.profile(np.ones(4))
    with pytest.raises(TraceError, match="needs real numbers"):
        lm.grad(program.profile)(np.ones(3))


def test_the_roofline_is_measured_once_and_falls_with_size(monkeypatch):
    monkeypatch.setattr(roofline, "_measured", {})
    monkeypatch.setattr(roofline, "_WORKING_SETS", (2**16, 2**20, 2**22))
    measured = roofline.measure_roofline(find_target("cpu"))
    small, middle, large = (measured.bandwidths[2**power] for power in (16, 20, 22))
    assert small >= middle >= large > 0 < measured.flops_per_second
    assert roofline.measure_roofline(find_target("cpu")) is measured
