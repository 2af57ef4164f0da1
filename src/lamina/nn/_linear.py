"""Products with a matrix, and look-ups in one."""

from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import OutOfRangeError
from lamina.nn._activations import as_activation
from lamina.nn._cell import Cell
from lamina.nn._initializers import parameter, weight_or_bias
from lamina.ops._checks import check_channels, floats, in_dtype_of, indices_below, positive
from lamina.ops._convolution import bias_add, dense


class Dense(Cell):
    """activation(x @ weight.T + bias), along the last axis."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        activation: Any = None,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.in_channels = inputs = positive(in_channels, self.cls_name, "in_channels")
        self.out_channels = outputs = positive(out_channels, self.cls_name, "out_channels")
        self.has_bias = has_bias
        self.weight = weight_or_bias(weight_init, (outputs, inputs), dtype, inputs)
        self.bias = weight_or_bias(bias_init, (outputs,), dtype, inputs) if has_bias else None
        self.activation = as_activation(activation, self.cls_name)
        self.activation_flag = self.activation is not None

    def construct(self, x: Tensor) -> Any:
        x, weight = floats(x, self.cls_name), self.weight
        check_channels(x, -1, weight.shape[1], self.cls_name)
        y = dense(x, *in_dtype_of(x, weight, self.bias if self.has_bias else None))
        return self.activation(y) if self.activation_flag else y

    # Subclasses written for MindSpore call these two, which its layer holds as primitives.
    def matmul(self, x: Tensor, weight: Tensor) -> Tensor:
        """x @ weight.T."""
        return dense(x, weight)

    def bias_add(self, x: Tensor, bias: Tensor) -> Tensor:
        """Add a number to each column."""
        return bias_add(x, bias)

    def extend_repr(self) -> str:
        return self._settings("in_channels", "out_channels", "has_bias")


class MatMul(Cell):
    """x1 @ x2, with the last two axes of either exchanged first."""

    def __init__(self, transpose_x1: bool = False, transpose_x2: bool = False) -> None:
        super().__init__()
        self.transpose_x1, self.transpose_x2 = transpose_x1, transpose_x2

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        left, right = as_tensor(x1, self.cls_name), as_tensor(x2, self.cls_name)
        left = left.mT if self.transpose_x1 and left.ndim > 1 else left
        return left @ (right.mT if self.transpose_x2 and right.ndim > 1 else right)


class Embedding(Cell):
    """Rows of a learned table. The row `padding_idx` starts as zeros, and learns like any other."""

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Any = "normal",
        dtype: Any = np.float32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        self.vocab_size = positive(vocab_size, self.cls_name, "vocab_size")
        self.embedding_size = positive(embedding_size, self.cls_name, "embedding_size")
        self.use_one_hot, self.dtype, self.padding_idx = use_one_hot, dtype, padding_idx
        self.embedding_table = parameter(embedding_table, (vocab_size, embedding_size), dtype)
        if padding_idx is None:
            return
        if not 0 <= padding_idx < vocab_size:
            raise OutOfRangeError(f"Embedding of {vocab_size} rows got padding_idx={padding_idx}")
        self.embedding_table[padding_idx] = 0

    def construct(self, ids: Tensor) -> Tensor:
        table = self.embedding_table
        rows = np.take(table, indices_below(len(table), ids, self.cls_name, "ids"), 0)
        return rows if self._float_type is None else rows.astype(self._float_type)

    def extend_repr(self) -> str:
        return self._settings("vocab_size", "embedding_size", "padding_idx")
