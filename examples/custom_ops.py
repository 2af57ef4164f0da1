"""Four custom operators in the tile language, each beside the plain function that it equals.

Run this file to compare their results and their times.
"""

import math
import time

import numpy

import lamina as lm
import lamina.numpy as np


@lm.custom_op(out=lambda x, y: x)
def add(x, y, out):
    for t in lm.tiles(x.shape[0], 16384):
        out[t] = x[t] + y[t]


def plain_add(x, y):
    return x + y


@lm.custom_op(out=lambda x, scale, shift: x)
def layer_norm(x, scale, shift, out, epsilon=1e-5):
    for rows in lm.tiles(x.shape[0], 8):
        centred = x[rows] - x[rows].mean(axis=-1, keepdims=True)
        variance = (centred * centred).mean(axis=-1, keepdims=True)
        out[rows] = centred / np.sqrt(variance + epsilon) * scale + shift


def plain_layer_norm(x, scale, shift, epsilon=1e-5):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + epsilon) * scale + shift


@lm.custom_op(out=lambda a, b: ((a.shape[0], b.shape[1]), a.dtype))
def matmul(a, b, out):
    # Columns come first, so that consecutive tiles share their part of b.
    for j, i in lm.tiles((b.shape[1], a.shape[0]), (128, 96)):
        total = np.zeros((i.size, j.size), a.dtype)
        for k in lm.tiles(a.shape[1], 128):
            total += a[i, k] @ b[k, j]
        out[i, j] = total


def plain_matmul(a, b):
    return a @ b


@lm.custom_op(out=lambda q, k, v: ((*q.shape[:2], v.shape[2]), q.dtype))
def attention(q, k, v, out):
    """Online softmax: a tile of queries sees one block of keys at a time."""
    heads, length, width = q.shape
    for head, rows in lm.tiles((heads, length), (1, 96)):
        queries = q[head.start, rows] / math.sqrt(width)
        peak, weight, total = -math.inf, 0.0, 0.0
        for keys in lm.tiles(k.shape[1], 256):
            scores = queries @ k[head.start, keys].T
            new_peak = np.maximum(peak, scores.max(axis=-1, keepdims=True))
            shares, decay = np.exp(scores - new_peak), np.exp(peak - new_peak)
            weight = weight * decay + shares.sum(axis=-1, keepdims=True)
            total = total * decay + shares @ v[head.start, keys]
            peak = new_peak
        out[head.start, rows] = total * (1 / weight)


def plain_attention(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True) @ v


CASES = {
    "add": (add, plain_add, [(1_000_003,)] * 2),
    "layer_norm": (layer_norm, plain_layer_norm, [(1001, 768), (768,), (768,)]),
    "matmul": (matmul, plain_matmul, [(500, 700), (700, 600)]),
    "attention": (attention, plain_attention, [(8, 500, 64)] * 3),
}
"""By name: the kernel, the plain function, and the shapes of their float32 inputs."""


def best_times(functions, inputs, rounds=30):
    """The least seconds that a call of each function takes. They take turns."""
    best = [math.inf] * len(functions)
    for _ in range(rounds):
        for at, function in enumerate(functions):
            start = time.perf_counter()
            function(*inputs)
            best[at] = min(best[at], time.perf_counter() - start)
    return best


def main():
    random = numpy.random.default_rng(0)
    for name, (kernel, plain, shapes) in CASES.items():
        inputs = [lm.Tensor(random.standard_normal(shape, numpy.float32)) for shape in shapes]
        compiled = lm.jit(plain)
        difference = float(abs(kernel(*inputs) - compiled(*inputs)).max())
        by_hand, by_compiler = best_times([kernel, compiled], inputs)
        print(
            f"{name:12} kernel {by_hand * 1e3:7.3f} ms   compiler {by_compiler * 1e3:7.3f} ms   "
            f"largest difference {difference:.1e}"
        )


if __name__ == "__main__":
    main()
