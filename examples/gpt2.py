"""GPT-2 in lamina.numpy: continues a text, with a key-value cache that is updated in place.

    pip install -e '.[examples]'
    python examples/gpt2.py "The lighthouse keeper" --tokens 60 --seed 1

The model is distilgpt2 from the Hugging Face hub (350 MB, downloaded once). `--model` names another
GPT-2 there, or a folder that holds config.json, model.safetensors and tokenizer.json.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy

import lamina as lm
import lamina.numpy as np
from lamina import nn, ops

DEFAULT_MODEL = "distilbert/distilgpt2"
FILES = ("config.json", "model.safetensors", "tokenizer.json")
# The values that this file implements, of the settings that change what GPT-2 computes.
FIXED_SETTINGS = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}
# Caches come in few lengths, so that a later run finds its step in Lamina's disk cache.
CACHE_GRANULE = 64


class InputError(Exception):
    """The model's files or the prompt cannot be used."""


class Config(NamedTuple):
    """The entries of config.json that the model needs."""

    vocab_size: int
    n_positions: int
    n_embd: int
    n_head: int
    n_layer: int
    layer_norm_epsilon: float = 1e-5
    n_inner: int | None = None
    eos_token_id: int | None = None


class Checkpoint:
    """The arrays of a model.safetensors, by name."""

    def __init__(self, arrays):
        self.arrays = {name.removeprefix("transformer."): array for name, array in arrays.items()}

    def take(self, name, *shape):
        """One array as a float32 Parameter. The checkpoint lets go of it, to save memory."""
        array = self.arrays.pop(name, None)
        if array is None or array.shape != shape:
            found = "none" if array is None else f"shape {array.shape}"
            raise InputError(
                f"config.json calls for {name} of shape {shape}, but model.safetensors has {found}."
            )
        return lm.Parameter(array.astype(numpy.float32, copy=False))


class Linear(nn.Cell):
    def __init__(self, checkpoint, name, inputs, outputs):
        super().__init__()
        self.weight = checkpoint.take(f"{name}.weight", inputs, outputs)
        self.bias = checkpoint.take(f"{name}.bias", outputs)

    def construct(self, x):
        return x @ self.weight + self.bias


class LayerNorm(nn.Cell):
    def __init__(self, checkpoint, name, config):
        super().__init__()
        self.scale = checkpoint.take(f"{name}.weight", config.n_embd)
        self.shift = checkpoint.take(f"{name}.bias", config.n_embd)
        self.epsilon = config.layer_norm_epsilon

    def construct(self, x):
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = (centred * centred).mean(axis=-1, keepdims=True)
        return centred / np.sqrt(variance + self.epsilon) * self.scale + self.shift


class Block(nn.Cell):
    """Causal self-attention, then a two-layer perceptron, each added to its input."""

    def __init__(self, checkpoint, name, config):
        super().__init__()
        width, inner = config.n_embd, config.n_inner or 4 * config.n_embd
        self.attention_norm = LayerNorm(checkpoint, f"{name}.ln_1", config)
        self.query_key_value = Linear(checkpoint, f"{name}.attn.c_attn", width, 3 * width)
        self.attention_output = Linear(checkpoint, f"{name}.attn.c_proj", width, width)
        self.perceptron_norm = LayerNorm(checkpoint, f"{name}.ln_2", config)
        self.expand = Linear(checkpoint, f"{name}.mlp.c_fc", width, inner)
        self.contract = Linear(checkpoint, f"{name}.mlp.c_proj", inner, width)

    def construct(self, x, positions, keys, values):
        x = x + self.attend(self.attention_norm(x), positions, keys, values)
        return x + self.contract(ops.gelu(self.expand(self.perceptron_norm(x)), approximate="tanh"))

    def attend(self, x, positions, keys, values):
        heads, capacity, head_width = keys.shape
        projected = self.query_key_value(x).reshape(len(x), 3, heads, head_width)
        query, key, value = projected.transpose(1, 2, 0, 3)
        keys[:, positions] = key
        values[:, positions] = value
        scores = query @ keys.transpose(0, 2, 1) / math.sqrt(head_width)
        is_visible = np.arange(capacity) <= positions[:, None]
        mixed = ops.softmax(np.where(is_visible, scores, -np.inf)) @ values
        return self.attention_output(mixed.transpose(1, 0, 2).reshape(x.shape))


