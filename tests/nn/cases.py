"""Layers and functional ops as text, which runs under Lamina and under MindSpore alike.

A case is an expression for something to call, and its inputs. A shape stands for normal floats.
"""

import zlib

import numpy as np

ROWS, SEQUENCE, IMAGE, VOLUME = (3, 4), (2, 4, 7), (2, 4, 6, 7), (2, 2, 4, 5, 3)
STEPS, MEMORY = (5, 2, 4), (3, 2, 4)
LABELS = np.array([2, 0, 3], np.int32)
SIGNS = np.array([1, -1, 1], np.float32)
SHARES = np.linspace(0.05, 0.95, 12, dtype=np.float32).reshape(ROWS)
MASK = SHARES % 0.2 > 0.1
PICKS = np.array([[1, 0, 3], [2, 3, 0]], np.int32)
POINTS = np.array([[0, 1], [2, 3], [0, 1]], np.int32)
LENGTHS = np.array([5, 3], np.int32)
FUTURE = np.triu(np.ones((5, 5), bool), 1)
PADDED = np.arange(5) >= LENGTHS[:, None]
WEIGHTS = "Tensor(np.array([1, 2, 0.5, 3], np.float32))"


def each(expressions, *inputs):
    return [(line.strip(), inputs) for line in expressions.strip().splitlines()]


def calls(expressions, *inputs):
    names = ", ".join("xyzuv"[: len(inputs)])
    return [(f"lambda {names}: {text}", inputs) for text, _ in each(expressions, *inputs)]


def words(template, names):
    return "\n".join(template.format(name) for name in names.split())


ACTIVATIONS = """ReLU ReLU6 Sigmoid Tanh SiLU HSigmoid HSwish Mish SeLU FastGelu LogSigmoid Softsign
    Tanhshrink Softmax LogSoftmax Softmin GLU LeakyReLU ELU CELU HShrink SoftShrink GELU Hardtanh
    PReLU Identity"""

