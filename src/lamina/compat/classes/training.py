"""Optimizers and gradient Cells that MindSpore 2.x removed or deprecated."""

from collections.abc import Callable
from typing import Any

from lamina import nn, ops
from lamina import numpy as np
from lamina.core.parameter import Parameter, ParameterTuple
from lamina.core.tensor import Tensor
from lamina.errors import DTypeError
from lamina.nn._training.checks import number
from lamina.nn._training.optimizer import Gradients, Params, widened
from lamina.transforms.control_flow import traceable

__all__ = ["FTRL", "LARS", "ForwardValueAndGrad", "LazyAdam", "WithGradCell"]


class WithGradCell(nn.Cell):
    """Gives the gradients of a network's weights, in training mode."""

    def __init__(self, network: nn.Cell, loss_fn: Any = None, sens: Any = None) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.loss_fn, self.sens = network, loss_fn, sens
        self.weights = ParameterTuple(network.trainable_params())
        self.grad = ops.GradOperation(get_by_list=True, sens_param=sens is not None)
        with_loss = network if loss_fn is None else nn.WithLossCell(network, loss_fn)
        self.network_with_loss = with_loss.set_train()

    def construct(self, *inputs: Any) -> Any:
        sens = () if self.sens is None else (self.sens,)
        return self.grad(self.network_with_loss, self.weights)(*inputs, *sens)


class ForwardValueAndGrad(nn.Cell):
    """Gives a network's result, and the gradients that `GradOperation` would."""

    def __init__(
        self,
        network: Callable[..., Any],
        weights: Any = None,
        get_all: bool = False,
        get_by_list: bool = False,
        sens_param: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network = network if isinstance(network, nn.Cell) else _Function(network)
        self.network.set_grad()
        self.weights, self.sens_param = weights, sens_param
        self.grad = ops.GradOperation(get_all, get_by_list, sens_param)

    def construct(self, *inputs: Any) -> Any:
        value = self.network(*(inputs[:-1] if self.sens_param else inputs))
        return value, self.grad(self.network, self.weights)(*inputs)


class _Function(nn.Cell):
    """Only a Cell's call and its gradient count as one pass."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def construct(self, *inputs: Any) -> Any:
        return traceable(self.function)(*inputs)


class LazyAdam(nn.Adam):
    """Adam, since gradients here are dense and so reach every row."""


def _is_not_norm_or_bias(weight: Parameter) -> bool:
    return "LayerNorm" not in weight.name and "bias" not in weight.name


class LARS(nn.Optimizer):
    """Scales each gradient by its weight's norm over its own (You and others, 2017).

    It takes over the decay and the loss scale of `optimizer`, which then makes the update.
    """

    def __init__(
        self,
        optimizer: nn.Optimizer,
        epsilon: float = 1e-5,
        coefficient: float = 0.001,
        use_clip: bool = False,
        lars_filter: Callable[[Parameter], bool] = _is_not_norm_or_bias,
    ) -> None:
        if not isinstance(optimizer, nn.Optimizer):
            raise DTypeError(
                f"LARS needs an optimizer, got {type(optimizer).__name__}",
                "write nn.LARS(nn.Momentum(weights, rate, momentum))",
            )
        vars(self).update(vars(optimizer))
        self.opt, self.use_clip = optimizer, use_clip
        self.epsilon, self.coefficient = (
            number(epsilon, "epsilon"),
            number(coefficient, "coefficient"),
        )
        self.lars_flag = tuple(map(lars_filter, self.parameters))
        optimizer.exec_weight_decay = optimizer.need_scale = False

    def construct(self, gradients: Gradients) -> Any:
        gradients = self.scale_grad(self._checked(gradients))
        settings = self._decays(), self._for_each(self.get_lr())
        rows = zip(self.lars_flag, gradients, self.parameters, *settings, strict=True)
        return self.opt([self._scaled(g, w, d, r) if flag else g for flag, g, w, d, r in rows])

    def _scaled(self, gradient: Tensor, weight: Tensor, decay: Any, rate: Tensor) -> Any:
        weight, decay = widened(weight), 0.0 if decay is None else decay / self.loss_scale
        size, slope = (np.sqrt(np.sum(x * x)) for x in (weight, gradient))
        trust = self.coefficient * size / (slope + decay * size + self.epsilon)
        trust = np.where((size > 0) & (slope > 0), trust, 1)  # Else a zero weight would stay zero.
        return (gradient + decay * weight) * (
            np.minimum(trust / rate, 1) if self.use_clip else trust
        )


class FTRL(nn.Optimizer):
    """Follow the regularized leader (McMahan and others, 2013), with dense gradients."""

    def __init__(
        self,
        params: Params,
        initial_accum: float = 0.1,
        learning_rate: float = 0.001,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.power, self.l1, self.l2 = number(-lr_power, "-lr_power"), l1, l2
        self.moments = self.parameters.clone("moments", number(initial_accum, "initial_accum"))
        self.linear = self.parameters.clone("linear", "zeros")

    def construct(self, gradients: Gradients) -> bool:
        gradients, rate = self._prepared(gradients), self._next_rate()
        settings = rate, self.power, self.l1, self.l2
        return self._apply(_follow_leader, gradients, settings, self.moments, self.linear)


def _follow_leader(weight: Tensor, gradient: Tensor, *settings_and_state: Any) -> list[Tensor]:
    rate, power, l1, l2, squares, linear = settings_and_state
    grown = squares + gradient * gradient
    linear = linear + gradient - (grown**power - squares**power) / rate * weight
    leader = (np.sign(linear) * l1 - linear) / (grown**power / rate + 2 * l2)
    return [np.where(abs(linear) > l1, leader, 0), grown, linear]
