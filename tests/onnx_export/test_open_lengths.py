"""A file with open lengths is right at lengths that it has not seen, or is not written."""

import numpy
import onnx
import pytest
from onnx_export.networks import NETWORKS, cnn, in_use
from onnx_export.running import assert_runs_as, exported, normal, session_of
from sampling import only_in_full, sampled

import lamina as lm
import lamina.numpy as np
from lamina import nn, ops
from lamina.errors import FileError


def opened(function, shape, folder, axes=(0,)):
    return exported(function, [normal(*shape)], folder, input_names=["x"], dynamic_axes={"x": axes})


def shape_of(port):
    return [each.dim_param or each.dim_value or None for each in port.type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    ("name", "example"), [*sampled(((name, 1) for name in NETWORKS), 4), ("mlp", 4)]
)
def test_network_takes_any_batch(name, example, tmp_path):
    make, shape_for = NETWORKS[name]
    net = make()
    path = opened(net, shape_for(example), tmp_path)
    graph, run = onnx.load(path).graph, session_of(path)
    assert shape_of(graph.input[0])[0] == shape_of(graph.output[0])[0] == "batch"
    for batch in (1, 2, 9):
        assert_runs_as(run, net, normal(*shape_for(batch)))


@only_in_full
@pytest.mark.parametrize("name", ["transformer", "lstm"])
def test_batch_and_sequence_are_open(name, tmp_path):
    make, shape_for = NETWORKS[name]
    net, width = make(), shape_for(1)[-1]
    run = session_of(opened(net, shape_for(1), tmp_path, {0: "batch", 1: "steps"}))
    for lengths in [(1, 1), (3, 1), (1, 11), (7, 7), (2, 33)]:
        assert_runs_as(run, net, normal(*lengths, width))


@only_in_full
def test_image_of_any_size(tmp_path):
    layers = [nn.Conv2d(3, 4, 3, 2, "pad", 1), nn.MaxPool2d(2, 2), nn.AdaptiveAvgPool2d(1)]
    net = in_use(nn.SequentialCell(*layers, nn.Flatten(), nn.Dense(4, 2)))
    run = session_of(opened(net, (1, 3, 16, 16), tmp_path, [0, 2, 3]))
    for shape in [(1, 3, 4, 4), (2, 3, 9, 31), (5, 3, 50, 13)]:
        assert_runs_as(run, net, normal(*shape))


@only_in_full
def test_gradient_takes_any_batch(tmp_path):
    net = cnn()

    def gradients(x):
        return lm.grad(lambda x: (net(x) ** 2).mean(), None, net.trainable_params())(x)

    run = session_of(opened(gradients, (1, 3, 8, 8), tmp_path))
    for batch in (1, 5):
        assert_runs_as(run, gradients, normal(batch, 3, 8, 8), tolerance=1e-4)


def halve_until_small(x):
    while (x * x).mean() > 0.01:
        x = x.reshape(-1, 2, 2).mT.reshape(x.shape) / 2
    return x + np.arange(len(x))[:, None] if x.sum() > 0 else x / len(x)


def assigned(x):
    y = np.zeros((len(x) + 2, 4))
    y[1:-1] = x
    y[np.argmax(x, axis=0)] += 1
    return y


FITTED = {
    "mean": lambda x: x - x.mean(),
    "long mean": lambda x: (x[:, :1] * np.arange(333.0)).mean() + 1,
    "variance": lambda x: np.nan_to_num(x.var(axis=0, ddof=1)),
    "scale": lambda x: x / len(x) ** 0.5 + 0.1 * x.size + 1 / len(x),
    "count": lambda x: (np.arange(len(x)), np.asarray(x.size), np.ones(len(x))),
    "numpy range": lambda x: x * numpy.arange(len(x), 0, -1, dtype="float32")[:, None],
    "numpy mask": lambda x: (x @ x.T) * numpy.tri(len(x), dtype="float32"),
    "causal": lambda x: ops.softmax(np.where(np.tri(len(x), dtype=bool), x @ x.T, -np.inf)),
    "square": lambda x: (x @ x.T).reshape(-1)[::-1],
    "slices": lambda x: (x[1:], x[-1], x[::2], x[::-1], x[: len(x) // 2], x[1::3]),
    "joined": lambda x: np.pad(np.concatenate([x, x * 2]), 1).reshape(2, -1),
    "sorted": lambda x: (np.sort(x, axis=0), np.cumprod(x, axis=0)),
    "assigned": assigned,
    "control": halve_until_small,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FITTED)
def test_constants_follow_the_length(name, tmp_path):
    run = session_of(opened(FITTED[name], (1, 4), tmp_path))
    for length in (1, 2, 3, 4, 5, 8, 17, 64, 101):
        assert_runs_as(run, FITTED[name], normal(length, 4))


def row_by_row(x):
    return np.stack([row * at for at, row in enumerate(list(x))])


@lm.custom_op(out=lambda x: x)
def centre_tiles(x, out):
    for rows in lm.tiles(len(x), 16):
        out[rows] = x[rows] - x[rows].mean(axis=0)


def test_operator_whose_result_depends_on_its_tiles_is_refused(tmp_path):
    with pytest.raises(FileError, match=r"(?s)cannot stay open.*out\[rows\] = "):
        opened(centre_tiles, (4, 4), tmp_path)


UNFITTED = {
    "branch": lambda x: x * 2 if len(x) > 500 else x + 1,
    "special case": lambda x: x * 2 if len(x) == 1 else x + 1,
    "parity": lambda x: x + len(x) % 2,
    "clipped": lambda x: x * min(len(x), 5000),
    "squeeze": lambda x: x.squeeze() + 1,
    "fixed": lambda x: x.reshape(2, 8),
    "table": lambda x: x + numpy.sin(numpy.arange(len(x), dtype="float32"))[:, None],
    "unrolled": row_by_row,
}


@pytest.mark.parametrize("name", UNFITTED)
def test_what_cannot_be_fitted_is_refused_at_its_line(name, tmp_path):
    with pytest.raises(FileError, match="'batch' cannot stay open") as caught:
        opened(UNFITTED[name], (4, 4), tmp_path)
    line = UNFITTED[name].__code__.co_firstlineno + (name == "unrolled")
    assert f'{__file__}", line {line}' in caught.value.problem
    assert not list(tmp_path.iterdir())


def test_lengths_that_the_model_limits(tmp_path):
    table = lm.Parameter(normal(12, 4), "positions")

    def function(x):
        return (x + table[: len(x)]).reshape(len(x) // 2, 8)

    run = session_of(opened(function, (4, 4), tmp_path))
    for length in (2, 6, 12):
        assert_runs_as(run, function, normal(length, 4))
