"""Layers against plain NumPy, and against the outputs that MindSpore recorded."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from nn.cases import FUTURE, LABELS, LENGTHS, PADDED, SHARES, normal
from numpy.testing import assert_allclose

import lamina as lm
from lamina import Tensor, context, nn

SAMPLES = Path(__file__).parents[1] / "fixtures/mindspore"
ROWS, IMAGE, STEPS = normal((3, 4)), normal((2, 4, 6, 7)), normal((5, 2, 4))
modes = pytest.mark.parametrize("mode", [context.PYNATIVE_MODE, context.GRAPH_MODE])


def randomized(layer):
    """The layer's Parameters as arrays, after giving them all random values."""
    for name, parameter in layer.parameters_and_names():
        parameter.set_data(normal(parameter.shape, name) / 2)
    return {name: each.asnumpy().copy() for name, each in layer.parameters_and_names()}


def close(got, wanted):
    assert got.shape == np.shape(wanted)
    assert_allclose(got.asnumpy(), wanted, 1e-4, 1e-5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def standardized(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def windows(x, size, stride, padding, fill=0.0):
    x = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(x, size, (2, 3))[:, :, ::stride, ::stride]


def test_lenet_and_mlp_give_mindspores_outputs():
    lenet = nn.SequentialCell(
        {
            "conv1": nn.Conv2d(1, 4, 3, pad_mode="valid"),
            "bn1": nn.BatchNorm2d(4),
            "first": nn.SequentialCell(nn.ReLU(), nn.MaxPool2d(2, 2)),
            "conv2": nn.Conv2d(4, 6, 4, has_bias=True),
            "second": nn.SequentialCell(nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten()),
            "fc": nn.Dense(54, 10, activation="softmax"),
        }
    )
    mlp = nn.SequentialCell({"fc1": nn.Dense(4, 8, activation="relu"), "fc2": nn.Dense(8, 3)})
    for net, name in [(lenet, "lenet_bn"), (mlp, "mlp")]:
        weights, io = np.load(SAMPLES / f"{name}_params.npz"), np.load(SAMPLES / f"{name}_io.npz")
        assert sorted(net.parameters_dict()) == sorted(weights)
        for key, parameter in net.parameters_dict().items():
            parameter.set_data(weights[key])
        close(net(Tensor(io["x0"])), io["y0"])
        close(lm.jit(net)(Tensor(io["x0"])), io["y0"])


SPREAD = SHARES * 15 - 7.3
TAPS = windows(IMAGE, (3, 3), 2, [(0, 1), (1, 1)], np.nan)
WITHOUT_PARAMETERS = [
    (nn.ReLU6(), SPREAD, SPREAD.clip(0, 6)),
    (nn.LeakyReLU(), SPREAD, np.maximum(SPREAD, 0.2 * SPREAD)),
    (nn.HSwish(), SPREAD, SPREAD * (SPREAD + 3).clip(0, 6) / 6),
    (nn.ELU(), SPREAD, np.where(SPREAD > 0, SPREAD, np.expm1(SPREAD))),
    (nn.SeLU(), SPREAD, 1.050701 * np.where(SPREAD > 0, SPREAD, 1.673263 * np.expm1(SPREAD))),
    (nn.Mish(), SPREAD, SPREAD * np.tanh(np.log1p(np.exp(SPREAD)))),
    (nn.GELU(), ROWS, ROWS * sigmoid(1.5957691 * (ROWS + 0.044715 * ROWS**3))),
    (nn.GLU(), ROWS, ROWS[:, :2] * sigmoid(ROWS[:, 2:])),
    (nn.LogSigmoid(), np.float32([-200, 0, 200]), [-200, np.log(0.5), 0]),
    (nn.MaxPool2d(3, 2, "same"), IMAGE, np.nanmax(TAPS, (4, 5))),
    (nn.AvgPool2d(3, 2, "same"), IMAGE, np.nanmean(TAPS, (4, 5))),
    (nn.AvgPool2d(3, 2, "pad", 1), IMAGE, windows(IMAGE, (3, 3), 2, [(1, 1)] * 2).mean((4, 5))),
    (nn.MaxPool1d(2, 2, "pad", ceil_mode=True), np.float32([[1, 3, 2]]), [[3, 2]]),
    (nn.AdaptiveAvgPool1d(3), np.float32([[1, 3, 2, 8, 2]]), [[2, 13 / 3, 5]]),
    (nn.AdaptiveMaxPool1d(3), np.float32([[1, 3, 2, 0, 1]]), [[3, 3, 1]]),
    (nn.AdaptiveAvgPool2d(1), IMAGE, IMAGE.mean((2, 3), keepdims=True)),
    (nn.ReflectionPad1d((2, 1)), ROWS, np.pad(ROWS, [(0, 0), (2, 1)], "reflect")),
    (nn.Pad(((1, 0), (0, 2)), "SYMMETRIC"), ROWS, np.pad(ROWS, [(1, 0), (0, 2)], "symmetric")),
    (nn.Upsample(scale_factor=2), IMAGE, IMAGE.repeat(2, 2).repeat(2, 3)),
    (nn.PixelShuffle(2), np.float32([1, 2, 3, 4]).reshape(4, 1, 1), [[[1, 2], [3, 4]]]),
    (
        nn.Unfold([1, 3, 3, 1], [1, 2, 2, 1], [1, 1, 1, 1], "same"),
        IMAGE,
        np.nan_to_num(TAPS).transpose(0, 4, 5, 1, 2, 3).reshape(2, 36, 3, 4),
    ),
    (nn.LayerNorm((4,)), ROWS + 100, standardized(ROWS.astype(float), -1, 1e-7)),
    (nn.InstanceNorm2d(4), IMAGE, standardized(IMAGE, (2, 3))),
    (nn.GroupNorm(2, 4), IMAGE, standardized(IMAGE.reshape(2, 2, -1), 2).reshape(IMAGE.shape)),
    (nn.RMSNorm(4), ROWS, ROWS / np.sqrt((ROWS**2).mean(-1, keepdims=True) + 1e-6)),
]


@pytest.mark.parametrize(
    ("layer", "x", "wanted"), WITHOUT_PARAMETERS, ids=lambda x: type(x).__name__
)
def test_layer_matches_numpy(layer, x, wanted):
    close(layer(Tensor(x)), wanted)


LOGS = np.log(softmax(ROWS))
PICKED = -LOGS[range(3), LABELS]
DISTANCES = [np.linalg.norm(ROWS - other + 1e-6, axis=1) for other in (SHARES, ROWS[::-1])]
LOSSES = [
    (nn.MSELoss(), [SHARES], ((ROWS - SHARES) ** 2).mean()),
    (nn.L1Loss("sum"), [SHARES], abs(ROWS - SHARES).sum()),
    (nn.SoftmaxCrossEntropyWithLogits(), [SHARES], -(SHARES * LOGS).sum(1)),
    (nn.SoftmaxCrossEntropyWithLogits(True, "mean"), [LABELS], PICKED.mean()),
    (nn.SoftmaxCrossEntropyWithLogits(True), [np.int32([2, -1, 255])], PICKED * [1, 0, 0]),
    (nn.CrossEntropyLoss(ignore_index=0), [LABELS], PICKED[[0, 2]].mean()),
    (nn.CrossEntropyLoss(label_smoothing=0.2), [LABELS], 0.8 * PICKED.mean() - 0.2 * LOGS.mean()),
    (
        nn.BCEWithLogitsLoss("none"),
        [SHARES],
        -SHARES * np.log(sigmoid(ROWS)) - (1 - SHARES) * np.log(sigmoid(-ROWS)),
    ),
    (nn.SoftMarginLoss(), [SHARES], np.log1p(np.exp(-ROWS * SHARES)).mean()),
    (
        nn.TripletMarginLoss(),
        [SHARES, ROWS[::-1]],
        (DISTANCES[0] - DISTANCES[1] + 1).clip(0).mean(),
    ),
    (nn.ClipByNorm(1), [2.0], ROWS * (2 / np.linalg.norm(ROWS, axis=1, keepdims=True)).clip(0, 1)),
]


@pytest.mark.parametrize(("loss", "others", "wanted"), LOSSES, ids=lambda x: type(x).__name__)
def test_loss_matches_numpy(loss, others, wanted):
    close(loss(Tensor(ROWS), *map(Tensor, others)), wanted)


def test_a_masked_class_leaves_the_loss_finite():
    logits = Tensor([[0.0, 0.0, -np.inf]])
    close(nn.SoftmaxCrossEntropyWithLogits()(logits, Tensor([[1.0, 0.0, 0.0]])), [np.log(2)])
    close(nn.CrossEntropyLoss()(logits, Tensor([0])), np.log(2))


def test_ctc_sums_over_every_alignment():
    shares = softmax(normal((4, 1, 3)))
    for target in ([1, 1], [2], [1, 2, 1], [1, 1, 1]):
        total = sum(
            shares[range(4), 0, path].prod()
            for path in itertools.product(range(3), repeat=4)
            if [label for label, _ in itertools.groupby(path) if label] == target
        )
        loss = nn.CTCLoss(reduction="sum")(Tensor(np.log(shares)), [target], [4], [len(target)])
        close(loss, -np.log(total) if total else np.inf)


def test_image_scores():
    a, b = IMAGE, IMAGE + normal(IMAGE.shape, "noise")
    close(nn.PSNR(4.0)(a, b), 10 * np.log10(16 / ((a - b) ** 2).mean((1, 2, 3))))
    bell = np.exp(-(np.arange(-1, 2)[:, None] ** 2 + np.arange(-1, 2) ** 2) / 4.5)

    def blur(x):
        return (windows(x, (3, 3), 1, [(0, 0)] * 2) * bell / bell.sum()).sum((4, 5))

    luminance = (2 * blur(a) * blur(b) + 0.04**2) / (blur(a) ** 2 + blur(b) ** 2 + 0.04**2)
    variances = blur(a * a) - blur(a) ** 2 + blur(b * b) - blur(b) ** 2
    structure = (2 * (blur(a * b) - blur(a) * blur(b)) + 0.12**2) / (variances + 0.12**2)
    close(nn.SSIM(4.0, 3)(a, b), (luminance * structure).mean((1, 2, 3)))


def test_convolution_puts_odd_padding_last_in_either_format():
    layer = nn.Conv2d(4, 3, (3, 2), 2, has_bias=True)
    weights = randomized(layer)
    taps = windows(IMAGE, (3, 2), 2, [(0, 1), (0, 1)])
    wanted = (
        np.einsum("nchwij,ocij->nohw", taps, weights["weight"]) + weights["bias"][:, None, None]
    )
    close(layer(IMAGE), wanted)
    inits = {"weight_init": Tensor(np.moveaxis(weights["weight"], 1, -1)), "bias_init": layer.bias}
    last = nn.Conv2d(4, 3, (3, 2), 2, has_bias=True, data_format="NHWC", **inits)
    close(last(np.moveaxis(IMAGE, 1, -1)), np.moveaxis(wanted, 1, -1))


def test_transposed_convolution_stamps_its_kernel():
    layer = nn.Conv1dTranspose(1, 1, 3, 2, "valid", weight_init=Tensor([[[1.0, 2.0, 3.0]]]))
    assert layer.weight.shape == (1, 1, 1, 3)
    close(layer(Tensor([[[1.0, 10.0]]])), [[[1, 2, 13, 20, 30]]])


@modes
def test_batch_norm_tracks_statistics_once_a_step_and_only_in_training(mode):
    context.set_context(mode=mode)
    layer = nn.BatchNorm2d(4).set_train()
    close(layer(IMAGE), standardized(IMAGE, (0, 2, 3)))
    lm.grad(layer, None, layer.trainable_params())(Tensor(IMAGE))
    mean, variance = 0.19 * IMAGE.mean((0, 2, 3)), 0.81 + 0.19 * IMAGE.var((0, 2, 3), ddof=1)
    wanted = (IMAGE - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-5)
    close(layer.set_train(False)(IMAGE), wanted)
    close(layer.moving_mean, mean)
    close(layer.moving_variance, variance)


@modes
def test_dropout_keeps_the_mean_and_draws_afresh(mode):
    context.set_context(mode=mode)
    lm.set_seed(1)
    layer, x = nn.Dropout(0.8), lm.ops.ones((100, 100))
    close(layer(x), x)
    first, second = layer.set_train()(x).asnumpy(), layer(x).asnumpy()
    assert set(first.ravel()) == {0, 1.25} and abs(first.mean() - 1) < 0.02
    assert (first != second).any()


def test_channel_dropout_takes_whole_channels():
    lm.set_seed(1)
    kept = nn.Dropout2d(0.5).set_train()(lm.ops.ones((8, 8, 2, 3))).asnumpy().sum((2, 3))
    assert set(kept.ravel()) == {0, 12}


def gru_step(x, state, weight_ih, weight_hh, bias_ih, bias_hh):
    (h,) = state
    a, b = np.split(weight_ih @ x + bias_ih, 3), np.split(weight_hh @ h + bias_hh, 3)
    z = sigmoid(a[1] + b[1])
    return [(1 - z) * np.tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]) + z * h]


