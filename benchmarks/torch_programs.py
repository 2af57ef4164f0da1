"""The programs in which PyTorch has a fused operator, or spells an op differently."""

import torch
from torch.nn import functional


def tiny_mlp(x, w1, b1, w2, b2, w3, b3):
    return torch.addmm(b3, torch.addmm(b2, torch.addmm(b1, x, w1), w2), w3)


def mlp_loss(w1, b1, w2, b2, w3, b3, x, y):
    hidden = torch.addmm(b2, torch.addmm(b1, x, w1).relu(), w2).relu()
    return functional.mse_loss(torch.addmm(b3, hidden, w3), y)


def layer_norm(x, scale, shift):
    return functional.layer_norm(x, x.shape[-1:], scale, shift)


attention = functional.scaled_dot_product_attention

FUSED = {
    "tiny_mlp": tiny_mlp,
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": layer_norm,
    "attention": attention,
    "mlp_loss": mlp_loss,
    "standardize_columns": lambda x: functional.batch_norm(x, None, None, training=True),
    "unit_vectors": lambda points: functional.normalize(points, dim=-1),
    "attention_loss": lambda q, k, v: (attention(q, k, v) ** 2).sum(),
    "layer_norm_loss": lambda *inputs: layer_norm(*inputs).tanh().sum(),
}
