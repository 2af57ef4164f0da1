"""A mistake names the layer, what arrived, what was needed, and the user's line."""

import re

import pytest

import lamina as lm
from lamina import Tensor, context, nn, ops
from lamina.errors import LaminaError, OutOfRangeError
from lamina.nn.initializer import HeNormal, initializer
from lamina.ops import ones

IMAGE, ROWS = ones((2, 3, 4, 4)), ones((2, 3))
MISTAKES = [
    (lambda: nn.Dense(4, 2)(ROWS), "Dense needs an input with 4 channels ... got shape (2, 3)"),
    (lambda: nn.Dense(4, 2)(None), "Dense needs a tensor ... got None"),
    (lambda: nn.Dense(0, 2), "Dense got in_channels=0"),
    (lambda: nn.Dense(2.5, 2), "in_channels of Dense must be an integer"),
    (lambda: nn.Dense(3, 2, ROWS.T), "shape (3, 2) ... needs (2, 3)"),
    (lambda: nn.Dense(3, 2, activation="rulu"), "Dense got activation='rulu' ... 'relu'"),
    (lambda: nn.Conv2d(4, 2, 3)(IMAGE), "Conv2d needs an input with 4 channels on axis 1"),
    (lambda: nn.Conv2d(3, 2, 3)(IMAGE[0]), "Conv2d ... (N, C, H, W), got shape (3, 4, 4)"),
    (lambda: nn.Conv2d(3, 2, 3, padding=1), 'Conv2d got padding=1 ... pad_mode="pad"'),
    (lambda: nn.Conv2d(3, 2, 3, group=2), "Conv2d cannot split 3 input"),
    (lambda: nn.Conv2d(3, 2, (1, 2, 3)), "Conv2d got kernel_size=(1, 2, 3)"),
    (lambda: nn.Conv2d(3, 2, 5, 1, "valid")(IMAGE), "Conv2d ... spans (5, 5) ... only (4, 4)"),
    (lambda: nn.Conv2dTranspose(3, 2, 3, 2, output_padding=1), "got output_padding=1"),
    (lambda: nn.MaxPool2d(2, pad_mode="full"), "MaxPool2d got pad_mode='full'"),
    (lambda: nn.AvgPool2d(2, 2, "pad", 2), "AvgPool2d ... would hold only padding"),
    (lambda: nn.BatchNorm2d(4)(IMAGE), "BatchNorm2d needs an input with 4 channels"),
    (lambda: nn.BatchNorm2d(3)(ROWS), "BatchNorm2d ... (N, C, H, W)"),
    (lambda: nn.LayerNorm((4, 4))(IMAGE), "LayerNorm ... begin_params_axis of 2"),
    (lambda: nn.Dropout(0), "Dropout got keep_prob=0 ... p=..."),
    (lambda: nn.Embedding(3, 2)(Tensor([3])), "Embedding needs ids from 0 to 2, got 3"),
    (lambda: nn.Embedding(3, 2)(ROWS), "Embedding needs integer ids, got float32"),
    (lambda: nn.MSELoss()(ROWS, ROWS.T), "MSELoss ... (2, 3) with a target of shape (3, 2)"),
    (lambda: nn.MSELoss("avg"), "MSELoss got reduction='avg'"),
    (lambda: nn.SoftmaxCrossEntropyWithLogits()(ROWS, Tensor([0, 1])), "need sparse=True"),
    (lambda: nn.CrossEntropyLoss()(ROWS, Tensor([0, -1])), "labels from 0 to 2, got -1"),
    (lambda: nn.LSTM(4, 2)(IMAGE[0], ROWS), "LSTM needs a pair (h, c)"),
    (
        lambda: nn.GRU(4, 2)(IMAGE[0], ROWS),
        "GRU needs a state of shape (1, 4, 2), got shape (2, 3)",
    ),
    (lambda: nn.MultiheadAttention(5, 2), "cannot split embed_dim=5 into 2 heads"),
    (lambda: nn.MultiheadAttention(3, 1)(ROWS, ROWS, ROWS, attn_mask=ROWS), "attn_mask ... (2, 2)"),
    (lambda: nn.ReflectionPad2d(4)(IMAGE), "ReflectionPad2d cannot pad an axis of length 4"),
    (lambda: nn.Upsample()(IMAGE), "needs either size or scale_factor"),
    (lambda: nn.Upsample(3, mode="linear")(IMAGE), "in mode 'linear' ... (N, C, L)"),
    (lambda: nn.ReLU().to_float(lm.int32), "to_float got dst_type='int32'"),
    (lambda: initializer("xavier", (2, 2)), "no initializer named 'xavier' ... xavier_uniform"),
    (lambda: initializer(HeNormal, (2, 2)), "pass an instance"),
    (lambda: initializer(HeNormal(), 2), "got shape (2,)"),
    (lambda: ops.split(ROWS, [1, 2]), "split ... add up to 2"),
    (lambda: ops.slice(ROWS, (0, 2), (1, 2)), "slice cannot take 2 elements from 2 on"),
    (lambda: ops.topk(ROWS, 4), "topk cannot take 4"),
    (lambda: ops.assign(ROWS.copy(), ROWS[0]), "assign got a value of shape (3,)"),
    (lambda: ops.gather_nd(ROWS, [[0, 0, 0]]), "gather_nd got indices of shape (1, 3)"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_mistake_is_explained(mistake, message):
    pattern = "(?s)" + ".*".join(map(re.escape, message.split(" ... ")))
    with pytest.raises(LaminaError, match=pattern) as caught:
        mistake()
    assert caught.value.location == (__file__, mistake.__code__.co_firstlineno)


@pytest.mark.parametrize("label", [-1, 3])
def test_compiled_code_refuses_a_label_that_is_no_class(label):
    context.set_context(mode=context.GRAPH_MODE)
    with pytest.raises(OutOfRangeError, match=rf"(got|index) {label}\b"):
        nn.SoftmaxCrossEntropyWithLogits(True, "mean")(ROWS, Tensor([0, label]))
