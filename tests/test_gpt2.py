"""examples/gpt2.py on a tiny random checkpoint, against a forward pass in plain NumPy."""

import json
import sys

import gpt2
import numpy as np
import pytest
from safetensors.numpy import save_file

import lamina as lm

LETTERS = "abcdefghijklmnopqrstuvwxyz"
VOCABULARY, CONTEXT, WIDTH, HEADS, LAYERS = len(LETTERS), 20, 24, 3, 2
CONFIG = {
    "vocab_size": VOCABULARY,
    "n_positions": CONTEXT,
    "n_embd": WIDTH,
    "n_head": HEADS,
    "n_layer": LAYERS,
    "layer_norm_epsilon": 1e-2,
}
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "decoder": {"type": "Fuse"},
    "model": {"type": "BPE", "vocab": {c: i for i, c in enumerate(LETTERS)}, "merges": []},
}
TOKENS = np.random.default_rng(1).integers(VOCABULARY, size=CONTEXT).tolist()
PROMPT_LENGTH = 5


def random_weights():
    generator = np.random.default_rng(0)
    shapes = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    layers = {"ln_f": (WIDTH,)}
    for layer in range(LAYERS):
        layers |= {
            f"h.{layer}.ln_1": (WIDTH,),
            f"h.{layer}.attn.c_attn": (WIDTH, 3 * WIDTH),
            f"h.{layer}.attn.c_proj": (WIDTH, WIDTH),
            f"h.{layer}.ln_2": (WIDTH,),
            f"h.{layer}.mlp.c_fc": (WIDTH, 4 * WIDTH),
            f"h.{layer}.mlp.c_proj": (4 * WIDTH, WIDTH),
        }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return {name: generator.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}


WEIGHTS = random_weights()


def reference_logits(tokens):
    """In float64, one position and one head at a time, with no mask and no cache."""

    def linear(x, name):
        return x @ WEIGHTS[f"{name}.weight"] + WEIGHTS[f"{name}.bias"]

    def norm(x, name):
        deviation = np.sqrt(x.var(-1, keepdims=True) + CONFIG["layer_norm_epsilon"])
        unit = (x - x.mean(-1, keepdims=True)) / deviation
        return unit * WEIGHTS[f"{name}.weight"] + WEIGHTS[f"{name}.bias"]

    x = WEIGHTS["wte.weight"][tokens].astype("f8") + WEIGHTS["wpe.weight"][: len(tokens)]
    for block in (f"h.{layer}" for layer in range(LAYERS)):
        q, k, v = np.split(linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn"), 3, axis=1)
        mixed = np.zeros_like(x)
        for i in range(len(tokens)):
            for head in np.split(np.arange(WIDTH), HEADS):
                shares = np.exp(k[: i + 1, head] @ q[i, head] / np.sqrt(len(head)))
                mixed[i, head] = np.average(v[: i + 1, head], axis=0, weights=shares)
        x = x + linear(mixed, f"{block}.attn.c_proj")
        h = linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        h = h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))) / 2
        x = x + linear(h, f"{block}.mlp.c_proj")
    return norm(x, "ln_f") @ WEIGHTS["wte.weight"].T


def reference_greedy(prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(reference_logits(tokens)[-1].argmax()))
    return tokens[len(prompt) :]


def write_model(folder, prefix="transformer.", **changes):
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    save_file({prefix + name: each for name, each in WEIGHTS.items()}, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return gpt2.load_model(write_model(tmp_path_factory.mktemp("model")))


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), expected, atol=1e-4, rtol=1e-4)


def addresses(cache):
    return [np.from_dlpack(tensor).ctypes.data for pair in cache for tensor in pair]


@pytest.mark.parametrize("prepare", [lambda model: model, lm.jit], ids=["eager", "compiled"])
def test_full_pass_matches_numpy(model, prepare):
    logits = prepare(model)(lm.Tensor(TOKENS), lm.Tensor(0), model.new_cache(CONTEXT))
    assert_close(logits, reference_logits(TOKENS))


def test_names_without_a_prefix_load_too(tmp_path):
    model = gpt2.load_model(write_model(tmp_path, prefix=""))
    logits = model(lm.Tensor(TOKENS), lm.Tensor(0), model.new_cache(CONTEXT))
    assert_close(logits, reference_logits(TOKENS))