LAYERS = [
    *each(words("nn.{}()", ACTIVATIONS), SHARES * 15 - 7.3),
    *each(
        """nn.GELU(False)
        nn.CELU(0.5)
        nn.Threshold(0.1, 3.0)
        nn.PReLU(4, [0.1, 0.2, 0.3, 0.4])
        nn.get_activation("hswish")
        nn.Dense(4, 5)
        nn.Dense(4, 2, has_bias=False, activation="tanh")
        nn.DenseBnAct(4, 3, has_bn=True, activation="leakyrelu")
        nn.BatchNorm1d(4)
        nn.Unflatten(1, (2, 2))""",
        ROWS,
    ),
    *each(
        """nn.Dense(7, 3)
        nn.Conv1d(4, 6, 4, has_bias=True)
        nn.Conv1d(4, 6, 3, 2, "pad", 2, 2, 2)
        nn.Conv1dTranspose(4, 3, 3, 2, has_bias=True)
        nn.Conv1dTranspose(4, 3, 4, 2, "pad", 1)
        nn.MaxPool1d(3, 2, "same")
        nn.MaxPool1d(2, 2, "pad", 1, return_indices=True)
        nn.AvgPool1d(3, 2, "same")
        nn.AvgPool1d(2, 2, "pad", 0, True)
        nn.AdaptiveAvgPool1d(3)
        nn.AdaptiveMaxPool1d(3)
        nn.BatchNorm1d(4, momentum=0.7)
        nn.LayerNorm((7,))
        nn.LayerNorm([4, 7], 1, 1, epsilon=1e-3)
        nn.ConstantPad1d((1, 2), 0.5)
        nn.ReflectionPad1d((3, 1))
        nn.ReplicationPad1d(2)
        nn.Upsample(size=12, mode="linear")
        nn.Upsample(size=21, mode="linear")
        nn.Upsample(size=5)""",
        SEQUENCE,
    ),
    *each(
        """nn.Conv2d(4, 3, 4)
        nn.Conv2d(4, 3, (2, 3), 2, has_bias=True)
        nn.Conv2d(4, 6, 3, (1, 2), "pad", (1, 0, 2, 1), 2, 2)
        nn.Conv2d(4, 4, 3, 2, "valid", group=4)
        nn.Conv2dTranspose(4, 3, 3, 2)
        nn.Conv2dTranspose(4, 3, 2, 3, "valid")
        nn.Conv2dTranspose(4, 3, 1, 2)
        nn.Conv2dTranspose(4, 6, 3, 2, "pad", 1, 1, has_bias=True)
        nn.Conv2dTranspose(4, 6, 3, 2, "pad", (1, 0, 2, 1), 0, 2, 2)
        nn.Conv2dBnAct(4, 3, 3, has_bn=True, activation="relu6")
        nn.MaxPool2d(2)
        nn.MaxPool2d(3, 2, "same")
        nn.MaxPool2d(3, 2, "pad", 1, ceil_mode=True)
        nn.MaxPool2d((2, 3), 2, "pad", (0, 1), 2, True)
        nn.AvgPool2d(2, 2)
        nn.AvgPool2d(3, 2, "same")
        nn.AvgPool2d(3, 2, "pad", 1, True)
        nn.AvgPool2d(3, 2, "pad", 1, True, False)
        nn.AvgPool2d(3, 2, "pad", 1, divisor_override=2)
        nn.AdaptiveAvgPool2d(1)
        nn.AdaptiveAvgPool2d((3, 4))
        nn.AdaptiveAvgPool2d((None, 9))
        nn.AdaptiveMaxPool2d((3, 4))
        nn.AdaptiveMaxPool2d((4, 2), True)
        nn.BatchNorm2d(4)
        nn.BatchNorm2d(4, 1e-3, affine=False, use_batch_statistics=False)
        nn.GroupNorm(2, 4)
        nn.LRN(1, 2.0, 0.3, 0.75)
        nn.Softmax2d()
        nn.Flatten()
        nn.Flatten(0, 2)
        nn.Pad(((0, 0), (0, 1), (1, 2), (2, 0)))
        nn.Pad(((0, 0), (0, 0), (1, 2), (2, 0)), "REFLECT")
        nn.Pad(((0, 0), (0, 0), (1, 2), (2, 3)), "SYMMETRIC")
        nn.ZeroPad2d((1, -1, 0, 2))
        nn.ConstantPad2d(1, 2.0)
        nn.ReflectionPad2d((1, 2, 3, 0))
        nn.ReplicationPad2d((1, 2, 3, 0))
        nn.PixelShuffle(2)
        nn.ChannelShuffle(2)
        nn.Upsample((12, 21))
        nn.Upsample((3, 10))
        nn.Upsample((4, 9), mode="nearest-exact")
        nn.Upsample((9, 4), mode="bilinear")
        nn.Upsample((9, 4), mode="bilinear", align_corners=True)
        nn.Upsample(scale_factor=2.0, mode="bilinear", recompute_scale_factor=True)
        nn.Upsample((12, 14), mode="bicubic")
        nn.Upsample((11, 13), mode="bicubic", align_corners=True)
        nn.Upsample((4, 3), mode="area")""",
        IMAGE,
    ),
    *each(
        """nn.Conv3d(2, 3, 2, has_bias=True)
        nn.Conv3d(2, 3, 3, 2, "pad", 1)
        nn.Conv3dTranspose(2, 3, 3, 2)
        nn.Conv3dTranspose(2, 3, 3, 2, "pad", 1, output_padding=1, has_bias=True)
        nn.MaxPool3d(2, 2, "same")
        nn.AvgPool3d(2, 2)
        nn.AdaptiveAvgPool3d((3, 2, 1))
        nn.BatchNorm3d(2)
        nn.ConstantPad3d((1, 0, 0, 1, 2, 0), 1.0)
        nn.Upsample(scale_factor=1.5)
        nn.Upsample((5, 3, 4), mode="trilinear")""",
        VOLUME,
    ),
    ("nn.Upsample(size=400, mode='linear')", ((1, 2, 260),)),
    ("nn.PixelUnshuffle(2)", ((2, 3, 4, 6),)),
    ("nn.Embedding(4, 3, padding_idx=0)", (PICKS,)),
    ("nn.OneHot(1, 4, 2.0, -1.0)", (PICKS,)),
    *each("nn.ClipByNorm()\nnn.ClipByNorm(1)", ROWS, np.array([1.5], np.float32)),
    *each("nn.PSNR(2.0)\nnn.SSIM(2.0, 4)", IMAGE, IMAGE),
    *each(
        """nn.RNN(4, 3)
        nn.RNN(4, 3, 2, False, nonlinearity="relu")
        nn.GRU(4, 3, 2, batch_first=True, bidirectional=True)
        nn.LSTM(4, 3)
        nn.LSTM(4, 3, 2, bidirectional=True)
        nn.TransformerEncoderLayer(4, 2, 6, 0.0)
        nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, 0.0, "gelu", norm_first=True), 2)
        """,
        STEPS,
    ),
    ("nn.GRU(4, 3, bidirectional=True)", (STEPS, (2, 2, 3), LENGTHS)),
    ("nn.LSTM(4, 3, bidirectional=True)", (STEPS, [(2, 2, 3), (2, 2, 3)], LENGTHS)),
    *each("nn.RNNCell(4, 2)\nnn.GRUCell(4, 2)", ROWS, (3, 2)),
    ("nn.LSTMCell(4, 2)", (ROWS, [(3, 2), (3, 2)])),
    ("nn.MultiheadAttention(4, 2)", (STEPS, STEPS, STEPS, PADDED, True, FUTURE)),
    ("nn.MultiheadAttention(4, 2)", (ROWS, (5, 4), (5, 4), None, True, (3, 5), False)),
    ("nn.MultiheadAttention(4, 2, 0.0, False, True, True)", (MEMORY, STEPS, STEPS, PADDED)),
    ("nn.MultiheadAttention(4, 1, kdim=3, batch_first=True)", ((2, 3, 4), (2, 5, 3), (2, 5, 4))),
    ("nn.TransformerDecoderLayer(4, 2, 6, 0.0)", (STEPS, MEMORY, FUTURE)),
    ("nn.Transformer(4, 2, 1, 1, 6, 0.0)", (MEMORY, STEPS, None, FUTURE)),
]

