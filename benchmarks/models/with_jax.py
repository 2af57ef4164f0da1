"""The models in JAX, jitted and with channels last. They are the peers for starting up."""

from functools import partial

import jax
import jax.numpy as jnp
from safetensors.numpy import load_file

from models.files import CAPACITY

HEADS, LAYERS = 12, 6
"""Of both MiniLM and distilgpt2."""


def channels_last(weights):
    """On the device, with each filter as (height, width, in, out)."""
    moved = {name: w.transpose(2, 3, 1, 0) if w.ndim == 4 else w for name, w in weights.items()}
    return jax.device_put(moved)


def convolve(x, weight, stride=1):
    padding = [(len(weight) // 2,) * 2] * 2
    layouts = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, weight, (stride,) * 2, padding, None, None, layouts)


def _waiting(function, *arguments):
    compiled, arguments = jax.jit(function), jax.device_put(arguments)
    return lambda: compiled(*arguments).block_until_ready()


def _resnet18(weights, x):
    def normed(x, convolution, norm, stride=1):
        x = convolve(x, weights[f"{convolution}.weight"], stride) - weights[f"{norm}.running_mean"]
        scale = weights[f"{norm}.weight"] * jax.lax.rsqrt(weights[f"{norm}.running_var"] + 1e-5)
        return x * scale + weights[f"{norm}.bias"]

    x = jax.nn.relu(normed(x, "conv1", "bn1", 2))
    padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
    for name in [f"layer{layer}.{block}" for layer in range(1, 5) for block in range(2)]:
        stride = 2 if f"{name}.downsample.0.weight" in weights else 1
        inner = jax.nn.relu(normed(x, f"{name}.conv1", f"{name}.bn1", stride))
        if stride > 1:
            x = normed(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = jax.nn.relu(x + normed(inner, f"{name}.conv2", f"{name}.bn2"))
    return x.mean(axis=(1, 2)) @ weights["fc.weight"].T + weights["fc.bias"]


def resnet18(path, image):
    return _waiting(_resnet18, channels_last(load_file(path)), image.transpose(0, 2, 3, 1))


def _layer_norm(weights, name, x, epsilon):
    scaled = jax.nn.standardize(x, epsilon=epsilon) * weights[f"{name}.weight"]
    return scaled + weights[f"{name}.bias"]


def _minilm(weights, tokens, mask, types):
    def dense(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def added(name, x, inner):
        return _layer_norm(weights, f"{name}.LayerNorm", x + dense(f"{name}.dense", inner), 1e-12)

    rows = {"word": tokens, "position": jnp.arange(tokens.shape[1]), "token_type": types}
    x = sum(weights[f"embeddings.{kind}_embeddings.weight"][at] for kind, at in rows.items())
    x = _layer_norm(weights, "embeddings.LayerNorm", x, 1e-12)
    for name in [f"encoder.layer.{layer}" for layer in range(LAYERS)]:
        heads = [
            dense(f"{name}.attention.self.{role}", x).reshape(*tokens.shape, HEADS, -1)
            for role in ("query", "key", "value")
        ]
        mixed = jax.nn.dot_product_attention(*heads, mask=mask[:, None, None] > 0)
        x = added(f"{name}.attention.output", x, mixed.reshape(x.shape))
        inner = jax.nn.gelu(dense(f"{name}.intermediate.dense", x), approximate=False)
        x = added(f"{name}.output", x, inner)
    return x


def minilm(path, inputs):
    return _waiting(_minilm, load_file(path), *inputs)


@partial(jax.jit, donate_argnums=3)
def _gpt2(weights, tokens, start, cache):
    def dense(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    positions = start + jnp.arange(len(tokens))
    is_visible = jnp.arange(CAPACITY) <= positions[:, None]
    x, updated = weights["wte.weight"][tokens] + weights["wpe.weight"][positions], []
    for layer, old in enumerate(cache):
        name = f"h.{layer}"
        projected = dense(f"{name}.attn.c_attn", _layer_norm(weights, f"{name}.ln_1", x, 1e-5))
        query, *new = projected.reshape(len(x), 3, HEADS, -1).swapaxes(0, 1)
        updated.append([all.at[positions].set(rows) for all, rows in zip(old, new, strict=True)])
        mixed = jax.nn.dot_product_attention(query, *updated[-1], mask=is_visible[None])
        x += dense(f"{name}.attn.c_proj", mixed.reshape(x.shape))
        inner = dense(f"{name}.mlp.c_fc", _layer_norm(weights, f"{name}.ln_2", x, 1e-5))
        x += dense(f"{name}.mlp.c_proj", jax.nn.gelu(inner))
    return weights["wte.weight"] @ _layer_norm(weights, "ln_f", x[-1], 1e-5), updated


def decoding(folder, tokens):
    saved = load_file(folder / "model.safetensors")
    weights = jax.device_put({name.removeprefix("transformer."): w for name, w in saved.items()})
    shape = (CAPACITY, HEADS, weights["wte.weight"].shape[1] // HEADS)
    cache = [[jnp.zeros(shape), jnp.zeros(shape)] for _ in range(LAYERS)]
    _, cache = jax.block_until_ready(_gpt2(weights, jnp.array(tokens[:-1]), 0, cache))
    token = jnp.array(tokens[-1:])

    def decode():
        nonlocal cache
        logits, cache = _gpt2(weights, token, len(tokens) - 1, cache)
        return logits.block_until_ready()

    return decode
