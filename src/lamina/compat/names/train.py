"""The parts of `mindspore.train` that serve its device queues and its own tools."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

from lamina.train import Callback
from lamina.train._callback import CallbackParameters as _InternalCallbackParam

__all__ = [
    "DatasetHelper",
    "SummaryCollector",
    "SummaryRecord",
    "_InternalCallbackParam",
]


class DatasetHelper:
    """Iterates over a dataset's batches. With no queue on a device, sink mode gives them too."""

    def __init__(
        self, dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1, epoch_num: int = 1
    ) -> None:
        self.dataset = dataset

    def __iter__(self) -> Iterator[Any]:
        yield from self.dataset.create_tuple_iterator(num_epochs=1)

    def sink_size(self) -> int:
        """The steps that one call of the network takes."""
        return 1


def _warn(name: str) -> None:
    warnings.warn(f"{name} writes nothing: Lamina has no summary files", stacklevel=3)


class SummaryCollector(Callback):
    """Accepted, with a warning that no summary is written."""

    def __init__(self, summary_dir: str, *args: Any, **options: Any) -> None:
        _warn("SummaryCollector")


class SummaryRecord:
    """Accepted, with a warning that no summary is written."""

    def __init__(self, log_dir: str, *args: Any, **options: Any) -> None:
        _warn("SummaryRecord")
        self.log_dir = log_dir

    def __enter__(self) -> Self:
        return self

    def _drop(self, *args: Any, **options: Any) -> None:
        """There is no file to write to."""

    add_value = record = flush = close = set_mode = __exit__ = _drop
