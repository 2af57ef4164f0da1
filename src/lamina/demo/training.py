"""The loss, the optimizer, the training step and sampling."""

from collections.abc import Callable, Sequence

import numpy

import lamina as lm
import lamina.numpy as np
from lamina import Parameter, Tensor, nn, ops
from lamina.demo.model import Transformer

PEAK_RATE = 6e-3
WARM_UP_STEPS = 40


def learning_rate(step: int, steps: int) -> float:
    """Rises for the first steps, and falls in a straight line to zero."""
    return PEAK_RATE * min(1.0, (step + 1) / WARM_UP_STEPS) * (1 - step / steps)


class Adam(nn.Cell):
    """Updates Parameters in place, by running means of their gradients and of the squares."""

    def __init__(self, weights: Sequence[Parameter], decays: tuple[float, float] = (0.9, 0.99)):
        super().__init__()
        self.weights = weights
        self.means = [Parameter(np.zeros_like(each), requires_grad=False) for each in weights]
        self.squares = [Parameter(np.zeros_like(each), requires_grad=False) for each in weights]
        self.count = Parameter(np.zeros(()), requires_grad=False)
        self.decays = decays

    def construct(self, gradients: Sequence[Tensor], rate: float) -> None:
        mean_decay, square_decay = self.decays
        self.count[...] += 1
        # The running means start at zero; these undo that bias.
        mean_scale = 1 / (1 - mean_decay**self.count)
        square_scale = 1 / (1 - square_decay**self.count)
        for weight, mean, square, gradient in zip(
            self.weights, self.means, self.squares, gradients, strict=True
        ):
            mean[...] += (1 - mean_decay) * (gradient - mean)
            square[...] += (1 - square_decay) * (gradient * gradient - square)
            weight[...] -= rate * mean_scale * mean / (np.sqrt(square_scale * square) + 1e-8)


class Trainer:
    """A model and its optimizer."""

    def __init__(self, model: Transformer) -> None:
        self.model = model
        self.optimizer = Adam(model.trainable_params())

    def loss(self, tokens: Tensor, targets: Tensor) -> Tensor:
        """The mean cross-entropy of the next character, in nats."""
        log_chances = ops.log_softmax(self.model(tokens))
        is_target = targets[..., None] == np.arange(self.model.sizes.vocabulary)
        return -np.mean(np.sum(np.where(is_target, log_chances, 0), axis=-1))

    def step(self, tokens: Tensor, targets: Tensor, rate: float) -> Tensor:
        """Learn from one batch, and return its loss. `lm.jit` compiles all of it as one program."""
        loss_and_gradients: Callable[..., tuple[Tensor, Sequence[Tensor]]] = lm.value_and_grad(
            self.loss, grad_position=None, weights=self.optimizer.weights
        )
        loss, gradients = loss_and_gradients(tokens, targets)
        self.optimizer(gradients, rate)
        return loss


def sample(
    model: Transformer,
    prompt: Sequence[int],
    length: int,
    generator: numpy.random.Generator,
    temperature: float = 0.6,
) -> list[int]:
    """The prompt and `length` more tokens, each drawn from the model's prediction."""
    tokens = list(prompt)
    for _ in range(length):
        logits = model(Tensor([tokens[-model.sizes.context :]]))[0, -1].asnumpy()
        # The largest logit after Gumbel noise is a draw from their softmax.
        tokens.append(int(numpy.argmax(logits / temperature + generator.gumbel(size=len(logits)))))
    return tokens
