"""Each fault that is planted in the compiler is pinned to its pass, op and source line."""

import inspect

import numpy as onp
import pytest
from stage_checks import cramped_target, fixed_target

import lamina as lm
import lamina.numpy as np
from lamina import primitives, targets
from lamina.compiler import pipeline, planning
from lamina.compiler.groups import tiles
from lamina.compiler.simplify import algebra
from lamina.targets.cpu import generation
from lamina.transforms.jit import verification

X = onp.random.default_rng(0).normal(size=(64, 48)).astype("float32")
W = onp.random.default_rng(1).normal(size=(48, 48)).astype("float32") / 7


@pytest.fixture(autouse=True)
def many_tiles(monkeypatch):
    for module in (targets, verification):
        monkeypatch.setattr(module, "find_target", lambda name: cramped_target())


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    (number,) = [at for at, line in enumerate(lines, first) if text in line]
    return (__file__, number)


def model(x, w):
    hidden = x @ w
    scaled = hidden * 3
    squashed = np.tanh(scaled)
    return (squashed + hidden).sum(axis=1)


def stencil(x):
    y = np.exp(x)
    return y[:-2] + y[2:]


def looping(x, w, count):
    while count < 4:
        if count == 2:
            x = np.tanh(x)
        x = x @ w
        count += 1
    return x


def test_a_bad_rewrite_is_found_although_its_op_is_gone(monkeypatch):
    def three_is_one(op, right=algebra._unchanged_operand):
        is_hit = op.primitive is primitives.multiply and algebra.number_of(op.operands[1]) == 3
        return op.operands[0] if is_hit else right(op)

    monkeypatch.setattr(algebra, "_unchanged_operand", three_is_one)
    report = lm.verify(model, X, W)
    assert not report
    assert (report.stage, report.op) == ("simplified", "multiply"), report
    assert report.location == line_of(model, "* 3")
    product = X @ W
    assert report.index == onp.unravel_index(onp.abs(product).argmax(), product.shape)
    assert report.actual == pytest.approx(product[report.index])
    assert report.expected == pytest.approx(3 * product[report.index])
    assert (report.cosine, report.euclidean) == pytest.approx((1, 0), abs=1e-6)
    assert "simplified  DEPARTS  op multiply" in str(report)
    assert "scaled = hidden * 3" in str(report)


def test_a_wrong_halo(monkeypatch):
    def one_short(self, tile, starts, sizes, steps, right=tiles._Body._slice):
        return right(self, tile, tuple(at - (at == 2) for at in starts), sizes, steps)

    monkeypatch.setattr(tiles._Body, "_slice", one_short)
    report = lm.verify(stencil, X)
    assert (report.stage, report.location) == ("groups", line_of(stencil, "y[2:]")), report
    assert list(report.agreed) == ["graph", "simplified", "subnets"]


def with_tile_ops_changed(function, change):
    """Replaces ops within tile loops, in place."""
    for each in function.with_callees():
        for loop in each.body.walk():
            for region in loop.regions if loop.primitive is primitives.tile_loop else ():
                for op in region.ops:
                    change(op)
    return function


def test_one_small_wrong_element_among_large_ones(monkeypatch):
    x = onp.full(3000, 1e6, "float32")
    monkeypatch.setattr(verification, "find_target", lambda name: fixed_target())
    x[:4] = 1e-3, 2e-3, 3e-3, 4e-3

    def shift(op):
        if op.attrs.get("sizes") == (1,):
            op.attrs = {**op.attrs, "starts": (op.attrs["starts"][0] + 1,)}

    def faulty(function, hardware, right=pipeline.form_layer_groups):
        return with_tile_ops_changed(right(function, hardware), shift)

    monkeypatch.setattr(pipeline, "form_layer_groups", faulty)
    report = lm.verify(lambda x: np.concatenate([x[:1], x[:-1]]) + x, x)
    assert (report.stage, report.index) == ("groups", (0,)), report
    assert report.cosine > 0.999999


def test_one_term_missing_from_a_long_sum(monkeypatch):
    def all_but_last(op, right=primitives.reduce_sum.evaluate):
        if op.primitive is primitives.reduce_sum and op.operands[0].shape == (4000,):
            fields = {name: getattr(op.primitive, name) for name in op.primitive.__slots__}
            fields["evaluate"] = lambda x, **attrs: right(x[:-1], **attrs)
            op.primitive = type(op.primitive)(**fields)

    def faulty(function, right=pipeline.simplify, **options):
        simplified = right(function, **options)
        for op in simplified.body.ops:
            all_but_last(op)
        return simplified

    monkeypatch.setattr(pipeline, "simplify", faulty)
    report = lm.verify(np.sum, onp.random.default_rng(0).uniform(1, 2, 4000).astype("float32"))
    assert (report.stage, report.op) == ("simplified", "reduce_sum"), report