def lstm_step(x, state, weight_ih, weight_hh, bias_ih, bias_hh):
    i, f, g, o = np.split(weight_ih @ x + bias_ih + weight_hh @ state[0] + bias_hh, 4)
    c = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
    return [sigmoid(o) * np.tanh(c), c]


@pytest.mark.parametrize(("kind", "step"), [(nn.GRU, gru_step), (nn.LSTM, lstm_step)])
def test_each_direction_reads_only_a_sequences_own_steps(kind, step):
    layer = kind(4, 3, bidirectional=True)
    weights, wanted, last = randomized(layer), np.zeros((5, 2, 2, 3)), np.zeros((2, 2, 3))
    for sample, (side, suffix) in itertools.product(range(2), enumerate(["_l0", "_l0_reverse"])):
        own = [weights[name + suffix] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
        state = [np.zeros(3)] * (2 if kind is nn.LSTM else 1)
        for time in range(LENGTHS[sample])[:: -1 if side else 1]:
            state = step(STEPS[time, sample], state, *own)
            wanted[time, sample, side], last[side, sample] = state[0], state[-1]
    output, end = layer(Tensor(STEPS), None, Tensor(LENGTHS))
    close(output, wanted.reshape(5, 2, 6))
    close(end[1] if kind is nn.LSTM else end, last)


def test_a_longer_sequence_gives_no_longer_a_graph():
    layer = nn.RNN(4, 3)
    graphs = [lm.compile(layer, lm.ops.ones((n, 2, 4))).stages["graph"] for n in (3, 300)]
    assert len({str(graph).count("\n") for graph in graphs}) == 1


def test_attention_matches_numpy():
    layer = nn.MultiheadAttention(4, 2)
    weights = randomized(layer)
    packed = STEPS @ weights["in_proj_weight"].T + weights["in_proj_bias"]
    q, k, v = (part.reshape(5, 2, 2, 2) for part in np.split(packed, 3, -1))
    scores = np.einsum("qnhd,knhd->nhqk", q, k) / np.sqrt(2)
    shares = softmax(np.where(FUTURE | PADDED[:, None, None], -np.inf, scores))
    mixed = np.einsum("nhqk,knhd->qnhd", shares, v).reshape(5, 2, 4)
    output, averaged = layer(STEPS, STEPS, STEPS, PADDED, attn_mask=FUTURE)
    close(output, mixed @ weights["out_proj.weight"].T + weights["out_proj.bias"])
    close(averaged, shares.mean(1))


def test_a_subclass_can_apply_its_layer_with_another_weight():
    conv, dense = nn.Conv2d(4, 3, 3, 2, has_bias=True), nn.Dense(4, 2)
    close(conv.bias_add(conv.conv2d(IMAGE, conv.weight), conv.bias), conv(IMAGE))
    close(dense.bias_add(dense.matmul(ROWS, dense.weight), dense.bias), dense(ROWS))
