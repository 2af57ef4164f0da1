"""The steps in eager PyTorch: channels last, with its fused operators and fused optimizers."""

from functools import partial

import torch
from torch.nn import functional

from training import settings


def load_libraries():
    """An optimizer imports much of PyTorch when first used, which is no part of a step's memory."""
    weight = torch.ones(1, requires_grad=True)
    weight.sum().backward()
    torch.optim.Adam([weight], fused=True).step()


def _tensor(array):
    tensor = torch.tensor(array)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def _stepping(loss_of, weights, batch, make_optimizer):
    weights = {
        name: _tensor(w).requires_grad_("moving_" not in name) for name, w in weights.items()
    }
    optimizer = make_optimizer([w for w in weights.values() if w.requires_grad], fused=True)

    def step():
        optimizer.zero_grad()
        loss = loss_of(weights, *batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def _convlstm_loss(weights, frames, ahead):
    def cell(name, x, state):
        joined = torch.cat([x, state[0]], 1).contiguous(memory_format=torch.channels_last)
        filters, bias = weights[f"{name}.gates.weight"], weights[f"{name}.gates.bias"]
        admit, keep, show, news = functional.conv2d(joined, filters, bias, padding=1).chunk(4, 1)
        memory = keep.sigmoid() * state[1] + admit.sigmoid() * news.tanh()
        return show.sigmoid() * memory.tanh(), memory

    batch, seen, *size = frames.shape
    blank = torch.zeros(batch, *size, weights["draw.weight"].shape[1]).permute(0, 3, 1, 2)
    lower, upper, predicted = (blank, blank), (blank, blank), []
    for time in range(seen + settings.AHEAD - 1):
        lower = cell("lower", frames[:, time : time + 1] if time < seen else predicted[-1], lower)
        upper = cell("upper", lower[0], upper)
        if time >= seen - 1:
            drawn = functional.conv2d(upper[0], weights["draw.weight"], weights["draw.bias"])
            predicted.append(drawn)
    return functional.mse_loss(torch.cat(predicted, 1), ahead)


def convlstm(weights, batch):
    optimizer = partial(torch.optim.Adam, lr=settings.RATE)
    return _stepping(_convlstm_loss, weights, [*map(torch.tensor, batch)], optimizer)


def _transformer_loss(weights, tokens, targets, score_bias):
    def dense(name, x):
        return functional.linear(x, weights[f"{name}.weight"].T, weights[f"{name}.bias"])

    def norm(name, x):
        scale, shift = weights[f"{name}.scale"], weights[f"{name}.shift"]
        return functional.layer_norm(x, scale.shape, scale, shift)

    x = functional.embedding(tokens, weights["characters"]) + weights["positions"]
    for name in ("blocks.0", "blocks.1"):
        normed = norm(f"{name}.attention.0", x)
        heads = [
            dense(f"{name}.attention.1.{role}", normed).unflatten(-1, (3, -1)).transpose(1, 2)
            for role in ("query", "key", "value")
        ]
        mixed = functional.scaled_dot_product_attention(*heads, score_bias)
        x = x + dense(f"{name}.attention.1.output", mixed.transpose(1, 2).flatten(2))
        x = x + dense(f"{name}.contract", dense(f"{name}.expand", norm(f"{name}.norm", x)).relu())
    return functional.cross_entropy(dense("head", norm("norm", x)).flatten(0, 1), targets.flatten())


def transformer(weights, batch):
    tokens, targets = (torch.tensor(each).long() for each in batch)
    score_bias = torch.tensor(settings.score_bias(tokens.shape[1]))
    optimizer = partial(torch.optim.Adam, lr=settings.RATE, betas=settings.TRANSFORMER_DECAYS)
    return _stepping(_transformer_loss, weights, [tokens, targets, score_bias], optimizer)


def _resnet_loss(weights, x, labels):
    def normed(x, convolution, norm, stride=1):
        filters = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
        roles = ("moving_mean", "moving_variance", "gamma", "beta")
        return functional.batch_norm(x, *[weights[f"{norm}.{role}"] for role in roles], True)

    x = normed(x, "stem.0", "stem.1").relu_()
    for number, (inputs, outputs) in enumerate(settings.RESNET_BLOCKS):
        name, stride = f"blocks.{number}", outputs // inputs
        inner = normed(x, f"{name}.conv1", f"{name}.bn1", stride).relu_()
        if stride > 1:
            x = normed(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = normed(inner, f"{name}.conv2", f"{name}.bn2").add_(x).relu_()
    logits = functional.linear(x.mean((2, 3)), weights["head.weight"], weights["head.bias"])
    return functional.cross_entropy(logits, labels)


def small_resnet(weights, batch):
    images, labels = map(_tensor, batch)
    optimizer = partial(torch.optim.SGD, lr=settings.RESNET_RATE, momentum=settings.RESNET_MOMENTUM)
    return _stepping(_resnet_loss, weights, [images, labels.long()], optimizer)
