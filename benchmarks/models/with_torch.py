"""The models in eager PyTorch, in inference mode."""

import torch
from onnx_import.networks import ResNet18
from safetensors.torch import load_file
from torch.fx.experimental.optimization import fuse


def resnet18(path, image):
    """With channels last, and each batch norm folded into its convolution."""
    net = ResNet18().eval()
    net.load_state_dict(load_file(path))
    net = fuse(net).to(memory_format=torch.channels_last)
    image = torch.tensor(image).contiguous(memory_format=torch.channels_last)
    return torch.inference_mode()(lambda: net(image))


def decoding(folder, tokens):
    """The model of transformers, with its own cache."""
    from transformers import DynamicCache, GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained(folder).eval()
    cache = DynamicCache()
    with torch.inference_mode():
        model(torch.tensor([tokens[:-1]]), cache, use_cache=True)

    @torch.inference_mode()
    def decode():
        logits = model(torch.tensor([tokens[-1:]]), cache, use_cache=True).logits
        cache.crop(-1)
        return logits[0, 0]

    return decode
