"""Attributes and opsets that ONNX's node cases leave out, against ONNX Runtime."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnx_import.making import assert_matches, model_of, normal, saved
from onnx_import.node_cases import interpreted

import lamina as lm
from lamina.errors import FileError, OutOfRangeError


@pytest.fixture
def check(tmp_path):
    """Compares one node. The first input is the model's, and the others are weights."""

    def run(operator, *inputs, opset=21, outputs=1, **attributes):
        names = ["" if each is None else f"x{at}" for at, each in enumerate(inputs)]
        results = [f"y{at}" for at in range(outputs)]
        code = onnx.helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node(operator, names, results, **attributes)],
            "one",
            [onnx.helper.make_tensor_value_info("x0", code, inputs[0].shape)],
            [onnx.ValueInfoProto(name=name) for name in results],
            [
                onnx.numpy_helper.from_array(np.asarray(each), name)
                for each, name in zip(inputs[1:], names[1:], strict=True)
                if name
            ],
        )
        opsets = [onnx.helper.make_opsetid("", opset)]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
        assert_matches(saved(tmp_path, model), inputs[0], run=interpreted, tolerance=1e-4)

    return run


def floats(*values):
    return np.array(values, np.float32)


def test_attributes_that_later_opsets_made_inputs(check):
    x = normal(2, 1, 6)
    check("Squeeze", x, opset=11, axes=[-2])
    check("Unsqueeze", x, opset=11, axes=[4, 0])
    check("Split", x, opset=11, outputs=2, axis=-1, split=[2, 4])
    check("ReduceSum", x, opset=11, axes=[0, -1], keepdims=0)
    check("ReduceMean", x, opset=17, axes=[2])
    check("Slice", x, opset=9, starts=[1], ends=[-1], axes=[2])
    check("Pad", x, opset=9, pads=[0, 1, 2, 1, 0, 0], value=1.5)
    check("Clip", x, opset=9, min=-0.5)
    check("TopK", x, opset=9, outputs=2, k=2)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_spanned_all_later_axes_before_opset_13(check, operator, opset):
    check(operator, normal(2, 3, 4), opset=opset)
    check(operator, normal(2, 3, 4), opset=opset, axis=0)


@pytest.mark.parametrize(
    "operator", ["Elu", "Selu", "HardSigmoid", "Softsign", "Shrink", "ThresholdedRelu", "Softplus"]
)
def test_definitions_serve_older_opsets(check, operator):
    check(operator, normal(7) * 50, opset=11)


def test_slices_clamp(check):
    for start, end, step in product([-9, -1, 0, 2, 9], [-(2**62), -2, 0, 3, 2**62], [-2, 1]):
        check("Slice", normal(5), [start], [end], [0], [step])


def test_integer_arithmetic(check):
    x = np.array([-7, -1, 0, 5, 7], np.int32)
    check("Div", x, np.int32(-2))
    check("Mod", x, np.int32(-3))
    check("ReduceMean", x[:3])
    check("Pow", x, np.float32(2))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(check, mode):
    x = normal(1, 2, 7, 10)
    transformations = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    for transformation, rounding in product(transformations, ["floor", "round_prefer_floor"]):
        settings = {"coordinate_transformation_mode": transformation, "nearest_mode": rounding}
        for scales in [(2, 2), (0.5, 0.7), (1, 1.3)]:
            check("Resize", x, None, floats(1, 1, *scales), mode=mode, **settings)
        check("Resize", x, None, None, [1, 2, 21, 6], mode=mode, **settings)
    if mode != "cubic":
        check("Resize", x, floats(1, 1, 2, 1.5), opset=10, mode=mode)
        check("Resize", x, floats(1, 1, 0.6, 0.6), opset=10, mode=mode)
        check("Upsample", x, floats(1, 1, 2, 3), opset=9, mode=mode)


