"""Graphs in the styles of other writers, against NumPy."""

import numpy as np
import pytest
from air.making import Graph, convolved, gelu, interpreted, layer_norm, normal, softmax
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm

X, Y, IMAGE = normal(2, 3, 4), normal(2, 3, 4, seed=1), normal(2, 3, 5, 6)
V, W, FILTER = normal(4), normal(4, seed=1), normal(4, 3, 2, 3)
CHANNELS = [np.abs(normal(3, seed=seed)) for seed in range(4)]
PLACES = np.int32([[1, 2], [0, 1]])
ONE, ZERO = np.float32(1), np.float32(0)
WINDOW = {"ksize": [1, 1, 2, 2], "strides": [1, 1, 2, 2], "data_format": "NCHW"}
MOVES = {"strides": [1, 1, 1, 1], "pads": [0, 1, 2, 0]}
FILTERED = convolved(IMAGE, FILTER, padding=((0, 1), (2, 0)))


def pooled(reduce):
    padded = np.pad(IMAGE, ((0, 0), (0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    return reduce(padded.reshape(2, 3, 3, 2, 3, 2), (3, 5))


def normalised():
    scale, offset, mean, variance = (each[:, None, None] for each in CHANNELS)
    return (IMAGE - mean) / np.sqrt(variance + 1e-4) * scale + offset


def last(x):
    return x.transpose(0, 2, 3, 1)


CASES = [
    ("Exp", [X], {"base": 2.0, "scale": 0.5, "shift": 1.0}, 2 ** (X / 2 + 1)),
    ("Log", [X * X], {"base": 10.0, "shift": 1.0}, np.log10(X * X + 1)),
    ("Power", [X], {"power": 2.0, "scale": 3.0}, (3 * X) ** 2),
    ("Rsqrt", [X * X], {}, 1 / np.abs(X)),
    ("Square", [X], {}, X * X),
    ("Reciprocal", [X], {}, 1 / X),
    ("Round", [np.float32([0.5, 1.5, -2.5])], {}, np.float32([0, 2, -2])),
    ("SquaredDifference", [X, V], {}, (X - V) ** 2),
    ("MulNoNan", [np.float32([np.nan, 2]), np.float32([0, 3])], {}, np.float32([0, 6])),
    ("Greater", [X, V], {}, X > V),
    ("GreaterEqual", [X, X], {}, X == X),
    ("Div", [X, V], {}, X / V),
    ("Adds", [X], {"value": 2.0}, X + 2),
    ("Muls", [X], {"value": 2.0}, X * 2),
    ("Axpy", [X, Y], {"alpha": 2.0}, X + 2 * Y),
    ("AxpyV2", [X, Y, V], {}, X + V * Y),
    ("AddN", [X, Y, X], {"N": 3}, 2 * X + Y),
    ("Select", [X > 0, X, Y], {}, np.where(X > 0, X, Y)),
    ("MaskedFill", [X, Y > 0, ONE], {}, np.where(Y > 0, 1, X)),
    ("Cast", [X * 9], {"dst_type": 3}, (X * 9).astype(np.int32)),
    ("GeluV2", [X], {}, gelu(X)),
    *(
        (name, [X], form, X / 2 * (1 + np.tanh(0.79788456 * (X + 0.044715 * X**3))))
        for name, form in [("Gelu", {}), ("GeluV2", {"approximate": "tanh"})]
    ),
    ("Elu", [X], {"alpha": 2.0}, np.where(X > 0, X, 2 * np.expm1(X))),
    ("Swish", [X], {"scale": 2.0}, X / (1 + np.exp(-2 * X))),
    ("Softplus", [X], {}, np.log1p(np.exp(X))),
    ("Mish", [X], {}, X * np.tanh(np.log1p(np.exp(X)))),
    ("HardSwish", [X], {}, X * np.clip(X + 3, 0, 6) / 6),
    ("HardSigmoid", [X], {}, np.clip(X / 6 + 0.5, 0, 1)),
    ("PRelu", [X, CHANNELS[0]], {}, np.where(X > 0, X, X * CHANNELS[0][:, None])),
    ("Fill", [[2, 1], ONE], {}, np.ones((2, 1))),
    ("Range", [7, 1, -2], {}, np.array([7, 5, 3])),
    ("Shape", [X], {}, np.int32([2, 3, 4])),
    ("Size", [X], {}, np.int32(24)),
    ("Flatten", [X], {}, X.reshape(2, 12)),
    ("FlattenV2", [X], {"axis": 0, "end_axis": 1}, X.reshape(6, 4)),
    ("Squeeze", [X[:1, :, :1]], {}, X[0, :, 0]),
    ("Unsqueeze", [X], {"axes": [0, -1]}, X[None, ..., None]),
    ("ExpandDims", [X, 1], {}, X[:, None]),
    ("ReverseV2", [X, [1]], {}, X[:, ::-1]),
    ("TransposeD", [X], {"perm": [2, 0, 1]}, X.transpose(2, 0, 1)),
    ("BroadcastToD", [V], {"shape": [2, 4]}, np.stack([V, V])),
    ("TileD", [X], {"multiples": [1, 2, 1]}, np.tile(X, (1, 2, 1))),
    ("Slice", [X, [0, 1, 1], [1, -1, 2]], {}, X[:1, 1:, 1:3]),
    (
        "StridedSlice",
        [X, [1, 0, 0, 0], [2, 0, 0, 0], [1, 1, 1, -1]],
        {"shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4, "begin_mask": 8},
        X[1, None, ..., :0:-1],
    ),
    ("StridedSliceV2", [X, [1], [99], [2], [2]], {}, X[..., 1::2]),
    ("ConcatD", [X, Y], {"concat_dim": -1, "N": 2}, np.concatenate([X, Y], -1)),
    ("Concat", [1, X, Y], {"N": 2}, np.concatenate([X, Y], 1)),
    ("Pack", [X, Y], {"axis": 1, "N": 2}, np.stack([X, Y], 1)),
    ("Unpack", [X], {"num": 2}, tuple(X)),
    ("Split", [2, X], {"num_split": 2}, (X[..., :2], X[..., 2:])),
    ("SplitV", [X, [-1, 1], 2], {"num_split": 2}, (X[..., :3], X[..., 3:])),
    ("Pad", [X[0], [[1, 0], [2, 3]]], {}, np.pad(X[0], [(1, 0), (2, 3)])),
    (
        "PadV3",
        [X[0], [1, 0, 2, 3]],
        {"mode": "reflect", "paddings_contiguous": False},
        np.pad(X[0], [(1, 2), (0, 3)], "reflect"),
    ),
    ("Gather", [X, [1, 1, 0]], {}, X[[1, 1, 0]]),
    ("GatherNd", [X, PLACES], {}, X[[1, 0], [2, 1]]),
    ("GatherElements", [X[:, 0], PLACES], {"dim": 1}, np.take_along_axis(X[:, 0], PLACES, 1)),
    ("OneHot", [PLACES, 3, ONE, ZERO], {}, np.eye(3)[PLACES]),
    ("ReduceMeanD", [X], {"axes": [1], "keep_dims": True}, X.mean(1, keepdims=True)),
    ("ReduceMeanD", [X], {"axes": []}, X.mean()),
    ("ReduceMean", [X, np.int32([])], {}, X),
    ("ReduceSumD", [X], {"axes": [-1, 0]}, X.sum((0, 2))),
    ("ArgMaxD", [X], {"dimension": 1}, X.argmax(1)),
    ("Cumsum", [V, 0], {"exclusive": True, "reverse": True}, V[::-1].cumsum()[::-1] - V),
    ("TopKV2", [V, 2], {}, (np.sort(V)[:1:-1], np.argsort(V)[:1:-1].astype(np.int32))),
    ("MatMul", [X[0], Y[0], V], {"transpose_x1": True}, X[0].T @ Y[0] + V),
    ("BatchMatMul", [X, Y], {"adj_x2": True}, X @ Y.mT),
    ("BiasAdd", [X, V], {}, X + V),
    ("BiasAdd", [X, CHANNELS[0]], {"data_format": "NCHW"}, X + CHANNELS[0][:, None]),
    ("SoftmaxV2", [X], {"axes": [0, 2]}, softmax(X, (0, 2))),
    ("BatchNorm", [last(IMAGE), *CHANNELS], {"is_training": False}, last(normalised())),
    ("BNInfer", [IMAGE, *CHANNELS], {"epsilon": 1e-4, "layouts": ["NCHW"]}, normalised()),
    (
        "LayerNorm",
        [X, V, W],
        {"begin_norm_axis": -1, "begin_params_axis": -1},
        (layer_norm(X, 1e-7) * V + W, X.mean(-1, keepdims=True), X.var(-1, keepdims=True)),
    ),
    ("LayerNormV4", [X, [4], "", W], {}, layer_norm(X) + W),
    ("RmsNorm", [X, V], {}, X / np.sqrt((X * X).mean(-1, keepdims=True) + 1e-6) * V),
    ("Conv2D", [IMAGE, FILTER, V], {**MOVES, "data_format": "NCHW"}, FILTERED + V[:, None, None]),
    (
        "Conv2D",
        [last(IMAGE), FILTER.transpose(2, 3, 1, 0)],
        {**MOVES, "layouts": ["NHWC", "HWCN"]},
        last(FILTERED),
    ),
    (
        "Conv2DTranspose",
        [[2, 3, 6, 8], IMAGE, FILTER[:3]],
        {**MOVES, "pads": [0] * 4, "data_format": "NCHW"},
        convolved(IMAGE, FILTER[:3, :, ::-1, ::-1].swapaxes(0, 1), padding=((1, 1), (2, 2))),
    ),
    (
        "Conv2D",
        [IMAGE, FILTER],
        {**MOVES, "data_format": "NCHW", "padding": "SAME"},
        convolved(IMAGE, FILTER, padding=((0, 1), (1, 1))),
    ),
    ("Reshape", [X, [6, -1]], {"shape": [6, -1]}, X.reshape(6, 4)),
    ("MaxPool", [IMAGE], {**WINDOW, "padding": "SAME"}, pooled(np.nanmax)),
    ("MaxPool", [IMAGE], {**WINDOW, "padding": "VALID"}, pooled(np.max)[:, :, :2]),
    ("MaxPoolV3", [IMAGE], {**WINDOW, "ceil_mode": True}, pooled(np.nanmax)),
    ("AvgPool", [IMAGE], {**WINDOW, "padding": "SAME"}, pooled(np.nanmean)),
    ("AvgPoolV2", [IMAGE], {**WINDOW, "global_pooling": True}, IMAGE.mean((2, 3), keepdims=True)),
    ("AdaptiveAvgPool2d", [IMAGE], {"output_size": [1, 1]}, IMAGE.mean((2, 3), keepdims=True)),
]


@pytest.mark.parametrize(
    ("type", "inputs", "settings", "expected"), CASES, ids=[c[0] for c in CASES]
)
def test_operator(tmp_path, type, inputs, settings, expected):
    graph, expected = Graph(), expected if isinstance(expected, tuple) else (expected,)
    graph.node(type, *inputs, name="op", outputs=len(expected), **settings)
    path = graph.saved(tmp_path, *(f"op:{at}" for at in range(len(expected))))
    for found, wanted in zip(interpreted(path), expected, strict=True):
        assert found.shape == wanted.shape
        assert found.dtype == (np.float32 if wanted.dtype.kind == "f" else wanted.dtype)
        assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_order_comes_from_edges_indices_and_port_names(tmp_path):
    graph = Graph()
    graph.node("Sub", "nothing:-1", "a:b:0", "c:0", name="difference")
    graph.last.attr["_input_name_key"].list.s.extend([b"x1", b"x2"])
    graph.last.attr["_input_name_value"].list.i.extend([1, 0])
    del graph.last.input_desc[2]
    graph.node("NoOp", name="nothing", outputs=0)
    for name, index in (("c", 1), ("a:b", 0)):
        graph.data(V, name)
        graph.last.attr["index"].i = index
        graph.last.input.append("")
    graph.node("NetOutput", "difference:0", "c:0", "difference:0")
    path = graph.saved(tmp_path, "difference:0")
    assert lm.load(path).input_names == ("a:b", "c")
    assert lm.load(path).output_names == ("difference", "c", "difference#1")
    assert_array_equal(interpreted(path, V, W), [W - V, W, W - V])


def test_a_format_number_overrides_the_layout(tmp_path):
    graph = Graph()
    y = graph.node("BNInfer", last(IMAGE), *CHANNELS, epsilon=1e-4, layouts=["NCHW"])
    graph.last.input_desc[0].attr["format_for_int"].i = 1
    assert_allclose(interpreted(graph.saved(tmp_path, y))[0], last(normalised()), atol=1e-5)


def test_an_input_of_unknown_rank(tmp_path):
    graph = Graph()
    x = graph.data(V)
    graph.last.output_desc[0].shape.dim[:] = [-2]
    path = graph.saved(tmp_path, graph.node("Reshape", x, graph.node("Size", x)))
    assert_array_equal(interpreted(path, X)[0], X.ravel())


@pytest.mark.parametrize("location", ["w", "export/w"])
def test_file_constant(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "export").mkdir()
    (tmp_path / "export/w").write_bytes(PLACES.tobytes())
    graph = Graph()
    weight = graph.node("FileConstant", file_path=location, shape=[2, 2])
    graph.last.attr["dtype"].dt = 3
    assert_array_equal(interpreted(graph.saved(tmp_path / "export", weight))[0], PLACES)
