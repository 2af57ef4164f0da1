"""What each pass achieves, read off the stages of small programs."""

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stage_checks import check_stages, fixed_target, traced

import lamina as lm
import lamina.numpy as np
from lamina import primitives
from lamina.compiler.arena import ALIGNMENT, Lifetime, assign_offsets
from lamina.compiler.pipeline import run_passes
from lamina.ir import Function
from lamina.ir.interpreter import run


def normal(*shape, seed=0):
    return numpy.random.default_rng(seed).standard_normal(shape, numpy.float32)


def stages(function, *arrays):
    return run_passes(traced(function, *arrays), fixed_target())


def names(function):
    return [op.primitive.name for each in function.with_callees() for op in each.body.walk()]


def loops(function):
    return [op for op in function.body.walk() if op.primitive is primitives.tile_loop]


def arena_bytes(planned):
    return [op for op in planned.body.ops if op.primitive.name == "allocate"][-1].result.type.nbytes


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def test_simplify_folds_merges_and_removes():
    def function(x):
        np.tanh(x)
        return np.exp(x.T.T * 1) + np.exp(x) * (np.array(2.0) + np.array(3.0))

    found = names(stages(function, normal(3, 4))["simplified"])
    assert sorted(found) == ["add", "constant", "exp", "multiply"]


@pytest.mark.parametrize("number", [numpy.nan, numpy.inf, -0.0])
def test_simplify_keeps_special_values(number):
    x = numpy.array([number], numpy.float32)
    simplified = stages(lambda x: (x * 0, x - x, x + 0.0, x / x), x)["simplified"]
    with numpy.errstate(all="ignore"):
        expected = [x * 0, x - x, x + 0.0, x / x]
    for actual, wanted in zip(run(simplified, [x]), expected, strict=True):
        assert actual.tobytes() == wanted.tobytes()


def test_invariant_work_leaves_a_loop():
    def function(x, w):
        return lm.scan(lambda h, _: (h @ np.exp(w), None), x, None, length=3)[0]

    simplified = stages(function, normal(2, 4), normal(4, 4))["simplified"]
    assert "exp" in [op.primitive.name for op in simplified.body.ops]
    assert names(simplified).count("exp") == 1


def test_what_the_target_lacks_runs_in_a_host_subnet():
    def function(x):
        return np.tanh(np.abs((x + 1).astype(lm.complex64) * 1j))

    x = normal(5)
    compiled = check_stages(traced(function, x), [x], fixed_target())
    devices = [callee.device for callee in compiled.stages["subnets"].with_callees()[1:]]
    assert devices == ["cpu", "host", "cpu"]
    numpy.testing.assert_allclose(compiled.executable.run(x)[0], numpy.tanh(abs(x + 1)), 1e-5)


def stencil(x):
    for _ in range(3):
        x = x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]
    return x


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (softmax, [(1031, 517)]),
        (stencil, [(701, 1201)]),
        (lambda x, w, b: np.maximum(x @ w + b, 0), [(301, 203), (203, 157), (157,)]),
        (lambda q, k, v: softmax(q @ k.mT) @ v, [(16, 301, 32)] * 3),
    ],
)
def test_plain_code_becomes_one_group_of_many_tiles(function, shapes):
    arrays = [normal(*shape, seed=at) for at, shape in enumerate(shapes)]
    planned = check_stages(traced(function, *arrays), arrays, fixed_target()).stages["planned"]
    (loop,) = loops(planned)
    assert sum(numpy.prod(grid) for grid in loop.attrs["grids"]) > 1
    assert arena_bytes(planned) == 0


def test_tiles_fit_the_local_memory():
    (loop,) = loops(stages(softmax, normal(4096, 2048))["planned"])
    tiles = [result for region in loop.regions for op in region.ops for result in op.results]
    assert max(tile.type.nbytes for tile in tiles) <= fixed_target().hardware.local_bytes


def test_a_long_sum_is_shared_out_and_accurate():
    x = numpy.full(3_000_017, 0.1, numpy.float32)
    compiled = check_stages(traced(np.sum, x), [x], fixed_target())
    assert len(loops(compiled.stages["planned"])) == 2
    numpy.testing.assert_allclose(compiled.executable.run(x)[0], x.sum(dtype=float), 2e-5)


def test_the_arena_is_reused():
    def chain(x, w):
        for _ in range(12):
            x = np.tanh(w @ x).T
        return x

    x = normal(512, 512)
    assert 0 < arena_bytes(stages(chain, x, x)["planned"]) <= 3 * x.nbytes


def test_an_argument_is_updated_without_a_copy():
    def function(cache, row, position):
        cache = cache.copy()
        cache[position] = row
        return cache.sum(axis=0), cache

    arrays = [normal(4096, 64), normal(64), numpy.array(7)]
    graph = traced(function, *arrays)
    compiled = check_stages(Function("step", graph.body, updates=(0,)), arrays, fixed_target())
    assert "copy" not in names(compiled.stages["planned"])
    assert arena_bytes(compiled.stages["planned"]) < arrays[0].nbytes // 4


def test_arguments_can_swap():
    arrays = [normal(9), normal(9, seed=1)]
    graph = traced(lambda a, b: (a, b, a), *arrays)
    check_stages(Function("swap", graph.body, updates=(0, 1)), arrays, fixed_target())


def test_an_activation_saves_few_tensors_for_its_gradient():
    def loss(w, x):
        h = x @ w
        return ((0.5 * h * (1 + np.tanh(0.8 * (h + 0.04 * h * h * h)))) @ w).sum() ** 2

    w, x = normal(512, 512) / 30, normal(1024, 512, seed=1)
    compiled = check_stages(traced(lm.grad(loss), w, x), [w, x], fixed_target(), 1e-3)
    assert arena_bytes(compiled.stages["planned"]) <= 5 * x.nbytes


def test_equal_layers_share_their_code():
    def network(depth):
        def function(x, w):
            for _ in range(depth):
                x = softmax(w @ x)
            return x

        x = normal(256, 256)
        return fixed_target().build(stages(function, x, x)["planned"]).code.count("define internal")

    assert network(24) <= network(4) + 4


def test_the_stages_leave_their_input_unchanged():
    x = normal(33, 65)
    graph = traced(softmax, x)
    before = names(graph)
    run_passes(graph, fixed_target())
    assert names(graph) == before


@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 20), st.integers(0, 9))))
def test_live_blocks_never_overlap(blocks):
    blocks = [Lifetime(nbytes, first, first + length) for nbytes, first, length in blocks]
    offsets, size = assign_offsets(blocks)
    for step in range(30):
        taken = numpy.zeros(size, int)
        for block, offset in zip(blocks, offsets, strict=True):
            assert offset % ALIGNMENT == 0 and offset + block.nbytes <= size
            taken[offset : offset + block.nbytes] += block.first <= step <= block.last
        assert taken.max(initial=0) <= 1


@pytest.mark.parametrize("shape", [(), (3,), (1, 3), (5, 1)])
def test_a_scan_over_a_broadcast_never_makes_the_whole_of_it(shape):
    def total(x):
        rows = np.broadcast_to(x, (5, 3))
        return lm.scan(lambda carry, row: (carry * 2 + row, None), np.zeros(3), rows)[0]

    x = numpy.asarray(normal(*shape))
    assert "5x3x" not in str(stages(total, x)["simplified"])
    wanted = 2.0 ** numpy.arange(4, -1, -1) @ numpy.broadcast_to(x, (5, 3))
    numpy.testing.assert_allclose(lm.jit(total)(lm.Tensor(x)), wanted, 1e-5)
