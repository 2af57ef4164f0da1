"""The steps in JAX: channels last, and one jitted function to which the state is donated."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy
from models.with_jax import channels_last, convolve

from training import settings


def _adam(count, weight, gradient, mean, square, decays=(0.9, 0.999)):
    mean = decays[0] * mean + (1 - decays[0]) * gradient
    square = decays[1] * square + (1 - decays[1]) * gradient**2
    size = jnp.sqrt(square / (1 - decays[1] ** count)) + 1e-8
    return weight - settings.RATE / (1 - decays[0] ** count) * mean / size, mean, square


def _momentum(count, weight, gradient, velocity):
    velocity = settings.RESNET_MOMENTUM * velocity + gradient
    return weight - settings.RESNET_RATE * velocity, velocity


def _stepping(loss_of, weights, batch, update, slots):
    """`loss_of` also gives new batch-norm statistics. `update` keeps `slots` arrays a weight."""

    @partial(jax.jit, donate_argnums=0)
    def step(state, batch):
        count, learned, kept, statistics = state
        differentiate = jax.value_and_grad(loss_of, has_aux=True)
        (loss, statistics), gradients = differentiate(learned, statistics, *batch)
        new = {n: update(count, w, gradients[n], *kept[n]) for n, w in learned.items()}
        learned, kept = {n: new[n][0] for n in new}, {n: list(new[n][1:]) for n in new}
        return loss, (count + 1, learned, kept, statistics)

    learned = channels_last(weights)
    statistics = {name: learned.pop(name) for name in weights if "moving_" in name}
    kept = {n: [numpy.zeros(w.shape, w.dtype) for _ in range(slots)] for n, w in learned.items()}
    state, batch = jax.device_put(((numpy.float32(1), learned, kept, statistics), batch))

    def call():
        nonlocal state
        loss, state = step(state, batch)
        return loss.block_until_ready()

    return call


def _cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def _convlstm_loss(weights, statistics, frames, ahead):
    def cell(name, x, state):
        gates = convolve(jnp.concatenate([x, state[0]], -1), weights[f"{name}.gates.weight"])
        admit, keep, show, news = jnp.split(gates + weights[f"{name}.gates.bias"], 4, -1)
        memory = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(news)
        return jax.nn.sigmoid(show) * jnp.tanh(memory), memory

    seen, draw = len(frames), weights["draw.weight"][0, 0]
    blank = jnp.zeros((*frames.shape[1:-1], len(draw)))
    lower, upper, predicted = (blank, blank), (blank, blank), []
    for time in range(seen + settings.AHEAD - 1):
        lower = cell("lower", frames[time] if time < seen else predicted[-1], lower)
        upper = cell("upper", lower[0], upper)
        if time >= seen - 1:
            predicted.append(upper[0] @ draw + weights["draw.bias"])
    return ((jnp.stack(predicted) - ahead) ** 2).mean(), statistics


def convlstm(weights, batch):
    time_first = [frames.swapaxes(0, 1)[..., None] for frames in batch]
    return _stepping(_convlstm_loss, weights, time_first, _adam, 2)


def _transformer_loss(weights, statistics, tokens, targets):
    def dense(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name, x):
        return jax.nn.standardize(x) * weights[f"{name}.scale"] + weights[f"{name}.shift"]

    # Rows and positions share an axis, so that each product is one plain matrix product.
    x = (weights["characters"][tokens] + weights["positions"]).reshape(tokens.size, -1)
    for name in ("blocks.0", "blocks.1"):
        normed = norm(f"{name}.attention.0", x)
        heads = [
            dense(f"{name}.attention.1.{role}", normed).reshape(*tokens.shape, 3, -1)
            for role in ("query", "key", "value")
        ]
        mixed = jax.nn.dot_product_attention(*heads, settings.score_bias(tokens.shape[1]))
        x += dense(f"{name}.attention.1.output", mixed.reshape(x.shape))
        inner = jax.nn.relu(dense(f"{name}.expand", norm(f"{name}.norm", x)))
        x += dense(f"{name}.contract", inner)
    return _cross_entropy(dense("head", norm("norm", x)), targets.ravel()), statistics


def transformer(weights, batch):
    adam = partial(_adam, decays=settings.TRANSFORMER_DECAYS)
    return _stepping(_transformer_loss, weights, batch, adam, 2)


def _resnet_loss(weights, statistics, x, labels):
    moved = {}

    def normed(x, convolution, norm, stride=1):
        x = convolve(x, weights[f"{convolution}.weight"], stride)
        mean = x.mean((0, 1, 2))
        variance = (x * x).mean((0, 1, 2)) - mean * mean
        for name, seen in [(f"{norm}.moving_mean", mean), (f"{norm}.moving_variance", variance)]:
            moved[name] = 0.9 * statistics[name] + 0.1 * seen
        scale = weights[f"{norm}.gamma"] * jax.lax.rsqrt(variance + 1e-5)
        return (x - mean) * scale + weights[f"{norm}.beta"]

    x = jax.nn.relu(normed(x, "stem.0", "stem.1"))
    for number, (inputs, outputs) in enumerate(settings.RESNET_BLOCKS):
        name, stride = f"blocks.{number}", outputs // inputs
        inner = jax.nn.relu(normed(x, f"{name}.conv1", f"{name}.bn1", stride))
        if stride > 1:
            x = normed(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = jax.nn.relu(x + normed(inner, f"{name}.conv2", f"{name}.bn2"))
    logits = x.mean((1, 2)) @ weights["head.weight"].T + weights["head.bias"]
    return _cross_entropy(logits, labels), moved


def small_resnet(weights, batch):
    images, labels = batch
    return _stepping(_resnet_loss, weights, (images.transpose(0, 2, 3, 1), labels), _momentum, 1)
