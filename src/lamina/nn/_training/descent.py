"""Gradient descent, with and without momentum."""

from typing import Any

import numpy

from lamina import numpy as np
from lamina.core.parameter import Parameter
from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError
from lamina.nn._cell import Cell
from lamina.nn._training.checks import number
from lamina.nn._training.optimizer import Gradients, Optimizer, Params


class SGD(Optimizer):
    """Stochastic gradient descent. With `momentum`, the velocity starts at the first gradient.

    One that is made without momentum never reads its state, the Parameter `momentum` included.
    """

    def __init__(
        self,
        params: Params,
        learning_rate: Any = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float | Cell = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.momentum = Parameter(numpy.float32(number(momentum, "momentum")), "momentum")
        self.dampening = number(dampening, "dampening")
        if nesterov and (momentum == 0 or dampening != 0):
            raise ArgumentError(
                f"nesterov cannot go with momentum {momentum} and dampening {dampening}",
                "use a momentum above 0 and no dampening",
            )
        self.nesterov, self._has_momentum = nesterov, bool(momentum > 0)
        self.accum = self.parameters.clone("accum", "zeros")
        self.stat = self.parameters.clone("stat", "ones")

    def construct(self, gradients: Gradients) -> bool:
        gradients, settings = self._prepared(gradients), [self._next_rate()]
        if self._has_momentum:
            return self._apply(self._with_momentum, gradients, settings, self.accum, self.stat)
        return self._apply(lambda w, gradient, rate: [w - rate * gradient], gradients, settings)

    def _with_momentum(
        self, weight: Tensor, gradient: Tensor, rate: Tensor, velocity: Tensor, is_first: Tensor
    ) -> list[Tensor]:
        later = velocity * self.momentum + gradient * (1 - self.dampening)
        velocity = np.where(is_first > 0, gradient, later)
        direction = gradient + velocity * self.momentum if self.nesterov else velocity
        return [weight - rate * direction, velocity, np.zeros_like(is_first)]


class Momentum(Optimizer):
    """Moves against a velocity, which is `momentum` times the last one plus the gradient."""

    def __init__(
        self,
        params: Params,
        learning_rate: Any,
        momentum: float,
        weight_decay: float | Cell = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.momentum = Parameter(numpy.float32(number(momentum, "momentum")), "momentum")
        self.use_nesterov = use_nesterov
        self.params = self.parameters
        self.moments = self.parameters.clone("moments", "zeros")

    def construct(self, gradients: Gradients) -> bool:
        return self._apply(self._rule, self._prepared(gradients), [self._next_rate()], self.moments)

    def _rule(
        self, weight: Tensor, gradient: Tensor, rate: Tensor, velocity: Tensor
    ) -> list[Tensor]:
        velocity = velocity * self.momentum + gradient
        direction = gradient + velocity * self.momentum if self.use_nesterov else velocity
        return [weight - rate * direction, velocity]
