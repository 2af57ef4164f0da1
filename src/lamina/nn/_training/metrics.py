"""The base class of metrics, and those that average an error. All compute in NumPy."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from lamina.core.tensor import Tensor
from lamina.errors import ArgumentError, DTypeError, LaminaError, ShapeError
from lamina.ir import Array, dtypes


class EmptyMetricError(LaminaError, RuntimeError):
    """A metric is asked for its value before it has seen a sample."""


def rearrange_inputs(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a metric's `update`, which then gets the inputs that `set_indexes` chose."""

    @functools.wraps(func)
    def update(self: "Metric", *inputs: Any) -> Any:
        return func(self, *([inputs[at] for at in self.indexes] if self.indexes else inputs))

    return update


class Metric(ABC):
    """Gathers a figure over batches. Subclasses define `clear`, `update` and `eval`."""

    _indexes: list[int] | None = None

    @abstractmethod
    def clear(self) -> None:
        """Forget all batches."""

    @abstractmethod
    def update(self, *inputs: Any) -> None:
        """Take in one batch."""

    @abstractmethod
    def eval(self) -> Any:
        """The figure for the batches so far."""

    def __call__(self, *inputs: Any) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()

    @property
    def indexes(self) -> list[int] | None:
        return self._indexes

    def set_indexes(self, indexes: list[int]) -> Self:
        """Choose which of `update`'s inputs count, and their order."""
        if not isinstance(indexes, list) or not all(isinstance(at, int) for at in indexes):
            raise ArgumentError(f"set_indexes needs a list of integers, got {indexes!r}")
        self._indexes = indexes
        return self

    def _convert_data(self, data: Any) -> Array:
        if not isinstance(data, Tensor | np.ndarray | np.generic | list | float):
            raise DTypeError(
                f"{type(self).__name__} needs a Tensor, an array or a list, "
                f"got {type(data).__name__}",
                "for a network with several outputs, give Model an eval_network and eval_indexes",
            )
        return np.asarray(data)


def arrays_of(metric: Metric, inputs: tuple[Any, ...], *names: str) -> list[Array]:
    """The chosen inputs, one for each name, with half types in float32."""
    chosen = [inputs[at] for at in metric.indexes] if metric.indexes else inputs
    if len(chosen) != len(names):
        raise ArgumentError(
            f"{type(metric).__name__} needs {' and '.join(names)}, got {len(chosen)} inputs",
            "choose among an eval_network's outputs with eval_indexes or set_indexes",
        )
    arrays = [metric._convert_data(each) for each in chosen]
    return [x.astype(np.float32) if x.dtype in dtypes.HALVES else x for x in arrays]


def check_updated(metric: Metric, is_updated: object) -> None:
    """Refuse to evaluate a metric that has seen nothing."""
    if not is_updated:
        raise EmptyMetricError(f"{type(metric).__name__} has no samples", "call update first")


class Mean(Metric):
    """A total, divided by a count."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._total, self._count = 0.0, 0

    def _add(self, values: Array, count: int) -> None:
        self._total += float(values.sum(dtype=np.float64))
        self._count += count

    def eval(self) -> float:
        check_updated(self, self._count)
        return self._total / self._count


class Loss(Mean):
    """The mean over the batches of each one's mean loss."""

    def update(self, *inputs: Any) -> None:
        (loss,) = arrays_of(self, inputs, "a loss")
        self._add(loss.mean(dtype=np.float64), 1)


def _errors(metric: Metric, inputs: tuple[Any, ...]) -> tuple[Array, int]:
    """The differences, and the number of samples."""
    predicted, actual = arrays_of(metric, inputs, "predictions", "targets")
    if predicted.size != actual.size:
        raise ShapeError(
            f"{type(metric).__name__} cannot pair predictions of shape {predicted.shape} "
            f"with targets of shape {actual.shape}"
        )
    return predicted.astype(np.float64).ravel() - actual.ravel(), len(np.atleast_1d(actual))


class MAE(Mean):
    """The absolute errors, summed within a sample and averaged over the samples."""

    def update(self, *inputs: Any) -> None:
        errors, count = _errors(self, inputs)
        self._add(abs(errors), count)


class MSE(Mean):
    """The squared errors, summed within a sample and averaged over the samples."""

    def update(self, *inputs: Any) -> None:
        errors, count = _errors(self, inputs)
        self._add(errors**2, count)
