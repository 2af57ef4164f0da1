"""The training loop: `Model`, its callbacks and metrics, and mixed precision."""

from lamina.nn._training.classification import (
    F1,
    Accuracy,
    ConfusionMatrix,
    Fbeta,
    Precision,
    Recall,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
)
from lamina.nn._training.metric_names import get_metric_fn
from lamina.nn._training.metrics import MAE, MSE, Loss, Metric, rearrange_inputs
from lamina.train import amp
from lamina.train._callback import Callback, LambdaCallback, RunContext
from lamina.train._checkpoints import CheckpointConfig, ModelCheckpoint
from lamina.train._model import Model
from lamina.train._monitors import History, LossMonitor, TimeMonitor
from lamina.train._steering import EarlyStopping, LearningRateScheduler, ReduceLROnPlateau
from lamina.train.amp import (
    DynamicLossScaleManager,
    FixedLossScaleManager,
    LossScaleManager,
    auto_mixed_precision,
    build_train_network,
)

__all__ = [
    "F1",
    "MAE",
    "MSE",
    "Accuracy",
    "Callback",
    "CheckpointConfig",
    "ConfusionMatrix",
    "DynamicLossScaleManager",
    "EarlyStopping",
    "Fbeta",
    "FixedLossScaleManager",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "Loss",
    "LossMonitor",
    "LossScaleManager",
    "Metric",
    "Model",
    "ModelCheckpoint",
    "Precision",
    "Recall",
    "ReduceLROnPlateau",
    "RunContext",
    "TimeMonitor",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "amp",
    "auto_mixed_precision",
    "build_train_network",
    "get_metric_fn",
    "rearrange_inputs",
]
