"""Optimizers that scale each element's step by the size of its past gradients."""

from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.nn._cell import Cell
from lamina.nn._training.checks import number, positive
from lamina.nn._training.optimizer import Gradients, Optimizer, Params


def blend(average: Tensor, new: Tensor, keep: Tensor | float) -> Tensor:
    """One step of a moving average."""
    return average * keep + new * (1 - keep)


class RMSProp(Optimizer):
    """Divides by the root of a moving mean square that starts at 1; a variance if `centered`."""

    def __init__(
        self,
        params: Params,
        learning_rate: Any = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float | Cell = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.decay = number(decay, "decay", 0, 1)
        self.momentum = number(momentum, "momentum")
        self.epsilon = positive(epsilon, "epsilon")
        self.centered = centered
        if centered:
            self.mg = self.parameters.clone("mean_grad", "zeros")
        self.ms = self.parameters.clone("mean_square", "ones")
        self.moment = self.parameters.clone("moment", "zeros")

    def construct(self, gradients: Gradients) -> bool:
        states = [self.ms, self.moment, *([self.mg] if self.centered else [])]
        return self._apply(self._rule, self._prepared(gradients), [self._next_rate()], *states)

    def _rule(
        self,
        weight: Tensor,
        gradient: Tensor,
        rate: Tensor,
        square: Tensor,
        velocity: Tensor,
        *centre: Tensor,
    ) -> list[Tensor]:
        square = blend(square, gradient * gradient, self.decay)
        means = [blend(mean, gradient, self.decay) for mean in centre]
        # Rounding can take the variance of a steady gradient below zero.
        spread = np.maximum(square - means[0] * means[0], 0) if means else square
        velocity = velocity * self.momentum + rate * gradient / np.sqrt(spread + self.epsilon)
        return [weight - velocity, square, velocity, *means]


class Adagrad(Optimizer):
    """Divides by the root of the sum of all squared gradients, which starts at `accum`."""

    def __init__(
        self,
        params: Params,
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: float | Cell = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.accum = self.parameters.clone("accum", number(accum, "accum"))
        self.update_slots = update_slots

    def construct(self, grads: Gradients) -> bool:
        return self._apply(self._rule, self._prepared(grads), [self._next_rate()], self.accum)

    def _rule(self, weight: Tensor, gradient: Tensor, rate: Tensor, total: Tensor) -> list[Tensor]:
        total = total + gradient * gradient if self.update_slots else total
        return [weight - rate * gradient / np.sqrt(np.where(total == 0, 1, total)), total]


class Adadelta(Optimizer):
    """Scales by the ratio of the root mean squares of past updates and past gradients."""

    def __init__(
        self,
        params: Params,
        learning_rate: Any = 1.0,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        loss_scale: float = 1.0,
        weight_decay: float | Cell = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.rho = number(rho, "rho", 0, 1)
        self.epsilon = number(epsilon, "epsilon")
        self.accum = self.parameters.clone("accum", "zeros")
        self.accum_update = self.parameters.clone("accum_update", "zeros")

    def construct(self, grads: Gradients) -> bool:
        states = self.accum, self.accum_update
        return self._apply(self._rule, self._prepared(grads), [self._next_rate()], *states)

    def _rule(
        self, weight: Tensor, gradient: Tensor, rate: Tensor, square: Tensor, moved: Tensor
    ) -> list[Tensor]:
        square = blend(square, gradient * gradient, self.rho)
        update = gradient * np.sqrt((moved + self.epsilon) / (square + self.epsilon))
        return [weight - rate * update, square, blend(moved, update * update, self.rho)]