class GPT2(nn.Cell):
    """Maps tokens from position `start` on to their logits, and adds them to the cache."""

    def __init__(self, checkpoint, config):
        super().__init__()
        self.config = config
        self.token_table = checkpoint.take("wte.weight", config.vocab_size, config.n_embd)
        self.position_table = checkpoint.take("wpe.weight", config.n_positions, config.n_embd)
        self.blocks = nn.CellList(
            Block(checkpoint, f"h.{layer}", config) for layer in range(config.n_layer)
        )
        self.norm = LayerNorm(checkpoint, "ln_f", config)

    def new_cache(self, capacity):
        """Each block's keys and values, with room for `capacity` tokens."""
        shape = (self.config.n_head, capacity, self.config.n_embd // self.config.n_head)
        return [(np.zeros(shape), np.zeros(shape)) for _ in self.blocks]

    def construct(self, tokens, start, cache, last_only=False):
        positions = start + np.arange(len(tokens))
        x = self.token_table[tokens] + self.position_table[positions]
        for block, (keys, values) in zip(self.blocks, cache, strict=True):
            x = block(x, positions, keys, values)
        return self.norm(x[-1] if last_only else x) @ self.token_table.T


@lm.jit
def next_logits(model, tokens, start, cache):
    """The logits of the token after `tokens`.

    `start` is a Tensor: a Python int would select a new program for each position.
    """
    return model(tokens, start, cache, last_only=True)


def choose(logits, temperature, top_k, generator):
    """The likeliest token at temperature 0, or else a draw among the `top_k` likeliest."""
    if temperature == 0:
        return int(logits.argmax())
    likeliest = numpy.argpartition(logits, -min(top_k, len(logits)))[-top_k:]
    # The largest logit after Gumbel noise is a draw from their softmax.
    noise = generator.gumbel(size=len(likeliest))
    return int(likeliest[numpy.argmax(logits[likeliest] + temperature * noise)])


def generate(model, prompt, count, temperature=0.0, top_k=40, seed=None):
    """Yield `count` tokens that follow the prompt's, or fewer if the model ends the text."""
    generator = numpy.random.default_rng(seed)
    cache = model.new_cache(math.ceil((len(prompt) + count) / CACHE_GRANULE) * CACHE_GRANULE)
    unseen, start = prompt, 0
    for _ in range(count):
        logits = next_logits(model, lm.Tensor(unseen), lm.Tensor(start), cache)
        token = choose(logits.asnumpy(), temperature, top_k, generator)
        if token == model.config.eos_token_id:
            return
        yield token
        unseen, start = [token], start + len(unseen)


def check_prompt(prompt, count, config):
    """Refuse tokens that the model has no embedding or no position for."""
    if not prompt:
        raise InputError("the prompt has no tokens that tokenizer.json knows. Try other words.")
    if max(prompt) >= config.vocab_size:
        raise InputError(
            f"tokenizer.json gave token {max(prompt)}, but the model has only {config.vocab_size}."
        )
    if len(prompt) + count > config.n_positions:
        raise InputError(
            f"the prompt's {len(prompt)} tokens and {count} new ones do not fit the model's "
            f"context of {config.n_positions}. Shorten the prompt, or lower --tokens."
        )


def find_folder(name):
    """The folder of a model's files. A name of the form owner/model is fetched from the hub."""
    folder = Path(name).expanduser()
    is_hub_name = name.count("/") == 1 and name[0].isalnum() and not folder.parent.is_dir()
    if is_hub_name:
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(name, allow_patterns=list(FILES)))
        except (OSError, ValueError) as error:
            raise InputError(f"{name} is no folder, and the hub did not give it: {error}") from None
    if not folder.is_dir():
        raise InputError(f"there is no folder {name}. Name one, or a model like {DEFAULT_MODEL}.")
    missing = [file for file in FILES if not (folder / file).is_file()]
    if missing:
        raise InputError(f"{name} has no {' or '.join(missing)}. A model needs {', '.join(FILES)}.")
    return folder


