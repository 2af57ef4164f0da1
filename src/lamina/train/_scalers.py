"""Loss scaling for a training step that is written by hand."""

from abc import ABC, abstractmethod
from typing import Any

import numpy

from lamina import numpy as np
from lamina.core.parameter import Parameter
from lamina.core.tensor import as_tensor
from lamina.nn._training.checks import count, number
from lamina.nn._training.loss_scale import next_scale
from lamina.nn._training.optimizer import widened
from lamina.transforms import trees


class LossScaler(ABC):
    """Scales a loss up before its gradient is taken, and the gradients down again."""

    @abstractmethod
    def scale(self, inputs: Any) -> Any:
        """A tensor, or a nest of them, times the scale."""

    @abstractmethod
    def unscale(self, inputs: Any) -> Any:
        """The same, divided by the scale."""

    @abstractmethod
    def adjust(self, grads_finite: Any) -> bool:
        """Learn whether a step's gradients were finite. True if the scale is one that changes."""


class StaticLossScaler(LossScaler):
    """One scale."""

    def __init__(self, scale_value: float) -> None:
        value = numpy.float32(number(scale_value, "scale_value", 1))
        self.scale_value = Parameter(value, "scale_value")

    def scale(self, inputs: Any) -> Any:
        return self._applied(np.multiply, inputs)

    def unscale(self, inputs: Any) -> Any:
        return self._applied(np.divide, inputs)

    def _applied(self, operation: Any, inputs: Any) -> Any:
        def converted(leaf: Any) -> Any:
            x = as_tensor(leaf, type(self).__name__)
            return operation(widened(x), self.scale_value).astype(x.dtype)

        return trees.map_leaves(converted, inputs)

    def adjust(self, grads_finite: Any) -> bool:
        return False


class DynamicLossScaler(StaticLossScaler):
    """A scale that falls at an overflow, and rises after `scale_window` steps without one."""

    def __init__(self, scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(scale_value)
        self.scale_factor = number(scale_factor, "scale_factor", 1)
        self.scale_window = count(scale_window, "scale_window")
        self.counter = Parameter(numpy.int32(0), "counter")

    def adjust(self, grads_finite: Any) -> bool:
        is_finite, scale = np.reshape(grads_finite, ()), self.scale_value
        counter = np.where(is_finite, (self.counter + 1) % self.scale_window, 0)
        scale.set_data(next_scale(scale, self.scale_factor, ~is_finite, counter == 0))
        self.counter.set_data(counter)
        return True
