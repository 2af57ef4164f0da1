"""The real distilgpt2 against transformers. The first run downloads 350 MB."""

import gpt2
import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

import lamina as lm

TEXT = "The lighthouse keeper opened the door, and 37 gulls flew in from the café on the pier."
PROMPT_LENGTH = 9
TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def folder():
    return gpt2.find_folder(gpt2.DEFAULT_MODEL)


@pytest.fixture(scope="module")
def model(folder):
    return gpt2.load_model(folder)


@pytest.fixture(scope="module")
def peer(folder):
    return GPT2LMHeadModel.from_pretrained(folder).eval().requires_grad_(False)


@pytest.fixture(scope="module")
def tokens(folder):
    return AutoTokenizer.from_pretrained(folder).encode(TEXT)


@pytest.fixture(scope="module")
def expected(peer, tokens):
    return peer(torch.tensor([tokens])).logits[0].numpy()


def assert_logits_match(actual, expected):
    error = np.abs(np.asarray(actual) - expected).max()
    print(f"largest error {error:.1e}, in logits of up to {np.abs(expected).max():.0f}")
    assert error <= TOLERANCE


def test_tokens(folder, tokens):
    assert list(gpt2.load_tokenizer(folder).encode(TEXT).ids) == tokens


def test_whole_prompt(model, tokens, expected):
    logits = lm.jit(model)(lm.Tensor(tokens), lm.Tensor(0), model.new_cache(64))
    assert_logits_match(logits, expected)


def test_cached_steps(model, tokens, expected):
    cache = model.new_cache(64)
    rows = [gpt2.next_logits(model, lm.Tensor(tokens[:PROMPT_LENGTH]), lm.Tensor(0), cache)]
    for position in range(PROMPT_LENGTH, len(tokens)):
        token = lm.Tensor([tokens[position]])
        rows.append(gpt2.next_logits(model, token, lm.Tensor(position), cache))
    assert_logits_match(np.stack(rows), expected[PROMPT_LENGTH - 1 :])


def test_greedy_text(model, peer, tokens):
    prompt = tokens[:PROMPT_LENGTH]
    whole = peer.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)
    assert list(gpt2.generate(model, prompt, 20)) == whole[0, PROMPT_LENGTH:].tolist()
