"""What a training loop reads a dataset through."""

from collections.abc import Callable, Generator
from typing import Any, Self

import numpy as np

from lamina.core.tensor import Tensor
from lamina.dataset import _checks
from lamina.dataset._rows import Row, each_array
from lamina.dataset._settings import Settings
from lamina.dataset._stage import Epoch, Stage
from lamina.dataset._threads import Prefetcher
from lamina.errors import ArgumentError, present
from lamina.ir import Array


class TupleIterator:
    """Yields a list for each row. When an epoch has ended, iterating again gives the next one."""

    def __init__(
        self,
        stage: Stage,
        start_epoch: Callable[[], tuple[int, int]],
        num_epochs: int,
        output_numpy: bool,
    ) -> None:
        self._stage, self._start_epoch = stage, start_epoch
        self._num_epochs = -1 if num_epochs == -1 else _checks.whole("num_epochs", num_epochs, 1)
        self._convert: Callable[[Array], Any] = np.asarray if output_numpy else _as_tensor
        self._epochs_started = 0
        self._rows: Prefetcher | Generator[Row, None, None] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._rows is None:
            self._rows = self._open()
        try:
            row = next(self._rows)
        except BaseException as error:
            self.stop()
            if not isinstance(error, StopIteration):
                present(error)
            raise
        return self._packed([each_array(self._convert, value) for value in row])

    def _packed(self, values: list[Any]) -> Any:
        return values

    def _open(self) -> Prefetcher | Generator[Row, None, None]:
        if self._epochs_started == self._num_epochs:
            raise ArgumentError(
                f"this iterator was made for {self._num_epochs} epochs, and all have been read",
                "create another, or pass num_epochs=-1",
            )
        self._epochs_started += 1
        number, start = self._start_epoch()
        epoch = Epoch.numbered(number)
        rows = self._stage.run(epoch, start)
        if not Settings.prefetch_size:
            return rows
        return Prefetcher(rows, epoch.workers, Settings.prefetch_size)

    def stop(self) -> None:
        """End the running epoch and its threads. Dropping the iterator does so too."""
        rows, self._rows = self._rows, None
        if rows is not None:
            rows.close()

    def get_col_names(self) -> list[str]:
        """The columns, in order."""
        return list(self._stage.columns)


class DictIterator(TupleIterator):
    """Yields a dict for each row."""

    def _packed(self, values: list[Any]) -> Any:
        return dict(zip(self._stage.columns, values, strict=True))


def _as_tensor(array: Array) -> Any:
    """A Tensor cannot hold text, which therefore stays an array."""
    return array if array.dtype.kind in "SU" else Tensor(np.asarray(array))
