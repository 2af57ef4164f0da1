"""What the tests write as MindIR: every primitive on its samples, and some networks."""

import numpy

import lamina as lm
import lamina.numpy as np
from lamina import nn, ops, primitives
from lamina.core.dispatch import bind_all
from lamina.core.storage import read
from lamina.core.tensor import wrap
from lamina.formats.mindir.writing.lowering import GAPS
from lamina.ir import Family, dtypes

SAMPLED = [
    each
    for each in primitives.all_primitives()
    if each.family not in (Family.CONTROL, Family.MEMORY)
    and each not in GAPS
    and not each.dtypes <= dtypes.COMPLEXES
]


def _data(random, shape, dtype):
    if dtype in dtypes.FLOATS:
        return numpy.array(random.normal(size=shape), dtype)
    lowest, limit = -3 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 6
    return numpy.array(random.integers(lowest, limit, shape), dtype)


def primitive_case(primitive, dtype):
    """A function of all samples' operands, those operands, and NumPy's results."""
    random, samples, inputs, expected = numpy.random.default_rng(0), [], [], []
    for sample in primitive.samples():
        given = [
            each if isinstance(each, numpy.ndarray) else _data(random, each, dtype)
            for each in sample.operands
        ]
        if sample.attrs.get("dtype") in dtypes.COMPLEXES:
            continue
        if primitive is primitives.convert:  # Out of range, the result is MindSpore's own.
            given = [abs(each) for each in given]
        with numpy.errstate(all="ignore"):
            results = primitive.evaluate(*given, **sample.attrs)
        expected += results if primitive.multiple_results else [results]
        samples.append((len(given), sample.attrs))
        inputs += given

    def function(*tensors):
        rest, results = iter(tensors), []
        for count, attrs in samples:
            results += bind_all(primitive, *(read(next(rest)) for _ in range(count)), **attrs)
        return tuple(map(wrap, results))

    return function, inputs or [numpy.float32(0)], expected


def is_held(primitive, dtype):
    """Whether the writer takes the primitive's samples in this type."""
    if primitive is primitives.nextafter and dtype in dtypes.HALVES:
        return False
    return dtype in primitive.dtypes and (
        primitive is not primitives.power or dtype.kind not in "iub"
    )


def _normal(*shape):
    return numpy.random.default_rng(shape).standard_normal(shape, numpy.float32)


def _randomized(net):
    for at, parameter in enumerate(net.get_parameters()):
        low = 0.5 if "variance" in parameter.name else -0.5
        parameter.set_data(numpy.random.default_rng(at).uniform(low, low + 1, parameter.shape))
    return net


def mlp():
    return _randomized(nn.SequentialCell(nn.Dense(4, 8), nn.ReLU(), nn.Dense(8, 3), nn.Softmax()))


def cnn():
    layers = [nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 2, "same")]
    layers += [
        nn.Conv2dTranspose(4, 4, 3, 2, has_bias=True),
        nn.ReLU6(),
        nn.AvgPool2d(3, 2, "same"),
    ]
    layers += [nn.Conv2d(4, 4, 3, group=4, dilation=2, has_bias=True), nn.AvgPool2d(2, 2)]
    return _randomized(nn.SequentialCell(*layers, nn.Flatten(), nn.Dense(16, 5), nn.LogSoftmax()))


def transformer():
    block = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
    return _randomized(nn.SequentialCell(nn.Embedding(11, 8), block, nn.GELU(), nn.LayerNorm((8,))))


def sequences():
    layers = [nn.Conv1d(5, 4, 3, has_bias=True), nn.BatchNorm1d(4), nn.MaxPool1d(2, 2)]
    return _randomized(nn.SequentialCell(*layers, nn.GroupNorm(2, 4), nn.LSTM(4, 3)))


def volumes():
    layers = [nn.Conv3d(2, 3, 2, 2, has_bias=True), nn.Conv3dTranspose(3, 2, 3, 2, has_bias=True)]
    return _randomized(
        nn.SequentialCell(*layers, nn.Conv3dTranspose(2, 1, 1, 2), nn.MaxPool3d(2, 2))
    )


class Loops(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layer = _randomized(nn.Dense(4, 4))

    def construct(self, x):
        total, trips = np.abs(x), np.array(0)
        while total.sum() < 300:
            step = np.abs(self.layer(x)) + 0.1
            while step.sum() < total.sum():
                step = step * 2
            total = total + step if step.max() > 3 else total * 2
            trips = trips + 1
        return total, trips


def branch(x):
    return ops.relu(x).reshape(len(x), 2, 2) if x.sum() > 0 else np.ones((len(x), 2, 2))


def lengths(x):
    rows = len(x)
    return (
        x.sum(0) / rows,
        x[1:],
        x[-1],
        np.arange(rows),
        ops.pad(x, (1, 1)),
        x.reshape(2 * rows, 2),
        x[: rows // 2] / rows**0.5,
        x[:3],
        np.asarray(x.shape),
    )


@lm.custom_op(out=lambda x, y: x)
def squares(x, y, out):
    for tile in lm.tiles(x.shape[0], 2):
        out[tile] = x[tile] * x[tile] + y[tile]


_IDS = numpy.arange(30, dtype=numpy.int32).reshape(5, 6) % 11

# Each has a maker, the inputs that it is written for, and inputs of another batch if that is open.
NETWORKS = {
    "mlp": (mlp, [_normal(2, 4)], None),
    "cnn": (cnn, [_normal(2, 3, 15, 16)], None),
    "transformer": (transformer, [_IDS[:2]], None),
    "sequences": (sequences, [_normal(3, 5, 8)], None),
    "volumes": (volumes, [_normal(2, 2, 4, 5, 3)], None),
    "loops": (Loops, [_normal(2, 4)], None),
    "branch": (lambda: branch, [abs(_normal(2, 4))], None),
    "custom": (lambda: squares, [_normal(5, 4), _normal(5, 4) + 1], None),
    "unchanged": (lambda: lambda x: (x, np.ones(()), x), [_normal(2)], None),
    "open_mlp": (mlp, [_normal(1, 4)], [_normal(7, 4)]),
    "open_cnn": (cnn, [_normal(2, 3, 15, 16)], [_normal(1, 3, 15, 16)]),
    "open_transformer": (transformer, [_IDS[:2]], [_IDS]),
    "open_branch": (lambda: branch, [_normal(2, 4)], [-abs(_normal(5, 4))]),
    "open_loops": (Loops, [_normal(2, 4)], [_normal(5, 4)]),
    "open_lengths": (lambda: lengths, [_normal(4, 4)], [_normal(9, 4)]),
}


def flat(results):
    if isinstance(results, tuple | list):
        return [leaf for each in results for leaf in flat(each)]
    return [results.asnumpy()]


def write_network(name, path):
    """Returns inputs, and the network's own results in eager mode."""
    make, examples, others = NETWORKS[name]
    net, axes = make(), {"x": {0: "batch"}} if others else None
    lm.export(net, *examples, file_name=path, input_names=["x"], dynamic_axes=axes)
    inputs = others or examples
    return inputs, flat(net(*map(lm.Tensor, inputs)))