def test_cached_steps_match_the_full_pass_in_place_with_one_program(model):
    full_cache, cache = model.new_cache(CONTEXT), model.new_cache(CONTEXT)
    full = model(lm.Tensor(TOKENS), lm.Tensor(0), full_cache).asnumpy()
    before = addresses(cache)
    step = lm.jit(gpt2.next_logits.__wrapped__)

    logits = step(model, lm.Tensor(TOKENS[:PROMPT_LENGTH]), lm.Tensor(0), cache)
    assert_close(logits, full[PROMPT_LENGTH - 1])
    for position in range(PROMPT_LENGTH, CONTEXT):
        logits = step(model, lm.Tensor([TOKENS[position]]), lm.Tensor(position), cache)
        assert_close(logits, full[position])
        assert addresses(cache) == before

    for pair, full_pair in zip(cache, full_cache, strict=True):
        assert_close(np.stack(pair), np.stack(full_pair))
    assert len(lm.recompile_reasons(step)) == 1  # From the prompt's length to one token.


def test_greedy_text_fills_the_context(tmp_path, capsys):
    count = CONTEXT - len("hello")
    gpt2.main(["hello", f"--model={write_model(tmp_path)}", f"--tokens={count}", "--temperature=0"])
    expected = reference_greedy([LETTERS.index(letter) for letter in "hello"], count)
    printed = capsys.readouterr()
    assert printed.out == "hello" + "".join(LETTERS[token] for token in expected) + "\n"
    assert "tokens per second" in printed.err


def test_generation_stops_at_the_end_of_text(tmp_path):
    prompt = TOKENS[:PROMPT_LENGTH]
    expected = reference_greedy(prompt, 10)
    model = gpt2.load_model(write_model(tmp_path, eos_token_id=expected[-1]))
    assert list(gpt2.generate(model, prompt, 10)) == expected[: expected.index(expected[-1])]


def test_sampling_follows_the_seed(model):
    def sampled(seed):
        return list(gpt2.generate(model, TOKENS[:PROMPT_LENGTH], 12, temperature=2.0, seed=seed))

    assert sampled(1) == sampled(1) != sampled(2)


def test_draws_follow_the_softmax_of_the_likeliest():
    logits, generator = np.array([1.0, -1.0, 0.5, 0.0]), np.random.default_rng(0)
    draws = [gpt2.choose(logits, 0.5, 3, generator) for _ in range(4000)]
    shares = np.exp(logits / 0.5) * [1, 0, 1, 1]
    assert 1 not in draws
    np.testing.assert_allclose(np.bincount(draws) / len(draws), shares / shares.sum(), atol=0.03)


def refusal(capsys, folder, *arguments):
    with pytest.raises(SystemExit) as stopped:
        gpt2.main([f"--model={folder}", "--tokens=3", *(arguments or ["hello"])])
    assert stopped.value.code == 2
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([""], "the prompt is empty"),
        (["123"], "no tokens"),
        (["a" * 18], "18 tokens and 3 new ones do not fit the model's context of 20"),
        (["a", "--tokens=0"], "at least 1"),
        (["a", "--temperature=nan"], "0 or more"),
    ],
)
def test_bad_arguments(tmp_path, capsys, arguments, message):
    assert message in refusal(capsys, write_model(tmp_path), *arguments)


def test_missing_folder(tmp_path, capsys):
    assert f"there is no folder {tmp_path / 'absent'}" in refusal(capsys, tmp_path / "absent")


@pytest.mark.parametrize("file", gpt2.FILES)
def test_damaged_or_missing_file(tmp_path, capsys, file):
    path = write_model(tmp_path) / file
    path.write_bytes(path.read_bytes()[:50])
    assert f"cannot read {path}" in refusal(capsys, tmp_path)
    path.unlink()
    assert f"has no {file}" in refusal(capsys, tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_layer": 3}, "h.2.ln_1.weight of shape (24,), but model.safetensors has none"),
        ({"n_embd": 12}, "wte.weight of shape (26, 12), but model.safetensors has shape (26, 24)"),
        ({"n_head": 5}, "multiple of n_head"),
        ({"n_head": "3"}, "must be a positive int"),
        ({"activation_function": "relu"}, "this example needs 'gelu_new'"),
    ],
)
def test_config_that_does_not_fit(tmp_path, capsys, changes, message):
    assert message in refusal(capsys, write_model(tmp_path, **changes))


def test_missing_extra(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install -e '.[examples]'" in refusal(capsys, write_model(tmp_path))
