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
from lamina.nn._cell import Cell
from lamina.nn._containers import CellList, SequentialCell
from lamina.nn._convolution import (
    Conv1d, Conv1dTranspose, Conv2d, Conv2dTranspose, Conv3d, Conv3dTranspose,
)
from lamina.nn._dropout import Dropout, Dropout1d, Dropout2d, Dropout3d
from lamina.nn._linear import Dense, Embedding
from lamina.nn._losses import (
    BCELoss, BCEWithLogitsLoss, CosineEmbeddingLoss, CrossEntropyLoss, DiceLoss, GaussianNLLLoss,
    HingeEmbeddingLoss, HuberLoss, KLDivLoss, L1Loss, LossBase, MAELoss, MSELoss, MarginRankingLoss,
    MultiLabelSoftMarginLoss, NLLLoss, RMSELoss, SmoothL1Loss, SoftMarginLoss,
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
from lamina.nn._reshaping import Flatten, Identity
from lamina.nn._training import *  # noqa: F403

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "LRN", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AdaptiveMaxPool3d", "AvgPool1d",
    "AvgPool2d", "AvgPool3d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d",
    "BatchNorm3d", "Cell", "CellList", "Conv1d", "Conv1dTranspose", "Conv2d", "Conv2dTranspose",
    "Conv3d", "Conv3dTranspose", "CosineEmbeddingLoss", "CrossEntropyLoss", "Dense", "DiceLoss",
    "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "Embedding", "FastGelu", "Flatten",
    "GaussianNLLLoss", "GroupNorm", "HShrink", "HSigmoid", "HSwish", "Hardtanh",
    "HingeEmbeddingLoss", "HuberLoss", "Identity", "InstanceNorm1d", "InstanceNorm2d",
    "InstanceNorm3d", "KLDivLoss", "L1Loss", "LayerNorm", "LeakyReLU", "LogSigmoid", "LogSoftmax",
    "LossBase", "MAELoss", "MSELoss", "MarginRankingLoss", "MaxPool1d", "MaxPool2d", "MaxPool3d",
    "Mish", "MultiLabelSoftMarginLoss", "NLLLoss", "PReLU", "RMSELoss", "RMSNorm", "ReLU", "ReLU6",
    "SeLU", "SequentialCell", "SiLU", "Sigmoid", "SmoothL1Loss", "SoftMarginLoss", "SoftShrink",
    "Softmax", "Softmax2d", "SoftmaxCrossEntropyWithLogits", "Softmin", "Softsign", "Tanh",
    "Tanhshrink", "Threshold", "TripletMarginLoss", "get_activation", "initializer",
]
__all__ += _training.__all__
# fmt: on
