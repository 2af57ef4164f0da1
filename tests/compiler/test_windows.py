"""Convolution and pooling of random geometry, and the groups that chains of them form."""

import numpy as np
import pytest
from compiler.window_references import WINDOW_REFERENCES
from stage_checks import (
    assert_close,
    check_stages,
    cramped_target,
    fixed_target,
    host_target,
    traced,
    wide_target,
)

import lamina as lm
from lamina import ops, primitives
from lamina.compiler.pipeline import run_passes
from lamina.errors import ShapeError
from lamina.ir import Function, Region, TensorType
from lamina.ir.interpreter import run
from lamina.ops._windows import convolve, sliding_windows, window_max

TARGETS = [host_target, cramped_target, wide_target]
SAME = {"strides": (1, 1), "padding": ((1, 1), (1, 1)), "dilations": (1, 1)}
HALVING = {"window": (2, 2), "strides": (2, 2), "padding": ((0, 0), (0, 0)), "dilations": (1, 1)}


def random_uses(generator, largest=7):
    """Each primitive's name, operands and attributes, for one random geometry."""

    def pick(*options):
        return int(generator.choice(options))

    def each_axis(*options):
        return tuple(pick(*options) for _ in range(rank))

    def data(*shape):
        return generator.normal(size=shape).astype(np.float32)

    rank, groups, batch = pick(1, 2, 2, 2, 3), pick(1, 1, 1, 2, 5), pick(1, 2)
    window, dilations = each_axis(1, 2, 3, 3, 4), each_axis(1, 1, 1, 2)
    padding = tuple(zip(each_axis(0, 1, 2), each_axis(0, 1, 3), strict=True))
    size = tuple(
        max((k - 1) * d + 1 - sum(pad), 1) + pick(*range(largest if rank < 3 else 2))
        for k, d, pad in zip(window, dilations, padding, strict=True)
    )
    moves = {"strides": each_axis(1, 1, 2, 3), "padding": padding, "dilations": dilations}
    width = pick(1, 3, 8, 19)
    x, w = data(batch, groups * width, *size), data(groups * pick(1, 2, 9, 17), width, *window)
    settings, geometry = {**moves, "groups": groups}, {**moves, "window": window}
    y = data(*primitives.conv.evaluate(x, w, **settings).shape)
    tied, pooled = np.rint(x[:, :9]), data(batch, min(groups * width, 9), *y.shape[2:])
    return [
        ("conv", (x, w), settings),
        ("conv_transpose", (y, w), {**settings, "size": size}),
        ("conv_weight", (x, y), {**settings, "window": window}),
        ("max_pool", (tied,), geometry),
        ("max_pool_take", (tied, data(*tied.shape)), geometry),
        ("max_unpool", (tied, pooled), geometry),
        ("sum_pool", (x,), geometry),
        ("sum_unpool", (y,), {**geometry, "size": size}),
    ]


def function_of(uses):
    body, arguments = Region(), []
    for name, arrays, attrs in uses:
        values = [body.add_argument(TensorType(x.shape, x.dtype)) for x in arrays]
        body.results.append(body.append(getattr(primitives, name), values, attrs).result)
        arguments += arrays
    return Function("uses", body), arguments


@pytest.mark.parametrize("seed", range(9))
def test_random_geometry_at_every_stage(seed):
    uses = random_uses(np.random.default_rng(seed))
    function, arguments = function_of(uses)
    for found, (name, arrays, attrs) in zip(run(function, arguments), uses, strict=True):
        expected = WINDOW_REFERENCES[name](*arrays, **attrs).astype(np.float32)
        assert_close(found, expected, f"{name} {attrs}")
    check_stages(function, arguments, TARGETS[seed % len(TARGETS)]())


def _chain(x, first, second, scale):
    x = ops.relu(convolve(x, first, groups=1, **SAME) * scale[:, None, None])
    return window_max(ops.relu(convolve(x, second, groups=1, **SAME)), **HALVING)


def _chain_arguments(size, channels):
    shapes = [(1, 3, size, size), (channels, 3, 3, 3), (channels, channels, 3, 3), (channels,)]
    generator = np.random.default_rng(0)
    return [generator.normal(size=shape).astype(np.float32) for shape in shapes]


def _ops_named(function, name):
    bodies = [each.body for each in function.with_callees()]
    return [op for body in bodies for op in body.walk() if op.primitive.name == name]


