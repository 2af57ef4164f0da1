"""Functional ops against NumPy, where they are more than a NumPy function under another name."""

import numpy as np
import pytest
from nn.cases import PICKS, POINTS, leaves, normal
from numpy.testing import assert_allclose

import lamina as lm
from lamina import Parameter, Tensor, ops

X, ROWS, IMAGE = normal((2, 4, 7)), normal((3, 4)), normal((1, 2, 4, 6))
LINE = np.float32([[[0, 1, 4, 9]]])
LONG = normal((1, 1, 300))
IDENTITY = np.float32([[[1, 0, 0], [0, 1, 0]]])
both_modes = pytest.mark.parametrize("mode", [lambda f: f, lm.jit], ids=["eager", "jit"])


def added(x, key, updates):
    x = np.array(x)
    np.add.at(x, key, updates)
    return x


TABLE = [
    (lambda: ops.mean(X, ()), X.mean()),
    (lambda: ops.reduce_sum(X, 1, True), X.sum(1, keepdims=True)),
    (lambda: ops.max(X, 1), (X.max(1), X.argmax(1))),
    (lambda: ops.median(X, 1)[0], np.sort(X, 1)[:, 1]),
    (lambda: ops.topk(X, 2), (-np.sort(-X)[..., :2], np.argsort(-X)[..., :2])),
    (lambda: ops.topk(X, 1, 1, False), (X.min(1, keepdims=True), X.argmin(1, keepdims=True))),
    (lambda: ops.unique([3, 1, 3, 2]), ([3, 1, 2], [0, 1, 0, 2])),
    (lambda: ops.div([7, -7], 2, rounding_mode="trunc"), [3, -3]),
    (lambda: ops.xlogy([0.0, 2.0], [0.0, 3.0]), [0, 2 * np.log(3)]),
    (lambda: ops.split(X, 3, 2), tuple(np.split(X, [3, 6], 2))),
    (lambda: ops.chunk(X, 3, 1), tuple(np.split(X, 2, 1))),
    (lambda: ops.slice(X, (0, 1, 2), (1, -1, 3)), X[:1, 1:, 2:5]),
    (lambda: ops.flatten(X), X.reshape(2, 28)),
    (lambda: ops.broadcast_to(ROWS, (2, -1, 4)), np.stack([ROWS] * 2)),
    (lambda: ops.pad(ROWS, (1, -2, 0, 1)), np.pad(ROWS[:, :2], [(0, 1), (1, 0)])),
    (lambda: ops.gather(X, PICKS, 2, 1), np.stack([X[0][:, PICKS[0]], X[1][:, PICKS[1]]])),
    (lambda: ops.gather_elements(ROWS, 1, PICKS), np.take_along_axis(ROWS[:2], PICKS, 1)),
    (lambda: ops.gather_nd(ROWS, POINTS), ROWS[tuple(POINTS.T)]),
    (lambda: ops.scatter_nd(POINTS, ROWS[:, 0], (3, 4)), added(ROWS * 0, (*POINTS.T,), ROWS[:, 0])),
    (lambda: ops.scatter(np.zeros((1, 3)), 1, [[2, 0]], [[5, 6]]), [[6, 0, 5]]),
    (lambda: ops.index_add(Tensor(ROWS), [1, 1], ROWS[:, :2], 1)[:, 1], ROWS[:, [0, 1, 1]].sum(1)),
    (
        lambda: ops.unsorted_segment_sum(ROWS, [1, -1, 1], 2),
        np.stack([0 * ROWS[0], ROWS[::2].sum(0)]),
    ),
    (lambda: ops.masked_select(ROWS, ROWS > 0), ROWS[ROWS > 0]),
    (lambda: ops.reverse_sequence([[1, 2, 3], [4, 5, 6]], [2, 3], 1), [[2, 1, 3], [6, 5, 4]]),
    (lambda: ops.sequence_mask([1, 2]), [[True, False], [True, True]]),
    (lambda: ops.clip_by_global_norm((Tensor([3.0]), Tensor(4.0))), ([0.6], 0.8)),
    (lambda: ops.clip_by_global_norm((Tensor(np.float16([300, 400])),), 625), ([300, 400],)),
    (lambda: ops.clip_by_norm([Tensor([3.0, -4.0])], 2, np.inf), ([1.5, -2],)),
    (lambda: ops.clip_by_value(Tensor([np.nan, 5, -5]), -1, Tensor([2.0])), [np.nan, 2, -1]),
    (lambda: lm.grad(ops.clamp)(Tensor([0.0, 1.0, 2.0]), 0, 1), [1, 1, 0]),
    (
        lambda: ops.layer_norm(X, 7),
        (X - X.mean(2)[..., None]) / (X.var(2)[..., None] + 1e-5) ** 0.5,
    ),
    (
        lambda: ops.interpolate(LINE, 7, mode="linear", align_corners=True),
        [[[0, 0.5, 1, 2.5, 4, 6.5, 9]]],
    ),
    (lambda: ops.interpolate(LINE, scale_factor=0.5, mode="linear"), [[[0.5, 6.5]]]),
    (lambda: ops.interpolate(LINE, 2, mode="nearest-exact"), [[[1, 9]]]),
    (lambda: ops.interpolate(LINE, 6), [[[0, 0, 1, 4, 4, 9]]]),
    (
        lambda: ops.interpolate(LONG, 77, mode="linear")[0, 0],
        np.interp((np.arange(77) + 0.5) * 300 / 77 - 0.5, np.arange(300), LONG[0, 0]),
    ),
    (lambda: ops.grid_sample(IMAGE, ops.affine_grid(IDENTITY, IMAGE.shape)), IMAGE),
    (lambda: ops.grid_sample(LINE[None], np.float32([[[[1, 0], [3, 0]]]])), [[[[4.5, 0]]]]),
    (lambda: ops.fold(ops.unfold(IMAGE, 2, stride=2), (4, 6), 2, stride=2), IMAGE),
    (lambda: ops.pixel_shuffle(ops.pixel_unshuffle(IMAGE, 2), 2), IMAGE),
    (lambda: ops.max_pool2d(-np.ones((1, 1, 2, 3)), 2, 2, 1, 1, True)[1], [[[[0, 1], [3, 4]]]]),
    (
        lambda: ops.conv_transpose2d(
            LINE[None], np.ones((1, 1, 1, 3)), None, (1, 2), (0, 1), (0, 1)
        ),
        [[[[0, 1, 1, 5, 4, 13, 9, 9]]]],
    ),
    (lambda: lm.grad(lambda w: ops.embedding([0, 1], w, 0).sum())(Tensor(ROWS))[:, 0], [0, 1, 0]),
]


