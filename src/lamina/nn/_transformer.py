"""The encoder and decoder of "Attention Is All You Need", and their layers."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

from lamina import numpy as np
from lamina.core.tensor import Tensor
from lamina.nn._activations import as_activation
from lamina.nn._attention import MultiheadAttention
from lamina.nn._cell import Cell, check_cell
from lamina.nn._containers import CellList
from lamina.nn._dropout import Dropout
from lamina.nn._initializers import initializer
from lamina.nn._linear import Dense
from lamina.nn._normalization import LayerNorm
from lamina.ops._activations import gelu
from lamina.ops._checks import positive


class _Layer(Cell):
    _has_memory: ClassVar[bool] = False

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.dim_feedforward = d_model, nhead, dim_feedforward
        self.batch_first, self.norm_first = batch_first, norm_first

        def attention() -> MultiheadAttention:
            return MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, dtype=dtype)

        def norm() -> LayerNorm:
            return LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)

        self.self_attn = attention()
        if self._has_memory:
            self.multihead_attn = attention()
        self.dense1 = Dense(d_model, dim_feedforward, dtype=dtype)
        self.dropout = Dropout(p=dropout)
        self.dense2 = Dense(dim_feedforward, d_model, dtype=dtype)
        self.norm1, self.dropout1 = norm(), Dropout(p=dropout)
        self.norm2, self.dropout2 = norm(), Dropout(p=dropout)
        if self._has_memory:
            self.norm3, self.dropout3 = norm(), Dropout(p=dropout)
        # Here "gelu" is the exact function, and not nn.GELU's tanh form.
        self.activation = gelu if activation == "gelu" else as_activation(activation, self.cls_name)

    def _residual(
        self, x: Tensor, block: Callable[[Tensor], Any], norm: Cell, dropout: Cell
    ) -> Any:
        return x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))

    def _self_attention(self, x: Tensor, mask: Any, padding_mask: Any) -> Any:
        def attend(y: Tensor) -> Any:
            return self.self_attn(y, y, y, padding_mask, False, mask)[0]

        return self._residual(x, attend, self.norm1, self.dropout1)

    def _feed_forward(self, x: Tensor) -> Any:
        return self.dense2(self.dropout(self.activation(self.dense1(x))))


class TransformerEncoderLayer(_Layer):
    """Self-attention and a feed-forward network, each with a residual and a LayerNorm."""

    def construct(self, src: Tensor, src_mask: Any = None, src_key_padding_mask: Any = None) -> Any:
        x = self._self_attention(src, src_mask, src_key_padding_mask)
        return self._residual(x, self._feed_forward, self.norm2, self.dropout2)


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's `memory`, and a feed-forward network."""

    _has_memory = True

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
    ) -> Any:
        def recall(y: Tensor) -> Any:
            masks = memory_key_padding_mask, False, memory_mask
            return self.multihead_attn(y, memory, memory, *masks)[0]

        x = self._self_attention(tgt, tgt_mask, tgt_key_padding_mask)
        x = self._residual(x, recall, self.norm2, self.dropout2)
        return self._residual(x, self._feed_forward, self.norm3, self.dropout3)


class _Stack(Cell):
    def __init__(self, layer: Cell, num_layers: int, norm: Any) -> None:
        super().__init__()
        check_cell(layer, self.cls_name)
        self.num_layers = positive(num_layers, self.cls_name, "num_layers")
        self.layers = CellList(copy.deepcopy(layer) for _ in range(num_layers))
        self.norm = norm

    def _through(self, x: Tensor, *others: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *others)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of an encoder layer, one after another, and then `norm` if there is one."""

    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Any = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def construct(self, src: Tensor, src_mask: Any = None, src_key_padding_mask: Any = None) -> Any:
        return self._through(src, src_mask, src_key_padding_mask)


class TransformerDecoder(_Stack):
    """Copies of a decoder layer, one after another, and then `norm` if there is one."""

    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Any = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
    ) -> Any:
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self._through(tgt, memory, *masks)


class Transformer(Cell):
    """An encoder and a decoder. All their matrices start as XavierUniform."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        custom_encoder: Cell | None = None,
        custom_decoder: Cell | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first

        def stack(kind: Any, layer: Any, count: int) -> Any:
            options = dropout, activation, layer_norm_eps, batch_first, norm_first, dtype
            norm = LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)
            return kind(layer(d_model, nhead, dim_feedforward, *options), count, norm)

        encoder = TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
        decoder = TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
        self.encoder = stack(*encoder) if custom_encoder is None else custom_encoder
        self.decoder = stack(*decoder) if custom_decoder is None else custom_decoder
        for weight in self.get_parameters():
            if weight.ndim > 1:
                weight.set_data(initializer("xavier_uniform", weight.shape, weight.dtype))

    def construct(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
    ) -> Any:
        memory = self.encoder(src, src_mask=src_mask, src_key_padding_mask=src_key_padding_mask)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
        )
