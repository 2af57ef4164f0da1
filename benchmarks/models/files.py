"""The models' files, which the hub gives once, and their inputs."""

import tempfile
from functools import cache
from pathlib import Path

import numpy
from timing import BenchmarkError

PROMPT = 64
"""The tokens in the key-value cache before the one that is decoded."""
CAPACITY = 128
"""Of that cache, where its length is fixed."""


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def scratch():
    """A folder that lasts as long as this process."""
    return Path(_scratch().name)


def _download(repository, name):
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, name)
    except OSError as error:
        raise BenchmarkError(f"the hub did not give {name} of {repository}: {error}") from None


def resnet18_weights():
    return _download("timm/resnet18.a1_in1k", "model.safetensors")


def minilm_onnx():
    return _download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def minilm_weights():
    return _download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")


def gpt2_folder():
    _download("distilbert/distilgpt2", "config.json")
    return Path(_download("distilbert/distilgpt2", "model.safetensors")).parent


def image():
    return numpy.random.default_rng(0).standard_normal((1, 3, 224, 224), numpy.float32)


def sentence(length):
    """Tokens, the attention mask and the token types."""
    tokens = numpy.random.default_rng(0).integers(1000, 30000, (1, length))
    return [tokens, numpy.ones_like(tokens), numpy.zeros_like(tokens)]


def gpt2_tokens():
    return numpy.random.default_rng(0).integers(50000, size=PROMPT + 1).tolist()
