"""Mixed precision: which Cells compute in a half type, and how the loss is scaled."""

from abc import ABC, abstractmethod
from typing import Any

from lamina import nn
from lamina.core.promotion import as_dtype
from lamina.errors import ArgumentError, DTypeError, NonFiniteError
from lamina.ir import dtypes
from lamina.nn._cell import Cell, check_cell
from lamina.nn._training.checks import choice, count, number
from lamina.nn._training.loss_scale import (
    DynamicLossScaleUpdateCell,
    FixedLossScaleUpdateCell,
    TrainOneStepWithLossScaleCell,
    all_finite,
)
from lamina.nn._training.optimizer import Optimizer
from lamina.nn._training.steps import Float32Results, TrainOneStepCell, WithLossCell
from lamina.train._scalers import DynamicLossScaler, LossScaler, StaticLossScaler

__all__ = [
    "DynamicLossScaleManager",
    "DynamicLossScaler",
    "FixedLossScaleManager",
    "LossScaleManager",
    "LossScaler",
    "StaticLossScaler",
    "all_finite",
    "auto_mixed_precision",
    "build_train_network",
]

_LEVELS = ("O0", "O1", "O2", "O3", "auto")
_OPTIONS = ("cast_model_type", "keep_batchnorm_fp32", "loss_scale_manager")
_PRODUCTS = tuple(f"Conv{rank}d{kind}" for rank in "123" for kind in ("", "Transpose"))
_PRODUCTS += ("Dense", "GRUCell", "LSTMCell", "RNNCell")
_NORMS = ("BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "LayerNorm")
_MOST_OVERFLOWS_IN_A_ROW = 1000


class LossScaleManager(ABC):
    """Tells `Model` how to scale the loss."""

    @abstractmethod
    def get_loss_scale(self) -> float:
        """The current scale."""

    def get_drop_overflow_update(self) -> bool:
        """Whether a step that overflows is skipped."""
        return True

    def update_loss_scale(self, overflow: bool) -> None:  # noqa: B027
        """Told after each step whether it overflowed."""

    def get_update_cell(self) -> Cell | None:
        """The Cell that keeps the scale inside the training step, if there is one."""
        return None


class FixedLossScaleManager(LossScaleManager):
    """One scale. Without `drop_overflow_update`, the optimizer needs the same `loss_scale`."""

    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        self._loss_scale = number(loss_scale, "loss_scale", 1)
        self._drop_overflow_update = drop_overflow_update

    def get_loss_scale(self) -> float:
        return self._loss_scale

    def get_drop_overflow_update(self) -> bool:
        return self._drop_overflow_update

    def get_update_cell(self) -> Cell | None:
        return FixedLossScaleUpdateCell(self._loss_scale) if self._drop_overflow_update else None


class DynamicLossScaleManager(LossScaleManager):
    """A scale that falls at an overflow, and rises after `scale_window` steps without one."""

    def __init__(
        self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000
    ) -> None:
        self.loss_scale = number(init_loss_scale, "init_loss_scale", 1)
        self.scale_factor = number(scale_factor, "scale_factor", 1)
        self.scale_window = count(scale_window, "scale_window")
        self._good_steps = self._bad_steps = 0

    def get_loss_scale(self) -> float:
        return self.loss_scale

    def update_loss_scale(self, overflow: bool) -> None:
        if not overflow:
            self._good_steps, self._bad_steps = self._good_steps + 1, 0
            if self._good_steps % self.scale_window == 0:
                self.loss_scale *= self.scale_factor
            return
        self._good_steps, self._bad_steps = 0, self._bad_steps + 1
        self.loss_scale = max(self.loss_scale / self.scale_factor, 1)
        if self._bad_steps > _MOST_OVERFLOWS_IN_A_ROW:
            raise NonFiniteError(
                f"the gradients have overflowed in {self._bad_steps} steps in a row",
                "set_context(debug_nans=True) finds the op that begins it",
            )

    def get_update_cell(self) -> Cell:
        return DynamicLossScaleUpdateCell(self.loss_scale, self.scale_factor, self.scale_window)


def _convert(network: Cell, names: tuple[str, ...], dtype: Any) -> None:
    kinds = tuple(getattr(nn, name) for name in names)
    for _, cell in network.cells_and_names():
        if isinstance(cell, kinds):
            cell.to_float(dtype)


def auto_mixed_precision(network: Cell, amp_level: str = "O0", dtype: Any = dtypes.FLOAT16) -> Cell:
    """Make a network compute in `dtype`. Its Parameters and its results stay float32.

    "O0" changes nothing. "O1" and "auto" convert the dense, convolution and recurrent Cells.
    "O2" converts all but batch and layer norms, and "O3" all.
    """
    check_cell(network, "auto_mixed_precision")
    if as_dtype(dtype) not in dtypes.HALVES:
        raise DTypeError(f"mixed precision needs float16 or bfloat16, got {as_dtype(dtype)}")
    if choice(amp_level, "amp_level", _LEVELS) == "O0":
        return network
    if amp_level in ("O1", "auto"):
        _convert(network, _PRODUCTS, dtype)
    else:
        network.to_float(dtype)
    if amp_level != "O3":
        _convert(network, _NORMS, dtypes.FLOAT32)
    return Float32Results(network)


def _converted(network: Cell, level: str, options: dict[str, Any]) -> Cell:
    """The network at this level, which the options may overrule."""
    is_whole = level in ("O2", "O3")
    dtype = as_dtype(options.get("cast_model_type", dtypes.FLOAT16 if is_whole else dtypes.FLOAT32))
    if dtype not in dtypes.HALVES:
        return network if is_whole or level == "O0" else auto_mixed_precision(network, level)
    keeps_norms = options.get("keep_batchnorm_fp32", level == "O2")
    return auto_mixed_precision(network, "O2" if keeps_norms else "O3", dtype)


def build_train_network(
    network: Cell,
    optimizer: Optimizer,
    loss_fn: Any = None,
    level: str = "O0",
    boost_level: str = "O0",
    **kwargs: Any,
) -> Cell:
    """The training step of a network, at one of `auto_mixed_precision`'s levels.

    `cast_model_type`, `keep_batchnorm_fp32` and `loss_scale_manager` overrule the level. Only "O2"
    has a manager by default, a dynamic one. `boost_level` has no effect.
    """
    choice(level, "amp_level", _LEVELS)
    choice(boost_level, "boost_level", ("O0", "O1", "O2"))
    for name in kwargs:
        choice(name, "an option", _OPTIONS)
    manager = kwargs.get("loss_scale_manager", DynamicLossScaleManager() if level == "O2" else None)
    if not isinstance(manager, LossScaleManager | None):
        raise ArgumentError(
            f"loss_scale_manager cannot be {manager!r}",
            "pass a FixedLossScaleManager or a DynamicLossScaleManager",
        )
    network = _converted(network, level, kwargs)
    if loss_fn is not None:
        network = WithLossCell(network, loss_fn)
    if manager is None:
        return TrainOneStepCell(network, optimizer).set_train()
    if (update := manager.get_update_cell()) is None:
        return TrainOneStepCell(network, optimizer, manager.get_loss_scale()).set_train()
    return TrainOneStepWithLossScaleCell(network, optimizer, update).set_train()
