"""Everyday networks in PyTorch, to export as ONNX. Only the peers and benchmarks import it."""

import warnings

import torch
from torch import nn
from torch.nn import functional


def export(module, inputs, path, opset=17, dynamic_axes=None):
    """Write a module in inference mode. Its inputs are named x0, x1 and so on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(inputs),
            path,
            input_names=[f"x{at}" for at in range(len(inputs))],
            opset_version=opset,
            dynamic_axes=dynamic_axes,
            dynamo=False,
        )
    return path


class _Residual(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.conv1, self.bn1 = (
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
        )
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else []))

    def forward(self, x):
        inner = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With the parameter names of timm's checkpoint."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Residual(before, after, after // before), _Residual(after, after, 1))
            for before, after in [(64, 64), (64, 128), (128, 256), (256, 512)]
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(functional.adaptive_avg_pool2d(x, 1).flatten(1))


def export_resnet18(path):
    """Write the trained ResNet-18, for any batch of 3 x 224 x 224 images."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    net = ResNet18()
    net.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return export(net, [torch.zeros(1, 3, 224, 224)], path, dynamic_axes={"x0": {0: "batch"}})


class Wired(nn.Module):
    """A function of some layers and the inputs."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def _packed(lstm, x, lengths):
    packed = nn.utils.rnn.pack_padded_sequence(x, lengths)
    outputs, (hidden, memory) = lstm(packed)
    return nn.utils.rnn.pad_packed_sequence(outputs)[0], hidden, memory


def _encoder(embedding, encoder, tokens):
    length = tokens.shape[1]
    x = embedding(tokens) + torch.arange(length)[:, None].float().sin()
    future = torch.ones(length, length).triu(1) > 0
    return encoder(x, mask=future, src_key_padding_mask=tokens == 0).log_softmax(-1)


def _attention(projection, x):
    batch, length, _ = x.shape
    query, key, value = projection(x).view(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind()
    mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    return mixed.transpose(1, 2).reshape(batch, length, -1)


def _u_net(down, middle, up, last, x):
    skip = down(x)
    low = middle(functional.max_pool2d(skip, 2))
    grown = [
        functional.interpolate(low, scale_factor=2),
        functional.interpolate(low, skip.shape[2:], mode="bilinear"),
        functional.interpolate(low, skip.shape[2:], mode="bicubic", align_corners=True),
    ]
    return last(torch.cat([skip, up(low), *grown], 1)).sigmoid()


def _quantised(first, second, x):
    def rounded(each):
        return torch.fake_quantize_per_tensor_affine(each, 0.05, 128, 0, 255)

    scales, zeros = torch.linspace(0.004, 0.006, 4), torch.zeros(4, dtype=torch.int32)
    weight = torch.fake_quantize_per_channel_affine(first.weight, scales, zeros, 0, -128, 127)
    return second(rounded(functional.conv2d(rounded(x), weight, first.bias).relu()))


def _edits(x):
    y = x.clone()
    y[:, 1:3] = x[:, :2].flip(1) * 2
    y[y > 1] = 0.5
    peaks, places = y.topk(2, 1)
    return y.roll(1, 0).cumsum(1), x.gather(1, places) + peaks, y.var(1), x[x > 0]


def _pools(x):
    peaks, places = functional.max_pool2d(x, 2, return_indices=True)
    return (
        peaks + places,
        functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        functional.max_pool2d(x, 3, 2, ceil_mode=True),
        functional.pixel_shuffle(functional.pad(x, (1, 2, 0, 1), "reflect"), 2),
        functional.unfold(x, 3, padding=1),
        functional.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=False),
    )


class _Scripted(nn.Module):
    def forward(self, x):
        total, rows = x[0], []
        for at in range(x.size(0)):
            total = total + x[at] if total.sum() > 0 else total - x[at]
            rows.append(total)
        while total.abs().sum() < 100:
            total = total * 2
        return total, torch.stack(rows)


def _images(*shape):
    return lambda size: [torch.randn(size, *shape)]


def _steps(size):
    return [torch.randn(size + 2, size, 5)]


def _mobile():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.Hardswish(), nn.Conv2d(8, 8, 5, padding=2, groups=8)),
        *(nn.ReLU6(), nn.GroupNorm(2, 8), nn.SiLU(), nn.Conv2d(8, 6, 3, dilation=2), nn.PReLU(6)),
        *(nn.InstanceNorm2d(6, affine=True), nn.ELU(), nn.BatchNorm2d(6), nn.Mish(), nn.Flatten()),
    )


def _transformer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
    return Wired(_encoder, nn.Embedding(20, 8), nn.TransformerEncoder(layer, 2, None, False))


def _u_net_layers():
    up = nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1)
    return Wired(_u_net, nn.Conv2d(3, 4, 3, 1, 1), nn.Conv2d(4, 4, 1), up, nn.Conv2d(18, 1, 1))


BATCH, BOTH = {"x0": {0: "batch"}}, {"x0": {0: "first", 1: "second"}}
# For each: the module, its inputs for a size, and the axes that stay open.
NETWORKS = {
    "lstm": (lambda: nn.LSTM(5, 6, 2, bidirectional=True), _steps, BOTH),
    "gru": (lambda: nn.GRU(5, 6, batch_first=True), _steps, BOTH),
    "rnn": (lambda: nn.RNN(5, 6, nonlinearity="relu"), _steps, BOTH),
    "packed_lstm": (
        lambda: Wired(_packed, nn.LSTM(5, 6, bidirectional=True)),
        lambda size: [*_steps(size), torch.arange(size + 2, 2, -1)],
        BOTH | {"x1": {0: "second"}},
    ),
    "transformer": (_transformer, lambda size: [torch.arange(4, -1, -1).repeat(size, 1)], BATCH),
    "attention": (
        lambda: Wired(_attention, nn.Linear(8, 24)),
        lambda size: [torch.randn(size, size + 3, 8)],
        BOTH,
    ),
    "u_net": (_u_net_layers, _images(3, 8, 12), BATCH),
    "mobile": (_mobile, _images(3, 17, 15), BATCH),
    "quantised": (
        lambda: Wired(_quantised, nn.Conv2d(3, 4, 3), nn.Conv2d(4, 2, 1)),
        _images(3, 6, 6),
        BATCH,
    ),
    "edits": (lambda: Wired(_edits), _images(5), BATCH),
    "pools": (lambda: Wired(_pools), _images(4, 8, 6), BATCH),
    "scripted": (lambda: torch.jit.script(_Scripted()), _images(4), BATCH),
}
