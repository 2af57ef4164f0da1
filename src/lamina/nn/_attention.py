"""Multi-head attention."""

import math
from typing import Any

from lamina import numpy as np
from lamina.core.tensor import Tensor, as_tensor
from lamina.errors import DTypeError, ShapeError
from lamina.ir import Shape, dtypes
from lamina.nn._cell import Cell
from lamina.nn._initializers import parameter
from lamina.nn._linear import Dense
from lamina.numpy._arguments import as_type, widened
from lamina.ops._activations import softmax
from lamina.ops._checks import check_channels, floats, fraction, in_dtype_of, positive, with_layout
from lamina.ops._convolution import dense
from lamina.ops._random import dropped


def _score_bias(name: str, what: str, value: Any, shapes: dict[Shape, Shape]) -> Tensor:
    """A mask as numbers to add. `shapes` maps each shape it may have to one that broadcasts."""
    mask = as_tensor(value, name)
    if mask.shape not in shapes:
        needed = " or ".join(map(str, shapes))
        raise ShapeError(f"{name} needs {what} of shape {needed}, got shape {mask.shape}")
    if mask.dtype in (dtypes.BOOL, dtypes.UINT8):
        mask = np.where(mask != 0, -math.inf, 0.0)
    elif mask.dtype not in dtypes.FLOATS:
        raise DTypeError(
            f"{name} needs a boolean or float {what}, got {mask.dtype}",
            "True hides a key; a float is added to its score",
        )
    return np.reshape(mask, shapes[mask.shape])


class MultiheadAttention(Cell):
    """Scaled dot-product attention in several heads. In a boolean mask, True hides a key."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        has_bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.embed_dim = width = positive(embed_dim, self.cls_name, "embed_dim")
        self.num_heads = positive(num_heads, self.cls_name, "num_heads")
        if width % num_heads:
            raise ShapeError(
                f"{self.cls_name} cannot split embed_dim={width} into {num_heads} heads",
                "use a num_heads that divides it",
            )
        self.head_dim, self.kdim, self.vdim = width // num_heads, kdim or width, vdim or width
        self.dropout = fraction(dropout, self.cls_name, "dropout")
        self.batch_first, self.add_zero_attn = batch_first, add_zero_attn

        def optional(is_wanted: bool, init: str, *shape: int) -> Any:
            return parameter(init, shape, dtype) if is_wanted else None

        is_packed = self.kdim == self.vdim == width
        self.in_proj_weight = optional(is_packed, "xavier_uniform", 3 * width, width)
        self.q_proj_weight = optional(not is_packed, "xavier_uniform", width, width)
        self.k_proj_weight = optional(not is_packed, "xavier_uniform", width, self.kdim)
        self.v_proj_weight = optional(not is_packed, "xavier_uniform", width, self.vdim)
        self.in_proj_bias = optional(has_bias, "zeros", 3 * width)
        self.out_proj = Dense(width, width, has_bias=has_bias, dtype=dtype)
        self.bias_k = optional(add_bias_kv, "xavier_normal", 1, 1, width)
        self.bias_v = optional(add_bias_kv, "xavier_normal", 1, 1, width)

    def _projected(self, inputs: list[Tensor]) -> list[Tensor]:
        """Queries, keys and values, each of shape (batch, length, embed_dim)."""
        weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        if self.in_proj_weight is not None:
            weights = [*np.split(self.in_proj_weight, 3)]
        biases = [None] * 3 if self.in_proj_bias is None else np.split(self.in_proj_bias, 3)
        projected = []
        for x, weight, bias in zip(inputs, weights, biases, strict=True):
            check_channels(x, -1, weight.shape[1], self.cls_name)
            y = dense(x, *in_dtype_of(x, weight, bias))
            projected.append(
                y[None] if x.ndim == 2 else y if self.batch_first else y.swapaxes(0, 1)
            )
        q, k, v = projected
        if len(q) != len(k) or k.shape != v.shape:
            raise ShapeError(
                f"{self.cls_name} with batch_first={self.batch_first} got a query, key and value "
                f"of shapes {', '.join(str(x.shape) for x in inputs)}",
                "all need one batch size, and key and value one length",
            )
        return projected

    def _heads(self, x: Tensor) -> Tensor:
        return np.swapaxes(np.reshape(x, (*x.shape[:2], self.num_heads, self.head_dim)), 1, 2)

    def _extended(self, x: Tensor, learned: Any) -> Tensor:
        """Keys or values, followed by the learned one and the zero one if the layer has them."""
        shape = len(x), 1, self.embed_dim
        extras = [] if learned is None else [np.broadcast_to(learned.astype(x.dtype), shape)]
        extras += [np.zeros(shape, x.dtype)] if self.add_zero_attn else []
        return np.concatenate([x, *extras], 1) if extras else x

    def _biases(self, q: Tensor, keys: int, attn_mask: Any, key_padding_mask: Any) -> list[Tensor]:
        name, heads, (batch, queries, _) = self.cls_name, self.num_heads, q.shape
        biases = []
        if attn_mask is not None:
            shapes: dict[Shape, Shape] = {
                (queries, keys): (1, 1, queries, keys),
                (batch * heads, queries, keys): (batch, heads, queries, keys),
            }
            biases.append(_score_bias(name, "attn_mask", attn_mask, shapes))
        if key_padding_mask is not None:
            accepted: list[Shape] = [(batch, keys), (keys,)] if batch == 1 else [(batch, keys)]
            shapes = dict.fromkeys(accepted, (batch, 1, 1, keys))
            biases.append(_score_bias(name, "key_padding_mask", key_padding_mask, shapes))
        return biases

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        name, layouts = self.cls_name, ["NLE" if self.batch_first else "LNE", "LE"]
        inputs = [floats(with_layout(x, name, layouts), name) for x in (query, key, value)]
        (q, k, v), dtype = widened(name, *self._projected(inputs))
        keys = k.shape[1]
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        scores = self._heads(q * self.head_dim**-0.5) @ self._heads(k).swapaxes(2, 3)
        for bias in self._biases(q, keys, attn_mask, key_padding_mask):
            scores = scores + np.pad(bias.astype(q.dtype), [(0, 0)] * 3 + [(0, k.shape[1] - keys)])
        weights = dropped(name, softmax(scores), self.dropout, self.training)
        mixed = np.reshape((weights @ self._heads(v)).swapaxes(1, 2), q.shape)
        if inputs[0].ndim == 2:
            mixed, weights = mixed[0], weights[0]
        elif not self.batch_first:
            mixed = mixed.swapaxes(0, 1)
        output = self.out_proj(as_type(mixed, dtype, name))
        if not need_weights:
            return (output,)
        return output, as_type(
            np.mean(weights, -3) if average_attn_weights else weights, dtype, name
        )

    def extend_repr(self) -> str:
        return self._settings("embed_dim", "num_heads", "batch_first")