def overlapping(x, w):
    first = np.sort(x)
    second = np.sort(x @ w)
    return first - second


def test_overlapping_addresses(monkeypatch):
    def all_at_zero(lifetimes, right=planning.assign_offsets):
        offsets, size = right(lifetimes)
        return [0] * len(offsets), size

    monkeypatch.setattr(planning, "assign_offsets", all_at_zero)
    report = lm.verify(overlapping, X, W)
    assert (report.stage, "overlap" in report.problem) == ("planned", True), report
    assert report.location in (line_of(overlapping, "first - "), line_of(overlapping, "x @ w"))


def plant_in_kernels(monkeypatch, old, new, condition=lambda planned: True):
    """The code generator, and it alone, takes one primitive for another."""

    def swap(old, new):
        return lambda op: setattr(op, "primitive", new) if op.primitive is old else None

    def faulty(planned, *options, right=generation.write_program):
        if not condition(planned):
            return right(planned, *options)
        program = right(with_tile_ops_changed(planned, swap(old, new)), *options)
        with_tile_ops_changed(planned, swap(new, old))
        return program

    monkeypatch.setattr(generation, "write_program", faulty)


def test_a_bad_kernel_is_narrowed_to_its_op(monkeypatch):
    plant_in_kernels(monkeypatch, primitives.tanh, primitives.erf)
    report = lm.verify(model, X, W)
    assert (report.stage, report.op) == ("target", "tanh"), report
    assert report.location == line_of(model, "np.tanh")
    assert "planned" in report.agreed


def test_a_bad_kernel_in_a_branch_in_a_loop(monkeypatch):
    plant_in_kernels(monkeypatch, primitives.tanh, primitives.erf)
    report = lm.verify(looping, X, W, onp.array(0))
    assert (report.stage, report.location) == ("target", line_of(looping, "np.tanh")), report


def test_a_kernel_that_is_bad_only_when_fused_lists_its_lines(monkeypatch):
    def is_fused(planned):
        return any(op.primitive is primitives.multiply for op in planned.body.walk())

    plant_in_kernels(monkeypatch, primitives.tanh, primitives.erf, is_fused)
    report = lm.verify(model, X, W)
    assert report.stage == "target"
    assert line_of(model, "np.tanh") in (report.location, *report.fused_with)


def test_a_fault_between_the_kernels(monkeypatch):
    def has_loop(planned):
        return any(op.primitive is primitives.while_loop for op in planned.body.ops)

    plant_in_kernels(monkeypatch, primitives.tanh, primitives.erf, has_loop)
    report = lm.verify(looping, X, W, onp.array(0))
    assert report.stage == "target"
    assert "whole executable" in report.problem


def test_a_rewrite_that_keeps_a_loop_from_ending(monkeypatch):
    def one_is_zero(op, right=algebra._unchanged_operand):
        return op.operands[0] if op.primitive is primitives.add else right(op)

    monkeypatch.setattr(algebra, "_unchanged_operand", one_is_zero)
    report = lm.verify(looping, X, W, onp.array(0))
    assert (report.stage, report.location) == ("simplified", line_of(looping, "count += 1")), report


def test_swapped_results(monkeypatch):
    def faulty(function, target, right=pipeline.divide_subnets):
        divided = right(function, target)
        divided.body.results.reverse()
        return divided

    monkeypatch.setattr(pipeline, "divide_subnets", faulty)
    assert lm.verify(lambda x: (x + 1, x * 2), X).stage == "subnets"


def test_a_pass_that_crashes(monkeypatch):
    monkeypatch.setattr(pipeline, "plan_addresses", lambda function: {}["lost"])
    report = lm.verify(model, X, W)
    assert (report.stage, report.problem) == ("planned", "the pass crashed: KeyError: 'lost'")


def test_a_pass_that_makes_ill_formed_ir(monkeypatch):
    def faulty(function, right=pipeline.simplify, **options):
        simplified = right(function, **options)
        ops = simplified.body.ops
        ops[:] = [op for op in ops if op.primitive is not primitives.multiply]
        return simplified

    monkeypatch.setattr(pipeline, "simplify", faulty)
    report = lm.verify(model, X, W)
    assert (report.stage, report.location) == ("simplified", line_of(model, "np.tanh")), report
    assert "ill-formed" in report.problem