LOSSES = [
    *each(
        f"""nn.MSELoss()
        nn.MSELoss("none")
        nn.RMSELoss()
        nn.L1Loss("sum")
        nn.MAELoss()
        nn.SmoothL1Loss(0.5)
        nn.HuberLoss(delta=0.7)
        nn.SoftmaxCrossEntropyWithLogits()
        nn.CrossEntropyLoss({WEIGHTS}, label_smoothing=0.1)
        nn.BCEWithLogitsLoss()
        nn.BCEWithLogitsLoss("sum", {WEIGHTS}, {WEIGHTS})
        nn.MultiLabelSoftMarginLoss()
        nn.KLDivLoss("batchmean")
        nn.SoftMarginLoss()
        nn.DiceLoss()""",
        ROWS,
        SHARES / SHARES.sum(1, keepdims=True),
    ),
    *each("nn.BCELoss()\nnn.BCELoss(reduction='none')", SHARES, MASK.astype(np.float32)),
    *each(
        f"""nn.SoftmaxCrossEntropyWithLogits(True, "mean")
        nn.SoftmaxCrossEntropyWithLogits(True)
        nn.CrossEntropyLoss()
        nn.CrossEntropyLoss({WEIGHTS}, 0, "mean", 0.2)
        nn.CrossEntropyLoss(ignore_index=3, reduction="none")
        nn.NLLLoss({WEIGHTS})""",
        ROWS,
        LABELS,
    ),
    ("nn.CrossEntropyLoss(ignore_index=1)", ((2, 4, 1, 3), PICKS[:, None])),
    ("lambda x: nn.HingeEmbeddingLoss()(x, Tensor(SIGNS).astype(x.dtype))", ((3,),)),
    ("nn.MarginRankingLoss(0.5)", ((3,), (3,), SIGNS)),
    ("nn.CosineEmbeddingLoss(-0.9)", (ROWS, ROWS, SIGNS.astype(np.int32))),
    ("nn.TripletMarginLoss(swap=True)", (ROWS, ROWS, ROWS)),
    ("nn.GaussianNLLLoss(full=True)", (ROWS, ROWS, SHARES)),
    (
        "lambda x, y: nn.CTCLoss()(ops.log_softmax(x), y, Tensor([5, 4]), Tensor([3, 2]))",
        (STEPS, np.array([[1, 1, 3], [2, 3, 0]], np.int32)),
    ),
]

