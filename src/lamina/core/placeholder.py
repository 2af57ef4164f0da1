"""`Tensor(shape=[None, 3])`: a shape with open lengths and a dtype, but no numbers."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from lamina.core.storage import Storage
from lamina.core.tensor import Tensor
from lamina.errors import ShapeError
from lamina.ir import DType

# The slot in which a tensor has its contents. A placeholder keeps its shape and dtype there.
_CONTENTS: Any = vars(Storage)["_data"]


class Placeholder(Tensor):
    """What `export` and `set_inputs` take in place of an input."""

    __slots__ = ()

    @property
    def _data(self) -> NoReturn:  # type: ignore[override]
        raise ShapeError(
            f"{self!r} has open lengths, so it holds no numbers",
            "pass it only to export or set_inputs, and compute with a Tensor that has data",
        )

    @property
    def shape(self) -> Any:
        return _CONTENTS.__get__(self)[0]

    @property
    def dtype(self) -> Any:
        return _CONTENTS.__get__(self)[1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"Tensor(shape={list(self.shape)}, dtype={self.dtype})"

    __str__ = __repr__

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (None, self.dtype, self.shape)

    def __deepcopy__(self, memo: Any) -> "Placeholder":
        return self


def make_placeholder(tensor: Tensor, shape: Sequence[int | None], dtype: DType) -> None:
    """Turn a tensor that is being made into one."""
    lengths = [length for length in shape if length is not None]
    if type(tensor) is not Tensor or not all(
        isinstance(length, int | np.integer) and length >= 0 for length in lengths
    ):
        raise ShapeError(f"a placeholder's lengths are whole numbers or None, got {shape}")
    _CONTENTS.__set__(tensor, (tuple(n if n is None else int(n) for n in shape), dtype))
    tensor._origin, tensor.__class__ = None, Placeholder