def read(path, reader):
    """What `reader` makes of a file."""
    try:
        return reader(str(path))
    except Exception as error:  # tokenizers and safetensors have no narrower class in common.
        raise InputError(f"cannot read {path}: {error}") from None


def parse_config(path):
    """The Config in a config.json."""
    entries = json.loads(Path(path).read_bytes())
    for key, needed in FIXED_SETTINGS.items():
        if entries.get(key, needed) != needed:
            raise ValueError(f"{key} is {entries[key]!r}, and this example needs {needed!r}")
    for key in Config._fields:
        is_size = key not in Config._field_defaults
        if is_size and not (isinstance(entries.get(key), int) and entries[key] > 0):
            raise ValueError(f"{key} is {entries.get(key, 'missing')}, but must be a positive int")
    if entries["n_embd"] % entries["n_head"]:
        raise ValueError("n_embd must be a multiple of n_head")
    return Config(**{key: entries[key] for key in Config._fields if key in entries})


def load_model(folder):
    """The GPT2 in a folder."""
    from safetensors.numpy import load_file

    config = read(folder / "config.json", parse_config)
    return GPT2(Checkpoint(read(folder / "model.safetensors", load_file)), config)


def load_tokenizer(folder):
    """The tokenizer in a folder."""
    from tokenizers import Tokenizer

    tokenizer = read(folder / "tokenizer.json", Tokenizer.from_file)
    # tokenizers 1.0 added this step, and transformers still holds its users below that version.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def run(options):
    """Print the prompt and its continuation as it comes, then the speed."""
    if not options.prompt:
        raise InputError("the prompt is empty. Give at least one character to continue.")
    folder = find_folder(options.model)
    tokenizer, model = load_tokenizer(folder), load_model(folder)
    prompt = list(tokenizer.encode(options.prompt).ids)
    check_prompt(prompt, options.tokens, model.config)

    print(options.prompt, end="", flush=True)
    tokens, printed, times = [], 0, [time.perf_counter()]
    sampling = options.temperature, options.top_k, options.seed
    for token in generate(model, prompt, options.tokens, *sampling):
        times.append(time.perf_counter())
        tokens.append(token)
        # A character can span tokens, and decodes as U+FFFD until it is whole.
        text = tokenizer.decode(tokens).rstrip("\ufffd")
        print(text[printed:], end="", flush=True)
        printed = len(text)
    print(flush=True)
    print(describe_speed(times), file=sys.stderr)


def describe_speed(times):
    """`times` holds the start and when each token came. The first two tokens wait for a compile."""
    count = len(times) - 1
    if count < 3:
        return f"[{count} tokens in {times[-1] - times[0]:.1f} s, compiling included]"
    rate = (count - 2) / (times[-1] - times[2])
    return (
        f"[{count} tokens: {rate:.1f} tokens per second, "
        f"after {times[2] - times[0]:.1f} s to compile and read the prompt]"
    )


def main(arguments=None):
    """The command line. Bad input exits with status 2."""
    parser = argparse.ArgumentParser(description="Continue a text with GPT-2, compiled by Lamina.")
    parser.add_argument("prompt", nargs="?", default="The lighthouse keeper opened the door and")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a folder, or owner/model on the hub"
    )
    parser.add_argument("--tokens", type=int, default=50, help="how many to generate (50)")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 is greedy (0.8)")
    parser.add_argument("--top-k", type=int, default=40, help="sample among this many tokens (40)")
    parser.add_argument("--seed", type=int, help="makes sampling repeatable")
    options = parser.parse_args(arguments)
    if min(options.tokens, options.top_k) < 1:
        parser.error("--tokens and --top-k must be at least 1")
    if not 0 <= options.temperature < math.inf or (options.seed or 0) < 0:
        parser.error("--temperature and --seed must be finite, and 0 or more")
    try:
        run(options)
    except ModuleNotFoundError as error:
        parser.exit(2, f"Error: {error}. Install the extra: pip install -e '.[examples]'\n")
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "\n")


if __name__ == "__main__":
    main()