UNARY = """abs neg sign square sqrt rsqrt reciprocal floor ceil round trunc exp exp2 expm1 log log2
    log10 log1p sin cos tan sinh cosh asin acos atan asinh atanh erf softplus isnan isfinite
    ones_like zeros_like identity flatten ravel tril triu diagonal norm mean sum prod amax amin
    argmax var std sort argsort median reduce_sum count_nonzero unstack"""
BINARY = """add sub mul div floor_div remainder fmod maximum minimum atan2 hypot logaddexp pow pows
    tensor_mul equal not_equal less less_equal greater greater_equal xlogy cosine_similarity
    mse_loss l1_loss smooth_l1_loss cdist"""

OPS = [
    *calls(words("ops.{}(x)", UNARY), SHARES),
    *calls(words("ops.{}(x, y)", BINARY), SHARES, SHARES[::-1, ::-1] + 0.013),
    *calls(
        """ops.mean(x, 1, True)
        ops.sum(x, (0, 2), True)
        ops.max(x, 1)
        ops.min(x, -1, True)
        ops.argmin(x, 1)
        ops.std(x, 1, True, True)
        ops.norm(x, 1, -1, True)
        ops.logsumexp(x, 1)
        ops.cumsum(x, 1)
        ops.topk(x, 3)
        ops.topk(x, 1, 1, False)
        ops.sort(x, 1, True)
        ops.cast(x * 3, ms.int32)
        ops.transpose(x, (2, 0, 1))
        ops.squeeze(ops.expand_dims(x, 1))
        ops.broadcast_to(x, (2, -1, -1, 7))
        ops.tile(x, (2, 1, 1, 2))
        ops.repeat_elements(x, 2, 1)
        ops.repeat_interleave(x, 2, 2)
        ops.flip(x, (0, 2))
        ops.cat([x, x * 2], 1)
        ops.stack([x, x * 2], -1)
        ops.addn([x, x, x])
        ops.split(x, 3, 2)
        ops.split(x, [1, 3], 1)
        ops.chunk(x, 3, 1)
        ops.tensor_split(x, 3, 2)
        ops.slice(x, (0, 1, 2), (2, 3, 3))
        ops.narrow(x, 2, 1, 4)
        ops.pad(x, (1, 2, 0, 1), value=2.0)
        ops.pad(x, (2, -1))
        ops.pad(x, (2, 1), "reflect")
        ops.pad(x, (2, 1), "replicate")
        ops.pad(x, (2, 1), "circular")
        ops.clip_by_value(x, -0.5, 0.7)
        ops.clamp(x, max=0.2)
        ops.clip_by_global_norm((x, x[0] * 2), 2.0)
        ops.clip_by_norm([x, x[0] * 2], 2.0)
        ops.masked_fill(x, x > 0, 3.0)
        ops.where(x > 0, x, x * x)
        ops.div(x, 0.37, rounding_mode="trunc")
        ops.depend(x * 2, x)
        ops.layer_norm(x, (4, 7))
        ops.group_norm(x, 2)
        ops.avg_pool1d(x, 3, 2, 1)
        ops.reverse_sequence(x, Tensor([3, 7]), 2)""",
        SEQUENCE,
    ),
    *calls(
        """ops.max_pool2d(x, 2)
        ops.max_pool2d(x, 3, 2, 1, 1, True, True)
        ops.avg_pool2d(x, 3, 2, (1, 1, 0, 1), count_include_pad=False)
        ops.adaptive_avg_pool2d(x, (2, 3))
        ops.unfold(x, (2, 3), 2, 1, (1, 2))
        ops.fold(ops.unfold(x, 3, 1, 1, 2), Tensor([6, 7], ms.int32), 3, 1, 1, 2)""",
        IMAGE,
    ),
    *calls("ops.conv2d(x, y, z, 2, 'pad', (1, 2), groups=2)", IMAGE, (6, 2, 3, 3), (6,)),
    *calls("ops.conv1d(x, y, pad_mode='same')", SEQUENCE, (3, 4, 2)),
    *calls("ops.conv3d(x, y)", VOLUME, (3, 2, 2, 2, 2)),
    *calls("ops.dense(x, y, z)", SEQUENCE, (3, 7), (3,)),
    *calls("ops.bias_add(x, y)\nops.prelu(x, y)", IMAGE, (4,)),
    *calls("ops.batch_norm(x, Tensor(SHARES[0]), Tensor(SHARES[1]), y, z)", IMAGE, (4,), (4,)),
    *calls("ops.matmul(x, y)\nops.bmm(x, y)\nops.dot(x, y)", SEQUENCE, (2, 7, 3)),
    *each("nn.MatMul(False, True)", SEQUENCE, (3, 7)),
    *calls("ops.tensor_dot(x, y, ((0, 2), (0, 1)))", SEQUENCE, (2, 7, 3)),
    *calls("ops.meshgrid(x, y)\nops.outer(x, y)", (3,), (2,)),
    *calls(
        """ops.grid_sample(x, y)
        ops.grid_sample(x, y, padding_mode="border", align_corners=True)
        ops.grid_sample(x, y * 2, padding_mode="reflection")
        ops.grid_sample(x, y, "nearest")""",
        IMAGE,
        (2, 3, 2, 2),
    ),
    *calls("ops.grid_sample(x, y / 2)", VOLUME, (2, 2, 1, 3, 3)),
    *calls("ops.affine_grid(x, (2, 1, 3, 4))\nops.affine_grid(x, (2, 1, 3, 4), True)", (2, 2, 3)),
    *calls(
        """ops.gather(x, y, 1)
        ops.gather(x, y, 2, 1)
        ops.gather_elements(x[..., 0], 1, y)
        ops.index_select(x, 2, y[0])
        ops.tensor_scatter_elements(x[..., 0], y, x[:, :3, 1], 1)
        ops.tensor_scatter_elements(x[..., 0], y // 2, x[:, :3, 1], 1, "add")
        ops.unsorted_segment_sum(x[:, :3], y, 5)
        ops.one_hot(y, 4, x[0, 0, 0] * 0 + 2, x[0, 0, 0] * 0, 1)
        ops.sequence_mask(y, 4)""",
        SEQUENCE,
        PICKS,
    ),
    *calls(
        """ops.gather_nd(x, y)
        ops.scatter_nd(y, x[:, 0], (3, 4))
        ops.tensor_scatter_add(x, y, x[:, 0])
        ops.tensor_scatter_sub(x, y, x[:, 0])""",
        ROWS,
        POINTS,
    ),
    *calls(
        """(ops.arange(3), ops.arange(0, 1, 0.25), ops.range(1, 7, 2), ops.linspace(0, 1, 5))
        (ops.zeros((2, 3)), ops.ones(2, ms.int32), ops.eye(2, 3), ops.full((2,), 3))
        (ops.fill(ops.dtype(x), ops.shape(x), 2), ops.tuple_to_array((1, 2)))""",
        ROWS,
    ),
]

