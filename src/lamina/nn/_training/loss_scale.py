"""Loss scaling, which keeps small half-precision gradients from becoming zero."""

from collections.abc import Callable
from typing import Any

import numpy

from lamina import numpy as np
from lamina.communication import all_reduce
from lamina.core.parameter import Parameter
from lamina.core.tensor import Tensor
from lamina.errors import DTypeError
from lamina.nn._cell import Cell
from lamina.nn._training.checks import count, number, positive
from lamina.nn._training.optimizer import Optimizer, hyper_map, scalar, widened
from lamina.nn._training.steps import TrainOneStepCell
from lamina.transforms import trees
from lamina.transforms.control_flow import cond, traceable


def all_finite(inputs: Any) -> Tensor:
    """Whether a nest of tensors is free of NaN and infinity."""
    flags = [np.all(np.isfinite(each)) for each in trees.flatten(inputs)[0]]
    return np.all(np.stack(flags)) if flags else Tensor(True)


def next_scale(scale: Tensor, factor: float, failed: Tensor, is_due: Tensor) -> Tensor:
    """Smaller after a failed step, down to 1; else larger if that is due."""
    grown = scale * factor
    # An infinite scale could never come down again.
    kept = np.where(is_due & np.isfinite(grown), grown, scale)
    following: Tensor = np.where(failed, np.maximum(scale / factor, 1), kept)
    return following


class FixedLossScaleUpdateCell(Cell):
    """A loss scale that never changes."""

    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        self.loss_scale_value = positive(loss_scale_value, "loss_scale_value")

    def get_loss_scale(self) -> float:
        """The scale to start from."""
        return self.loss_scale_value

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        return overflow


class DynamicLossScaleUpdateCell(FixedLossScaleUpdateCell):
    """Divides the scale by `scale_factor` at an overflow, down to 1.

    After `scale_window` steps without one, it multiplies the scale by that factor.
    """

    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value)
        self.scale_factor = number(scale_factor, "scale_factor", 1)
        self.scale_window = count(scale_window, "scale_window")
        self.cur_iter = Parameter(numpy.int32(1), "current_iterator_step")
        self.last_overflow_iter = Parameter(numpy.int32(0), "last_overflow_iterator_step")

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        failed = np.reshape(overflow, ())
        is_due = self.cur_iter - self.last_overflow_iter >= self.scale_window
        loss_scale.set_data(next_scale(loss_scale, self.scale_factor, failed, is_due))
        changed_at = np.where(failed | is_due, self.cur_iter, self.last_overflow_iter)
        self.last_overflow_iter.set_data(changed_at)
        self.cur_iter.set_data(self.cur_iter + 1)
        return overflow


class TrainOneStepWithLossScaleCell(TrainOneStepCell):
    """A training step on a scaled loss, which skips the update if a gradient is not finite.

    `scale_sense` is a Tensor or a Cell that updates the scale. The result is the loss, whether
    there was an overflow, and the scale that the step used.
    """

    hyper_map = staticmethod(hyper_map)
    allreduce: Callable[..., Tensor] = staticmethod(all_reduce)
    less_equal: Callable[..., Tensor] = staticmethod(np.less_equal)
    gpu_target = False

    def __init__(self, network: Cell, optimizer: Optimizer, scale_sense: Tensor | Cell) -> None:
        super().__init__(network, optimizer)
        self.base = scalar(1)
        self.is_distributed = self.reducer_flag
        manager: Any = scale_sense if isinstance(scale_sense, Cell) else None
        self.loss_scaling_manager = manager
        scale = scale_sense if manager is None else scalar(manager.get_loss_scale())
        if not isinstance(scale, Tensor) or scale.shape not in ((), (1,)):
            raise DTypeError(
                f"scale_sense needs a Cell or a Tensor of one number, got {scale!r}",
                "pass nn.FixedLossScaleUpdateCell(1024), for example",
            )
        self.scale_sense = Parameter(scale, "scale_sense")

    def construct(self, *inputs: Any) -> Any:
        scale = self.scale_sense.value()
        factor = scale.reshape(())
        loss, gradients = self._loss_and_gradients(inputs, factor)
        gradients = traceable(self.grad_reducer)(tuple(widened(g) / factor for g in gradients))
        overflow = traceable(self.get_overflow_status)(None, gradients)

        def update() -> None:
            self.optimizer(gradients)

        cond(traceable(self.process_loss_scale)(overflow), lambda: None, update)
        return loss, overflow, scale

    def set_sense_scale(self, sens: Tensor) -> None:
        """Change the scale."""
        self.scale_sense.set_data(np.reshape(sens, self.scale_sense.shape))

    def start_overflow_check(self, pre_cond: Any, compute_input: Any) -> tuple[Tensor, Any]:
        """A status for `get_overflow_status`, and `compute_input`. A CPU has no flag to clear."""
        return np.zeros(8, numpy.int32), compute_input

    def get_overflow_status(self, status: Any, compute_output: Any) -> Tensor:
        """Whether the tensors hold a NaN or an infinity, on any rank."""
        overflow = ~all_finite(compute_output)
        return all_reduce(overflow) if self.is_distributed else overflow

    def process_loss_scale(self, overflow: Tensor) -> Any:
        """Update the scale, and say whether to skip this step."""
        if self.loss_scaling_manager is None:
            return overflow
        return self.loss_scaling_manager(self.scale_sense, overflow)
