"""Optimizers, schedules, training steps and metrics."""

from lamina.nn._training.adam import Adam, AdaMax, AdamWeightDecay, Lamb
from lamina.nn._training.adaptive import Adadelta, Adagrad, RMSProp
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
from lamina.nn._training.descent import SGD, Momentum
from lamina.nn._training.loss_scale import (
    DynamicLossScaleUpdateCell,
    FixedLossScaleUpdateCell,
    TrainOneStepWithLossScaleCell,
)
from lamina.nn._training.metric_names import get_metric_fn
from lamina.nn._training.metrics import MAE, MSE, Loss, Metric, rearrange_inputs
from lamina.nn._training.optimizer import Optimizer
from lamina.nn._training.rate_lists import (
    cosine_decay_lr,
    exponential_decay_lr,
    inverse_decay_lr,
    natural_exp_decay_lr,
    piecewise_constant_lr,
    polynomial_decay_lr,
    warmup_lr,
)
from lamina.nn._training.reducer import DistributedGradReducer
from lamina.nn._training.schedules import (
    CosineDecayLR,
    ExponentialDecayLR,
    InverseDecayLR,
    LearningRateSchedule,
    NaturalExpDecayLR,
    PolynomialDecayLR,
    WarmUpLR,
)
from lamina.nn._training.steps import TrainOneStepCell, WithEvalCell, WithLossCell

__all__ = [
    "F1",
    "MAE",
    "MSE",
    "SGD",
    "Accuracy",
    "AdaMax",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamWeightDecay",
    "ConfusionMatrix",
    "CosineDecayLR",
    "DistributedGradReducer",
    "DynamicLossScaleUpdateCell",
    "ExponentialDecayLR",
    "Fbeta",
    "FixedLossScaleUpdateCell",
    "InverseDecayLR",
    "Lamb",
    "LearningRateSchedule",
    "Loss",
    "Metric",
    "Momentum",
    "NaturalExpDecayLR",
    "Optimizer",
    "PolynomialDecayLR",
    "Precision",
    "RMSProp",
    "Recall",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "TrainOneStepCell",
    "TrainOneStepWithLossScaleCell",
    "WarmUpLR",
    "WithEvalCell",
    "WithLossCell",
    "cosine_decay_lr",
    "exponential_decay_lr",
    "get_metric_fn",
    "inverse_decay_lr",
    "natural_exp_decay_lr",
    "piecewise_constant_lr",
    "polynomial_decay_lr",
    "rearrange_inputs",
    "warmup_lr",
]