CASES = LAYERS + LOSSES + OPS


def name_of(case):
    return case[0].split(": ")[-1].replace(WEIGHTS, "w") + f"/{len(case[1])}"


def normal(shape, *keys):
    seed = zlib.crc32(repr((shape, keys)).encode())
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def build(ms, case, dtype=np.float32):
    """What to call, with weights that depend on their names alone, and its arguments."""
    function = eval(
        case[0], {**globals(), "ms": ms, "nn": ms.nn, "ops": ms.ops, "Tensor": ms.Tensor}
    )
    for name, parameter in parameters_of(function).items():
        values = normal(tuple(parameter.shape), name) / 2
        parameter.set_data(ms.Tensor(abs(values) + 0.5 if "variance" in name else values))

    def argument(spec, *keys):
        if isinstance(spec, list):
            return tuple(argument(part, *keys, at) for at, part in enumerate(spec))
        spec = normal(spec, *keys) if isinstance(spec, tuple) else spec
        if not isinstance(spec, np.ndarray):
            return spec
        return ms.Tensor(spec.astype(dtype if spec.dtype.kind == "f" else spec.dtype, order="C"))

    return function, [argument(spec, at) for at, spec in enumerate(case[1])]


def parameters_of(function):
    return dict(function.parameters_and_names()) if hasattr(function, "construct") else {}


def leaves(value):
    return [x for part in value for x in leaves(part)] if type(value) in (tuple, list) else [value]


def is_float(value):
    return "float" in str(getattr(value, "dtype", "")).lower()


def weighted_sum(ms, outputs):
    """One number that every float of the outputs bears on."""
    floats = [x for x in leaves(outputs) if is_float(x)]
    return sum((x * ms.Tensor(normal(tuple(x.shape), at))).sum() for at, x in enumerate(floats))