@pytest.mark.parametrize(("function", "wanted"), TABLE, ids=range(len(TABLE)))
def test_op_matches_numpy(function, wanted):
    results = wanted if isinstance(wanted, tuple) else [wanted]
    for got, one in zip(leaves(function()), results, strict=True):
        assert got.shape == np.shape(one)
        assert_allclose(got.asnumpy(), one, 1e-5, 1e-5)


@both_modes
def test_assignments_happen_in_program_order(mode, capsys):
    total = Parameter(np.zeros(3, np.float32))

    def step(x):
        ops.assign(total, x)
        before = total * 1
        ops.assign_add(total, x)
        ops.scatter_add(total, Tensor([0, 0]), x[:2])
        ops.print_("total", total.value())
        return ops.depend(before, ops.assign_sub(total, 1))

    step = mode(step)
    assert [step(Tensor([1.0, 2.0, 3.0])).tolist() for _ in range(2)] == [[1, 2, 3]] * 2
    assert total.tolist() == [4, 3, 5]
    assert capsys.readouterr().out == "total\n[5. 4. 6.]\n" * 2


def test_random_ops_have_their_distributions():
    lm.set_seed(3)
    many, weights = (4000,), Tensor([1.0, 0.0, 3.0])
    for draw, mean, deviation in [
        (ops.normal(many, 2.0, 0.5), 2, 0.5),
        (ops.uniform(many, Tensor(1.0), Tensor(4.0)), 2.5, 0.75**0.5),
        (ops.randint(0, 4, many), 1.5, 1.25**0.5),
        (ops.bernoulli(ops.ones(many), 0.2), 0.2, 0.4),
        (ops.multinomial(weights, 4000), 1.5, 0.75**0.5),
        (ops.multinomial(ops.tile(weights, (4000, 1)), 2, False)[:, 0], 1.5, 0.75**0.5),
        (ops.gumbel_softmax(ops.tile(ops.log(weights), (4000, 1)), hard=True)[:, 0], 0.25, 0.433),
    ]:
        assert_allclose([draw.asnumpy().mean(), draw.asnumpy().std()], [mean, deviation], atol=0.05)
    assert sorted(ops.randperm(5).tolist()) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("transform", [lambda f: f, lm.jit], ids=["eager", "compiled"])
def test_an_ops_seed_stands_in_for_the_global_one(transform):
    @transform
    def draws(x):
        seeded = [ops.randn(8, seed=1), ops.dropout(x, seed=2), ops.shuffle(x.cumsum(), seed=3)]
        return ops.stack([*seeded, ops.randperm(8, 4, dtype=x.dtype), ops.rand(8)])

    runs = []
    for global_seed in (5, 6):
        lm.set_seed(global_seed)
        runs.append([draws(ops.ones(8)).asnumpy() for _ in range(2)])
    assert (runs[0][0] == runs[1][0]).all(1).tolist() == [True, True, True, True, False]
    assert (runs[0][0] == runs[0][1]).all(1).tolist() == [False, False, False, True, False]


def test_resizing_keeps_a_nan_among_its_neighbours():
    x = np.ones((1, 1, 9, 9), np.float32)
    x[..., 0, 0] = np.nan
    spoilt = np.isnan(ops.interpolate(x, (13, 13), mode="bilinear", align_corners=True).asnumpy())
    assert np.argwhere(spoilt[0, 0]).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_identity_copies_each_item_of_a_tuple():
    given = ops.ones(2), ops.ones(3)
    copies = ops.identity(given)
    given[0][0] = 5
    assert [each.tolist() for each in copies] == [[1, 1], [1, 1, 1]]
