"""The benchmark programs, written once in NumPy style for NumPy, JAX and Lamina.

Each takes the array namespace first. PyTorch's versions are in `torch_programs.py`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple


class Program(NamedTuple):
    about: str
    function: Callable
    shapes: list[tuple[int, ...]]
    """Of its float32 inputs, which are drawn from the normal distribution."""
    differentiated: int = 0
    """If not 0, what is timed is the gradient with respect to this many leading inputs."""


def tiny_mlp(np, x, w1, b1, w2, b2, w3, b3):
    return ((x @ w1 + b1) @ w2 + b2) @ w3 + b3


def gelu(np, x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(np, x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(np, x, scale, shift):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * scale + shift


def matmul(np, a, b):
    return a @ b


def attention(np, q, k, v):
    return softmax(np, q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])) @ v


def stencil(np, x):
    for _ in range(4):
        x = 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])
    return x


def mlp_loss(np, w1, b1, w2, b2, w3, b3, x, y):
    hidden = np.maximum(x @ w1 + b1, 0)
    hidden = np.maximum(hidden @ w2 + b2, 0)
    return ((hidden @ w3 + b3 - y) ** 2).mean()


def standardize_columns(np, x):
    centred = x - x.mean(axis=0)
    return centred / np.sqrt((centred * centred).mean(axis=0) + 1e-5)


def unit_vectors(np, points):
    return points / np.sqrt((points * points).sum(axis=-1, keepdims=True))


def pairwise_forces(np, points):
    apart = points[:, None, :] - points[None, :, :]
    squared = (apart * apart).sum(axis=-1, keepdims=True) + 0.1
    return (apart / (squared * np.sqrt(squared))).sum(axis=1)


def matvec(np, x, w):
    return np.tanh(x @ w / 32)


def recurrence(np, inputs, w, u):
    state = np.tanh(inputs[0] @ w / 16)
    for step in range(1, inputs.shape[0]):
        state = np.tanh((inputs[step] @ w + state @ u) / 16)
    return state


def attention_loss(np, q, k, v):
    return (attention(np, q, k, v) ** 2).sum()


def layer_norm_loss(np, x, scale, shift):
    return np.tanh(layer_norm(np, x, scale, shift)).sum()


STANDARD = {
    "tiny_mlp": Program(
        "Three `x @ w + b`, 2x4 to 8, 16 and 4",
        tiny_mlp,
        [(2, 4), (4, 8), (8,), (8, 16), (16,), (16, 4), (4,)],
    ),
    "gelu": Program("tanh form, 2048x2048", gelu, [(2048, 2048)]),
    "softmax": Program("Rows of 4096x1024", softmax, [(4096, 1024)]),
    "layer_norm": Program(
        "4096x768, with scale and shift", layer_norm, [(4096, 768), (768,), (768,)]
    ),
    "matmul": Program("1024x1024x1024", matmul, [(1024, 1024)] * 2),
    "attention": Program("1x8x512x64", attention, [(1, 8, 512, 64)] * 3),
    "stencil": Program("Four 5-point steps by slicing, 2048x2048", stencil, [(2048, 2048)]),
    "mlp_grad": Program(
        "Gradient of a 784-512-512-10 network, batch 128",
        mlp_loss,
        [(784, 512), (512,), (512, 512), (512,), (512, 10), (10,), (128, 784), (128, 10)],
        differentiated=6,
    ),
}

AWKWARD = {
    "prime_matmul": Program("509x1031x251", matmul, [(509, 1031), (1031, 251)]),
    "small_heads": Program("Attention, 6x5x131x24", attention, [(6, 5, 131, 24)] * 3),
    "columns": Program(
        "Standardize down the columns of 3001x517", standardize_columns, [(3001, 517)]
    ),
    "unit_vectors": Program("Normalize 400,009 vectors of 3", unit_vectors, [(400_009, 3)]),
    "forces": Program("All pairs of 701 points in space", pairwise_forces, [(701, 3)]),
    "matvec": Program("1x1531x3067, then tanh", matvec, [(1, 1531), (1531, 3067)]),
    "recurrence": Program(
        "40 steps of a tanh RNN, 17x131", recurrence, [(40, 17, 67), (67, 131), (131, 131)]
    ),
    "attention_grad": Program(
        "Gradient of attention, 3x4x197x40", attention_loss, [(3, 4, 197, 40)] * 3, differentiated=3
    ),
    "layer_norm_grad": Program(
        "Gradient of layer norm, 2003x389",
        layer_norm_loss,
        [(2003, 389), (389,), (389,)],
        differentiated=3,
    ),
}

PROGRAMS = STANDARD | AWKWARD

STREAM = Program("Reads 320 MB once, to measure the bandwidth", matmul, [(20_000, 4000), (4000,)])