def test_windows(check):
    x = normal(2, 4, 7, 6)
    paddings = [{"pads": [1, 0, 2, 1]}, *({"auto_pad": a} for a in ("SAME_UPPER", "SAME_LOWER"))]
    for stride, padding in product([1, 2, 3], [{"auto_pad": "VALID"}, *paddings]):
        settings = {"strides": [stride, 2], **padding}
        check("Conv", x, normal(6, 2, 3, 2), normal(6), group=2, **settings)
        check("ConvTranspose", x, normal(4, 3, 3, 2), normal(6), group=2, **settings)
        for ceil_mode in (0, 1) if "pads" in padding else (0,):
            pool = {"kernel_shape": [3, 2], "ceil_mode": ceil_mode, **settings}
            check("MaxPool", x, outputs=2, storage_order=ceil_mode, **pool)
            check("AveragePool", x, **pool)
            check("AveragePool", x, count_include_pad=1, **pool)
            check("LpPool", x, **pool)
    check("ConvTranspose", x, normal(4, 1, 3, 3), strides=[2, 2], output_shape=[14, 12])
    check("LRN", x, size=3)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "gates", "settings"),
    [
        ("RNN", 1, {}),
        ("GRU", 3, {"clip": 0.7}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {"clip": 0.7}),
        ("LSTM", 4, {"input_forget": 1}),
    ],
)
def test_recurrence_over_sequences_of_different_lengths(
    check, direction, operator, gates, settings
):
    count, rows = 1 + (direction == "bidirectional"), 2 * gates
    inputs = [normal(4, 3, 5), normal(count, rows, 5), normal(count, rows, 2)]
    inputs += [normal(count, 2 * rows), np.array([4, 1, 3], np.int32), normal(count, 3, 2)]
    inputs += [normal(count, 3, 2) / 2, normal(count, 6)] * (operator == "LSTM")
    outputs = 2 + (operator == "LSTM")
    check(operator, *inputs, outputs=outputs, hidden_size=2, direction=direction, **settings)


def test_recurrent_activations_take_their_parameters_in_order(check):
    inputs = normal(4, 3, 5), normal(1, 6, 5), normal(1, 6, 2)
    parameters = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    check("GRU", *inputs, hidden_size=2, activations=["HardSigmoid", "LeakyRelu"], **parameters)


def test_roi_align_chooses_its_own_number_of_samples(check):
    boxes = floats([0, 1, 7.5, 5], [2, 2, 3, 3], [-3, -2, 12, 9])
    for mode in ("avg", "max"):
        check("RoiAlign", normal(2, 3, 8, 9), boxes, [1, 0, 1], output_height=2, mode=mode)


def test_four_bit_weights_dequantise_by_blocks(tmp_path):
    int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    codes = np.arange(-8, 7).reshape(3, 5).astype(int4)
    text = "g (float[3, 3] s) => (float[3, 5] y) { y = DequantizeLinear<block_size=2>(w, s) }"
    assert_matches(saved(tmp_path, model_of(text, w=codes)), normal(3, 3), run=interpreted)


def test_quantised_products(check):
    x = (normal(1, 40, 4, 4) * 40 + 128).astype(np.uint8)
    weight = (normal(3, 40, 3, 3) * 30).astype(np.int8)
    scale, zero = np.float32(0.02), np.uint8(120)
    check("ConvInteger", x, weight.view(np.uint8), zero, zero, pads=[1, 1, 1, 1])
    channels = floats(0.01, 0.02, 0.03), np.zeros(3, np.int8)
    check("QLinearConv", x, scale, zero, weight, *channels, scale * 9, zero, np.int32([5, -9, 900]))
    check("MatMulInteger", x, weight.reshape(4, -1), zero)


def test_an_index_out_of_range_names_its_node(tmp_path):
    text = "g (float[3] x, int64[1] i) => (float[1] y) { [pick] y = Gather(x, i) }"
    with pytest.raises(OutOfRangeError, match=r"(?s)index 3.*model.onnx, node 'pick' \(Gather\)"):
        lm.load(saved(tmp_path, text))(normal(3), np.array([3]))


def test_operands_are_never_promoted(tmp_path):
    text = "g (float[3] x, int64[3] i) => (float[3] y) { y = Add(x, i) }"
    with pytest.raises(FileError, match="input 'B' must be float32, but is int64"):
        lm.load(saved(tmp_path, text))(normal(3), np.arange(3))
