"""Cells: the parts that a model is built and trained with."""

# The lists are packed: at one name a line they would fill many screens.
# isort: skip_file
# fmt: off
from lamina.nn import _training, initializer
from lamina.nn._activations import (
    CELU, ELU, FastGelu, GELU, GLU, HShrink, HSigmoid, HSwish, Hardtanh, LRN, LeakyReLU, LogSigmoid,
    LogSoftmax, Mish, PReLU, ReLU, ReLU6, SeLU, SiLU, Sigmoid, SoftShrink, Softmax, Softmax2d,
    Softmin, Softsign, Tanh, Tanhshrink, Threshold, get_activation,
)
from lamina.nn._attention import MultiheadAttention
from lamina.nn._cell import Cell
from lamina.nn._combined import Conv2dBnAct, DenseBnAct
from lamina.nn._containers import CellDict, CellList, SequentialCell
from lamina.nn._convolution import (
    Conv1d, Conv1dTranspose, Conv2d, Conv2dTranspose, Conv3d, Conv3dTranspose,
)
from lamina.nn._dropout import Dropout, Dropout1d, Dropout2d, Dropout3d
from lamina.nn._graph_cell import GraphCell
from lamina.nn._images import (
    ChannelShuffle, ConstantPad1d, ConstantPad2d, ConstantPad3d, PSNR, Pad, PixelShuffle,
    PixelUnshuffle, ReflectionPad1d, ReflectionPad2d, ReflectionPad3d, ReplicationPad1d,
    ReplicationPad2d, ReplicationPad3d, SSIM, Unfold, Upsample, ZeroPad2d,
)
from lamina.nn._linear import Dense, Embedding, MatMul
from lamina.nn._losses import (
    BCELoss, BCEWithLogitsLoss, CTCLoss, CosineEmbeddingLoss, CrossEntropyLoss, DiceLoss,
    GaussianNLLLoss, HingeEmbeddingLoss, HuberLoss, KLDivLoss, L1Loss, LossBase, MAELoss, MSELoss,
    MarginRankingLoss, MultiLabelSoftMarginLoss, NLLLoss, RMSELoss, SmoothL1Loss, SoftMarginLoss,
    SoftmaxCrossEntropyWithLogits, TripletMarginLoss,
)
from lamina.nn._normalization import (
    BatchNorm1d, BatchNorm2d, BatchNorm3d, GroupNorm, InstanceNorm1d, InstanceNorm2d,
    InstanceNorm3d, LayerNorm, RMSNorm,
)
from lamina.nn._pooling import (
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d, AdaptiveMaxPool1d, AdaptiveMaxPool2d,
    AdaptiveMaxPool3d, AvgPool1d, AvgPool2d, AvgPool3d, MaxPool1d, MaxPool2d, MaxPool3d,
)
from lamina.nn._recurrent import GRU, GRUCell, LSTM, LSTMCell, RNN, RNNCell
from lamina.nn._reshaping import ClipByNorm, Flatten, Identity, OneHot, Unflatten
from lamina.nn._transformer import (
    Transformer, TransformerDecoder, TransformerDecoderLayer, TransformerEncoder,
    TransformerEncoderLayer,
)
from lamina.nn._training import *  # noqa: F403

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "GRU", "LRN", "LSTM", "PSNR", "RNN", "SSIM", "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "BCELoss", "BCEWithLogitsLoss",
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "CTCLoss", "Cell", "CellDict", "CellList",
    "ChannelShuffle", "ClipByNorm", "ConstantPad1d", "ConstantPad2d", "ConstantPad3d", "Conv1d",
    "Conv1dTranspose", "Conv2d", "Conv2dBnAct", "Conv2dTranspose", "Conv3d", "Conv3dTranspose",
    "CosineEmbeddingLoss", "CrossEntropyLoss", "Dense", "DenseBnAct", "DiceLoss", "Dropout",
    "Dropout1d", "Dropout2d", "Dropout3d", "Embedding", "FastGelu", "Flatten", "GRUCell",
    "GaussianNLLLoss", "GraphCell", "GroupNorm", "HShrink", "HSigmoid", "HSwish", "Hardtanh",
    "HingeEmbeddingLoss", "HuberLoss", "Identity", "InstanceNorm1d", "InstanceNorm2d",
    "InstanceNorm3d", "KLDivLoss", "L1Loss", "LSTMCell", "LayerNorm", "LeakyReLU", "LogSigmoid",
    "LogSoftmax", "LossBase", "MAELoss", "MSELoss", "MarginRankingLoss", "MatMul", "MaxPool1d",
    "MaxPool2d", "MaxPool3d", "Mish", "MultiLabelSoftMarginLoss", "MultiheadAttention", "NLLLoss",
    "OneHot", "PReLU", "Pad", "PixelShuffle", "PixelUnshuffle", "RMSELoss", "RMSNorm", "RNNCell",
    "ReLU", "ReLU6", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d",
    "ReplicationPad2d", "ReplicationPad3d", "SeLU", "SequentialCell", "SiLU", "Sigmoid",
    "SmoothL1Loss", "SoftMarginLoss", "SoftShrink", "Softmax", "Softmax2d",
    "SoftmaxCrossEntropyWithLogits", "Softmin", "Softsign", "Tanh", "Tanhshrink", "Threshold",
    "Transformer", "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
    "TransformerEncoderLayer", "TripletMarginLoss", "Unflatten", "Unfold", "Upsample", "ZeroPad2d",
    "get_activation", "initializer",
]
__all__ += _training.__all__
# fmt: on
