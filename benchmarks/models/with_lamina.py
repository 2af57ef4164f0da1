"""The models in Lamina: loaded from ONNX, or as the examples have them."""

from functools import partial

import lamina as lm
from models.files import CAPACITY


def onnx_model(path, inputs):
    return partial(lm.load(path), *map(lm.Tensor, inputs))


def resnet18(path, image):
    from resnet18 import load_model

    return partial(lm.jit(load_model(path)), lm.Tensor(image))


def decoding(folder, tokens):
    import gpt2

    model = gpt2.load_model(folder)
    cache, (*prompt, token) = model.new_cache(CAPACITY), tokens
    gpt2.next_logits(model, lm.Tensor(prompt), lm.Tensor(0), cache)
    return lambda: gpt2.next_logits(model, lm.Tensor([token]), lm.Tensor(len(prompt)), cache)