def test_a_chain_on_a_large_image_shares_a_group_whose_tiles_have_halos():
    arguments = _chain_arguments(256, 8)
    compiled = check_stages(traced(_chain, *arguments), arguments, fixed_target())
    loops = _ops_named(compiled.stages["groups"], "tile_loop")
    region = max((r for loop in loops for r in loop.regions), key=lambda r: len(r.ops))
    names = [op.primitive.name for op in region.ops]
    assert (names.count("matmul"), names.count("reduce_max")) == (2, 1)
    loads = [op.attrs for op in _ops_named(compiled.stages["groups"], "load")]
    assert any(
        0 < step < size
        for load in loads
        for steps in load["steps"]
        for step, size in zip(steps, load["sizes"], strict=True)
    )


def test_layers_hand_their_images_on_with_channels_last():
    arguments = _chain_arguments(16, 8)
    simplified = run_passes(traced(_chain, *arguments), fixed_target())["simplified"]
    images = [op for op in _ops_named(simplified, "transpose") if op.result.shape[0] == 1]
    assert [op.result.shape for op in images if len(op.result.shape) == 4] == [
        (1, 16, 16, 3),
        (1, 8, 8, 8),
    ]


@pytest.mark.parametrize("target", [host_target, cramped_target])
def test_the_gradient_of_a_chain_at_every_stage(target):
    arguments = _chain_arguments(18, 5)
    gradient = lm.grad(lambda *each: (_chain(*each) ** 2).mean(), (0, 1, 2, 3))
    check_stages(traced(gradient, *arguments), arguments, target(), tolerance=1e-4)


def test_sliding_windows_are_a_copy():
    x = lm.Tensor(np.arange(30.0).reshape(5, 6))
    found = sliding_windows(x, window=(2, 3), strides=(1, 2), dilations=(1, 1))
    expected = np.lib.stride_tricks.sliding_window_view(x.asnumpy().copy(), (2, 3))[:, ::2]
    x[:] = 0
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("image", "filters", "words"),
    [
        ((1, 4, 8, 8), (2, 3, 3, 3), "got 4 channels"),
        ((1, 3, 2, 2), (2, 3, 5, 5), "does not fit"),
        ((3, 8, 8), (2, 3, 3, 3), r"\(batch, channels, \*spatial\)"),
    ],
)
def test_a_wrong_shape_is_explained(image, filters, words):
    with pytest.raises(ShapeError, match=words):
        convolve(lm.numpy.ones(image), lm.numpy.ones(filters), groups=1, **SAME)


def _count_of_products(compiled):
    return len(_ops_named(compiled.stages["simplified"], "matmul"))


@pytest.mark.parametrize("target", [host_target, wide_target])
@pytest.mark.parametrize(
    ("image", "count", "padding"),
    [((1, 40, 15, 18), 48, ((1, 1), (0, 2))), ((1, 128, 6, 6), 128, ((1, 1), (1, 1)))],
)
def test_wide_filters_of_three_by_three_take_fewer_products(target, image, count, padding):
    generator, settings = np.random.default_rng(0), {**SAME, "padding": padding, "groups": 1}
    x, w = (generator.normal(size=s).astype(np.float32) for s in (image, (count, image[1], 3, 3)))
    y = primitives.conv.evaluate(x, w, **settings)
    known = check_stages(traced(lambda x: convolve(x, w, **settings), x), [x], target(), 4e-6)
    assert _count_of_products(known) == 5
    uses = [
        ("conv", (x, w), settings),
        ("conv_transpose", (y, w), {**settings, "size": image[2:]}),
        ("conv_weight", (x, y), {**settings, "window": (3, 3)}),
    ]
    check_stages(*function_of(uses), target(), 4e-6)


def test_a_setting_keeps_every_sum_direct(monkeypatch):
    monkeypatch.setenv("LAMINA_WINOGRAD", "0")
    x, w = np.ones((1, 32, 16, 16), np.float32), np.ones((32, 32, 3, 3), np.float32)
    x[0, 0, 5, 5] = np.nan
    compiled = check_stages(
        traced(lambda x: convolve(x, w, groups=1, **SAME), x), [x], host_target()
    )
    assert _count_of_products(compiled) == 1
    assert np.isnan(compiled.executable.run(x)[0][0, 0]).sum() == 9


@pytest.mark.parametrize("target", TARGETS)
def test_constant_weights_are_read_from_panels(target):
    generator = np.random.default_rng(0)
    x, w = (generator.normal(size=s).astype(np.float32) for s in [(3, 23, 70), (70, 192)])
    compiled = check_stages(traced(lambda x: ops.relu(x @ w + 1), x), [x], target())
    width = target().hardware.matmul_column_bytes // 4
    shapes = [op.result.shape for op in _ops_named(compiled.stages["planned"], "constant")]
    assert [shape for shape in shapes if len(shape) > 1] == [(192 // width, 70, width)]
